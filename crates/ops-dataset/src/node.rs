//! What the ops here share. They read their inputs by name, so one function serves every version of an op.

use std::ops::Range;

use tenrill_graph::prelude::*;
use tenrill_graph::{AttrMap, Attrs};
use tenrill_proto::{NameAttrList, OpDef};

use crate::dataset::{Components, Dataset, MAX_DEPTH, Structure};

/// The value of a size that leaves the choice to the runtime.
pub const AUTOTUNE: i64 = -1;

/// Defines an op that makes a dataset, from its inputs and the attrs before and after its structure.
macro_rules! dataset {
    ($name:literal, $inputs:literal, $before:literal, $after:literal, $make:expr) => {
        dataset!($name, $inputs, concat!($before, $crate::node::structure!(), $after), $make)
    };
    ($name:literal, $inputs:literal, $attrs:expr, $make:expr) => {
        op!($name, concat!("(", $inputs, ") -> (handle: variant) where ", $attrs), |node| {
            $crate::node::Node::new(node, $crate::node::Job::Make($make))?
        })
    };
}

macro_rules! structure {
    () => {
        "output_types: list(type) >= 1; output_shapes: list(shape) >= 1"
    };
}

pub(crate) use {dataset, structure};

type Kernel = fn(&Given, &dyn Host) -> Result<Outputs>;

pub enum Job {
    Make(fn(&Given) -> Result<Dataset>),
    /// Gives scalars, and takes no element of any dataset.
    Manage(Effect, Kernel),
    /// Takes elements. Its outputs have the op's structure, unless it is an optional that holds them.
    Consume(Kernel),
}

pub struct Node {
    job: Job,
    signature: OpDef,
    attrs: AttrMap,
    /// Which inputs each argument stands for.
    arguments: Vec<Range<usize>>,
    structure: Structure,
    function: Option<Arc<NameAttrList>>,
}

impl Node {
    pub fn new(node: &Setup, job: Job) -> Result<Self> {
        let mut arguments: Vec<Range<usize>> = Vec::new();
        for argument in &node.signature.input_arg {
            let start = arguments.last().map_or(0, |last| last.end);
            arguments.push(start..start + node.argument_len(argument)?);
        }
        let function = node.signature.attr.iter().find(|attr| attr.r#type == "func");
        Ok(Self {
            job,
            signature: node.signature.clone(),
            attrs: node.given.clone(),
            arguments,
            structure: Structure::declared(node)?,
            function: function.map(|attr| node.get(&attr.name).map(Arc::new)).transpose()?,
        })
    }
}

impl Op for Node {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(match &self.signature.output_arg[..] {
            [list] if !list.type_list_attr.is_empty() => self.structure.facts(),
            scalars => facts![Fact::scalar(); scalars.len()],
        })
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let given = Given { node: self, inputs, attrs: Attrs { signature: &self.signature, given: &self.attrs } };
        match self.job {
            Job::Manage(_, kernel) | Job::Consume(kernel) => kernel(&given, host),
            Job::Make(make) => {
                let depths = inputs.iter().filter(|input| input.dtype() == DType::Variant);
                let depth = 1 + depths.filter_map(|input| Some(Dataset::of(input).ok()?.depth)).max().unwrap_or(0);
                ensure!(depth <= MAX_DEPTH, ResourceExhausted, "a pipeline may have {MAX_DEPTH} stages");
                let mut dataset = make(&given)?;
                (dataset.structure, dataset.depth) = (self.structure.clone(), depth);
                Ok(outputs![Tensor::from_object(DType::Variant, Arc::new(dataset))])
            }
        }
    }

    fn effect(&self) -> Effect {
        match self.job {
            // A dataset may have state of its own, such as a cache.
            Job::Make(_) => Effect::Reads,
            Job::Manage(effect, _) => effect,
            Job::Consume(_) => Effect::Writes,
        }
    }

    fn calls_functions(&self) -> bool {
        matches!(self.job, Job::Consume(_))
    }
}

/// One run of a node.
pub struct Given<'a> {
    node: &'a Node,
    pub inputs: &'a Inputs<'a>,
    pub attrs: Attrs<'a>,
}

