//! What a call, a conditional or a loop is split into.

use tenrill_graph::array::{Array, Arrays, Backward, Call, Gradient, Gradients, Slices, Trace, constant, constant_of};
use tenrill_graph::{Fact, call};
use tenrill_tensor::{DType, Result, error};

use super::{Parameter, call_function};
use crate::sum::Sum;

/// Which gradient is wanted.
#[derive(Clone, PartialEq)]
pub struct Ask {
    pub inputs: Vec<Parameter>,
    /// For each input.
    pub needed: Vec<bool>,
    /// For each output, whether it may have a gradient.
    pub seeded: Vec<bool>,
}

impl Ask {
    /// Of the inputs it takes only the shapes, so the answer serves for other values.
    pub fn new(inputs: &[Array], needed: &[bool], seeded: Vec<bool>) -> Self {
        let parameter = |input: &Array| match input.dtype() {
            dtype @ (DType::Resource | DType::Variant) => (dtype, without_value(&input.fact())),
            dtype => (dtype, Fact::new(input.shape())),
        };
        Self { inputs: inputs.iter().map(parameter).collect(), needed: needed.to_vec(), seeded }
    }

    pub fn with_ranks(&self) -> Self {
        self.with_facts(|fact| fact.rank().filter(|&rank| rank > 0).map_or_else(|| fact.clone(), Fact::of_rank))
    }

    pub fn with_no_shapes(&self) -> Self {
        self.with_facts(|fact| if fact.held().dims().is_some() { fact.clone() } else { Fact::UNKNOWN })
    }

    fn with_facts(&self, change: fn(&Fact) -> Fact) -> Self {
        Self { inputs: self.inputs.iter().map(|(dtype, fact)| (*dtype, change(fact))).collect(), ..self.clone() }
    }
}

pub fn without_value(fact: &Fact) -> Fact {
    if fact.held().dims().is_some() { Fact::holding(fact.held()) } else { fact.like() }
}

/// A forward function that also gives some of what it computed, and a backward function that takes that.
pub struct Pair {
    /// From the inputs to the outputs, and then what is saved.
    pub forward: Trace,
    /// From the gradients of the outputs that are `seeded` and then what is `kept`, to gradients in `forms`.
    pub backward: Trace,
    pub seeded: Vec<bool>,
    pub kept: Vec<Kept>,
    /// For each input.
    pub forms: Vec<Form>,
    /// For each output, the input that it is. Its gradient goes there without the backward function, so a handle's need
    /// not be known in advance.
    pub passed: Vec<Option<usize>>,
}

/// A place among the forward function's inputs or results.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kept {
    Input(usize),
    Output(usize),
}

impl Kept {
    pub fn of(self, inputs: &[Array], outputs: &[Array]) -> Array {
        match self {
            Self::Input(index) => inputs[index].clone(),
            Self::Output(index) => outputs[index].clone(),
        }
    }

    pub fn parameter(self, inputs: &[Parameter], forward: &Trace) -> Parameter {
        match self {
            Self::Input(index) => inputs[index].clone(),
            Self::Output(index) => (forward.dtypes[index], Fact::new(forward.shapes[index].clone())),
        }
    }
}

/// The places where a mask is true.
pub fn chosen(mask: &[bool]) -> impl Iterator<Item = usize> + Clone {
    (0..mask.len()).filter(|&index| mask[index])
}

/// The parameters of a backward function.
pub fn backward_parameters(inputs: &[Parameter], forward: &Trace, seeded: &[bool], kept: &[Kept]) -> Vec<Parameter> {
    let places = chosen(seeded).map(Kept::Output).chain(kept.iter().copied());
    places.map(|place| place.parameter(inputs, forward)).collect()
}

impl Pair {
    pub fn saves(&self) -> bool {
        self.forward.dtypes.len() > self.seeded.len()
    }

    /// Applies the forward function in place of a call.
    pub fn forward_like(&self, call: &Call) -> Result<Arrays> {
        let forward = call_function(self.forward.register()?, &call.inputs)?;
        let forward = call.device.iter().fold(forward, |forward, device| forward.device(device));
        call.name.iter().fold(forward, |forward, name| forward.name(name)).all()
    }

