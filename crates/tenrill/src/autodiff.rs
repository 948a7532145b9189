//! Gradients: tapes, forward accumulators, Jacobians, rules of your own, and a check against differences.
//!
//! ```
//! let tape = tenrill::Tape::new();
//! let recording = tape.start()?;
//! let x = tenrill::array(3f32)?;
//! tape.watch(&x);
//! let y = (&x * &x)?;
//! drop(recording);
//! assert_eq!(tape.dense_gradient(&y, &x)?.to_scalar::<f32>()?, 6.0);
//! # Ok::<(), tenrill::Error>(())
//! ```

pub use tenrill_autodiff::{
    Accumulator, Mode, Paused, RULE_ATTR, Recording, Source, TapeOptions, gradients, hessian_vector_product, jacobian,
    jvp,
};
pub use tenrill_graph::array::{Backward, Gradients};
pub use tenrill_graph::gradients;

use crate::context::ensure_default;
use crate::{Array, Result, Tensor, Variable};

/// Records ops, to give their gradients. A clone is the same tape.
// A type of its own, since recording may begin before the first array has made the global context.
#[derive(Clone)]
pub struct Tape(tenrill_autodiff::Tape);

impl Tape {
    /// A tape that gives gradients once, and frees its records as it does.
    pub fn new() -> Self {
        Self::with_options(TapeOptions::default())
    }

    pub fn persistent() -> Self {
        Self::with_options(TapeOptions { persistent: true, ..Default::default() })
    }

    pub fn with_options(options: TapeOptions) -> Self {
        ensure_default();
        Self(tenrill_autodiff::Tape::with_options(options))
    }
}

impl Default for Tape {
    fn default() -> Self {
        Self::new()
    }
}

impl std::ops::Deref for Tape {
    type Target = tenrill_autodiff::Tape;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Checks the derivatives of a closure by its float64 and complex128 inputs, in each of its `modes`.
#[derive(Clone, Debug)]
pub struct GradientCheck(tenrill_autodiff::GradientCheck);

impl Default for GradientCheck {
    fn default() -> Self {
        ensure_default();
        Self(Default::default())
    }
}

impl std::ops::Deref for GradientCheck {
    type Target = tenrill_autodiff::GradientCheck;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl std::ops::DerefMut for GradientCheck {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// The gradient of the sum of all outputs, by central differences, for each float64 or complex128 input.
pub fn numerical_gradients(
    inputs: &[Tensor],
    body: impl FnMut(&[Array]) -> Result<Vec<Array>>,
) -> Result<Vec<Option<Tensor>>> {
    ensure_default();
    tenrill_autodiff::numerical_gradients(inputs, body)
}

/// Registers a rule for the process. It serves the op or function of that name, and calls whose [`RULE_ATTR`] has it.
///
/// ```
/// use tenrill::autodiff::{RULE_ATTR, gradients, register_gradient};
///
/// register_gradient("StraightThrough", |b| gradients![b => b.grad()])?;
/// let x = tenrill::array(0.7f32)?;
/// let (_, found) = gradients([&x], || tenrill::call("Round").input(&x).attr(RULE_ATTR, "StraightThrough").output())?;
/// assert_eq!(found[0].as_ref().unwrap().dense()?.to_scalar::<f32>()?, 1.0);
/// # Ok::<(), tenrill::Error>(())
/// ```
pub fn register_gradient(
    name: &str,
    rule: impl Fn(&Backward) -> Result<Gradients> + Send + Sync + 'static,
) -> Result<()> {
    tenrill_autodiff::register_gradient(tenrill_ops::registry(), name, rule)
}

impl Source for Variable {
    fn as_array(&self) -> &Array {
        self.handle()
    }
}
