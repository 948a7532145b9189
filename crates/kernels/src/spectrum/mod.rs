//! Spectra of frames of a signal, with one frame in each lane of a vector.
//!
//! Lanes never mix, so the transform needs no shuffle: frames are transposed on the way in, results on the way out.

// Butterflies and tiles are small arrays indexed by constants, which the compiler unrolls.
#![allow(clippy::needless_range_loop)]

mod bands;
mod fft;
mod transpose;

pub use bands::Bands;
pub use fft::LaneFft;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use transpose::{MAX_LANES, lanes, transpose};

use crate::simd::{self, Span};
use crate::{math, scratch};

/// What is kept of each frequency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The real and the imaginary part.
    Complex,
    Magnitude,
    /// The square of the magnitude.
    Power,
}

/// What is done to a frame: it is multiplied by a window, padded with zeros, transformed, measured and perhaps filtered.
pub struct Analysis {
    fft_len: usize,
    window: Vec<f32>,
    measure: Measure,
    bands: Option<Bands>,
}

impl Analysis {
    /// Panics if the window is longer than the transform, or the bands do not fit its measured bins.
    pub fn new(fft_len: usize, window: Vec<f32>, measure: Measure, bands: Option<Bands>) -> Self {
        assert!((1..=fft_len).contains(&window.len()));
        assert!(bands.as_ref().is_none_or(|bands| measure != Measure::Complex && bands.bins() == fft_len / 2 + 1));
        Self { fft_len, window, measure, bands }
    }

    pub fn fft_len(&self) -> usize {
        self.fft_len
    }

    pub fn measure(&self) -> Measure {
        self.measure
    }

    pub fn window(&self) -> &[f32] {
        &self.window
    }

    /// The floats in one frame's result.
    pub fn width(&self) -> usize {
        let parts = if self.measure == Measure::Complex { 2 } else { 1 };
        self.bands.as_ref().map_or(parts * (self.fft_len / 2 + 1), Bands::count)
    }

    /// Measures and filters one spectrum that was computed elsewhere. `work` has a float for each bin.
    pub fn finish(&self, spectrum: &[[f32; 2]], work: &mut [f32], output: &mut [f32]) {
        if self.measure == Measure::Complex {
            return output.copy_from_slice(spectrum.as_flattened());
        }
        let measures = if self.bands.is_some() { &mut *work } else { &mut *output };
        simd::widened(
            #[inline(always)]
            || {
                for (measure, [re, im]) in measures.iter_mut().zip(spectrum) {
                    let power = re * re + im * im;
                    *measure = if self.measure == Measure::Power { power } else { power.sqrt() };
                }
            },
        );
        for ((first, weights), sum) in self.bands.iter().flat_map(Bands::iter).zip(output) {
            *sum = weights.iter().zip(&work[first..]).map(|(weight, measure)| weight * measure).sum();
        }
    }

    /// Fills each row of `output`, of which there are 1 to [`LaneFft::lanes`], from the start of `frame(row)`.
    pub fn across_lanes<'a>(&self, fft: &LaneFft, frame: &dyn Fn(usize) -> &'a [f32], output: &mut [f32]) {
        let (lanes, rows) = (LaneFft::lanes(), output.len() / self.width());
        assert!(fft.len() == self.fft_len && (1..=lanes).contains(&rows));
        let frames = std::array::from_fn(|lane| &frame(lane.min(rows - 1))[..self.window.len()]);
        // Loading may write a tile beyond the window, and the last bin needs a place.
        let transform_len = self.fft_len + MAX_LANES;
        scratch::with((transform_len + self.bands.as_ref().map_or(0, Bands::count)) * lanes, |work| {
            simd::dispatch(Block { analysis: self, fft, frames, work, transform_len, output });
        });
    }
}

