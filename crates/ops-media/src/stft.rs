//! The short-time Fourier transform as one op, which the compiler makes from the ops that `tf.signal.stft` emits.

use std::borrow::Cow;

use tenrill_graph::prelude::*;
use tenrill_kernels::spectrum::{Analysis, Measure};
use tenrill_ops_array::gather;

use crate::spectra::Analyzer;

/// Takes frames, as `[..., samples]`. Or it takes a signal cut into pieces, as `[..., pieces, samples]`, and a selector
/// of the pieces that make each frame, as `[frames, pieces]`: frames are then read where they lie.
pub struct Stft {
    analyzer: Arc<Analyzer>,
    /// Stands in for a constant selector.
    selection: Option<Selection>,
}

/// Frames that are each a run of consecutive pieces.
#[derive(Clone)]
struct Selection {
    firsts: Vec<usize>,
    per_frame: usize,
}

impl Selection {
    /// `None` unless each row of the selector counts up by one, and stays below `pieces`.
    fn read(selector: &Tensor, pieces: usize) -> Option<Self> {
        let per_frame = selector.dims::<2>().ok().filter(|&[_, per_frame]| per_frame > 0)?[1];
        let first = |row: &[i32]| {
            let consecutive = row.iter().zip(&row[1..]).fold(true, |all, (a, b)| all & (a.wrapping_add(1) == *b));
            usize::try_from(row[0]).ok().filter(|first| consecutive && first + per_frame <= pieces)
        };
        Some(Self { firsts: selector.values().ok()?.chunks(per_frame).map(first).collect::<Option<_>>()?, per_frame })
    }
}

impl Stft {
    pub fn new(analysis: Analysis) -> Self {
        Self { analyzer: Arc::new(Analyzer::new(analysis)), selection: None }
    }

    fn is_complex(&self) -> bool {
        self.analyzer.analysis.measure() == Measure::Complex
    }

    pub fn dtype(&self) -> DType {
        if self.is_complex() { DType::Complex64 } else { DType::F32 }
    }

    /// `selector` is the shape of that input, if there is one.
    fn shape(&self, signal: &[Dim], selector: Option<[Dim; 2]>) -> Result<Dims> {
        let analysis = &self.analyzer.analysis;
        let (mut dims, frame_len): (Dims, _) = match (signal, selector) {
            ([outer @ .., samples], None) => (outer.into(), *samples),
            ([outer @ .., _, samples], Some([frames, pieces])) => {
                (outer.iter().copied().chain([frames]).collect(), pieces * *samples)
            }
            _ => bail!("a signal of shape {signal:?} has too few dimensions"),
        };
        let window = analysis.window().len();
        ensure!(frame_len.merge(window.into()).is_some(), "frames of {frame_len:?} do not fit a window of {window}");
        dims.push((analysis.width() / if self.is_complex() { 2 } else { 1 }).into());
        Ok(dims)
    }

    fn transform(&self, pool: Pool, signal: &Tensor, selection: Option<&Selection>, shape: &[usize]) -> Result<Tensor> {
        let mut output = Tensor::allocate(self.dtype(), shape)?;
        if output.is_empty() {
            return Ok(output);
        }
        let (samples, floats) = (signal.values::<f32>()?, bytemuck::cast_slice_mut(output.bytes_mut()?));
        if let (Some(Selection { firsts, .. }), [.., pieces, piece_len]) = (selection, signal.shape()) {
            let piece = |row| row / firsts.len() * pieces + firsts[row % firsts.len()];
            self.analyzer.run(pool, &|row| &samples[piece(row) * piece_len..], floats);
        } else {
            self.analyzer.run(pool, &|row| &samples[row * self.analyzer.analysis.window().len()..], floats);
        }
        Ok(output)
    }

    fn selected_shape(&self) -> Option<[Dim; 2]> {
        self.selection.as_ref().map(|selection| [selection.firsts.len(), selection.per_frame].map(Dim::from))
    }
}

impl Op for Stft {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(signal) = inputs[0].dims() else { return Ok(facts![]) };
        let selector = inputs.get(1).map(|selector| selector.ranked()).transpose()?;
        Ok(facts![Fact::new(self.shape(signal, selector.or(self.selected_shape()))?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (mut signal, selector) = (Cow::Borrowed(&inputs[0]), inputs.iter().nth(1));
        let selector_shape = selector.map(Tensor::dims).transpose()?.map(|shape| shape.map(Dim::from));
        let shape = Dim::concrete(&self.shape(Dim::slice(signal.shape()), selector_shape.or(self.selected_shape()))?)?;
        let mut selection = None;
        if let Some(selector) = selector {
            selection = Selection::read(selector, signal.shape()[signal.rank() - 2]);
            if selection.is_none() {
                signal = Cow::Owned(gather(&signal, selector, -2, 0, host.pool())?);
            }
        }
        Ok(outputs![self.transform(host.pool(), &signal, selection.as_ref().or(self.selection.as_ref()), &shape)?])
    }

    fn prepare(&self, inputs: &[&Fact], _: &mut dyn Packer) -> Result<Option<Prepared>> {
        let read = || Selection::read(inputs.get(1)?.constant()?, inputs[0].dim(-2).size()?);
        Ok(read()
            .map(|selection| Prepared::new(Self { analyzer: self.analyzer.clone(), selection: Some(selection) }, [0])))
    }
}
