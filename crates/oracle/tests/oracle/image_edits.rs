//! Colors, outlines, filtered resizing and projective transforms.

use tenrill_oracle::prelude::*;

fn pixels(shape: &[usize]) -> Input {
    f32s(shape).range(0, 1)
}

#[test]
fn colors() {
    let ties = values(&[1, 5, 3], &[0., 0., 0., 0.5, 0.5, 0.5, 1., 1., 0., 0., 1., 1., 0.7, 0.2, 0.7]);
    for images in [pixels(&[2, 9, 7, 3]), f32s(&[3, 5, 3]), ties, pixels(&[0, 2, 3]), pixels(&[120, 100, 3])] {
        for op in ["RGBToHSV", "HSVToRGB"] {
            case(op).input(&images).sweep_over("T", &[F32, F64]).check();
        }
        for amount in [-0.6f32, 0.3, 2.5] {
            for op in ["AdjustHue", "AdjustSaturation", "AdjustContrastv2"] {
                case(op).input(&images).input(amount).check();
            }
        }
    }
    for op in ["RGBToHSV", "HSVToRGB"] {
        case(op).input([0.25f32, 0.5, 0.75]).sweep("T").check();
        case(op).input(pixels(&[2, 4])).fails();
    }
    case("AdjustContrastv2").input(pixels(&[2, 2, 3, 4, 5])).input(2f32).sweep("T").check();
    for op in ["AdjustHue", "AdjustSaturation", "AdjustContrastv2"] {
        case(op).input(pixels(&[2, 3])).input(1f32).fails();
        case(op).input(pixels(&[2, 2, 3])).input([1f32]).fails();
    }
    case("AdjustHue").input(pixels(&[2, 2, 4])).input(1f32).fails();
}

#[test]
fn outlines() {
    let boxes = f32s(&[2, 60, 4]).range(-0.3, 1.3);
    for channels in [1, 3, 4] {
        let draw = |op| case(op).input(pixels(&[2, 40, 31, channels])).input(&boxes);
        draw("DrawBoundingBoxes").sweep("T").check();
        draw("DrawBoundingBoxesV2").input(pixels(&[3, 4])).check();
        draw("DrawBoundingBoxesV2").input(pixels(&[0, 4])).check();
    }
    case("DrawBoundingBoxes").input(pixels(&[1, 4, 4, 3])).input(f32s(&[1, 0, 4])).check();
    case("DrawBoundingBoxes").input(pixels(&[2, 4, 4, 2])).input(&boxes).fails();
    case("DrawBoundingBoxes").input(pixels(&[1, 4, 4, 3])).input(&boxes).fails();
    case("DrawBoundingBoxesV2").input(pixels(&[2, 4, 4, 3])).input(&boxes).input(pixels(&[2, 2])).fails();
}

#[test]
fn areas() {
    for (size, channels) in [([3, 4], 3), ([20, 17], 1), ([1, 1], 6), ([9, 11], 4)] {
        for corners in [false, true] {
            case("ResizeArea").input(f32s(&[2, 9, 11, channels])).input(size).attr("align_corners", corners).check();
        }
    }
    case("ResizeArea").input(f32s(&[1, 5, 4, 3])).input([2, 3]).sweep("T").check();
    case("ResizeArea").input(f32s(&[0, 5, 4, 3])).input([2, 3]).check();
    case("ResizeArea").input(f32s(&[1, 5, 4, 3])).input([0, 3]).fails();
}

#[test]
fn filters() {
    let kernels = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"];
    let (images, resized) = (f32s(&[2, 19, 8, 3]), f32s(&[2, 7, 15, 3]));
    let (scale, shift) = ([0.4f32, 1.7], [-1.2f32, 2.5]);
    let forward = |scale: [f32; 2]| case("ScaleAndTranslate").input(&images).input([7, 15]).input(scale).input(shift);
    for kernel in kernels {
        for antialias in [false, true] {
            let backward = case("ScaleAndTranslateGrad").input(&resized).input(&images).input(scale).input(shift);
            for case in [forward(scale), backward] {
                case.attr("kernel_type", kernel).attr("antialias", antialias).check();
            }
        }
    }
    forward([0.5, 2.0]).sweep("T").check();
    forward([1e-9, 1e9]).attr("kernel_type", "triangle").attr("antialias", false).check();
    forward([0.0, 1.0]).fails();
    forward(scale).attr("kernel_type", "other").fails();
    case("ScaleAndTranslate")
        .input(&images)
        .input([7, 15])
        .input([1f32])
        .input(shift)
        .expect_code(Code::InvalidArgument);
}

#[test]
fn projective_transforms() {
    let turn = [0.8f32, -0.6, 3.3, 0.6, 0.8, -9.1, 0.002, -0.01];
    // The second has no depth in one column.
    let both = [turn, [1.0, 0.0, -2.5, 0.0, 1.0, 0.5, -0.25, 0.0]];
    let transform = |op, channels, transforms: Input, interpolation: &str| {
        let images = f32s(&[2, 6, 7, channels]).range(0, 200);
        case(op).input(images).input(transforms).input([9, 70]).attr("interpolation", interpolation)
    };
    for interpolation in ["NEAREST", "BILINEAR"] {
        for mode in ["CONSTANT", "NEAREST", "REFLECT", "WRAP"] {
            let filled = transform("ImageProjectiveTransformV3", 3, both.into(), interpolation).input(7f32);
            filled.attr("fill_mode", mode).check();
        }
        transform("ImageProjectiveTransformV2", 2, [turn].into(), interpolation).sweep("dtype").check();
    }
    transform("ImageProjectiveTransformV2", 3, f32s(&[3, 8]), "NEAREST").fails();
    transform("ImageProjectiveTransformV2", 3, f32s(&[2, 9]), "NEAREST").fails();
    transform("ImageProjectiveTransformV2", 3, f32s(&[2, 8]), "CUBIC").expect_code(Code::InvalidArgument);
}

#[test]
fn suppression_by_class() {
    let combined = |boxes: &[usize], scores: &[usize], [per_class, total]: [i32; 2]| {
        let inputs = case("CombinedNonMaxSuppression").input(f32s(boxes).range(-0.2, 1.2)).input(pixels(scores));
        inputs.input(per_class).input(total).input(0.3f32).input(0.4f32)
    };
    for sizes in [[3, 50], [20, 7]] {
        combined(&[2, 40, 1, 4], &[2, 40, 5], sizes).check();
        combined(&[2, 40, 5, 4], &[2, 40, 5], sizes).attr("pad_per_class", true).attr("clip_boxes", false).check();
    }
    combined(&[1, 0, 1, 4], &[1, 0, 2], [2, 3]).check();
    combined(&[1, 4, 2, 4], &[1, 4, 3], [2, 3]).fails();
    combined(&[1, 4, 1, 4], &[1, 4, 3], [0, 3]).fails();
}

#[test]
fn suppression_by_overlaps() {
    let suppress = |overlaps: &[usize], count, limit: i32| {
        let inputs = case("NonMaxSuppressionWithOverlaps").input(pixels(overlaps)).input(pixels(&[count]));
        inputs.input(limit).input(0.8f32).input(0.2f32)
    };
    for (count, limit) in [(40, 100), (40, 3), (0, 3)] {
        suppress(&[count, count], count, limit).check();
    }
    suppress(&[3, 4], 3, 2).fails();
}
