//! Graphs that the convolution passes rewrite, and near misses that they must leave right.

use tenrill_oracle::prelude::*;

/// Builds layers whose constants all differ.
struct Net {
    g: Builder,
    seed: std::cell::Cell<u64>,
}

impl Net {
    fn new() -> Self {
        Self { g: graph(), seed: 0.into() }
    }

    fn input(&self, dims: &[i64]) -> Value {
        self.g.op("Placeholder").attr("dtype", F32).attr("shape", shape(dims)).output()
    }

    fn weights(&self, input: Input) -> Value {
        self.g.constant(input.to_tensor(self.seed.replace(self.seed.get() + 1)))
    }

    fn window(&self, op: &str, x: Value, filter: [usize; 4], stride: i64, padding: &str) -> Value {
        let node = self.g.op(op).input(x).input(self.weights(f32s(&filter).range(-0.3, 0.3)));
        node.attr("strides", [1, stride, stride, 1]).attr("padding", padding).output()
    }

    fn conv(&self, x: Value, filter: [usize; 4], stride: i64) -> Value {
        self.window("Conv2D", x, filter, stride, "SAME")
    }

    fn with(&self, op: &str, x: Value, dims: &[usize]) -> Value {
        self.g.apply(op, &[x, self.weights(f32s(dims).range(0.5, 1.5))])
    }

    fn norm(&self, x: Value, channels: usize) -> Value {
        self.with("AddV2", self.with("Mul", self.with("Sub", x, &[channels]), &[1, 1, 1, channels]), &[channels])
    }

    fn apply(&self, op: &str, x: Value) -> Value {
        self.g.apply(op, &[x])
    }

    fn pad(&self, x: Value, amounts: &[i32]) -> Value {
        self.g.op("Pad").input(x).input(tensor(&[amounts.len() / 2, 2], amounts)).output()
    }

    fn check(&self, x: Value, shapes: &[&[usize]], results: &[Value]) {
        let mut sessions = self.g.sessions();
        for dims in shapes {
            sessions.run().feed(x, f32s(dims)).fetch_all(results).tolerance(1e-4).check();
        }
    }
}

#[test]
fn epilogues_of_convolutions() {
    let net = Net::new();
    let (g, x) = (&net.g, net.input(&[-1, -1, -1, 8]));
    let conv = || net.conv(x, [3, 3, 8, 8], 1);
    let statistics = [(); 4].map(|()| net.weights(f32s(&[8]).range(0.5, 1.5)));
    let norm = statistics.iter().fold(g.op("FusedBatchNormV3").input(conv()), |node, &terms| node.input(terms));
    let shared = net.with("BiasAdd", conv(), &[8]);
    let results = [
        net.apply("Relu", g.apply("AddV2", &[x, net.norm(net.with("BiasAdd", conv(), &[8]), 8)])),
        net.apply("Tanh", norm.attr("is_training", false).outputs()[0]),
        g.apply("Sub", &[net.weights(f32s(&[8])), net.with("RealDiv", conv(), &[])]),
        g.apply("Add", &[conv(), conv()]),
        net.with("Mul", net.apply("Relu", conv()), &[8]),
        net.with("Mul", g.apply("AddV2", &[conv(), x]), &[8]),
        net.with("AddV2", conv(), &[1, 1, 1, 1, 8]),
        net.with("AddV2", conv(), &[5, 1]),
        net.with("AddV2", net.conv(x, [1, 1, 8, 1], 1), &[8]),
        g.apply("Mul", &[shared, net.apply("Relu", shared)]),
    ];
    net.check(x, &[&[2, 4, 5, 8], &[1, 1, 5, 8], &[0, 3, 5, 8]], &results);
}

#[test]
fn epilogues_of_dense_layers_and_transposed_convolutions() {
    let net = Net::new();
    let (g, x) = (&net.g, net.input(&[2, 3, 4, 6]));
    let reshape = |value, dims: &[i32]| g.op("Reshape").input(value).input(vector(dims)).output();
    let dense = || net.with("MatMul", reshape(x, &[24, 6]), &[6, 6]);
    let enlarge = g.op("Conv2DBackpropInput").input([2, 6, 8, 5]).input(net.weights(f32s(&[3, 3, 5, 6]))).input(x);
    let enlarged = enlarge.attr("strides", [1, 2, 2, 1]).attr("padding", "SAME").output();
    let results = [
        g.apply("AddV2", &[net.with("BiasAdd", reshape(dense(), &[2, 3, 4, 6]), &[6]), x]),
        net.with("BiasAdd", reshape(dense(), &[48, 3]), &[3]),
        net.with("BiasAdd", reshape(dense(), &[12, 12]), &[12]),
        net.apply("Elu", net.with("BiasAdd", enlarged, &[5])),
    ];
    net.check(x, &[&[2, 3, 4, 6]], &results);
}

#[test]
fn padding_goes_into_windows() {
    let net = Net::new();
    let (g, x) = (&net.g, net.input(&[-1, 8, 9, 4]));
    let around = |value| net.pad(value, &[0, 0, 1, 2, 2, 0, 0, 0]);
    let pool = |value| {
        g.op("MaxPool")
            .input(value)
            .attr("ksize", [1, 3, 3, 1])
            .attr("strides", [1, 2, 2, 1])
            .attr("padding", "VALID")
            .output()
    };
    let sequences = net.pad(g.op("Reshape").input(x).input([-1, 72, 4]).output(), &[0, 0, 2, 0, 0, 0]);
    let results = [
        net.window("Conv2D", around(x), [3, 3, 4, 5], 2, "VALID"),
        net.window("DepthwiseConv2dNative", around(x), [3, 3, 4, 1], 1, "VALID"),
        net.conv(around(x), [3, 3, 4, 5], 2),
        net.window("Conv2D", net.pad(x, &[0, 0, 1, 1, 1, 1, 1, 0]), [3, 3, 5, 2], 1, "VALID"),
        net.window("Conv2D", g.op("ExpandDims").input(sequences).input(1).output(), [1, 3, 4, 4], 1, "VALID"),
        pool(around(net.apply("Relu", x))),
        pool(around(x)),
    ];
    net.check(x, &[&[2, 8, 9, 4]], &results);
}

