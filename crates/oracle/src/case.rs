//! One op on given inputs.

use std::fmt;

use tenrill_graph::array::{Array, CallBuilder, call};
use tenrill_proto::NodeDef;
use tenrill_proto::attr_value::Value;
use tenrill_tensor::{DType, Tensor};

use crate::builder::signature;
use crate::check::{Comparison, Expectation, Outcome, Source};
use crate::sessions::{Session, open_graph};
use crate::{Attr, Check, Input, Library, graph, shape, shape_rule, unknown_shape, wire};

/// Which inputs are fed; the others are constants, which the compiler folds and ops prepare for.
const FORMS: [(&str, usize); 3] =
    [("its inputs fed", usize::MAX), ("only its first input fed", 1), ("constant inputs", 0)];

/// A case that a method of [`Check`] runs, twice in each session.
#[derive(Clone)]
#[must_use]
pub struct Case {
    op: String,
    arguments: Vec<Vec<Input>>,
    attrs: Vec<(String, Attr)>,
    sweeps: Vec<(String, Vec<DType>)>,
    fetched: Option<Vec<usize>>,
    declares_shapes: bool,
    seed: u64,
    library: Library,
    comparison: Comparison,
}

pub fn case(op: &str) -> Case {
    Case {
        op: op.into(),
        arguments: Vec::new(),
        attrs: Vec::new(),
        sweeps: Vec::new(),
        fetched: None,
        declares_shapes: false,
        seed: 0,
        library: Library::tenrill(),
        comparison: Comparison::default(),
    }
}

impl Case {
    /// Gives the next argument.
    pub fn input(self, input: impl Into<Input>) -> Self {
        self.inputs([input])
    }

    /// Gives the next argument, which is a list.
    pub fn inputs(mut self, inputs: impl IntoIterator<Item = impl Into<Input>>) -> Self {
        self.arguments.push(inputs.into_iter().map(Into::into).collect());
        self
    }

    pub fn attr(mut self, name: &str, value: impl Into<Attr>) -> Self {
        self.attrs.push((name.into(), value.into()));
        self
    }

    /// Repeats the case for each dtype that a type attr allows, converting the inputs of that type. Sweeps multiply.
    /// Dtypes for which TensorFlow has no kernel are passed over.
    #[track_caller]
    pub fn sweep(self, attr: &str) -> Self {
        self.sweep_except(attr, &[])
    }

    #[track_caller]
    pub fn sweep_except(self, attr: &str, excluded: &[DType]) -> Self {
        let declared = signature(&self.op).attr.iter().find(|other| other.name == attr).expect("the op has the attr");
        let is_allowed = |dtype: &DType| match declared.allowed_values.as_ref().and_then(|set| set.value.as_ref()) {
            Some(Value::List(allowed)) => allowed.r#type.contains(&dtype.code()),
            _ => true,
        };
        let has_values = |dtype: &DType| *dtype <= DType::U64 && !matches!(dtype, DType::Resource | DType::Variant);
        let dtypes = DType::ALL.iter().copied().filter(has_values).filter(is_allowed);
        self.sweep_over(attr, &dtypes.filter(|dtype| !excluded.contains(dtype)).collect::<Vec<_>>())
    }

    pub fn sweep_over(mut self, attr: &str, dtypes: &[DType]) -> Self {
        self.sweeps.push((attr.into(), dtypes.into()));
        self
    }

    /// Fetches only these outputs.
    pub fn only(self, outputs: &[usize]) -> Self {
        Self { fetched: Some(outputs.into()), ..self }
    }

    /// Declares the shapes of the fed inputs, without which TensorFlow refuses to import a few ops.
    pub fn declare_shapes(self) -> Self {
        Self { declares_shapes: true, ..self }
    }

    /// Draws other random inputs.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Tests Tenrill with these settings.
    pub fn on(self, library: Library) -> Self {
        Self { library, ..self }
    }

    /// TensorFlow's results, from which to work out what to `expect` of another case.
    #[track_caller]
    pub fn reference(self) -> Vec<Tensor> {
        let [outcome, _] = self.run_twice(Library::tensorflow(), &self.tensors(), usize::MAX);
        assert!(matches!(outcome, Outcome::Values(_)), "TensorFlow {outcome}");
        outcome.into_values()
    }

    pub fn op(&self) -> &str {
        &self.op
    }

    /// One case for each combination of the sweeps.
    pub fn swept(&self) -> Vec<Self> {
        self.sweeps.iter().fold(vec![self.clone()], |cases, (attr, dtypes)| {
            cases.iter().flat_map(|case| dtypes.iter().map(|&dtype| case.with_dtype(attr, dtype))).collect()
        })
    }

    /// The op as a call in this process, on arrays that stand for its [`tensors`](Self::tensors).
    pub fn call(&self, arrays: &[Array]) -> CallBuilder {
        let mut arrays = arrays.iter();
        let arguments = self.arguments.iter();
        let call =
            arguments.fold(call(self.op.clone()), |call, inputs| call.inputs(arrays.by_ref().take(inputs.len())));
        self.attrs.iter().fold(call, |call, (name, value)| call.attr(name, value.clone()))
    }

    /// Judges other results by this case's tolerance.
    pub fn compare(&self, actual: &[Tensor], expected: &[Tensor]) -> Result<(), String> {
        self.comparison.compare(&Outcome::Values(actual.into()), &Outcome::Values(expected.into()))
    }

