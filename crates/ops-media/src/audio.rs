//! The audio front end of speech models: spectrograms and mel-frequency cepstral coefficients.

use std::f64::consts::PI;
use std::ops::Range;

use tenrill_dense::{Epilogue, Matrix, MatrixMut, matmul};
use tenrill_graph::prelude::*;
use tenrill_kernels::spectrum::{Analysis, Bands, Measure, floored_logs};
use tenrill_kernels::{scratch, simd};

use crate::latest::Latest;
use crate::rows_per_task;
use crate::spectra::Analyzer;

pub const OPS: &[OpType] = &[
    op!(
        "AudioSpectrogram",
        "(input: float32) -> (spectrogram: float32) \
         where window_size: int; stride: int; magnitude_squared: bool = false",
        |node| AudioSpectrogram::new(node)?
    ),
    op!(
        "Mfcc",
        "(spectrogram: float32, sample_rate: int32) -> (output: float32) where upper_frequency_limit: float = 4000.0; \
         lower_frequency_limit: float = 20.0; filterbank_channel_count: int = 40; dct_coefficient_count: int = 13",
        |node| Mfcc { cepstrum: Cepstrum::new(node)?, tables: Latest::default() }
    ),
];

/// How audio of shape `[samples, channels]` is cut into frames.
#[derive(Clone, Copy)]
struct Framing {
    window: usize,
    stride: usize,
}

impl Framing {
    fn fft_len(self) -> usize {
        self.window.next_power_of_two()
    }

    fn bins(self) -> usize {
        self.fft_len() / 2 + 1
    }

    fn shape(self, [samples, channels]: [Dim; 2], width: usize) -> [Dim; 3] {
        let frames = |samples: usize| samples.checked_sub(self.window).map_or(0, |rest| rest / self.stride + 1);
        [channels, samples.size().map_or(Dim::UNKNOWN, |samples| frames(samples).into()), width.into()]
    }

    fn allocate(self, audio: &Tensor, width: usize) -> Result<Tensor> {
        Tensor::allocate(DType::F32, &Dim::concrete(&self.shape(audio.dims()?.map(Dim::from), width))?)
    }

    fn analyzer(self, measure: Measure, bands: Option<Bands>) -> Analyzer {
        let hann = |index: usize| (0.5 - 0.5 * (2.0 * PI * index as f64 / self.window as f64).cos()) as f32;
        Analyzer::new(Analysis::new(self.fft_len(), (0..self.window).map(hann).collect(), measure, bands))
    }

    /// Fills an output from [`Self::allocate`] that is not empty.
    fn analyze(self, pool: Pool, analyzer: &Analyzer, audio: &Tensor, output: &mut Tensor) -> Result<()> {
        let ([samples, channels], frames) = (audio.dims()?, output.shape()[1]);
        let mut planar = audio.clone();
        if channels > 1 {
            let interleaved = audio.values::<f32>()?;
            for (channel, plane) in planar.values_mut::<f32>()?.chunks_mut(samples).enumerate() {
                plane.iter_mut().zip(interleaved[channel..].iter().step_by(channels)).for_each(|(to, x)| *to = *x);
            }
        }
        let planar = planar.values()?;
        analyzer.run(pool, &|row| &planar[row / frames * samples + row % frames * self.stride..], output.values_mut()?);
        Ok(())
    }
}

pub struct AudioSpectrogram {
    framing: Framing,
    measure: Measure,
    analyzer: Latest<(), Analyzer>,
}

impl AudioSpectrogram {
    fn new(node: &Setup) -> Result<Self> {
        let (window, stride) = (node.get("window_size")?, node.get("stride")?);
        ensure!(window >= 2 && stride >= 1, "expected window_size >= 2 and stride >= 1, got {window} and {stride}");
        let measure = if node.get("magnitude_squared")? { Measure::Power } else { Measure::Magnitude };
        Ok(Self { framing: Framing { window, stride }, measure, analyzer: Latest::default() })
    }
}

