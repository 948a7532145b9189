//! Ops that make a tensor from a few values.

use num_traits::One;
use tenrill_graph::prelude::*;

use crate::indices;
use crate::operands::{self, around, below};
use crate::strided::filled;

pub const OPS: &[OpType] = &[
    op!("Fill", "(dims: index_type, value: T) -> (output: T) where T: type; index_type: {indices} = int32", |_| Fill)
        .gradient(|b| gradients![b => (), b.grad()?.sum_all()?.reshape_like(b.input(1))]),
    op!("OnesLike", "(x: T) -> (y: T) where T: {floats, integers, complex, bool}", |node| {
        FillLike::ones(node.get("T")?)?
    })
    .no_gradient(),
    op!(
        "OneHot",
        "(indices: TI, depth: int32, on_value: T, off_value: T) -> (output: T) \
         where axis: int = -1; T: type; TI: {indices, uint8, int8} = int64",
        |node| OneHot { axis: node.get("axis")? }
    )
    .no_gradient(),
];

/// It is registered by `tenrill-ops-state`, which adds variants.
pub const ZEROS_LIKE: OpType =
    op!("ZerosLike", "(x: T) -> (y: T) where T: type", |node| FillLike::zeros(node.get("T")?)?).no_gradient();

/// A tensor whose elements are all the one element of `value`.
pub fn fill(shape: &[usize], value: &Tensor, pool: Pool) -> Result<Tensor> {
    ensure!(value.len() == 1 && value.rank() <= 1, "the value must be a scalar, but has shape {:?}", value.shape());
    filled(value.dtype(), shape, Some(value), pool)
}

/// The fact of a tensor that repeats one value.
fn filled_fact(shape: PartialShape, value: &Fact) -> Fact {
    let len = shape.dims().and_then(|dims| Dim::product(dims).size()).filter(|&len| len <= tenrill_tensor::MAX_RANK);
    match (len, value.elements().as_deref()) {
        (Some(len), Some(&[value])) => Fact::of_elements(shape, smallvec![value; len]),
        _ => Fact::new(shape),
    }
}

pub struct Fill;

impl Op for Fill {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![filled_fact(inputs[0].as_shape()?, inputs[1])])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![fill(&operands::shape(&inputs[0])?, &inputs[1], host.pool())?])
    }
}

/// Repeats this scalar in the shape of its input, whose elements it does not read.
pub struct FillLike(pub Tensor);

impl FillLike {
    fn zeros(dtype: DType) -> Result<Self> {
        ensure!(dtype.is_plain() || dtype == DType::String, Unimplemented, "zeros like a {dtype} are not supported");
        Tensor::zeros(dtype, &[]).map(Self)
    }

    fn ones(dtype: DType) -> Result<Self> {
        match dtype {
            DType::Bool => Ok(Self(Tensor::scalar(Bool::from(true)))),
            _ => for_dtype!(dtype, T in numbers => Ok(Self(Tensor::scalar(T::one())))),
        }
    }
}

impl Op for FillLike {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![filled_fact(inputs[0].shape.clone(), &Fact::of_constant(self.0.clone()))])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![fill(inputs[0].shape(), &self.0, host.pool())?])
    }
}

pub struct OneHot {
    /// Where the new axis goes; -1 is last.
    pub axis: i64,
}

impl OneHot {
    /// The output's shape, and its new axis.
    fn shape(&self, indices: &[Dim], depth: Dim) -> Result<(Dims, usize)> {
        ensure!(self.axis >= -1, "the axis must be -1 or more, not {}", self.axis);
        ensure!(!below(depth, 0), "the depth must not be negative, but is {depth:?}");
        let (mut shape, axis) = (Dims::from_slice(indices), resolve_axis(self.axis, indices.len() + 1)?);
        shape.insert(axis, depth);
        Ok((shape, axis))
    }
}

impl Op for OneHot {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(indices) = inputs[0].dims() else { return Ok(facts![]) };
        let depth = operands::known(inputs[1], 0).map_or(Dim::UNKNOWN, |depth| depth[0]);
        Ok(facts![Fact::new(self.shape(indices, depth)?.0)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (on, off) = (&inputs[2], &inputs[3]);
        ensure!(on.rank() + off.rank() == 0, "the values must be scalars, not {:?} and {:?}", on.shape(), off.shape());
        let depth = Dim::new(operands::scalar(&inputs[1], "depth")?);
        let (shape, axis) = self.shape(Dim::slice(inputs[0].shape()), depth)?;
        let mut output = fill(&Dim::concrete(&shape)?, off, host.pool())?;
        let [_, depth, inner] = around(output.shape(), axis);
        let indices = indices::widened(&inputs[0])?;
        let mut indices = indices::values(indices::list(&indices, 0..indices.len())?);
        for_cell!(on.dtype(), C => {
            let on = &on.cells::<C>()?[0];
            for block in output.cells_mut::<C>()?.chunks_exact_mut((depth * inner).max(1)) {
                let hot = (0..inner).zip(&mut indices).filter(|&(_, index)| (index as u64) < depth as u64);
                for (column, index) in hot {
                    block[index as usize * inner + column].clone_from(on);
                }
            }
        });
        Ok(outputs![output])
    }
}
