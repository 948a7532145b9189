//! The kinds of iterator, and their handles.

use super::*;

#[test]
fn an_iterator_needs_a_dataset_that_fits_and_can_start_again() {
    let g = graph();
    let data = upto(&g, 2);
    let iterator = data.op("Iterator").attr("shared_name", "it").attr("container", "").output();
    let start = |data: &Data| g.op("MakeIterator").input(data.value).input(iterator).node();
    let (good, bad) = (start(&data), start(&tensors(&g, "TensorDataset", &[f32s(&[])])));
    let next = data.op("IteratorGetNextSync").input(iterator).output();
    let misshapen = data.op("IteratorGetNext").input(iterator).attr("output_shapes", [shape(&[2])]).output();
    let mut sessions = g.sessions();
    sessions.run().fetch(next).fails();
    sessions.run().target(bad).fails();
    for _ in 0..2 {
        sessions.run().target(good).check();
        sessions.run().fetch(misshapen).fails();
        sessions.run().fetch(next).check();
        (0..2).for_each(|_| drop(sessions.run().fetch(next).fails()));
    }
}

#[test]
fn anonymous_iterators_start_anew_in_each_run() {
    for op in ["AnonymousIterator", "AnonymousIteratorV2", "AnonymousIteratorV3"] {
        let g = graph();
        let data = range(&g, 4i64, 9i64, 1);
        let handles = data.op(op).outputs();
        let start = g.op("MakeIterator").input(data.value).input(handles[0]).node();
        let first = data.op("IteratorGetNext").input(handles[0]).after(start).output();
        let second = data.op("IteratorGetNext").input(handles[0]).after(first).output();
        let delete = |&deleter| g.op("DeleteIterator").input(handles[0]).input(deleter).after(second).node();
        let last = handles.get(1).map_or(start, delete);
        let mut sessions = g.sessions();
        (0..2).for_each(|_| drop(sessions.run().fetch(first).fetch(second).target(last).check()));
    }
}

#[test]
fn an_optional_element_is_absent_at_the_end() {
    let g = graph();
    let data = upto(&g, 1);
    let (iterator, start) = data.iterator();
    let optional = data.op("IteratorGetNextAsOptional").input(iterator).output();
    let (has_value, value) =
        (g.apply("OptionalHasValue", &[optional]), data.op("OptionalGetValue").input(optional).output());
    let mut sessions = g.sessions();
    sessions.run().target(start).check();
    sessions.run().fetch(has_value).fetch(value).check();
    sessions.run().fetch(has_value).check();
}

#[test]
fn one_shot_iterators_and_string_handles() {
    for op in ["IteratorFromStringHandle", "IteratorFromStringHandleV2"] {
        let g = graph();
        let factory = g.function("factory", &[], |f, _| vec![upto(f, 3).value]);
        let iterator = declaring(g.op("OneShotIterator"), &[I64]).attr("dataset_factory", &factory).output();
        let name = g.apply("IteratorToStringHandle", &[iterator]);
        let next = |handle| declaring(g.op("IteratorGetNext"), &[I64]).input(handle).output();
        let named = |name: Operand, dtype| declaring(g.op(op), &[dtype]).input(name).output();
        let (direct, indirect) = (next(iterator), next(named(name.into(), I64)));
        let wrong = [next(named(name.into(), F32)), next(named("no iterator".into(), I64))];
        let mut sessions = g.sessions();
        for next in [direct, indirect, direct] {
            sessions.run().fetch(next).check();
        }
        for next in wrong.into_iter().chain([indirect]) {
            sessions.run().fetch(next).fails();
        }
    }
}