impl<'a> Given<'a> {
    /// The structure that the node declares.
    pub fn structure(&self) -> &'a Structure {
        &self.node.structure
    }

    /// The tensors of an argument. There are none if this version of the op lacks it.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &'a Tensor> + use<'a> {
        let (position, inputs) = (self.node.signature.input_arg.iter().position(|arg| arg.name == name), self.inputs);
        position.map_or(0..0, |position| self.node.arguments[position].clone()).map(move |index| &inputs[index])
    }

    pub fn scalar(&self, name: &str) -> Result<Option<&'a Tensor>> {
        self.list(name).next().map(|tensor| tensor.dims::<0>().context(|| name).map(|_| tensor)).transpose()
    }

    pub fn integer_or(&self, name: &str, otherwise: i64) -> Result<i64> {
        self.scalar(name)?.map_or(Ok(otherwise), Tensor::integer)
    }

    pub fn integer(&self, name: &str) -> Result<i64> {
        self.integer_or(name, 0)
    }

    pub fn at_least(&self, name: &str, minimum: usize) -> Result<usize> {
        let value = self.integer(name)?;
        let size = usize::try_from(value).ok().filter(|&size| size >= minimum);
        size.ok_or_else(|| error!("{name} must be at least {minimum}, got {value}"))
    }

    /// `None` if the size is left to the runtime, or this version of the op lacks it.
    pub fn tunable(&self, name: &str, minimum: usize) -> Result<Option<usize>> {
        (self.integer_or(name, AUTOTUNE)? != AUTOTUNE).then(|| self.at_least(name, minimum)).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.scalar(name)?.map_or(Ok(false), |flag| Ok(flag.item::<Bool>()?.get()))
    }

    pub fn text(&self, name: &str) -> Result<&'a [u8]> {
        self.scalar(name)?.map_or(Ok(&[]), |text| Ok(text.item::<ByteString>()?))
    }

    /// The dataset that is the first input.
    pub fn input(&self) -> Result<Dataset> {
        Dataset::of(&self.inputs[0]).cloned()
    }

    pub fn function(&self) -> Function {
        let name = self.node.function.clone().expect("the op has a function among its attrs");
        Function { name, captured: self.list("other_arguments").cloned().collect() }
    }
}

/// A function with the tensors that end each list of its arguments.
#[derive(Clone)]
pub struct Function {
    pub name: Arc<NameAttrList>,
    captured: Arc<[Tensor]>,
}

impl Function {
    #[inline]
    pub fn arguments(&self, mut element: Components) -> Components {
        if !self.captured.is_empty() {
            element.extend(self.captured.iter().cloned());
        }
        element
    }

    #[inline]
    pub fn call(&self, element: Components, host: &dyn Host) -> Result<Outputs> {
        host.call(&self.name, &self.arguments(element))
    }

    /// For a function that must return one scalar.
    pub fn call_for_scalar(&self, element: Components, dtype: DType, host: &dyn Host) -> Result<Tensor> {
        let mut results = self.call(element, host)?;
        let result = results.pop().filter(|result| results.is_empty() && result.dtype() == dtype && result.rank() == 0);
        result.ok_or_else(|| error!("{} must return one {dtype} scalar", self.name.name))
    }
}

pub fn resource<T: Send + Sync + 'static>(value: T) -> Tensor {
    Tensor::from_object(DType::Resource, Arc::new(value))
}

/// A resource and its deleter. That holds nothing, since a resource goes with its last handle.
pub fn with_deleter<T: Send + Sync + 'static>(value: T) -> Result<Outputs> {
    Ok(outputs![resource(value), Tensor::from_object(DType::Variant, Arc::new(()))])
}

/// Defines an op that makes or deletes a resource.
macro_rules! manage {
    ($name:literal, $signature:expr, $effect:ident, $kernel:expr) => {
        op!($name, $signature, |node| $crate::node::Node::new(
            node,
            $crate::node::Job::Manage(Effect::$effect, $kernel)
        )?)
    };
}

pub(crate) use manage;

pub const DELETE: &str = "(handle: resource, deleter: variant) -> () where stateful";
pub const DUMMY: &str = "() -> (handle: resource) where stateful";
