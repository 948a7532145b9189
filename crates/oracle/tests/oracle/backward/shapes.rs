use tenrill_oracle::prelude::*;

use crate::conv::whole;

#[test]
fn broadcast_gradient_args() {
    let shapes: [&[i32]; 8] = [&[], &[1], &[3], &[1, 3], &[2, 1], &[2, 3], &[1, 1, 3], &[0, 1]];
    for (a, b) in shapes.into_iter().flat_map(|a| shapes.map(|b| (a, b))) {
        case("BroadcastGradientArgs").input(a).input(b).agrees();
    }
    case("BroadcastGradientArgs").input([4, 1]).input([5]).sweep("T").check();
    case("BroadcastGradientArgs").input([[1]]).input([5]).fails();
}

#[test]
fn concat_offset() {
    case("ConcatOffset").input(-2).inputs([[2, 3, 4], [2, 0, 4], [2, 5, 4]]).sweep("shape_type").check();
    case("ConcatOffset").input(2).inputs([[2, 3], [2, 3]]).fails();
    case("ConcatOffset").input(0).inputs([[2, 3], [2, 4]]).fails();
    case("ConcatOffset").input(0).inputs([vec![2, 3], vec![2]]).fails();
}

#[test]
fn strided_slice_grad() {
    let unslice = |strides: [i32; 2], dy: &[usize]| {
        case("StridedSliceGrad").input([4, 5, 2]).input([1, 4]).input([4, 0]).input(strides).input(f32s(dy))
    };
    unslice([2, -1], &[2, 4, 2]).sweep_except("T", &[DType::String]).sweep("Index").check();
    unslice([1, 1], &[3, 0, 2]).check();
    unslice([1, 1], &[4, 5, 2]).attr("begin_mask", 3).attr("end_mask", 3).check();
    unslice([1, -1], &[4, 5, 2]).attr("begin_mask", 3).attr("end_mask", 3).check();
    unslice([1, 1], &[1, 5, 2]).attr("shrink_axis_mask", 1).attr("new_axis_mask", 2).check();
    unslice([2, -1], &[2, 3, 2]).fails();
}

#[test]
fn mirror_pad_grad() {
    for mode in ["REFLECT", "SYMMETRIC"] {
        let unpad =
            |shape: &[usize], paddings| case("MirrorPadGrad").input(whole(shape)).input(paddings).attr("mode", mode);
        unpad(&[7, 3, 8], [[2, 1], [0, 0], [2, 3]]).sweep("T").agrees();
        unpad(&[7, 3, 9], [[2, 1], [0, 0], [2, 3]]).check();
        unpad(&[7, 0, 9], [[2, 1], [0, 0], [2, 3]]).expect([filled(&[4, 0, 4], 0.0)]);
        unpad(&[7, 3, 4], [[2, 1], [0, 0], [2, 3]]).expect_code(Code::InvalidArgument);
    }
}