    /// Applies the backward function. `seed` gives the gradient of an output.
    pub fn backward(&self, seed: impl Fn(usize) -> Result<Array>, kept: Vec<Array>) -> Result<Gradients> {
        if self.backward.dtypes.is_empty() {
            return Ok(self.forms.iter().map(|_| None).collect());
        }
        let arguments = chosen(&self.seeded).map(seed).chain(kept.into_iter().map(Ok)).collect::<Result<Vec<_>>>()?;
        let mut results = self.backward.call(&arguments)?.into_iter();
        Ok(self.forms.iter().map(|form| form.take(&mut results)).collect())
    }

    /// The rule, for which the outputs end with what was saved.
    pub fn gradients(&self, b: &Backward) -> Result<Gradients> {
        let mut gradients: Gradients = match chosen(&self.seeded).any(|output| b.output_gradients[output].is_some()) {
            true => {
                self.backward(|index| b.grad_of(index), self.kept.iter().map(|k| k.of(b.inputs, b.outputs)).collect())?
            }
            false => self.forms.iter().map(|_| None).collect(),
        };
        for (output, passed) in self.passed.iter().enumerate() {
            match (b.passed(output), *passed) {
                (Some(gradient), Some(input)) => {
                    gradients[input] = Sum::of(gradients[input].take().into_iter().chain([gradient]))?
                }
                (Some(_), None) if b.output(output).dtype() == DType::Resource => {
                    return Err(error!(Unimplemented, "output {output} is a handle, and not always the same input"));
                }
                _ => {}
            }
        }
        Ok(gradients)
    }
}

/// How a gradient passes through a function's results. A later form can stand for an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    None,
    Sparse(DType),
    Dense(DType),
}

impl Form {
    pub fn of(gradient: Option<&Gradient>) -> Self {
        match gradient {
            None => Self::None,
            Some(Gradient::Slices(slices)) => Self::Sparse(slices.values.dtype()),
            Some(Gradient::Dense(array)) => Self::Dense(array.dtype()),
        }
    }

    pub fn either(self, other: Self) -> Self {
        if matches!((self, other), (Self::Dense(_), _) | (_, Self::None)) { self } else { other }
    }

    /// Appends the arrays of a gradient in this form.
    pub fn put(self, gradient: Option<Gradient>, arrays: &mut Vec<Array>) -> Result<()> {
        match (self, gradient) {
            (Self::Sparse(_), Some(Gradient::Slices(Slices { values, indices, dense_shape }))) => {
                arrays.extend([values, indices.cast(DType::I64)?, dense_shape.cast(DType::I32)?]);
            }
            (_, gradient) => arrays.extend(gradient.map(|gradient| gradient.dense()).transpose()?),
        }
        Ok(())
    }

    pub fn take(self, arrays: &mut impl Iterator<Item = Array>) -> Option<Gradient> {
        Some(match self {
            Self::None => return None,
            Self::Dense(_) => Gradient::Dense(arrays.next()?),
            Self::Sparse(_) => Gradient::Slices(Slices {
                values: arrays.next()?,
                indices: arrays.next()?,
                dense_shape: arrays.next()?,
            }),
        })
    }

    /// A gradient of zero for an array or a variable.
    pub fn zero(self, like: &Array) -> Result<Option<Gradient>> {
        Ok(match self {
            Self::None => None,
            Self::Dense(dtype) => Some(Gradient::Dense(zero_gradient(like, dtype)?)),
            Self::Sparse(dtype) => {
                let dense_shape = value_shape(like)?;
                let no_rows = Array::concat([constant([0])?, dense_shape.slice([1], [-1])?], 0);
                let values = call!("Fill", no_rows, constant_of(dtype, 0)).output()?;
                Some(Gradient::Slices(Slices { values, indices: constant([0i64; 0])?, dense_shape }))
            }
        })
    }
}

/// Zeros like an array, or like the variable of this dtype that it is the handle of.
pub fn zero_gradient(like: &Array, dtype: DType) -> Result<Array> {
    match like.dtype() {
        DType::Resource => call!("Fill", value_shape(like), constant_of(dtype, 0)).output(),
        _ => like.zeros_like(),
    }
}

fn value_shape(array: &Array) -> Result<Array> {
    if array.dtype() == DType::Resource { call!("VariableShape", array).output() } else { array.dynamic_shape() }
}
