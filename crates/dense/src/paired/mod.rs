//! Products that beat the processor's peak rate of multiply-adds, by Winograd's inner product (1968).
//!
//! `(a0 + b1)(a1 + b0)` is `a0 b0 + a1 b1`, plus `a0 a1` and `b0 b1`, which are summed once for each row and each
//! column and taken off. So two terms cost one multiply-add and two additions. Where additions have units of their own,
//! pairing two terms in every three keeps all the units busy, and a product is about 30% faster.
//!
//! Rounding now depends on the norms of the row and the column rather than on the terms. So each row is scaled to the
//! norm of the columns, and only weights of even magnitude qualify. An output's error is then within `2^-19` of the
//! product of the two norms, and typically 1.3 times that of plain summation. Whether terms are paired depends on the
//! weights and on that row alone, so a row gives the same bits in any batch.

#[cfg(target_arch = "x86_64")]
mod groups;
mod stream;
mod tile;
mod weights;

pub(crate) use weights::{Pairing, may_pair};

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::null;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp};
use tenrill_kernels::{scratch, simd};

use self::stream::Stream;
use self::tile::{MAX_WIDTH, PairedStrip};
use crate::block::MAX_ROWS;
use crate::epilogue::Target;
use crate::pack::Panels;
use crate::row::Row;
use crate::tile::Rows;
use crate::vector::{Edge, MAX_LANES, lanes, odd_lines};

/// Terms come in groups: a pair, a single, a pair of the opposite sign, and a single. With alternating signs the
/// corrections stay small even if every value is positive. Terms after the last whole group are single.
pub(crate) const GROUP: usize = 6;
/// The sign with which the product of a term and the next enters a correction.
const SIGNS: [f32; GROUP] = [1.0, 0.0, 0.0, -1.0, 0.0, 0.0];
/// Squared norms outside this range might overflow or underflow on the way.
const SAFE_ENERGY: Range<f32> = 1e-24..1e24;

/// What undoes the pairing and the scaling of one row.
#[derive(Clone, Copy)]
pub(crate) struct RowTerms {
    pub correction: f32,
    pub unscale: f32,
}

/// Does as `block::multiply`, and returns true, unless a row is too large, too small or not finite.
///
/// # Safety
/// As for `block::multiply`. `data` holds the panels that `pairing` describes.
pub(crate) unsafe fn multiply(
    rows: Rows,
    data: &[f32],
    pairing: Pairing,
    panels: Panels,
    mut range: Range<usize>,
    target: &Target,
) -> bool {
    if range.is_empty() {
        return true;
    }
    let (count, depth) = (rows.count, rows.segments * rows.depth);
    let stride = odd_lines(depth);
    let sums_len = count * MAX_WIDTH;
    scratch::with(count * stride + sums_len, |scratch| {
        let (left, sums) = scratch.split_at_mut(count * stride);
        let mut terms = [MaybeUninit::uninit(); MAX_ROWS];
        if !simd::dispatch(ScaleRows { rows, energy: pairing.energy, left, stride, terms: &mut terms[..count] }) {
            return false;
        }
        if count == 1 {
            // SAFETY: the caller's promise; the row and its terms were just written.
            range.start += unsafe {
                let pairing = Some((terms[0].assume_init(), pairing.corrections));
                Row { values: left.as_ptr(), depth, weights: data, pairing, target }.multiply(panels, range.clone())
            };
            if range.is_empty() {
                return true;
            }
        }
        let span = panels.columns(range.start).start..panels.unit.padded(panels.columns(range.end - 1).end);
        let mut stream = Stream::new(&data[span.start * depth..span.end * depth], depth, count);
        for panel in range {
            let columns = panels.columns(panel);
            let (width, target) = (panels.unit.padded(columns.len()), &target.at(0, columns.start));
            let mut first = 0;
            while first < depth {
                let (chunk, upcoming) = stream.next(width, depth - first);
                let len = chunk.len() / width;
                let strip = PairedStrip {
                    left: left[first..].as_ptr(),
                    stride,
                    terms: terms.as_ptr().cast(),
                    depth: len,
                    panel: chunk.as_ptr(),
                    cols: columns.len(),
                    corrections: if first == 0 { pairing.corrections[columns.start..].as_ptr() } else { null() },
                    sums: sums.as_mut_ptr(),
                    target: (first + len == depth).then_some(target),
                };
                // SAFETY: the caller's promise; the rows and their terms were just written.
                unsafe { strip.run(panels.unit, count, upcoming) };
                first += len;
            }
            // SAFETY: the caller's promise.
            unsafe { target.activate(count, columns.len()) };
        }
        true
    })
}

/// Copies rows, each scaled by the power of two that brings its squared norm nearest to `energy`.
struct ScaleRows<'a> {
    rows: Rows,
    energy: f32,
    left: &'a mut [f32],
    stride: usize,
    terms: &'a mut [MaybeUninit<RowTerms>],
}

