//! Programs over random views, against indexing one element at a time.

use fastrand::Rng;
use tenrill_kernels::Pool;
use tenrill_kernels::elementwise::{
    BinaryFn, Comparison, Function, Over, Program, ProgramBuilder, Sink, Source, View, zip2,
};
use tenrill_kernels::reduce::FloatFold;

/// A row-major array, on which slices, pads and broadcasts are carried out in full.
#[derive(Clone)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

impl Array {
    /// Small integers, on which arithmetic is exact in any order.
    pub fn random(rng: &mut Rng, shape: &[usize]) -> Array {
        Array::from_fn(shape, |_| rng.i8(-9..10).into())
    }

    pub fn from_fn(shape: &[usize], mut value: impl FnMut(&mut [usize]) -> f32) -> Array {
        let values = (0..shape.iter().product()).map(|flat| value(&mut unravel(flat, shape))).collect();
        Array { shape: shape.to_vec(), values }
    }

    /// The position of an element, with broadcasting.
    pub fn position(&self, index: &[usize]) -> usize {
        let index = &index[index.len() - self.shape.len()..];
        index.iter().zip(&self.shape).fold(0, |flat, (&index, &len)| flat * len + index % len)
    }

    fn at(&self, index: &[usize]) -> f32 {
        self.values[self.position(index)]
    }

    /// Gives an axis `len` indices, each of which reads the one that `source` names, or zero.
    fn remap(&self, axis: usize, len: usize, source: impl Fn(isize) -> isize) -> Array {
        let mut shape = self.shape.clone();
        shape[axis] = len;
        Array::from_fn(&shape, |index| {
            index[axis] = source(index[axis] as isize) as usize;
            if index[axis] < self.shape[axis] { self.at(index) } else { 0.0 }
        })
    }
}

pub fn unravel(mut flat: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = shape.to_vec();
    for (index, len) in index.iter_mut().zip(shape).rev() {
        (flat, *index) = (flat / len, flat % len);
    }
    index
}

/// Up to rank 6, with axes on both sides of a vector's and a tile's length.
pub fn random_shape(rng: &mut Rng, mut budget: usize) -> Vec<usize> {
    let mut shape = Vec::new();
    for _ in 0..rng.usize(0..7) {
        let len = [1, 2, 3, 4, 7, 16, 21, 70, 600, 4500][rng.usize(0..10)].min(budget);
        budget /= len;
        shape.push(if rng.u8(0..60) == 0 { 0 } else { len });
    }
    rng.shuffle(&mut shape);
    shape
}

fn broadcastable(rng: &mut Rng, shape: &[usize]) -> Vec<usize> {
    let dropped = if rng.bool() { 0 } else { rng.usize(0..=shape.len()) };
    shape[dropped..].iter().map(|&len| if rng.u8(0..3) == 0 { 1 } else { len }).collect()
}

/// A buffer, a padded and sliced view of it that broadcasts to `shape`, and what the view holds.
fn random_operand(rng: &mut Rng, shape: &[usize]) -> (Vec<f32>, View, Array) {
    let shape = broadcastable(rng, shape);
    let steps: Vec<Option<isize>> =
        shape.iter().map(|_| (rng.u8(0..4) == 0).then(|| [1, 1, -1, 2][rng.usize(0..4)])).collect();
    let stored: Vec<usize> =
        shape.iter().zip(&steps).map(|(len, step)| len * step.map_or(1, isize::unsigned_abs)).collect();
    let mut array = Array::random(rng, &stored);
    let (buffer, mut view) = (array.values.clone(), View::dense(&stored));
    for (axis, step) in steps.into_iter().enumerate() {
        let Some(step) = step else { continue };
        let (before, after) = (rng.usize(0..3), rng.usize(0..3));
        view.pad(axis, before, after);
        let start = rng.usize(0..=before + after) + if step < 0 { shape[axis].saturating_sub(1) } else { 0 };
        view.slice(axis, start, shape[axis], step);
        array = array.remap(axis, shape[axis], |index| start as isize + index * step - before as isize);
    }
    (buffer, view, array)
}

#[test]
fn a_program_reads_any_view_and_may_overwrite_an_input() {
    let mut builder = ProgramBuilder::default();
    let [a, b, c] = [(); 3].map(|()| builder.input());
    let two = builder.constant(2.0);
    let product = builder.apply(Function::Binary(BinaryFn::Mul), &[a, b]);
    let first = builder.apply(Function::Binary(BinaryFn::Sub), &[product, c]);
    let less = builder.apply(Function::Compare(Comparison::Less), &[first, two]);
    let second = builder.apply(Function::Select, &[less, c, product]);
    let program = builder.finish(&[first, second, a]);

    let rng = &mut Rng::with_seed(1);
    for _ in 0..300 {
        let shape = random_shape(rng, 9000);
        let ((a_buffer, a_view, a), (b_buffer, b_view, b)) = (random_operand(rng, &shape), random_operand(rng, &shape));
        let c = Array::random(rng, &shape);
        let mut outputs = [c.values.clone(), c.values.clone(), c.values.clone()];
        let tiling = program.tiling(&shape, &[a_view, b_view, View::dense(&shape)], 0);
        let sources = [Source::Slice(&a_buffer), Source::Slice(&b_buffer), Source::Output(rng.usize(0..3))];
        program.run(
            Pool::new(0),
            &tiling,
            &sources,
            &mut outputs.each_mut().map(|values| values.as_mut_slice().into()),
        );

        for flat in 0..c.values.len() {
            let index = unravel(flat, &shape);
            let [a, b, c] = [&a, &b, &c].map(|array| array.at(&index));
            let expected = [a * b - c, if a * b - c < 2.0 { c } else { a * b }, a];
            assert_eq!(outputs.each_ref().map(|output| output[flat]), expected, "at {index:?} of {shape:?}");
        }
    }
}

