//! Finding the state that loading left without a value.

use tenrill_compiler::choose_device;
use tenrill_graph::{Attrs, NodeId, Setup};
use tenrill_ops::state::variable::Variable;
use tenrill_proto::NodeDef;
use tenrill_tensor::{Result, error};

use crate::Session;

/// The names of the variables among `nodes` that have no value. A mutable table cannot tell whether it was filled, so
/// it counts `with_tables`.
pub(super) fn unset_state(
    session: &Session,
    nodes: impl IntoIterator<Item = NodeId>,
    with_tables: bool,
) -> Vec<String> {
    let graph = session.graph().read();
    let defs = nodes.into_iter().map(|id| &graph.nodes()[id].def);
    let unset = defs.filter(|def| match def.op.as_str() {
        "VarHandleOp" | "VariableV2" | "Variable" => {
            graph.attrs(def).and_then(|attrs| is_set(session, attrs, def)) != Ok(true)
        }
        op => with_tables && op.starts_with("MutableHashTable"),
    });
    unset.map(|def| def.name.clone()).collect()
}

fn is_set(session: &Session, attrs: Attrs, def: &NodeDef) -> Result<bool> {
    let device = &session.devices()[choose_device(session.devices(), &def.device, 0)].to_string();
    let node = Setup { attrs, name: &def.name, path: &def.name, device, resources: session.resources() };
    node.shared::<Variable>(|_| Err(error!(NotFound, "no run has used it"))).map(|variable| variable.is_initialized())
}
