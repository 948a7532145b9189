use super::*;

#[test]
fn reshape() {
    let reshape = |from: &[usize], to: &[i32]| case("Reshape").input(f32s(from)).input(to);
    reshape(&[2, 3], &[3, -1]).sweep_over("T", SIZES).sweep("Tshape").check();
    reshape(&[1, 1], &[]).check();
    reshape(&[], &[1, -1, 1]).check();
    reshape(&[0, 6], &[-1, 3]).check();
    reshape(&[0, 6], &[0, -1, 2]).check();
    reshape(&[2, 0], &[0, 7]).check();
    for bad in [&[4][..], &[4, -1], &[-1, -1], &[-2, -3], &[0, -1], &[]] {
        reshape(&[2, 3], bad).fails();
    }
    case("Reshape").input(f32s(&[6])).input([[2, 3]]).fails();
    case("Reshape").input(f32s(&[0])).input([i64::MAX, 4, 0]).expect_code(Code::InvalidArgument);
}

#[test]
fn expand_dims_and_squeeze() {
    for axis in -4..4 {
        case("ExpandDims").input(f32s(&[2, 3])).input(axis).agrees();
    }
    case("ExpandDims").input(string("a")).input([0]).sweep("Tdim").check();
    case("ExpandDims").input(f32s(&[2])).input([0, 1]).fails();
    case("Squeeze").input(f32s(&[1, 2, 1, 0])).check();
    for axes in [&[0][..], &[-1, 0], &[2, 2], &[1], &[3], &[-4]] {
        case("Squeeze").input(f32s(&[1, 2, 1])).attr("squeeze_dims", axes).agrees();
    }
}

#[test]
fn measures() {
    for shape in [&[][..], &[0], &[2, 3, 1]] {
        case("Shape").input(f32s(shape)).sweep("out_type").check();
        case("Size").input(random(DType::String, shape)).sweep("out_type").check();
        case("Rank").input(i64s(shape)).check();
    }
    case("ShapeN").inputs([f32s(&[2, 3]), f32s(&[]), f32s(&[0])]).sweep("out_type").check();
    case("Shape").input(f32s(&[0, 1 << 31])).fails();
}

#[test]
fn broadcast_args() {
    case("BroadcastArgs").input([2, 1, 3]).input([5, 1]).sweep("T").check();
    case("BroadcastArgs").input(none()).input([0, 1]).check();
    case("BroadcastArgs").input([2]).input([3]).fails();
    case("BroadcastArgs").input(2).input([2]).fails();
}

#[test]
fn bitcast() {
    let bitcast = |from: DType, shape: &[usize], to: DType| case("Bitcast").input(random(from, shape)).attr("type", to);
    bitcast(F32, &[2, 3], I32).check();
    bitcast(F64, &[3], U8).check();
    bitcast(DType::Complex64, &[], F32).exact().check();
    bitcast(U8, &[3, 4], U32).check();
    bitcast(I16, &[0, 4], I64).check();
    bitcast(U8, &[3], U32).fails();
    bitcast(U8, &[], U16).fails();
}