impl Op for AudioSpectrogram {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(self.framing.shape(inputs[0].ranked()?, self.framing.bins()))])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let framing = self.framing;
        let mut output = framing.allocate(&inputs[0], framing.bins())?;
        if !output.is_empty() {
            let plan = || Ok(framing.analyzer(self.measure, None));
            framing.analyze(host.pool(), &*self.analyzer.get((), plan)?, &inputs[0], &mut output)?;
        }
        Ok(outputs![output])
    }
}

/// The attrs of [`Mfcc`].
#[derive(Clone, Copy)]
struct Cepstrum {
    lowest_hertz: f64,
    highest_hertz: f64,
    filters: usize,
    coefficients: usize,
}

/// What [`Cepstrum`] needs at one sample rate and number of bins.
struct Tables {
    /// The bins that some filter covers.
    covered: Range<usize>,
    /// The weights of the triangular filters, `[bins, filters]`.
    bank: Tensor,
    /// The cosine transform, `[filters, coefficients]`.
    cosines: Tensor,
}

impl Cepstrum {
    fn new(node: &Setup) -> Result<Self> {
        let (low, high): (f32, f32) = (node.get("lower_frequency_limit")?, node.get("upper_frequency_limit")?);
        ensure!(0.0 <= low && low < high, "the frequency limits must rise from 0 or above, got {low} and {high}");
        let (filters, coefficients) = (node.get("filterbank_channel_count")?, node.get("dct_coefficient_count")?);
        ensure!(
            (1..=filters).contains(&coefficients),
            "dct_coefficient_count is {coefficients}, which is not between 1 and filterbank_channel_count, {filters}"
        );
        Ok(Self { lowest_hertz: low.into(), highest_hertz: high.into(), filters, coefficients })
    }

    fn tables(self, bins: usize, sample_rate: i32) -> Result<Tables> {
        ensure!(bins >= 2, "a spectrogram needs at least 2 bins, got {bins}");
        ensure!(sample_rate > 0, "the sample rate must be positive, got {sample_rate}");
        let Self { filters, coefficients, .. } = self;
        let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
        let bin_hertz = 0.5 * f64::from(sample_rate) / (bins - 1) as f64;
        let end = ((self.highest_hertz / bin_hertz) as usize).min(bins - 1) + 1;
        let covered = ((1.5 + self.lowest_hertz / bin_hertz) as usize).min(end)..end;

        let mut bank = Tensor::zeros(DType::F32, &[bins, filters])?;
        let spacing = (mel(self.highest_hertz) - mel(self.lowest_hertz)) / (filters + 1) as f64;
        for (bin, row) in bank.values_mut::<f32>()?.chunks_mut(filters).enumerate().take(end).skip(covered.start) {
            // Filter `f` peaks at position `f + 1`, and falls to zero at its neighbours' peaks.
            let position = (mel(bin as f64 * bin_hertz) - mel(self.lowest_hertz)) / spacing;
            for (filter, weight) in row.iter_mut().enumerate().skip((position as usize).saturating_sub(1)).take(2) {
                *weight = (1.0 - (position - (filter + 1) as f64).abs()).max(0.0) as f32;
            }
        }

        let mut cosines = Tensor::allocate(DType::F32, &[filters, coefficients])?;
        for (index, cosine) in cosines.values_mut::<f32>()?.iter_mut().enumerate() {
            let angle = PI / filters as f64 * (index % coefficients) as f64 * ((index / coefficients) as f64 + 0.5);
            *cosine = ((2.0 / filters as f64).sqrt() * angle.cos()) as f32;
        }
        Ok(Tables { covered, bank, cosines })
    }

    /// Turns rows of the filters' energies, which it overwrites, into rows of coefficients.
    fn finish(self, cosines: &[f32], energies: &mut [f32], output: &mut [f32]) {
        const LEAST_ENERGY: f32 = 1e-12;
        floored_logs(energies, LEAST_ENERGY);
        product(energies, cosines, output, [energies.len() / self.filters, self.filters, self.coefficients]);
    }
}

