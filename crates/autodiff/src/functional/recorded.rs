//! Calls, conditionals and loops under a tape or an accumulator. They must be split before they run, when it is not yet
//! known which outputs will have gradients, and a training loop must not pay for that in every step.

use std::sync::Arc;

use parking_lot::Mutex;
use tenrill_graph::array::{Array, Backward, Builder, Call, Gradients, enter};
use tenrill_graph::{AttrMap, Attrs, Function, Library};
use tenrill_tensor::{Error, Result};

use super::pair::chosen;
use super::{Ask, Functional, Pair};
use crate::label::{Label, labels_given};
use crate::walk::{SharedRule, Step};

const MAX_CACHED: usize = 64;
/// After this many sets of shapes, an op is split once more for all shapes of those ranks.
const MAX_SPECIALIZED: usize = 4;

/// The latest to be used comes last.
static CACHE: Mutex<Vec<Arc<Derived>>> = Mutex::new(Vec::new());

struct Derived {
    op: String,
    attrs: AttrMap,
    ask: Ask,
    /// The functions that it was derived from, since a name may come to mean another.
    sources: Library,
    functional: Functional,
    /// `None` if no output has a gradient.
    pair: Option<Pair>,
    /// The outputs that have none, which is an error only if one is asked for.
    failures: Vec<(usize, Error)>,
    /// Whether the backward function sums in state that it names, as for tensor arrays. Each walk then needs its own.
    is_labelled: bool,
}

pub fn forget_derived() {
    CACHE.lock().clear();
}

/// Applies a call so that it can be differentiated. Gives its step, and how many of the outputs are the call's own.
pub fn apply(builder: &Arc<dyn Builder>, call: Call, needed: &[bool]) -> Result<(Step<'static>, usize)> {
    let unchanged = |call: Call, rule: Option<SharedRule<'static>>| {
        let outputs = builder.apply(call.clone())?;
        let shown = outputs.len();
        Ok((Step { call, outputs, rule }, shown))
    };
    let Some(functional) = Functional::of(&**builder, &call)? else { return unchanged(call, None) };
    if let Some(rule) = functional.declared_rule(&**builder) {
        return unchanged(call, Some(rule));
    }
    let _entered = enter(builder.clone());
    let derived = find_or_derive(&**builder, functional, &call, needed)?;
    let shared = derived.clone();
    let rule: SharedRule = Arc::new(move |b: &Backward| shared.gradients(b));
    match derived.pair.as_ref().filter(|pair| pair.saves()) {
        Some(pair) => Ok((Step { outputs: pair.forward_like(&call)?, call, rule: Some(rule) }, pair.seeded.len())),
        None => unchanged(call, Some(rule)),
    }
}

fn find_or_derive(builder: &dyn Builder, functional: Functional, call: &Call, needed: &[bool]) -> Result<Arc<Derived>> {
    let (signature, library) = (builder.signature(&call.op)?, builder.functions());
    let count = Attrs { signature: &signature, given: &call.attrs }.output_types()?.len();
    let mut ask = Ask::new(&call.inputs, needed, vec![true; count]);
    {
        let mut cache = CACHE.lock();
        let is_sibling = |known: &Derived| known.is_for(call, &library) && known.ask.needed == needed;
        let find = |ask: &Ask| cache.iter().position(|known| known.ask == *ask && is_sibling(known));
        let mut place = find(&ask);
        if place.is_none()
            && !call.inputs.iter().any(Array::is_traced)
            && cache.iter().filter(|known| is_sibling(known)).count() >= MAX_SPECIALIZED
        {
            ask = ask.with_ranks();
            place = find(&ask);
        }
        if let Some(place) = place {
            cache[place..].rotate_left(1);
            return Ok(cache[cache.len() - 1].clone());
        }
    }

    let mut sources = Library::default();
    for function in functional.functions().into_iter().filter(|function| library.contains(&function.name)) {
        sources.extend(library.needed_by(&function.name)?.to_proto())?;
    }
    let labels = labels_given();
    let (pair, failures) = split_what_can_be(&functional, &ask);
    let (op, attrs, is_labelled) = (call.op.to_string(), call.attrs.clone(), labels_given() != labels);
    let derived = Arc::new(Derived { op, attrs, ask, sources, functional, pair, failures, is_labelled });
    let mut cache = CACHE.lock();
    if cache.len() == MAX_CACHED {
        cache.remove(0);
    }
    cache.push(derived.clone());
    Ok(derived)
}

fn split_what_can_be(functional: &Functional, ask: &Ask) -> (Option<Pair>, Vec<(usize, Error)>) {
    let _label = Label::enter();
    let error = match functional.split(ask) {
        Ok(pair) => return (Some(pair), Vec::new()),
        Err(error) => error,
    };
    let only = |is_seeded: &dyn Fn(usize) -> bool| {
        functional.split(&Ask { seeded: (0..ask.seeded.len()).map(is_seeded).collect(), ..ask.clone() })
    };
    let failure = |output| Some((output, only(&|index| index == output).err()?));
    let failures: Vec<_> = chosen(&ask.seeded).filter_map(failure).collect();
    match only(&|index| failures.iter().all(|(output, _)| *output != index)) {
        Ok(pair) => (Some(pair), failures),
        Err(_) => (None, chosen(&ask.seeded).map(|output| (output, error.clone())).collect()),
    }
}

impl Derived {
    fn is_for(&self, call: &Call, library: &Library) -> bool {
        let is_unchanged = |function: &Function| {
            let (name, encoded) = (function.name(), function.encoded());
            let is_same = |now: &Function| now.encoded().as_ptr() == encoded.as_ptr() || now.encoded() == encoded;
            library.get(name).is_ok_and(is_same) && library.gradient(name) == self.sources.gradient(name)
        };
        self.op == call.op && self.attrs == call.attrs && self.sources.functions().all(is_unchanged)
    }

    fn gradients(&self, b: &Backward) -> Result<Gradients> {
        if let Some((_, error)) = self.failures.iter().find(|(output, _)| b.output_gradients[*output].is_some()) {
            return Err(error.clone());
        }
        let own = self.is_labelled.then(|| split_what_can_be(&self.functional, &self.ask).0).flatten();
        own.as_ref().or(self.pair.as_ref()).map_or_else(|| Ok(Gradients::new()), |pair| pair.gradients(b))
    }
}
