use tenrill_oracle::prelude::*;

/// An item shape of unknown rank.
const ANY: i32 = -1;

fn reserve(g: &Builder, item_shape: impl Into<Operand>, len: i32) -> Value {
    g.op("TensorListReserve").input(item_shape).input(len).attr("element_dtype", F32).output()
}

fn from_tensor(g: &Builder, tensor: impl Into<Operand>) -> Value {
    g.op("TensorListFromTensor").input(tensor).input(ANY).output()
}

fn set<'a>(g: &'a Builder, list: Value, index: i32, item: impl Into<Operand>) -> NodeBuilder<'a> {
    g.op("TensorListSetItem").input(list).input(index).input(item)
}

fn get(g: &Builder, list: Value, index: i32) -> Value {
    g.op("TensorListGetItem").input(list).input(index).input(ANY).attr("element_dtype", F32).output()
}

fn stack(g: &Builder, list: Value) -> Value {
    g.op("TensorListStack").input(list).input(ANY).attr("element_dtype", F32).output()
}

fn length(g: &Builder, list: Value) -> Value {
    g.apply("TensorListLength", &[list])
}

/// Each has its own graph, since TensorFlow finds some of these mistakes as it imports one.
#[track_caller]
pub fn all_fail(cases: &[fn(&Builder) -> Value]) {
    for case in cases {
        let g = graph();
        let result = case(&g);
        g.sessions().run().fetch(result).fails();
    }
}

#[test]
fn every_dtype_is_gathered() {
    for dtype in [F16, F32, U8, I64, DType::Complex128, DType::Bool, DType::String] {
        let g = graph();
        let x = g.placeholder(dtype);
        let list = g.op("TensorListResize").input(from_tensor(&g, x)).input(4).output();
        let rows =
            g.op("TensorListGather").input(list).input([2, 3, 0, 2]).input(ANY).attr("element_dtype", dtype).output();
        g.sessions().run().feed(x, random(dtype, &[3, 2, 2])).fetch(rows).check();
    }
}

#[test]
fn setting_an_item_leaves_the_old_list_alone() {
    let g = graph();
    let x = g.placeholder(F32);
    let first = set(&g, reserve(&g, [-1], 3), 1, x).output();
    let second = set(&g, first, 1, f32s(&[2])).output();
    let grown = set(&g, second, 5, x).attr("resize_if_index_out_of_bounds", true).output();
    let fetches = [stack(&g, first), stack(&g, second), stack(&g, grown), get(&g, first, 0), get(&g, first, 1)];
    let mut sessions = g.sessions();
    (0..2).for_each(|_| _ = sessions.run().feed(x, f32s(&[2])).fetch_all(fetches).check());
}

fn stack_as(g: &Builder, dtype: DType, len: i32) -> Value {
    let stack = g.op("TensorListStack").input(reserve(g, ANY, 2)).input([2, 3]);
    stack.attr("element_dtype", dtype).attr("num_elements", len).output()
}

fn ragged(g: &Builder) -> Value {
    set(g, set(g, reserve(g, ANY, 2), 0, f32s(&[1])).output(), 1, f32s(&[2])).output()
}

#[test]
fn items_that_are_not_set_are_zeros() {
    let g = &graph();
    let shape_of = |list, dtype| g.op("TensorListElementShape").input(list).attr("shape_type", dtype).output();
    let values = [
        stack(g, reserve(g, [2i64, 3], 2)),
        stack(g, reserve(g, [2], 0)),
        stack_as(g, F32, 2),
        get(g, ragged(g), 1),
        shape_of(reserve(g, [-1, 3], 1), I64),
        shape_of(reserve(g, ANY, 1), I32),
        length(g, reserve(g, ANY, 2)),
    ];
    g.sessions().run().fetch_all(values).check();
}

