//! Strided copies and gathers, against element-by-element loops.

use fastrand::Rng;
use tenrill_kernels::Pool;
use tenrill_kernels::copy::{Axis, Index, Layout, copy, copy_cloned, gather};

fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Copies `from` to the inside of a larger array, and checks that array's every byte.
fn check(rng: &mut Rng, size: usize, source_len: usize, from: &Layout) {
    let margins: Vec<usize> = from.axes.iter().map(|_| usize::from(rng.u8(..6) == 0)).collect();
    let outer: Vec<usize> = from.axes.iter().zip(&margins).map(|(axis, margin)| axis.len + 2 * margin).collect();
    let mut to = Layout::of(&outer);
    for (index, axis) in from.axes.iter().enumerate() {
        to.slice(index, margins[index], axis.len, 1);
    }
    let source = random_bytes(rng, source_len * size);
    let mut actual = random_bytes(rng, outer.iter().product::<usize>() * size);
    let mut expected = actual.clone();
    for (from, to) in from.offsets().zip(to.offsets()) {
        expected[to * size..][..size].copy_from_slice(&source[from * size..][..size]);
    }
    copy(Pool::new(0), size, &source, from, &mut actual, &to);
    assert!(actual == expected, "{size} bytes from {from:?} to {to:?}");
}

#[test]
fn random_layouts_match_a_plain_loop() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..1500 {
        let mut shape: Vec<usize> = Vec::new();
        for _ in 0..rng.usize(..6) {
            let len = rng.choice([1, 2, 2, 3, 3, 4, 5, 8, 9, 16, 17, 35, 70]).unwrap();
            shape.push(if shape.iter().product::<usize>() * len > 3000 { 1 } else { len });
        }
        let mut order: Vec<usize> = (0..shape.len()).collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let mut from = Layout::of(&shape).permuted(&order);
        for index in 0..shape.len() {
            let (len, step) = (from.axes[index].len, rng.usize(1..5));
            match rng.u8(..10) {
                0 => from.slice(index, len - 1, len, -1),
                1 => from.slice(index, 0, len.div_ceil(step), step as isize),
                2 => from.slice(index, rng.usize(..len), len, 0),
                3 => from.slice(index, len / 3, len / 2, 1),
                _ => {}
            }
        }
        let size = rng.choice([1, 2, 4, 4, 4, 8, 16]).unwrap();
        check(&mut rng, size, shape.iter().product(), &from);
    }
}

#[test]
fn copies_that_are_shared_between_threads_match_a_plain_loop() {
    let mut rng = Rng::with_seed(2);
    let cases: [(&[usize], &[usize]); 6] = [
        (&[50_001], &[0]),
        (&[301, 203], &[1, 0]),
        (&[3, 20_001], &[1, 0]),
        (&[20_001, 3], &[1, 0]),
        (&[3, 5, 4001], &[1, 0, 2]),
        (&[7, 33, 17, 19], &[0, 3, 1, 2]),
    ];
    for (shape, order) in cases {
        check(&mut rng, 4, shape.iter().product(), &Layout::of(shape).permuted(order));
    }
    check(&mut rng, 8, 1, &Layout::repeating(&[40_003]));
}

#[test]
fn offsets_follow_row_major_order() {
    let from = Layout { offset: 2, axes: [Axis { len: 2, stride: 3 }, Axis { len: 3, stride: -1 }][..].into() };
    let mut target = [""; 6];
    copy_cloned(&["a", "b", "c", "d", "e", "f"], &from, &mut target, &from.packed());
    assert_eq!(target, ["c", "b", "a", "f", "e", "d"]);
}

#[test]
#[should_panic(expected = "does not fit")]
fn a_layout_outside_its_buffer_is_refused() {
    let mut from = Layout::of(&[4]);
    from.slice(0, 2, 4, -1);
    copy(Pool::SERIAL, 1, &[0; 4], &from, &mut [0; 4], &Layout::of(&[4]));
}

#[test]
fn gathers_rows_of_any_length() {
    let mut rng = Rng::with_seed(3);
    for (row_bytes, count) in (1..140).map(|row_bytes| (row_bytes, 9)).chain([(4, 9001), (300, 501)]) {
        let source = random_bytes(&mut rng, 3 * 7 * row_bytes);
        let indices: Vec<i32> = (0..count).map(|_| rng.i32(0..7)).collect();
        let rows = |block: usize| indices.iter().map(move |&index| (block * 7 + index as usize) * row_bytes);
        let expected: Vec<u8> = (0..3).flat_map(rows).flat_map(|at| &source[at..][..row_bytes]).copied().collect();
        let mut actual = vec![0; expected.len()];
        assert_eq!(gather(Pool::new(0), &source, [7, row_bytes], Index::I32(&indices), &mut actual), Ok(()));
        assert!(actual == expected, "rows of {row_bytes} bytes");
    }
}

#[test]
fn a_gather_reports_its_first_bad_index() {
    for bad in [-1, 2, i64::MIN, i64::MAX] {
        assert_eq!(gather(Pool::SERIAL, &[1, 2], [2, 1], Index::I64(&[1, bad, 5]), &mut [0; 3]), Err((1, bad)));
    }
    assert_eq!(gather(Pool::SERIAL, &[], [0, 1], Index::I32(&[0]), &mut [0]), Err((0, 0)));
}
