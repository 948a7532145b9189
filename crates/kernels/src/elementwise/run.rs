//! Runs a function or a program over whole tensors.

use std::ops::Range;

use rten_simd::{Isa, SimdOp};
use smallvec::SmallVec;

use super::function::Function;
use super::gather::{Gathered, SLACK, gather};
use super::interpreter::{Instruction, Slot, Splat, execute};
use super::program::Program;
use super::tiling::{Part, Tiling, Window};
use crate::pool::SharedMut;
use crate::reduce::{FloatFold, Fold};
use crate::{Pool, scratch, simd};

/// Where an input's elements are.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Slice(&'a [f32]),
    /// In the output with this index, each where its result will go.
    Output(usize),
}

impl Function {
    /// Applies the function to sources that each have one element, or as many as `out`. It needs no planning.
    #[inline]
    pub fn apply(self, pool: Pool, sources: &[Source], out: &mut [f32]) {
        assert_eq!(sources.len(), self.arity());
        let (len, result) = (out.len(), Function::MAX_ARITY);
        let instruction = Instruction::new(self, 0..sources.len(), result);
        pool.rows(out, 1, len / 16 * (self.cost() + sources.len()), &|range, out| {
            let mut slots = [Slot::run(out.as_mut_ptr()); Function::MAX_ARITY + 1];
            let mut splats = [None; Function::MAX_ARITY];
            for ((source, slot), splat) in sources.iter().zip(&mut slots).zip(&mut splats) {
                match *source {
                    Source::Slice(&[value]) if len > 1 => *slot = Slot::splat(splat.insert(Splat::new(value))),
                    Source::Slice(values) => *slot = Slot::run(values[range.clone()].as_ptr()),
                    Source::Output(_) => {}
                }
            }
            // SAFETY: each slot is a splat or a run of `out.len()` floats, and only the one of `out` is written.
            unsafe { execute(&[instruction], &slots, range.len()) };
        });
    }
}

/// Where an output goes.
pub struct Sink<'a> {
    pub values: &'a mut [f32],
    /// With this, it gets only a reduction of the output.
    pub fold: Option<(FloatFold, Over)>,
}

/// The axes of a reduction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Over {
    /// The tiling's folded axes.
    Last,
    /// All of the axes before those.
    First,
}

impl<'a> From<&'a mut [f32]> for Sink<'a> {
    fn from(values: &'a mut [f32]) -> Self {
        Sink { values, fold: None }
    }
}

/// A sink while tasks write to it. A fold that spans tiles gets one value for each tile, or one row for each band.
type Target<'a> = (SharedMut<'a, f32>, Option<(FloatFold, Over)>);

impl Tiling {
    /// The tiles in a band. One task folds a band over the first axes, so the sums do not depend on the threads.
    fn band_tiles(&self) -> usize {
        const LEAST_ROWS: usize = 16;
        const LEAST_TILES: usize = 4;
        const MOST_BANDS: usize = 256;
        (LEAST_ROWS * self.folded_len).div_ceil(self.tile_len()).max(LEAST_TILES).max(self.tiles.div_ceil(MOST_BANDS))
    }
}

impl Program {
    /// Runs the program, with a plan from [`Program::tiling`].
    pub fn run(&self, pool: Pool, tiling: &Tiling, sources: &[Source], sinks: &mut [Sink]) {
        assert!(sources.len() == self.inputs && tiling.operands.len() == self.inputs && sinks.len() == self.outputs);
        let (len, width) = (tiling.elements(), tiling.folded_len);
        if len == 0 {
            return sinks.iter_mut().for_each(|sink| sink.values.fill(sink.fold.map_or(0.0, |fold| fold.0.identity())));
        }
        let folds_first = |sink: &Sink| matches!(sink.fold, Some((_, Over::First)));
        let (band, bands) = match sinks.iter().any(folds_first) {
            true => (tiling.band_tiles(), tiling.tiles.div_ceil(tiling.band_tiles())),
            false => (1, tiling.tiles),
        };
        let partial_len = |sink: &Sink| match sink.fold {
            Some((_, Over::First)) => bands * width,
            Some(_) if width > tiling.tile_len() => tiling.tiles,
            _ => 0,
        };
        let mut partials = vec![0.0; sinks.iter().map(partial_len).sum()];
        let (mut free, mut targets) = (&mut partials[..], SmallVec::<[Target; 4]>::new());
        for sink in &mut *sinks {
            let Some((fold, _)) = sink.fold else {
                assert_eq!(sink.values.len(), len);
                targets.push((SharedMut::new(sink.values), None));
                continue;
            };
            assert_eq!(sink.values.len(), if folds_first(sink) { width } else { len / width });
            let partial = free.split_off_mut(..partial_len(sink)).expect("each sink was counted");
            partial.fill(fold.identity());
            targets.push((SharedMut::new(if partial.is_empty() { sink.values } else { partial }), sink.fold));
        }
        pool.ranges(bands, len / 16 * self.cost, &|bands| {
            self.run_tiles(tiling, bands.start * band..tiling.tiles.min(bands.end * band), sources, &targets);
        });
        drop(targets);
        let mut rest = &partials[..];
        for sink in sinks {
            match (sink.fold, rest.split_off(..partial_len(sink)).unwrap_or_default()) {
                (None, _) | (_, []) => {}
                (Some((fold, Over::Last)), partial) => {
                    fold.rows(partial, tiling.tiles / sink.values.len(), sink.values)
                }
                (Some((fold, Over::First)), partial) => fold.columns(partial, width, bands, sink.values),
            }
        }
    }

