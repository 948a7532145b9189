//! The two innermost loops of a copy, and the choice of a kernel for them.

use super::run::{for_run, move_run};
use super::{Cursor, Loop, transpose, vector};

/// How many steps of one loop are made before the other moves on, where cache lines are used a piece at a time.
const BLOCK: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Plane {
    pub run: usize,
    pub inner: Loop,
    pub outer: Loop,
}

/// Safe to call with the plane that chose it, if every run that the plane reaches from the cursor is valid.
pub(super) type Kernel = unsafe fn(&Plane, Cursor);

impl Plane {
    #[inline]
    pub(super) fn kernel(&self) -> Kernel {
        if self.inner.to == self.run as isize
            && self.inner.len * self.outer.len >= 16
            && let Some(kernel) = vector::kernel(self).or_else(|| transpose::kernel(self))
        {
            return kernel;
        }
        for_run!(self.run, run_by_run)
    }
}

unsafe fn run_by_run<const WORD: usize, const EXACT: bool>(plane: &Plane, at: Cursor) {
    let Plane { run, mut inner, mut outer } = *plane;
    let mut block = if outer.from == run as isize && inner.from.unsigned_abs() > run { BLOCK } else { inner.len };
    if WORD != 0 && inner.len <= 4 && outer.len > inner.len {
        (inner, outer, block) = (outer, inner, BLOCK);
    }
    let mut start = 0;
    while start < inner.len {
        let end = inner.len.min(start + block);
        for row in 0..outer.len {
            let at = at.advanced(outer, row);
            // SAFETY: these are the plane's runs.
            (start..end).for_each(|column| unsafe { move_run::<WORD, EXACT>(at.advanced(inner, column), run) });
        }
        start = end;
    }
}
