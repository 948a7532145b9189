//! Ops that permute axes.

use tenrill_graph::prelude::*;

use crate::operands;
use crate::strided::{Layout, Rearranges, StridedRead, read_fact, run_by_plan};

const TRANSPOSE: &str = "(x: T, perm: Tperm) -> (y: T) where T: type; Tperm: {indices} = int32";

pub const OPS: &[OpType] = &[
    op!("Transpose", TRANSPOSE, |_| Transpose)
        .gradient(|b| gradients![b => call!("Transpose", b.grad(), inverse(b.input(1)))]),
    OpType::new("ConjugateTranspose", TRANSPOSE, |node| {
        Ok(if node.get::<DType>("T")?.is_complex() { Arc::new(Adjoint) } else { Arc::new(Transpose) })
    })
    .gradient(|b| gradients![b => call!("ConjugateTranspose", b.grad(), inverse(b.input(1)))]),
    op!("InvertPermutation", "(x: T) -> (y: T) where T: {indices} = int32", |_| InvertPermutation).no_gradient(),
];

/// The permutation that undoes `order`, in which an axis may be counted from the end.
fn inverse(order: &Array) -> Result<Array> {
    let Some(order) = order.integers() else {
        return call!("InvertPermutation", order.cast(DType::I32)?.floor_mod(order.dynamic_len())).output();
    };
    let mut inverse: Vec<_> = (0..order.len()).collect();
    inverse.sort_by_key(|&position| order[position].rem_euclid(order.len() as i64));
    constant(inverse)
}

/// Axis `i` of the result is axis `order[i]` of the input.
pub fn transpose(input: &Tensor, order: &[usize], pool: Pool) -> Result<Tensor> {
    let order = permutation(Dim::slice(order), input.rank())?;
    StridedRead::new(Layout::of(input.shape()).permuted(&order)).apply(input, pool)
}

/// Checks that each axis below `rank` is listed once. Negative ones count from the end.
#[inline]
fn permutation(axes: &[Dim], rank: usize) -> Result<Shape> {
    let invalid = || error!("{axes:?} is not a permutation of {rank} axes");
    ensure!(axes.len() == rank, "{}", invalid());
    let mut order = Shape::new();
    for axis in axes {
        let axis = axis.value().and_then(|axis| resolve_axis(axis, rank).ok());
        order.push(axis.filter(|axis| !order.contains(axis)).ok_or_else(invalid)?);
    }
    Ok(order)
}

pub struct Transpose;

impl Transpose {
    /// The input axis behind each output axis, if the facts give a valid order.
    pub fn order(inputs: &[&Fact]) -> Option<Shape> {
        let axes = operands::known(inputs[1], 1)?;
        permutation(&axes, inputs[0].rank().unwrap_or(axes.len())).ok()
    }
}

impl Rearranges for Transpose {
    fn plan(&self, shape: &[usize], operands: &[&Tensor]) -> Result<StridedRead> {
        let order = permutation(&operands::vector(operands[0], "perm")?, shape.len())?;
        Ok(StridedRead::new(Layout::of(shape).permuted(&order)))
    }
}

impl Op for Transpose {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(order) = Self::order(inputs) else {
            return Ok(facts![inputs[0].rank().or(inputs[1].dim(0).size()).map_or(Fact::UNKNOWN, Fact::of_rank)]);
        };
        let shape = order.iter().map(|&axis| inputs[0].dim(axis as isize)).collect();
        Ok(facts![read_fact(inputs[0], shape, |shape| Some(Layout::of(shape).permuted(&order)))])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        let matters = |axis: &usize| inputs[0].dim(*axis as isize) != Dim::ONE;
        Self::order(inputs).is_some_and(|order| order.into_iter().filter(matters).is_sorted())
    }

    run_by_plan!();
}

/// The conjugate transpose of complex numbers.
struct Adjoint;

impl Op for Adjoint {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Transpose.infer(inputs)
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let mut outputs = Transpose.run(inputs, host)?;
        for_dtype!(outputs[0].dtype(), T in [Complex32, Complex64] => {
            outputs[0].values_mut::<T>()?.iter_mut().for_each(|value| *value = value.conj());
            Ok(outputs)
        })
    }
}

struct InvertPermutation;

impl Op for InvertPermutation {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[0].ranked::<1>()?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let [len] = inputs[0].dims()?;
        let mut inverse: Integers = smallvec![-1; len];
        for (position, value) in inputs[0].integers()?.into_iter().enumerate() {
            let slot = usize::try_from(value).ok().and_then(|value| inverse.get_mut(value));
            let slot = slot.ok_or_else(|| error!("{value} is outside [0, {len})"))?;
            ensure!(*slot < 0, "{value} appears twice in a permutation");
            *slot = position as i64;
        }
        Ok(outputs![Tensor::from_integers(inputs[0].dtype(), &[len], &inverse)?])
    }
}
