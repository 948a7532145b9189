//! Gradients: tapes, forward accumulators, Jacobians, rules of your own, and a check against differences.
//!
//! ```
//! let (x, tape) = (tenrill::array(3f32)?, tenrill::Tape::new());
//! tape.watch(&x);
//! let y = tape.record(|| &x * &x)?;
//! assert_eq!(tape.dense_gradient(&y, &x)?.to_scalar::<f32>()?, 6.0);
//! # Ok::<(), tenrill::Error>(())
//! ```

pub use tenrill_autodiff::{
    Accumulator, GradientCheck, Mode, Paused, RULE_ATTR, Recording, Source, Tape, TapeOptions, gradients,
    hessian_vector_product, jacobian, jvp, numerical_gradients,
};
pub use tenrill_graph::array::{Backward, Gradients};
pub use tenrill_graph::gradients;

use crate::{Array, Result, Variable};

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
