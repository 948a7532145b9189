use super::*;

const ALIGNMENTS: [&str; 4] = ["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"];

#[test]
fn matrix_diag() {
    case("MatrixDiag").input(f32s(&[2, 3])).sweep("T").check();
    case("MatrixDiag").input(f32s(&[2, 0])).check();
    case("MatrixDiag").input(f32s(&[])).fails();
    let diag = |op, shape: &[usize], k: &[i32], [rows, columns]: [i32; 2]| {
        case(op).input(f32s(shape)).input(k).input(rows).input(columns).input(f32s(&[]))
    };
    for size in [[-1, -1], [3, 5], [5, -1], [-1, 4]] {
        diag("MatrixDiagV2", &[2, 4, 3], &[-1, 2], size).check();
        for align in ALIGNMENTS {
            diag("MatrixDiagV3", &[2, 4, 3], &[-2, 1], size).attr("align", align).check();
        }
    }
    for k in [&[2][..], &[-1], &[1, 2], &[-3, -2]] {
        diag("MatrixDiagV3", &[2, 3], k, [-1, -1]).check();
    }
    for size in [[2, 3], [4, 4], [-2, 3]] {
        diag("MatrixDiagV3", &[3], &[0], size).fails();
    }
    diag("MatrixDiagV3", &[2, 3], &[1, 0], [-1, -1]).fails();
    diag("MatrixDiagV3", &[2, 3], &[0, 2], [-1, -1]).fails();
}

#[test]
fn matrix_diag_part() {
    case("MatrixDiagPart").input(f32s(&[2, 3, 4])).sweep("T").check();
    case("MatrixDiagPart").input(f32s(&[2, 0, 4])).check();
    case("MatrixDiagPart").input(f32s(&[3])).fails();
    let part = |op, k: &[i32]| case(op).input(f32s(&[2, 3, 4])).input(k).input(f32s(&[]));
    for k in [&[1][..], &[-2, 3], &[1, 3], &[-2, -1]] {
        part("MatrixDiagPartV2", k).check();
        for align in ALIGNMENTS {
            part("MatrixDiagPartV3", k).attr("align", align).check();
        }
    }
    for k in [&[4][..], &[-3, 0], &[1, 0], &[0, 1, 2]] {
        part("MatrixDiagPartV3", k).fails();
    }
}

#[test]
fn tensor_diagonals() {
    case("Diag").input(f32s(&[3])).sweep("T").check();
    case("DiagPart").input(f32s(&[3, 3])).sweep("T").check();
    for half in [&[2, 3][..], &[1], &[0], &[2, 0, 1]] {
        case("Diag").input(f32s(half)).check();
        case("DiagPart").input(f32s(&[half, half].concat())).check();
    }
    case("Diag").input(f32s(&[])).fails();
    case("DiagPart").input(f32s(&[])).check();
    for shape in [&[3][..], &[2, 3], &[2, 2, 2]] {
        case("DiagPart").input(f32s(shape)).fails();
    }
}

#[test]
fn matrix_set_diag() {
    case("MatrixSetDiag").input(f32s(&[2, 3, 4])).input(f32s(&[2, 3])).sweep("T").check();
    case("MatrixSetDiag").input(f32s(&[0, 3])).input(f32s(&[0])).check();
    case("MatrixSetDiag").input(f32s(&[3])).input(f32s(&[3])).fails();
    let set = |op, shape: &[usize], k: &[i32]| case(op).input(f32s(&[2, 3, 4])).input(f32s(shape)).input(k);
    set("MatrixSetDiagV2", &[2, 4, 3], &[-1, 2]).check();
    set("MatrixSetDiagV2", &[2, 1], &[-2]).check();
    for align in ALIGNMENTS {
        set("MatrixSetDiagV3", &[2, 6, 3], &[-2, 3]).attr("align", align).check();
    }
    set("MatrixSetDiagV3", &[2, 4], &[0]).fails();
    set("MatrixSetDiagV3", &[2, 1], &[4]).fails();
}
