//! Ops that change a variable in place.

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::BinaryFn;
use tenrill_ops_array::combine::Combine;
use tenrill_ops_array::edit::{AssignSlice, Edit};
use tenrill_ops_array::scatter::{ScatterRows, ScatterSlices};
use tenrill_ops_array::slice::Masks;
use tenrill_ops_array::slice_assignment;

use crate::variable::Variable;

const UPDATE: &str = "(resource: resource, value: dtype) -> () where dtype: type; stateful";
const UPDATE_REFERENCE: &str = "(ref: ref T, value: T) -> (output_ref: ref T) where \
                                T: {floats, integers, complex, quantized}; use_locking: bool = false";

macro_rules! numbers {
    () => {
        "{floats, integers, complex, quantized}"
    };
}

/// The four scatters that combine in one way: by rows and by tuples, each into both kinds of variable.
macro_rules! scatter {
    (rows $name:literal, $combine:ident, $types:expr, $locks:literal) => {
        op!(concat!("Scatter", $name), scatter!(@reference $types, $locks, ""), |node| {
            EditVariable::new(node, ScatterRows(Combine::$combine))
        })
    };
    (slices $name:literal, $combine:ident, $types:expr, $locks:literal) => {
        op!(
            concat!("ScatterNd", $name),
            scatter!(@reference $types, $locks, "; bad_indices_policy: string = ''"),
            |node| EditVariable::new(node, ScatterSlices::new(node, Combine::$combine)?)
        )
    };
    (resource rows $name:literal, $combine:ident, $types:expr) => {
        op!(
            concat!("ResourceScatter", $name),
            concat!(
                "(resource: resource, indices: Tindices, updates: dtype) -> () where dtype: ", $types,
                "; Tindices: {indices}; stateful"
            ),
            |node| EditVariable::new(node, ScatterRows(Combine::$combine))
        )
    };
    (resource slices $name:literal, $combine:ident) => {
        op!(
            concat!("ResourceScatterNd", $name),
            "(ref: resource, indices: Tindices, updates: T) -> () where T: type; Tindices: {indices}; \
             use_locking: bool = true; bad_indices_policy: string = ''; stateful",
            |node| EditVariable::new(node, ScatterSlices::new(node, Combine::$combine)?)
        )
    };
    (@reference $types:expr, $locks:literal, $more:literal) => {
        concat!(
            "(ref: ref T, indices: Tindices, updates: T) -> (output_ref: ref T) where T: ", $types,
            "; Tindices: {indices}; use_locking: bool = ", $locks, $more
        )
    };
}

pub const OPS: &[OpType] = &[
    op!("AssignAddVariableOp", UPDATE, |node| EditVariable::add(node)),
    op!("AssignSubVariableOp", UPDATE, |node| EditVariable::subtract(node)),
    op!("AssignAdd", UPDATE_REFERENCE, |node| EditVariable::add(node)),
    op!("AssignSub", UPDATE_REFERENCE, |node| EditVariable::subtract(node)),
    scatter!(rows "Update", Replace, "type", true),
    scatter!(rows "Add", Add, numbers!(), false),
    scatter!(rows "Sub", Sub, numbers!(), false),
    scatter!(rows "Mul", Mul, numbers!(), false),
    scatter!(rows "Div", Div, numbers!(), false),
    scatter!(rows "Min", Min, "{floats, indices}", false),
    scatter!(rows "Max", Max, "{floats, indices}", false),
    scatter!(slices "Update", Replace, "type", true),
    scatter!(slices "Add", Add, numbers!(), false),
    scatter!(slices "Sub", Sub, numbers!(), false),
    scatter!(slices "Min", Min, numbers!(), false),
    scatter!(slices "Max", Max, numbers!(), false),
    scatter!(resource rows "Update", Replace, "type"),
    scatter!(resource rows "Add", Add, numbers!()),
    scatter!(resource rows "Sub", Sub, numbers!()),
    scatter!(resource rows "Mul", Mul, numbers!()),
    scatter!(resource rows "Div", Div, numbers!()),
    scatter!(resource rows "Min", Min, numbers!()),
    scatter!(resource rows "Max", Max, numbers!()),
    scatter!(resource slices "Update", Replace),
    scatter!(resource slices "Add", Add),
    scatter!(resource slices "Sub", Sub),
    scatter!(resource slices "Min", Min),
    scatter!(resource slices "Max", Max),
    op!("StridedSliceAssign", slice_assignment!("ref: ref T", "output_ref: ref T", ""), |node| {
        EditVariable::new(node, AssignSlice(Masks::of(node)?))
    }),
    op!("ResourceStridedSliceAssign", slice_assignment!("ref: resource", "", "; stateful"), |node| {
        EditVariable::new(node, AssignSlice(Masks::of(node)?))
    }),
    op!("CountUpTo", "(ref: ref T) -> (output: T) where limit: int; T: {indices}", |node| CountUpTo::new(node)?),
    op!("ResourceCountUpTo", "(resource: resource) -> (output: T) where limit: int; T: {indices}; stateful", |node| {
        CountUpTo::new(node)?
    }),
];

/// An op that updates a reference variable gives that variable, and one for a resource gives nothing.
#[derive(Clone, Copy)]
pub(crate) struct Returns {
    is_ref: bool,
}

impl Returns {
    pub fn of(node: &Setup) -> Self {
        Self { is_ref: node.signature.input_arg[0].is_ref }
    }

    pub fn facts(self, inputs: &[&Fact]) -> Facts {
        self.is_ref.then(|| inputs[0].like()).into_iter().collect()
    }

    pub fn outputs(self, inputs: &Inputs) -> Outputs {
        self.is_ref.then(|| inputs[0].clone()).into_iter().collect()
    }
}

/// Its last input has the variable's dtype.
pub struct EditVariable {
    /// The function of the whole variable and the second input, if that is all the edit is.
    pub arithmetic: Option<BinaryFn>,
    edit: Box<dyn Edit>,
    returns: Returns,
}

impl EditVariable {
    fn new(node: &Setup, edit: impl Edit) -> Self {
        Self { arithmetic: None, edit: Box::new(edit), returns: Returns::of(node) }
    }

    fn add(node: &Setup) -> Self {
        Self { arithmetic: Some(BinaryFn::Add), ..Self::new(node, Combine::Add) }
    }

    fn subtract(node: &Setup) -> Self {
        Self { arithmetic: Some(BinaryFn::Sub), ..Self::new(node, Combine::Sub) }
    }
}

impl Op for EditVariable {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(self.returns.facts(inputs))
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let operands: SmallVec<[_; 4]> = inputs.iter().skip(1).collect();
        let mut variable = inputs[0].object::<Variable>()?.lock();
        self.edit.apply(variable.value_mut(inputs[operands.len()].dtype())?, &operands, host.pool())?;
        Ok(self.returns.outputs(inputs))
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

/// Gives a counter's value, and adds one to it.
struct CountUpTo {
    limit: i64,
    dtype: DType,
}

impl CountUpTo {
    fn new(node: &Setup) -> Result<Self> {
        Ok(Self { limit: node.get("limit")?, dtype: node.get("T")? })
    }
}

impl Op for CountUpTo {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut variable = inputs[0].object::<Variable>()?.lock();
        let counter = variable.value_mut(self.dtype)?;
        let count = counter.dims::<0>().and_then(|_| counter.integer())?;
        ensure!(count < self.limit, OutOfRange, "the counter has reached its limit of {}", self.limit);
        Ok(outputs![std::mem::replace(counter, Tensor::from_integers(self.dtype, &[], &[count + 1])?)])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
