//! Moves elements less often: merges chains of transposes, slices and joins, and leaves repeats to broadcasting.

mod joins;
mod repeats;
mod slices;
mod transposes;
mod unbroadcast;

use tenrill_tensor::Result;

use crate::program::Program;

pub fn merge_moves(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        transposes::merge(program, id)
            .or_else(|| slices::take_from_source(program, id))
            .or_else(|| joins::undo_split(program, id))
            .or_else(|| joins::flatten(program, id))
            .or_else(|| unbroadcast::fix_axes(program, id));
        Ok(())
    })
}

pub fn broadcast_repeats(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        repeats::compute_before_repeating(program, id)
            .or_else(|| repeats::add_in_pairs(program, id))
            .or_else(|| repeats::leave_to_broadcasting(program, id));
        Ok(())
    })
}
