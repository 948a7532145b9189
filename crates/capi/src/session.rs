//! `TF_Session`.

use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tenrill_graph::Outputs;
use tenrill_proto::{RunMetadata, RunOptions};
use tenrill_runtime::{Request, saved_model};
use tenrill_tensor::Result;

use crate::boundary::{Text, array, fill, guard, required};
use crate::buffer::Buffer;
use crate::device_list::DeviceList;
use crate::graph::Graph;
use crate::operation::{Operation, Port};
use crate::partial_run::PartialRuns;
use crate::session_options::SessionOptions;
use crate::status::Status;
use crate::step_stats::step_stats;
use crate::tensor::Tensor;

/// What `TF_Reset` closes.
static OPEN: Mutex<Vec<Weak<tenrill_runtime::Session>>> = Mutex::new(Vec::new());

pub struct Session {
    pub inner: Arc<tenrill_runtime::Session>,
    pub graph: Arc<Graph>,
    pub partial_runs: PartialRuns,
    devices: DeviceList,
}

impl Session {
    fn new(inner: tenrill_runtime::Session, graph: Arc<Graph>) -> Box<Self> {
        let (inner, mut open) = (Arc::new(inner), OPEN.lock());
        open.retain(|session| session.strong_count() > 0);
        open.push(Arc::downgrade(&inner));
        Box::new(Self { devices: DeviceList::new(inner.devices()), inner, graph, partial_runs: PartialRuns::default() })
    }

    pub fn open(graph: Arc<Graph>, options: Option<&SessionOptions>) -> Result<Box<Self>> {
        let options = options.unwrap_or(&SessionOptions::default()).resolve()?;
        Ok(Self::new(tenrill_runtime::Session::new(graph.shared.clone(), &options), graph))
    }

    /// The rare run that has options or asks for metadata.
    fn run_with(&self, request: Request, options: Option<&Buffer>, metadata: Option<&mut Buffer>) -> Result<Outputs> {
        let options = read_run_options(options)?;
        metadata.as_deref().map(Buffer::ensure_empty).transpose()?;
        let mut steps = (options.trace_level > 0 && metadata.is_some()).then(Vec::new);
        let began = SystemTime::now();
        let mut graphs = options.output_partition_graphs.then(Vec::new);
        let (trace, partition_graphs) = (steps.as_mut(), graphs.as_mut());
        let outputs = self.inner.run(Request { timeout: timeout(&options), trace, partition_graphs, ..request })?;
        if let Some(metadata) = metadata {
            metadata.store(&RunMetadata {
                step_stats: steps.map(|steps| step_stats(began, steps, self.inner.devices())),
                partition_graphs: graphs.unwrap_or_default(),
                ..Default::default()
            })?;
        }
        Ok(outputs)
    }
}

fn read_run_options(buffer: Option<&Buffer>) -> Result<RunOptions> {
    buffer.map_or_else(|| Ok(RunOptions::default()), Buffer::decode)
}

fn timeout(options: &RunOptions) -> Option<Duration> {
    (options.timeout_in_ms > 0).then(|| Duration::from_millis(options.timeout_in_ms as u64))
}

/// Gives C all of the outputs, or none.
///
/// # Safety
/// `results` has room for them.
#[inline]
pub unsafe fn hand_out(outputs: Outputs, results: *mut Option<Box<Tensor>>) -> Result<()> {
    let mut tensors = SmallVec::<[_; 8]>::new();
    for output in outputs {
        tensors.push(Some(Tensor::new(output)?));
    }
    // SAFETY: the caller's promise.
    unsafe { fill(results, tensors.len(), tensors) }
}