#[test]
fn space_to_batch_is_a_dilation() {
    let net = Net::new();
    let (g, x) = (&net.g, net.input(&[-1, 8, 9, 4]));
    let blocks = |op, value, block: &[i32], margins: &[i32]| {
        g.op(op).input(value).input(vector(block)).input(tensor(&[block.len(), 2], margins)).output()
    };
    let mut results = Vec::new();
    for (op, crops) in [("Conv2D", [0, 0, 0, 0]), ("DepthwiseConv2dNative", [1, 1, 0, 2]), ("Conv2D", [3, 0, 0, 0])] {
        let convolved = net.window(op, blocks("SpaceToBatchND", x, &[2, 3], &[2, 2, 3, 3]), [3, 3, 4, 2], 1, "VALID");
        results.push(blocks("BatchToSpaceND", convolved, &[2, 3], &crops));
    }
    let sequences = blocks("SpaceToBatchND", g.op("Reshape").input(x).input([-1, 72, 4]).output(), &[5], &[10, 3]);
    let convolved =
        net.window("Conv2D", g.op("ExpandDims").input(sequences).input(1).output(), [1, 3, 4, 4], 1, "VALID");
    results.push(blocks(
        "BatchToSpaceND",
        g.op("Squeeze").input(convolved).attr("squeeze_dims", [1]).output(),
        &[5],
        &[0, 3],
    ));
    net.check(x, &[&[2, 8, 9, 4]], &results);
}

#[test]
fn strided_readers_leave_pixels_uncomputed() {
    for third_reader in [false, true] {
        let net = Net::new();
        let x = net.input(&[-1, -1, -1, 8]);
        let middle = net.apply("Relu", net.conv(x, [3, 2, 8, 4], 1));
        let block = net.apply("Relu", net.g.apply("AddV2", &[net.norm(net.conv(middle, [1, 1, 4, 8], 1), 8), x]));
        let mut results = vec![net.conv(block, [1, 1, 8, 3], 2), net.conv(block, [1, 1, 8, 5], 2)];
        results.extend(third_reader.then(|| net.conv(block, [1, 1, 8, 5], 3)));
        net.check(x, &[&[1, 6, 7, 8], &[2, 1, 4, 8]], &results);
    }
}

#[test]
fn mobile_blocks() {
    let net = Net::new();
    let (g, x) = (&net.g, net.input(&[-1, -1, -1, 12]));
    let expand = || net.apply("Relu6", net.norm(net.conv(x, [1, 1, 12, 40], 1), 40));
    let filter = |value, side, stride| {
        net.apply(
            "Relu6",
            net.norm(net.window("DepthwiseConv2dNative", value, [side, side, 40, 1], stride, "SAME"), 40),
        )
    };
    let excite = |value, keep_dims: bool| {
        let means = g.op("Mean").input(value).input([1, 2]).attr("keep_dims", keep_dims).output();
        let means = g.op("Reshape").input(means).input([-1, 1, 1, 40]).output();
        g.apply("Mul", &[value, net.apply("Sigmoid", net.conv(means, [1, 1, 40, 40], 1))])
    };
    let project = |value| net.norm(net.conv(value, [1, 1, 40, 12], 1), 12);
    let shared = expand();
    let results = [
        g.apply("AddV2", &[project(filter(expand(), 3, 1)), x]),
        project(filter(expand(), 5, 2)),
        g.apply("AddV2", &[project(excite(filter(expand(), 3, 1), true)), x]),
        project(excite(filter(expand(), 3, 2), false)),
        filter(expand(), 3, 1),
        project(filter(shared, 3, 1)),
        shared,
    ];
    net.check(x, &[&[2, 9, 15, 12], &[1, 1, 1, 12], &[0, 4, 4, 12]], &results);
}

#[test]
fn densely_connected_blocks() {
    let net = Net::new();
    let (g, x) = (&net.g, net.input(&[-1, -1, -1, 12]));
    let join = |parts: [Value; 2], axis: i32| g.op("ConcatV2").inputs(parts).input(axis).output();
    let layer =
        |value, inputs, outputs| net.conv(net.apply("Relu", net.norm(value, inputs)), [1, 1, inputs, outputs], 1);
    let pool = |op, value| {
        g.op(op).input(value).attr("ksize", [1, 2, 2, 1]).attr("strides", [1, 2, 2, 1]).attr("padding", "SAME").output()
    };
    let first = join([x, layer(x, 12, 8)], -1);
    let second = join([first, layer(first, 20, 9)], 3);
    let results = [
        pool("AvgPool", net.norm(layer(second, 29, 5), 5)),
        pool("AvgPool", net.apply("Relu", layer(second, 29, 5))),
        pool("MaxPool", layer(second, 29, 5)),
        layer(join([x, x], 2), 12, 4),
        net.conv(join([x, net.apply("Neg", x)], 3), [1, 1, 24, 4], 1),
        net.conv(net.norm(net.apply("Tanh", x), 12), [1, 1, 12, 4], 1),
        g.apply("AddV2", &[layer(x, 12, 12), x]),
    ];
    net.check(x, &[&[2, 5, 7, 12], &[0, 4, 4, 12]], &results);
}
