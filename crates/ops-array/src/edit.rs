//! Changes in place, which serve variables and the ops that give a changed copy of a tensor alike.

use tenrill_graph::prelude::*;

use crate::broadcast_to;
use crate::combine::Combine;
use crate::slice::{Masks, Slice};
use crate::strided::copy;

/// The signature of an op that assigns to a strided slice.
#[macro_export]
macro_rules! slice_assignment {
    ($target:literal, $result:literal, $flags:literal) => {
        concat!(
            "(",
            $target,
            ", begin: Index, end: Index, strides: Index, value: T) -> (",
            $result,
            ") \
             where T: type; Index: {indices}; begin_mask: int = 0; end_mask: int = 0; ellipsis_mask: int = 0; \
             new_axis_mask: int = 0; shrink_axis_mask: int = 0",
            $flags
        )
    };
}

pub const OPS: &[OpType] = &[op!("TensorStridedSliceUpdate", slice_assignment!("input: T", "output: T", ""), |node| {
    Edited::new(AssignSlice(Masks::of(node)?))
})
.gradient(update_gradients)];

fn update_gradients(b: &Backward) -> Result<Gradients> {
    let sliced = |op| b.call(op).input(b.grad()).input(b.input(1)).input(b.input(2)).input(b.input(3));
    gradients![b =>
        sliced("TensorStridedSliceUpdate").input(b.input(4).zeros_like()),
        (),
        (),
        (),
        sliced("StridedSlice").output()?.sum_like(b.input(4)),
    ]
}

pub trait Edit: Send + Sync + 'static {
    /// If it fails, `target` is as it was.
    fn apply(&self, target: &mut Tensor, operands: &[&Tensor], pool: Pool) -> Result<()>;
}

/// Gives its first input, edited by the others.
pub struct Edited(Box<dyn Edit>);

impl Edited {
    pub fn new(edit: impl Edit) -> Self {
        Self(Box::new(edit))
    }
}

impl Op for Edited {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let mut output = inputs.take(0);
        let operands: SmallVec<[_; 4]> = (1..inputs.len()).map(|index| &inputs[index]).collect();
        self.0.apply(&mut output, &operands, host.pool())?;
        Ok(outputs![output])
    }
}

/// Takes a tensor of the target's shape.
impl Edit for Combine {
    fn apply(&self, target: &mut Tensor, operands: &[&Tensor], pool: Pool) -> Result<()> {
        let (shape, other) = (target.shape(), operands[0].shape());
        ensure!(shape == other, "cannot update a tensor of shape {shape:?} by {other:?}");
        self.rows(target, None, operands[0], pool)
    }
}

/// Takes the begins, ends and strides of a slice, and a value that broadcasts to it.
pub struct AssignSlice(pub Masks);

impl Edit for AssignSlice {
    fn apply(&self, target: &mut Tensor, operands: &[&Tensor], pool: Pool) -> Result<()> {
        let slice = Slice::Strided(self.0).resolve(target.shape(), &operands[..3])?.plan(target.shape())?;
        let shape = operands[3].shape();
        // As in NumPy, the value may have more axes, of size one.
        let extra = shape.iter().take(shape.len().saturating_sub(slice.shape.len())).take_while(|&&size| size == 1);
        let value = broadcast_to(&operands[3].view(0, &shape[extra.count()..])?, &slice.shape, pool)?;
        copy(&value, &slice.from.packed(), target, &slice.from, pool)
    }
}
