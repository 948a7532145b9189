use tenrill_oracle::prelude::*;

use super::{Cases, KINDS, REALS};

pub fn cases(all: &mut Cases) {
    let positive = |shape: &[usize]| f64s(shape).range(0.5, 2);
    let pair = |op: &str| case(op).input(positive(&[2, 1, 3])).input(positive(&[2, 1]));
    for op in ["Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "DivNoNan", "Pow"] {
        all.add(pair(op).sweep_over("T", KINDS));
    }
    for op in ["MulNoNan", "SquaredDifference", "Xlogy", "Xlog1py", "Xdivy"] {
        all.add(pair(op).sweep_over("T", REALS));
        all.add(pair(op).sweep_over("T", &[DType::Complex128])).beyond_tensorflow();
    }
    for op in ["Maximum", "Minimum", "Atan2", "FloorMod", "FloorDiv", "TruncateDiv"] {
        all.add(case(op).input(f64s(&[2, 1, 3])).input(f64s(&[2, 1])).sweep_over("T", REALS));
    }
    let shapes: [[&[usize]; 2]; 6] =
        [[&[], &[]], [&[], &[3]], [&[2, 3], &[]], [&[2, 3], &[2, 3]], [&[0, 3], &[1, 3]], [&[1], &[1, 1]]];
    for (op, [x, y]) in ["Sub", "Mul", "Maximum"].into_iter().flat_map(|op| shapes.map(|shapes| (op, shapes))) {
        all.add(case(op).input(f64s(x)).input(f64s(y)));
    }
    all.add(pair("RealDiv")).by(&[1]);
    all.add(case("AddN").inputs([f64s(&[2, 2]), f64s(&[2, 2]), f64s(&[2, 2])]).sweep_over("T", KINDS));
    kinks(all);
    choices(all);
}

fn kinks(all: &mut Cases) {
    let (x, y) = (vector(&[0.0, 0.0, 1.0, 2.0, -2.0, 0.0]), vector(&[0.0, 2.0, 0.0, 2.0, 3.0, 1.0]));
    for op in ["Maximum", "Minimum", "DivNoNan", "MulNoNan", "Pow", "Xlogy", "Xlog1py", "Xdivy"] {
        all.add(case(op).input(&x).input(&y)).at_kink();
    }
    all.add(case("MulNoNan").input(vector(&[f64::INFINITY, 1.0])).input(vector(&[0.0, 2.0]))).by(&[0]).at_kink();
}

fn choices(all: &mut Cases) {
    for condition in [&[][..], &[3], &[3, 2]] {
        all.add(case("Select").input(bools(condition)).input(f64s(&[3, 2])).input(f64s(&[3, 2])));
    }
    all.add(case("SelectV2").input(bools(&[4, 1, 2])).input(f64s(&[3, 1])).input(f64s(&[])).sweep_over("T", KINDS));
    all.add(case("SelectV2").input(true).input(f64s(&[3])).input(f64s(&[])));
    for bounds in [&[][..], &[3, 4]] {
        let clip =
            case("ClipByValue").input(f64s(&[3, 4])).input(f64s(bounds).range(-1, 0)).input(f64s(bounds).range(0, 1));
        all.add(clip.sweep_over("T", REALS));
    }
    all.add(case("ClipByValue").input(vector(&[-2.0, -1.0, 0.0, 1.0, 2.0])).input(scalar(-1.0)).input(scalar(1.0)))
        .at_kink();
}
