//! Checks an op's gradient rule. One line in a family's `cases` adds a case:
//!
//! ```text
//! all.add(case("Mul").input(f64s(&[2, 3])).input(f64s(&[3])).sweep_over("T", KINDS));
//! all.add(case("Relu").input(vector(&[-1.0, 0.0, 2.0]))).at_kink();
//! all.add(case("FusedBatchNormV3")/* ... */.only(&[0])).by(&[0, 1, 2]);
//! ```
//!
//! Write a case in float64 where the op has it. Every float or complex input is a source unless [`GradientCase::by`]
//! chooses some, and every such output is a target unless [`Case::only`] does. With seeded gradients for the targets
//! and tangents for the sources:
//!
//! - The tape's gradients are those of TensorFlow's `GradientTape`, and are sparse or missing where those are.
//! - The accumulator's tangents are those of its `ForwardAccumulator`, and the two modes are each other's transpose.
//! - Both are the same in a traced function, with known shapes, unknown sizes and unknown ranks.
//! - In float64 and complex128, the numerical checker agrees.
//!
//! A new family is a file with `pub fn cases(all: &mut Cases)`, named in `families!` in `mod.rs`.

use tenrill_autodiff::{Accumulator, GradientCheck, Mode, Tape};
use tenrill_eager::Context;
use tenrill_graph::PartialShape;
use tenrill_graph::array::{Array, Gradient, Trace, constant, current_builder, enter};
use tenrill_oracle::prelude::*;
use tenrill_tensor::{Result, ResultExt, ensure, error};

use super::tensorflow;

/// One dtype for each way that a rule or its kernels can go.
pub const KINDS: &[DType] = &[F64, F32, DType::Complex128];
pub const REALS: &[DType] = &[F64, F32];

#[derive(Default)]
pub struct Cases(pub Vec<GradientCase>);

impl Cases {
    pub fn add(&mut self, case: Case) -> &mut GradientCase {
        self.0.push(GradientCase {
            case,
            sources: None,
            standard: Standard::Both,
            is_smooth: true,
            needs_shapes: false,
            has_tangents: true,
            is_dense: false,
        });
        self.0.last_mut().expect("it was just added")
    }

    /// Checks every case, and reports all that fail.
    pub fn check(&self) {
        let _entered = enter(Context::new(&Default::default()));
        let swept = self.0.iter().flat_map(|spec| spec.case.swept().into_iter().map(move |case| (spec, case)));
        let complain =
            |(spec, case)| Trial::new(spec, &case).and_then(Trial::run).err().map(|why| format!("{case}: {why}"));
        let complaints: Vec<_> = swept.filter_map(complain).collect();
        assert!(complaints.is_empty(), "{}", complaints.join("\n\n"));
    }
}

/// What TensorFlow is the standard for.
#[derive(Clone, Copy, PartialEq)]
enum Standard {
    Both,
    Gradients,
    Neither,
}

pub struct GradientCase {
    pub case: Case,
    sources: Option<Vec<usize>>,
    standard: Standard,
    is_smooth: bool,
    needs_shapes: bool,
    has_tangents: bool,
    is_dense: bool,
}

impl GradientCase {
    /// Differentiates by these inputs alone.
    pub fn by(&mut self, inputs: &[usize]) -> &mut Self {
        self.sources = Some(inputs.into());
        self
    }

    /// At a tie or a kink the gradient is a convention, which differences cannot confirm.
    pub fn at_kink(&mut self) -> &mut Self {
        self.is_smooth = false;
        self
    }

    /// TensorFlow has no gradient here, or a wrong one, so differences are the only standard.
    pub fn beyond_tensorflow(&mut self) -> &mut Self {
        self.standard = Standard::Neither;
        self
    }

    /// TensorFlow has the gradients, but no tangents or wrong ones.
    pub fn beyond_its_accumulator(&mut self) -> &mut Self {
        self.standard = Standard::Gradients;
        self
    }

    /// The gradients are dense, though TensorFlow's happen to be sparse.
    pub fn dense(&mut self) -> &mut Self {
        self.is_dense = true;
        self
    }

    /// The rule uses an op that has no rule, so the accumulator must refuse.
    pub fn backward_only(&mut self) -> &mut Self {
        self.has_tangents = false;
        self.beyond_its_accumulator()
    }

    /// The rule is not tried on unknown sizes or ranks, which it refuses.
    pub fn needs_shapes(&mut self) -> &mut Self {
        self.needs_shapes = true;
        self
    }
}

/// What a traced function is told of its parameters. With ranks unknown, the other inputs are parameters too.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Known {
    Shapes,
    Ranks,
    Nothing,
}

