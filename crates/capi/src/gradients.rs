//! Adding gradients to a `TF_Graph`, and registering rules.

use std::ffi::c_int;

use tenrill_autodiff::{add_gradients, register_gradient_function};

use crate::boundary::{Text, guard, required, room};
use crate::function::Function;
use crate::graph::Graph;
use crate::operation::Port;
use crate::status::Status;

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AddGradients<'a>(
    graph: Option<&'a Graph>,
    y: *const Port,
    y_count: c_int,
    x: *const Port,
    x_count: c_int,
    dx: *const Port,
    status: Option<&mut Status>,
    dy: *mut Port<'a>,
) {
    // SAFETY: the caller's arrays.
    unsafe { TF_AddGradientsWithPrefix(graph, Text::NULL, y, y_count, x, x_count, dx, status, dy) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AddGradientsWithPrefix<'a>(
    graph: Option<&'a Graph>,
    prefix: Text,
    y: *const Port,
    y_count: c_int,
    x: *const Port,
    x_count: c_int,
    dx: *const Port,
    status: Option<&mut Status>,
    dy: *mut Port<'a>,
) {
    guard(status, || {
        let graph = required(graph)?;
        // SAFETY: the caller's arrays.
        let read = |ports, count| unsafe { Port::outputs_of(ports, count, graph) };
        let (ys, xs, seeds) = (read(y, y_count)?, read(x, x_count)?, read(dx, if dx.is_null() { 0 } else { y_count })?);
        // SAFETY: the caller's array.
        let slots = unsafe { room(dy, x_count) }?;
        let (mut nodes, prefix) = (graph.shared.write(), prefix.get());
        let prefix = Some(&*prefix).filter(|prefix| !prefix.is_empty());
        for (slot, gradient) in slots.iter_mut().zip(add_gradients(&mut nodes, prefix, &ys, &xs, &seeds)?) {
            slot.write(gradient.map_or_else(Port::default, |gradient| Port::new(graph, &nodes, gradient)));
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_RegisterGradient(name: Text, gradient: Option<&Function>, status: Option<&mut Status>) {
    let gradient = gradient.map(|gradient| gradient.inner.clone());
    guard(status, || register_gradient_function(tenrill_ops::registry(), &name.get(), gradient));
}
