use tenrill_oracle::prelude::*;

use crate::conv::whole;

#[test]
fn gradients_of_resizing() {
    for (corners, centers) in [(false, false), (true, false), (false, true)] {
        let on_grid = |case: Case| case.attr("align_corners", corners).attr("half_pixel_centers", centers);
        for [height, width] in [[9, 4], [1, 13], [5, 6]] {
            let resized = [2, height, width, 3];
            for op in ["ResizeBilinearGrad", "ResizeBicubicGrad"] {
                on_grid(case(op).input(f32s(&resized)).input(f32s(&[2, 5, 6, 3]))).check();
            }
            on_grid(case("ResizeNearestNeighborGrad").input(whole(&resized)).input([5, 6])).check();
        }
    }
    case("ResizeBilinearGrad").input(whole(&[1, 4, 4, 1])).input(f32s(&[1, 2, 2, 1])).sweep("T").check();
    case("ResizeNearestNeighborGrad").input(i32s(&[1, 4, 4, 1]).range(0, 9)).input([2, 3]).sweep("T").check();
    case("ResizeNearestNeighborGrad").input(f32s(&[1, 4, 4, 1])).input([0, 3]).fails();
    case("ResizeBilinearGrad").input(f32s(&[1, 4, 4, 1])).input(f32s(&[2, 2, 2, 1])).expect_code(Code::InvalidArgument);
}

#[test]
fn gradients_of_cropping() {
    let boxes = values(&[3, 4], &[0.1, 0.2, 0.8, 0.9, 0.9, 0.7, 0.15, 0.05, -0.3, 0.3, 1.4, 1.2]);
    let of_image = |crops: &[usize], owners: [i32; 3]| {
        case("CropAndResizeGradImage").input(f32s(crops)).input(&boxes).input(owners).input([2, 6, 7, 3]).attr("T", F32)
    };
    let of_boxes = |crops: &[usize], owners: [i32; 3]| {
        case("CropAndResizeGradBoxes").input(f32s(crops)).input(whole(&[2, 6, 7, 3])).input(&boxes).input(owners)
    };
    for crops in [[3, 4, 5, 3], [3, 1, 3, 3]] {
        of_image(&crops, [1, 0, 1]).check();
        of_image(&crops, [1, 0, 1]).attr("method", "nearest").check();
        of_boxes(&crops, [1, 0, 1]).sweep_over("T", &[F32, I32, F64]).tolerance(1e-4).check();
    }
    of_image(&[3, 2, 2, 3], [1, 2, 1]).fails();
    of_image(&[3, 2, 2, 4], [1, 0, 1]).fails();
    of_boxes(&[3, 2, 2, 3], [1, -1, 1]).fails();
    of_boxes(&[2, 2, 2, 3], [1, 0, 1]).expect_code(Code::InvalidArgument);
}
