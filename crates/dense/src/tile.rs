//! The micro-kernels: a tile of sums held in registers.
//!
//! The left operand is reached through a table of pointers. That lets the same code read a matrix with any row
//! stride, or the patches of an image, where they lie.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::simd;

use crate::epilogue::Target;
use crate::split::blocks;
use crate::vector::{Edge, Unit, has_32_registers, lanes};

/// Rows of the left operand, each made of `segments` runs of `depth` floats.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    /// Segment `s` of row `r` starts `offset` floats after `table[s * table_stride + r]`.
    pub table: *const *const f32,
    pub table_stride: usize,
    pub offset: usize,
    pub count: usize,
    pub segments: usize,
    pub depth: usize,
    /// The floats from one of a run to the next. Only a [`Strip`] takes more than 1.
    pub step: usize,
}

impl Rows {
    /// Rows of one segment.
    #[inline]
    pub fn new(table: &[*const f32], depth: usize) -> Self {
        Self { table: table.as_ptr(), table_stride: 0, offset: 0, count: table.len(), segments: 1, depth, step: 1 }
    }

    /// Parts of the rows of at most `most` floats each, with the terms of the sum that they hold.
    #[inline]
    pub fn chunks(self, most: usize) -> impl Iterator<Item = (Self, Range<usize>)> {
        blocks(0..self.segments, (most / self.depth).max(1)).flat_map(move |segments| {
            blocks(0..self.depth, most).map(move |part| {
                let chunk = Self {
                    table: self.table.wrapping_add(segments.start * self.table_stride),
                    offset: self.offset + part.start * self.step,
                    segments: segments.len(),
                    depth: part.len(),
                    ..self
                };
                (chunk, segments.start * self.depth + part.start..(segments.end - 1) * self.depth + part.end)
            })
        })
    }

    #[inline(always)]
    pub unsafe fn starts<const N: usize>(&self, segment: usize, row: usize) -> [*const f32; N] {
        // SAFETY: the caller asks for rows and a segment that exist.
        unsafe { self.table.add(segment * self.table_stride + row).cast::<[*const f32; N]>().read() }
    }
}

/// The product of some rows with one panel of the right operand.
pub(crate) struct Strip<'a> {
    pub rows: Rows,
    /// One row of whole vectors for each float of a left row.
    pub panel: *const f32,
    pub panel_stride: usize,
    /// How many columns of the panel count.
    pub cols: usize,
    /// Sums to start from, in rows of whole vectors, or null.
    pub partial: *const f32,
    /// Weights to fetch from memory meanwhile.
    pub upcoming: &'a [f32],
    pub target: &'a Target,
}

/// The width of a full panel. With six rows, it fills three quarters of the registers.
#[inline(always)]
pub(crate) const fn panel_vectors(has_32_registers: bool) -> usize {
    if has_32_registers { 4 } else { 2 }
}

#[inline(always)]
const fn tile_rows(has_32_registers: bool, vectors: usize) -> usize {
    if vectors == panel_vectors(has_32_registers) { 6 } else { 8 }
}

impl Strip<'_> {
    /// # Safety
    /// Every pointer is valid for what its field describes, and the target's block belongs to this task.
    #[inline]
    pub unsafe fn run(&self, unit: Unit) {
        let (count, vectors) = (self.rows.count, unit.vectors(self.cols));
        let most = tile_rows(unit.has_32_registers, vectors);
        // Tiles of nearly equal height, since a low one cannot hide the latency of its multiply-adds.
        let (tiles, height, taller) = match count <= most {
            true => (1, count, 0),
            false => (count.div_ceil(most), count / count.div_ceil(most), count % count.div_ceil(most)),
        };
        let steps = self.rows.segments * self.rows.depth;
        let (ahead, ahead_step) = match self.upcoming {
            [] => (self.panel, 0),
            upcoming => (upcoming.as_ptr(), size_of_val(upcoming).div_ceil(tiles * steps).min(64)),
        };
        if taller > 0 {
            self.run_tiles(height + 1, vectors, Span { first: 0, tiles: taller, ahead, ahead_step });
        }
        let ahead = ahead.wrapping_byte_add(taller * steps * ahead_step);
        self.run_tiles(
            height,
            vectors,
            Span { first: taller * (height + 1), tiles: tiles - taller, ahead, ahead_step },
        );
    }

    #[inline]
    fn run_tiles(&self, height: usize, vectors: usize, span: Span) {
        type Kernel = fn(&Strip, &Span);
        fn kernel<const ROWS: usize, const VECTORS: usize>(strip: &Strip, span: &Span) {
            simd::dispatch(Tiles::<ROWS, VECTORS> { strip, span });
        }
        const fn of_height<const ROWS: usize>() -> [Kernel; 4] {
            [kernel::<ROWS, 1>, kernel::<ROWS, 2>, kernel::<ROWS, 3>, kernel::<ROWS, 4>]
        }
        static KERNELS: [[Kernel; 4]; 8] = [
            of_height::<1>(),
            of_height::<2>(),
            of_height::<3>(),
            of_height::<4>(),
            of_height::<5>(),
            of_height::<6>(),
            of_height::<7>(),
            of_height::<8>(),
        ];
        KERNELS[height - 1][vectors - 1](self, &span);
    }
}

/// Consecutive tiles of one height.
struct Span {
    first: usize,
    tiles: usize,
    /// Prefetching starts here, and moves on by `ahead_step` bytes with each row of the panel.
    ahead: *const f32,
    ahead_step: usize,
}

