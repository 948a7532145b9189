//! Fuses signal processing into steps that keep a block of frames in cache from samples to features.
//!
//! Around a real FFT, it takes in whichever of these are present: the framing, window and padding of
//! `tf.signal.stft` before it, and a magnitude, its square and a banded filter bank after it.

use std::sync::Arc;

use tenrill_graph::{Dim, Dims, Op};
use tenrill_kernels::spectrum::{Analysis, Bands, Measure};
use tenrill_ops::array::gather::Gather;
use tenrill_ops::array::pad::Pad;
use tenrill_ops::array::reshape::StaticReshape;
use tenrill_ops::math::{Binary, BinaryFn, ComplexPart, Unary, UnaryFn};
use tenrill_ops::media::audio::{AudioMfcc, AudioSpectrogram, Mfcc};
use tenrill_ops::media::fourier::{Fourier, Kind};
use tenrill_ops::media::stft::Stft;
use tenrill_ops::nn::Linear;
use tenrill_tensor::{DType, Result};

use crate::program::{NodeId, Program, Value};

/// A longer transform gains nothing, and its window would be a large allocation.
const MAX_FFT_LEN: usize = 1 << 16;
/// A filter bank is applied band by band if that takes this many times fewer multiply-adds than a matrix product.
const LEAST_SAVING: usize = 4;

pub fn fuse_spectra(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        fuse_mfcc(program, id).or_else(|| fuse_stft(program, id));
        Ok(())
    })
}

fn fuse_mfcc(program: &mut Program, id: NodeId) -> Option<()> {
    let (mfcc, inputs) = (program.op::<Mfcc>(id)?, program.inputs(id));
    let (spectrogram, audio) = only_for_us::<AudioSpectrogram>(program, inputs[0])?;
    let (fused, inputs) = (AudioMfcc::new(spectrogram, mfcc)?, [audio[0], inputs[1]]);
    program.set_op(id, "AudioMfcc", Arc::new(fused), &inputs);
    Some(())
}

fn fuse_stft(program: &mut Program, id: NodeId) -> Option<()> {
    program.op::<Fourier>(id).filter(|fourier| fourier.kind == Kind::FromReal && fourier.axes == 1)?;
    let (padded, spectrum) = (program.inputs(id)[0], program.output(id));
    let fft_len = last_size(program, padded).filter(|len| (1..=MAX_FFT_LEN).contains(len))?;
    let lengths = program.constant(program.inputs(id)[1])?;
    (lengths.shape() == [1] && lengths.integer() == Ok(fft_len as i64) && program.dtype(padded) == DType::F32)
        .then_some(())?;

    let windowed = before_padding(program, padded).unwrap_or(padded);
    let frame_len = last_size(program, windowed)?;
    let (frames, window) = before_window(program, windowed).unwrap_or_else(|| (windowed, vec![1.0; frame_len]));
    let inputs = before_framing(program, frames).map_or(vec![frames], Vec::from);

    let (measure, measured) = measure_of(program, spectrum);
    let filtered = filter_bank_of(program, measured).filter(|_| measure != Measure::Complex);
    (inputs[0] != padded || measured != spectrum).then_some(())?;

    let (bands, product) = filtered.map(|(bands, product, reshape)| (bands, (product, reshape))).unzip();
    let stft = Stft::new(Analysis::new(fft_len, window, measure, bands));
    let dtype = stft.dtype();
    let mut fused = program.add("Stft", stft, &inputs, dtype);
    let (replaced, reshape) = product.unwrap_or((measured, None));
    if let Some(reshape) = reshape {
        fused = program.add("Reshape", reshape, &[fused], dtype);
    }
    program.replace(replaced, fused);
    Some(())
}

fn last_size(program: &Program, value: Value) -> Option<usize> {
    program.fact(value).dim(-1).size()
}

/// The op and inputs that compute a value which has one use.
fn only_for_us<T: Op>(program: &Program, value: Value) -> Option<(&T, &[Value])> {
    program.produced_by(value).filter(|_| program.uses(value) == 1)
}

fn before_padding(program: &Program, padded: Value) -> Option<Value> {
    let (pad, inputs) = only_for_us::<Pad>(program, padded)?;
    let paddings = pad.zero_paddings(&program.facts(inputs))?;
    let only_at_the_end = paddings.as_flattened().iter().rev().skip(1).all(|&width| width == 0);
    (only_at_the_end && last_size(program, inputs[0])? > 0).then_some(inputs[0])
}

