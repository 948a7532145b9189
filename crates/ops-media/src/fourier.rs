//! Fourier transforms over the last one, two or three axes.

use num_complex::Complex;
use tenrill_fft::{ComplexToReal, Fft, FftDirection, Real, RealToComplex};
use tenrill_graph::prelude::*;
use tenrill_kernels::scratch;
use tenrill_kernels::spectrum::{Analysis, Measure};

use crate::latest::Latest;
use crate::spectra::Analyzer;
use crate::{fourier_gradients, rows_per_task};

const COMPLEX: &str = "(input: Tcomplex) -> (output: Tcomplex) where Tcomplex: {complex} = complex64";
const FROM_REAL: &str = "(input: Treal, fft_length: int32) -> (output: Tcomplex) \
    where Treal: {float32, float64} = float32; Tcomplex: {complex} = complex64";
const TO_REAL: &str = "(input: Tcomplex, fft_length: int32) -> (output: Treal) \
    where Treal: {float32, float64} = float32; Tcomplex: {complex} = complex64";

pub const OPS: &[OpType] = &[
    op!("FFT", COMPLEX, |node| Fourier::new(node, Kind::Forward, 1)?).gradient(|b| fourier_gradients::forward(b, 1)),
    op!("FFT2D", COMPLEX, |node| Fourier::new(node, Kind::Forward, 2)?).gradient(|b| fourier_gradients::forward(b, 2)),
    op!("FFT3D", COMPLEX, |node| Fourier::new(node, Kind::Forward, 3)?).gradient(|b| fourier_gradients::forward(b, 3)),
    op!("IFFT", COMPLEX, |node| Fourier::new(node, Kind::Inverse, 1)?).gradient(|b| fourier_gradients::inverse(b, 1)),
    op!("IFFT2D", COMPLEX, |node| Fourier::new(node, Kind::Inverse, 2)?).gradient(|b| fourier_gradients::inverse(b, 2)),
    op!("IFFT3D", COMPLEX, |node| Fourier::new(node, Kind::Inverse, 3)?).gradient(|b| fourier_gradients::inverse(b, 3)),
    op!("RFFT", FROM_REAL, |node| Fourier::new(node, Kind::FromReal, 1)?)
        .gradient(|b| fourier_gradients::from_real(b, 1)),
    op!("RFFT2D", FROM_REAL, |node| Fourier::new(node, Kind::FromReal, 2)?)
        .gradient(|b| fourier_gradients::from_real(b, 2)),
    op!("RFFT3D", FROM_REAL, |node| Fourier::new(node, Kind::FromReal, 3)?)
        .gradient(|b| fourier_gradients::from_real(b, 3)),
    op!("IRFFT", TO_REAL, |node| Fourier::new(node, Kind::ToReal, 1)?).gradient(|b| fourier_gradients::to_real(b, 1)),
    op!("IRFFT2D", TO_REAL, |node| Fourier::new(node, Kind::ToReal, 2)?).gradient(|b| fourier_gradients::to_real(b, 2)),
    op!("IRFFT3D", TO_REAL, |node| Fourier::new(node, Kind::ToReal, 3)?).gradient(|b| fourier_gradients::to_real(b, 3)),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Forward,
    Inverse,
    FromReal,
    ToReal,
}

pub struct Fourier {
    pub kind: Kind,
    /// How many of the last axes are transformed.
    pub axes: usize,
    output: DType,
    plans: Latest<Shape, Box<dyn Transform>>,
}

impl Fourier {
    fn new(node: &Setup, kind: Kind, axes: usize) -> Result<Self> {
        let complex: DType = node.get("Tcomplex")?;
        let part = if complex == DType::Complex64 { DType::F32 } else { DType::F64 };
        let real = node.get_or("Treal", part)?;
        ensure!(real == part, "{real} and {complex} differ in precision");
        Ok(Self { kind, axes, output: if kind == Kind::ToReal { real } else { complex }, plans: Latest::default() })
    }

    fn takes_lengths(&self) -> bool {
        matches!(self.kind, Kind::FromReal | Kind::ToReal)
    }

    fn first_axis(&self, input: &[Dim]) -> Result<usize> {
        let too_few = || error!("expected at least rank {}, got shape {input:?}", self.axes);
        input.len().checked_sub(self.axes).ok_or_else(too_few)
    }

    /// The shapes of the part of the input that is read, and of the output.
    fn shapes(&self, input: &[Dim], lengths: &[Dim]) -> Result<(Dims, Dims)> {
        ensure!(
            lengths.len() == self.axes && lengths.iter().all(|len| len.value().is_none_or(|len| len >= 0)),
            "fft_length must be {} sizes, got {lengths:?}",
            self.axes
        );
        let signal: Dims = input[..self.first_axis(input)?].iter().chain(lengths).copied().collect();
        let mut spectrum = signal.clone();
        if let Some(bins) = spectrum.last_mut().filter(|len| self.takes_lengths() && **len != Dim::ZERO) {
            *bins = bins.combine(Dim::new(2), i64::checked_div) + Dim::ONE;
        }
        Ok(if self.kind == Kind::ToReal { (spectrum, signal) } else { (signal, spectrum) })
    }
}