struct Block<'a> {
    analysis: &'a Analysis,
    fft: &'a LaneFft,
    /// Each is as long as the window.
    frames: [&'a [f32]; MAX_LANES],
    work: &'a mut [f32],
    transform_len: usize,
    output: &'a mut [f32],
}

impl SimdOp for Block<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { analysis, fft, frames, work, transform_len, output } = self;
        // SAFETY: a vector of floats is valid with any bits. Scratch memory is aligned for it, so none is skipped.
        let (_, work, _) = unsafe { work.align_to_mut::<I::F32>() };
        let (values, sums) = work.split_at_mut(transform_len);
        load(isa, &frames, &analysis.window, values);
        values[analysis.window.len()..].fill(isa.f32().zero());
        let points = values.as_chunks_mut().0;
        fft.transform(isa, points);
        fft.separate(isa, points, analysis.measure);

        let (places, width, ops) = (fft.places(), analysis.width(), isa.f32());
        let Some(bands) = &analysis.bands else {
            let shift = usize::from(analysis.measure == Measure::Complex);
            return store(isa, output, width, |column| points[places[column >> shift] as usize][column & shift]);
        };
        for ((first, weights), sum) in bands.iter().zip(&mut *sums) {
            let mut total = ops.zero();
            for (&weight, &place) in weights.iter().zip(&places[first..]) {
                total = ops.mul_add(ops.splat(weight), points[place as usize][0], total);
            }
            *sum = total;
        }
        store(isa, output, width, |column| sums[column]);
    }
}

/// Puts sample `i` of every frame, windowed and halved as [`LaneFft::separate`] needs, in `samples[i]`.
#[inline(always)]
fn load<I: Isa>(isa: I, frames: &[&[f32]; MAX_LANES], window: &[f32], samples: &mut [I::F32]) {
    let (ops, lanes) = (isa.f32(), lanes::<I>());
    assert!(frames.iter().all(|frame| frame.len() == window.len()));
    Span::new(isa, window.len()).for_each(
        #[inline(always)]
        |part| {
            let (weights, mut tile) = (ops.mul(part.load(window), ops.splat(0.5)), [ops.zero(); MAX_LANES]);
            for lane in 0..lanes {
                // SAFETY: the frame is as long as the span.
                tile[lane] = ops.mul(unsafe { part.read(frames[lane].as_ptr().add(part.index)) }, weights);
            }
            transpose(isa, &mut tile);
            samples[part.index..][..lanes].iter_mut().zip(&tile).for_each(|(to, &sample)| *to = sample);
        },
    );
}

/// Writes lane `row` of `column(i)` to `output[row * width + i]`.
#[inline(always)]
fn store<I: Isa>(isa: I, output: &mut [f32], width: usize, column: impl Fn(usize) -> I::F32) {
    let (lanes, rows) = (lanes::<I>(), output.len() / width);
    Span::new(isa, width).for_each(
        #[inline(always)]
        |part| {
            let mut tile = [isa.f32().zero(); MAX_LANES];
            for lane in 0..lanes {
                tile[lane] = column((part.index + lane).min(width - 1));
            }
            transpose(isa, &mut tile);
            for row in 0..lanes {
                if row < rows {
                    // SAFETY: the row is in `output`, and as long as the span.
                    unsafe { part.write(tile[row], output.as_mut_ptr().add(row * width + part.index)) };
                }
            }
        },
    );
}

/// Replaces each value by the logarithm of it or of `floor`, whichever is larger.
pub fn floored_logs(values: &mut [f32], floor: f32) {
    struct Logs<'a>(&'a mut [f32], f32);
    impl SimdOp for Logs<'_> {
        type Output = ();

        #[inline(always)]
        fn eval<I: Isa>(self, isa: I) {
            let floor = isa.f32().splat(self.1);
            simd::map_in_place(
                isa,
                self.0,
                #[inline(always)]
                |x| math::log(isa, math::at_least(isa, x, floor)),
            );
        }
    }
    simd::dispatch(Logs(values, floor));
}
