use tenrill_oracle::prelude::*;

use crate::lists::all_fail;

/// An array, and the flow of its last write.
#[derive(Clone, Copy)]
struct Array<'a> {
    g: &'a Builder,
    handle: Value,
    flow: Value,
}

impl<'a> Array<'a> {
    fn new(g: &'a Builder, size: i32, attrs: &[(&str, Attr)]) -> Self {
        let node = g.op("TensorArrayV3").input(size).attr("dtype", F32);
        let outputs = attrs.iter().fold(node, |node, (name, value)| node.attr(name, value.clone())).outputs();
        Self { g, handle: outputs[0], flow: outputs[1] }
    }

    fn change(self, op: &str, first: impl Into<Operand>, second: impl Into<Operand>) -> Self {
        Self { flow: self.g.op(op).input(self.handle).input(first).input(second).input(self.flow).output(), ..self }
    }

    fn write(self, index: i32, shape: &[usize]) -> Self {
        self.change("TensorArrayWriteV3", index, f32s(shape))
    }

    fn read(self, index: i32) -> NodeBuilder<'a> {
        self.g.op("TensorArrayReadV3").input(self.handle).input(index).input(self.flow).attr("dtype", F32)
    }

    fn gather(self, indices: &[i32]) -> Value {
        self.g.op("TensorArrayGatherV3").input(self.handle).input(indices).input(self.flow).attr("dtype", F32).output()
    }

    fn concat(self) -> Vec<Value> {
        self.g.op("TensorArrayConcatV3").input(self.handle).input(self.flow).attr("dtype", F32).outputs()
    }

    fn size(self) -> NodeBuilder<'a> {
        self.g.op("TensorArraySizeV3").input(self.handle).input(self.flow)
    }
}

#[test]
fn written_items_are_read_back() {
    let g = graph();
    let new = |size, attrs: &[(&str, Attr)]| Array::new(&g, size, attrs);
    let grown = new(0, &[("dynamic_size", true.into()), ("identical_element_shapes", true.into())]).write(2, &[2]);
    let kept = new(3, &[("clear_after_read", false.into())]).change("TensorArrayScatterV3", [2, 0, 1], f32s(&[3, 2]));
    let split = new(3, &[]).change("TensorArraySplitV3", f32s(&[4, 2]), [1i64, 0, 3]);
    let none = new(0, &[]);
    let empty = g.op("TensorArrayGatherV3").input(none.handle).input(&[0; 0][..]).input(none.flow).attr("dtype", F32);
    let mut fetches = vec![
        grown.size().output(),
        grown.gather(&[0, 2]),
        kept.gather(&[1, 1, 2]),
        kept.read(1).output(),
        new(1, &[("element_shape", shape(&[2]).into())]).read(0).output(),
        empty.attr("element_shape", shape(&[2])).output(),
    ];
    fetches.extend(split.concat());
    let mut sessions = g.sessions();
    (0..2).for_each(|_| _ = sessions.run().fetch_all(&fetches).check());
}

#[test]
fn misuse_fails() {
    fn new(g: &Builder, size: i32) -> Array<'_> {
        Array::new(g, size, &[])
    }
    all_fail(&[
        |g| new(g, -1).flow,
        |g| new(g, 1).write(1, &[2]).flow,
        |g| new(g, 1).write(0, &[2]).write(0, &[2]).flow,
        |g| new(g, 1).change("TensorArrayWriteV3", 0, i32s(&[2])).flow,
        |g| new(g, 2).change("TensorArrayScatterV3", [0], f32s(&[2, 2])).flow,
        |g| new(g, 3).change("TensorArraySplitV3", f32s(&[4]), [1i64, 3]).flow,
        |g| new(g, 2).change("TensorArraySplitV3", f32s(&[4]), [1i64, 2]).flow,
        |g| Array::new(g, 2, &[("identical_element_shapes", true.into())]).write(0, &[2]).write(1, &[3]).flow,
        |g| new(g, 1).read(0).output(),
        |g| new(g, 1).write(0, &[2]).read(-1).output(),
        |g| new(g, 2).write(0, &[2]).write(1, &[3]).gather(&[0, 1]),
        |g| new(g, 2).write(0, &[2, 2]).write(1, &[2, 3]).concat()[0],
        |g| new(g, 1).write(0, &[2]).gather(&[0, 0]),
        |g| {
            let array = new(g, 1);
            array.size().after(g.op("TensorArrayCloseV3").input(array.handle).node()).output()
        },
    ]);
}
