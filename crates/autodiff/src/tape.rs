//! Reverse mode: recording ops as they are applied, and walking them backward.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tenrill_graph::array::{Array, Arrays, Builder, Call, Gradient, current_builder, enter};
use tenrill_tensor::{DType, Result, error};

use crate::layer::{Intercept, Recording};
use crate::mark::{Key, Observer, observe};
use crate::records::{Held, Number, Record, Records};
use crate::walk::{Step, Target, is_trainable, seed, walk};
use crate::{functional, rules};

/// What has a gradient: an array, or a variable.
pub trait Source {
    fn as_array(&self) -> &Array;
}

impl Source for Array {
    fn as_array(&self) -> &Array {
        self
    }
}

impl<T: Source> Source for &T {
    fn as_array(&self) -> &Array {
        (**self).as_array()
    }
}

pub(crate) fn arrays(sources: impl IntoIterator<Item: Source>) -> Vec<Array> {
    sources.into_iter().map(|source| source.as_array().clone()).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct TapeOptions {
    /// Whether the tape can give gradients more than once. Off by default.
    pub persistent: bool,
    /// Whether each variable is watched when it is first used. On by default.
    pub watch_variables: bool,
    /// Whether quantized arrays have gradients. Off by default.
    pub quantized: bool,
}

impl Default for TapeOptions {
    fn default() -> Self {
        Self { persistent: false, watch_variables: true, quantized: false }
    }
}

/// Records the ops that depend on what it watches, eagerly or while tracing. A clone is the same tape.
///
/// A tape that records while another gives a gradient can differentiate that gradient.
#[derive(Clone)]
pub struct Tape(Arc<Shared>);

struct Shared {
    options: TapeOptions,
    pauses: AtomicUsize,
    /// `None` once it is spent.
    records: Mutex<Option<Records>>,
}

/// The tape records nothing until this is dropped.
#[must_use = "recording resumes when this is dropped"]
pub struct Paused(Arc<Shared>);

impl Drop for Paused {
    fn drop(&mut self) {
        self.0.pauses.fetch_sub(1, Relaxed);
    }
}

impl Default for Tape {
    fn default() -> Self {
        Self::with_options(TapeOptions::default())
    }
}

impl Tape {
    /// A tape that gives gradients once, and frees its records as it does.
    pub fn new() -> Self {
        Self::default()
    }

    pub fn persistent() -> Self {
        Self::with_options(TapeOptions { persistent: true, ..Default::default() })
    }

    pub fn with_options(options: TapeOptions) -> Self {
        Self(Arc::new(Shared { options, pauses: 0.into(), records: Some(Records::default()).into() }))
    }

    /// Only floating-point and complex arrays, variables and lists can have gradients.
    pub fn watch(&self, source: impl Source) {
        let array = source.as_array();
        if let Some(records) = self.0.records.lock().as_mut().filter(|_| self.0.carries(array)) {
            records.watch(observe(array, &self.0));
        }
    }

    /// Whether an array is watched, or was computed from one that is.
    pub fn tracks(&self, source: impl Source) -> bool {
        self.0.records.lock().as_ref().is_some_and(|records| records.tracks(source.as_array()))
    }

    /// How many ops the tape holds. One whose results are no longer in use is freed at once.
    pub fn recorded_ops(&self) -> usize {
        self.0.records.lock().as_ref().map_or(0, Records::len)
    }

    /// Records this thread's ops until the result is dropped.
    pub fn start(&self) -> Result<Recording> {
        Recording::start(self.0.clone())
    }

    /// Records the ops of a closure.
    pub fn record<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let _recording = self.start()?;
        body()
    }

    pub fn pause(&self) -> Paused {
        self.0.pauses.fetch_add(1, Relaxed);
        Paused(self.0.clone())
    }

    /// The gradient of the sum of `target` for each source. One that is not watched or not connected gets `None`.
    pub fn gradient(&self, target: &Array, sources: impl IntoIterator<Item: Source>) -> Result<Vec<Option<Gradient>>> {
        self.gradient_with([target], &[], sources)
    }

    /// Like [`gradient`](Self::gradient), for several targets. `output_gradients` is empty, or has an entry for each
    /// target, where `None` stands for ones.
    pub fn gradient_with(
        &self,
        targets: impl IntoIterator<Item: Source>,
        output_gradients: &[Option<Array>],
        sources: impl IntoIterator<Item: Source>,
    ) -> Result<Vec<Option<Gradient>>> {
        self.differentiate(&seed(arrays(targets), output_gradients)?, &arrays(sources))
    }

    /// The gradient for one source as a dense array. It is an error if there is none.
    pub fn dense_gradient(&self, target: &Array, source: impl Source) -> Result<Array> {
        let gradient = self.gradient(target, [source])?.remove(0);
        gradient.ok_or_else(|| error!("the source is not watched, or the target does not depend on it"))?.dense()
    }

    fn differentiate(&self, targets: &[Target], sources: &[Array]) -> Result<Vec<Option<Gradient>>> {
        let mut guard = self.0.records.lock();
        let spent = || error!(Internal, "the tape is spent: only a persistent tape gives gradients more than once");
        let records = guard.as_ref().ok_or_else(spent)?;
        let numbers = records.leading_to(targets.iter().map(|(target, _)| target));
        // Only some of the uses of any other source were recorded.
        let is_known = |source: &Array| records.tracks(source) || targets.iter().any(|(y, _)| y.id() == source.id());
        let are_known: Vec<_> = sources.iter().map(is_known).collect();

        let steps = if self.0.options.persistent {
            let mut steps: Vec<_> = numbers.iter().map(|&number| records.copy(number)).collect();
            drop(guard);
            numbers.iter().zip(&mut steps).try_for_each(|(&number, step)| self.track_spares(number, step))?;
            steps
        } else {
            let mut records = guard.take().unwrap_or_default();
            drop(guard);
            numbers.into_iter().filter_map(|number| records.take(number)).collect()
        };
        let known = sources.iter().zip(&are_known).filter(|pair| *pair.1).map(|pair| pair.0.clone());
        let mut gradients = walk(steps, targets, &known.collect::<Vec<_>>())?.into_iter();
        Ok(are_known.into_iter().map(|is_known| if is_known { gradients.next()? } else { None }).collect())
    }

    /// A persistent tape may be recording its own gradient, so it must know every output that a rule can read.
    fn track_spares(&self, number: Number, step: &mut Step) -> Result<()> {
        if step.outputs.len() == 1 {
            return Ok(());
        }
        let spares = step.outputs.iter_mut().enumerate().filter(|(_, output)| self.0.carries(output));
        for (index, output) in spares.filter(|(_, output)| !self.tracks(&**output)) {
            *output = twin(&current_builder()?, output)?;
            if let Some(records) = &mut *self.0.records.lock() {
                records.track(number, index, output, observe(output, &self.0));
            }
        }
        Ok(())
    }
}