/// Like collecting into a `Result`, which costs a short run more.
#[inline]
fn convert<T, U>(items: &[T], results: &mut SmallVec<[U; 8]>, convert: impl Fn(&T) -> Result<U>) -> Result<()> {
    for item in items {
        results.push(convert(item)?);
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewSession(
    graph: Option<NonNull<Graph>>,
    options: Option<&SessionOptions>,
    status: Option<&mut Status>,
) -> Option<Box<Session>> {
    guard(status, || Session::open(Graph::retain(graph)?, options))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_LoadSessionFromSavedModel(
    options: Option<&SessionOptions>,
    run_options: Option<&Buffer>,
    folder: Text,
    tags: *const Text,
    tag_count: c_int,
    graph: Option<NonNull<Graph>>,
    meta_graph: Option<&mut Buffer>,
    status: Option<&mut Status>,
) -> Option<Box<Session>> {
    guard(status, || {
        let (graph, options) = (Graph::retain(graph)?, options.unwrap_or(&SessionOptions::default()).resolve()?);
        let timeout = timeout(&read_run_options(run_options)?);
        meta_graph.as_deref().map(Buffer::ensure_empty).transpose()?;
        // SAFETY: the caller's array.
        let tags: Vec<_> = unsafe { array(tags, tag_count) }?.iter().map(Text::get).collect();
        let tags: Vec<_> = tags.iter().map(AsRef::as_ref).collect();
        let folder = Path::new(OsStr::from_bytes(folder.bytes()));
        let (inner, encoded) = saved_model::load(folder, &tags, graph.shared.clone(), &options, timeout)?;
        if let Some(meta_graph) = meta_graph {
            *meta_graph = Buffer::copy_of(&encoded)?;
        }
        Ok(Session::new(inner, graph))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionRun(
    session: Option<&Session>,
    options: Option<&Buffer>,
    feed_ports: *const Port,
    feed_tensors: *const Option<&Tensor>,
    feed_count: c_int,
    fetch_ports: *const Port,
    results: *mut Option<Box<Tensor>>,
    fetch_count: c_int,
    target_operations: *const Option<&Operation>,
    target_count: c_int,
    metadata: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        unsafe { fill(results, fetch_count, std::iter::repeat_with(|| None)) }?;
        let session = required(session)?;
        let (graph, (mut feeds, mut values, mut fetches, mut targets)) = (&*session.graph, Default::default());
        // SAFETY: the caller's arrays.
        unsafe {
            convert(array(feed_ports, feed_count)?, &mut feeds, |port| port.output_of(graph))?;
            convert(array(feed_tensors, feed_count)?, &mut values, |&tensor| required(tensor)?.to_value())?;
            convert(array(fetch_ports, fetch_count)?, &mut fetches, |port| port.output_of(graph))?;
            convert(array(target_operations, target_count)?, &mut targets, |&target| Operation::id_in(target, graph))?;
        }

        let request =
            Request { feeds: &feeds, values: &values, fetches: &fetches, targets: &targets, ..Default::default() };
        let outputs = match (options, metadata) {
            (None, None) => session.inner.run(request)?,
            (options, metadata) => session.run_with(request, options, metadata)?,
        };
        // SAFETY: the caller's array.
        unsafe { hand_out(outputs, results) }
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SessionListDevices(
    session: Option<&Session>,
    status: Option<&mut Status>,
) -> Option<Box<DeviceList>> {
    guard(status, || Ok(Box::new(required(session)?.devices.clone())))
}

#[unsafe(no_mangle)]
extern "C" fn TF_ExtendSession(session: Option<&Session>, status: Option<&mut Status>) {
    guard(status, || required(session)?.inner.read_graph().map(drop));
}

/// Resetting containers cannot be told from closing the sessions that hold them, which TensorFlow does too.
#[unsafe(no_mangle)]
extern "C" fn TF_Reset(
    options: Option<&SessionOptions>,
    _containers: *const Text,
    _count: c_int,
    status: Option<&mut Status>,
) {
    guard(status, || {
        options.map(SessionOptions::resolve).transpose()?;
        let open = std::mem::take(&mut *OPEN.lock());
        open.iter().filter_map(Weak::upgrade).for_each(|session| session.close());
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CloseSession(session: Option<&Session>, status: Option<&mut Status>) {
    guard(status, || required(session).map(|session| session.inner.close()));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteSession(session: Option<Box<Session>>, status: Option<&mut Status>) {
    guard(status, || {
        drop(session);
        Ok(())
    });
}
