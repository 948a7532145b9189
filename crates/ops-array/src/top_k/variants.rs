//! The value of one rank in each row, and the best values along any axis.

use num_traits::AsPrimitive;
use tenrill_graph::prelude::*;

use super::{TASK_VALUES, TopK, float_key};
use crate::operands;
use crate::transpose;
use crate::ungather::ungather;

pub const OPS: &[OpType] = &[
    op!(
        "NthElement",
        "(input: T, n: int32) -> (values: T) where reverse: bool = false; T: {floats, integers}",
        |node| Nth { from_largest: node.get("reverse")? }
    )
    .gradient(|b| {
        // Elements that tie share the gradient equally.
        let winners = b.input(0).eq(b.output(0).expand_dims(-1))?.cast(b.input(0).dtype())?;
        gradients![b => &winners * (b.grad()?.expand_dims(-1)? / winners.sum_keepdim(-1))]
    }),
    op!(
        "ApproxTopK",
        "(input: T) -> (values: T, indices: int32) where k: int >= 0; reduction_dimension: int = -1; \
         recall_target: float = 0.95; is_max_k: bool = true; reduction_input_size_override: int = -1; \
         aggregate_to_topk: bool = true; T: {float16, bfloat16, float32}",
        |node| Best { k: node.get("k")?, axis: node.get("reduction_dimension")?, is_largest: node.get("is_max_k")? }
    )
    .gradient(best_gradient),
];

fn best_gradient(b: &Backward) -> Result<Gradients> {
    let (axes, rank) = (b.input(0).axes()?, b.input(0).dynamic_rank()?);
    let axis = constant_of(DType::I32, b.get::<i64>("reduction_dimension")?)?.floor_mod(&rank)?;
    let last = (rank - 1)?;
    let order = axes.eq(&axis)?.select(&last, axes.eq(&last)?.select(&axis, &axes))?;
    let swap = |array: &Array| array.transpose(&order);
    gradients![b => swap(&ungather(&swap(b.input(0))?, &swap(b.output(1))?, &last, &last, &swap(&b.grad()?)?)?)]
}

/// NaN is the largest.
struct Nth {
    from_largest: bool,
}

/// Writes the value of each row that has `above` others before it in falling order.
fn nth<T: Element + Copy>(
    input: &Tensor,
    above: usize,
    key: impl Fn(T) -> u64 + Sync,
    output: &mut Tensor,
    pool: Pool,
) -> Result<()> {
    let (width, input, output) = (input.shape()[output.rank()], input.values::<T>()?, output.values_mut::<T>()?);
    let rows_per_task = TASK_VALUES.div_ceil(width);
    pool.chunks(output, rows_per_task, |task, output| {
        let mut keys = Vec::new();
        for (row, value) in input[task * rows_per_task * width..].chunks_exact(width).zip(output) {
            keys.clear();
            keys.extend(row.iter().map(|&value| key(value)));
            let found = *keys.select_nth_unstable(above).1;
            *value = *row.iter().find(|&&value| key(value) == found).expect("the key is that of a value");
        }
    });
    Ok(())
}

impl Op for Nth {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(inputs[0].dims().and_then(<[Dim]>::split_last).map(|(_, outer)| Fact::new(outer)).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, dtype, n) = (&inputs[0], inputs[0].dtype(), operands::scalar(&inputs[1], "n")?);
        let (&width, outer) = input.shape().split_last().ok_or_else(|| error!("the input must not be a scalar"))?;
        ensure!((0..width as i64).contains(&n), "n is {n}, which is outside [0, {width})");
        let above = if self.from_largest { n as usize } else { width - 1 - n as usize };
        let mut output = Tensor::allocate(dtype, outer)?;
        match dtype.is_float() {
            true => for_dtype!(dtype, T in floats => {
                nth(input, above, |value: T| float_key(AsPrimitive::as_(value)), &mut output, host.pool())
            }),
            false => for_dtype!(dtype, T in integers => {
                nth(input, above, |value: T| AsPrimitive::as_(T::MAX.abs_diff(value)), &mut output, host.pool())
            }),
        }?;
        Ok(outputs![output])
    }
}

/// `ApproxTopK`, which is exact on a CPU, whatever recall is asked for.
struct Best {
    k: i64,
    axis: i64,
    is_largest: bool,
}

impl Best {
    /// Turns the smallest values into the largest, and back.
    fn oriented(&self, mut values: Tensor) -> Result<Tensor> {
        match values.dtype() {
            _ if self.is_largest => {}
            DType::F32 => values.values_mut::<f32>()?.iter_mut().for_each(|value| *value = -*value),
            _ => values.cells_mut::<u16>()?.iter_mut().for_each(|bits| *bits ^= 1 << 15),
        }
        Ok(values)
    }
}

impl Op for Best {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(mut shape) = inputs[0].shape.0.clone() else { return Ok(facts![]) };
        let axis = resolve_axis(self.axis, shape.len())?;
        shape[axis] = Dim::new(self.k);
        Ok(facts![Fact::new(shape); 2])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, rank, pool) = (&inputs[0], inputs[0].rank(), host.pool());
        let (axis, mut order) = (resolve_axis(self.axis, rank)?, (0..rank).collect::<Shape>());
        order.swap(axis, rank - 1);
        let top: &dyn Op = &TopK { index_type: DType::I32 };
        let found = top.evaluate([self.oriented(transpose(input, &order, pool)?)?, Tensor::scalar(self.k)], host)?;
        Ok(outputs![self.oriented(transpose(&found[0], &order, pool)?)?, transpose(&found[1], &order, pool)?])
    }
}
