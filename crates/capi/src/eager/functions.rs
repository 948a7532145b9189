//! A `TFE_Context`'s functions, and its run metadata.

use tenrill_eager::Context;

use crate::boundary::{Text, array, guard, required};
use crate::buffer::{Buffer, decode};
use crate::function::Function;
use crate::status::Status;

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_ContextAddFunctionDef(
    context: Option<&Context>,
    encoded: *const u8,
    len: usize,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        let definition = decode(unsafe { array(encoded, len) }?)?;
        required(context)?.add_function(&tenrill_graph::Function::new(&definition))
    });
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextAddFunction(
    context: Option<&Context>,
    function: Option<&Function>,
    status: Option<&mut Status>,
) {
    guard(status, || required(context)?.add_function(&required(function)?.inner));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextRemoveFunction(context: Option<&Context>, name: Text, status: Option<&mut Status>) {
    guard(status, || required(context)?.remove_function(&name.get()));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextHasFunction(context: Option<&Context>, name: Text) -> u8 {
    context.is_some_and(|context| context.function(&name.get()).is_ok()).into()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextGetFunction(
    context: Option<&Context>,
    name: Text,
    status: Option<&mut Status>,
) -> Option<Box<Function>> {
    guard(status, || required(context)?.function(&name.get()).map(Function::new))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextGetFunctionDef(
    context: Option<&Context>,
    name: Text,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    guard(status, || required(result)?.overwrite(required(context)?.function(&name.get())?.encoded()));
}

/// Functions that come through C have no stack traces, so the message is empty.
#[unsafe(no_mangle)]
extern "C" fn TFE_ContextGetGraphDebugInfo(
    context: Option<&Context>,
    name: Text,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    guard(status, || required(context)?.function(&name.get()).and_then(|_| required(result)?.overwrite(&[])));
}

/// TensorFlow records these names only in debug builds of a runtime that it no longer has.
#[unsafe(no_mangle)]
extern "C" fn TFE_GetExecutedOpNames(
    context: Option<&Context>,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    guard(status, || required(context).and_then(|_| required(result)?.overwrite(&[])));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextEnableRunMetadata(context: Option<&Context>) {
    context.into_iter().for_each(|context| context.collect_graphs(true));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextDisableRunMetadata(context: Option<&Context>) {
    context.into_iter().for_each(|context| context.collect_graphs(false));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextEnableGraphCollection(context: Option<&Context>) {
    TFE_ContextEnableRunMetadata(context);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextDisableGraphCollection(context: Option<&Context>) {
    TFE_ContextDisableRunMetadata(context);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextExportRunMetadata(
    context: Option<&Context>,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let result = required(result)?;
        result.ensure_empty()?;
        result.store(&required(context)?.take_run_metadata()?)
    });
}
