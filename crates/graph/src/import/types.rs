//! Checking attrs and edges against signatures. Unknown ops and function calls are checked by the runs that reach them.

use std::ops::Range;

use tenrill_tensor::{Result, ResultExt, ensure, error};

use super::{ImportOptions, Incoming};
use crate::{Attrs, Graph, Output, PortType};

pub(super) struct Types<'a> {
    graph: &'a Graph,
    incoming: &'a Incoming<'a>,
    ports: Vec<PortType>,
    /// Where each node's inputs and outputs are in `ports`.
    ranges: Vec<Option<[Range<usize>; 2]>>,
}

impl<'a> Types<'a> {
    pub fn new(graph: &'a Graph, incoming: &'a Incoming<'a>) -> Result<Self> {
        let mut types = Self { graph, incoming, ports: Vec::new(), ranges: Vec::with_capacity(incoming.defs.len()) };
        for def in incoming.defs {
            let attrs = graph.registry().get(&def.op).ok().map(|(_, signature)| Attrs { signature, given: &def.attr });
            let ranges = attrs.map(|attrs| types.add(attrs)).transpose();
            types.ranges.push(ranges.context(|| format!("node {} ({})", def.name, def.op))?);
        }
        Ok(types)
    }

    fn add(&mut self, attrs: Attrs) -> Result<[Range<usize>; 2]> {
        attrs.validate()?;
        Ok([attrs.input_types()?, attrs.output_types()?].map(|ports| {
            self.ports.extend_from_slice(&ports);
            self.ports.len() - ports.len()..self.ports.len()
        }))
    }

    /// The type of an output that exists, if its op is known.
    pub fn output(&self, output: Output) -> Result<Option<PortType>> {
        let port = |name: &str, ports: &[PortType]| {
            let outside = || error!("node {name} has {} outputs, so no output {}", ports.len(), output.index);
            ports.get(output.index).copied().ok_or_else(outside)
        };
        match self.incoming.position(output.node) {
            Some(position) => {
                let (name, ranges) = (&self.incoming.defs[position].name, self.ranges[position].clone());
                ranges.map(|[_, outputs]| port(name, &self.ports[outputs])).transpose()
            }
            None => {
                let def = &self.graph.nodes()[output.node].def;
                self.graph.attrs(def).ok().map(|attrs| port(&def.name, &attrs.output_types()?)).transpose()
            }
        }
    }

    pub fn check_options(&self, options: &ImportOptions) -> Result<()> {
        let mapped_nodes = options.input_map.iter().map(|(_, to)| &to.node);
        let mut nodes =
            mapped_nodes.chain(options.control_map.iter().map(|(_, to)| to)).chain(&options.control_dependencies);
        ensure!(nodes.all(|&id| id < self.incoming.first), "the import options name a node that is not in the graph");
        options.input_map.iter().try_for_each(|&(_, to)| self.output(to).map(drop))
    }

    pub fn check_inputs(&self, position: usize, inputs: &[Output]) -> Result<()> {
        let Some([expected, _]) = self.ranges[position].clone() else {
            return inputs.iter().try_for_each(|&input| self.output(input).map(drop));
        };
        ensure!(inputs.len() == expected.len(), "expected {} inputs, got {}", expected.len(), inputs.len());
        for (index, (&input, expected)) in inputs.iter().zip(&self.ports[expected]).enumerate() {
            self.output(input)?.map_or(Ok(()), |given| given.fit(index, *expected))?;
        }
        Ok(())
    }
}
