//! Planes that write neighboring words, as loops whose constant strides let the compiler use vectors.

use std::marker::PhantomData;

use rten_simd::{Isa, SimdOp};

use super::Cursor;
use super::plane::{Kernel, Plane};
use crate::simd;

/// The kernel for a plane whose inner loop writes neighboring runs, if there is one here.
#[inline]
pub(super) fn kernel(plane: &Plane) -> Option<Kernel> {
    let Plane { run, inner, outer } = *plane;
    if run == 4 && (outer.from, outer.to) == (4, 4 * inner.len as isize) {
        match inner.len {
            2 => return Some(dispatched::<Interleave<2>>),
            3 => return Some(dispatched::<Interleave<3>>),
            4 => return Some(dispatched::<Interleave<4>>),
            _ => {}
        }
    }
    Some(match (run, inner.from) {
        _ if inner.len < 8 => return None,
        (1, 0) => dispatched::<Pick<u8, 0>>,
        (2, 0) => dispatched::<Pick<u16, 0>>,
        (4, 0) => dispatched::<Pick<u32, 0>>,
        (8, 0) => dispatched::<Pick<u64, 0>>,
        (4, -4) => dispatched::<Pick<u32, -1>>,
        (4, 8) => dispatched::<Pick<u32, 2>>,
        (4, 12) => dispatched::<Pick<u32, 3>>,
        (4, 16) if outer.from != 4 || outer.len < 4 => dispatched::<Pick<u32, 4>>,
        _ => return None,
    })
}

trait Pattern {
    /// # Safety
    /// As for a [`Kernel`].
    unsafe fn copy(plane: Plane, at: Cursor);
}

/// Each row takes every `STEP`-th word: a fill, a reversal, or one channel of several.
struct Pick<T, const STEP: isize>(PhantomData<T>);

impl<T: Copy, const STEP: isize> Pattern for Pick<T, STEP> {
    #[inline(always)]
    unsafe fn copy(plane: Plane, at: Cursor) {
        for row in 0..plane.outer.len {
            let at = at.advanced(plane.outer, row);
            let (from, to) = (at.from.cast::<T>(), at.to.cast::<T>());
            // SAFETY: these are the plane's runs.
            unsafe {
                let first = from.read_unaligned();
                for column in 0..plane.inner.len {
                    let word = if STEP == 0 { first } else { from.offset(column as isize * STEP).read_unaligned() };
                    to.add(column).write_unaligned(word);
                }
            }
        }
    }
}

/// `WAYS` contiguous rows of four-byte words become the channels of one.
struct Interleave<const WAYS: usize>;

impl<const WAYS: usize> Pattern for Interleave<WAYS> {
    #[inline(always)]
    unsafe fn copy(plane: Plane, at: Cursor) {
        let rows: [*const u32; WAYS] = std::array::from_fn(|way| at.advanced(plane.inner, way).from.cast());
        for column in 0..plane.outer.len {
            for (way, row) in rows.iter().enumerate() {
                // SAFETY: these are the plane's runs.
                unsafe {
                    at.to.cast::<u32>().add(column * WAYS + way).write_unaligned(row.add(column).read_unaligned())
                }
            }
        }
    }
}

unsafe fn dispatched<P: Pattern>(plane: &Plane, at: Cursor) {
    struct Call<'a, P>(&'a Plane, Cursor, PhantomData<P>);

    impl<P: Pattern> SimdOp for Call<'_, P> {
        type Output = ();

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) {
            // SAFETY: only `dispatched` makes a call, and its caller promises this.
            unsafe { P::copy(*self.0, self.1) }
        }
    }

    simd::dispatch(Call::<P>(plane, at, PhantomData));
}
