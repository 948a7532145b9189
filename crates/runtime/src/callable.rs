//! One node that is compiled and run by itself: a call of a function, a branch or a loop.

use tenrill_compiler::choose_device;
use tenrill_graph::{Node, Output, Outputs};
use tenrill_proto::{GraphDef, NodeDef};
use tenrill_tensor::{DType, Result, Tensor, ensure};

use crate::cache::{Plans, Subject};
use crate::host::Run;
use crate::scheduler::execute;
use crate::trace::partition_graphs;
use crate::{Limits, Session};

/// It keeps the function bodies that it has compiled, so drop it when the session's library changes.
pub struct Callable {
    pub(crate) plans: Plans,
    name: String,
    input_dtypes: Vec<DType>,
}

impl Callable {
    /// The node's name is in errors, and names the state of the nodes within it, such as their random streams.
    pub fn new(session: &Session, def: NodeDef) -> Result<Self> {
        let graph = session.graph().read();
        let attrs = graph.attrs(&def)?;
        let input_dtypes: Vec<_> = attrs.input_types()?.iter().map(|port| port.dtype).collect();
        let ports = |node, count| (0..count).map(|index| Output { node, index }).collect::<Vec<_>>();
        let (feeds, fetches) = (ports(0, input_dtypes.len()), ports(1, attrs.output_types()?.len()));
        let (name, device) = (def.op.clone(), choose_device(session.devices(), &def.device, 0));
        let targets = if fetches.is_empty() { vec![1] } else { Vec::new() };
        let own_nodes = vec![Node::default(), Node { def, inputs: feeds.clone(), ..Node::default() }];
        let subject = Subject { own_nodes: Some(own_nodes), feeds, fetches, targets, device };
        Ok(Self { plans: Plans::new(subject), name, input_dtypes })
    }

    /// `graphs` receives what ran on each device.
    pub fn run(
        &self,
        session: &Session,
        arguments: &[Tensor],
        limits: Limits,
        graphs: Option<&mut Vec<GraphDef>>,
    ) -> Result<Outputs> {
        let (given, expected) = (arguments.iter().map(Tensor::dtype), &self.input_dtypes);
        ensure!(
            given.clone().eq(expected.iter().copied()),
            "{} takes {expected:?}, but was given {:?}",
            self.name,
            given.collect::<Vec<_>>()
        );
        limits.check()?;
        let stages = self.plans.plan(session, arguments)?;
        graphs.into_iter().for_each(|graphs| graphs.extend(partition_graphs(&stages, session.devices())));
        execute(&stages, arguments, &Run::new(session, limits, arguments), None)
    }
}
