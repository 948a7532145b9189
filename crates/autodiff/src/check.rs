//! Holding gradients against central differences.

use tenrill_graph::array::{Array, Trace, constant};
use tenrill_tensor::{Complex64, DType, Result, ResultExt, Tensor, bail, ensure};

use crate::{Accumulator, Differentiable, Tape};

/// The step of a central difference, as a part of the value.
const STEP: f64 = 1e-4;
/// A value nearer to zero steps as one of this size does, or rounding would swamp the difference.
const SMALLEST_SCALE: f64 = 1e-2;

/// A way to come by derivatives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A tape over eager ops.
    Eager,
    /// A tape within a traced function.
    Traced,
    /// A tape over the call of a traced function.
    Called,
    /// An accumulator over eager ops.
    Forward,
}

/// Checks the derivatives of a closure by its float64 and complex128 inputs. Other inputs stay as they are.
#[derive(Clone, Debug)]
pub struct GradientCheck {
    pub modes: Vec<Mode>,
    /// The error that is allowed, as a part of the derivative if that is larger than 1.
    pub tolerance: f64,
}

impl Default for GradientCheck {
    fn default() -> Self {
        Self { modes: vec![Mode::Eager, Mode::Traced, Mode::Called, Mode::Forward], tolerance: 1e-5 }
    }
}

impl GradientCheck {
    /// The error says in which mode, and for which element of which input, the two differ.
    pub fn run(&self, inputs: &[Tensor], mut body: impl FnMut(&[Array]) -> Result<Vec<Array>>) -> Result<()> {
        self.compare(inputs, &mut body)
    }

    fn compare(&self, inputs: &[Tensor], body: Differentiable) -> Result<()> {
        let arrays = constants(inputs)?;
        // Equal weights would hide a mix-up of outputs, and the whole gradient of a softmax.
        let outputs = body(&arrays)?.into_iter().enumerate().filter(|(_, output)| is_double(output.dtype()));
        let weights = outputs.map(|(index, output)| Ok((index, uneven(&output.tensor()?, index)?)));
        let weights = weights.collect::<Result<Vec<_>>>()?;
        let loss: Differentiable = &mut |inputs| {
            let outputs = body(inputs)?;
            weights.iter().map(|(index, weight)| &outputs[*index] * weight).collect()
        };
        let expected = numerical_gradients(inputs, &mut *loss)?;
        for &mode in &self.modes {
            let checked = match mode {
                Mode::Forward => self.compare_tangent(&arrays, &expected, loss),
                _ => gradients(mode, &arrays, loss).and_then(|actual| self.compare_gradients(&actual, &expected)),
            };
            checked.context(|| format!("in mode {mode:?}"))?;
        }
        Ok(())
    }

    fn compare_gradients(&self, actual: &[Array], expected: &[Option<Tensor>]) -> Result<()> {
        let expected = expected.iter().enumerate().filter_map(|(index, tensor)| Some((index, tensor.as_ref()?)));
        for (actual, (input, expected)) in actual.iter().zip(expected) {
            let actual = actual.tensor()?;
            let (shape, own) = (expected.shape(), actual.shape());
            ensure!(shape == own, "input {input} has shape {shape:?}, but its gradient has {own:?}");
            for (index, (actual, expected)) in parts(&actual)?.into_iter().zip(parts(expected)?).enumerate() {
                self.agree(actual, expected).context(|| format!("the gradient of input {input}, at {index}"))?;
            }
        }
        Ok(())
    }

    fn compare_tangent(&self, inputs: &[Array], gradients: &[Option<Tensor>], loss: Differentiable) -> Result<()> {
        let (accumulator, mut expected) = (Accumulator::new(), 0.0);
        for (index, (input, gradient)) in inputs.iter().zip(gradients).enumerate() {
            let Some(gradient) = gradient else { continue };
            let direction = uneven(gradient, index)?;
            expected += parts(gradient)?.iter().zip(parts(&direction)?).map(|(a, b)| a * b).sum::<f64>();
            accumulator.watch(input, &constant(direction)?)?;
        }
        let outputs = accumulator.record(|| loss(inputs))?;
        let tangents = outputs.iter().filter_map(|output| accumulator.tangent(output).transpose());
        self.agree(total(&tangents.collect::<Result<Vec<_>>>()?)?, expected).context(|| "the tangent")
    }

