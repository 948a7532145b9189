//! Between floats and the integers that stand for a range of them.

use tenrill_graph::prelude::*;

use crate::operands::around;

pub const OPS: &[OpType] = &[
    op!(
        "Dequantize",
        "(input: T, min_range: float32, max_range: float32) -> (output: dtype) where T: {quantized}; \
         mode: {'MIN_COMBINED', 'MIN_FIRST', 'SCALED'} = 'MIN_COMBINED'; narrow_range: bool = false; axis: int = -1; \
         dtype: {bfloat16, float32} = float32",
        |node| Dequantize { scheme: Scheme::of(node)?, dtype: node.get("dtype")? }
    ),
    op!(
        "QuantizeV2",
        "(input: float32, min_range: float32, max_range: float32) \
         -> (output: T, output_min: float32, output_max: float32) where T: {quantized}; \
         mode: {'MIN_COMBINED', 'MIN_FIRST', 'SCALED'} = 'MIN_COMBINED'; \
         round_mode: {'HALF_AWAY_FROM_ZERO', 'HALF_TO_EVEN'} = 'HALF_AWAY_FROM_ZERO'; narrow_range: bool = false; \
         axis: int = -1; ensure_minimum_range: float = 0.01",
        |node| Quantize::new(node)?
    ),
];

/// Evaluates an expression with `I` as the integer behind a quantized dtype.
macro_rules! for_quantized {
    ($dtype:expr, $I:ident => $body:expr) => {{
        let plain = match $dtype {
            DType::QI8 => DType::I8,
            DType::QU8 => DType::U8,
            DType::QI16 => DType::I16,
            DType::QU16 => DType::U16,
            _ => DType::I32,
        };
        for_dtype!(plain, $I in [i8, u8, i16, u16, i32] => $body)
    }};
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The ends of the range are the lowest and highest integers.
    MinCombined,
    /// Likewise, but moved so that zero is exact.
    MinFirst,
    /// Zero is zero.
    Scaled,
}

struct Scheme {
    dtype: DType,
    mode: Mode,
    lowest: f32,
    highest: f32,
    /// The axis whose positions each have a range of their own.
    axis: Option<usize>,
}

impl Scheme {
    fn of(node: &Setup) -> Result<Self> {
        let mode = match node.get("mode")? {
            "MIN_COMBINED" => Mode::MinCombined,
            "MIN_FIRST" => Mode::MinFirst,
            _ => Mode::Scaled,
        };
        let dtype = node.get("T")?;
        let (lowest, highest) = for_quantized!(dtype, I => Ok((I::MIN as f32, I::MAX as f32)))?;
        let skipped = f32::from(mode == Mode::Scaled && node.get("narrow_range")?);
        let axis = if node.get::<i64>("axis")? == -1 { None } else { Some(node.get("axis")?) };
        Ok(Self { dtype, mode, lowest: lowest + skipped, highest, axis })
    }

    fn steps(&self) -> f32 {
        self.highest - self.lowest
    }

    /// The ranges, and how many elements in a row share one.
    fn ranges(&self, inputs: &Inputs) -> Result<(Vec<[f32; 2]>, usize)> {
        let (shape, lows, highs) = (inputs[0].shape(), inputs[1].values::<f32>()?, inputs[2].values::<f32>()?);
        let [_, count, run] = match self.axis {
            Some(axis) => around(shape, resolve_axis(axis as i64, shape.len())?),
            None => [1, 1, inputs[0].len()],
        };
        ensure!(
            lows.len() == count && highs.len() == count,
            "min_range and max_range need {count} values each, but have {} and {}",
            lows.len(),
            highs.len()
        );
        Ok((lows.iter().zip(highs).map(|(&low, &high)| [low, high]).collect(), run.max(1)))
    }
}

/// Converts each run of elements with the next of `lines`, over and over.
fn convert<A: Copy, B, L>(from: &[A], to: &mut [B], run: usize, lines: &[L], apply: impl Fn(&L, A) -> B) {
    for ((to, from), line) in to.chunks_mut(run).zip(from.chunks(run)).zip(lines.iter().cycle()) {
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = apply(line, from));
    }
}

struct Dequantize {
    scheme: Scheme,
    dtype: DType,
}