impl Op for Fourier {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(dims) = inputs[0].dims() else { return Ok(facts![]) };
        let lengths = match inputs.get(1) {
            Some(lengths) => lengths.elements().unwrap_or_else(|| smallvec![Dim::UNKNOWN; self.axes]),
            None => dims[self.first_axis(dims)?..].into(),
        };
        Ok(facts![Fact::new(self.shapes(dims, &lengths)?.1)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let input = inputs.take(0);
        let dims = Dim::slice(input.shape());
        let lengths: Dims = if self.takes_lengths() {
            inputs[1].dims::<1>().context(|| "fft_length")?;
            inputs[1].integers()?.into_iter().map(Dim::new).collect()
        } else {
            dims[self.first_axis(dims)?..].into()
        };
        let (read, output) = self.shapes(dims, &lengths)?;
        let (read, output) = (Dim::concrete(&read)?, Dim::concrete(&output)?);
        ensure!(
            input.shape().iter().zip(&read).all(|(&has, &needs)| has == 0 || has >= needs),
            "fft_length {lengths:?} needs an input of at least {read:?}, got {dims:?}"
        );
        if input.is_empty() || output.contains(&0) {
            return Ok(outputs![Tensor::zeros(self.output, &output)?]);
        }
        let lengths = Dim::concrete(&lengths)?;
        let plan = self.plans.get(lengths.clone(), || match self.output {
            DType::F32 | DType::Complex64 => Ok(Box::new(Plan::<f32>::new(self.kind, &lengths))),
            _ => Ok(Box::new(Plan::<f64>::new(self.kind, &lengths))),
        })?;
        Ok(outputs![plan.apply(host.pool(), crop(input, &read)?, self.output, &output)?])
    }
}

/// The first `shape` elements along each axis.
fn crop(tensor: Tensor, shape: &[usize]) -> Result<Tensor> {
    fn copy(from: &[u8], from_shape: &[usize], to: &mut [u8], to_shape: &[usize]) {
        if from_shape[1..] == to_shape[1..] {
            return to.copy_from_slice(&from[..to.len()]);
        }
        let (from_len, to_len) = (from.len() / from_shape[0], to.len() / to_shape[0]);
        for (from, to) in from.chunks(from_len).zip(to.chunks_mut(to_len)) {
            copy(from, &from_shape[1..], to, &to_shape[1..]);
        }
    }
    if tensor.shape() == shape {
        return Ok(tensor);
    }
    let mut cropped = Tensor::allocate(tensor.dtype(), shape)?;
    copy(tensor.bytes()?, tensor.shape(), cropped.bytes_mut()?, shape);
    Ok(cropped)
}

/// A [`Plan`] of either precision.
trait Transform: Send + Sync {
    fn apply(&self, pool: Pool, input: Tensor, dtype: DType, shape: &[usize]) -> Result<Tensor>;
}

struct Plan<T> {
    /// The complex transforms, of consecutive axes.
    axes: Vec<Arc<dyn Fft<T>>>,
    last: LastAxis<T>,
    /// What an inverse transform is scaled by.
    scale: T,
}

enum LastAxis<T> {
    /// The last of the complex transforms.
    Complex(FftDirection),
    FromFloat32(Box<Analyzer>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

impl<T: Real + Element> Plan<T> {
    fn new(kind: Kind, lengths: &[usize]) -> Self {
        let forward = matches!(kind, Kind::Forward | Kind::FromReal);
        let direction = if forward { FftDirection::Forward } else { FftDirection::Inverse };
        let (outer, len) = (&lengths[..lengths.len() - 1], lengths[lengths.len() - 1]);
        let (complex, last) = match kind {
            Kind::Forward | Kind::Inverse => (lengths, LastAxis::Complex(direction)),
            Kind::FromReal if T::DTYPE == DType::F32 => {
                let analysis = Analysis::new(len, vec![1.0; len], Measure::Complex, None);
                (outer, LastAxis::FromFloat32(Box::new(Analyzer::new(analysis))))
            }
            Kind::FromReal => (outer, LastAxis::FromReal(T::plan_from_real(len))),
            Kind::ToReal => (outer, LastAxis::ToReal(T::plan_to_real(len))),
        };
        let count = T::from_usize(lengths.iter().product()).expect("a size is a float");
        let axes = complex.iter().map(|&len| T::plan_complex(len, direction)).collect();
        Self { axes, last, scale: T::one() / count }
    }

    /// Applies the complex transforms in place. The elements of the last one's axis are `stride` apart.
    fn along_axes(&self, pool: Pool, values: &mut [Complex<T>], mut stride: usize) {
        for fft in self.axes.iter().rev() {
            let block_len = fft.len() * stride;
            pool.chunks(values, block_len * rows_per_task(block_len), |_, blocks| {
                with_complex(fft.len(), fft.get_inplace_scratch_len(), |column, work| {
                    if stride == 1 {
                        return fft.process_with_scratch(blocks, work);
                    }
                    for block in blocks.chunks_mut(block_len) {
                        for first in 0..stride {
                            column.iter_mut().zip(block[first..].iter().step_by(stride)).for_each(|(to, x)| *to = *x);
                            fft.process_with_scratch(column, work);
                            block[first..].iter_mut().step_by(stride).zip(&*column).for_each(|(to, x)| *to = *x);
                        }
                    }
                });
            });
            stride = block_len;
        }
    }

    fn real_rows(&self, pool: Pool, fft: &dyn ComplexToReal<T>, spectra: &[Complex<T>], signals: &mut [T]) {
        let (len, bins, rows) = (fft.len(), fft.complex_len(), rows_per_task(fft.len()));
        pool.chunks(signals, rows * len, |task, signals| {
            with_complex(bins, fft.get_scratch_len(), |copy: &mut [Complex<T>], work| {
                for (signal, spectrum) in signals.chunks_mut(len).zip(spectra[task * rows * bins..].chunks(bins)) {
                    copy.iter_mut().zip(spectrum).for_each(|(to, x)| *to = x.scale(self.scale));
                    // No real signal has an imaginary part at frequency zero or at half the sample rate.
                    copy[0].im = T::zero();
                    copy[if len.is_multiple_of(2) { bins - 1 } else { 0 }].im = T::zero();
                    fft.process_with_scratch(copy, signal, work).expect("the buffers fit the plan");
                }
            });
        });
    }
}

fn complex_rows<T: Real>(pool: Pool, fft: &dyn RealToComplex<T>, signals: &[T], spectra: &mut [Complex<T>]) {
    let (len, bins, rows) = (fft.len(), fft.complex_len(), rows_per_task(fft.len()));
    pool.chunks(spectra, rows * bins, |task, spectra| {
        with_complex(bins, fft.get_scratch_len(), |copy, work| {
            let copy = &mut bytemuck::cast_slice_mut(copy)[..len];
            for (spectrum, signal) in spectra.chunks_mut(bins).zip(signals[task * rows * len..].chunks(len)) {
                copy.copy_from_slice(signal);
                fft.process_with_scratch(copy, spectrum, work).expect("the buffers fit the plan");
            }
        });
    });
}

impl<T: Real + Element> Transform for Plan<T>
where
    Complex<T>: Element,
{
    fn apply(&self, pool: Pool, mut input: Tensor, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let (input_row, output_row) = (input.shape()[input.rank() - 1], shape[shape.len() - 1]);
        let allocate = || Tensor::allocate(dtype, shape);
        let mut spectra;
        match &self.last {
            LastAxis::Complex(direction) => {
                let values = input.values_mut()?;
                self.along_axes(pool, values, 1);
                if *direction == FftDirection::Inverse {
                    values.iter_mut().for_each(|value| *value = value.scale(self.scale));
                }
                return Ok(input);
            }
            LastAxis::ToReal(fft) => {
                if !self.axes.is_empty() {
                    self.along_axes(pool, input.values_mut()?, input_row);
                }
                let mut signals = allocate()?;
                self.real_rows(pool, &**fft, input.values()?, signals.values_mut()?);
                return Ok(signals);
            }
            LastAxis::FromFloat32(analyzer) => {
                spectra = allocate()?;
                let signals = input.values()?;
                let parts = bytemuck::cast_slice_mut(spectra.values_mut::<Complex32>()?);
                analyzer.run(pool, &|row| &signals[row * input_row..], parts);
            }
            LastAxis::FromReal(fft) => {
                spectra = allocate()?;
                complex_rows(pool, &**fft, input.values()?, spectra.values_mut()?);
            }
        }
        self.along_axes(pool, spectra.values_mut()?, output_row);
        Ok(spectra)
    }
}

/// Lends two temporary buffers of these lengths.
pub(crate) fn with_complex<T: Real>(a: usize, b: usize, body: impl FnOnce(&mut [Complex<T>], &mut [Complex<T>])) {
    scratch::with((a + b) * size_of::<Complex<T>>() / size_of::<f32>(), |floats| {
        let (a, b) = bytemuck::cast_slice_mut(floats).split_at_mut(a);
        body(a, b);
    });
}
