//! From random bits to values. Which bits make which value is as in TensorFlow, and does not depend on the threads.

use std::f64::consts::TAU;

use tenrill_graph::prelude::*;
use tenrill_kernels::philox::Philox;

/// The blocks that a stream advances by for each value, and the words that a value drawn by rejection may use.
pub(super) const RESERVED_PER_VALUE: u64 = 256;
/// Values in a task of the pool: whole blocks, at either size.
const TASK_VALUES: usize = 16 << 10;
/// Keeps the logarithm of the Box-Muller transform finite.
const LEAST_UNIFORM: f64 = 1e-7;

#[derive(Clone, Copy)]
pub(super) enum Distribution {
    /// From 0 up to 1.
    Uniform,
    /// From the last input but one up to the last.
    Integers,
    /// Any integer of the dtype.
    Bits,
    Normal,
    /// Normal, drawn again until it is within two standard deviations.
    Truncated,
}

impl Distribution {
    pub fn fill(self, pool: Pool, stream: Philox, inputs: &Inputs, output: &mut Tensor) -> Result<()> {
        let draw = Draw { pool, stream };
        match (self, output.dtype()) {
            (Self::Integers, _) => draw.integers(&inputs[inputs.len() - 2], &inputs[inputs.len() - 1], output)?,
            (Self::Bits, DType::I32 | DType::U32) => draw.blocks(output.cells_mut()?, |block| block),
            (Self::Bits, DType::I64 | DType::U64) => draw.blocks(output.cells_mut()?, long_words),
            (Self::Bits, dtype) => bail!("random bits make 32-bit or 64-bit integers, not {dtype}"),
            (Self::Uniform, DType::F64) => draw.blocks(output.values_mut()?, uniform_doubles),
            (Self::Uniform, DType::F32) => draw.blocks(output.values_mut()?, uniform_floats),
            (Self::Uniform, DType::F16) => {
                draw.blocks(output.values_mut()?, |block| block.map(|word| f16::from_f32(fraction::<10>(word))));
            }
            (Self::Uniform, _) => {
                draw.blocks(output.values_mut()?, |block| block.map(|word| bf16::from_f32(fraction::<7>(word))));
            }
            (_, DType::F64) => self.normal(draw, output.values_mut()?, normal_doubles, |x| x),
            (_, DType::F32) => self.normal(draw, output.values_mut()?, normal_floats, |x| x),
            (_, DType::F16) => self.normal(draw, output.values_mut()?, normal_floats, f16::from_f32),
            _ => self.normal(draw, output.values_mut()?, normal_floats, bf16::from_f32),
        }
        Ok(())
    }

    fn normal<T: Copy + Send, Wide: Copy + Into<f64>, const N: usize>(
        self,
        draw: Draw,
        output: &mut [T],
        normal: fn([u32; 4]) -> [Wide; N],
        narrow: impl Fn(Wide) -> T + Sync,
    ) {
        if matches!(self, Self::Normal) {
            return draw.blocks(output, |block| normal(block).map(&narrow));
        }
        draw.pool.chunks(output, TASK_VALUES, |task, output| {
            for (first, group) in (task * TASK_VALUES..).step_by(N).zip(output.chunks_mut(N)) {
                let stream = draw.stream.skip(first as u64 * RESERVED_PER_VALUE / 4);
                let accepted = (0..).flat_map(|block| normal(stream.skip(block).block()));
                let accepted = accepted.filter(|&value| value.into().abs() < 2.0);
                group.iter_mut().zip(accepted).for_each(|(to, value)| *to = narrow(value));
            }
        });
    }
}

#[derive(Clone, Copy)]
struct Draw {
    pool: Pool,
    stream: Philox,
}

impl Draw {
    /// Makes `N` values of each block.
    fn blocks<T: Copy + Send, const N: usize>(self, output: &mut [T], values: impl Fn([u32; 4]) -> [T; N] + Sync) {
        const BATCH: usize = 64;
        self.pool.chunks(output, TASK_VALUES, |task, output| {
            let mut blocks = [[0; 4]; BATCH];
            for (first, output) in (task * TASK_VALUES / N..).step_by(BATCH).zip(output.chunks_mut(BATCH * N)) {
                let blocks = &mut blocks[..output.len().div_ceil(N)];
                self.stream.skip(first as u64).fill(blocks);
                let (groups, rest) = output.as_chunks_mut();
                groups.iter_mut().zip(&*blocks).for_each(|(group, &block)| *group = values(block));
                if let Some(&block) = blocks.get(groups.len()) {
                    rest.copy_from_slice(&values(block)[..rest.len()]);
                }
            }
        });
    }

    fn integers(self, low: &Tensor, high: &Tensor, output: &mut Tensor) -> Result<()> {
        ensure!(
            low.rank() == 0 && high.rank() == 0,
            "minval and maxval must be scalars, got shapes {:?} and {:?}",
            low.shape(),
            high.shape()
        );
        if output.is_empty() {
            return Ok(());
        }
        let widen = |x: &Tensor| for_dtype!(x.dtype(), T in [i32, i64, u32, u64] => x.item().map(|&x: &T| x.into()));
        let (low, high): (i128, i128) = (widen(low)?, widen(high)?);
        ensure!(low < high, "minval must be below maxval, got {low} and {high}");
        if output.dtype().size() == 4 {
            let (low, range) = (low as u32, (high - low) as u32);
            self.blocks(output.cells_mut()?, |block| block.map(|word| low.wrapping_add(word % range)));
        } else {
            let (low, range) = (low as u64, (high - low) as u64);
            self.blocks(output.cells_mut()?, |block| long_words(block).map(|bits| low.wrapping_add(bits % range)));
        }
        Ok(())
    }
}

fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn long_words([a, b, c, d]: [u32; 4]) -> [u64; 2] {
    [join(b, a), join(d, c)]
}

/// The lowest `BITS` bits, as a fraction of one.
#[inline]
fn fraction<const BITS: u32>(word: u32) -> f32 {
    (word % (1 << BITS)) as i32 as f32 / (1 << BITS) as f32
}

#[inline]
fn uniform_floats([a, b, c, d]: [u32; 4]) -> [f32; 4] {
    [fraction::<23>(a), fraction::<23>(b), fraction::<23>(c), fraction::<23>(d)]
}

pub(super) fn uniform_double(high: u32, low: u32) -> f64 {
    (join(high, low) % (1 << 52)) as f64 * f64::EPSILON
}

pub(super) fn uniform_doubles([a, b, c, d]: [u32; 4]) -> [f64; 2] {
    [uniform_double(a, b), uniform_double(c, d)]
}

fn normal_floats(block: [u32; 4]) -> [f32; 4] {
    let [a, b, c, d] = uniform_floats(block);
    let pair = |distance: f32, angle: f32| {
        let radius = (-2.0 * distance.max(LEAST_UNIFORM as f32).ln()).sqrt();
        let (sin, cos) = ((TAU * f64::from(angle)) as f32).sin_cos();
        [radius * sin, radius * cos]
    };
    let ([a, b], [c, d]) = (pair(a, b), pair(c, d));
    [a, b, c, d]
}

pub(super) fn normal_doubles(block: [u32; 4]) -> [f64; 2] {
    let [distance, angle] = uniform_doubles(block);
    let (radius, (sin, cos)) = ((-2.0 * distance.max(LEAST_UNIFORM).ln()).sqrt(), (TAU * angle).sin_cos());
    [radius * sin, radius * cos]
}