#[test]
fn an_output_can_be_summed_over_its_last_axes() {
    let program = Program::single(Function::Binary(BinaryFn::Mul));
    let rng = &mut Rng::with_seed(6);
    for _ in 0..200 {
        let shape = random_shape(rng, 14_000);
        let kept = rng.usize(0..=shape.len());
        let ((a_buffer, a_view, a), (b_buffer, b_view, b)) = (random_operand(rng, &shape), random_operand(rng, &shape));
        let mut sums = vec![f32::NAN; shape[..kept].iter().product()];
        let tiling = program.tiling(&shape, &[a_view, b_view], shape.len() - kept);
        let sink = Sink { values: &mut sums, fold: Some((FloatFold::Sum, Over::Last)) };
        program.run(Pool::new(0), &tiling, &[Source::Slice(&a_buffer), Source::Slice(&b_buffer)], &mut [sink]);

        let products = Array::from_fn(&shape, |index| a.at(index) * b.at(index)).values;
        for (row, &sum) in sums.iter().enumerate() {
            assert_eq!(
                sum,
                products[row * tiling.folded_len..][..tiling.folded_len].iter().sum(),
                "{shape:?} after {kept}"
            );
        }
    }
}

#[test]
fn arithmetic_rounds_alike_in_a_program_and_alone() {
    let rng = &mut Rng::with_seed(8);
    for _ in 0..200 {
        let mut builder = ProgramBuilder::default();
        let mut values = [(); 3].map(|()| (builder.input(), [(); 19].map(|()| rng.f32()))).to_vec();
        for _ in 0..6 {
            let function = Function::Binary([BinaryFn::Add, BinaryFn::Sub, BinaryFn::Mul][rng.usize(0..3)]);
            let ([x, y], mut result) = ([(); 2].map(|()| values[rng.usize(values.len() - 3..values.len())]), [0.0; 19]);
            function.apply(Pool::SERIAL, &[Source::Slice(&x.1), Source::Slice(&y.1)], &mut result);
            values.push((builder.apply(function, &[x.0, y.0]), result));
        }
        let (outputs, mut results) = ([values[rng.usize(0..8)], values[8]], [[0.0; 19]; 2]);
        let program = builder.finish(&outputs.map(|output| output.0));
        let tiling = program.tiling(&[19], &[(); 3].map(|()| View::dense(&[19])), 0);
        let sources = [0, 1, 2].map(|input| Source::Slice(&values[input].1));
        program.run(
            Pool::SERIAL,
            &tiling,
            &sources,
            &mut results.each_mut().map(|result| result.as_mut_slice().into()),
        );
        assert_eq!(results, outputs.map(|output| output.1));
    }
}

#[test]
fn other_types_broadcast_at_any_rank() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..100 {
        let shape = random_shape(rng, 5000);
        let shapes = [(); 2].map(|()| broadcastable(rng, &shape));
        let [x, y] = shapes.map(|shape| Array::random(rng, &shape));
        let mut out = vec![(0.0, 0.0); shape.iter().product()];
        zip2(Pool::new(0), 100, &shape, [(&x.values, &x.shape), (&y.values, &y.shape)], &mut out, &|xs, ys, out| {
            out.iter_mut().zip(xs.iter().zip(ys)).for_each(|(out, (&x, &y))| *out = (x, y));
        });
        for (flat, &pair) in out.iter().enumerate() {
            let index = unravel(flat, &shape);
            assert_eq!(pair, (x.at(&index), y.at(&index)), "at {index:?} of {shape:?}");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_partial_vector_touches_nothing_past_its_buffer() {
    const PAGE: usize = 1 << 16;
    // SAFETY: maps two fresh pages, makes the second unreadable, and lends out only the first.
    let page = unsafe {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let start = libc::mmap(std::ptr::null_mut(), 2 * PAGE, access, flags, -1, 0);
        assert!(start != libc::MAP_FAILED && libc::mprotect(start.add(PAGE), PAGE, libc::PROT_NONE) == 0);
        std::slice::from_raw_parts_mut(start.cast::<f32>(), PAGE / size_of::<f32>())
    };
    for len in 0..40 {
        let values = page.split_at_mut(page.len() - len).1;
        values.fill(1.0);
        Function::Binary(BinaryFn::Add).apply(Pool::SERIAL, &[Source::Output(0), Source::Slice(&[2.0])], values);
        assert_eq!(values, vec![3.0; len]);
    }
}