impl Dequantize {
    /// What an integer is moved by, scaled by, and moved by again.
    fn line(&self, [low, high]: [f32; 2]) -> [f32; 3] {
        let Scheme { mode, lowest, highest, .. } = self.scheme;
        let step = (high - low) / self.scheme.steps();
        match mode {
            Mode::MinCombined => [-lowest, step, low],
            Mode::MinFirst if low == high => [0.0, 0.0, low],
            Mode::MinFirst => [0.0, step, (low / step).round() * step - lowest * step],
            Mode::Scaled if lowest >= 0.0 => [0.0, high / highest, 0.0],
            Mode::Scaled => [0.0, (low / lowest).max(high / highest), 0.0],
        }
    }
}

impl Op for Dequantize {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (ranges, run) = self.scheme.ranges(inputs)?;
        let lines: Vec<_> = ranges.into_iter().map(|range| self.line(range)).collect();
        let mut floats = Tensor::allocate(DType::F32, inputs[0].shape())?;
        for_quantized!(self.scheme.dtype, I => {
            let apply = |&[before, scale, after]: &[f32; 3], integer: I| (integer as f32 + before) * scale + after;
            convert(inputs[0].cells()?, floats.values_mut()?, run, &lines, apply);
            Ok(())
        })?;
        if self.dtype == DType::F32 {
            return Ok(outputs![floats]);
        }
        let mut halves = Tensor::allocate(DType::BF16, floats.shape())?;
        halves.values_mut()?.iter_mut().zip(floats.values()?).for_each(|(to, &from)| *to = bf16::from_f32(from));
        Ok(outputs![halves])
    }
}

struct Quantize {
    scheme: Scheme,
    rounds_to_even: bool,
    /// The narrowest range, relative to its larger end or to one.
    least_range: f32,
}

/// The range that is really used, and the integers in one unit of it.
struct Scale {
    low: f32,
    high: f32,
    factor: f32,
}

impl Quantize {
    fn new(node: &Setup) -> Result<Self> {
        let (scheme, rounds_to_even) = (Scheme::of(node)?, node.get::<&str>("round_mode")? == "HALF_TO_EVEN");
        ensure!(!rounds_to_even || scheme.mode == Mode::Scaled, "round_mode HALF_TO_EVEN needs the mode SCALED");
        Ok(Self { scheme, rounds_to_even, least_range: node.get("ensure_minimum_range")? })
    }

    fn scale(&self, [min, max]: [f32; 2]) -> Result<Scale> {
        ensure!(min <= max, "min_range {min} must not be above max_range {max}");
        let Scheme { mode, lowest, highest, .. } = self.scheme;
        let low = min.min(0.0);
        let high = max.max(low + min.abs().max(max.abs()).max(1.0) * self.least_range).max(0.0);
        if mode != Mode::Scaled {
            return Ok(Scale { low, high, factor: if low < high { self.scheme.steps() / (high - low) } else { 0.0 } });
        }
        let fit = |integer: f32, end: f32| if integer * end > 0.0 { integer / end } else { f32::MAX };
        let factor = fit(lowest, low).min(fit(highest, high));
        Ok(Scale { low: lowest / factor, high: highest / factor, factor })
    }

    #[inline]
    fn level(&self, &Scale { low, high, factor }: &Scale, value: f32) -> f32 {
        let (lowest, clamped) = (self.scheme.lowest, value.min(high).max(low));
        match self.scheme.mode {
            Mode::MinCombined => ((clamped - low) * factor + lowest).round(),
            Mode::MinFirst => (value * factor).round() - ((low * factor).round() - lowest),
            Mode::Scaled if self.rounds_to_even => (clamped * factor).round_ties_even(),
            Mode::Scaled => (clamped * factor).round(),
        }
    }
}

impl Op for Quantize {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let end = self.scheme.axis.map_or(Fact::scalar(), |axis| Fact::new([inputs[0].dim(axis as isize)]));
        Ok(facts![inputs[0].like(), end.clone(), end])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (ranges, run) = self.scheme.ranges(inputs)?;
        let scales = ranges.into_iter().map(|range| self.scale(range)).collect::<Result<Vec<_>>>()?;
        let mut output = Tensor::allocate(self.scheme.dtype, inputs[0].shape())?;
        for_quantized!(self.scheme.dtype, I => {
            convert(inputs[0].values()?, output.cells_mut()?, run, &scales, |scale, value| self.level(scale, value) as I);
            Ok(())
        })?;
        let shape = self.scheme.axis.map(|_| scales.len());
        let (lows, highs): (Vec<_>, Vec<_>) = scales.iter().map(|scale| (scale.low, scale.high)).unzip();
        Ok(outputs![output, Tensor::new(shape.as_slice(), &lows)?, Tensor::new(shape.as_slice(), &highs)?])
    }
}
