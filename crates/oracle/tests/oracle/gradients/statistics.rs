use tenrill_oracle::prelude::*;

use super::{Cases, REALS};

pub fn cases(all: &mut Cases) {
    for keep_dims in [false, true] {
        all.add(case("EuclideanNorm").input(f64s(&[2, 3, 2])).input([-2]).attr("keep_dims", keep_dims));
    }
    all.add(case("EuclideanNorm").input([[0f32, 0.0], [3.0, 4.0]]).input(1)).at_kink();
    all.add(case("Cross").input(f64s(&[2, 3])).input(f64s(&[2, 3])));
    let scan = |reverse| case("CumulativeLogsumexp").input(f64s(&[4, 2])).input(0).attr("reverse", reverse);
    all.add(scan(false).sweep_over("T", REALS)).beyond_its_accumulator();
    all.add(scan(true)).beyond_its_accumulator();
    // The first result is minus infinity, which has no differences.
    all.add(scan(false).attr("exclusive", true)).at_kink().beyond_its_accumulator();
    all.add(case("NthElement").input(f64s(&[2, 5])).input(1));
    all.add(case("NthElement").input([1f32, 2.0, 2.0, 3.0]).input(1)).at_kink();
    let top = case("ApproxTopK").input(f32s(&[5, 2, 3])).attr("k", 2);
    all.add(top.clone()).beyond_its_accumulator();
    all.add(top.attr("reduction_dimension", 0).attr("is_max_k", false)).beyond_tensorflow();
    all.add(case("CheckNumericsV2").input(f64s(&[3])).attr("message", "m"));

    let set = |op, diagonals: &[usize]| case(op).input(f64s(&[2, 3, 4])).input(f64s(diagonals));
    all.add(set("MatrixSetDiag", &[2, 3]));
    all.add(set("MatrixSetDiagV2", &[2, 4, 3]).input([-1, 2])).beyond_tensorflow();
    all.add(set("MatrixSetDiagV3", &[2, 4, 3]).input([-1, 2]));

    // A sample that is drawn by rejection does not move with alpha as its quantile does.
    let alpha = vector(&[0.6, 1.0, 7.5]);
    let keyed = case("StatelessRandomGammaV3").input([4, 3]).input(vector(&[3u64])).input(vector(&[4u64, 5])).input(1);
    for case in [case("StatelessRandomGammaV2").input([4, 3]).input([1, 2]), keyed] {
        all.add(case.input(&alpha)).at_kink().beyond_its_accumulator();
    }
}
