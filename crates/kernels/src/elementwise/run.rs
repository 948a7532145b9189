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

impl Program {
    /// Runs the program, with a plan from [`Program::tiling`].
    pub fn run(&self, pool: Pool, tiling: &Tiling, sources: &[Source], outputs: &mut [&mut [f32]]) {
        let len = tiling.len();
        assert!(sources.len() == self.inputs && tiling.operands.len() == self.inputs);
        assert!(outputs.len() == self.outputs && outputs.iter().all(|output| output.len() == len));
        let outputs: SmallVec<[_; 4]> = outputs.iter_mut().map(|output| SharedMut::new(output)).collect();
        pool.ranges(tiling.tiles, len / 16 * self.cost, &|tiles| {
            self.run_tiles(tiling, tiles, sources, &mut |output, range| {
                // SAFETY: tiles are disjoint parts of each output, and each goes to one task.
                unsafe { outputs[output].slice(range.start, range.len()) }.as_mut_ptr()
            });
        });
    }

    /// `locate` gives the memory for a range of an output's elements.
    fn run_tiles(
        &self,
        tiling: &Tiling,
        tiles: Range<usize>,
        sources: &[Source],
        locate: &mut dyn FnMut(usize, Range<usize>) -> *mut f32,
    ) {
        let buffer_len = tiling.tile_len().next_multiple_of(SLACK) + SLACK;
        scratch::with((self.inputs + self.registers) * buffer_len, |scratch| {
            let (buffers, registers) = scratch.split_at_mut(self.inputs * buffer_len);
            let mut slots = SmallVec::<[Slot; 32]>::from_elem(Slot::run(std::ptr::null()), self.inputs + self.outputs);
            slots.extend(registers.chunks_exact_mut(buffer_len).map(|register| Slot::run(register.as_mut_ptr())));
            slots.extend(self.constants.iter().map(Slot::splat));
            let mut gathered = SmallVec::<[Gathered; 8]>::from_elem(Gathered::default(), self.inputs);

            for index in tiles {
                let tile = tiling.tile(index);
                let len = tile.range.len();
                for output in 0..self.outputs {
                    slots[self.inputs + output] = Slot::run(locate(output, tile.range.clone()));
                }
                for (input, buffer) in buffers.chunks_exact_mut(buffer_len).enumerate() {
                    let layout = &tiling.operands[input];
                    slots[input] = match sources[input] {
                        Source::Slice(values) => {
                            read(values, tiling.part(layout, &tile), len, &mut gathered[input], buffer)
                        }
                        Source::Output(output) => {
                            let slot = slots[self.inputs..][..self.outputs][output];
                            if self.reads_after_writing(input, output) {
                                // SAFETY: an output's slot is a run of `len` floats.
                                unsafe { slot.copy_to(&mut buffer[..len]) }
                            } else {
                                slot
                            }
                        }
                    };
                }
                // SAFETY: each slot is a splat or a run of `len` floats. Only outputs and registers are written.
                unsafe { execute(&self.instructions, &slots, len) };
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
