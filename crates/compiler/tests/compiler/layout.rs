//! Chains of ops that move elements get shorter, and give the same results.

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use tenrill_compiler::program::Value;
use tenrill_compiler::{Program, Stage, optimize};
use tenrill_graph::{Dim, Dims, Fact, Op, Standalone};
use tenrill_kernels::Pool;
use tenrill_ops::array::fill::FillLike;
use tenrill_ops::array::join::{Concat, Pack};
use tenrill_ops::array::repeat::{BroadcastTo, Tile};
use tenrill_ops::array::slice::{Cut, Slice};
use tenrill_ops::array::split::Split;
use tenrill_ops::array::transpose::Transpose;
use tenrill_ops::math::{Binary, BinaryFn, Cast, Select};
use tenrill_tensor::{DType, Tensor};

/// A program, with a sample of each of its values. They are float64, which no fusion touches.
#[derive(Default)]
struct Sketch {
    program: Program,
    samples: HashMap<Value, Tensor>,
}

impl Sketch {
    /// A parameter whose negative sizes are hidden from the compiler.
    fn input(&mut self, sizes: &[i64]) -> Value {
        let value = self.program.add_parameter(Program::ROOT, DType::F64);
        let dims: Dims = sizes.iter().map(|&size| if size < 0 { Dim::UNKNOWN } else { Dim::new(size) }).collect();
        self.program.learn(value, Fact::new(dims));
        self.program.parameters.push(value);
        let shape: Vec<usize> = sizes.iter().map(|size| size.unsigned_abs() as usize).collect();
        let numbers = (1000 * self.samples.len()..).take(shape.iter().product()).map(|number| number as f64);
        self.samples.insert(value, Tensor::new(&shape, &numbers.collect::<Vec<_>>()).unwrap());
        value
    }

    fn constant(&mut self, tensor: Tensor) -> Value {
        let value = self.program.add_constant(tensor.clone());
        self.samples.insert(value, tensor);
        value
    }

    fn apply(&mut self, name: &'static str, op: impl Op, inputs: &[Value]) -> Vec<Value> {
        let op: Arc<dyn Op> = Arc::new(op);
        let samples = op.evaluate(inputs.iter().map(|input| self.samples[input].clone()), &Standalone(Pool::SERIAL));
        let samples = samples.unwrap();
        let outputs = self.program.add_op(name, op, inputs, &samples.iter().map(Tensor::dtype).collect::<Vec<_>>());
        self.samples.extend(outputs.iter().copied().zip(samples));
        outputs.to_vec()
    }

    fn with_list(&mut self, name: &'static str, op: impl Op, input: Value, list: &[i32]) -> Value {
        let list = self.constant(Tensor::vector(list).unwrap());
        self.apply(name, op, &[input, list])[0]
    }

    fn transpose(&mut self, input: Value, order: &[i32]) -> Value {
        self.with_list("Transpose", Transpose, input, order)
    }

    fn slice(&mut self, input: Value, cuts: &[Cut]) -> Value {
        self.apply("StridedSlice", Slice::Fixed(cuts.into()), &[input])[0]
    }

    fn concat(&mut self, parts: &[Value], axis: i32) -> Value {
        let axis = self.constant(Tensor::scalar(axis));
        self.apply("ConcatV2", Concat { axis_first: false }, &[parts, &[axis]].concat())[0]
    }

    fn split(&mut self, input: Value, axis: i32, count: usize) -> Vec<Value> {
        let axis = self.constant(Tensor::scalar(axis));
        self.apply("Split", Split::Even { count }, &[axis, input])
    }

    fn cast(&mut self, input: Value, to: DType) -> Value {
        self.apply("Cast", Cast { from: self.program.dtype(input), to, truncate: false }, &[input])[0]
    }

