//! The session calls that find tensors by their names: `TF_DeprecatedSession`, and the named queues.

use std::ffi::{c_char, c_int};
use std::ptr::null;

use tenrill_graph::{ImportOptions, split_tensor_name};
use tenrill_runtime::Request;
use tenrill_tensor::{Result, ensure, error};

use crate::boundary::{Text, array, fill, guard, required};
use crate::buffer::{Buffer, decode};
use crate::device_list::DeviceList;
use crate::graph::Graph;
use crate::operation::{Operation, Port};
use crate::partial_run::{TF_SessionPRun, TF_SessionPRunSetup};
use crate::session::{Session, TF_CloseSession, TF_DeleteSession, TF_SessionListDevices, TF_SessionRun};
use crate::session_options::SessionOptions;
use crate::status::Status;
use crate::tensor::Tensor;

/// The feeds, fetches and targets of a run, as the calls that take operations want them.
struct Named<'a> {
    feeds: Vec<Port<'a>>,
    fetches: Vec<Port<'a>>,
    targets: Vec<Option<&'a Operation>>,
}

impl<'a> Named<'a> {
    /// # Safety
    /// As for [`array`], for each pair.
    unsafe fn find(session: Option<&'a Session>, names: [(*const Text, c_int); 3]) -> Result<Self> {
        let graph = &*required(session)?.graph;
        let nodes = graph.shared.read();
        ensure!(!nodes.nodes().is_empty(), FailedPrecondition, "the session has no graph: call TF_ExtendGraph");
        let find = |name: &Text| {
            let name = name.get();
            let (node, index) = split_tensor_name(name.trim_start_matches('^'));
            let node = nodes.find(node).ok_or_else(|| error!("the graph has no tensor or node {name:?}"))?;
            Ok(Port::new(graph, &nodes, tenrill_graph::Output { node, index }))
        };
        // SAFETY: the caller's promise.
        let all = |(names, count)| unsafe { array(names, count) }?.iter().map(find).collect::<Result<Vec<_>>>();
        let [feeds, fetches, targets] = names.map(all);
        Ok(Self { feeds: feeds?, fetches: fetches?, targets: targets?.iter().map(|port| port.operation).collect() })
    }
}

/// It is a session like any other, on a graph of its own.
#[unsafe(no_mangle)]
extern "C" fn TF_NewDeprecatedSession(
    options: Option<&SessionOptions>,
    status: Option<&mut Status>,
) -> Option<Box<Session>> {
    guard(status, || Session::open(Graph::new(), options))
}

#[unsafe(no_mangle)]
extern "C" fn TF_CloseDeprecatedSession(session: Option<&Session>, status: Option<&mut Status>) {
    TF_CloseSession(session, status);
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteDeprecatedSession(session: Option<Box<Session>>, status: Option<&mut Status>) {
    TF_DeleteSession(session, status);
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeprecatedSessionListDevices(
    session: Option<&Session>,
    status: Option<&mut Status>,
) -> Option<Box<DeviceList>> {
    TF_SessionListDevices(session, status)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_ExtendGraph(
    session: Option<&Session>,
    graph_def: *const u8,
    len: usize,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        let (session, graph_def) = (required(session)?, decode(unsafe { array(graph_def, len) }?)?);
        session.inner.limits(None).check()?;
        session.graph.shared.write().import(graph_def, &ImportOptions { reads_graph: true, ..Default::default() })
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_Run(
    session: Option<&Session>,
    options: Option<&Buffer>,
    feeds: *const Text,
    tensors: *const Option<&Tensor>,
    feed_count: c_int,
    fetches: *const Text,
    results: *mut Option<Box<Tensor>>,
    fetch_count: c_int,
    targets: *const Text,
    target_count: c_int,
    metadata: Option<&mut Buffer>,
    mut status: Option<&mut Status>,
) {
    // SAFETY: the caller's arrays, and others of the same lengths.
    unsafe {
        let named = guard(status.as_deref_mut(), || {
            fill(results, fetch_count, std::iter::repeat_with(|| None))?;
            Named::find(session, [(feeds, feed_count), (fetches, fetch_count), (targets, target_count)])
        });
        let Some(named) = named else { return };
        TF_SessionRun(
            session,
            options,
            named.feeds.as_ptr(),
            tensors,
            feed_count,
            named.fetches.as_ptr(),
            results,
            fetch_count,
            named.targets.as_ptr(),
            target_count,
            metadata,
            status,
        );
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_PRunSetup(
    session: Option<&Session>,
    feeds: *const Text,
    feed_count: c_int,
    fetches: *const Text,
    fetch_count: c_int,
    targets: *const Text,
    target_count: c_int,
    mut handle: Option<&mut *const c_char>,
    mut status: Option<&mut Status>,
) {
    // SAFETY: the caller's arrays, and others of the same lengths.
    unsafe {
        let named = guard(status.as_deref_mut(), || {
            *required(handle.as_deref_mut())? = null();
            Named::find(session, [(feeds, feed_count), (fetches, fetch_count), (targets, target_count)])
        });
        let Some(named) = named else { return };
        let (feeds, fetches, targets) = (named.feeds.as_ptr(), named.fetches.as_ptr(), named.targets.as_ptr());
        TF_SessionPRunSetup(session, feeds, feed_count, fetches, fetch_count, targets, target_count, handle, status);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_PRun(
    session: Option<&Session>,
    handle: Text,
    feeds: *const Text,
    tensors: *const Option<&Tensor>,
    feed_count: c_int,
    fetches: *const Text,
    results: *mut Option<Box<Tensor>>,
    fetch_count: c_int,
    _targets: *const Text,
    _target_count: c_int,
    mut status: Option<&mut Status>,
) {
    // SAFETY: the caller's arrays, and others of the same lengths.
    unsafe {
        let named = guard(status.as_deref_mut(), || {
            fill(results, fetch_count, std::iter::repeat_with(|| None))?;
            Named::find(session, [(feeds, feed_count), (fetches, fetch_count), (null(), 0)])
        });
        let Some(named) = named else { return };
        let (feeds, fetches) = (named.feeds.as_ptr(), named.fetches.as_ptr());
        TF_SessionPRun(session, handle, feeds, tensors, feed_count, fetches, results, fetch_count, null(), 0, status);
    }
}

fn queue_node(session: &Session, stem: &str, id: c_int) -> Result<tenrill_graph::Output> {
    session.graph.shared.read().find_output(&format!("{stem}_{id}")).map_err(|cause| error!(Internal, "{cause}"))
}

#[unsafe(no_mangle)]
extern "C" fn TF_EnqueueNamedTensor(
    session: Option<&Session>,
    id: c_int,
    tensor: Option<&Tensor>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let session = required(session)?;
        session.inner.run(Request {
            feeds: &[queue_node(session, "arg_tensor_enqueue", id)?],
            // The queue outlives this call, after which the caller may change its own memory.
            values: &[required(tensor)?.to_value()?.into_exclusive()?],
            targets: &[queue_node(session, "fifo_queue_enqueue", id)?.node],
            ..Default::default()
        })
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_DequeueNamedTensor(
    session: Option<&Session>,
    id: c_int,
    status: Option<&mut Status>,
) -> Option<Box<Tensor>> {
    guard(status, || {
        let fetches = &[queue_node(required(session)?, "fifo_queue_dequeue", id)?];
        Tensor::new(required(session)?.inner.run(Request { fetches, ..Default::default() })?.remove(0))
    })
}
