//! Where values would go in sorted rows.

use std::cmp::Ordering;

use tenrill_graph::prelude::*;

const BOUND: &str = "(sorted_inputs: T, values: T) -> (output: out_type) where T: type; out_type: {indices} = int32";

pub const OPS: &[OpType] = &[
    op!("LowerBound", BOUND, |node| Bound { is_after_equals: false, dtype: node.get("out_type")? }),
    op!("UpperBound", BOUND, |node| Bound { is_after_equals: true, dtype: node.get("out_type")? }),
];

const CYCLES_PER_STEP: usize = 4;

struct Bound {
    is_after_equals: bool,
    dtype: DType,
}

impl Bound {
    fn search<T: Element + PartialOrd>(&self, sorted: &Tensor, values: &Tensor, pool: Pool) -> Result<Tensor> {
        let ([_, len], [_, count]) = (sorted.dims()?, values.dims()?);
        let mut output = Tensor::allocate(DType::I64, values.shape())?;
        let (sorted, values) = (sorted.values::<T>()?, values.values::<T>()?);
        let cycles = values.len().saturating_mul(CYCLES_PER_STEP * (len + 2).ilog2() as usize);
        pool.rows(output.values_mut::<i64>()?, 1, cycles, &|range, positions| {
            for (index, position) in range.zip(positions) {
                let (row, value) = (&sorted[index / count * len..][..len], &values[index]);
                *position = if self.is_after_equals {
                    row.partition_point(|item| value.partial_cmp(item) != Some(Ordering::Less))
                } else {
                    row.partition_point(|item| item < value)
                } as i64;
            }
        });
        Ok(output)
    }
}

fn output_shape([rows, _]: [Dim; 2], [value_rows, count]: [Dim; 2]) -> Result<[Dim; 2]> {
    let mismatch = || error!("there are {rows:?} sorted rows for {value_rows:?} rows of values");
    Ok([rows.merge(value_rows).ok_or_else(mismatch)?, count])
}

impl Op for Bound {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(output_shape(inputs[0].ranked()?, inputs[1].ranked()?)?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (sorted, values) = (&inputs[0], &inputs[1]);
        output_shape(sorted.dims()?.map(Dim::from), values.dims()?.map(Dim::from))?;
        let positions = for_dtype!(sorted.dtype(), T in reals => self.search::<T>(sorted, values, host.pool()))?;
        Ok(outputs![match self.dtype {
            DType::I64 => positions,
            dtype => Tensor::from_integers(dtype, positions.shape(), positions.values()?)?,
        }])
    }
}
