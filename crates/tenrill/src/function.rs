//! Closures that run as compiled plans, and the control flow within them.

use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;
use tenrill_graph::PartialShape;
use tenrill_graph::array::{self, Array, Trace};
use tenrill_tensor::{DType, Result, ensure};

use crate::context::ensure_default;
use crate::structure::{Structure, flattened};

type Parameters = Vec<(DType, PartialShape)>;
type Body<'a> = Box<dyn FnMut(Vec<Array>) -> Result<Vec<Array>> + Send + 'a>;

/// A closure that is traced once for each set of input dtypes and shapes, and then runs as an optimized plan.
///
/// It may use arrays and variables from outside. Its ops take effect on each call, in the order that they were written;
/// its other Rust code runs only while it is traced.
///
/// ```
/// use tenrill::{Array, Function, array};
///
/// let norm = Function::new(|x: Array| x.square()?.sum_all()?.sqrt());
/// assert_eq!(norm.call(array([3f32, 4.])?)?.to_scalar::<f32>()?, 5.0);
/// # Ok::<(), tenrill::Error>(())
/// ```
pub struct Function<'a, I, O> {
    traces: Mutex<Traces<'a>>,
    types: PhantomData<fn(I) -> O>,
}

struct Traces<'a> {
    body: Body<'a>,
    declared_shapes: Option<Vec<Vec<i64>>>,
    known: Vec<(Parameters, Arc<Trace>)>,
}

impl<'a, I: Structure + 'a, O: Structure + 'a> Function<'a, I, O> {
    pub fn new(mut body: impl FnMut(I) -> Result<O> + Send + 'a) -> Self {
        let body = Box::new(move |inputs| flattened(&mut body)(inputs));
        Self { traces: Mutex::new(Traces { body, declared_shapes: None, known: Vec::new() }), types: PhantomData }
    }

    /// Declares the shape of each input, with -1 for a size that varies. One trace then serves every input that fits.
    pub fn with_shapes(mut self, shapes: &[&[i64]]) -> Self {
        self.traces.get_mut().declared_shapes = Some(shapes.iter().map(|shape| shape.to_vec()).collect());
        self
    }

    /// Runs the function, or within another one that is being traced, adds a call of it.
    pub fn call(&self, inputs: I) -> Result<O> {
        ensure_default();
        let inputs = inputs.into_arrays();
        let trace = self.traces.lock().find_or_trace(&inputs)?;
        O::from_arrays(trace.call(&inputs)?.into_iter())
    }
}

impl Traces<'_> {
    fn find_or_trace(&mut self, inputs: &[Array]) -> Result<Arc<Trace>> {
        let parameters = self.parameters(inputs)?;
        if let Some((_, trace)) = self.known.iter().find(|(known, _)| *known == parameters) {
            return Ok(trace.clone());
        }
        let trace = Arc::new(Trace::new("function", &parameters, &mut self.body)?);
        // An array of an enclosing trace means nothing once that one is over.
        if !trace.captures.iter().any(Array::is_traced) {
            self.known.push((parameters, trace.clone()));
        }
        Ok(trace)
    }

    fn parameters(&self, inputs: &[Array]) -> Result<Parameters> {
        let Some(declared) = &self.declared_shapes else {
            return Ok(inputs.iter().map(|input| (input.dtype(), input.shape())).collect());
        };
        ensure!(declared.len() == inputs.len(), "{} shapes are declared for {} inputs", declared.len(), inputs.len());
        let parameter = |(index, (input, sizes)): (usize, (&Array, &Vec<i64>))| {
            let (declared, given) = (PartialShape::from_sizes(sizes)?, input.shape());
            ensure!(declared.merge(&given).is_ok(), "input {index} must have shape {declared:?}, but has {given:?}");
            Ok((input.dtype(), declared))
        };
        inputs.iter().zip(declared).enumerate().map(parameter).collect()
    }
}

/// The result of one of two closures, as a bool scalar decides. While tracing, both are traced.
pub fn cond<O: Structure>(
    condition: &Array,
    mut if_true: impl FnMut() -> Result<O>,
    mut if_false: impl FnMut() -> Result<O>,
) -> Result<O> {
    let results = array::cond(condition, &mut flattened(|()| if_true()), &mut flattened(|()| if_false()))?;
    O::from_arrays(results.into_iter())
}

/// Replaces the state with what `body` makes of it, for as long as `condition` gives a true scalar.
///
/// While tracing, this adds one loop to the graph. The state may change its shapes, but not its dtypes.
pub fn while_loop<S: Structure>(
    state: S,
    mut condition: impl FnMut(&S) -> Result<Array>,
    body: impl FnMut(S) -> Result<S>,
) -> Result<S> {
    ensure_default();
    let condition = &mut flattened(|state: S| condition(&state));
    S::from_arrays(array::while_loop(state.into_arrays(), condition, &mut flattened(body))?.into_iter())
}
