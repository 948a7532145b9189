use tenrill_oracle::prelude::*;

use super::{Cases, KINDS};

pub fn cases(all: &mut Cases) {
    identities(all);
    rearrangements(all);
    joins(all);
    borders(all);
    diagonals(all);
}

fn identities(all: &mut Cases) {
    let of_matrix = |op: &str| case(op).input(f64s(&[2, 3]));
    all.add(of_matrix("Identity").sweep_over("T", KINDS));
    all.add(of_matrix("CheckNumerics").attr("message", "checked"));
    all.add(of_matrix("Print").inputs([1]).attr("first_n", 0));
    all.add(case("IdentityN").inputs([f64s(&[2]), i32s(&[2]), f64s(&[])]));
    for op in ["EnsureShape", "PlaceholderWithDefault"] {
        all.add(of_matrix(op).attr("shape", shape(&[-1, 3])));
    }
    for op in ["Snapshot", "_EagerConst", "XlaClusterOutput"] {
        all.add(of_matrix(op)).beyond_tensorflow();
    }
}

fn rearrangements(all: &mut Cases) {
    let of_cube = |op: &str| case(op).input(f64s(&[2, 3, 2]));
    all.add(of_cube("Reshape").input([4, -1]));
    all.add(of_cube("ExpandDims").input(-1));
    all.add(case("Squeeze").input(f64s(&[1, 3, 1])));
    for op in ["Transpose", "ConjugateTranspose"] {
        all.add(of_cube(op).input([1, 2, 0]).sweep_over("T", KINDS));
    }
    all.add(of_cube("Transpose").input([2i64, 0, 1]));
    all.add(of_cube("Reverse").input([true, true, false]));
    all.add(of_cube("ReverseV2").input([-2]));
    all.add(of_cube("ReverseSequence").input([3i64, 2]).attr("seq_dim", 1).attr("batch_dim", 2));
    all.add(of_cube("Roll").input([1, -4]).input([0, 1]));
    all.add(case("Fill").input([2, 3]).input(f64s(&[])));
    all.add(case("BroadcastTo").input(f64s(&[3, 1])).input([2, 3, 2]));
    all.add(case("BroadcastTo").input(f64s(&[])).input([0i64, 2]));
    all.add(of_cube("Tile").input([2, 1, 3]));
    all.add(of_cube("Tile").input([1i64, 0, 2]));
    all.add(case("Tile").input(f64s(&[])).input(i32s(&[0])));
    all.add(case("SpaceToBatchND").input(f64s(&[1, 3, 2, 2])).input([2, 3]).input([[1, 0], [0, 1]]));
    all.add(case("BatchToSpaceND").input(f64s(&[4, 2, 2])).input([2]).input([[0, 1]]));
    for op in ["SpaceToDepth", "DepthToSpace"] {
        all.add(case(op).input(f64s(&[1, 2, 2, 4])).attr("block_size", 2));
        all.add(case(op).input(f64s(&[1, 4, 2, 2])).attr("block_size", 2).attr("data_format", "NCHW"))
            .beyond_tensorflow();
    }
}

fn joins(all: &mut Cases) {
    let parts = [f64s(&[2, 1, 2]), f64s(&[2, 0, 2]), f64s(&[2, 3, 2])];
    all.add(case("Concat").input(1).inputs(&parts));
    all.add(case("ConcatV2").inputs(&parts).input(-2));
    all.add(case("ConcatV2").inputs(&parts).input(1i64)).beyond_its_accumulator();
    all.add(case("ConcatV2").inputs(&parts).input(1)).by(&[2]);
    all.add(case("Pack").inputs([f64s(&[2, 3]), f64s(&[2, 3])]).attr("axis", -2));
    all.add(case("Pack").inputs([f64s(&[])]));
    all.add(case("Unpack").input(f64s(&[2, 3])).attr("num", 3).attr("axis", -1).only(&[0, 2]));
    all.add(case("Split").input(-1).input(f64s(&[2, 6])).attr("num_split", 3).only(&[1]));
    all.add(case("Split").input(0).input(f64s(&[2])).attr("num_split", 1));
    all.add(case("SplitV").input(f64s(&[5, 2])).input([1, -1, 0]).input(0).attr("num_split", 3));
}

fn borders(all: &mut Cases) {
    let padded = |op: &str| case(op).input(f64s(&[3, 3])).input([[1, 2], [0, 1]]);
    all.add(padded("Pad").sweep_over("Tpaddings", &[I32, I64]));
    all.add(padded("PadV2").input(f64s(&[]))).by(&[0]);
    all.add(padded("PadV2").input(f64s(&[]))).beyond_tensorflow();
    for mode in ["REFLECT", "SYMMETRIC"] {
        all.add(padded("MirrorPad").attr("mode", mode));
        all.add(case("MirrorPadGrad").input(f64s(&[6, 4])).input([[1, 2], [0, 1]]).attr("mode", mode));
    }
    all.add(case("Slice").input(f64s(&[4, 3])).input([1, 1]).input([2, -1]).sweep_over("Index", &[I32, I64]));
    let strided = |case: Case| case.input([-1, 0, 0, 1]).input([0, 0, 0, 2]).input([-2, 1, 1, 1]);
    let masked = |case: Case| {
        case.attr("end_mask", 1).attr("new_axis_mask", 2).attr("ellipsis_mask", 4).attr("shrink_axis_mask", 8)
    };
    all.add(masked(strided(case("StridedSlice").input(f64s(&[3, 2, 3])))).sweep_over("Index", &[I32, I64]));
    all.add(masked(strided(case("StridedSliceGrad").input([3, 2, 3])).input(f64s(&[2, 1, 2]))));
}

fn diagonals(all: &mut Cases) {
    let matrices = f64s(&[2, 3, 4]);
    all.add(case("MatrixBandPart").input(&matrices).input(1i64).input(0i64));
    all.add(case("Diag").input(f64s(&[2, 2])));
    all.add(case("DiagPart").input(f64s(&[3, 3])));
    all.add(case("MatrixDiag").input(f64s(&[2, 3])));
    all.add(case("MatrixDiagPart").input(&matrices));
    for version in ["V2", "V3"] {
        let from_band = case(&format!("MatrixDiag{version}")).input(f64s(&[3, 3])).input([-1, 1]).input(3).input(4);
        let to_band = case(&format!("MatrixDiagPart{version}")).input(&matrices).input([-2, 1]);
        for filled in [from_band, to_band].map(|case| case.input(f64s(&[]))) {
            all.add(filled.clone()).by(&[0]);
            all.add(filled).beyond_tensorflow();
        }
    }
    let aligned = case("MatrixDiagPartV3").input(&matrices).input([-2, 2]).input(f64s(&[])).attr("align", "LEFT_RIGHT");
    all.add(aligned).by(&[0]);
}