    /// Checks that the optimized program gives the same results, and returns the names of its ops.
    #[track_caller]
    fn optimized(&self, results: &[Value]) -> Vec<&'static str> {
        let mut program = self.program.clone();
        program.set_results(Program::ROOT, results);
        let before = program.to_string();
        let mut stages = [Stage { work: program, device: 0, after: Vec::new() }];
        optimize(&mut stages, Pool::SERIAL).unwrap();
        let [Stage { work: program, .. }] = stages;
        let mut values: HashMap<_, _> = program.parameters.iter().map(|p| (*p, self.samples[p].clone())).collect();
        let read =
            |values: &HashMap<_, Tensor>, value| program.constant(value).unwrap_or_else(|| &values[&value]).clone();
        let nodes = program.nodes(Program::ROOT);
        for &id in &nodes {
            let inputs = program.inputs(id).iter().map(|&input| read(&values, input));
            let outputs = program.any_op(id).unwrap().evaluate(inputs, &Standalone(Pool::SERIAL)).unwrap();
            values.extend(program.node(id).outputs.iter().copied().zip(outputs));
        }
        for (old, &new) in results.iter().zip(program.results(Program::ROOT)) {
            assert_eq!(read(&values, new), self.samples[old], "{before}became\n{program}");
        }
        nodes.into_iter().map(|id| program.node(id).op_name).collect()
    }
}

fn range(begin: i64, end: i64, step: i64) -> Cut {
    Cut::Range { begin: Some(Dim::new(begin)), end: Some(Dim::new(end)), step: Dim::new(step) }
}

#[test]
fn transposes_merge_or_cancel() {
    let mut s = Sketch::default();
    let x = s.input(&[-2, 3, 4]);
    let first = s.transpose(x, &[1, 2, 0]);
    let (again, back) = (s.transpose(first, &[1, 2, 0]), s.transpose(first, &[2, 0, 1]));
    assert_eq!(s.optimized(&[again]), ["Transpose"]);
    assert!(s.optimized(&[back]).is_empty());

    let cast = s.cast(first, DType::I64);
    let back = s.transpose(cast, &[2, 0, 1]);
    assert_eq!(s.optimized(&[back]), ["Cast"]);
    assert_eq!(s.optimized(&[back, cast]), ["Transpose", "Cast", "Transpose"]);
}

#[test]
fn slices_of_slices_merge() {
    let mut s = Sketch::default();
    let x = s.input(&[-2, 3, 20]);
    let inner = s.slice(x, &[Cut::ALL, Cut::Index(Dim::ONE), Cut::NewAxis, range(17, 2, -2)]);
    let outer = s.slice(inner, &[Cut::Ellipsis, range(1, 7, 3)]);
    assert_eq!(s.optimized(&[outer]), ["StridedSlice"]);
}

#[test]
fn pieces_of_a_join_come_from_its_parts() {
    let mut s = Sketch::default();
    let parts = [s.input(&[-2, 4]), s.input(&[-2, 4]), s.input(&[-2, 4])];
    let (joined, stacked) = (s.concat(&parts, 1), s.apply("Pack", Pack { axis: 1 }, &parts)[0]);
    let (thirds, layers) = (s.split(joined, 1, 3), s.apply("Unpack", Split::Unpack { count: 3, axis: -2 }, &[stacked]));
    assert!(s.optimized(&[thirds, layers].concat()).is_empty());

    let [inside, two, across] =
        [(5, 7), (4, 12), (3, 6)].map(|(from, to)| s.slice(joined, &[Cut::ALL, range(from, to, 1)]));
    assert_eq!(s.optimized(&[inside]), ["StridedSlice"]);
    assert_eq!(s.optimized(&[two]), ["ConcatV2"]);
    assert_eq!(s.optimized(&[across]), ["ConcatV2", "StridedSlice"]);
}

#[test]
fn joins_flatten_and_undo_splits() {
    let mut s = Sketch::default();
    let (x, y, empty) = (s.input(&[-2, 4]), s.input(&[-2, 1]), s.input(&[-2, 0]));
    let inner = s.concat(&[x, y], -1);
    let (outer, padded) = (s.concat(&[y, inner, x], 1), s.concat(&[empty, x], 1));
    assert_eq!(s.optimized(&[outer, padded]), ["ConcatV2"]);

    let halves = s.split(x, 1, 2);
    let (whole, crosswise) = (s.concat(&halves, 1), s.concat(&halves, 0));
    assert!(s.optimized(&[whole]).is_empty());
    assert_eq!(s.optimized(&[crosswise]), ["Split", "ConcatV2"]);
}

