//! `TF_ImportGraphDefOptions`, `TF_ImportGraphDefResults`, and importing.

use std::ffi::{CString, c_char, c_int};

use tenrill_tensor::{Result, bail, ensure};

use crate::boundary::{Text, c_string, fill, guard, required, to_int};
use crate::buffer::Buffer;
use crate::graph::Graph;
use crate::operation::{Operation, Port};
use crate::status::Status;

/// The index that stands for a node's control output.
const CONTROL: c_int = -1;

/// The setters have no status, so operations and indices are checked by the import.
#[derive(Default)]
struct ImportOptions<'a> {
    plain: tenrill_graph::ImportOptions,
    mappings: Vec<(String, c_int, Port<'a>)>,
    control_dependencies: Vec<Option<&'a Operation>>,
    return_outputs: Vec<(String, c_int)>,
}

impl ImportOptions<'_> {
    fn resolve(&self, graph: &Graph) -> Result<tenrill_graph::ImportOptions> {
        let tensor = |name: &String, index: c_int| {
            ensure!(index >= 0, "{name}:{index} is not a tensor");
            Ok((name.clone(), index as usize))
        };
        let mut options = self.plain.clone();
        for (name, index, to) in &self.mappings {
            match (*index, to.index) {
                (CONTROL, CONTROL) => options.control_map.push((name.clone(), Operation::id_in(to.operation, graph)?)),
                (_, ..0) => bail!("{name}:{index} is mapped to the index {}", to.index),
                _ => options.input_map.push((tensor(name, *index)?, to.output_of(graph)?)),
            }
        }
        let ids = self.control_dependencies.iter().map(|&operation| Operation::id_in(operation, graph));
        options.control_dependencies = ids.collect::<Result<_>>()?;
        options.return_outputs = self.return_outputs.iter().map(|(name, i)| tensor(name, *i)).collect::<Result<_>>()?;
        Ok(options)
    }
}

struct ImportResults<'a> {
    outputs: Vec<Port<'a>>,
    operations: Vec<&'a Operation>,
    missing_names: Vec<*const c_char>,
    missing_indices: Vec<c_int>,
    _missing_name_storage: Vec<CString>,
}

fn import<'a>(
    graph: Option<&'a Graph>,
    graph_def: Option<&Buffer>,
    options: Option<&ImportOptions>,
) -> Result<ImportResults<'a>> {
    let (graph, graph_def) = (required(graph)?, required(graph_def)?.decode()?);
    let options = options.map(|options| options.resolve(graph)).transpose()?.unwrap_or_default();
    let mut nodes = graph.shared.write();
    let results = nodes.import(graph_def, &options)?;
    let names: Vec<_> = results.missing_mappings.iter().map(|(name, _)| c_string(name)).collect();
    Ok(ImportResults {
        outputs: results.outputs.iter().map(|&output| Port::new(graph, &nodes, output)).collect(),
        operations: results.nodes.iter().map(|&id| graph.operation(&nodes, id)).collect(),
        missing_names: names.iter().map(|name| name.as_ptr()).collect(),
        missing_indices: results.missing_mappings.iter().map(|(_, index)| index.map_or(CONTROL, to_int)).collect(),
        _missing_name_storage: names,
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphImportGraphDef(
    graph: Option<&Graph>,
    graph_def: Option<&Buffer>,
    options: Option<&ImportOptions>,
    status: Option<&mut Status>,
) {
    guard(status, || import(graph, graph_def, options));
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphImportGraphDefWithResults<'a>(
    graph: Option<&'a Graph>,
    graph_def: Option<&Buffer>,
    options: Option<&ImportOptions>,
    status: Option<&mut Status>,
) -> Option<Box<ImportResults<'a>>> {
    guard(status, || import(graph, graph_def, options).map(Box::new))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphImportGraphDefWithResultsNoSerialization<'a>(
    _: Option<&'a Graph>,
    _: Option<&Buffer>,
    _: Option<&ImportOptions>,
    status: Option<&mut Status>,
) -> Option<Box<ImportResults<'a>>> {
    guard(status, || bail!(Unimplemented, "a C++ GraphDef cannot be read: use TF_GraphImportGraphDefWithResults"))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_GraphImportGraphDefWithReturnOutputs<'a>(
    graph: Option<&'a Graph>,
    graph_def: Option<&Buffer>,
    options: Option<&ImportOptions>,
    outputs: *mut Port<'a>,
    count: c_int,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let expected = TF_ImportGraphDefOptionsNumReturnOutputs(options);
        ensure!(count == expected, "the options return {expected} outputs, and there is room for {count}");
        ensure!(count == 0 || !outputs.is_null(), "the array for the returned outputs is null");
        // SAFETY: the caller's array.
        unsafe { fill(outputs, count, import(graph, graph_def, options)?.outputs) }
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewImportGraphDefOptions<'a>() -> Box<ImportOptions<'a>> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteImportGraphDefOptions(_: Option<Box<ImportOptions>>) {}

/// Each row is a function that changes the options, unless they are null.
macro_rules! setters {
    ($($name:ident($options:ident $(, $parameter:ident: $type:ty)*) => $change:expr;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(clippy::needless_lifetimes, reason = "some rows name it")]
        extern "C" fn $name<'a>($options: Option<&mut ImportOptions<'a>> $(, $parameter: $type)*) {
            if let Some($options) = $options {
                $change;
            }
        }
    )*};
}