impl SimdOp for ScaleRows<'_> {
    type Output = bool;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> bool {
        /// Rows take each step together, since one row's steps wait for each other.
        const AT_ONCE: usize = 4;
        let Self { rows, energy, left, stride, terms } = self;
        let (ops, depth) = (isa.f32(), rows.segments * rows.depth);
        let (whole, edge) = (depth / lanes::<I>() * lanes::<I>(), Edge::new(isa, depth));
        for first in (0..rows.count).step_by(AT_ONCE) {
            let (batch, left) = (first..rows.count.min(first + AT_ONCE), left.as_mut_ptr());
            let mut measured = [(null(), 0.0, 0.0); AT_ONCE];
            // SAFETY: the promise made to `multiply`; a row of `left` has room for whole vectors.
            unsafe {
                for (row, measured) in batch.clone().zip(&mut measured) {
                    let values = contiguous_row(rows, row, left.add(row * stride));
                    let (squares, products) = moments(isa, values, depth, edge);
                    *measured = (values, squares, products);
                }
                for (row, (values, squares, products)) in batch.zip(measured) {
                    let (scale, unscale) = if SAFE_ENERGY.contains(&squares) {
                        // The bits of a float are nearly its logarithm, in units of `2^-23`.
                        let exponent = (energy.to_bits() as i32 - squares.to_bits() as i32 + (1 << 23)) >> 24;
                        (power_of_two(exponent), power_of_two(-exponent))
                    } else if (0..depth).fold(0, |bits, k| bits | (*values.add(k)).to_bits() << 1) == 0 {
                        // A row of zeros gives exact zeros.
                        (0.0, 0.0)
                    } else {
                        return false;
                    };
                    terms[row].write(RowTerms { correction: -products * scale * scale, unscale });
                    let (to, scale) = (left.add(row * stride), ops.splat(scale));
                    for k in (0..whole).step_by(lanes::<I>()) {
                        ops.store_ptr(ops.mul(ops.load_ptr(values.add(k)), scale), to.add(k));
                    }
                    if whole < depth {
                        ops.store_ptr(ops.mul(edge.load(values.add(whole)), scale), to.add(whole));
                    }
                }
            }
        }
        true
    }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

/// One row where it lies, or if it has several segments, gathered at `spare`.
#[inline(always)]
unsafe fn contiguous_row(rows: Rows, row: usize, spare: *mut f32) -> *const f32 {
    // SAFETY: the caller names a row that exists, and has room for it.
    unsafe {
        let segment = |segment| rows.starts::<1>(segment, row)[0].add(rows.offset);
        if rows.segments == 1 {
            return segment(0);
        }
        (0..rows.segments).for_each(|index| segment(index).copy_to(spare.add(index * rows.depth), rows.depth));
        spare
    }
}

/// The sum of the squares of `depth` readable floats, and the signed sum of the products of their pairs.
#[inline(always)]
unsafe fn moments<I: Isa>(isa: I, row: *const f32, depth: usize, edge: Edge<I>) -> (f32, f32) {
    /// This many vectors hold whole groups.
    const PERIOD: usize = 3;
    const PATTERN: [f32; PERIOD * MAX_LANES] = {
        let (mut pattern, mut k) = ([0.0; PERIOD * MAX_LANES], 0);
        while k < pattern.len() {
            pattern[k] = SIGNS[k % GROUP];
            k += 1;
        }
        pattern
    };
    let ops = isa.f32();
    let signs = ops.load_many::<PERIOD>(&PATTERN);
    let (mut squares, mut products) = ([ops.zero(); PERIOD], [ops.zero(); PERIOD]);
    for first in (0..depth).step_by(PERIOD * lanes::<I>()) {
        let mut x = [ops.zero(); PERIOD + 1];
        for v in 0..PERIOD {
            let k = first + v * lanes::<I>();
            if k < depth {
                // SAFETY: the caller's promise.
                x[v] =
                    unsafe { if k + lanes::<I>() <= depth { ops.load_ptr(row.add(k)) } else { edge.load(row.add(k)) } };
            }
        }
        for v in 0..PERIOD {
            let (values, mut next) = (x[v].to_array(), x[v].to_array());
            for lane in 0..lanes::<I>() {
                next[lane] = if lane + 1 < lanes::<I>() { values[lane + 1] } else { x[v + 1].to_array()[0] };
            }
            squares[v] = ops.mul_add(x[v], x[v], squares[v]);
            products[v] = ops.mul_add(x[v], ops.load(next.as_ref()), products[v]);
        }
    }
    let mut signed = ops.zero();
    for v in 0..PERIOD {
        signed = ops.mul_add(products[v], signs[v], signed);
    }
    let mut signed = ops.sum(signed);
    for k in (depth / GROUP * GROUP..depth - 1).step_by(GROUP / 2) {
        // SAFETY: the caller's promise.
        signed -= unsafe { SIGNS[k % GROUP] * *row.add(k) * *row.add(k + 1) };
    }
    (ops.sum(ops.add(ops.add(squares[0], squares[1]), squares[2])), signed)
}
