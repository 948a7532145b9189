//! Norms, cross products, running sums of logarithms, histograms and ranks.

use tenrill_oracle::prelude::*;

#[test]
fn norms_and_cross_products() {
    for axes in [&[][..], &[-1], &[0, 2]] {
        case("EuclideanNorm").input(f32s(&[2, 3, 4])).input(axes).attr("keep_dims", axes.len() == 1).check();
    }
    case("EuclideanNorm").input(f32s(&[3, 4]).range(0, 5)).input(1).sweep("T").check();
    case("EuclideanNorm").input(f32s(&[0, 4])).input(0).check();
    case("EuclideanNorm").input([[f32::NAN, 1.0], [f32::NEG_INFINITY, 1.0]]).input(1).check();
    case("EuclideanNorm").input(f32s(&[3])).input(1).fails();

    let cross = |a: &[usize], b: &[usize]| case("Cross").input(f32s(a)).input(f32s(b));
    cross(&[2, 4, 3], &[2, 4, 3]).sweep("T").check();
    cross(&[0, 3], &[0, 3]).check();
    cross(&[2, 3], &[3]).fails();
    cross(&[2], &[2]).fails();
}

#[test]
fn running_sums_of_logarithms() {
    let scan = |x: Input, axis: i32| case("CumulativeLogsumexp").input(x).input(axis);
    for (exclusive, reverse) in [(false, false), (true, false), (true, true)] {
        scan(f32s(&[2, 4, 3]), -2).attr("exclusive", exclusive).attr("reverse", reverse).sweep("T").check();
    }
    scan([f32::NEG_INFINITY, f32::NEG_INFINITY, 500.0, 500.0, f32::INFINITY].into(), 0).check();
    scan(f32s(&[0, 2]), 0).check();
    scan(f32s(&[2]), 1).fails();
}

#[test]
fn histograms() {
    let count = |x: Input, range: [f32; 2], bins: i32| case("HistogramFixedWidth").input(x).input(range).input(bins);
    for bins in [1, 5, 12, 30] {
        count(f32s(&[9, 50]).range(-9, 9), [-5.0, 7.0], bins).sweep("T").check();
    }
    count(f32s(&[0]), [0.0, 1.0], 3).sweep("dtype").check();
    count([f32::INFINITY, f32::NEG_INFINITY, 1.0].into(), [0.0, 1.0], 3).check();
    count([f32::NAN].into(), [0.0, 1.0], 3).fails();
    count(f32s(&[2]), [1.0, 1.0], 3).fails();
    count(f32s(&[2]), [0.0, 1.0], 0).fails();
}

#[test]
fn nth_elements() {
    let nth = |shape: &[usize], n: i32| case("NthElement").input(f32s(shape)).input(n);
    for reverse in [false, true] {
        nth(&[2, 3, 30], 4).attr("reverse", reverse).sweep("T").check();
    }
    nth(&[400, 50], 49).check();
    nth(&[1], 0).check();
    nth(&[0, 3], 1).check();
    for (shape, n) in [(&[3][..], 3), (&[3], -1), (&[], 0)] {
        nth(shape, n).fails();
    }
}

#[test]
fn the_approximate_top_is_exact() {
    let top = |shape: &[usize], k: i32| case("ApproxTopK").input(f32s(shape)).attr("k", k).declare_shapes();
    top(&[3, 20], 4).check();
    // TensorFlow has other axes, and the smallest values, only in XLA.
    let columns = case("ApproxTopK").input([[3f32, 0.0], [1.0, 5.0], [2.0, -4.0]]).attr("reduction_dimension", 0);
    let expected: [Input; 2] = [[[1f32, -4.0], [2.0, 0.0]].into(), [[1, 2], [2, 0]].into()];
    columns.attr("k", 2).attr("is_max_k", false).expect(expected);
    top(&[2, 3000], 12).attr("aggregate_to_topk", false).check();
    let halves = case("ApproxTopK").input(values(&[3], &[2.0, -1.0, 0.5]).of(F16)).attr("k", 2).attr("is_max_k", false);
    halves.expect([values(&[2], &[-1.0, 0.5]).of(F16), [1, 2].into()]);
    top(&[3], 4).expect_code(Code::InvalidArgument);
}
