//! Moves elements without understanding them: strided copies at any rank, and gathers.
//!
//! A copy becomes a run of bytes that is contiguous on both sides, inside a nest of as few loops as will do. So the
//! element's size matters only through the length of that run, and a kernel is chosen for the two innermost loops.

mod gather;
mod layout;
mod plane;
mod run;
mod transpose;
mod vector;

use smallvec::SmallVec;

pub use gather::{Index, first_outside, gather};
pub use layout::{Axis, Layout};
use plane::Plane;

use crate::Pool;

/// The least work, in bytes, that pays for a task on another thread.
const TASK_BYTES: usize = 64 << 10;
/// A run costs about as much as this many bytes, however short it is.
const LEAST_RUN_COST: usize = 16;

/// Copies each element of `from` in `source` to the same index of `to` in `target`.
///
/// # Panics
/// If the layouts differ in shape, or reach outside their buffers.
pub fn copy(pool: Pool, element_size: usize, source: &[u8], from: &Layout, target: &mut [u8], to: &Layout) {
    assert!(from.axes.iter().map(|axis| axis.len).eq(to.axes.iter().map(|axis| axis.len)), "the shapes differ");
    if from.is_empty() || element_size == 0 {
        return;
    }
    assert!(from.fits(source.len(), element_size) && to.fits(target.len(), element_size), "a layout does not fit");
    let at = Cursor {
        from: source.as_ptr().wrapping_add(from.offset * element_size),
        to: target.as_mut_ptr().wrapping_add(to.offset * element_size),
    };
    let mut nest = Nest { run: element_size, loops: SmallVec::new() };
    let mut cost = 1usize;
    for (from, to) in from.axes.iter().zip(&to.axes).rev().filter(|(from, _)| from.len > 1) {
        let size = element_size as isize;
        nest.enclose(Loop { len: from.len, from: from.stride * size, to: to.stride * size });
        cost = cost.saturating_mul(from.len);
    }
    cost = cost.saturating_mul(element_size * if nest.run < LEAST_RUN_COST { 2 } else { 1 });
    let tasks = task_count(pool, cost);
    // SAFETY: both layouts fit their buffers, and the nest visits exactly their elements.
    unsafe { if tasks > 1 && nest.writes_each_byte_once() { nest.share(pool, tasks, at) } else { nest.execute(at) } }
}

/// [`copy`] for elements that own memory.
pub fn copy_cloned<T: Clone>(source: &[T], from: &Layout, target: &mut [T], to: &Layout) {
    for (from, to) in from.offsets().zip(to.offsets()) {
        target[to].clone_from(&source[from]);
    }
}

#[inline]
fn task_count(pool: Pool, cost: usize) -> usize {
    let threads = pool.threads();
    match cost / TASK_BYTES {
        most if most < 2 || threads == 1 => 1,
        most if most < 4 * threads => most.min(threads),
        _ => 4 * threads,
    }
}

/// A place in the source and the matching place in the target.
#[derive(Clone, Copy)]
struct Cursor {
    from: *const u8,
    to: *mut u8,
}

// SAFETY: it is only a pair of addresses, and the tasks that share one write disjoint bytes.
unsafe impl Sync for Cursor {}

impl Cursor {
    #[inline(always)]
    fn advanced(self, along: Loop, count: usize) -> Self {
        let count = count as isize;
        Self { from: self.from.wrapping_offset(along.from * count), to: self.to.wrapping_offset(along.to * count) }
    }
}

/// One loop of a copy, with its strides in bytes.
#[derive(Clone, Copy)]
struct Loop {
    len: usize,
    from: isize,
    to: isize,
}

impl Loop {
    const ONCE: Self = Self { len: 1, from: 0, to: 0 };
}

#[derive(Clone)]
struct Nest {
    /// The bytes that are contiguous on both sides.
    run: usize,
    /// Innermost first.
    loops: SmallVec<[Loop; 6]>,
}

