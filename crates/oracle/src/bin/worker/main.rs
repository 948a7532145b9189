//! Loads the library that its argument names, and serves requests on the socket that is its standard input.

mod api;

use std::error::Error;
use std::ffi::{CStr, CString, c_int};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::ptr::{null, null_mut};

use api::{Api, Buffer, Handle, Output, StringSlot};
use tenrill_oracle::wire::{self, Command, Open, Reply, Request, Run};
use tenrill_proto::{Bytes, TensorProto, TensorShapeProto};
use tenrill_tensor::DType;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: oracle-worker LIBRARY")?;
    // SAFETY: the tests name only implementations of the C API.
    let mut client = Client::new(unsafe { Api::load(&path) }?);
    let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    while let Ok(Request { command: Some(command) }) = wire::receive(&mut socket) {
        let reply = match command {
            Command::Open(open) => client.open(open),
            Command::Run(run) => client.run(run),
            Command::ListOps(_) => Ok(client.list_ops()),
        };
        wire::send(&mut socket, &reply.unwrap_or_else(|failure| failure))?;
    }
    // Unloading TensorFlow is slow, and may crash.
    std::mem::forget(client);
    Ok(())
}

/// Every handle here came from `api`, and is live or null.
struct Client {
    api: Api,
    status: Handle,
    import_options: Handle,
    session_options: Handle,
    graph: Handle,
    session: Handle,
}

impl Client {
    fn new(api: Api) -> Self {
        // SAFETY: these take no arguments.
        let (status, import_options, session_options) =
            unsafe { ((api.new_status)(), (api.new_import_options)(), (api.new_session_options)()) };
        Self { api, status, import_options, session_options, graph: null_mut(), session: null_mut() }
    }

    fn check(&self) -> Result<Reply, Reply> {
        // SAFETY: the status is live, and its message is a C string.
        let (code, message) =
            unsafe { ((self.api.code)(self.status), CStr::from_ptr((self.api.message)(self.status))) };
        let reply = Reply { code, message: message.to_string_lossy().into(), ..Default::default() };
        if code == 0 { Ok(reply) } else { Err(reply) }
    }

    fn list_ops(&self) -> Reply {
        // SAFETY: the buffer is read before it is deleted.
        unsafe {
            let buffer = (self.api.all_ops)();
            let op_list = copy((*buffer).data, (*buffer).length);
            (self.api.delete_buffer)(buffer);
            Reply { op_list, ..Default::default() }
        }
    }

    fn open(&mut self, open: Open) -> Result<Reply, Reply> {
        let (api, status, options) = (&self.api, self.status, self.session_options);
        // SAFETY: each deleted handle is replaced, and the strings and bytes outlive the calls.
        unsafe {
            (api.delete_session)(std::mem::take(&mut self.session), status);
            (api.delete_graph)(std::mem::replace(&mut self.graph, (api.new_graph)()));
            (api.set_config)(options, open.config.as_ptr(), open.config.len(), status);
            self.check()?;
            self.session = if let Some(folder) = open.saved_model.as_deref().map(c_string) {
                let tags = [c"serve".as_ptr()];
                (api.load_saved_model)(
                    options,
                    null(),
                    folder.as_ptr(),
                    tags.as_ptr(),
                    1,
                    self.graph,
                    null_mut(),
                    status,
                )
            } else {
                let graph_def =
                    Buffer { data: open.graph_def.as_ptr(), length: open.graph_def.len(), deallocator: None };
                (api.import)(self.graph, &graph_def, self.import_options, status);
                self.check()?;
                (api.new_session)(self.graph, options, status)
            };
        }
        self.check()
    }

