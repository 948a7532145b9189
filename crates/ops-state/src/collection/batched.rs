//! Ops on tensors of lists, which do to each list what another op does to one.

use tenrill_graph::prelude::*;
use tenrill_tensor::Object;

use super::list::{PushBack, append_list};
use super::rows;

pub const OPS: &[OpType] = &[
    op!(
        "TensorListConcatLists",
        "(input_a: variant, input_b: variant) -> (output: variant) where element_dtype: type",
        |node| ConcatLists(node.get("element_dtype")?)
    ),
    op!(
        "TensorListPushBackBatch",
        "(input_handles: variant, tensor: element_dtype) -> (output_handles: variant) where element_dtype: type",
        |_| PushBackBatch
    ),
];

/// Replaces each list, given its position. One that nothing else holds is changed in place.
fn change_each(mut lists: Tensor, mut change: impl FnMut(usize, Tensor) -> Result<Tensor>) -> Result<Outputs> {
    for (position, cell) in lists.cells_mut::<Object>()?.iter_mut().enumerate() {
        let list = cell.take().ok_or_else(|| error!("element {position} is not a list"))?;
        let changed = change(position, Tensor::from_object(DType::Variant, list));
        cell.clone_from(&changed.context(|| format!("list {position}"))?.cells::<Object>()?[0]);
    }
    Ok(outputs![lists])
}

struct ConcatLists(DType);

impl Op for ConcatLists {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (heads, tails) = (inputs.take(0), &inputs[1]);
        ensure!(heads.shape() == tails.shape(), "shapes {:?} and {:?} must be equal", heads.shape(), tails.shape());
        change_each(heads, |position, head| append_list(head, &tails.view(position, &[])?, self.0))
    }
}

struct PushBackBatch;

impl Op for PushBackBatch {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[0].ranked::<1>()?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (lists, items) = (inputs.take(0), rows(&inputs[1])?.collect::<Result<Vec<_>>>()?);
        ensure!(lists.shape() == [items.len()], "{} rows do not fit lists of shape {:?}", items.len(), lists.shape());
        change_each(lists, |row, list| Ok(<dyn Op>::evaluate(&PushBack, [list, items[row].clone()], host)?.remove(0)))
    }
}