struct Tiles<'a, const ROWS: usize, const VECTORS: usize> {
    strip: &'a Strip<'a>,
    span: &'a Span,
}

impl<const ROWS: usize, const VECTORS: usize> SimdOp for Tiles<'_, ROWS, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        if const { VECTORS > panel_vectors(has_32_registers::<I>()) || ROWS > tile_rows(has_32_registers::<I>(), VECTORS) }
        {
            unreachable!("the tile does not fit in registers");
        }
        let Self { strip, span } = self;
        let (ops, rows) = (isa.f32(), &strip.rows);
        let edge = Edge::new(isa, strip.cols);
        let (mut ahead, step, end) = (span.ahead, rows.step, rows.offset + rows.depth * rows.step);
        for tile in 0..span.tiles {
            let row = span.first + tile * ROWS;
            strip.target.prefetch::<I, ROWS, VECTORS>(isa, row);
            let mut sums = [[ops.zero(); VECTORS]; ROWS];
            // SAFETY: the promise made to `Strip::run`, whose spans cover the rows exactly.
            unsafe {
                if !strip.partial.is_null() {
                    for r in 0..ROWS {
                        for v in 0..VECTORS {
                            sums[r][v] = ops.load_ptr(strip.partial.add(((row + r) * VECTORS + v) * lanes::<I>()));
                        }
                    }
                }
                let mut panel = strip.panel;
                for segment in 0..rows.segments {
                    let starts = rows.starts::<ROWS>(segment, row);
                    let mut k = rows.offset;
                    while k != end {
                        let mut right = [ops.zero(); VECTORS];
                        for v in 0..VECTORS {
                            right[v] = ops.load_ptr(panel.add(v * lanes::<I>()));
                        }
                        panel = panel.wrapping_add(strip.panel_stride);
                        if VECTORS > 1 && ROWS > 2 {
                            ops.prefetch(ahead);
                            ahead = ahead.wrapping_byte_add(span.ahead_step);
                        }
                        for r in 0..ROWS {
                            let left = ops.splat(*starts[r].add(k));
                            for v in 0..VECTORS {
                                sums[r][v] = ops.mul_add(left, right[v], sums[r][v]);
                            }
                        }
                        k += step;
                    }
                }
                strip.target.store(isa, (row, 0), sums, edge);
            }
        }
    }
}

/// Dot products of some rows with contiguous columns. Vectors run along the sum, so none of their lanes is
/// wasted however few the columns are.
pub(crate) struct Dots {
    pub rows: Rows,
    pub columns: *const f32,
    pub column_stride: usize,
    /// At most a vector's lanes.
    pub cols: usize,
    /// One vector for each row.
    pub out: *mut f32,
}

impl Dots {
    /// # Safety
    /// Every pointer is valid for what its field describes.
    pub unsafe fn run(&self) {
        for first in (0..self.cols).step_by(4) {
            match self.cols - first {
                1 => simd::dispatch(DotTiles::<1> { dots: self, first }),
                2 => simd::dispatch(DotTiles::<2> { dots: self, first }),
                3 => simd::dispatch(DotTiles::<3> { dots: self, first }),
                _ => simd::dispatch(DotTiles::<4> { dots: self, first }),
            }
        }
    }
}

struct DotTiles<'a, const COLS: usize> {
    dots: &'a Dots,
    first: usize,
}

impl<const COLS: usize> SimdOp for DotTiles<'_, COLS> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let rest = if const { has_32_registers::<I>() || COLS == 1 } {
            self.tiles::<I, 6>(isa, 0)
        } else {
            self.tiles::<I, 3>(isa, 0)
        };
        self.tiles::<I, 1>(isa, rest);
    }
}

impl<const COLS: usize> DotTiles<'_, COLS> {
    /// Runs whole tiles from `row` on, and returns the first row left.
    #[inline(always)]
    fn tiles<I: Isa, const ROWS: usize>(&self, isa: I, mut row: usize) -> usize {
        let (ops, dots, rows) = (isa.f32(), self.dots, &self.dots.rows);
        let whole = rows.depth / lanes::<I>() * lanes::<I>();
        let mask = ops.first_n_mask(rows.depth - whole);
        while row + ROWS <= rows.count {
            let mut sums = [[ops.zero(); COLS]; ROWS];
            // SAFETY: the promise made to `Dots::run`; the mask keeps the last loads within a segment.
            unsafe {
                for segment in 0..rows.segments {
                    let starts = rows.starts::<ROWS>(segment, row);
                    let columns = dots.columns.add(self.first * dots.column_stride + segment * rows.depth);
                    macro_rules! accumulate {
                        ($k:expr, $load:ident $(, $mask:ident)?) => {
                            let mut left = [ops.zero(); ROWS];
                            for r in 0..ROWS {
                                left[r] = ops.$load(starts[r].add(rows.offset + $k) $(, $mask)?);
                            }
                            for c in 0..COLS {
                                let right = ops.$load(columns.add(c * dots.column_stride + $k) $(, $mask)?);
                                for r in 0..ROWS {
                                    sums[r][c] = ops.mul_add(left[r], right, sums[r][c]);
                                }
                            }
                        };
                    }
                    for k in (0..whole).step_by(lanes::<I>()) {
                        accumulate!(k, load_ptr);
                    }
                    if whole < rows.depth {
                        accumulate!(whole, load_ptr_mask, mask);
                    }
                }
                for r in 0..ROWS {
                    for c in 0..COLS {
                        *dots.out.add((row + r) * lanes::<I>() + self.first + c) = ops.sum(sums[r][c]);
                    }
                }
            }
            row += ROWS;
        }
        row
    }
}
