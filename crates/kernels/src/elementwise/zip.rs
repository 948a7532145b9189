//! Broadcasting loops for any element type. The caller's function sees equally long slices, so it is one plain loop
//! that the compiler vectorizes, and these loops are compiled once for each type and not for each function.

use std::ops::Range;

use super::gather::{Gathered, SLACK, gather};
use super::tiling::{Part, Tile, Tiling};
use super::view::View;
use crate::Pool;
use crate::pool::SharedMut;

const TILE_LEN: usize = 1024;

/// The elements of a row-major tensor, and its shape.
pub type Operand<'a, T> = (&'a [T], &'a [usize]);

pub type MapFn<'a, A, O> = &'a (dyn Fn(&[A], &mut [O]) + Sync);
pub type Zip2Fn<'a, A, O> = &'a (dyn Fn(&[A], &[A], &mut [O]) + Sync);
pub type Zip3Fn<'a, A, B> = &'a (dyn Fn(&[A], &[B], &[B], &mut [B]) + Sync);

/// Calls `function` on matching parts of `input` and `out`. `cost` is roughly the cycles that 16 elements take.
#[inline]
pub fn map<A: Sync, O: Send>(pool: Pool, cost: usize, input: &[A], out: &mut [O], function: MapFn<A, O>) {
    pool.rows(out, 1, input.len() / 16 * cost, &|range, out| function(&input[range], out));
}

/// Like [`map`], for two operands that must broadcast to `shape`.
pub fn zip2<A, O>(
    pool: Pool,
    cost: usize,
    shape: &[usize],
    [x, y]: [Operand<A>; 2],
    out: &mut [O],
    function: Zip2Fn<A, O>,
) where
    A: Clone + Default + Sync,
    O: Send,
{
    let cycles = out.len() / 16 * cost;
    if x.0.len() == out.len() && y.0.len() == out.len() {
        return pool.rows(out, 1, cycles, &|range, out| function(&x.0[range.clone()], &y.0[range], out));
    }
    let tiling = Tiling::new(shape, &[x.1, y.1].map(View::dense), 0, TILE_LEN);
    for_each_task(pool, cycles, &tiling, out, &|tiles| {
        let (mut x, mut y) = (Reader::new(&tiling, 0, x.0), Reader::new(&tiling, 1, y.0));
        tiles.for_each(|(tile, out)| function(x.read(&tile), y.read(&tile), out));
    });
}

/// Like [`zip2`], for three operands, of which the last two have the type of the result.
pub fn zip3<A, B>(
    pool: Pool,
    shape: &[usize],
    x: Operand<A>,
    [y, z]: [Operand<B>; 2],
    out: &mut [B],
    function: Zip3Fn<A, B>,
) where
    A: Clone + Default + Sync,
    B: Clone + Default + Send + Sync,
{
    let cycles = out.len() / 2;
    if [x.0.len(), y.0.len(), z.0.len()] == [out.len(); 3] {
        return pool.rows(out, 1, cycles, &|at, out| function(&x.0[at.clone()], &y.0[at.clone()], &z.0[at], out));
    }
    let tiling = Tiling::new(shape, &[x.1, y.1, z.1].map(View::dense), 0, TILE_LEN);
    for_each_task(pool, cycles, &tiling, out, &|tiles| {
        let mut x = Reader::new(&tiling, 0, x.0);
        let (mut y, mut z) = (Reader::new(&tiling, 1, y.0), Reader::new(&tiling, 2, z.0));
        tiles.for_each(|(tile, out)| function(x.read(&tile), y.read(&tile), z.read(&tile), out));
    });
}

/// One task's tiles, each with its part of the result.
type Tiles<'a, 'out, O> = &'a mut dyn Iterator<Item = (Tile, &'out mut [O])>;

fn for_each_task<O: Send>(pool: Pool, cycles: usize, tiling: &Tiling, out: &mut [O], task: &(dyn Fn(Tiles<O>) + Sync)) {
    assert_eq!(out.len(), tiling.elements());
    let out = SharedMut::new(out);
    pool.ranges(tiling.tiles, cycles, &|indices: Range<usize>| {
        task(&mut indices.map(|index| tiling.tile(index)).map(|tile| {
            // SAFETY: tiles are disjoint parts of the result, and each goes to one task.
            let out = unsafe { out.slice(tile.range.start, tile.range.len()) };
            (tile, out)
        }));
    });
}

struct Reader<'a, T> {
    tiling: &'a Tiling,
    operand: usize,
    source: &'a [T],
    buffer: Vec<T>,
    gathered: Gathered,
    repeated: Option<usize>,
}

impl<'a, T: Clone + Default> Reader<'a, T> {
    fn new(tiling: &'a Tiling, operand: usize, source: &'a [T]) -> Self {
        Reader { tiling, operand, source, buffer: Vec::new(), gathered: Gathered::default(), repeated: None }
    }

    fn read(&mut self, tile: &Tile) -> &[T] {
        match self.tiling.part(&self.tiling.operands[self.operand], tile) {
            Part::Contiguous(start) => return &self.source[start..][..tile.range.len()],
            Part::Uniform(index) => {
                if self.repeated.replace(index) != Some(index) {
                    self.buffer.clear();
                    self.buffer.resize(self.tiling.tile_len(), self.source[index].clone());
                }
            }
            Part::Scattered(window) => {
                if self.gathered.is_stale(&window) {
                    self.buffer.resize(self.tiling.tile_len() + SLACK, T::default());
                    gather(self.source, &window, &mut self.buffer);
                }
            }
        }
        &self.buffer[..tile.range.len()]
    }
}