#[test]
fn shapes_and_indices_are_checked() {
    all_fail(&[
        |g| stack(g, reserve(g, ANY, 2)),
        |g| stack(g, ragged(g)),
        |g| stack(g, reserve(g, [-1], 0)),
        |g| stack_as(g, F32, 3),
        |g| stack_as(g, I32, 2),
        |g| get(g, reserve(g, ANY, 2), 0),
        |g| get(g, reserve(g, [1], 2), 2),
        |g| length(g, set(g, reserve(g, [1], 2), 2, f32s(&[1])).output()),
        |g| length(g, set(g, reserve(g, [1], 2), 0, f32s(&[2])).output()),
        |g| length(g, set(g, reserve(g, [1], 2), 0, i32s(&[1])).output()),
        |g| length(g, reserve(g, ANY, -1)),
    ]);
    let g = graph();
    let item = get(&g, reserve(&g, [1], 1), -1);
    g.sessions().run().fetch(item).expect_code(Code::InvalidArgument);
}

#[test]
fn a_long_list_costs_nothing_until_it_is_filled() {
    let g = graph();
    let length = length(&g, reserve(&g, ANY, i32::MAX));
    g.sessions().run().fetch(length).expect([i32::MAX]);
}

#[test]
fn pushing_and_popping() {
    let g = graph();
    let empty = g.op("EmptyTensorList").input(ANY).input(2).attr("element_dtype", F32).output();
    let push = |list, len| g.op("TensorListPushBack").input(list).input(f32s(&[len])).output();
    let pop = |list| g.op("TensorListPopBack").input(list).input(ANY).attr("element_dtype", F32).outputs();
    let full = push(push(empty, 2), 3);
    let values = [pop(full)[1], stack(&g, pop(full)[0]), pop(reserve(&g, [2], 1))[1]];
    let (underflow, overflow) = (pop(empty)[1], length(&g, push(full, 1)));
    let mut sessions = g.sessions();
    sessions.run().fetch_all(values).check();
    sessions.run().fetch(underflow).fails();
    sessions.run().fetch(overflow).fails();
}

fn scatter(g: &Builder, indices: &[i32], len: i32) -> Value {
    stack(g, g.op("TensorListScatterV2").input(f32s(&[2, 3])).input(indices).input(ANY).input(len).output())
}

fn scatter_into(g: &Builder, indices: &[i32]) -> Value {
    let list = g.op("TensorListScatter").input([[1f32], [2.]]).input([2, 0]).input([1]).output();
    stack(g, g.op("TensorListScatterIntoExistingList").input(list).input([[7f32], [8.]]).input(indices).output())
}

#[test]
fn scattering() {
    let g = &graph();
    let values = [scatter(g, &[3, 1], -1), scatter(g, &[1, 1], 4), scatter_into(g, &[3, 0])];
    let with_gap = scatter_into(g, &[4, 0]);
    g.sessions().run().fetch_all(values).check();
    // TensorFlow closes the gap, and ends the list with garbage.
    g.sessions().run().fetch(with_gap).expect([[[8f32], [0.], [1.], [0.], [7.]]]);
    all_fail(&[
        |g| scatter(g, &[3, 1], 3),
        |g| scatter(g, &[0, -1], 3),
        |g| scatter(g, &[0, 1], -2),
        |g| scatter_into(g, &[1]),
    ]);
}

fn split(g: &Builder, lengths: &[i64]) -> Value {
    g.op("TensorListSplit").input(f32s(&[5, 2])).input([-1, 2]).input(lengths).output()
}

fn concat(g: &Builder, list: Value, lengths: &[i64]) -> Vec<Value> {
    g.op("TensorListConcatV2").input(list).input([-1, 2]).input(lengths).attr("element_dtype", F32).outputs()
}

fn one_of_three(g: &Builder) -> Value {
    set(g, reserve(g, ANY, 3), 1, f32s(&[1, 2])).output()
}

#[test]
fn splitting_and_concatenating() {
    let g = &graph();
    let values = [
        concat(g, split(g, &[2, 0, 3]), &[]),
        concat(g, one_of_three(g), &[2, 1, 3]),
        concat(g, one_of_three(g), &[]),
        concat(g, reserve(g, ANY, 0), &[]),
        g.op("TensorListConcat").input(split(g, &[4, 1])).attr("element_dtype", F32).outputs(),
    ];
    g.sessions().run().fetch_all(values.concat()).check();
    all_fail(&[
        |g| concat(g, split(g, &[2, 2]), &[])[0],
        |g| concat(g, set(g, one_of_three(g), 2, f32s(&[2, 2])).output(), &[])[0],
        |g| concat(g, from_tensor(g, f32s(&[3])), &[])[0],
    ]);
}