fn product(left: &[f32], right: &[f32], output: &mut [f32], [rows, depth, cols]: [usize; 3]) {
    let (left, right) = (Matrix::new(left, rows, depth), Matrix::new(right, depth, cols));
    matmul(Pool::SERIAL, left, right, MatrixMut::new(output, rows, cols), &Epilogue::default());
}

fn sample_rate(tensor: &Tensor) -> Result<i32> {
    tensor.dims::<0>().and(tensor.item().copied()).context(|| "sample_rate")
}

pub struct Mfcc {
    cepstrum: Cepstrum,
    tables: Latest<(usize, i32), Tables>,
}

impl Op for Mfcc {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let [channels, frames, _] = inputs[0].ranked()?;
        Ok(facts![Fact::new([channels, frames, self.cepstrum.coefficients.into()])])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let ([channels, frames, bins], rate) = (inputs[0].dims()?, sample_rate(&inputs[1])?);
        let Cepstrum { filters, coefficients, .. } = self.cepstrum;
        let mut output = Tensor::allocate(DType::F32, &[channels, frames, coefficients])?;
        if output.is_empty() {
            return Ok(outputs![output]);
        }
        let tables = self.tables.get((bins, rate), || self.cepstrum.tables(bins, rate))?;
        let (powers, covered, cosines) = (inputs[0].values::<f32>()?, &tables.covered, tables.cosines.values()?);
        let bank = &tables.bank.values()?[covered.start * filters..];
        let task_rows = rows_per_task(bins + filters);
        host.pool().chunks(output.values_mut()?, task_rows * coefficients, |task, output| {
            let (rows, powers) = (output.len() / coefficients, &powers[task * task_rows * bins..]);
            scratch::with(rows * (covered.len() + filters), |floats| {
                let (magnitudes, energies) = floats.split_at_mut(rows * covered.len());
                simd::widened(
                    #[inline(always)]
                    || {
                        for (row, powers) in magnitudes.chunks_mut(covered.len().max(1)).zip(powers.chunks(bins)) {
                            row.iter_mut().zip(&powers[covered.clone()]).for_each(|(to, power)| *to = power.sqrt());
                        }
                    },
                );
                product(magnitudes, bank, energies, [rows, covered.len(), filters]);
                self.cepstrum.finish(cosines, energies, output);
            });
        });
        Ok(outputs![output])
    }
}

/// [`Mfcc`] of an [`AudioSpectrogram`], which is never stored. It takes the audio and the sample rate.
pub struct AudioMfcc {
    framing: Framing,
    cepstrum: Cepstrum,
    /// The filtering analyzer and the cosine transform, for a sample rate.
    tables: Latest<i32, (Analyzer, Tensor)>,
}

impl AudioMfcc {
    /// `None` unless the spectrogram is of powers, as `Mfcc` expects.
    pub fn new(spectrogram: &AudioSpectrogram, mfcc: &Mfcc) -> Option<Self> {
        let fused = Self { framing: spectrogram.framing, cepstrum: mfcc.cepstrum, tables: Latest::default() };
        (spectrogram.measure == Measure::Power).then_some(fused)
    }
}

impl Op for AudioMfcc {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(self.framing.shape(inputs[0].ranked()?, self.cepstrum.coefficients))])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (Self { framing, cepstrum, .. }, audio, rate) = (self, &inputs[0], sample_rate(&inputs[1])?);
        let mut output = framing.allocate(audio, cepstrum.coefficients)?;
        if output.is_empty() {
            return Ok(outputs![output]);
        }
        let (analyzer, cosines) = &*self.tables.get(rate, || {
            let Tables { bank, cosines, .. } = cepstrum.tables(framing.bins(), rate)?;
            Ok((framing.analyzer(Measure::Magnitude, Some(Bands::new(bank.values()?, cepstrum.filters))), cosines))
        })?;
        let mut energies = framing.allocate(audio, cepstrum.filters)?;
        framing.analyze(host.pool(), analyzer, audio, &mut energies)?;
        cepstrum.finish(cosines.values()?, energies.values_mut()?, output.values_mut()?);
        Ok(outputs![output])
    }
}
