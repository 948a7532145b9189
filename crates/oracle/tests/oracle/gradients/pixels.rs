use tenrill_oracle::prelude::*;

use super::{Cases, REALS};

pub fn cases(all: &mut Cases) {
    let images = f32s(&[2, 4, 4, 3]).range(0.1, 1);
    all.add(case("RGBToHSV").input(&images).sweep_over("T", REALS).tolerance(1e-4));
    all.add(case("RGBToHSV").input([[0f32, 0.0, 0.0], [0.5, 0.5, 0.5], [0.9, 0.9, 0.2], [0.8, 0.3, 0.3]])).at_kink();
    all.add(case("AdjustContrastv2").input(&images).input(1.7f32));

    let moved = |op, second: Input| case(op).input(&images).input(second).input([0.7f32, 1.4]).input([0.5f32, -1.0]);
    all.add(moved("ScaleAndTranslate", [3, 5].into())).beyond_its_accumulator();
    all.add(moved("ScaleAndTranslateGrad", f32s(&[2, 5, 3, 3]))).by(&[0]).beyond_tensorflow();

    // A quarter turn and a shift, for which transforming back is the true gradient.
    let transforms = [[0f32, -1.0, 3.0, 1.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 1.0, 0.0, 1.0, -2.0, 0.0, 0.0]];
    let transform = |op, interpolation: &str| {
        case(op).input(&images).input(transforms).input([4, 5]).attr("interpolation", interpolation)
    };
    all.add(transform("ImageProjectiveTransformV2", "NEAREST")).by(&[0]).beyond_its_accumulator();
    all.add(transform("ImageProjectiveTransformV3", "BILINEAR").input(2f32)).by(&[0]).beyond_its_accumulator();

    let patches = case("ExtractVolumePatches").input(f64s(&[2, 3, 3, 2, 2])).attr("padding", "SAME");
    all.add(patches.attr("ksizes", [1, 2, 2, 1, 1]).attr("strides", [1, 1, 2, 1, 1])).beyond_its_accumulator();
    let blocks = |op, shape: &[usize]| case(op).input(f64s(shape)).input([[1, 0], [0, 2]]).attr("block_size", 2);
    all.add(blocks("SpaceToBatch", &[1, 3, 2, 2]));
    all.add(blocks("BatchToSpace", &[4, 2, 2, 1]));
}
