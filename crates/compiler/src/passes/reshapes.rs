//! Makes a chain of reshapes one that needs no shape tensor, and that still fails if any of them would.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenrill_graph::{Dim, Dims, Op};
use tenrill_ops::array::reshape::{Reshape, SizeRule, StaticReshape};

use crate::program::{NodeId, Program, Value};

/// A number of elements: a factor times some symbols, in order.
#[derive(Clone, PartialEq)]
struct Count(usize, Dims);

#[derive(Default)]
pub struct Reshapes {
    /// Equal reshapes share an op, so that they can be merged.
    ops: FxHashMap<StaticReshape, Arc<dyn Op>>,
    /// What the symbols that came from a -1 stand for.
    products: FxHashMap<Dim, Count>,
}

impl Reshapes {
    /// Returns true if the node is not needed at all.
    pub fn simplify(&mut self, program: &mut Program, id: NodeId, op: &dyn Op) -> bool {
        if !op.only_reshapes(&program.facts(program.inputs(id))) {
            return false;
        }
        let (input, output) = (program.inputs(id)[0], program.output(id));
        let free_axis = match op.downcast::<StaticReshape>() {
            Some(reshape) => quotient_axis(reshape),
            None => (op.downcast::<Reshape>().and_then(|_| program.fact(program.inputs(id)[1]).elements()))
                .and_then(|sizes| sizes.iter().position(|&size| size == Dim::new(-1))),
        };
        if let Some(axis) = free_axis {
            self.define(program, input, output, axis);
        }
        let earlier = program.produced_by::<StaticReshape>(input).map(|(_, inputs)| inputs[0]);
        for source in earlier.filter(|&earlier| self.has_as_many(program, earlier, input)).into_iter().chain([input]) {
            let (from, to) = (&program.fact(source).shape, &program.fact(output).shape);
            if from.same(to) {
                program.replace_node(id, &[source]);
                return true;
            }
            // A size that was asked for may be worked out instead only if it must come out the same.
            let is_exact = |reshape: &StaticReshape| {
                quotient_axis(reshape)
                    .is_none_or(|axis| free_axis == Some(axis) || self.has_as_many(program, source, output))
            };
            if let Some(reshape) = StaticReshape::between(from, to).filter(is_exact) {
                let shared = self.ops.entry(reshape.clone()).or_insert_with(|| Arc::new(reshape));
                program.set_op(id, "Reshape", shared.clone(), &[source]);
                break;
            }
        }
        false
    }

    /// Notes what the size of `output` on `axis` is, if the other sizes always divide `input`.
    fn define(&mut self, program: &Program, input: Value, output: Value, axis: usize) -> Option<()> {
        let Count(whole, symbols) = self.count(program.fact(input).dims()?)?;
        let mut others = Dims::from_slice(program.fact(output).dims().filter(|dims| axis < dims.len())?);
        let size = others.remove(axis);
        let part = Dim::product(&others).size().filter(|&part| part > 0 && whole.is_multiple_of(part))?;
        self.products.entry(size).or_insert(Count(whole / part, symbols));
        Some(())
    }

    fn has_as_many(&self, program: &Program, first: Value, second: Value) -> bool {
        let [first, second] = [first, second].map(|value| self.count(program.fact(value).dims()?));
        first.is_some() && first == second
    }

    fn count(&self, dims: &[Dim]) -> Option<Count> {
        let (mut factor, mut symbols) = (1usize, Dims::new());
        for &dim in dims {
            match (dim.size(), self.products.get(&dim)) {
                (Some(size), _) => factor = factor.checked_mul(size)?,
                (None, Some(product)) => {
                    factor = factor.checked_mul(product.0)?;
                    symbols.extend_from_slice(&product.1);
                }
                (None, None) => symbols.push(Some(dim).filter(|&dim| dim != Dim::UNKNOWN)?),
            }
        }
        symbols.sort_unstable_by_key(|&symbol| bytemuck::cast::<Dim, i64>(symbol));
        Some(Count(factor, symbols))
    }
}

fn quotient_axis(reshape: &StaticReshape) -> Option<usize> {
    reshape.0.iter().position(|rule| matches!(rule, SizeRule::Quotient(_)))
}
