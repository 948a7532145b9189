//! Lengths and cross products of vectors.

use std::ops::{Mul, Sub};

use tenrill_graph::prelude::*;

use crate::cast::{computing_dtype, run_in};
use crate::loops::Map;
use crate::reduce_gradients::aligned;
use crate::{BinaryFn, Reduce, Reduction, binary, cast, sum};

pub const OPS: &[OpType] = &[
    op!(
        "EuclideanNorm",
        "(input: T, reduction_indices: Tidx) -> (output: T) \
         where keep_dims: bool = false; T: {floats, integers, complex, quantized}; Tidx: {indices} = int32",
        |node| Norm(Reduce { reduction: Reduction::Sum, keep_dims: node.get("keep_dims")? })
    )
    .gradient(|b| {
        let direction = call!("DivNoNan", b.input(0), aligned(b, b.output(0).clone())).output()?;
        gradients![b => direction * aligned(b, b.grad()?)]
    }),
    op!("Cross", "(a: T, b: T) -> (product: T) where T: {floats, integers}", |_| Cross)
        .gradient(|b| gradients![b => call!("Cross", b.input(1), b.grad()), call!("Cross", b.grad(), b.input(0))]),
];

/// The root of this sum of squares.
struct Norm(Reduce);

impl Op for Norm {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.0.infer(inputs)
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, dtype, pool) = (&inputs[0], inputs[0].dtype(), host.pool());
        let real =
            if matches!(computing_dtype(dtype), DType::F32 | DType::Complex64) { DType::F32 } else { DType::F64 };
        let square = |x: Tensor| binary(BinaryFn::Mul, x.clone(), x, pool);
        let squares = match dtype.is_complex() {
            true => sum(square(input.bitcast(real, &[input.shape(), &[2]].concat())?)?, &[-1], pool),
            false => square(cast(input.clone(), real, pool)?),
        };
        let sums = (&self.0 as &dyn Op).evaluate([squares?, inputs[1].clone()], host)?.remove(0);
        let roots = for_dtype!(real, T in [f32, f64] => Map::new(&sums, pool).each(T::sqrt))?;
        Ok(outputs![cast(roots, dtype, pool)?])
    }
}

/// Of the vectors along the last axis.
struct Cross;

fn cross<T: Element + Copy>(
    inputs: &Inputs,
    pool: Pool,
    times: impl Fn(T, T) -> T + Sync,
    minus: impl Fn(T, T) -> T + Sync,
) -> Result<Tensor> {
    let mut output = Tensor::allocate(T::DTYPE, inputs[0].shape())?;
    let (lefts, rights) = (inputs[0].values::<T>()?.as_chunks::<3>().0, inputs[1].values::<T>()?.as_chunks::<3>().0);
    pool.rows(output.values_mut::<T>()?.as_chunks_mut().0, 1, inputs[0].len(), &|range, products| {
        for ((product, a), b) in products.iter_mut().zip(&lefts[range.clone()]).zip(&rights[range]) {
            let area = |i: usize, j: usize| minus(times(a[i], b[j]), times(a[j], b[i]));
            *product = [area(1, 2), area(2, 0), area(0, 1)];
        }
    });
    Ok(output)
}

impl Op for Cross {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[0].shape.merge(&inputs[1].shape)?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (shape, other, pool) = (inputs[0].shape(), inputs[1].shape(), host.pool());
        ensure!(shape == other && !shape.is_empty(), "expected vectors of one shape, got {shape:?} and {other:?}");
        ensure!(shape.ends_with(&[3]), FailedPrecondition, "the vectors must have 3 elements, but have {shape:?}");
        Ok(outputs![match inputs[0].dtype() {
            DType::F32 => cross(inputs, pool, f32::mul, f32::sub),
            DType::F64 => cross(inputs, pool, f64::mul, f64::sub),
            DType::I64 => cross(inputs, pool, i64::wrapping_mul, i64::wrapping_sub),
            dtype => return run_in(if dtype.is_float() { DType::F32 } else { DType::I64 }, 2, self, inputs, pool),
        }?])
    }
}
