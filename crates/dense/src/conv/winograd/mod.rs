//! Winograd's convolution, with up to four times fewer multiplications.
//!
//! Tiles of the input and the filter are transformed to values at 36 points. At each point the sum over channels
//! is a matrix product, and the products are transformed back. A small filter keeps its transformed form. A large
//! one is transformed again a piece at a time, in cache: that costs less than reading four times its size from
//! memory, and gives the same bits.

mod few_tiles;
mod gradient;
mod tiling;
mod transforms;

use std::ops::Range;
use std::ptr::null;

use tenrill_kernels::{Pool, scratch, simd};

use self::few_tiles::{FEW_TILES, FewTiles};
pub(super) use self::gradient::filter_gradient;
use self::tiling::{KEPT_FLOATS, MAX_BLOCK_TILES, Tiling};
use self::transforms::{FilterPart, InputTile, OutputTile, points};
use super::{Convolution, Filter, Geometry};
use crate::buffer::Buffer;
use crate::epilogue::Target;
use crate::pack::{Layout, Panels};
use crate::split;
use crate::tile::{Rows, Strip};
use crate::vector::{MAX_LANES, Unit, prefetch_to_second_level};

/// Input channels of a filter that is not kept to transform at a time.
const PIECE_DEPTH: usize = 48;
/// Images of more floats than this are taken to be in no core's own cache.
const LARGE_IMAGES: usize = 1 << 20;

/// The filter sizes that have transforms.
#[derive(Clone, Copy)]
pub(super) enum Method {
    ThreeByThree,
    FiveByFive,
    OneByThree,
}

impl Method {
    /// The method for this convolution, if it has one that is faster than the direct way.
    pub fn choose(filter: &Filter, geometry: &Geometry) -> Option<Self> {
        let shape = &filter.shape;
        let method = match (shape.height, shape.width) {
            (3, 3) => Self::ThreeByThree,
            (5, 5) => Self::FiveByFive,
            (1, 3) => Self::OneByThree,
            _ => return None,
        };
        let suits = (geometry.rows.stride, geometry.cols.stride, shape.groups) == (1, 1, 1)
            && shape.inputs > 0
            && matches!(filter.weights(0).layout, Layout::Panels(_));
        if !suits {
            return None;
        }
        // Estimates in vector multiply-adds.
        let unit = Unit::get();
        let tiling = Tiling::new(shape, geometry);
        let (inputs, input_vectors, vectors) = (shape.inputs, unit.vectors(shape.inputs), unit.vectors(shape.outputs));
        let per_point = inputs * vectors + 7 * (input_vectors + vectors);
        let blocks = tiling.count.div_ceil(tiling.block);
        let per_weight = match (tiling.keeps_filter, tiling.has_few_tiles) {
            // With few tiles, the products wait for the larger filter to arrive.
            (true, _) if tiling.points * inputs * vectors > 2048 => 16usize.saturating_sub(tiling.count),
            (true, _) => 0,
            (_, true) => 2 * blocks,
            _ => 6 * blocks,
        };
        let filter_cost = per_weight * inputs * vectors;
        let cost = tiling.points as f64 * (tiling.count as f64 * per_point as f64 + filter_cost as f64);
        let direct = geometry.output_pixels() as f64 * (shape.depth() * vectors) as f64;
        (cost < 0.85 * direct).then_some(method)
    }

    pub fn run(self, pool: Pool, convolution: &Convolution, target: &Target) {
        match self {
            Self::ThreeByThree => Winograd::<3, 3>::run(pool, convolution, target),
            Self::FiveByFive => Winograd::<5, 5>::run(pool, convolution, target),
            Self::OneByThree => Winograd::<1, 3>::run(pool, convolution, target),
        }
    }
}

/// Values at every point, with a matrix for each.
#[derive(Clone, Copy)]
struct PointMatrices {
    start: *mut f32,
    point_stride: usize,
}

impl PointMatrices {
    /// Room for `len` floats at each point. The gap keeps the points in different sets of the cache.
    fn stride_for(len: usize) -> usize {
        len.next_multiple_of(2 * MAX_LANES) + MAX_LANES
    }

    /// Takes room for `len` floats at each point from the front of `scratch`.
    fn take(scratch: &mut &mut [f32], points: usize, len: usize) -> Self {
        let point_stride = Self::stride_for(len);
        let room = scratch.split_off_mut(..points * point_stride).expect("scratch was sized for this");
        Self { start: room.as_mut_ptr(), point_stride }
    }

    fn at(self, point: usize) -> *mut f32 {
        self.start.wrapping_add(point * self.point_stride)
    }
}

struct Winograd<'a, const H: usize, const W: usize> {
    convolution: &'a Convolution<'a>,
    target: &'a Target,
    tiling: Tiling,
    panels: Panels,
    channels: usize,
    /// For each panel and point, a matrix of input channels by columns.
    kept: Option<&'a [f32]>,
}

impl<'a, const H: usize, const W: usize> Winograd<'a, H, W> {
    const POINTS: usize = points(H) * points(W);

