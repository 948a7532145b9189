//! Sums and zeros of lists and optionals, which their gradients need. Both apply to each tensor inside.

use tenrill_graph::prelude::*;
use tenrill_ops_array::fill::ZEROS_LIKE;
use tenrill_ops_math::{ADD_N, BinaryFn, binary};

use super::list::TensorList;
use super::optional::Optional;

/// The ops of the crates below, which know no variants, extended to them.
pub const OPS: &[OpType] = &[
    OpType { build: |node| if is_variant(node)? { Ok(Arc::new(Sum)) } else { (ADD_N.build)(node) }, ..ADD_N },
    OpType {
        build: |node| if is_variant(node)? { Ok(Arc::new(Zeros)) } else { (ZEROS_LIKE.build)(node) },
        ..ZEROS_LIKE
    },
];

fn is_variant(node: &Setup) -> Result<bool> {
    Ok(node.get::<DType>("T")? == DType::Variant)
}

/// The sum of two tensors of one shape, or of two variants of one structure.
pub(super) fn add(a: &Tensor, b: &Tensor, pool: Pool) -> Result<Tensor> {
    ensure!(a.shape() == b.shape(), "cannot add tensors of shapes {:?} and {:?}", a.shape(), b.shape());
    if a.dtype() != DType::Variant {
        return binary(BinaryFn::Add, a.clone(), b.clone(), pool);
    }
    if let Ok(Optional(a)) = Optional::of(a) {
        let Optional(b) = Optional::of(b)?;
        ensure!(a.len() == b.len(), "cannot add optionals of {} and {} tensors", a.len(), b.len());
        return Ok(Optional(a.iter().zip(b).map(|(a, b)| add(a, b, pool)).collect::<Result<_>>()?).into_variant());
    }
    TensorList::changed(a, |items| items.merge(TensorList::items(b)?, &|a, b| add(a, b, pool)))
}

fn zeros_like(tensor: &Tensor) -> Result<Tensor> {
    if tensor.dtype() != DType::Variant {
        return Tensor::zeros(tensor.dtype(), tensor.shape());
    }
    if let Ok(Optional(tensors)) = Optional::of(tensor) {
        return Ok(Optional(tensors.iter().map(zeros_like).collect::<Result<_>>()?).into_variant());
    }
    TensorList::changed(tensor, |items| items.replace_each(&zeros_like))
}

/// A tensor for keeping beyond the run: neither it nor those inside it share memory with a feed, which may change.
pub(crate) fn detached(tensor: Tensor) -> Result<Tensor> {
    let copy = |inner: &Tensor| detached(inner.clone());
    if tensor.dtype() != DType::Variant {
        tensor.into_exclusive()
    } else if let Ok(Optional(tensors)) = Optional::of(&tensor) {
        Ok(Optional(tensors.iter().map(copy).collect::<Result<_>>()?).into_variant())
    } else if TensorList::items(&tensor).is_ok() {
        TensorList::changed(&tensor, |items| items.replace_each(&copy))
    } else {
        Ok(tensor)
    }
}

struct Sum;

impl Op for Sum {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let held = inputs.iter().fold(inputs[0].held(), |held, input| held.either(&input.held()));
        Ok(facts![if inputs.len() == 1 { inputs[0].clone() } else { Fact::holding(held) }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![inputs.iter().skip(1).try_fold(inputs[0].clone(), |sum, term| add(&sum, term, host.pool()))?])
    }
}

struct Zeros;

impl Op for Zeros {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::holding(inputs[0].held())])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![zeros_like(&inputs[0])?])
    }
}
