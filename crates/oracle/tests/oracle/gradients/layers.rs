use tenrill_oracle::prelude::*;

use super::{Cases, KINDS, REALS};

pub fn cases(all: &mut Cases) {
    for format in ["NHWC", "NCHW"] {
        for shape in [&[2, 3, 3][..], &[2, 3, 2, 3]] {
            all.add(
                case("BiasAdd").input(f64s(shape)).input(f64s(&[3])).attr("data_format", format).sweep_over("T", REALS),
            );
            all.add(case("BiasAddGrad").input(f64s(shape)).attr("data_format", format));
        }
    }
    all.add(case("BiasAddV1").input(f64s(&[2, 2, 3])).input(f64s(&[3])).sweep_over("T", KINDS));
    for op in ["Softmax", "LogSoftmax", "L2Loss"] {
        all.add(case(op).input(f64s(&[2, 2, 3])).sweep_over("T", REALS));
    }
    let responding = |case: Case| case.attr("depth_radius", 1).attr("alpha", 0.3).attr("beta", 0.75).attr("bias", 1.5);
    let image = f32s(&[1, 2, 2, 5]);
    all.add(responding(case("LRN").input(&image))).beyond_its_accumulator();
    for input in 0..3 {
        all.add(responding(case("LRNGrad").input(&image).input(&image).input(&image))).by(&[input]).beyond_tensorflow();
    }
    cross_entropies(all);
    batch_norms(all);
}

fn cross_entropies(all: &mut Cases) {
    let labels = values(&[2, 3], &[0.25, 0.25, 0.5, 0.0, 1.0, 0.0]).of(F64);
    let dense = |logits: &[usize]| case("SoftmaxCrossEntropyWithLogits").input(f64s(logits)).input(&labels);
    all.add(dense(&[2, 3]).only(&[0]).sweep_over("T", REALS));
    all.add(dense(&[2, 3])).by(&[0]);
    all.add(dense(&[1, 3])).beyond_tensorflow();
    let sparse = case("SparseSoftmaxCrossEntropyWithLogits").input(f64s(&[3, 4])).input([3, 0, 3]);
    all.add(sparse.clone().only(&[0]).sweep_over("T", REALS));
    all.add(sparse);
}

fn batch_norms(all: &mut Cases) {
    let layouts: [(&str, &str, &[usize]); 6] = [
        ("", "NHWC", &[2, 2, 2, 3]),
        ("V2", "NHWC", &[2, 2, 2, 3]),
        ("V3", "NHWC", &[2, 2, 2, 3]),
        ("V3", "NCHW", &[2, 3, 2, 2]),
        ("V3", "NDHWC", &[2, 1, 2, 2, 3]),
        ("V3", "NCDHW", &[2, 3, 1, 2, 2]),
    ];
    for (is_training, (version, format, shape)) in
        [true, false].into_iter().flat_map(|is| layouts.map(|layout| (is, layout)))
    {
        let (x, vector, variance) = (f32s(shape), f32s(&[3]), f32s(&[3]).range(0.5, 2));
        let named = |op: &str| {
            case(&format!("{op}{version}"))
                .attr("data_format", format)
                .attr("is_training", is_training)
                .attr("epsilon", 0.01)
                .tolerance(1e-4)
        };
        all.add(
            named("FusedBatchNorm").input(&x).input(&vector).input(&vector).input(&vector).input(&variance).only(&[0]),
        );
        let backward = named("FusedBatchNormGrad").input(&x).input(&x).input(&vector).input(&vector).input(&variance);
        let backward = if version == "V3" { backward.input(0f32) } else { backward };
        let added = all.add(backward.only(&[0, 1, 2])).by(&[0, 1, 2]);
        if !is_training && format.starts_with("NC") {
            added.beyond_tensorflow();
        }
    }
}
