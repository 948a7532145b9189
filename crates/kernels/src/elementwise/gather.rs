//! Copies an operand's scattered part of a tile into one run.

use std::mem::needs_drop;

use super::tiling::Window;
use super::view::Axis;

/// Rows are written in pieces of this many elements, which may run over into the next row. A destination needs this
/// much room after its last element.
pub(super) const SLACK: usize = 16;

/// Remembers what a buffer holds, since a broadcast operand is often the same from one tile to the next.
#[derive(Clone, Default)]
pub(super) struct Gathered(Option<(isize, Axis)>);

impl Gathered {
    /// Whether the buffer must be filled with `window`, which it is then taken to hold.
    #[inline]
    pub fn is_stale(&mut self, window: &Window) -> bool {
        let wanted = Some((window.offset, window.rows.clone()));
        let stale = self.0 != wanted;
        self.0 = wanted;
        stale
    }
}

#[inline(always)]
pub(super) fn gather<T: Clone + Default>(source: &[T], window: &Window, out: &mut [T]) {
    let (outer, rows, columns) = match window.inner {
        [] => return gather_rows(source, window.offset, &Axis::new(1, 0), &window.rows, out),
        [columns] => (None, &window.rows, columns),
        [outer @ .., rows, columns] => (Some(outer), rows, columns),
    };
    let outer = outer.map(|outer| std::iter::once(&window.rows).chain(outer)).into_iter().flatten();
    let plane_len = rows.len * columns.len;
    for plane in 0..outer.clone().map(|axis| axis.len).product() {
        let (mut rest, mut offset, mut inside) = (plane, window.offset, true);
        for axis in outer.clone().rev() {
            // The outermost axis, often the only one, needs no division.
            let index;
            (rest, index) = if rest < axis.len { (0, rest) } else { (rest / axis.len, rest % axis.len) };
            offset = offset.wrapping_add(axis.stride.wrapping_mul(index as isize));
            inside &= axis.inside.contains(&index);
        }
        let out = &mut out[plane * plane_len..];
        if inside { gather_rows(source, offset, rows, columns, out) } else { out[..plane_len].fill(T::default()) }
    }
}

#[inline(always)]
fn gather_rows<T: Clone + Default>(source: &[T], offset: isize, rows: &Axis, columns: &Axis, out: &mut [T]) {
    let (width, len) = (columns.len, columns.inside.len());
    let offset = offset.wrapping_add(columns.stride.wrapping_mul(columns.inside.start as isize));
    let in_pieces = !needs_drop::<T>();
    // Of many equal short rows, only enough are gathered to fill whole pieces. The rest are copies of those.
    let repeats = in_pieces && rows.stride == 0 && width <= SLACK && rows.inside.len() > SLACK;
    let gathered = rows.inside.start..if repeats { rows.inside.start + SLACK } else { rows.inside.end };
    let starts = gathered.map(|row| {
        (offset.wrapping_add(rows.stride.wrapping_mul(row as isize)) as usize, row * width + columns.inside.start)
    });
    match columns.stride {
        _ if len == 0 => {}
        0 if in_pieces && len <= SLACK => {
            for (from, to) in starts {
                out[to..to + SLACK].fill(source[from].clone());
            }
        }
        1 if in_pieces && len <= SLACK => {
            for (from, to) in starts {
                match source.get(from..from + SLACK) {
                    Some(piece) => out[to..to + SLACK].clone_from_slice(piece),
                    None => out[to..to + len].clone_from_slice(&source[from..from + len]),
                }
            }
        }
        // A call to copy a row of a few pieces would cost more than the copy.
        1 if in_pieces && len <= 8 * SLACK => {
            for (from, to) in starts {
                let (from, to) = (&source[from..from + len], &mut out[to..to + len]);
                for start in (0..len - SLACK).step_by(SLACK).chain([len - SLACK]) {
                    to[start..start + SLACK].clone_from_slice(&from[start..start + SLACK]);
                }
            }
        }
        0 => {
            for (from, to) in starts {
                out[to..to + len].fill(source[from].clone());
            }
        }
        1 => {
            for (from, to) in starts {
                out[to..to + len].clone_from_slice(&source[from..from + len]);
            }
        }
        stride => {
            for (from, to) in starts {
                for (column, slot) in out[to..to + len].iter_mut().enumerate() {
                    slot.clone_from(&source[from.wrapping_add_signed(stride * column as isize)]);
                }
            }
        }
    }
    if repeats {
        let (pattern, rest) = out[rows.inside.start * width..].split_at_mut(SLACK * width);
        let copies =
            rest.as_chunks_mut::<SLACK>().0.iter_mut().take(((rows.inside.len() - SLACK) * width).div_ceil(SLACK));
        copies.zip(pattern.as_chunks().0.iter().cycle()).for_each(|(copy, piece)| copy.clone_from(piece));
    }
    // The border comes last, because pieces may have run over it.
    if columns.has_border() {
        for row in out[rows.inside.start * width..rows.inside.end * width].chunks_exact_mut(width) {
            row[..columns.inside.start].fill(T::default());
            row[columns.inside.end..].fill(T::default());
        }
    }
    if rows.has_border() {
        out[..rows.inside.start * width].fill(T::default());
        out[rows.inside.end * width..rows.len * width].fill(T::default());
    }
}