fn before_window(program: &Program, windowed: Value) -> Option<(Value, Vec<f32>)> {
    let (Binary(BinaryFn::Mul), &[a, b]) = only_for_us(program, windowed)? else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(frames, window)| {
        let (window, len) = (program.constant(window)?, last_size(program, frames)?);
        let fits = window.shape().last() == Some(&len) && window.len() == len;
        (fits && window.rank() <= program.fact(frames).rank()?).then_some((frames, window.values().ok()?.to_vec()))
    })
}

/// The pieces of a signal and the selector with which `tf.signal.frame` gathers them.
fn before_framing(program: &Program, frames: Value) -> Option<[Value; 2]> {
    let gathered = before_reshape(program, frames)?;
    let (Gather { batch_dims: 0 }, inputs) = only_for_us(program, gathered)? else { return None };
    let (facts, [pieces, selector]) = (program.facts(inputs), [inputs[0], inputs[1]]);
    let [outer @ .., _, piece_len] = facts[0].dims()? else { return None };
    let [frames_outer @ .., _, frame_len] = program.fact(frames).dims()? else { return None };
    // With the other sizes equal, so is the number of frames, which facts seldom show.
    let joins_pieces = frame_len.same(facts[1].dim(1) * *piece_len)
        && outer.len() == frames_outer.len()
        && outer.iter().zip(frames_outer).all(|(a, &b)| a.same(b));
    let along_pieces = [outer.len() as i64, -2].contains(&Gather::axis(&facts)?) && facts[1].rank() == Some(2);
    (joins_pieces && along_pieces && program.dtype(selector) == DType::I32).then_some([pieces, selector])
}

fn before_reshape(program: &Program, value: Value) -> Option<Value> {
    let id = program.producer(value).filter(|_| program.uses(value) == 1)?;
    program.any_op(id)?.only_reshapes(&program.facts(program.inputs(id))).then(|| program.inputs(id)[0])
}

/// The most that is computed from a spectrum with nothing else needing the steps on the way, and its value.
fn measure_of(program: &Program, spectrum: Value) -> (Measure, Value) {
    let is_magnitude = |&id: &NodeId| matches!(program.op(id), Some(ComplexPart::Magnitude));
    let Some(id) = program.sole_consumer(spectrum).filter(is_magnitude) else { return (Measure::Complex, spectrum) };
    let magnitude = program.output(id);
    match program.consumers(magnitude)[..] {
        [id] if program.node(id).block == program.current_block() && squares(program, id, magnitude) => {
            (Measure::Power, program.output(id))
        }
        _ => (Measure::Magnitude, magnitude),
    }
}

fn squares(program: &Program, id: NodeId, x: Value) -> bool {
    let is_two = |&value: &Value| program.constant(value).is_some_and(|y| y.rank() == 0 && y.item() == Ok(&2.0f32));
    match (program.op(id), program.inputs(id)) {
        (Some(Binary(BinaryFn::Mul)), [a, b]) => a == b,
        (Some(Binary(BinaryFn::Pow)), [base, exponent]) => *base == x && is_two(exponent),
        _ => matches!(program.op(id), Some(Unary(UnaryFn::Square))),
    }
}

/// A banded matrix that the rows of `measured` are multiplied by, the product, and what gives the filtered rows its
/// shape.
fn filter_bank_of(program: &Program, measured: Value) -> Option<(Bands, Value, Option<StaticReshape>)> {
    let mut id = program.sole_consumer(measured)?;
    let is_reshaped = program.op::<StaticReshape>(id).is_some();
    if is_reshaped {
        id = program.sole_consumer(program.output(id))?;
    }
    let linear = program.op::<Linear>(id).filter(|linear| !linear.transposed)?;
    let (rows, bank, product) = (program.inputs(id)[0], program.constant(program.inputs(id)[1])?, program.output(id));
    let [bins, filters] = bank.dims().ok().filter(|_| !bank.is_empty())?;
    let fits = [measured, rows].iter().all(|&value| last_size(program, value) == Some(bins))
        && (&linear.summed[..], &linear.added[..]) == (&[bins], &[filters]);
    let bands = Bands::new(bank.values().ok()?, filters);
    let is_valid = program.fact(rows).rank() >= Some(2) && program.fact(product).rank() == program.fact(rows).rank();
    (fits && is_valid && bands.weight_count() * LEAST_SAVING <= bank.len()).then_some(())?;
    if !is_reshaped {
        return Some((bands, product, None));
    }
    let mut filtered = Dims::from_slice(program.fact(measured).dims()?);
    *filtered.last_mut()? = Dim::from(filters);
    Some((bands, product, Some(StaticReshape::between(&filtered.into(), &program.fact(product).shape)?)))
}
