//! `TF_ApiDefMap`: the names and words that generators of bindings give to ops.

use std::collections::HashMap;

use parking_lot::Mutex;
use tenrill_proto::api_def::{Arg, Attr, Endpoint, Visibility};
use tenrill_proto::op_def::{ArgDef, AttrDef};
use tenrill_proto::{ApiDef, ApiDefs, OpDef, OpList, from_text};
use tenrill_tensor::{Result, ResultExt, ensure, error};

use crate::boundary::{array, guard, required};
use crate::buffer::Buffer;
use crate::status::Status;

struct ApiDefMap(Mutex<HashMap<String, ApiDef>>);

fn from_signature(op: OpDef) -> ApiDef {
    let argument = |ArgDef { name, description, .. }| Arg { rename_to: name.clone(), name, description };
    let attr = |AttrDef { name, default_value, description, .. }| Attr {
        rename_to: name.clone(),
        name,
        default_value,
        description,
    };
    ApiDef {
        visibility: Visibility::Visible.into(),
        endpoint: vec![Endpoint { name: op.name.clone(), ..Default::default() }],
        graph_op_name: op.name,
        arg_order: op.input_arg.iter().map(|argument| argument.name.clone()).collect(),
        in_arg: op.input_arg.into_iter().map(argument).collect(),
        out_arg: op.output_arg.into_iter().map(argument).collect(),
        attr: op.attr.into_iter().map(attr).collect(),
        summary: op.summary,
        description: op.description,
        ..Default::default()
    }
}

/// In a change, a field that is left at its default changes nothing.
fn update<T: Default + PartialEq>(field: &mut T, change: T) {
    if change != T::default() {
        *field = change;
    }
}

fn merge(def: &mut ApiDef, change: ApiDef) -> Result<()> {
    let absent = |name: &str| error!(FailedPrecondition, "there is no argument or attr {name}");
    for (arguments, changes) in [(&mut def.in_arg, change.in_arg), (&mut def.out_arg, change.out_arg)] {
        for Arg { name, rename_to, description } in changes {
            let argument = arguments.iter_mut().find(|argument| argument.name == name).ok_or_else(|| absent(&name))?;
            update(&mut argument.rename_to, rename_to);
            update(&mut argument.description, description);
        }
    }
    for Attr { name, rename_to, default_value, description } in change.attr {
        let attr = def.attr.iter_mut().find(|attr| attr.name == name).ok_or_else(|| absent(&name))?;
        update(&mut attr.rename_to, rename_to);
        update(&mut attr.default_value, default_value);
        update(&mut attr.description, description);
    }
    let (old, new) = (&def.arg_order, &change.arg_order);
    let is_order = new.is_empty() || new.len() == old.len() && old.iter().all(|name| new.contains(name));
    ensure!(is_order, FailedPrecondition, "{new:?} is not an order of {old:?}");
    update(&mut def.arg_order, change.arg_order);
    update(&mut def.visibility, change.visibility);
    update(&mut def.endpoint, change.endpoint);
    update(&mut def.summary, change.summary);
    update(&mut def.description, change.description);
    if !change.description_prefix.is_empty() {
        def.description = format!("{}\n{}", change.description_prefix, def.description);
    }
    if !change.description_suffix.is_empty() {
        def.description = format!("{}\n{}", def.description, change.description_suffix);
    }
    Ok(())
}

/// Makes the descriptions quote the new names of arguments and attrs.
fn with_new_names(mut def: ApiDef) -> ApiDef {
    let arguments = def.in_arg.iter().chain(&def.out_arg).map(|argument| [&argument.name, &argument.rename_to]);
    let names = arguments.chain(def.attr.iter().map(|attr| [&attr.name, &attr.rename_to]));
    let renamings: Vec<_> = names.map(|names| names.map(|name| format!("`{name}`"))).collect();
    let arguments = def.in_arg.iter_mut().chain(&mut def.out_arg).map(|argument| &mut argument.description);
    let attrs = def.attr.iter_mut().map(|attr| &mut attr.description);
    for text in arguments.chain(attrs).chain([&mut def.summary, &mut def.description]) {
        renamings.iter().for_each(|[old, new]| *text = text.replace(old, new));
    }
    def
}

/// Rewrites `field: <<END`, the lines after it and `END` as a string of the text format.
fn quote_blocks(text: &str) -> String {
    let (mut lines, mut result) = (text.lines(), String::new());
    while let Some(line) = lines.next() {
        let block =
            line.split_once(':').and_then(|(field, value)| Some((field, value.trim_start().strip_prefix("<<")?)));
        let Some((field, mark)) = block else {
            result.extend([line, "\n"]);
            continue;
        };
        let (mut quoted, mut rest) = (Vec::new(), "");
        for line in lines.by_ref() {
            if let Some(after) = line.strip_prefix(mark) {
                rest = after;
                break;
            }
            quoted.push(line);
        }
        result += &format!("{field}: \"{}\"{rest}\n", quoted.join("\n").as_bytes().escape_ascii());
    }
    result
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewApiDefMap(ops: Option<&Buffer>, status: Option<&mut Status>) -> Option<Box<ApiDefMap>> {
    guard(status, || {
        let defs = required(ops)?.decode::<OpList>()?.op.into_iter().map(|op| (op.name.clone(), from_signature(op)));
        Ok(Box::new(ApiDefMap(Mutex::new(defs.collect()))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteApiDefMap(_: Option<Box<ApiDefMap>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_ApiDefMapPut(
    map: Option<&ApiDefMap>,
    text: *const u8,
    len: usize,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        let changes: ApiDefs = from_text(&quote_blocks(&String::from_utf8_lossy(unsafe { array(text, len) }?)))?;
        let mut defs = required(map)?.0.lock();
        for change in changes.op {
            if let Some(def) = defs.get_mut(&change.graph_op_name) {
                let mut merged = def.clone();
                merge(&mut merged, change).context(|| format!("op {}", def.graph_op_name))?;
                *def = merged;
            }
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_ApiDefMapGet(
    map: Option<&ApiDefMap>,
    op: *const u8,
    len: usize,
    status: Option<&mut Status>,
) -> Option<Box<Buffer>> {
    guard(status, || {
        // SAFETY: the caller's array.
        let op = String::from_utf8_lossy(unsafe { array(op, len) }?);
        let def = required(map)?.0.lock().get(&*op).cloned();
        def.map(|def| Buffer::of_message(&with_new_names(def))).transpose()
    })?
}