    fn run(pool: Pool, convolution: &'a Convolution<'a>, target: &'a Target) {
        let filter = convolution.filter;
        let (tiling, panels) = (Tiling::new(&filter.shape, convolution.geometry), Panels::new(filter.shape.outputs));
        let mut this = Self { convolution, target, tiling, panels, channels: filter.shape.inputs, kept: None };
        if this.tiling.keeps_filter {
            this.kept = filter.transformed.get_or_init(|| this.transform_filter()).as_deref();
        }
        split::run(pool, this.tiling.count, Self::POINTS * this.channels, panels, true, &|tiles, panels| {
            for tiles in split::blocks(tiles, this.tiling.block) {
                // SAFETY: tasks are given disjoint tiles or panels, and so disjoint outputs.
                unsafe { this.run_block(tiles, panels.clone()) };
            }
        });
    }

    fn transform_filter(&self) -> Option<Buffer> {
        let unit = self.panels.unit;
        let mut kept = Buffer::zeroed(Self::POINTS * self.channels * unit.padded(self.panels.cols)).ok()?;
        for columns in (0..self.panels.count()).map(|panel| self.panels.columns(panel)) {
            let len = self.channels * unit.padded(columns.len());
            let out = kept[Self::POINTS * self.channels * columns.start..][..Self::POINTS * len].as_mut_ptr();
            let taps = self.taps_from(&columns).as_ptr();
            simd::dispatch(FilterPart::<H, W> { taps, tap_stride: len, len, out, point_stride: len });
        }
        Some(kept)
    }

    /// The packed filter, from the panel with these columns on.
    fn taps_from(&self, columns: &Range<usize>) -> &[f32] {
        &self.convolution.filter.data[columns.start * H * W * self.channels..]
    }

    /// # Safety
    /// This task owns the outputs of these tiles in the columns of these panels.
    unsafe fn run_block(&self, tiles: Range<usize>, panels: Range<usize>) {
        let unit = self.panels.unit;
        let (depth, widest) = (unit.padded(self.channels), unit.padded(self.panels.columns(0).len()));
        let few = self.tiling.has_few_tiles;
        let piece = if self.kept.is_some() || few { 0 } else { PIECE_DEPTH * widest };
        let room = tiles.len().max(FEW_TILES);
        let lens = [room * self.channels.next_multiple_of(MAX_LANES), room * widest, piece];
        let total = Self::POINTS * lens.map(PointMatrices::stride_for).iter().sum::<usize>();
        scratch::with(total + depth, |mut scratch| {
            let [inputs, products, piece] = lens.map(|len| PointMatrices::take(&mut scratch, Self::POINTS, len));
            scratch.fill(0.0);
            let [tile_stride, point_stride, group_stride] =
                if few { FewTiles::INPUT_STRIDES } else { [depth, inputs.point_stride, MAX_LANES] };
            let mut table = [null(); MAX_BLOCK_TILES];
            for (index, origin) in self.tiling.origins(tiles.clone()).enumerate() {
                let (pixels, out) = (
                    &self.tiling.pixels::<H, W>(origin, self.convolution.input, self.channels, scratch),
                    inputs.start.wrapping_add(index * tile_stride),
                );
                simd::dispatch(InputTile::<H, W> { pixels, channels: self.channels, out, point_stride, group_stride });
                table[index] = out.cast_const();
            }
            let ((out, stride), input) = (self.target.written(), self.convolution.input);
            let mut upcoming = [
                self.upcoming(&tiles, input.as_ptr(), input.len()),
                self.upcoming(&tiles, out, self.convolution.geometry.output_pixels() * stride),
            ];
            for columns in panels.map(|panel| self.panels.columns(panel)) {
                let product = PointProducts { table: &table[..tiles.len()], inputs, products, columns: &columns };
                // SAFETY: the scratch was sized above; the rest is the caller's promise.
                unsafe {
                    match self.kept {
                        Some(kept) => self.multiply_by_kept(&product, kept, &mut upcoming),
                        None if few => simd::dispatch(FewTiles {
                            inputs: inputs.start,
                            taps: self.taps_from(&columns).as_ptr(),
                            channels: self.channels,
                            width: unit.padded(columns.len()),
                            products,
                        }),
                        None => self.multiply_by_pieces(&product, piece),
                    }
                    self.store_outputs(tiles.clone(), products, columns);
                }
            }
        });
    }

    /// A block's share of large images, from where the next row of tiles will be. Tiles walk several rows at once,
    /// which the processor does not foresee.
    fn upcoming(&self, tiles: &Range<usize>, images: *const f32, len: usize) -> Upcoming {
        let (per_tile, across) = (len / self.tiling.count, self.tiling.cols.count);
        let first = tiles.start + if H == 1 { tiles.len() } else { across + across / 4 };
        // With a larger filter there is time enough for each miss, and no room in the cache.
        let is_small = self.kept.is_some_and(|kept| kept.len() <= KEPT_FLOATS / 8);
        let wanted = is_small && len > LARGE_IMAGES && first < self.tiling.count;
        let lines = if wanted { (tiles.len() * per_tile).div_ceil(MAX_LANES) } else { 0 };
        Upcoming { next: images.wrapping_add(first * per_tile), lines, at_a_time: lines.div_ceil(Self::POINTS) }
    }

