//! Moves elements less often: merges chains of transposes, slices and joins, and leaves repeats to broadcasting.

mod joins;
mod repeats;
mod slices;
mod transposes;

use tenrill_tensor::Result;

use crate::program::Program;

pub fn merge_moves(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        transposes::merge(program, id)
            .or_else(|| slices::take_from_source(program, id))
            .or_else(|| joins::undo_split(program, id))
            .or_else(|| joins::flatten(program, id));
        Ok(())
    })
}

pub fn broadcast_repeats(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        repeats::leave_to_broadcasting(program, id);
        Ok(())
    })
}
