//! `Tenrill_Tape`.

use std::ffi::c_int;
use std::sync::Arc;

use tenrill_autodiff::{Tape, TapeOptions};
use tenrill_eager::{Context, Handle};
use tenrill_graph::array::{Array, Gradient};
use tenrill_tensor::{Result, ResultExt, ensure};

use super::{recorded, start, stop};
use crate::boundary::{array, guard, required, room};
use crate::eager::{Lent, Shared};
use crate::status::Status;

const PERSISTENT: c_int = 1;
const ONLY_WATCHED: c_int = 2;

#[unsafe(no_mangle)]
extern "C" fn Tenrill_NewTape(flags: c_int, status: Option<&mut Status>) -> Option<Shared<Tape>> {
    guard(status, || {
        ensure!(flags & !(PERSISTENT | ONLY_WATCHED) == 0, "{flags} is not a set of a tape's flags");
        let (persistent, watch_variables) = (flags & PERSISTENT != 0, flags & ONLY_WATCHED == 0);
        Ok(Arc::new(Tape::with_options(TapeOptions { persistent, watch_variables, ..Default::default() })).into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_DeleteTape(_: Option<Shared<Tape>>) {}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_TapeStart(tape: Option<Lent<Tape>>, status: Option<&mut Status>) {
    guard(status, || start(&required(tape)?).context(|| "the tape"));
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_TapeStop(tape: Option<&Tape>, status: Option<&mut Status>) {
    guard(status, || stop(required(tape)?).context(|| "the tape"));
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_TapeWatch(tape: Option<&Tape>, handle: Option<Lent<Handle>>, status: Option<&mut Status>) {
    guard(status, || {
        required(tape)?.watch(required(handle)?.share().into_array());
        Ok(())
    });
}

/// C's arrays of targets, of their gradients and of sources.
pub(super) struct Question {
    targets: Vec<Array>,
    output_gradients: Vec<Option<Array>>,
    sources: Vec<Array>,
}

impl Question {
    /// # Safety
    /// As for [`array`]. `output_gradients` may be null.
    pub unsafe fn read<T>(
        [targets, output_gradients, sources]: [*const Option<T>; 3],
        [target_count, source_count]: [c_int; 2],
        to_array: fn(&T) -> Array,
    ) -> Result<Self> {
        let optional = |items, count| -> Result<Vec<_>> {
            // SAFETY: the caller's promise.
            Ok(unsafe { array::<Option<T>>(items, count) }?.iter().map(|item| item.as_ref().map(to_array)).collect())
        };
        let all = |items, count| optional(items, count)?.into_iter().map(required).collect::<Result<_>>();
        Ok(Self {
            targets: all(targets, target_count).context(|| "targets")?,
            output_gradients: optional(output_gradients, if output_gradients.is_null() { 0 } else { target_count })?,
            sources: all(sources, source_count).context(|| "sources")?,
        })
    }

    pub fn ask(self, tape: &Tape) -> Result<Vec<Option<Gradient>>> {
        tape.gradient_with(self.targets, &self.output_gradients, self.sources)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenrill_TapeGradient(
    tape: Option<&Tape>,
    context: Option<&Context>,
    targets: *const Option<Lent<Handle>>,
    output_gradients: *const Option<Lent<Handle>>,
    target_count: c_int,
    sources: *const Option<Lent<Handle>>,
    source_count: c_int,
    gradients: *mut Option<Shared<Handle>>,
    rows: *mut Option<Shared<Handle>>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let (arrays, counts) = ([targets, output_gradients, sources], [target_count, source_count]);
        // SAFETY: the caller's arrays.
        let (question, gradients, rows) = unsafe {
            let question = Question::read(arrays, counts, |handle| handle.share().into_array())?;
            (question, room(gradients, source_count)?, room(rows, if rows.is_null() { 0 } else { source_count })?)
        };
        let to_handles = |gradient: Option<Gradient>| {
            let (values, indices) = match gradient {
                Some(Gradient::Slices(slices)) if !rows.is_empty() => (Some(slices.values), Some(slices.indices)),
                other => (other.map(|gradient| gradient.dense()).transpose()?, None),
            };
            let to_handle = |array: Option<Array>| array.map(Handle::from_array).transpose();
            Ok((to_handle(values)?, to_handle(indices)?))
        };
        let (tape, context) = (required(tape)?, required(context)?.shared()?);
        let found = recorded(context, || question.ask(tape)?.into_iter().map(to_handles).collect::<Result<Vec<_>>>())?;
        let (values, indices): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        for (slot, handle) in gradients.iter_mut().zip(values).chain(rows.iter_mut().zip(indices)) {
            slot.write(handle.map(Into::into));
        }
        Ok(())
    });
}