/// A case in one dtype.
struct Trial<'a> {
    spec: &'a GradientCase,
    case: &'a Case,
    inputs: Vec<Tensor>,
    sources: Vec<usize>,
    targets: Vec<usize>,
    /// Those of the sources.
    tangents: Vec<Tensor>,
    /// Those of the targets.
    gradients: Vec<Tensor>,
}

impl<'a> Trial<'a> {
    fn new(spec: &'a GradientCase, case: &'a Case) -> Result<Self> {
        let inputs = case.tensors();
        let outputs = tensors(&case.call(&arrays(&inputs)?).all()?)?;
        let continuous = |all: &[Tensor], mut chosen: Vec<usize>| {
            chosen.retain(|&index| all[index].dtype().is_float() || all[index].dtype().is_complex());
            let seed = |&index: &usize| {
                random(all[index].dtype(), all[index].shape()).to_tensor(all.len() as u64 * 31 + index as u64 + 977)
            };
            (chosen.iter().map(seed).collect(), chosen)
        };
        let (tangents, sources) =
            continuous(&inputs, spec.sources.clone().unwrap_or_else(|| (0..inputs.len()).collect()));
        let (gradients, targets) = continuous(&outputs, case.fetched(outputs.len()));
        ensure!(!sources.is_empty() && !targets.is_empty(), "there is nothing to differentiate");
        Ok(Self { spec, case, inputs, sources, targets, tangents, gradients })
    }

    fn run(self) -> Result<()> {
        let inputs = arrays(&self.inputs)?;
        let (gradients, kinds) = self.backward(&inputs, &arrays(&self.gradients)?).context(|| "the tape")?;
        let tangents = self.forward(&inputs, &arrays(&self.tangents)?).context(|| "the accumulator")?;
        let (gradients, tangents) = (tensors(&gradients)?, tensors(&tangents)?);

        let (call, ends) = (self.case.call(&inputs).finish(&*current_builder()?)?, [&self.sources[..], &self.targets]);
        if self.spec.standard != Standard::Neither {
            let theirs = tensorflow::derivatives(&call, false, ends, &self.gradients)?;
            self.compare(&gradients, &theirs.values).context(|| "the gradients")?;
            let expected = if self.spec.is_dense { vec!["dense".into(); kinds.len()] } else { theirs.kinds };
            ensure!(kinds == expected, "the gradients are {kinds:?}, not {expected:?}");
        }
        if self.spec.standard == Standard::Both {
            let theirs = tensorflow::derivatives(&call, true, ends, &self.tangents).context(|| "the tangents")?;
            self.compare(&tangents, &theirs.values).context(|| "the tangents")?;
        }
        let slope = products(&gradients, &self.tangents);
        if self.spec.has_tangents {
            self.agree(&products(&tangents, &self.gradients), &slope, 1.0).context(|| "forward against backward")?;
        }

        let eager = [gradients, tangents].concat();
        for known in [Known::Shapes, Known::Ranks, Known::Nothing] {
            if known == Known::Shapes || !self.spec.needs_shapes {
                let traced = self.traced(known).and_then(|traced| self.compare(&traced, &eager));
                traced.context(|| format!("traced, knowing {known:?}"))?;
            }
        }
        self.check_differences(&slope).context(|| "differences")
    }

    fn compare(&self, actual: &[Tensor], expected: &[Tensor]) -> Result<()> {
        self.case.compare(actual, expected).map_err(|why| error!("{why}"))
    }

    fn apply(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let outputs = self.case.call(inputs).all()?;
        Ok(self.targets.iter().map(|&index| outputs[index].clone()).collect())
    }

    /// The op as a function of its sources.
    fn at(&self, sources: &[Array]) -> Result<Vec<Array>> {
        let mut inputs = arrays(&self.inputs)?;
        self.sources.iter().zip(sources).for_each(|(&index, source)| inputs[index] = source.clone());
        self.apply(&inputs)
    }

    fn backward(&self, inputs: &[Array], seeds: &[Array]) -> Result<(Vec<Array>, Vec<&'static str>)> {
        let (tape, sources): (_, Vec<_>) = (Tape::new(), self.sources.iter().map(|&index| &inputs[index]).collect());
        sources.iter().for_each(|&source| tape.watch(source));
        let seeds: Vec<_> = seeds.iter().cloned().map(Some).collect();
        let gradients = tape.gradient_with(tape.record(|| self.apply(inputs))?, &seeds, sources.iter().copied())?;
        let describe = |(gradient, source): (Option<Gradient>, &Array)| match gradient {
            None => Ok((source.zeros_like()?, "none")),
            Some(Gradient::Dense(dense)) => Ok((dense, "dense")),
            Some(slices) => Ok((slices.dense()?, "sparse")),
        };
        gradients.into_iter().zip(sources).map(describe).collect()
    }

