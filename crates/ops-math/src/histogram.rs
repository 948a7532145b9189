//! Counts of values in bins of one width.

use tenrill_graph::prelude::*;

use crate::cast;
use crate::loops::Map;

pub const OPS: &[OpType] = &[op!(
    "HistogramFixedWidth",
    "(values: T, value_range: T, nbins: int32) -> (out: dtype) \
     where T: {indices, float32, float64}; dtype: {indices} = int32",
    |node| Histogram(node.get("dtype")?)
)];

/// Values beyond the range count in the bin at that end.
struct Histogram(DType);

impl Op for Histogram {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new([inputs[2].integer().filter(|&bins| bins > 0).map_or(Dim::UNKNOWN, Dim::new)])])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (range, pool) = (cast(inputs[1].clone(), DType::F64, host.pool())?, host.pool());
        let (&[low, high], 1) = (range.values::<f64>()?, range.rank()) else {
            bail!("value_range must have shape [2], not {:?}", range.shape())
        };
        ensure!(low < high, "value_range must rise, but is [{low}, {high}]");
        let count = inputs[2].dims::<0>().and_then(|_| inputs[2].integer()).context(|| "nbins")?;
        ensure!(count > 0, "nbins must be positive, not {count}");

        let (width, last) = (high / count as f64 - low / count as f64, (count - 1) as f64);
        let bin = move |x: f64| if x.is_nan() { u32::MAX } else { ((x.max(low) - low) / width).min(last) as u32 };
        let bins = match inputs[0].dtype() {
            DType::F32 => Map::new(&inputs[0], pool).each(|x: f32| bin(x.into())),
            _ => Map::new(&cast(inputs[0].clone(), DType::F64, pool)?, pool).each(bin),
        }?;
        let mut output = Tensor::zeros(DType::I64, &[count as usize])?;
        let counts = output.values_mut::<i64>()?;
        for &bin in bins.values::<u32>()? {
            *counts.get_mut(bin as usize).ok_or_else(|| error!("a histogram cannot count NaN"))? += 1;
        }
        Ok(outputs![cast(output, self.0, pool)?])
    }
}
