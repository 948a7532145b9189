//! `TF_WhileParams`.

use std::ffi::c_int;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use tenrill_graph::{LoopPart, NewNode, Output};
use tenrill_proto::attr_value::Value;
use tenrill_tensor::{Result, ensure, error};

use crate::boundary::{Text, array, fill, guard, required};
use crate::graph::{Graph, TF_DeleteGraph};
use crate::operation::Port;
use crate::status::Status;

/// The arrays are the first three quarters of one allocation. The last holds the starting values.
#[repr(C)]
struct WhileParams<'a> {
    count: c_int,
    cond_graph: Option<NonNull<Graph>>,
    cond_inputs: *mut Port<'a>,
    cond_output: Port<'a>,
    body_graph: Option<NonNull<Graph>>,
    body_inputs: *mut Port<'a>,
    body_outputs: *mut Port<'a>,
    name: Text,
}

const UNSET: Port = Port { operation: None, index: -1 };

impl<'a> WhileParams<'a> {
    const NONE: Self = Self {
        count: 0,
        cond_graph: None,
        cond_inputs: null_mut(),
        cond_output: UNSET,
        body_graph: None,
        body_inputs: null_mut(),
        body_outputs: null_mut(),
        name: Text::NULL,
    };

    fn new(graph: &Graph, starts: &[Port<'a>]) -> Result<Self> {
        ensure!(!starts.is_empty(), "a loop needs at least one input");
        let dtype = |start: &Port| Ok(graph.shared.read().output_type(start.output_of(graph)?)?.dtype.code());
        let dtypes = starts.iter().map(dtype).collect::<Result<Vec<_>>>().map_err(|cause| error!("{cause}"))?;
        let (parts, mut ports) = ([Graph::new(), Graph::new()], Vec::new());
        for (part, stem) in parts.iter().zip(["cond_input", "body_input"]) {
            // SAFETY: C owns the graph from here on, for as long as it uses these parameters.
            let (part, mut nodes) = (unsafe { &*Arc::as_ptr(part) }, part.shared.write());
            for (index, &dtype) in dtypes.iter().enumerate() {
                let mut placeholder = NewNode::new("Placeholder", format!("{stem}{index}"));
                placeholder.attr("dtype", Value::Type(dtype));
                let node = nodes.add(placeholder)?;
                ports.push(Port::new(part, &nodes, Output { node, index: 0 }));
            }
        }
        ports.extend(starts.iter().map(|_| UNSET).chain(starts.iter().copied()));
        let (ports, count) = (Box::leak(ports.into_boxed_slice()).as_mut_ptr(), starts.len());
        let [cond_graph, body_graph] = parts.map(|part| NonNull::new(Arc::into_raw(part).cast_mut()));
        let [cond_inputs, body_inputs, body_outputs] = [0, 1, 2].map(|quarter| ports.wrapping_add(quarter * count));
        Ok(Self { count: count as c_int, cond_graph, cond_inputs, body_graph, body_inputs, body_outputs, ..Self::NONE })
    }

    fn ports(&self) -> *mut [Port<'a>] {
        std::ptr::slice_from_raw_parts_mut(self.cond_inputs, 4 * self.count as usize)
    }

    fn finish(&self) -> Result<Vec<Port<'a>>> {
        ensure!(!self.cond_inputs.is_null(), "TF_NewWhile failed to make these parameters");
        ensure!(!self.name.bytes().is_empty(), "the loop's name is not set");
        let (cond, body) = (Graph::retain(self.cond_graph)?, Graph::retain(self.body_graph)?);
        // SAFETY: `new` made the array, and C does not change the fields that describe it.
        let quarters: Vec<_> = unsafe { &*self.ports() }.chunks(self.count as usize).collect();
        let graph = required(quarters[3][0].operation)?.graph();
        let outputs = |field: &str, ports: &[Port], graph: &Graph| {
            let outputs = ports.iter().map(|port| port.output_of(graph)).collect::<Result<Vec<_>>>();
            outputs.map_err(|cause| error!("{field} is not set to a tensor of its own graph: {cause}"))
        };
        let (cond_nodes, body_nodes) = (cond.shared.read(), body.shared.read());
        let cond = LoopPart {
            graph: &cond_nodes,
            inputs: &outputs("cond_inputs", quarters[0], &cond)?,
            outputs: &outputs("cond_output", &[self.cond_output], &cond)?,
        };
        let body = LoopPart {
            graph: &body_nodes,
            inputs: &outputs("body_inputs", quarters[1], &body)?,
            outputs: &outputs("body_outputs", quarters[2], &body)?,
        };
        let mut nodes = graph.shared.write();
        let exits = nodes.add_while(&self.name.get(), &outputs("inputs", quarters[3], graph)?, cond, body)?;
        Ok(exits.into_iter().map(|exit| Port::new(graph, &nodes, exit)).collect())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_NewWhile<'a>(
    graph: Option<&Graph>,
    inputs: *const Port<'a>,
    count: c_int,
    status: Option<&mut Status>,
) -> WhileParams<'a> {
    // SAFETY: the caller's array.
    guard(status, || WhileParams::new(required(graph)?, unsafe { array(inputs, count) }?)).unwrap_or(WhileParams::NONE)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_FinishWhileHelper<'a>(
    params: Option<&WhileParams<'a>>,
    status: Option<&mut Status>,
    outputs: *mut Port<'a>,
) {
    guard(status, || {
        let params = required(params)?;
        ensure!(!outputs.is_null(), "the array for the loop's outputs is null");
        // SAFETY: the caller's array.
        unsafe { fill(outputs, params.count, params.finish()?) }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_FinishWhile<'a>(
    params: Option<&WhileParams<'a>>,
    status: Option<&mut Status>,
    outputs: *mut Port<'a>,
) {
    // SAFETY: the caller's array, and it gives up the parameters.
    unsafe {
        TF_FinishWhileHelper(params, status, outputs);
        TF_AbortWhile(params);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AbortWhile(params: Option<&WhileParams>) {
    if let Some(params) = params.filter(|params| !params.cond_inputs.is_null()) {
        // SAFETY: `new` made these, and the caller gives them up.
        unsafe {
            drop(Box::from_raw(params.ports()));
            TF_DeleteGraph(params.cond_graph);
            TF_DeleteGraph(params.body_graph);
        }
    }
}
