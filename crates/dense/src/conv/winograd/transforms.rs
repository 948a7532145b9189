//! Winograd's transforms, with the points 0, ±5/8, ±3/2 and infinity.
//!
//! Six inputs along an axis give four outputs of a 3-tap filter, or two of a 5-tap filter. An axis of one tap is
//! left as it is. These points round several times less than the usual 0, ±1 and ±2. The Lagrange denominators
//! are applied to the outputs, which keeps the filter's transform cheap enough to repeat.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::epilogue::Target;
use crate::vector::{Edge, MAX_LANES, lanes};

const A: f32 = 0.625;
const B: f32 = 1.5;
const AT_ZERO: f32 = 1.0 / (A * A * B * B);
const AT_A: f32 = 1.0 / (2.0 * A * A * (A * A - B * B));
const AT_B: f32 = 1.0 / (2.0 * B * B * (B * B - A * A));

/// The inputs, and the transformed values, along an axis of a tile.
#[inline(always)]
pub(super) const fn points(taps: usize) -> usize {
    if taps == 1 { 1 } else { 6 }
}

/// The outputs along an axis of a tile.
#[inline(always)]
pub(super) const fn outputs(taps: usize) -> usize {
    points(taps) + 1 - taps
}

type Six<I> = [<I as Isa>::F32; 6];

/// `factor * x + y`.
#[inline(always)]
fn scaled_add<I: Isa>(isa: I, factor: f32, x: I::F32, y: I::F32) -> I::F32 {
    isa.f32().mul_add(isa.f32().splat(factor), x, y)
}

#[inline(always)]
fn transform_inputs<I: Isa, const TAPS: usize>(isa: I, d: Six<I>) -> Six<I> {
    if TAPS == 1 {
        return d;
    }
    let (even_a, odd_a) = (scaled_add(isa, -B * B, d[2], d[4]), scaled_add(isa, -B * B, d[1], d[3]));
    let (even_b, odd_b) = (scaled_add(isa, -A * A, d[2], d[4]), scaled_add(isa, -A * A, d[1], d[3]));
    [
        scaled_add(isa, A * A * B * B, d[0], scaled_add(isa, -(A * A + B * B), d[2], d[4])),
        scaled_add(isa, A, odd_a, even_a),
        scaled_add(isa, -A, odd_a, even_a),
        scaled_add(isa, B, odd_b, even_b),
        scaled_add(isa, -B, odd_b, even_b),
        scaled_add(isa, A * A * B * B, d[1], scaled_add(isa, -(A * A + B * B), d[3], d[5])),
    ]
}

/// The polynomial whose coefficients are the first `TAPS` of `g`, at `point` and at `-point`.
#[inline(always)]
fn evaluate<I: Isa, const TAPS: usize>(isa: I, g: &Six<I>, point: f32) -> (I::F32, I::F32) {
    let square = point * point;
    let (even, odd) = match TAPS {
        3 => (g[2], g[1]),
        4 => (g[2], scaled_add(isa, square, g[3], g[1])),
        _ => (scaled_add(isa, square, g[4], g[2]), scaled_add(isa, square, g[3], g[1])),
    };
    let even = scaled_add(isa, square, even, g[0]);
    (scaled_add(isa, point, odd, even), scaled_add(isa, -point, odd, even))
}

#[inline(always)]
pub(super) fn transform_taps<I: Isa, const TAPS: usize>(isa: I, g: Six<I>) -> Six<I> {
    if TAPS == 1 {
        return g;
    }
    let (at_a, at_b) = (evaluate::<I, TAPS>(isa, &g, A), evaluate::<I, TAPS>(isa, &g, B));
    [g[0], at_a.0, at_a.1, at_b.0, at_b.1, g[TAPS - 1]]
}

#[inline(always)]
fn transform_products<I: Isa, const TAPS: usize>(isa: I, m: Six<I>) -> Six<I> {
    if TAPS == 1 {
        return m;
    }
    let ops = isa.f32();
    let pairs = [(ops.add(m[1], m[2]), ops.add(m[3], m[4])), (ops.sub(m[1], m[2]), ops.sub(m[3], m[4]))];
    let (mut y, mut factor_a, mut factor_b) = (m, AT_A, AT_B);
    for i in 0..outputs(TAPS) {
        let (of_a, of_b) = pairs[i % 2];
        let rest = match i + 1 == outputs(TAPS) {
            true => scaled_add(isa, factor_b, of_b, m[5]),
            false => ops.mul(ops.splat(factor_b), of_b),
        };
        y[i] = scaled_add(isa, factor_a, of_a, rest);
        (factor_a, factor_b) = (factor_a * A, factor_b * B);
    }
    y[0] = scaled_add(isa, AT_ZERO, m[0], y[0]);
    y
}

/// Transforms one tile of the input, for a filter of `H` by `W` taps. With `IS_FILTER`, the pixels are those taps.
pub(super) struct InputTile<'a, const H: usize, const W: usize, const IS_FILTER: bool = false> {
    /// The channels of each pixel, or as many zeros.
    pub pixels: &'a [[*const f32; 6]; 6],
    pub channels: usize,
    /// Whole vectors of channels for each point, in groups of `MAX_LANES`.
    pub out: *mut f32,
    pub point_stride: usize,
    pub group_stride: usize,
}