    fn forward(&self, inputs: &[Array], seeds: &[Array]) -> Result<Vec<Array>> {
        let accumulator = Accumulator::new();
        self.sources.iter().zip(seeds).try_for_each(|(&index, seed)| accumulator.watch(&inputs[index], seed))?;
        let targets = accumulator.record(|| self.apply(inputs))?;
        if !self.spec.has_tangents {
            let is_refused = accumulator.tangent(&targets[0]).is_err_and(|why| why.code() == Code::NotFound);
            ensure!(is_refused, "a tangent is not refused");
            return Ok(Vec::new());
        }
        targets.iter().map(|target| accumulator.tangent(target)?.map_or_else(|| target.zeros_like(), Ok)).collect()
    }

    /// The gradients and then the tangents.
    fn traced(&self, known: Known) -> Result<Vec<Tensor>> {
        let arguments = [&self.inputs[..], &self.gradients, &self.tangents].concat();
        let describe = |argument: &Tensor| match known {
            Known::Shapes => (argument.dtype(), argument.shape().into()),
            Known::Ranks => (argument.dtype(), PartialShape::of_rank(argument.rank())),
            Known::Nothing => (argument.dtype(), PartialShape::UNKNOWN),
        };
        let function =
            Trace::new("derivatives", &arguments.iter().map(describe).collect::<Vec<_>>(), &mut |mut all| {
                for (index, input) in self.inputs.iter().enumerate() {
                    if known != Known::Nothing && !self.sources.contains(&index) {
                        all[index] = constant(input)?;
                    }
                }
                let (inputs, seeds) = all.split_at(self.inputs.len());
                let (gradients, tangents) = seeds.split_at(self.gradients.len());
                Ok([self.backward(inputs, gradients)?.0, self.forward(inputs, tangents)?].concat())
            })?;
        tensors(&function.call(&arrays(&arguments)?)?)
    }

    /// `slope` is the terms of the derivative along the tangents.
    fn check_differences(&self, slope: &[f64]) -> Result<()> {
        let sources: Vec<_> = self.sources.iter().map(|&index| self.inputs[index].clone()).collect();
        if self.spec.is_smooth && self.precision() < 1e-10 {
            let mut check = GradientCheck::default();
            check.modes.retain(|&mode| mode != Mode::Forward || self.spec.has_tangents);
            return check.run(&sources, |sources| self.at(sources));
        }
        if self.spec.standard != Standard::Neither {
            return Ok(());
        }
        // Single precision allows only a long step, so one difference is taken, along the tangents.
        const STEP: f64 = 1.0 / 512.0;
        let after = |step: f64| {
            let moved =
                sources.iter().zip(&self.tangents).map(|(source, tangent)| (constant(tangent)? * step)? + source);
            tensors(&self.at(&moved.collect::<Result<Vec<_>>>()?)?).map(|targets| products(&targets, &self.gradients))
        };
        let differences: Vec<_> = after(STEP)?.iter().zip(after(-STEP)?).map(|(a, b)| (a - b) / (2.0 * STEP)).collect();
        self.agree(slope, &differences, 20.0)
    }

    /// The relative error that the coarsest dtype allows.
    fn precision(&self) -> f64 {
        let of = |seed: &Tensor| match seed.dtype() {
            F64 | DType::Complex128 => 1e-12,
            F32 | DType::Complex64 => 1e-5,
            _ => 2e-2,
        };
        self.tangents.iter().chain(&self.gradients).map(of).fold(0.0, f64::max)
    }

    /// Two lists of terms have the same sum.
    fn agree(&self, actual: &[f64], expected: &[f64], slack: f64) -> Result<()> {
        let size = actual.iter().chain(expected).map(|term| term.abs()).sum::<f64>();
        let [actual, expected] = [actual, expected].map(|terms| terms.iter().sum::<f64>());
        let is_near = !size.is_finite() || (actual - expected).abs() <= slack * self.precision() * size;
        ensure!(is_near, "the slope is {actual}, not {expected}");
        Ok(())
    }
}

/// The terms of the real inner product.
fn products(a: &[Tensor], b: &[Tensor]) -> Vec<f64> {
    a.iter().flat_map(to_f64s).zip(b.iter().flat_map(to_f64s)).map(|(a, b)| a * b).collect()
}

fn arrays(tensors: &[Tensor]) -> Result<Vec<Array>> {
    tensors.iter().map(constant).collect()
}

fn tensors(arrays: &[Array]) -> Result<Vec<Tensor>> {
    arrays.iter().map(Array::tensor).collect()
}