    /// No other task may be given any of these tiles, or of their bands.
    fn run_tiles(&self, tiling: &Tiling, tiles: Range<usize>, sources: &[Source], targets: &[Target]) {
        let buffer_len = tiling.tile_len().next_multiple_of(SLACK) + SLACK;
        scratch::with((self.inputs + self.outputs + self.registers) * buffer_len, |scratch| {
            let (buffers, written) = scratch.split_at_mut(self.inputs * buffer_len);
            let mut slots = SmallVec::<[Slot; 32]>::new();
            slots.resize(self.inputs, Slot::run(std::ptr::null()));
            slots.extend(written.chunks_exact_mut(buffer_len).map(|buffer| Slot::run(buffer.as_mut_ptr())));
            slots.extend(self.constants.iter().map(Slot::splat));
            let mut gathered = SmallVec::<[Gathered; 8]>::new();
            gathered.resize(self.inputs, Gathered::default());
            let (slots, gathered) = (&mut slots[..], &mut gathered[..]);

            for index in tiles {
                let tile = tiling.tile(index);
                let (start, len) = (tile.range.start, tile.range.len());
                let (inputs, outputs) = slots[..self.inputs + self.outputs].split_at_mut(self.inputs);
                for (slot, (values, _)) in outputs.iter_mut().zip(targets).filter(|(_, target)| target.1.is_none()) {
                    // SAFETY: tiles are disjoint parts of each output.
                    *slot = Slot::run(unsafe { values.slice(start, len) }.as_mut_ptr());
                }
                for (input, buffer) in buffers.chunks_exact_mut(buffer_len).enumerate() {
                    inputs[input] = match sources[input] {
                        Source::Slice(values) => {
                            read(values, tiling.part(&tiling.operands[input], &tile), len, &mut gathered[input], buffer)
                        }
                        Source::Output(output) if self.reads_after_writing(input, output) => {
                            // SAFETY: an output's slot is a run of `len` floats.
                            buffer[..len].copy_from_slice(unsafe { outputs[output].as_slice(len) });
                            Slot::run(buffer.as_ptr())
                        }
                        Source::Output(output) => outputs[output],
                    };
                }
                // SAFETY: each slot is a splat or a run of `len` floats. Only outputs and registers are written.
                unsafe { execute(&self.instructions, slots, len) };
                for (slot, (values, fold)) in slots[self.inputs..].iter().zip(targets) {
                    let Some((fold, over)) = fold else { continue };
                    let (width, run) = (tiling.folded_len, tiling.folded_len.min(len));
                    // SAFETY: an output's slot is a run of `len` floats, and no other task has these results.
                    unsafe {
                        if *over == Over::First {
                            let sums = values.slice(index / tiling.band_tiles() * width + start % width, run);
                            fold.columns_onto(true, slot.as_slice(len), run, len / run, sums);
                        } else {
                            let first = if width > tiling.tile_len() { index } else { start / run };
                            fold.rows(slot.as_slice(len), run, values.slice(first, len / run));
                        }
                    }
                }
            }
        });
    }
}

/// The slot for `len` elements of an input, gathered into `buffer` if need be.
#[inline]
fn read(values: &[f32], part: Part, len: usize, gathered: &mut Gathered, buffer: &mut [f32]) -> Slot {
    match part {
        Part::Contiguous(start) => Slot::run(values[start..][..len].as_ptr()),
        Part::Uniform(index) => {
            *gathered = Gathered::default();
            let splat = bytemuck::from_bytes_mut(bytemuck::cast_slice_mut(&mut buffer[..SLACK]));
            *splat = Splat::new(values[index]);
            Slot::splat(splat)
        }
        Part::Scattered(window) => {
            if gathered.is_stale(&window) {
                simd::dispatch(Gather(values, &window, buffer));
            }
            Slot::run(buffer.as_ptr())
        }
    }
}

/// Compiles `gather` with the widest moves.
struct Gather<'a>(&'a [f32], &'a Window<'a>, &'a mut [f32]);

impl SimdOp for Gather<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) {
        gather(self.0, self.1, self.2);
    }
}