    fn with_dtype(&self, attr: &str, dtype: DType) -> Self {
        let mut case = self.clone().attr(attr, dtype);
        let arguments = signature(&self.op).input_arg.iter().zip(&mut case.arguments);
        for (_, inputs) in arguments.filter(|(argument, _)| argument.type_attr == attr) {
            inputs.iter_mut().for_each(|input| *input = input.clone().of(dtype));
        }
        case
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        self.arguments.iter().flatten().zip(self.seed << 16..).map(|(input, seed)| input.to_tensor(seed)).collect()
    }

    /// The graph, whose last node is the op's, and the run that feeds the first `fed` inputs.
    fn build(&self, tensors: &[Tensor], fed: usize) -> (tenrill_proto::GraphDef, wire::Run) {
        let (builder, mut run) = (graph(), wire::Run::default());
        let mut values = tensors.iter().enumerate().map(|(position, tensor)| {
            if position >= fed {
                return builder.constant(tensor.clone());
            }
            let sizes: Vec<_> = tensor.shape().iter().map(|&size| size as i64).collect();
            let declared = if self.declares_shapes { shape(&sizes) } else { unknown_shape() };
            let placeholder = builder.op("Placeholder").attr("dtype", tensor.dtype()).attr("shape", declared).output();
            run.feed(placeholder, tensor);
            placeholder
        });
        let node = builder.op(&self.op);
        let node = self.arguments.iter().fold(node, |node, inputs| node.inputs(values.by_ref().take(inputs.len())));
        let outputs = self.attrs.iter().fold(node, |node, (name, value)| node.attr(name, value.clone())).outputs();
        run.fetches = self.fetched(outputs.len()).into_iter().map(|index| outputs[index].to_string()).collect();
        let graph_def = builder.to_graph_def();
        run.targets.extend(graph_def.node.last().filter(|_| run.fetches.is_empty()).map(|node| node.name.clone()));
        (graph_def, run)
    }

    /// Which of this many outputs are checked.
    pub fn fetched(&self, outputs: usize) -> Vec<usize> {
        self.fetched.clone().filter(|_| outputs > 0).unwrap_or_else(|| (0..outputs).collect())
    }

    fn run_twice(&self, library: Library, tensors: &[Tensor], fed: usize) -> [Outcome; 2] {
        let (graph_def, run) = self.build(tensors, fed);
        let mut session = Session::new(library, &open_graph(&graph_def));
        [session.run(&run), session.run(&run)]
    }

    /// Gives nothing if the case is to be passed over.
    fn verify_one(&self, expectation: &Expectation, tensors: &[Tensor]) -> Result<Option<Outcome>, String> {
        let mut repeated = None;
        let standard = expectation.standard(|source| {
            let library = if let Source::TensorFlow = source { Library::tensorflow() } else { self.library.clone() };
            let [first, second] = self.run_twice(library, tensors, usize::MAX);
            repeated = Some(second);
            first
        });
        let lacks_kernel = matches!(&standard, Outcome::Status(_, why) if why.contains("No OpKernel was registered"));
        if lacks_kernel && !self.sweeps.is_empty() {
            return Ok(None);
        }
        expectation.admit(&standard)?;
        let standards = [standard.clone(), repeated.unwrap_or(standard)];

        let mut ours = None;
        for (form, fed) in FORMS.into_iter().filter(|&(_, fed)| fed == usize::MAX || fed < tensors.len()) {
            let outcomes = self.run_twice(self.library.clone(), tensors, fed);
            for ((outcome, standard), run) in outcomes.iter().zip(&standards).zip(["first", "second"]) {
                self.comparison
                    .compare(outcome, standard)
                    .map_err(|why| format!("in the {run} run with {form}, {why}"))?;
            }
            ours = ours.or(outcomes.into_iter().next());
        }
        let def: NodeDef = self.build(tensors, usize::MAX).0.node.pop().expect("the op is the last node");
        let results = match &ours {
            Some(Outcome::Values(values)) => Some(self.fetched(values.len()).into_iter().zip(values).collect()),
            _ => None,
        };
        shape_rule::check(&def, tensors, results)?;
        Ok(ours)
    }
}

impl Check for Case {
    fn comparison(&mut self) -> &mut Comparison {
        &mut self.comparison
    }

    fn verify(self, expectation: Expectation) -> Result<Outcome, String> {
        let (mut first, mut complaints) = (None, Vec::new());
        for case in self.swept() {
            match case.verify_one(&expectation, &case.tensors()) {
                Ok(outcome) => first = first.or(outcome),
                Err(why) => complaints.push(format!("{case}: {why}")),
            }
        }
        if !complaints.is_empty() {
            return Err(complaints.join("\n\n"));
        }
        first.ok_or_else(|| format!("TensorFlow has no kernel of {} for any dtype in the sweep", self.op))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let inputs: Vec<_> = self.tensors().iter().map(brief).collect();
        let attrs: Vec<_> = self.attrs.iter().map(|(name, value)| format!("{name}={value}")).collect();
        write!(f, "{}({}; {})", self.op, inputs.join(", "), attrs.join(", "))
    }
}

fn brief(tensor: &Tensor) -> String {
    let text =
        if tensor.len() <= 8 { format!("{tensor:?}") } else { format!("{}{:?}", tensor.dtype(), tensor.shape()) };
    text.replace('\n', "").chars().take(120).collect()
}
