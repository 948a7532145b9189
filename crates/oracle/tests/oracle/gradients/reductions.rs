use tenrill_oracle::prelude::*;

use super::{Cases, KINDS, REALS};

pub fn cases(all: &mut Cases) {
    for op in ["Sum", "Mean", "Prod", "Max", "Min"] {
        let of_cube = || case(op).input(f64s(&[2, 3, 2]));
        all.add(
            of_cube().input([-1, 0]).sweep_over("T", if op.starts_with("Ma") || op == "Min" { REALS } else { KINDS }),
        );
        for axes in [&[0][..], &[1, 2], &[0, 1, 2], &[]] {
            all.add(of_cube().input(axes));
        }
        all.add(of_cube().input(-2i64).attr("keep_dims", true));
        all.add(case(op).input(f64s(&[])).input(i32s(&[0])));
        all.add(case(op).input(f64s(&[0, 3])).input(1));
        all.add(case(op).input(f64s(&[0, 3])).input(0)).at_kink();
    }
    let with_zeros = values(&[4, 3], &[0.0, 2.0, 3.0, 2.0, 0.0, 0.0, 3.0, 3.0, 0.0, 2.0, 2.0, 2.0]).of(F64);
    for op in ["Max", "Min"] {
        all.add(case(op).input(&with_zeros).input(1)).at_kink();
    }
    all.add(case("Prod").input(&with_zeros).input(1));
    for (exclusive, reverse) in [(false, false), (false, true), (true, false), (true, true)] {
        let scan =
            |op: &str, x: &Input| case(op).input(x).input(-1).attr("exclusive", exclusive).attr("reverse", reverse);
        all.add(scan("Cumsum", &f64s(&[2, 4])).sweep_over("T", KINDS));
        all.add(scan("Cumprod", &f64s(&[2, 4])).sweep_over("T", REALS));
        all.add(scan("Cumprod", &with_zeros));
    }
    all.add(case("Cumprod").input(random(DType::Complex128, &[3, 2])).input(0)).beyond_tensorflow();
    segments(all);
}

fn segments(all: &mut Cases) {
    let tied = values(&[5, 2], &[0.0, 2.0, 3.0, 2.0, 1.0, 0.0, 0.0, 0.0, 0.0, 4.0]).of(F64);
    for reduction in ["Sum", "Mean", "Prod", "Max", "Min"] {
        let sorted = |data: &Input, ids: [i32; 5]| case(&format!("Segment{reduction}")).input(data).input(ids);
        all.add(sorted(&f64s(&[5, 2]), [0, 0, 1, 2, 2]).sweep_over("T", REALS));
        // TensorFlow's tangent of an empty segment is NaN.
        all.add(sorted(&tied, [0, 0, 2, 3, 3])).at_kink().beyond_its_accumulator();
        if reduction != "Mean" {
            let op = format!("UnsortedSegment{reduction}");
            all.add(case(&op).input(f64s(&[2, 3, 2])).input([[2, -1, 0], [2, 1, 2]]).input(3).sweep_over("T", REALS));
            all.add(case(&op).input(&tied).input([3i64, 3, -2, 0, 0]).input(5)).at_kink().beyond_its_accumulator();
        }
    }
    for reduction in ["Sum", "Mean", "SqrtN"] {
        let bags = |op: String| case(&op).input(f64s(&[4, 2, 2])).input([3, 0, 3, 1, 0]).input([0, 0, 0, 2, 2]);
        all.add(bags(format!("SparseSegment{reduction}")).sweep_over("T", REALS)).beyond_its_accumulator();
        let counted = bags(format!("SparseSegment{reduction}WithNumSegments")).input(4);
        all.add(counted.attr("sparse_gradient", true)).beyond_its_accumulator();
    }
}