    unsafe fn multiply_by_kept(&self, product: &PointProducts, kept: &[f32], upcoming: &mut [Upcoming; 2]) {
        let len = self.channels * self.panels.unit.padded(product.columns.len());
        let mut rest = &kept[Self::POINTS * self.channels * product.columns.start..];
        for point in 0..Self::POINTS {
            upcoming.iter_mut().for_each(Upcoming::fetch_some);
            let panel;
            (panel, rest) = rest.split_at(len);
            // SAFETY: the promise made to `run_block`.
            unsafe { product.add(point, 0..self.channels, panel.as_ptr(), &rest[..len.min(rest.len())]) };
        }
    }

    unsafe fn multiply_by_pieces(&self, product: &PointProducts, piece: PointMatrices) {
        let width = self.panels.unit.padded(product.columns.len());
        let (taps, tap_stride) = (self.taps_from(product.columns), self.channels * width);
        for first in (0..self.channels).step_by(PIECE_DEPTH) {
            let depth = first..self.channels.min(first + PIECE_DEPTH);
            let (len, out, point_stride) = (depth.len() * width, piece.start, piece.point_stride);
            simd::dispatch(FilterPart::<H, W> {
                taps: taps[first * width..].as_ptr(),
                tap_stride,
                len,
                out,
                point_stride,
            });
            // Each product fetches a share of the next piece, which after the last is the next panel's first.
            let next = if depth.end < self.channels { depth.end * width } else { H * W * tap_stride };
            let shares = Self::POINTS / (H * W);
            let share = PIECE_DEPTH * width / shares;
            for point in 0..Self::POINTS {
                let start = next + point / shares * tap_stride + point % shares * share;
                let upcoming = taps.get(start..start + share).filter(|_| point < shares * H * W).unwrap_or_default();
                // SAFETY: the promise made to `run_block`.
                unsafe { product.add(point, depth.clone(), piece.at(point), upcoming) };
            }
        }
    }

    unsafe fn store_outputs(&self, tiles: Range<usize>, products: PointMatrices, columns: Range<usize>) {
        let Tiling { rows, cols, .. } = &self.tiling;
        let (channels, width) = (columns.len(), self.panels.unit.padded(columns.len()));
        let row_steps = [rows.dilation * cols.axis.output, cols.dilation];
        for (index, [image, y, x]) in self.tiling.origins(tiles).enumerate() {
            let pixel = (image * rows.axis.output + y) * cols.axis.output + x;
            let target = &self.target.at(pixel, columns.start);
            let size = [rows.outputs_from(y), cols.outputs_from(x)];
            let (point_stride, products) = (products.point_stride, products.start.wrapping_add(index * width));
            simd::dispatch(OutputTile::<H, W> { products, point_stride, channels, target, row_steps, size });
            for i in 0..size[0] {
                // SAFETY: the promise made to `run_block`; these are the outputs just stored.
                unsafe { target.at(i * row_steps[0], 0).every(row_steps[1]).activate(size[1], channels) };
            }
        }
    }
}

/// Cache lines to fetch between products.
struct Upcoming {
    next: *const f32,
    lines: usize,
    at_a_time: usize,
}

impl Upcoming {
    #[inline]
    fn fetch_some(&mut self) {
        for _ in 0..self.at_a_time.min(self.lines) {
            prefetch_to_second_level(self.next);
            (self.next, self.lines) = (self.next.wrapping_add(MAX_LANES), self.lines - 1);
        }
    }
}

/// The matrix products of a block of tiles with one panel.
struct PointProducts<'a> {
    /// Each tile's transformed input at the first point.
    table: &'a [*const f32],
    inputs: PointMatrices,
    products: PointMatrices,
    columns: &'a Range<usize>,
}

impl PointProducts<'_> {
    /// Adds the terms of some input channels at one point.
    ///
    /// # Safety
    /// `panel` has a row for each of those channels, and the earlier channels have been added.
    #[inline]
    unsafe fn add(&self, point: usize, depth: Range<usize>, panel: *const f32, upcoming: &[f32]) {
        let unit = Unit::get();
        let (width, sums) = (unit.padded(self.columns.len()), self.products.at(point));
        let rows =
            Rows { offset: point * self.inputs.point_stride + depth.start, ..Rows::new(self.table, depth.len()) };
        let partial = if depth.start == 0 { null() } else { sums.cast_const() };
        let target = &Target::plain(sums, width);
        // SAFETY: the caller's promise; the sums are this task's scratch.
        unsafe { Strip { rows, panel, panel_stride: width, cols: width, partial, upcoming, target }.run(unit) };
    }
}