impl Nest {
    /// Adds an outermost loop, merged with the one inside it where that visits the same places.
    #[inline]
    fn enclose(&mut self, outer: Loop) {
        let continues = |len: usize, from: isize, to: isize| {
            (outer.from, outer.to) == (from.wrapping_mul(len as isize), to.wrapping_mul(len as isize)) && to != 0
        };
        match self.loops.last_mut() {
            None if continues(self.run, 1, 1) => self.run *= outer.len,
            Some(inner) if continues(inner.len, inner.from, inner.to) => inner.len *= outer.len,
            _ => self.loops.push(outer),
        }
    }

    fn writes_each_byte_once(&self) -> bool {
        let widen = |extent: usize, outer: &Loop| {
            (outer.to.unsigned_abs() >= extent).then(|| extent + outer.to.unsigned_abs() * (outer.len - 1))
        };
        self.loops.iter().try_fold(self.run, widen).is_some()
    }

    /// Divides the outermost loop that splits evenly enough, or else the longest, between tasks.
    ///
    /// # Safety
    /// As for [`Self::execute`], and no byte is written twice.
    unsafe fn share(&self, pool: Pool, tasks: usize, at: Cursor) {
        let bytes = Loop { len: self.run, from: 1, to: 1 };
        let levels = || std::iter::once(&bytes).chain(&self.loops).copied().zip(0..self.loops.len() + 1);
        // Thin parts of a loop that reads neighboring runs would share cache lines, and spoil transposes.
        let parts = |level: Loop| level.len / (128 / level.from.unsigned_abs().max(1)).max(1);
        let even = levels().filter(|&(level, _)| {
            parts(level) >= 4 * pool.threads() || parts(level) > 0 && parts(level).is_multiple_of(pool.threads())
        });
        let (divided, level) =
            even.last().or_else(|| levels().max_by_key(|&(level, _)| parts(level))).unwrap_or((bytes, 0));
        let tasks = tasks.min(parts(divided)).max(1);
        let grain = if divided.len >= 64 * tasks { 16 } else { 1 };
        let bound = |task: usize| if task == tasks { divided.len } else { divided.len * task / tasks / grain * grain };
        let at = &at;
        pool.run(tasks, &|task| {
            let mut part = self.clone();
            *(if level == 0 { &mut part.run } else { &mut part.loops[level - 1].len }) = bound(task + 1) - bound(task);
            // SAFETY: the parts lie within the whole, and are disjoint in the target.
            unsafe { part.execute(at.advanced(divided, bound(task))) }
        });
    }

    /// # Safety
    /// Every run that the loops reach from `at` is readable in the source and writable in the target.
    #[inline]
    unsafe fn execute(&mut self, at: Cursor) {
        let run = self.run;
        let Some((&mut inner, outer)) = self.loops.split_first_mut() else {
            // SAFETY: the caller's promise.
            return unsafe { at.to.copy_from_nonoverlapping(at.from, run) };
        };
        // A transpose pairs the loop that writes neighbors with the one that reads them.
        if run < 64
            && inner.from.unsigned_abs() > run
            && let Some(reading) = outer.iter().position(|outer| outer.from == run as isize)
        {
            outer[..=reading].rotate_right(1);
        }
        let (&outer, rest) = outer.split_first().unwrap_or((&Loop::ONCE, &[]));
        let plane = Plane { run, inner, outer };
        // SAFETY: the caller's promise.
        unsafe { repeat(&plane, plane.kernel(), rest, at) }
    }
}

/// # Safety
/// As for [`Nest::execute`], and `kernel` is the plane's own.
unsafe fn repeat(plane: &Plane, kernel: plane::Kernel, loops: &[Loop], at: Cursor) {
    // SAFETY: the caller's promise.
    unsafe {
        match *loops {
            [] => kernel(plane, at),
            [only] => (0..only.len).for_each(|index| kernel(plane, at.advanced(only, index))),
            [ref inner @ .., outer] => {
                (0..outer.len).for_each(|index| repeat(plane, kernel, inner, at.advanced(outer, index)))
            }
        }
    }
}
