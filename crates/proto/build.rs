//! Compiles the schemas twice over: whole, for the text format, and pruned, for the Rust types.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::PathBuf;

use prost::Message;
use protox::prost_reflect::prost_types::field_descriptor_proto::Type;
use protox::prost_reflect::prost_types::{DescriptorProto, FileDescriptorSet};

const SCHEMAS: &[&str] =
    &["api.proto", "checkpoint.proto", "config.proto", "event.proto", "example.proto", "saved_model.proto"];

/// The messages that get Rust types, with all that they reach.
const ROOTS: &[&str] = &[
    "ApiDefs",
    "BundleEntryProto",
    "BundleHeaderProto",
    "ConfigProto",
    "Event",
    "Example",
    "FunctionDef",
    "HandleData",
    "HistogramProto",
    "KernelList",
    "MetaGraphDef",
    "OpList",
    "RunMetadata",
    "RunOptions",
    "SavedModel",
    "SavedObjectGraph",
    "SavedTensorSlices",
    "SequenceExample",
    "TrackableObjectGraph",
    "VariableDef",
];

/// Big or rarely read messages. A field of such a type stays encoded, as a view of the file's bytes.
const UNDECODED: &[&str] = &[
    "AllocatorMemoryUsed",
    "ClusterDef",
    "ConfigProto.Experimental",
    "CostGraphDef",
    "DebugOptions",
    "FullTypeDef",
    "FunctionDef",
    "GPUOptions",
    "GraphDebugInfo",
    "GraphOptions",
    "MemoryStats",
    "MetaGraphDef",
    "NodeDef.ExperimentalDebugInfo",
    "OpList",
    "ResourceHandleProto",
    "RunMetadata.FunctionGraphs",
    "RunOptions.Experimental",
    "SavedObjectGraph",
    "SessionMetadata",
    "ThreadPoolOptionProto",
    "TypeSpecProto",
];

/// Boxing these keeps an attr small, and a graph has several for each node.
const BOXED_ATTR_VALUES: &[&str] = &["func", "list", "tensor"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=schemas");
    let out_dir = PathBuf::from(std::env::var("OUT_DIR")?);
    let mut compiler = protox::Compiler::new(["schemas"])?;
    let mut schemas = compiler.include_imports(true).open_files(SCHEMAS)?.file_descriptor_set();
    std::fs::write(out_dir.join("schemas.bin"), schemas.encode_to_vec())?;

    prune(&mut schemas);
    let mut config = prost_build::Config::new();
    config.bytes(["."]).btree_map(["."]).enable_type_names().prost_types_path("::prost_reflect::prost_types");
    for field in BOXED_ATTR_VALUES {
        config.boxed(format!(".tensorflow.AttrValue.value.{field}"));
    }
    Ok(config.compile_fds(schemas)?)
}

fn prune(schemas: &mut FileDescriptorSet) {
    for message in schemas.file.iter_mut().flat_map(|file| &mut file.message_type) {
        simplify_fields(message, &message.name.clone().unwrap_or_default());
    }

    let mut reached = BTreeSet::new();
    let mut pending: Vec<String> = ROOTS.iter().map(|&name| name.into()).collect();
    while let Some(name) = pending.pop() {
        let message = schemas.file.iter().flat_map(|file| &file.message_type).find(|message| message.name() == name);
        if let (true, Some(message)) = (reached.insert(name), message) {
            list_used_types(message, &mut pending);
        }
    }
    for file in schemas.file.iter_mut().filter(|file| file.package() == "tensorflow") {
        file.message_type.retain(|message| reached.contains(message.name()));
        file.enum_type.retain(|enumeration| reached.contains(enumeration.name()));
    }
}

/// Retypes fields without changing their wire format. Dtypes become numbers, as `DType` is their Rust type.
fn simplify_fields(message: &mut DescriptorProto, path: &str) {
    for field in &mut message.field {
        match field.type_name().strip_prefix(".tensorflow.") {
            Some("DataType") => field.set_type(Type::Int32),
            Some(name) if UNDECODED.contains(&name) => field.set_type(Type::Bytes),
            _ => continue,
        }
        field.type_name = None;
    }
    message.nested_type.retain_mut(|nested| {
        let path = format!("{path}.{}", nested.name());
        simplify_fields(nested, &path);
        !UNDECODED.contains(&path.as_str())
    });
}

/// Adds the top-level types that the fields of `message` refer to.
fn list_used_types(message: &DescriptorProto, names: &mut Vec<String>) {
    let used = message.field.iter().filter_map(|field| field.type_name().strip_prefix(".tensorflow."));
    names.extend(used.filter_map(|path| path.split('.').next()).map(String::from));
    for nested in &message.nested_type {
        list_used_types(nested, names);
    }
}
