//! Signal, audio and image ops.
#![forbid(unsafe_code)]

pub mod audio;
mod color;
mod drawing;
pub mod fourier;
mod fourier_gradients;
mod latest;
mod resample;
mod resize;
mod spectra;
pub mod stft;
mod suppression;
pub mod wav;

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[
    audio::OPS,
    color::OPS,
    drawing::OPS,
    fourier::OPS,
    resize::OPS,
    resize::FILTER_OPS,
    resize::GRADIENT_OPS,
    resize::PROJECTIVE_OPS,
    suppression::OPS,
    suppression::VARIANT_OPS,
    wav::OPS,
];

/// How many rows of this many elements are worth one task of the pool.
fn rows_per_task(row_len: usize) -> usize {
    const TASK_ELEMENTS: usize = 16 << 10;
    TASK_ELEMENTS.div_ceil(row_len.max(1))
}