#[test]
fn repeats_are_left_to_broadcasting() {
    let mut s = Sketch::default();
    let (matrix, column, row) = (s.input(&[3, 4]), s.input(&[3, 1]), s.input(&[2]));
    let columns = s.with_list("Tile", Tile, column, &[1, 4]);
    let spread = s.with_list("BroadcastTo", BroadcastTo, column, &[3, 4]);
    let rows = s.with_list("Tile", Tile, row, &[2]);
    let [tiled, broadcast, both, periodic] = [[matrix, columns], [spread, matrix], [columns, spread], [matrix, rows]]
        .map(|operands| s.apply("Sub", Binary(BinaryFn::Sub), &operands)[0]);
    assert_eq!(s.optimized(&[tiled, broadcast]), ["Sub", "Sub"]);
    assert_eq!(s.optimized(&[both]), ["BroadcastTo", "Sub"]);
    assert_eq!(s.optimized(&[periodic]), ["Tile", "Sub"]);

    let flags = s.cast(column, DType::Bool);
    let flags = s.with_list("Tile", Tile, flags, &[1, 4]);
    let zeros = s.apply("ZerosLike", FillLike(Tensor::scalar(0f64)), &[matrix])[0];
    let masked = s.apply("Select", Select { broadcasts: false }, &[flags, zeros, matrix]);
    assert_eq!(s.optimized(&masked), ["Cast", "Select"]);
}

/// Adds a random op that moves the elements of `x`.
fn random_move(s: &mut Sketch, x: Value, rng: &mut Rng) -> Vec<Value> {
    let shape = s.samples[&x].shape().to_vec();
    let axis = rng.usize(..shape.len().max(1));
    match rng.u8(..8) {
        choice if shape.is_empty() || choice == 0 => {
            let doubled = s.apply("Add", Binary(BinaryFn::Add), &[x, x])[0];
            s.apply("Pack", Pack { axis: axis as i64 }, &[x, doubled])
        }
        1 => {
            let mut order: Vec<i32> = (0..shape.len() as i32).collect();
            rng.shuffle(&mut order);
            vec![s.transpose(x, &order)]
        }
        2 | 3 => {
            let other = s.input(&shape.iter().map(|&size| size as i64).collect::<Vec<_>>());
            vec![s.concat(&[other, x, other][..rng.usize(2..4)], axis as i32)]
        }
        4 if shape[axis].is_multiple_of(2) => s.split(x, axis as i32, 2),
        4 => s.apply("Unpack", Split::Unpack { count: shape[axis], axis: axis as i64 }, &[x]),
        _ => {
            let mut cut = |size: i64| match rng.u8(..7) {
                0 if size > 0 => Cut::Index(Dim::new(rng.i64(-size..size))),
                1 => range(rng.i64(0..=size / 2), rng.i64(size / 2..=size), rng.i64(1..3)),
                2 => range(rng.i64(size / 2..=size), rng.i64(-size - 1..=-size / 2), rng.i64(-2..0)),
                3 => range(size / 2, size, 1),
                _ => Cut::ALL,
            };
            let mut cuts: Vec<Cut> = shape.iter().map(|&size| cut(size as i64)).collect();
            if rng.u8(..4) == 0 {
                cuts.insert(axis, Cut::NewAxis);
            }
            vec![s.slice(x, &cuts)]
        }
    }
}

#[test]
fn random_chains_keep_their_results() {
    for seed in 0..500 {
        let (mut s, mut rng) = (Sketch::default(), Rng::with_seed(seed));
        let sizes: Vec<i64> = (0..rng.usize(1..4)).map(|_| rng.choice([-3, -1, 1, 2, 4, 6, 7]).unwrap()).collect();
        let mut results = vec![s.input(&sizes)];
        for _ in 0..rng.usize(2..6) {
            let x = results[rng.usize(..results.len())];
            results.retain(|_| rng.u8(..8) == 0);
            results.extend(random_move(&mut s, x, &mut rng));
        }
        s.optimized(&results);
    }
}
