//! Slices and splits that can take their elements from further back.

use tenrill_graph::{Dim, Dims};
use tenrill_ops::array::join::Concat;
use tenrill_ops::array::slice::Slice;
use tenrill_ops::array::split::Split;
use tenrill_ops::array::window::{Span, Window};

use super::joins::{Join, concat_inputs};
use crate::program::{NodeId, Program, Value};

/// Makes a slice of a slice one slice, and a slice or split of a join one of only the parts that it needs.
pub fn take_from_source(program: &mut Program, id: NodeId) -> Option<()> {
    let (inputs, outputs) = (program.inputs(id), program.node(id).outputs.clone());
    let (source, windows) = match (program.op::<Slice>(id), program.op::<Split>(id)) {
        (Some(slice), _) => (inputs[0], vec![slice.window(&program.facts(inputs)).ok()??]),
        (_, Some(split)) => (inputs[split.value_input()], split.windows(&program.facts(inputs)).ok()??),
        _ => return None,
    };
    // Otherwise the source, or the split, is computed anyway, and only what needs no copy is worth taking elsewhere.
    let is_only_reader = outputs.len() == 1 && program.uses(source) == 1;
    let join = Join::of(program, source);
    for (output, window) in outputs.into_iter().zip(windows) {
        let taken = match &join {
            Some(join) => from_join(program, source, join, &window, is_only_reader),
            None if is_only_reader => from_slice(program, source, &window),
            None => None,
        };
        taken.into_iter().for_each(|taken| program.replace(output, taken));
    }
    Some(())
}

/// Adds the slice that takes a window of a value of this shape.
fn add_slice(program: &mut Program, value: Value, dims: &[Dim], window: &Window) -> Option<Value> {
    if window.covers(dims) && *window.shape == *dims {
        return Some(value);
    }
    Some(program.add("StridedSlice", Slice::of_window(window, dims)?, &[value], program.dtype(value)))
}

fn from_slice(program: &mut Program, sliced: Value, outer: &Window) -> Option<Value> {
    let (slice, inputs) = program.produced_by::<Slice>(sliced)?;
    let Window { mut spans, shape } = slice.window(&program.facts(inputs)).ok()??;
    // Axes of size 1 come and go, but the others pair up in order.
    let mut lengthy = spans.iter_mut().filter(|span| span.len != Dim::ONE);
    for (outer, (&len, &dim)) in outer.spans.iter().zip(shape.iter().zip(program.fact(sliced).dims()?)) {
        if len == Dim::ONE {
            outer.covers(Dim::ONE).then_some(())?;
            continue;
        }
        let inner = lengthy.next()?;
        if !outer.covers(dim) {
            len.size()?;
            *inner =
                Span { begin: inner.begin + outer.begin * inner.step, len: outer.len, step: inner.step * outer.step };
        }
    }
    let (source, dims) = (inputs[0], Dims::from_slice(program.fact(inputs[0]).dims()?));
    add_slice(program, source, &dims, &Window { spans, shape: outer.shape.clone() })
}

fn from_join(program: &mut Program, joined: Value, join: &Join, window: &Window, may_copy: bool) -> Option<Value> {
    let (begin, len, _) = window.spans[join.axis].concrete().filter(|&(_, len, step)| step == 1 || len == 1)?;
    let dims = Dims::from_slice(program.fact(joined).dims()?);
    // Each part that the window meets, with the part's shape and the window within it.
    let (mut pieces, mut start) = (Vec::new(), 0usize);
    for &part in &join.parts {
        if start >= begin + len {
            break;
        }
        let end = start.checked_add(join.len(program, part).size()?)?;
        let (first, last) = (begin.max(start), end.min(begin + len));
        if first < last {
            let (mut dims, mut spans) = (dims.clone(), window.spans.clone());
            (dims[join.axis], spans[join.axis]) = ((end - start).into(), Span::new(first - start, last - first));
            if join.stacks {
                dims.remove(join.axis);
                spans.remove(join.axis);
            }
            pieces.push((part, dims, Window::new(spans)));
        }
        start = end;
    }
    let are_whole = pieces.iter().all(|(_, dims, window)| window.covers(dims));
    match &pieces[..] {
        [(part, dims, piece)] if are_whole || may_copy => {
            add_slice(program, *part, dims, &Window { spans: piece.spans.clone(), shape: window.shape.clone() })
        }
        [_, _, ..] if are_whole && may_copy && !join.stacks && *window == Window::new(window.spans.clone()) => {
            let inputs = concat_inputs(program, pieces.iter().map(|piece| piece.0).collect(), join.axis);
            Some(program.add("ConcatV2", Concat { axis_first: false }, &inputs, program.dtype(joined)))
        }
        _ => None,
    }
}
