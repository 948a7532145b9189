//! Special functions, and the bits of integers.

use tenrill_oracle::prelude::*;

const REALS: &[DType] = &[F32, F64];

fn edges() -> Input {
    vector(&[0.0, 1.0, -1.0, 2.0, -2.5, 0.5, f64::NAN])
}

#[test]
fn functions_of_one_number() {
    for (op, low, high) in [
        ("Lgamma", -5.0, 50.0),
        ("Digamma", -5.0, 50.0),
        ("Erfinv", -1.0, 1.0),
        ("Ndtri", 0.0, 1.0),
        ("Ndtri", 0.0, 1e-14),
        ("BesselI0", -30.0, 30.0),
        ("BesselI0e", -60.0, 60.0),
        ("BesselI1", -30.0, 30.0),
        ("BesselI1e", -60.0, 60.0),
    ] {
        case(op).input(f64s(&[300]).range(low, high)).relative().tolerance(1e-4).check();
        case(op).input(f32s(&[2, 3]).range(0.1, 0.9)).check();
        case(op).input(edges()).check();
        case(op).input(f32s(&[0])).check();
    }
    case("Lgamma").input(f32s(&[]).range(3.0, 9.0)).sweep("T").check();
    case("BesselI0e").input(vector(&[f64::INFINITY, f64::NEG_INFINITY])).check();
}

#[test]
fn functions_of_several_numbers() {
    for op in ["Igamma", "Igammac", "IgammaGradA", "RandomGammaGrad"] {
        let of = |limit| case(op).input(f64s(&[12, 1]).range(0.1, limit)).input(f64s(&[12]).range(0.0, limit));
        of(4.0).sweep_over("T", REALS).tolerance(1e-4).check();
        of(90.0).tolerance(1e-2).check();
        case(op).input(vector(&[1.5, -1.0, f64::NAN]).shaped(&[3, 1])).input(vector(&[1.0, -1.0, f64::NAN])).check();
        case(op).input(f32s(&[2])).input(f32s(&[3])).fails();
    }
    case("Igamma").input(scalar(2.0)).input(vector(&[0.0, f64::INFINITY])).check();
    let (order, x) = (vector(&[0.0, 1.0, 2.0, 7.0, -1.0, 0.5]).shaped(&[6, 1]), f64s(&[20]).range(-3.0, 30.0));
    case("Polygamma").input(order).input(x).relative().tolerance(1e-3).check();
    let (x, q) = (f64s(&[12, 1]).range(1.0, 40.0), f64s(&[12]).range(0.0, 30.0));
    case("Zeta").input(x).input(q).relative().tolerance(1e-3).check();
    case("Zeta").input(vector(&[1.0, 0.5, 2.0, 3.0, 2.5]).shaped(&[5, 1])).input(vector(&[0.0, -2.0, -2.5])).check();

    let beta = |x: Input| case("Betainc").input(f64s(&[7]).range(0.1, 40.0)).input(scalar(2.5)).input(x);
    beta(f64s(&[7]).range(0.0, 1.0)).sweep_over("T", REALS).tolerance(1e-4).check();
    beta(edges()).tolerance(1e-3).check();
    beta(f64s(&[2, 7])).fails();
    case("NextAfter").input(edges().shaped(&[7, 1])).input(edges()).sweep("T").exact().check();
}

#[test]
fn bits() {
    for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"] {
        case(op).input(i32s(&[3, 1]).range(-100, 100)).input(i32s(&[40]).range(-5, 70)).sweep("T").check();
        case(op).input(i32s(&[0])).input(3).check();
        case(op).input(i32s(&[2])).input(i32s(&[3])).fails();
    }
    for op in ["Invert", "PopulationCount"] {
        case(op).input(i32s(&[2, 9]).range(-100, 100)).sweep("T").check();
        case(op).input(i32s(&[0])).check();
    }
}
