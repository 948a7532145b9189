//! The thread's floating-point control register: rounding, traps, and what becomes of denormals.

#[derive(Clone, Copy, PartialEq)]
pub(super) struct FloatMode(u32);

impl FloatMode {
    /// Rounds to nearest, traps nothing, and treats denormal inputs and results as zero.
    pub(super) const FLUSH_DENORMALS: FloatMode = FloatMode(register::FLUSH_DENORMALS);

    #[inline]
    pub(super) fn current() -> FloatMode {
        FloatMode(register::read())
    }

    #[inline]
    pub(super) fn install(self) {
        register::write(self.0);
    }
}

/// Runs code that needs denormals, and then goes back to the thread's mode.
pub fn with_denormals<R>(compute: impl FnOnce() -> R) -> R {
    let outer = FloatMode::current();
    FloatMode(register::KEEP_DENORMALS).install();
    let result = compute();
    outer.install();
    result
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub const FLUSH_DENORMALS: u32 = 0x9fc0;
    pub const KEEP_DENORMALS: u32 = 0x1f80;

    #[inline]
    pub fn read() -> u32 {
        let mut bits = 0u32;
        // SAFETY: stores MXCSR to a local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut bits, options(nostack, preserves_flags)) };
        bits
    }

    #[inline]
    pub fn write(bits: u32) {
        // SAFETY: `bits` was read from MXCSR or is a constant above, so no reserved bit is set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub const FLUSH_DENORMALS: u32 = 1 << 24;
    pub const KEEP_DENORMALS: u32 = 0;

    #[inline]
    pub fn read() -> u32 {
        let bits: u64;
        // SAFETY: only reads FPCR.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nomem, nostack, preserves_flags)) };
        bits as u32
    }

    #[inline]
    pub fn write(bits: u32) {
        // SAFETY: `bits` was read from FPCR or is a constant above, so no reserved bit is set.
        unsafe { asm!("msr fpcr, {}", in(reg) u64::from(bits), options(nostack, preserves_flags)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub const FLUSH_DENORMALS: u32 = 0;
    pub const KEEP_DENORMALS: u32 = 0;

    pub fn read() -> u32 {
        0
    }

    pub fn write(_bits: u32) {}
}