    fn run(&self, run: Run) -> Result<Reply, Reply> {
        let find = |names: &[String]| names.iter().map(|name| self.find(name)).collect::<Vec<_>>();
        let (feeds, fetches) = (find(&run.feeds), find(&run.fetches));
        let targets: Vec<_> = run.targets.iter().map(|name| self.find(name).operation).collect();
        let values: Vec<_> = run.values.iter().map(|value| self.write(value)).collect();
        let mut results = vec![null_mut(); fetches.len()];
        // SAFETY: each array has the length that is passed with it.
        unsafe {
            (self.api.run)(
                self.session,
                null(),
                feeds.as_ptr(),
                values.as_ptr(),
                feeds.len() as c_int,
                fetches.as_ptr(),
                results.as_mut_ptr(),
                fetches.len() as c_int,
                targets.as_ptr(),
                targets.len() as c_int,
                null_mut(),
                self.status,
            );
        }
        let reply =
            self.check().map(|reply| Reply { tensors: results.iter().map(|&t| self.read(t)).collect(), ..reply });
        let unchanged = values.iter().zip(&run.values).all(|(&tensor, value)| self.read(tensor) == *value);
        assert!(unchanged, "the run changed a tensor that it was fed");
        for &tensor in results.iter().filter(|tensor| run.overwrite_results && !tensor.is_null()) {
            // SAFETY: a live tensor's plain bytes are its owner's to write.
            unsafe {
                if DType::from_code((self.api.tensor_type)(tensor)).is_some_and(DType::is_plain) {
                    (self.api.data)(tensor).write_bytes(0x5b, (self.api.byte_size)(tensor));
                }
            }
        }
        // SAFETY: each is ours or null, and is not used again.
        values.into_iter().chain(results).for_each(|tensor| unsafe { (self.api.delete_tensor)(tensor) });
        reply
    }

    fn find(&self, name: &str) -> Output {
        let (node, index) = name.split_once(':').unwrap_or((name, "0"));
        // SAFETY: the graph is live, and the name is a C string.
        let operation = unsafe { (self.api.operation)(self.graph, c_string(node).as_ptr()) };
        assert!(!operation.is_null(), "the graph has no node {node}");
        Output { operation, index: index.parse().expect("an output's index is a number") }
    }

    fn write(&self, value: &TensorProto) -> Handle {
        let dims: Vec<_> = value.tensor_shape.iter().flat_map(|shape| &shape.dim).map(|dim| dim.size).collect();
        let (bytes, strings) = (&value.tensor_content, &value.string_val);
        let len = bytes.len() + strings.len() * size_of::<StringSlot>();
        // SAFETY: the tensor has room for the bytes, or for a slot for each string.
        unsafe {
            let tensor = (self.api.allocate_tensor)(value.dtype, dims.as_ptr(), dims.len() as c_int, len);
            let data = (self.api.data)(tensor);
            if !bytes.is_empty() {
                data.copy_from(bytes.as_ptr(), bytes.len());
            }
            for (index, string) in strings.iter().enumerate() {
                let slot = data.cast::<StringSlot>().add(index);
                (self.api.string_init)(slot);
                (self.api.string_copy)(slot, string.as_ptr(), string.len());
            }
            tensor
        }
    }

    fn read(&self, tensor: Handle) -> TensorProto {
        let api = &self.api;
        // SAFETY: the tensor is live, and its data is as its dtype and shape describe.
        unsafe {
            let dims: Vec<_> = (0..(api.rank)(tensor)).map(|axis| (api.dim)(tensor, axis)).collect();
            let (dtype, data, count) = ((api.tensor_type)(tensor), (api.data)(tensor), dims.iter().product::<i64>());
            let mut value =
                TensorProto { dtype, tensor_shape: Some(TensorShapeProto::from_dims(dims)), ..Default::default() };
            if dtype == DType::String.code() {
                let slots = (0..count as usize).map(|index| data.cast::<StringSlot>().add(index));
                value.string_val = slots.map(|slot| copy((api.string_data)(slot), (api.string_size)(slot))).collect();
            } else {
                value.tensor_content = copy(data, (api.byte_size)(tensor));
            }
            value
        }
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("a name has no NUL")
}

/// # Safety
/// `data` points to `len` bytes, unless there are none.
unsafe fn copy(data: *const u8, len: usize) -> Bytes {
    // SAFETY: the caller's promise.
    if len == 0 { Bytes::new() } else { Bytes::copy_from_slice(unsafe { std::slice::from_raw_parts(data, len) }) }
}