/// The handle of a table or an iterator is known as a constant, and that of a variable by what it holds.
fn may_be_variable(array: &Array) -> bool {
    array.dtype() == DType::Resource && array.fact().constant().is_none()
}

/// Another array with the same value, which the layers of `builder` can differentiate.
fn twin(builder: &Arc<dyn Builder>, array: &Array) -> Result<Array> {
    let _entered = enter(builder.clone());
    array.identity()
}

impl Shared {
    fn carries(&self, array: &Array) -> bool {
        is_trainable(array.dtype()) || (self.options.quantized && array.dtype().name().starts_with('q'))
    }

    /// Which inputs are tracked, if any is.
    fn tracked_inputs(self: &Arc<Self>, call: &Call) -> Option<SmallVec<[bool; 8]>> {
        let mut guard = self.records.lock();
        let records = guard.as_mut().filter(|_| self.pauses.load(Relaxed) == 0)?;
        let is_tracked = |input: &Array| {
            if self.options.watch_variables && may_be_variable(input) {
                records.watch(observe(input, self));
            }
            records.tracks(input)
        };
        Some(call.inputs.iter().map(is_tracked).collect::<SmallVec<_>>()).filter(|tracked| tracked.contains(&true))
    }
}

impl Intercept for Shared {
    fn apply(self: Arc<Self>, below: &Arc<dyn Builder>, call: Call) -> Result<Arrays> {
        let Some(tracked) = self.tracked_inputs(&call) else { return below.apply(call) };
        if rules::stops_gradients(below.registry(), &call.op, &call.attrs) {
            let (outputs, tape) = (below.apply(call)?, Tape(self));
            outputs.iter().for_each(|output| tape.watch(output));
            return Ok(outputs);
        }
        let (Step { call, mut outputs, rule }, shown) = functional::apply(below, call, &tracked)?;
        let carried: SmallVec<[_; 4]> = (0..shown).filter(|&index| self.carries(&outputs[index])).collect();
        let is_lone = outputs.iter().filter(|output| self.carries(output)).count() == 1;
        let mut held: SmallVec<_> =
            outputs.iter().map(|output| Held { spare: Some(output.clone()), tracked: None }).collect();
        outputs.truncate(shown);
        for &index in &carried {
            match is_lone {
                true => held[index] = Held { spare: None, tracked: None },
                false => outputs[index] = twin(below, &outputs[index])?,
            }
        }
        if let Some(records) = self.records.lock().as_mut().filter(|_| !carried.is_empty()) {
            let number = records.add(Record { call, rule, outputs: held, living: 0 });
            for index in carried {
                records.track(number, index, &outputs[index], observe(&outputs[index], &self));
            }
        }
        Ok(outputs)
    }
}

impl Observer for Shared {
    fn forget(&self, key: Key) {
        let record = self.records.lock().as_mut().and_then(|records| records.forget(key));
        drop(record);
    }
}
