//! Facts about the vector unit, and loads and stores at the ragged end of a row.

use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::simd;

/// The most floats that a vector holds on any instruction set.
pub(crate) const MAX_LANES: usize = 16;

#[inline(always)]
pub(crate) const fn lanes<I: Isa>() -> usize {
    size_of::<I::F32>() / size_of::<f32>()
}

/// Whether the instruction set has 32 vector registers, not 16.
#[inline(always)]
pub(crate) const fn has_32_registers<I: Isa>() -> bool {
    lanes::<I>() == 16 || cfg!(target_arch = "aarch64")
}

/// Asks for a cache line without crowding the first-level cache. The address need not be valid.
#[inline(always)]
pub(crate) fn prefetch_to_second_level(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// A stride of at least `len` floats at which rows do not evict each other from the cache.
#[inline]
pub(crate) fn odd_lines(len: usize) -> usize {
    (len.div_ceil(MAX_LANES) | 1) * MAX_LANES
}

/// Asks to own a cache line. If another core has read it, a plain prefetch leaves the store to wait for that core.
#[inline(always)]
pub(crate) fn prefetch_to_write<I: Isa>(isa: I, address: *mut f32) {
    #[cfg(target_arch = "x86_64")]
    if lanes::<I>() >= 8 {
        // SAFETY: a prefetch cannot fault, and every processor with AVX2 accepts this one.
        return unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
        };
    }
    isa.f32().prefetch_write(address);
}

/// The vector unit in use, which is the same for the life of the process.
#[derive(Clone, Copy)]
pub(crate) struct Unit {
    lanes_log2: u32,
    pub has_32_registers: bool,
}

impl Unit {
    #[inline]
    pub fn get() -> Self {
        struct Ask;
        impl SimdOp for Ask {
            type Output = Unit;

            fn eval<I: Isa>(self, _: I) -> Unit {
                Unit { lanes_log2: lanes::<I>().ilog2(), has_32_registers: has_32_registers::<I>() }
            }
        }
        static UNIT: std::sync::LazyLock<Unit> = std::sync::LazyLock::new(|| simd::dispatch(Ask));
        *UNIT
    }

    #[inline]
    pub fn lanes(self) -> usize {
        1 << self.lanes_log2
    }

    /// How many vectors hold `floats`.
    #[inline]
    pub fn vectors(self, floats: usize) -> usize {
        floats.div_ceil(self.lanes())
    }

    /// `floats`, rounded up to whole vectors.
    #[inline]
    pub fn padded(self, floats: usize) -> usize {
        self.vectors(floats) << self.lanes_log2
    }
}

/// The last vector of a row, which may be partial. Masks are slow on some processors, so a whole vector uses none.
#[derive(Clone, Copy)]
pub(crate) struct Edge<I: Isa> {
    isa: I,
    mask: I::M32,
    partial: bool,
}

impl<I: Isa> Edge<I> {
    /// The edge of a row of `len` floats.
    #[inline(always)]
    pub fn new(isa: I, len: usize) -> Self {
        let rest = len % lanes::<I>();
        Self { isa, mask: isa.f32().first_n_mask(rest), partial: rest != 0 }
    }

    /// # Safety
    /// The lanes before the edge can be read.
    #[inline(always)]
    pub unsafe fn load(self, from: *const f32) -> I::F32 {
        let ops = self.isa.f32();
        // SAFETY: the caller's promise.
        unsafe { if self.partial { ops.load_ptr_mask(from, self.mask) } else { ops.load_ptr(from) } }
    }

    /// # Safety
    /// The lanes before the edge can be written.
    #[inline(always)]
    pub unsafe fn store(self, value: I::F32, to: *mut f32) {
        let ops = self.isa.f32();
        // SAFETY: the caller's promise.
        unsafe { if self.partial { ops.store_ptr_mask(value, to, self.mask) } else { ops.store_ptr(value, to) } }
    }

    /// # Safety
    /// `N` vectors, the last cut at the edge, can be read.
    #[inline(always)]
    pub unsafe fn load_row<const N: usize>(self, from: *const f32) -> [I::F32; N] {
        // SAFETY: the caller's promise.
        unsafe {
            let mut row = [self.load(from.add((N - 1) * lanes::<I>())); N];
            for v in 0..N - 1 {
                row[v] = self.isa.f32().load_ptr(from.add(v * lanes::<I>()));
            }
            row
        }
    }

    /// # Safety
    /// `N` vectors, the last cut at the edge, can be written.
    #[inline(always)]
    pub unsafe fn store_row<const N: usize>(self, row: [I::F32; N], to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe {
            for v in 0..N - 1 {
                self.isa.f32().store_ptr(row[v], to.add(v * lanes::<I>()));
            }
            self.store(row[N - 1], to.add((N - 1) * lanes::<I>()));
        }
    }
}