impl<const H: usize, const W: usize, const IS_FILTER: bool> SimdOp for InputTile<'_, H, W, IS_FILTER> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let whole = self.channels / lanes::<I>() * lanes::<I>();
        for channel in (0..whole).step_by(lanes::<I>()) {
            self.vector(isa, channel, Edge::new(isa, 0));
        }
        if whole < self.channels {
            self.vector(isa, whole, Edge::new(isa, self.channels));
        }
    }
}

impl<const H: usize, const W: usize, const IS_FILTER: bool> InputTile<'_, H, W, IS_FILTER> {
    #[inline(always)]
    fn along<I: Isa, const TAPS: usize>(isa: I, values: Six<I>) -> Six<I> {
        if IS_FILTER { transform_taps::<I, TAPS>(isa, values) } else { transform_inputs::<I, TAPS>(isa, values) }
    }

    #[inline(always)]
    fn vector<I: Isa>(&self, isa: I, channel: usize, edge: Edge<I>) {
        let ops = isa.f32();
        let mut columns = [[ops.zero(); 6]; 6];
        // SAFETY: whoever makes the op vouches for what its fields describe.
        unsafe {
            for x in 0..if IS_FILTER { W } else { points(W) } {
                let mut column = [ops.zero(); 6];
                for y in 0..if IS_FILTER { H } else { points(H) } {
                    column[y] = edge.load(self.pixels[y][x].add(channel));
                }
                columns[x] = Self::along::<I, H>(isa, column);
            }
            let mut out = self.out.add(channel / MAX_LANES * self.group_stride + channel % MAX_LANES);
            for y in 0..points(H) {
                let row = Self::along::<I, W>(isa, row_of::<I>(&columns, y));
                for x in 0..points(W) {
                    ops.store_ptr(row[x], out);
                    out = out.wrapping_add(self.point_stride);
                }
            }
        }
    }
}

#[inline(always)]
fn row_of<I: Isa>(columns: &[Six<I>; 6], y: usize) -> Six<I> {
    [columns[0][y], columns[1][y], columns[2][y], columns[3][y], columns[4][y], columns[5][y]]
}

/// Transforms `len` floats, in whole vectors, of each tap of a filter.
pub(super) struct FilterPart<const H: usize, const W: usize> {
    pub taps: *const f32,
    pub tap_stride: usize,
    pub len: usize,
    pub out: *mut f32,
    pub point_stride: usize,
}

impl<const H: usize, const W: usize> SimdOp for FilterPart<H, W> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let ops = isa.f32();
        for at in (0..self.len).step_by(lanes::<I>()) {
            let mut columns = [[ops.zero(); 6]; 6];
            // SAFETY: whoever makes the op vouches for what its fields describe.
            unsafe {
                for x in 0..W {
                    let mut column = [ops.zero(); 6];
                    for y in 0..H {
                        column[y] = ops.load_ptr(self.taps.add((y * W + x) * self.tap_stride + at));
                    }
                    columns[x] = transform_taps::<I, H>(isa, column);
                }
                let mut out = self.out.add(at);
                for y in 0..points(H) {
                    let row = transform_taps::<I, W>(isa, row_of::<I>(&columns, y));
                    for x in 0..points(W) {
                        ops.store_ptr(row[x], out);
                        out = out.wrapping_add(self.point_stride);
                    }
                }
            }
        }
    }
}

/// Turns the products of one tile into outputs.
pub(super) struct OutputTile<'a, const H: usize, const W: usize> {
    /// Whole vectors of channels for each point.
    pub products: *const f32,
    pub point_stride: usize,
    pub channels: usize,
    /// Its first row is the first output of the tile.
    pub target: &'a Target,
    /// Rows of the target from one output to the next, down and across.
    pub row_steps: [usize; 2],
    /// The outputs down and across that lie in the image.
    pub size: [usize; 2],
}

impl<const H: usize, const W: usize> SimdOp for OutputTile<'_, H, W> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let ops = isa.f32();
        let (whole, last) = (Edge::new(isa, 0), Edge::new(isa, self.channels));
        let ([down, across], target) = (self.row_steps, *self.target);
        for channel in (0..self.channels).step_by(lanes::<I>()) {
            let edge = if channel + lanes::<I>() <= self.channels { whole } else { last };
            let mut columns = [[ops.zero(); 6]; 6];
            // SAFETY: whoever makes the op vouches for what its fields describe.
            unsafe {
                for x in 0..points(W) {
                    let mut column = [ops.zero(); 6];
                    for y in 0..points(H) {
                        column[y] = ops.load_ptr(self.products.add((y * points(W) + x) * self.point_stride + channel));
                    }
                    columns[x] = transform_products::<I, H>(isa, column);
                }
                // All rows are transformed first, so that no index into `columns` varies and it stays in registers.
                let mut tile = [[[ops.zero()]; 4]; 4];
                for y in 0..outputs(H) {
                    let row = transform_products::<I, W>(isa, row_of::<I>(&columns, y));
                    tile[y] = [[row[0]], [row[1]], [row[2]], [row[3]]];
                }
                for (y, row) in tile.iter().enumerate().take(self.size[0]) {
                    if self.size[1] == 4 {
                        target.at(y * down, 0).every(across).store(isa, (0, channel), *row, edge);
                    } else {
                        for (x, &output) in row.iter().enumerate().take(self.size[1]) {
                            target.store(isa, (y * down + x * across, channel), [output], edge);
                        }
                    }
                }
            }
        }
    }
}
