use tenrill_oracle::prelude::*;

use crate::conv::whole;

#[test]
fn bias_add_grad() {
    for format in ["NHWC", "NCHW"] {
        for shape in [&[5, 3][..], &[2, 3, 4, 5], &[0, 3, 2]] {
            case("BiasAddGrad").input(whole(shape)).attr("data_format", format).check();
        }
    }
    case("BiasAddGrad").input(i32s(&[4, 3]).range(0, 9)).sweep("T").check();
    case("BiasAddGrad").input(f32s(&[4])).fails();
}

#[test]
fn fused_batch_norm_grad() {
    let gradient = |op: &str, x: &[usize], channels: usize| {
        let case = case(op).input(f32s(x)).input(f32s(x)).input(f32s(&[channels])).input(f32s(&[channels]));
        let case = case.input(f32s(&[channels]).range(0.5, 2));
        if op.ends_with("V3") { case.input(0f32) } else { case }
    };
    for training in [true, false] {
        for op in ["FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3"] {
            gradient(op, &[2, 5, 3, 19], 19).attr("is_training", training).check();
        }
        let v3 = |x: &[usize], channels| gradient("FusedBatchNormGradV3", x, channels).attr("is_training", training);
        v3(&[2, 3, 2, 2, 4], 4).attr("data_format", "NDHWC").sweep("T").check();
        v3(&[0, 3, 2, 4], 4).check();
        v3(&[2, 3, 2, 4], 3).fails();
    }
    gradient("FusedBatchNormGradV3", &[2, 3, 4, 5], 3).attr("data_format", "NCHW").check();
}

#[test]
fn lrn_grad() {
    let gradient = |shape: &[usize]| case("LRNGrad").input(f32s(shape)).input(f32s(shape)).input(f32s(shape));
    gradient(&[1, 2, 3, 21]).attr("depth_radius", 2).attr("alpha", 0.3f32).attr("beta", 0.75f32).check();
    gradient(&[2, 1, 1, 3]).sweep("T").tolerance(1e-5).check();
    case("LRNGrad").input(f32s(&[1, 2, 2, 3])).input(f32s(&[1, 2, 2, 4])).input(f32s(&[1, 2, 2, 3])).fails();
}

#[test]
fn cross_entropy() {
    const OP: &str = "SoftmaxCrossEntropyWithLogits";
    case(OP).input(f32s(&[4, 5])).input(f32s(&[4, 5]).range(0, 0.4)).sweep("T").check();
    case(OP).input(f32s(&[1, 21]).range(-90, 90)).input(f32s(&[3, 21]).range(0, 0.1)).check();
    case(OP).input(f32s(&[3, 4])).input(f32s(&[4])).check();
    case(OP).input(f32s(&[0, 4])).input(f32s(&[0, 4])).check();
    case(OP).input(f32s(&[3, 4])).input(f32s(&[3, 5])).fails();
    case(OP).input(f32s(&[4])).input(f32s(&[4])).fails();
}

#[test]
fn sparse_cross_entropy() {
    const OP: &str = "SparseSoftmaxCrossEntropyWithLogits";
    case(OP).input(f32s(&[3, 5])).input([4, 0, 2]).sweep("T").sweep("Tlabels").check();
    case(OP).input(f32s(&[40, 33]).range(-90, 90)).input(i32s(&[40]).range(0, 33)).check();
    case(OP).input(f32s(&[0, 5])).input(i32s(&[0])).check();
    case(OP).input(f32s(&[2, 0])).input([0, 0]).fails();
    case(OP).input(f32s(&[2, 5])).input([0, 5]).fails();
    case(OP).input(f32s(&[2, 5])).input([-1, 0]).fails();
    case(OP).input(f32s(&[2, 5])).input([0]).fails();
}

#[test]
fn l2_loss() {
    case("L2Loss").input(whole(&[3, 4])).sweep("T").check();
    case("L2Loss").input(f32s(&[])).check();
    case("L2Loss").input(f32s(&[0, 3])).check();
}

#[test]
fn in_top_k() {
    case("InTopK").input(whole(&[30, 6])).input(i32s(&[30]).range(-1, 7)).attr("k", 2).sweep("T").check();
    case("InTopKV2").input(whole(&[30, 6])).input(i32s(&[30]).range(0, 6)).input(3).sweep("T").check();
    let odd = values(&[3, 2], &[1.0, f64::NAN, f64::INFINITY, 0.0, 1.0, f64::NEG_INFINITY]);
    case("InTopKV2").input(odd).input([0, 0, 0]).input(2).check();
    case("InTopKV2").input(f32s(&[2, 3])).input([0]).input(2).fails();
    case("InTopKV2").input(f32s(&[1, 3])).input([0]).input([2]).fails();
}
