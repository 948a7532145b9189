//! Holds an op's shape rule to what the op computed, however little the rule is told.

use fastrand::Rng;
use tenrill_graph::{Attrs, Dim, Dims, Fact, Resources, Setup};
use tenrill_proto::NodeDef;
use tenrill_tensor::{DType, Tensor};

const TRIALS: u64 = 40;
/// Trials before this one treat all inputs alike.
const LEVELS: u64 = 6;

/// `results` are by output index. Without them the run failed, and the rule need only not panic.
pub(crate) fn check(def: &NodeDef, inputs: &[Tensor], results: Option<Vec<(usize, &Tensor)>>) -> Result<(), String> {
    let (op_type, signature) = tenrill_ops::registry().get(&def.op).expect("Tenrill has the op");
    let attrs = Attrs { signature, given: &def.attr };
    let fits =
        |types: &[tenrill_graph::PortType]| types.iter().map(|port| port.dtype).eq(inputs.iter().map(Tensor::dtype));
    if attrs.validate().is_err() || !attrs.input_types().is_ok_and(|types| fits(&types)) {
        return Ok(());
    }
    let setup = Setup { attrs, name: &def.name, path: &def.name, device: "", resources: &Resources::default() };
    let Ok(op) = (op_type.build)(&setup) else { return Ok(()) };
    for trial in 0..TRIALS {
        let mut veil = Veil { rng: Rng::with_seed(trial), symbols: Vec::new() };
        let mut levels = Rng::with_seed(!trial);
        let mut level = || if trial < LEVELS { trial } else { levels.u64(..LEVELS) };
        let facts: Vec<_> = inputs.iter().map(|tensor| veil.describe(tensor, level())).collect();
        let facts: Vec<_> = facts.iter().collect();
        let (inferred, only_reshapes) = match op.infer(&facts) {
            Ok(inferred) => (Ok(inferred), op.only_reshapes(&facts)),
            Err(error) => (Err(error), false),
        };
        let Some(results) = &results else { continue };
        let inferred = inferred.map_err(|error| format!("given {facts:?}, `infer` fails: {error}"))?;
        for &(index, result) in results {
            if let Some(fact) = inferred.get(index).filter(|fact| !veil.holds(fact, result)) {
                return Err(format!("given {facts:?}, `infer` says {fact:?} of output {index}, which is {result:?}"));
            }
            if only_reshapes && inputs[0].clone().reshape(result.shape()).ok().as_ref() != Some(result) {
                return Err(format!("given {facts:?}, `only_reshapes` is wrongly true"));
            }
        }
    }
    Ok(())
}

/// Hides parts of tensors, and remembers what its symbols stand for.
struct Veil {
    rng: Rng,
    symbols: Vec<i64>,
}

impl Veil {
    fn describe(&mut self, tensor: &Tensor, level: u64) -> Fact {
        let is_index = matches!(tensor.dtype(), DType::I32 | DType::I64);
        match level {
            0 => Fact::of_constant(tensor.clone()),
            1 if is_index && tensor.len() <= 16 => {
                let elements = tensor.integers().expect("it holds integers");
                Fact::of_elements(tensor.shape(), elements.into_iter().map(|value| self.hide(value)).collect())
            }
            1 | 2 => Fact::new(tensor.shape().iter().map(|&size| self.hide(size as i64)).collect::<Dims>()),
            3 => Fact::new(tensor.shape()),
            4 => Fact::of_rank(tensor.rank()),
            _ => Fact::UNKNOWN,
        }
    }

    fn hide(&mut self, value: i64) -> Dim {
        match self.rng.u8(..5) {
            0 => Dim::UNKNOWN,
            choice @ (1 | 2) if value >= 0 => {
                let earlier = self.symbols.iter().position(|&other| other == value).filter(|_| choice == 1);
                self.symbols.push(value);
                Dim::symbol(earlier.unwrap_or(self.symbols.len() - 1) as u32)
            }
            _ => Dim::new(value),
        }
    }

    fn holds(&self, fact: &Fact, tensor: &Tensor) -> bool {
        let is = |dim: Dim, value: i64| {
            let stands_for = |(id, &other): (usize, &i64)| dim == Dim::symbol(id as u32) && other == value;
            dim == Dim::UNKNOWN || dim.value() == Some(value) || self.symbols.iter().enumerate().any(stands_for)
        };
        let all_are = |dims: &[Dim], values: &[i64]| {
            dims.len() == values.len() && dims.iter().zip(values).all(|(&dim, &value)| is(dim, value))
        };
        let shape: Vec<_> = tensor.shape().iter().map(|&size| size as i64).collect();
        let elements = fact.elements().filter(|elements| !elements.is_empty());
        fact.dims().is_none_or(|dims| all_are(dims, &shape))
            && fact.constant().is_none_or(|constant| constant == tensor)
            && elements.is_none_or(|elements| tensor.integers().is_ok_and(|values| all_are(&elements, &values)))
    }
}
