use tenrill_oracle::prelude::*;

const RESIZES: [&str; 3] = ["ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic"];

#[test]
fn resizing_on_each_grid() {
    let sizes = [
        ([2, 5, 7, 3], [11, 9]),
        ([1, 23, 31, 1], [7, 10]),
        ([1, 4, 4, 19], [8, 8]),
        ([3, 1, 1, 2], [2, 3]),
        ([1, 6, 5, 4], [1, 1]),
        ([1, 3, 4, 2], [3, 4]),
        ([3, 40, 30, 3], [90, 101]),
        ([0, 3, 4, 2], [5, 5]),
    ];
    for op in RESIZES {
        for (corners, centers) in [(false, false), (true, false), (false, true)] {
            for (images, size) in sizes {
                let resize = case(op).input(f32s(&images)).input(size);
                resize.attr("align_corners", corners).attr("half_pixel_centers", centers).check();
            }
        }
        case(op).input(f32s(&[2, 5, 7, 3]).range(0, 100)).input([8, 4]).sweep("T").check();
    }
}

#[test]
fn a_flat_image_stays_exactly_flat() {
    let white = |shape: &[usize]| filled(shape, 255.0);
    case("ResizeBilinear").input(white(&[1, 7, 5, 3]).of(U8)).input([13, 17]).exact().expect([white(&[1, 13, 17, 3])]);
}

#[test]
fn bad_resizes() {
    for op in RESIZES {
        for (images, size) in [(&[4, 4, 1][..], [2, 2]), (&[1, 0, 4, 1], [2, 2]), (&[1, 4, 4, 0], [2, 2])] {
            case(op).input(f32s(images)).input(size).fails();
        }
        let resize = case(op).input(f32s(&[1, 4, 4, 1]));
        for size in [Input::from([0, 2]), [2, -1].into(), [2].into(), [[2, 2]].into()] {
            resize.clone().input(size).fails();
        }
        resize.input([2, 2]).attr("align_corners", true).attr("half_pixel_centers", true).fails();
    }
}

fn crop(images: &[usize], boxes: impl Into<Input>, owners: impl Into<Input>, size: [i32; 2]) -> Case {
    case("CropAndResize").input(f32s(images).range(0, 100)).input(boxes).input(owners).input(size)
}

#[test]
fn crops() {
    for method in ["bilinear", "nearest"] {
        for (channels, size) in [(3, [24, 24]), (1, [1, 5]), (20, [4, 1])] {
            let (boxes, owners) = (f32s(&[30, 4]).range(-0.3, 1.3), i32s(&[30]).range(0, 2));
            let crops = crop(&[2, 13, 17, channels], boxes, owners, size);
            crops.attr("method", method).attr("extrapolation_value", -3.0).check();
        }
    }
    crop(&[1, 5, 6, 2], [[0.0, 0.0, 1.0, 1.0], [0.9, 0.7, 0.2, 0.1]], [0, 0], [3, 4]).sweep("T").check();
    crop(&[1, 5, 6, 2], [[0.1, -0.1, 0.8, 0.9]], [0], [2, 2500]).check();
    crop(&[1, 1, 1, 2], [[0.0, 0.0, 1.0, 1.0]], [0], [2, 2]).check();
    crop(&[1, 5, 6, 2], f32s(&[0, 4]), i32s(&[0]), [3, 4]).check();
}

#[test]
fn bad_crops() {
    let whole = [[0.0, 0.0, 1.0, 1.0]];
    crop(&[1, 5, 6, 2], whole, [1], [3, 4]).fails();
    crop(&[1, 5, 6, 2], whole, [-1], [3, 4]).fails();
    crop(&[1, 5, 6, 2], whole, [0, 0], [3, 4]).fails();
    crop(&[1, 5, 6, 2], whole, [0], [0, 4]).fails();
    crop(&[1, 0, 6, 2], whole, [0], [3, 4]).fails();
    crop(&[1, 5, 6, 2], [[0.0, 0.0, 1.0]], [0], [3, 4]).fails();
    crop(&[1, 5, 6, 2], [[0.0, f32::NAN, 1.0, 1.0]], [0], [3, 4]).fails();
}

fn suppress(version: &str, count: usize, limit: i32) -> Case {
    case(&format!("NonMaxSuppression{version}")).input(f32s(&[count, 4])).input(f32s(&[count])).input(limit)
}

#[test]
fn suppression() {
    for (count, limit) in [(200, 300), (200, 7), (5, 0), (0, 3)] {
        suppress("", count, limit).attr("iou_threshold", 0.3).check();
        suppress("V2", count, limit).input(0.0).check();
        suppress("V3", count, limit).input(0.4).input(-0.5).check();
        for pad in [false, true] {
            suppress("V4", count, limit).input(1.0).input(0.5).attr("pad_to_max_output_size", pad).check();
            for sigma in [0.0, 0.5] {
                suppress("V5", count, limit)
                    .input(0.3)
                    .input(0.2)
                    .input(sigma)
                    .attr("pad_to_max_output_size", pad)
                    .check();
            }
        }
    }
    suppress("V3", 20, 9).input(0.4).input(-0.5).sweep("T").sweep("T_threshold").check();
    suppress("V5", 8, 9).input(0.4).input(-0.5).input(0.0).sweep("T").check();
}

#[test]
fn suppression_of_ties_flat_boxes_and_scores_that_are_not_numbers() {
    let boxes = [[0.0, 0.0, 1.0, 1.0], [1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 1.0], [0.0, 0.0, 1.0, 2.0], [5.0; 4]];
    for scores in [[1.0; 5], [-0.0, 0.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY]] {
        case("NonMaxSuppressionV2").input(boxes).input(scores).input(9).input(0.5).check();
    }
}

#[test]
fn bad_suppressions() {
    suppress("V2", 4, 2).input(1.5).fails();
    suppress("V2", 4, 2).input([0.5]).fails();
    suppress("V3", 4, -1).input(0.5).input(0.0).fails();
    suppress("V5", 4, 2).input(0.5).input(0.0).input(-1.0).fails();
    case("NonMaxSuppression").input(f32s(&[4, 3])).input(f32s(&[4])).input(2).fails();
    case("NonMaxSuppression").input(f32s(&[4, 4])).input(f32s(&[3])).input(2).fails();
}
