//! Spectra of many frames of `f32`: the engine of `RFFT`, `AudioSpectrogram` and the fused short-time transform.

use std::sync::OnceLock;

use tenrill_fft::{Real, RealToComplex};
use tenrill_graph::prelude::*;
use tenrill_kernels::simd;
use tenrill_kernels::spectrum::{Analysis, LaneFft};

use crate::fourier::with_complex;

/// An [`Analysis`], with the plans that compute it.
pub(crate) struct Analyzer {
    pub analysis: Analysis,
    /// Each plan is made when it is first needed.
    across_lanes: OnceLock<Option<LaneFft>>,
    one_by_one: OnceLock<Arc<dyn RealToComplex<f32>>>,
}

impl Analyzer {
    pub fn new(analysis: Analysis) -> Self {
        Self { analysis, across_lanes: OnceLock::new(), one_by_one: OnceLock::new() }
    }

    /// Fills each row of `output` from the samples at the start of `frame(row)`.
    pub fn run<'a>(&self, pool: Pool, frame: &(dyn Fn(usize) -> &'a [f32] + Sync), output: &mut [f32]) {
        const TASK_SAMPLES: usize = 8 << 10;
        let (width, lanes) = (self.analysis.width(), LaneFft::lanes());
        let rows = TASK_SAMPLES.div_ceil(self.analysis.fft_len()).next_multiple_of(lanes);
        pool.chunks(output, rows * width, |task, output| {
            for (block, output) in output.chunks_mut(lanes * width).enumerate() {
                let frame = |row| frame(task * rows + block * lanes + row);
                // A block costs the same however few of its lanes are in use.
                let worthwhile = output.len() / width > lanes / 4;
                let plan = || self.across_lanes.get_or_init(|| LaneFft::new(self.analysis.fft_len())).as_ref();
                match worthwhile.then(plan).flatten() {
                    Some(fft) => self.analysis.across_lanes(fft, &frame, output),
                    None => output.chunks_mut(width).enumerate().for_each(|(row, out)| self.run_one(frame(row), out)),
                }
            }
        });
    }

    fn run_one(&self, frame: &[f32], output: &mut [f32]) {
        let (len, window) = (self.analysis.fft_len(), self.analysis.window());
        let fft = self.one_by_one.get_or_init(|| f32::plan_from_real(len));
        with_complex(2 * fft.complex_len(), fft.get_scratch_len(), |buffers, work| {
            let (samples, spectrum) = buffers.split_at_mut(fft.complex_len());
            let samples: &mut [f32] = &mut bytemuck::cast_slice_mut(samples)[..len];
            simd::widened(
                #[inline(always)]
                || samples.iter_mut().zip(frame.iter().zip(window)).for_each(|(to, (x, weight))| *to = x * weight),
            );
            samples[window.len()..].fill(0.0);
            fft.process_with_scratch(samples, spectrum, work).expect("the buffers fit the plan");
            self.analysis.finish(bytemuck::cast_slice(spectrum), samples, output);
        });
    }
}
