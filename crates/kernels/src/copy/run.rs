//! Moves one short run of bytes without a call to `memcpy`.

use super::Cursor;

/// Moves `len` bytes as one word of `WORD` bytes if `EXACT`, or else as two that may overlap. A word of 0 is `memcpy`.
///
/// # Safety
/// The bytes are valid at `at`, and the parameters are those that [`for_run`] picks for `len`.
#[inline(always)]
pub(super) unsafe fn move_run<const WORD: usize, const EXACT: bool>(at: Cursor, len: usize) {
    // SAFETY: `WORD <= len`, so both words lie within the run.
    unsafe {
        at.to.copy_from_nonoverlapping(at.from, if WORD == 0 { len } else { WORD });
        if !EXACT {
            at.to.add(len - WORD).copy_from_nonoverlapping(at.from.add(len - WORD), WORD);
        }
    }
}

/// The instance of a function, generic as [`move_run`] is, that suits runs of `$len` bytes.
macro_rules! for_run {
    ($len:expr, $function:ident $(, $type:ty)?) => {
        match $len {
            1 => $function::<1, true, $($type)?>,
            2 => $function::<2, true, $($type)?>,
            3 => $function::<2, false, $($type)?>,
            4 => $function::<4, true, $($type)?>,
            5..8 => $function::<4, false, $($type)?>,
            8 => $function::<8, true, $($type)?>,
            9..16 => $function::<8, false, $($type)?>,
            16 => $function::<16, true, $($type)?>,
            17..=32 => $function::<16, false, $($type)?>,
            33..=64 => $function::<32, false, $($type)?>,
            65..=128 => $function::<64, false, $($type)?>,
            _ => $function::<0, true, $($type)?>,
        }
    };
}

pub(super) use for_run;
