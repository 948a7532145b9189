use super::*;

#[test]
fn fill() {
    case("Fill").input([2, 3]).input(f32s(&[])).sweep("T").check();
    case("Fill").input([3, 101]).input(f32s(&[])).sweep_over("T", SIZES).check();
    case("Fill").input([2, 0]).input(7).sweep("index_type").check();
    case("Fill").input(none()).input(7).check();
    case("Fill").input(3).input([7]).check();
    case("Fill").input([2, -1]).input(7).fails();
    case("Fill").input([[2]]).input(7).fails();
    case("Fill").input([2]).input([7, 8]).fails();
    case("Fill").input([1i64 << 40, 1 << 40]).input(7).fails();
    case("Fill").input([1i64 << 60]).input(7).expect_code(Code::ResourceExhausted);
}

#[test]
fn zeros_and_ones_like() {
    for op in ["ZerosLike", "OnesLike"] {
        case(op).input(f32s(&[2, 3])).sweep("T").check();
        case(op).input(i32s(&[0, 3])).check();
    }
}

#[test]
fn range() {
    let range = |bounds: [f64; 3]| bounds.iter().fold(case("Range"), |case, &bound| case.input(filled(&[], bound)));
    range([3.0, 18.0, 4.0]).sweep("Tidx").check();
    range([5.0, -4.0, -3.0]).sweep_over("Tidx", &[I32, I64, F32, F64]).check();
    range([2.0, 2.0, 1.0]).sweep_over("Tidx", &[I32, F32]).check();
    range([0.0, 7.0, 1.0]).sweep_over("Tidx", &[I32, I64]).check();
    range([-1.0, 1.0, 0.07]).sweep_over("Tidx", &[F32, F64]).check();
    for bad in [[0.0, 3.0, 0.0], [3.0, 0.0, 1.0], [0.0, 3.0, -1.0]] {
        range(bad).sweep_over("Tidx", &[I32, F32]).fails();
    }
    range([0.0, f64::INFINITY, 1.0]).fails();
    case("Range").input([1, 2]).input(3).input(1).fails();
    case("Range").input(i64::MIN).input(i64::MAX).input(i64::MAX).expect([[i64::MIN, -1, i64::MAX - 1]]);
}

#[test]
fn a_float_range_stays_below_its_limit() {
    for steps in 90..100 {
        let range = case("Range").input(0f32).input(379f32).input(379.0 / steps as f32).check();
        assert!(to_f64s(&range[0]).iter().all(|&value| value < 379.0));
    }
}

#[test]
fn lin_space() {
    for count in [1, 2, 7, 100] {
        case("LinSpace").input(-1.5f32).input(10f32).input(count).sweep("T").sweep("Tidx").check();
    }
    case("LinSpace").input(0f32).input(1f32).input(0).fails();
    case("LinSpace").input([0f32]).input(1f32).input(2).fails();
}

#[test]
fn one_hot() {
    let one_hot = |indices: Input, depth: i32| case("OneHot").input(indices).input(depth).input(5f32).input(0f32);
    one_hot([0, 3, -1, 4].into(), 4).sweep("T").check();
    one_hot(i32s(&[5]).range(0, 5), 4).sweep("TI").check();
    for axis in -2..4 {
        one_hot(i32s(&[2, 3]).range(-1, 5), 4).attr("axis", axis).agrees();
    }
    one_hot(2.into(), 3).check();
    one_hot(none(), 3).check();
    one_hot([1, 2].into(), 0).check();
    one_hot([1, 2].into(), -1).fails();
    case("OneHot").input([1]).input(2).input([1f32]).input(0f32).fails();
}