    fn agree(&self, actual: f64, expected: f64) -> Result<()> {
        let is_near = (actual - expected).abs() <= self.tolerance * expected.abs().max(1.0);
        ensure!(is_near, "got {actual}, but differences give {expected}");
        Ok(())
    }
}

/// The gradient of the sum of all outputs, by central differences, for each float64 or complex128 input.
pub fn numerical_gradients(
    inputs: &[Tensor],
    mut body: impl FnMut(&[Array]) -> Result<Vec<Array>>,
) -> Result<Vec<Option<Tensor>>> {
    ensure!(inputs.iter().any(|input| is_double(input.dtype())), "differences need a float64 or complex128 input");
    let mut arrays = constants(inputs)?;
    let gradient = |(index, input): (usize, &Tensor)| {
        if !is_double(input.dtype()) {
            return Ok(None);
        }
        let (mut values, mut slopes) = (parts(input)?, Vec::new());
        for place in 0..values.len() {
            let value = values[place];
            let step = STEP * value.abs().max(SMALLEST_SCALE);
            let mut at = |moved| {
                values[place] = moved;
                arrays[index] = constant(from_parts(input, &values)?)?;
                total(&body(&arrays)?)
            };
            slopes.push((at(value + step)? - at(value - step)?) / (2.0 * step));
            values[place] = value;
        }
        arrays[index] = constant(input)?;
        from_parts(input, &slopes).map(Some)
    };
    inputs.iter().enumerate().map(gradient).collect()
}

fn gradients(mode: Mode, inputs: &[Array], loss: Differentiable) -> Result<Vec<Array>> {
    let parameters: Vec<_> = inputs.iter().map(|input| (input.dtype(), input.shape())).collect();
    match mode {
        Mode::Traced => {
            Ok(Trace::new("check", &parameters, &mut |inputs| taped(&inputs, loss))?.call(inputs)?.to_vec())
        }
        Mode::Called => {
            let function = Trace::new("check", &parameters, &mut |inputs| loss(&inputs))?;
            taped(inputs, &mut |inputs| Ok(function.call(inputs)?.to_vec()))
        }
        _ => taped(inputs, loss),
    }
}

fn taped(inputs: &[Array], loss: Differentiable) -> Result<Vec<Array>> {
    let (tape, sources): (_, Vec<_>) = (Tape::new(), inputs.iter().filter(|input| is_double(input.dtype())).collect());
    sources.iter().for_each(|source| tape.watch(source));
    let gradients = tape.gradient_with(tape.record(|| loss(inputs))?, &[], &sources)?.into_iter().zip(sources);
    gradients.map(|(gradient, source)| gradient.map_or_else(|| source.zeros_like(), |some| some.dense())).collect()
}

fn is_double(dtype: DType) -> bool {
    matches!(dtype, DType::F64 | DType::Complex128)
}

fn constants(tensors: &[Tensor]) -> Result<Vec<Array>> {
    tensors.iter().map(constant).collect()
}

/// The real part of the sum of all elements.
fn total(arrays: &[Array]) -> Result<f64> {
    let stride = |array: &Array| if array.dtype().is_complex() { 2 } else { 1 };
    arrays.iter().map(|array| Ok(parts(&array.tensor()?)?.into_iter().step_by(stride(array)).sum::<f64>())).sum()
}

/// The elements, with a complex one as its two parts.
fn parts(tensor: &Tensor) -> Result<Vec<f64>> {
    match tensor.dtype() {
        DType::F64 => Ok(tensor.values()?.to_vec()),
        DType::Complex128 => Ok(tensor.values::<Complex64>()?.iter().flat_map(|value| [value.re, value.im]).collect()),
        other => bail!("differences need float64 or complex128, got {other}"),
    }
}

fn from_parts(like: &Tensor, parts: &[f64]) -> Result<Tensor> {
    match like.dtype() {
        DType::F64 => Tensor::new(like.shape(), parts),
        _ => Tensor::new(like.shape(), &parts.chunks(2).map(|z| Complex64::new(z[0], z[1])).collect::<Vec<_>>()),
    }
}

/// Values from 0.5 to 1.5 that do not repeat.
fn uneven(like: &Tensor, start: usize) -> Result<Tensor> {
    let value = |index: usize| 0.5 + ((index + 7 * start + 1) as f64 * std::f64::consts::SQRT_2).fract();
    from_parts(like, &(0..parts(like)?.len()).map(value).collect::<Vec<_>>())
}
