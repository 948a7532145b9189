//! The depthwise micro-kernels: a few pixels by one or two vectors of channels.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::simd;

use super::Line;
use crate::vector::{Edge, has_32_registers, lanes};

/// The pixels in a full tile. The widths in image networks are multiples of it.
const FULL: usize = 7;

/// Computes a line, of which the promise made to `Line::run` holds.
pub(super) fn run(line: &Line) {
    let cols = &line.cols;
    let full = line.run.len() / FULL * FULL;
    let centred = full > 0
        && [line.run.start, line.run.start + full - 1].iter().all(|&x| cols.source(x, line.width / 2) < cols.input);
    let x = line.run.start;
    let x = match (centred && line.dilation == 1, line.width, cols.stride) {
        (true, 3, 1) => simd::dispatch(Tiles::<_, FULL> { line, x, kernel: Sliding::<3, 1> }),
        (true, 3, 2) => simd::dispatch(Tiles::<_, FULL> { line, x, kernel: Sliding::<3, 2> }),
        (true, 5, 1) => simd::dispatch(Tiles::<_, FULL> { line, x, kernel: Sliding::<5, 1> }),
        (true, 5, 2) => simd::dispatch(Tiles::<_, FULL> { line, x, kernel: Sliding::<5, 2> }),
        (true, 7, 1) => simd::dispatch(Tiles::<_, FULL> { line, x, kernel: Sliding::<7, 1> }),
        _ => simd::dispatch(Tiles::<_, FULL> { line, x, kernel: AnyFilter }),
    };
    if x < line.run.end {
        let x = simd::dispatch(Tiles::<_, 3> { line, x, kernel: AnyFilter });
        simd::dispatch(Tiles::<_, 1> { line, x, kernel: AnyFilter });
    }
}

trait Kernel {
    /// The sums for the tile that starts at output `x` and at `channel`.
    ///
    /// # Safety
    /// The tile lies in the line, of which the promise made to `Line::run` holds.
    unsafe fn sums<I: Isa, const PIXELS: usize, const VECTORS: usize>(
        &self,
        isa: I,
        line: &Line,
        x: usize,
        channel: usize,
        edge: Edge<I>,
    ) -> [[I::F32; VECTORS]; PIXELS];
}

/// Computes tiles from `x` on while they fit, and returns the first output left.
struct Tiles<'a, K, const PIXELS: usize> {
    line: &'a Line<'a>,
    x: usize,
    kernel: K,
}

impl<K: Kernel, const PIXELS: usize> SimdOp for Tiles<'_, K, PIXELS> {
    type Output = usize;

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) -> usize {
        let channels = self.line.channels;
        let (whole, edge) = (Edge::new(isa, 0), Edge::new(isa, channels));
        while self.x + PIXELS <= self.line.run.end {
            let mut channel = 0;
            while (has_32_registers::<I>() || PIXELS < FULL) && channel + 2 * lanes::<I>() <= channels {
                self.tile::<I, 2>(isa, channel, whole);
                channel += 2 * lanes::<I>();
            }
            while channel + lanes::<I>() <= channels {
                self.tile::<I, 1>(isa, channel, whole);
                channel += lanes::<I>();
            }
            if channel < channels {
                self.tile::<I, 1>(isa, channel, edge);
            }
            self.x += PIXELS;
        }
        self.x
    }
}

impl<K: Kernel, const PIXELS: usize> Tiles<'_, K, PIXELS> {
    #[inline(always)]
    fn tile<I: Isa, const VECTORS: usize>(&self, isa: I, channel: usize, edge: Edge<I>) {
        // SAFETY: `eval` keeps tiles within the line.
        unsafe {
            let sums = self.kernel.sums::<I, PIXELS, VECTORS>(isa, self.line, self.x, channel, edge);
            self.line.target.store(isa, (self.x - self.line.run.start, channel), sums, edge);
        }
    }
}

/// Loads an input for every multiply-add, and so suits any size, stride, dilation and padding.
struct AnyFilter;

