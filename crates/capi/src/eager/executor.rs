//! `TFE_Executor`.

use std::ffi::c_int;

use tenrill_eager::{Context, Executor};

use crate::boundary::{guard, required};
use crate::status::Status;

#[unsafe(no_mangle)]
extern "C" fn TFE_NewExecutor(is_async: bool, _streams_to_workers: bool, in_flight_limit: c_int) -> Box<Executor> {
    let limit = in_flight_limit.try_into().unwrap_or(0);
    Box::new(if is_async { Executor::asynchronous(limit) } else { Executor::default() })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteExecutor(_: Option<Box<Executor>>) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_ExecutorIsAsync(executor: Option<&Executor>) -> bool {
    executor.is_some_and(Executor::is_async)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ExecutorWaitForAllPendingNodes(executor: Option<&Executor>, status: Option<&mut Status>) {
    guard(status, || required(executor)?.wait());
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ExecutorClearError(executor: Option<&Executor>) {
    executor.into_iter().for_each(Executor::clear_error);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetExecutorForThread(context: Option<&Context>, executor: Option<&Executor>) {
    guard(None, || required(context.zip(executor)).map(|(context, it)| context.set_executor_for_thread(it.clone())));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextGetExecutorForThread(context: Option<&Context>) -> Option<Box<Executor>> {
    context.map(|context| context.executor().into())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextAsyncWait(context: Option<&Context>, status: Option<&mut Status>) {
    guard(status, || required(context)?.wait());
}
