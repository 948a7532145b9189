//! What a gradient rule is given, and what it gives.

use smallvec::SmallVec;
use tenrill_tensor::Result;

use super::{Arg, Array, CallBuilder, call, constant};
use crate::Attrs;

/// Gives the gradients of an op's inputs from those of its outputs, by applying ops to the current builder.
pub type Rule = fn(&Backward) -> Result<Gradients>;

/// What is known of an op's gradient.
#[derive(Clone, Copy)]
pub enum Derivative {
    /// Asking for a gradient through the op is an error.
    Unknown,
    /// Nothing flows through the op, on purpose.
    None,
    Rule(Rule),
}

/// One for each input, in order. Those left out at the end have none.
pub type Gradients = SmallVec<[Option<Gradient>; 2]>;

#[derive(Clone, Debug)]
pub enum Gradient {
    Dense(Array),
    Slices(Slices),
}

/// A gradient that is zero but for some rows. A row that is named twice gets the sum.
#[derive(Clone, Debug)]
pub struct Slices {
    /// One row for each index.
    pub values: Array,
    /// An integer vector.
    pub indices: Array,
    /// The shape of the whole, as an integer vector.
    pub dense_shape: Array,
}

impl Gradient {
    pub fn dense(&self) -> Result<Array> {
        match self {
            Self::Dense(array) => Ok(array.clone()),
            Self::Slices(Slices { values, indices, dense_shape }) => {
                crate::call!("UnsortedSegmentSum", values, indices, dense_shape.gather(0, 0)).output()
            }
        }
    }
}

/// An op that was applied, as its rule sees it. It derefs to the op's attrs.
#[derive(Clone, Copy)]
pub struct Backward<'a> {
    pub attrs: Attrs<'a>,
    pub inputs: &'a [Array],
    pub outputs: &'a [Array],
    /// One for each output. `None` stands for zeros.
    pub output_gradients: &'a [Option<Gradient>],
    /// For each input, whether its gradient is wanted.
    pub needed: &'a [bool],
}

impl<'a> Backward<'a> {
    pub fn input(&self, index: usize) -> &'a Array {
        &self.inputs[index]
    }

    pub fn output(&self, index: usize) -> &'a Array {
        &self.outputs[index]
    }

    pub fn needs(&self, input: usize) -> bool {
        self.needed.get(input) == Some(&true)
    }

    /// The gradient of the first output.
    pub fn grad(&self) -> Result<Array> {
        self.grad_of(0)
    }

    /// The gradient of an output, made dense, or zeros if it has none.
    pub fn grad_of(&self, output: usize) -> Result<Array> {
        self.output_gradients[output].as_ref().map_or_else(|| self.outputs[output].zeros_like(), Gradient::dense)
    }

    /// The gradient of an output as it came, for an op that only hands it on.
    pub fn passed(&self, output: usize) -> Option<Gradient> {
        self.output_gradients[output].clone()
    }

    /// Starts a call that takes the attrs it lacks from this op, as `Conv2DBackpropInput` does from `Conv2D`.
    pub fn call(&self, op: &'static str) -> CallBuilder {
        call(op).attrs_of(self.attrs)
    }

    /// Sums a gradient that has the output's shape down to the shape of an input that was broadcast.
    pub fn unbroadcast(&self, input: usize, gradient: impl Into<Arg>) -> Result<Array> {
        let gradient = constant(gradient)?;
        let is_scalar = |(index, other): (usize, &Array)| index == input || other.rank() == Some(0);
        if self.inputs.iter().enumerate().all(is_scalar) && gradient.rank() == self.inputs[input].rank() {
            return Ok(gradient);
        }
        gradient.sum_like(&self.inputs[input])
    }

    /// The gradients that are needed, each from the index of its input. For an op that takes a list.
    pub fn each<G: IntoGradient>(&self, mut gradient: impl FnMut(usize) -> G) -> Result<Gradients> {
        let one = |index| if self.needs(index) { gradient(index).into_gradient() } else { Ok(None) };
        (0..self.inputs.len()).map(one).collect()
    }
}

impl<'a> std::ops::Deref for Backward<'a> {
    type Target = Attrs<'a>;

    fn deref(&self) -> &Attrs<'a> {
        &self.attrs
    }
}

/// The result of a rule: an expression for each input, evaluated only if that gradient is needed.
///
/// ```text
/// op!(...).gradient(|b| gradients![b => b.unbroadcast(0, b.grad()), b.unbroadcast(1, -b.grad()?)])
/// ```
///
/// An expression gives anything that is [`IntoGradient`]. `()` is no gradient, as are those left out at the end.
#[macro_export]
macro_rules! gradients {
    ($backward:expr => $($gradient:expr),+ $(,)?) => {{
        let mut all = $crate::array::Gradients::new();
        $(let next = match $backward.needs(all.len()) {
            true => $crate::array::IntoGradient::into_gradient($gradient)?,
            false => None,
        };
        all.push(next);)+
        Ok(all)
    }};
}

/// An array, slices, a call with one output, `()` for none, or an `Option` or `Result` of these.
pub trait IntoGradient {
    fn into_gradient(self) -> Result<Option<Gradient>>;
}

macro_rules! into_gradient {
    ($([$($generics:tt)*] $type:ty: |$value:pat_param| $gradient:expr;)*) => {$(
        impl<$($generics)*> IntoGradient for $type {
            fn into_gradient(self) -> Result<Option<Gradient>> {
                let $value = self;
                $gradient
            }
        }
    )*};
}

into_gradient! {
    [] (): |()| Ok(None);
    [] Gradient: |gradient| Ok(Some(gradient));
    [] Array: |array| Ok(Some(Gradient::Dense(array)));
    [] &Array: |array| array.clone().into_gradient();
    [] Slices: |slices| Ok(Some(Gradient::Slices(slices)));
    [] CallBuilder: |call| call.output().into_gradient();
    [T: IntoGradient] Option<T>: |option| option.map_or(Ok(None), T::into_gradient);
    [T: IntoGradient] Result<T>: |result| result?.into_gradient();
}