impl Kernel for AnyFilter {
    #[inline(always)]
    unsafe fn sums<I: Isa, const PIXELS: usize, const VECTORS: usize>(
        &self,
        isa: I,
        line: &Line,
        x: usize,
        channel: usize,
        edge: Edge<I>,
    ) -> [[I::F32; VECTORS]; PIXELS] {
        let (ops, cols) = (isa.f32(), &line.cols);
        let step = cols.stride.wrapping_mul(line.pixel_step);
        let mut sums = [[ops.zero(); VECTORS]; PIXELS];
        for tap_x in 0..line.width {
            let first = cols.source(x, tap_x * line.dilation);
            let offset = first.wrapping_mul(line.pixel_step).wrapping_add(channel);
            let mut weights = line.weights.wrapping_add((line.first_tap + tap_x) * line.weight_step + channel);
            macro_rules! accumulate {
                (|$p:ident| $inside:expr) => {
                    for row in line.rows {
                        let (input, tap) = (row.wrapping_add(offset), edge.load_row::<VECTORS>(weights));
                        for $p in 0..PIXELS {
                            if $inside {
                                let pixel = edge.load_row::<VECTORS>(input.wrapping_add(step.wrapping_mul($p)));
                                for v in 0..VECTORS {
                                    sums[$p][v] = ops.mul_add(pixel[v], tap[v], sums[$p][v]);
                                }
                            }
                        }
                        weights = weights.wrapping_add(line.width * line.weight_step);
                    }
                };
            }
            // SAFETY: the caller's promise. A pixel is read only if it lies in the input.
            unsafe {
                if first < cols.input && first + (PIXELS - 1) * cols.stride < cols.input {
                    accumulate!(|p| true);
                } else {
                    accumulate!(|p| first.wrapping_add(p * cols.stride) < cols.input);
                }
            }
        }
        sums
    }
}

/// Loads each input once for a whole row of the filter. The filter's centre must lie on the input.
struct Sliding<const WIDTH: usize, const STRIDE: usize>;

impl<const WIDTH: usize, const STRIDE: usize> Kernel for Sliding<WIDTH, STRIDE> {
    #[inline(always)]
    unsafe fn sums<I: Isa, const PIXELS: usize, const VECTORS: usize>(
        &self,
        isa: I,
        line: &Line,
        x: usize,
        channel: usize,
        edge: Edge<I>,
    ) -> [[I::F32; VECTORS]; PIXELS] {
        let (ops, first) = (isa.f32(), line.cols.source(x, 0));
        let inputs = (PIXELS - 1) * STRIDE + WIDTH;
        let offset = first.wrapping_mul(line.pixel_step).wrapping_add(channel);
        let mut weights = line.weights.wrapping_add(line.first_tap * line.weight_step + channel);
        let mut sums = [[ops.zero(); VECTORS]; PIXELS];
        for row in line.rows {
            let mut input = row.wrapping_add(offset);
            let mut taps = [[ops.zero(); VECTORS]; WIDTH];
            // SAFETY: the caller's promise. Only pixels beyond the centres can be padding, and those are checked.
            unsafe {
                for t in 0..WIDTH {
                    taps[t] = edge.load_row(weights);
                    weights = weights.wrapping_add(line.weight_step);
                }
                // Written out, because sums stay in registers only if every index is a constant.
                macro_rules! each_input {
                    ($($i:literal)*) => {$(
                        if const { $i < (PIXELS - 1) * STRIDE + WIDTH } {
                            let central = (WIDTH / 2..inputs - WIDTH / 2).contains(&$i);
                            let inside = central || first.wrapping_add($i) < line.cols.input;
                            let pixel = if inside { edge.load_row(input) } else { [ops.zero(); VECTORS] };
                            Self::add::<I, PIXELS, VECTORS, $i>(isa, pixel, &taps, &mut sums);
                            input = input.wrapping_add(line.pixel_step);
                        }
                    )*};
                }
                each_input!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
                let _ = input;
            }
        }
        sums
    }
}

impl<const WIDTH: usize, const STRIDE: usize> Sliding<WIDTH, STRIDE> {
    /// Adds input `AT` of a tile to each output that it serves.
    #[inline(always)]
    fn add<I: Isa, const PIXELS: usize, const VECTORS: usize, const AT: usize>(
        isa: I,
        pixel: [I::F32; VECTORS],
        taps: &[[I::F32; VECTORS]; WIDTH],
        sums: &mut [[I::F32; VECTORS]; PIXELS],
    ) {
        for p in (AT + 1).saturating_sub(WIDTH).div_ceil(STRIDE)..PIXELS.min(AT / STRIDE + 1) {
            for v in 0..VECTORS {
                sums[p][v] = isa.f32().mul_add(pixel[v], taps[AT - p * STRIDE][v], sums[p][v]);
            }
        }
    }
}
