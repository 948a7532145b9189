use tenrill_oracle::prelude::*;

fn norm(op: &str, x: Input, channels: usize, statistics: usize) -> Case {
    let norm = case(op).input(x).input(f32s(&[channels])).input(f32s(&[channels]));
    norm.input(f32s(&[statistics])).input(f32s(&[statistics]).range(0.5, 2))
}

#[test]
fn inference() {
    for op in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"] {
        // TensorFlow leaves the other outputs unwritten.
        let norm = |shape| norm(op, f32s(shape), 5, 5).attr("is_training", false).only(&[0, 1, 2]);
        norm(&[2, 3, 4, 5]).attr("epsilon", 0.1).check();
        norm(&[2, 5, 4, 3]).attr("data_format", "NCHW").check();
    }
}

#[test]
fn training() {
    let norm = |x, statistics| norm("FusedBatchNormV3", x, 19, statistics);
    norm(f32s(&[4, 9, 9, 19]).range(5, 7), 0).tolerance(1e-4).check();
    norm(f32s(&[2, 19, 3, 7]), 19).attr("data_format", "NCHW").attr("exponential_avg_factor", 0.25).check();
    norm(f32s(&[2, 19, 2, 3, 2]), 0).attr("data_format", "NCDHW").check();
    norm(f32s(&[1, 1, 1, 19]), 0).check();
    norm(f32s(&[2, 2, 2, 19]), 0).sweep("T").check();
}

#[test]
fn empty_and_wrong_inputs() {
    let op = "FusedBatchNormV3";
    norm(op, f32s(&[0, 2, 2, 3]), 3, 3).only(&[0, 1, 2]).check();
    norm(op, f32s(&[1, 0, 10, 1]), 0, 0).attr("data_format", "NCHW").only(&[0]).check();
    norm(op, f32s(&[2, 2, 3]), 3, 3).fails();
    norm(op, f32s(&[1, 2, 2, 3]), 4, 3).fails();
    norm(op, f32s(&[1, 2, 2, 3]), 3, 0).attr("is_training", false).fails();
    norm(op, f32s(&[1, 2, 2, 3]), 3, 0).attr("exponential_avg_factor", 0.5).fails();
}
