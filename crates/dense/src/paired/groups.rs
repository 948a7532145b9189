//! The loop over groups of terms, in assembly: it needs all 32 registers, and the compiler spills some.
//!
//! Registers 0 to 19 hold the sums, 20 to 27 two rows of the panel, and 28 to 31 two left values and two factors.

use std::arch::asm;
use std::arch::x86_64::{__m512, _mm512_setzero_ps};

use super::GROUP;
use super::tile::{Cursor, MAX_HEIGHT, MAX_VECTORS};

/// `$row`, then `$sum` for each of its sums, for each row of the tile. In these, `\left` is the row's address, `\sum`
/// is a sum's register, and `\b0` and `\b1` are those of the panel's vectors.
macro_rules! each_sum {
    ($row:expr, $sum:expr) => {
        each_sum!($row, $sum; 0 "{top}" [0 1 2 3], 1 "{top}+{stride}" [4 5 6 7], 2 "{top}+2*{stride}" [8 9 10 11],
            3 "{lower}" [12 13 14 15], 4 "{lower}+{stride}" [16 17 18 19])
    };
    ($row:expr, $sum:expr; $($r:literal $left:literal [$s0:literal $s1:literal $s2:literal $s3:literal]),*) => {
        concat!($(
            ".if ", $r, " < {rows}\n.irp left, ", $left, "\n", $row, ".endr\n",
            each_sum!(@one $sum, 0 $s0 20 24), each_sum!(@one $sum, 1 $s1 21 25),
            each_sum!(@one $sum, 2 $s2 22 26), each_sum!(@one $sum, 3 $s3 23 27), ".endif\n"
        ),*)
    };
    (@one $sum:expr, $v:literal $register:literal $b0:literal $b1:literal) => {
        concat!(
            ".if ", $v, " < {vectors}\n.irp sum, zmm", $register, "\n.irp b0, zmm", $b0, "\n.irp b1, zmm", $b1, "\n",
            $sum, ".endr\n.endr\n.endr\n.endif\n"
        )
    };
}

/// Loads row `$k` of the panel.
macro_rules! load {
    ($k:expr, [$($v:literal $register:literal),*]) => {
        concat!($(
            ".if ", $v, " < {vectors}\n",
            "vmovups zmm", $register, ", [{panel} + 64 * (", $k, " * {vectors} + ", $v, ")]\n.endif\n"
        ),*)
    };
}

/// Into the first-level cache: a prefetch into the second leaves a tenth of the time waiting for memory.
macro_rules! prefetch {
    () => {
        ".if {rows} > 2\nprefetcht0 [{ahead}]\nadd {ahead}, {ahead_step}\n.endif\n"
    };
}

macro_rules! single {
    ($k:literal) => {
        concat!(
            load!($k, [0 20, 1 21, 2 22, 3 23]),
            prefetch!(),
            each_sum!(concat!("vbroadcastss zmm28, [\\left + 4 * ", $k, "]\n"), "vfmadd231ps \\sum, zmm28, \\b0\n")
        )
    };
}

macro_rules! pair {
    ($k0:literal, $k1:literal, $combine:literal, $accumulate:literal) => {
        concat!(
            load!($k0, [0 20, 1 21, 2 22, 3 23]),
            load!($k1, [0 24, 1 25, 2 26, 3 27]),
            prefetch!(),
            each_sum!(
                concat!("vbroadcastss zmm28, [\\left + 4 * ", $k0, "]\nvbroadcastss zmm29, [\\left + 4 * ", $k1, "]\n"),
                concat!(
                    concat!($combine, " zmm30, zmm28, \\b1\n", $combine, " zmm31, zmm29, \\b0\n"),
                    concat!($accumulate, " \\sum, zmm30, zmm31\n")
                )
            )
        )
    };
}

/// Adds `groups` groups of terms to the sums, and moves the cursor past them.
///
/// # Safety
/// `groups` is not zero, and the cursor's rows and panel have that many.
#[target_feature(enable = "avx512f")]
#[inline]
pub(super) unsafe fn add_groups<const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[__m512; VECTORS]; ROWS],
    cursor: &mut Cursor,
    groups: usize,
) {
    let mut s = [[_mm512_setzero_ps(); MAX_VECTORS]; MAX_HEIGHT];
    (0..ROWS).for_each(|r| s[r][..VECTORS].copy_from_slice(&sums[r]));
    // SAFETY: the caller's promise. Every register that changes is declared.
    unsafe {
        asm!(
            ".p2align 5",
            "2:",
            pair!(0, 1, "vaddps", "vfmadd231ps"),
            single!(2),
            pair!(3, 4, "vsubps", "vfnmadd231ps"),
            single!(5),
            "add {top}, 4 * {group}",
            "add {lower}, 4 * {group}",
            "add {panel}, 64 * {vectors} * {group}",
            "dec {groups}",
            "jnz 2b",
            rows = const ROWS, vectors = const VECTORS, group = const GROUP,
            groups = inout(reg) groups => _,
            lower = inout(reg) cursor.left.wrapping_add(3 * cursor.stride) => _,
            top = inout(reg) cursor.left,
            stride = in(reg) cursor.stride * size_of::<f32>(),
            panel = inout(reg) cursor.panel,
            ahead = inout(reg) cursor.ahead,
            ahead_step = in(reg) cursor.ahead_step,
            inout("zmm0") s[0][0], inout("zmm1") s[0][1], inout("zmm2") s[0][2], inout("zmm3") s[0][3],
            inout("zmm4") s[1][0], inout("zmm5") s[1][1], inout("zmm6") s[1][2], inout("zmm7") s[1][3],
            inout("zmm8") s[2][0], inout("zmm9") s[2][1], inout("zmm10") s[2][2], inout("zmm11") s[2][3],
            inout("zmm12") s[3][0], inout("zmm13") s[3][1], inout("zmm14") s[3][2], inout("zmm15") s[3][3],
            inout("zmm16") s[4][0], inout("zmm17") s[4][1], inout("zmm18") s[4][2], inout("zmm19") s[4][3],
            out("zmm20") _, out("zmm21") _, out("zmm22") _, out("zmm23") _, out("zmm24") _, out("zmm25") _,
            out("zmm26") _, out("zmm27") _, out("zmm28") _, out("zmm29") _, out("zmm30") _, out("zmm31") _,
            options(nostack, readonly),
        );
    }
    (0..ROWS).for_each(|r| sums[r].copy_from_slice(&s[r][..VECTORS]));
}
