use super::*;

#[test]
fn where_finds_what_is_not_zero() {
    case("Where").input(values(&[2, 3], &[0.0, 1.0, 0.0, 2.0, 0.0, 3.0])).sweep_except("T", &[F16]).check();
    case("Where").input(values(&[2], &[-0.0, 1.0]).of(F16)).expect([[[1i64]]]);
    for shape in [&[40][..], &[0, 2], &[3, 1, 4, 5]] {
        case("Where").input(bools(shape)).check();
    }
    case("Where").input(true).expect([i64s(&[1, 0])]);
    case("Where").input([false, false]).check();
    case("Where").input([-0.0, f32::NAN, 0.0]).check();
}

#[test]
fn top_k() {
    let top = |input: Input, k: i32| case("TopKV2").input(input).input(k).exact();
    top(f32s(&[2, 3, 50]), 4).sweep("T").check();
    top(f32s(&[9]), 3).sweep("Tk").sweep("index_type").check();
    for k in [0, 1, 16, 17, 100, 499] {
        top(f32s(&[3, 500]), k).check();
        top(i32s(&[3, 500]), k).check();
    }
    top(iota(&[40, 300]), 20).check();
    top(f32s(&[20]), 20).check();
    top(f32s(&[0, 3]), 2).check();
    top([0.0, f32::NEG_INFINITY, -0.0, f32::INFINITY, 0.0].into(), 4).check();
    top(f32s(&[3]), 4).fails();
    top(f32s(&[3]), -1).fails();
    top(f32s(&[]), 0).fails();
    top([1.0, f32::NAN, 2.0].into(), 2).only(&[1]).expect([[1, 2]]);
}

#[test]
fn check_numerics() {
    let check =
        |numbers: &[f64]| case("CheckNumerics").input(values(&[numbers.len()], numbers)).attr("message", "loss");
    check(&[1.0, -2.0]).sweep("T").check();
    check(&[]).check();
    assert!(check(&[1.0, f64::NAN]).sweep("T").fails().contains("loss: the tensor has NaN"));
    assert!(check(&[f64::NEG_INFINITY]).fails().contains("Inf"));
}

#[test]
fn matrix_band_part() {
    let band =
        |shape: &[usize], lower: i32, upper: i32| case("MatrixBandPart").input(f32s(shape)).input(lower).input(upper);
    band(&[2, 3, 4], 1, 0).sweep_over("T", SIZES).sweep("Tindex").check();
    for (lower, upper) in [(-1, 0), (0, -1), (-1, -1), (0, 0), (5, 1), (1, 3), (6, 0), (0, 4)] {
        band(&[2, 5, 3], lower, upper).agrees();
    }
    band(&[3, 150, 200], 4, 7).check();
    band(&[0, 2, 2], 0, 0).check();
    band(&[3], 0, 0).fails();
}

#[test]
fn bounds_in_sorted_rows() {
    let sorted = values(&[2, 5], &[0.0, 3.0, 3.0, 9.0, 10.0, 1.0, 2.0, 3.0, 4.0, 4.0]);
    for op in ["LowerBound", "UpperBound"] {
        let wanted = values(&[2, 3], &[3.0, 0.0, 11.0, 4.0, 0.0, 2.0]);
        case(op).input(&sorted).input(&wanted).sweep("T").check();
        case(op).input(&sorted).input(wanted).attr("out_type", I64).check();
        case(op).input(&sorted).input(values(&[2, 2], &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0])).check();
        case(op).input(iota(&[3, 900])).input(f32s(&[3, 2000]).range(-5, 2800)).check();
        case(op).input(f32s(&[2, 0])).input(f32s(&[2, 3])).check();
        case(op).input(&sorted).input(f32s(&[2, 0])).check();
        case(op).input(&sorted).input(f32s(&[3, 1])).fails();
        case(op).input(f32s(&[2])).input(f32s(&[2])).fails();
    }
}

#[test]
fn nearest_neighbors() {
    let nearest = |points: &[usize], centers: &[usize], k: i64| {
        case("NearestNeighbors").input(f32s(points)).input(f32s(centers)).input(k).tolerance(1e-4)
    };
    for k in [1, 3, 7, 20] {
        nearest(&[5, 19], &[7, 19], k).check();
    }
    nearest(&[300, 40], &[30, 40], 2).check();
    nearest(&[0, 2], &[3, 2], 2).expect([i64s(&[0, 2]), f32s(&[0, 2])]);
    nearest(&[2, 2], &[3, 4], 1).fails();
    nearest(&[2, 2], &[3, 2], -1).expect_code(Code::InvalidArgument);
}

#[test]
fn check_numerics_v2() {
    case("CheckNumericsV2").input(f32s(&[2, 3])).attr("message", "m").sweep("T").check();
    case("CheckNumericsV2").input([1.0, f32::NEG_INFINITY]).attr("message", "m").fails();
}