setters! {
    TF_ImportGraphDefOptionsSetPrefix(options, prefix: Text) => options.plain.prefix = prefix.get().into();
    TF_ImportGraphDefOptionsSetDefaultDevice(options, name: Text) => options.plain.default_device = name.get().into();
    TF_ImportGraphDefOptionsSetUniquifyNames(options, on: u8) => options.plain.uniquify_names = on != 0;
    TF_ImportGraphDefOptionsSetUniquifyPrefix(options, on: u8) => options.plain.uniquify_prefix = on != 0;
    TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, on: u8)
        => options.plain.ignore_colocation = on == 0;
    TF_ImportGraphDefOptionsAddInputMapping(options, name: Text, index: c_int, to: Port<'a>)
        => options.mappings.push((name.get().into(), index, to));
    TF_ImportGraphDefOptionsRemapControlDependency(options, name: Text, operation: Option<&'a Operation>)
        => options.mappings.push((name.get().into(), CONTROL, Port { operation, index: CONTROL }));
    TF_ImportGraphDefOptionsAddControlDependency(options, operation: Option<&'a Operation>)
        => options.control_dependencies.push(operation);
    TF_ImportGraphDefOptionsAddReturnOutput(options, name: Text, index: c_int)
        => options.return_outputs.push((name.get().into(), index));
    TF_ImportGraphDefOptionsAddReturnOperation(options, name: Text)
        => options.plain.return_nodes.push(name.get().into());
}

#[unsafe(no_mangle)]
extern "C" fn TF_ImportGraphDefOptionsNumReturnOutputs(options: Option<&ImportOptions>) -> c_int {
    options.map_or(0, |options| to_int(options.return_outputs.len()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_ImportGraphDefOptionsNumReturnOperations(options: Option<&ImportOptions>) -> c_int {
    options.map_or(0, |options| to_int(options.plain.return_nodes.len()))
}

/// Points the caller's variables at an array.
fn lend<T>(items: Option<&Vec<T>>, count: Option<&mut c_int>, start: Option<&mut *const T>) {
    if let Some(count) = count {
        *count = items.map_or(0, |items| to_int(items.len()));
    }
    if let Some(start) = start {
        *start = items.map_or(std::ptr::null(), Vec::as_ptr);
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_ImportGraphDefResultsReturnOutputs<'a>(
    results: Option<&ImportResults<'a>>,
    count: Option<&mut c_int>,
    outputs: Option<&mut *const Port<'a>>,
) {
    lend(results.map(|results| &results.outputs), count, outputs);
}

#[unsafe(no_mangle)]
extern "C" fn TF_ImportGraphDefResultsReturnOperations<'a>(
    results: Option<&ImportResults<'a>>,
    count: Option<&mut c_int>,
    operations: Option<&mut *const &'a Operation>,
) {
    lend(results.map(|results| &results.operations), count, operations);
}

#[unsafe(no_mangle)]
extern "C" fn TF_ImportGraphDefResultsMissingUnusedInputMappings(
    results: Option<&ImportResults>,
    count: Option<&mut c_int>,
    names: Option<&mut *const *const c_char>,
    indices: Option<&mut *const c_int>,
) {
    lend(results.map(|results| &results.missing_names), count, names);
    lend(results.map(|results| &results.missing_indices), None, indices);
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteImportGraphDefResults(_: Option<Box<ImportResults>>) {}
