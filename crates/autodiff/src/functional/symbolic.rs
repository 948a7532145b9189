//! The `SymbolicGradient` op, as a function.

use tenrill_graph::array::{Call, Trace, Tracer, current_builder, enter};
use tenrill_graph::{Attrs, Fact, Graph};
use tenrill_proto::NameAttrList;
use tenrill_tensor::{DType, Result, ResultExt, ensure};

use super::{Parameter, trace, zero_gradient};
use crate::jacobian::watching_nothing;

/// The function that takes the inputs of an op or a function of `graph`, and the gradients of its outputs, to the
/// gradients of its inputs. Those that nothing flows to are zeros.
pub fn symbolic_gradient(graph: &Graph, of: &NameAttrList, inputs: &[DType], outputs: &[DType]) -> Result<Trace> {
    let _entered = enter(Tracer::new(graph.registry(), graph.library.clone()));
    expand(of, &inputs.iter().map(|&dtype| (dtype, Fact::UNKNOWN)).collect::<Vec<_>>(), outputs)
}

pub(super) fn expand(of: &NameAttrList, parameters: &[Parameter], dtypes: &[DType]) -> Result<Trace> {
    let gradient = trace("symbolic_gradient", parameters, |mut xs| {
        let builder = current_builder()?;
        let signature = builder.signature(&of.name)?;
        let attrs = Attrs { signature: &signature, given: &of.attr };
        let (takes, gives) = (attrs.input_types()?.len(), attrs.output_types()?.len());
        let (expected, given) = ([takes + gives, takes], [xs.len(), dtypes.len()]);
        ensure!(expected == given, "expected {expected:?} inputs and outputs, got {given:?}");
        let dys: Vec<_> = xs.split_off(takes).into_iter().map(Some).collect();

        let tape = watching_nothing(false);
        xs.iter().for_each(|x| tape.watch(x));
        let call =
            Call { op: of.name.clone().into(), inputs: xs[..].into(), attrs: of.attr.clone(), ..Call::default() };
        let ys = tape.record(|| current_builder()?.apply(call))?;
        let found = tape.gradient_with(ys, &dys, &xs)?.into_iter().zip(xs.iter().zip(dtypes));
        found.map(|(gradient, (x, &dtype))| gradient.map_or_else(|| zero_gradient(x, dtype), |g| g.dense())).collect()
    });
    gradient.context(|| format!("the gradient of {}", of.name))
}
