//! Plans for Fourier transforms of any length.
//!
//! RustFFT's algorithms are generic and slow to compile. They are instantiated here, behind functions that are not
//! generic, in a crate that no other change to the workspace rebuilds.
#![forbid(unsafe_code)]

use std::sync::Arc;

use realfft::RealFftPlanner;
pub use realfft::{ComplexToReal, RealToComplex};
pub use rustfft::{Fft, FftDirection};
use rustfft::{FftNum, FftPlanner};

/// A precision in which transforms are computed. No plan scales its result.
pub trait Real: FftNum + bytemuck::Pod {
    fn plan_complex(len: usize, direction: FftDirection) -> Arc<dyn Fft<Self>>;
    fn plan_from_real(len: usize) -> Arc<dyn RealToComplex<Self>>;
    fn plan_to_real(len: usize) -> Arc<dyn ComplexToReal<Self>>;
}

macro_rules! reals {
    ($($type:ty),*) => {$(
        impl Real for $type {
            #[inline(never)]
            fn plan_complex(len: usize, direction: FftDirection) -> Arc<dyn Fft<Self>> {
                FftPlanner::new().plan_fft(len, direction)
            }

            #[inline(never)]
            fn plan_from_real(len: usize) -> Arc<dyn RealToComplex<Self>> {
                RealFftPlanner::new().plan_fft_forward(len)
            }

            #[inline(never)]
            fn plan_to_real(len: usize) -> Arc<dyn ComplexToReal<Self>> {
                RealFftPlanner::new().plan_fft_inverse(len)
            }
        }
    )*};
}

reals!(f32, f64);
