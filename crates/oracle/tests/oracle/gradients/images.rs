use tenrill_oracle::prelude::*;

use super::Cases;

pub fn cases(all: &mut Cases) {
    let (image, resized) = (f32s(&[2, 3, 4, 2]), f32s(&[2, 5, 3, 2]));
    for (corners, centers) in [(false, false), (true, false), (false, true)] {
        let on_grid = |op: &str| case(op).attr("align_corners", corners).attr("half_pixel_centers", centers);
        for op in ["ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic"] {
            all.add(on_grid(op).input(&image).input([5, 3])).beyond_its_accumulator();
        }
        for op in ["ResizeBilinearGrad", "ResizeBicubicGrad"] {
            all.add(on_grid(op).input(&resized).input(&image)).beyond_tensorflow();
        }
        all.add(on_grid("ResizeNearestNeighborGrad").input(resized.clone().of(F64)).input([3, 4])).beyond_tensorflow();
    }
    all.add(case("ResizeBilinear").input(image.clone().of(F16)).input([5, 3])).beyond_its_accumulator();

    let boxes = values(&[2, 4], &[0.1, 0.2, 0.8, 0.9, 1.3, 0.73, 0.15, -0.2]);
    for method in ["bilinear", "nearest"] {
        let crop = case("CropAndResize").input(&image).input(&boxes).input([1, 0]).input([5, 3]).attr("method", method);
        all.add(crop.clone().attr("extrapolation_value", 2.0)).by(&[0]).beyond_its_accumulator();
        all.add(crop).backward_only();
        let uncrop = case("CropAndResizeGradImage").input(&resized).input(&boxes).input([1, 0]).input([2, 3, 4, 2]);
        all.add(uncrop.attr("method", method).attr("T", F32)).by(&[0]).beyond_tensorflow();
    }
    let uncrop = case("CropAndResizeGradImage").input(&resized).input(&boxes).input([1, 0]).input([2, 3, 4, 2]);
    all.add(uncrop.attr("T", F32)).by(&[1]).backward_only().beyond_tensorflow();
    transforms(all);
}

fn transforms(all: &mut Cases) {
    let complex = |shape: &[usize]| random(DType::Complex128, shape);
    for (axes, suffix) in [(1, ""), (2, "2D"), (3, "3D")] {
        for op in ["FFT", "IFFT"] {
            all.add(case(&format!("{op}{suffix}")).input(complex(&[2, 2, 3])));
        }
        // The last two read only part of their input.
        for lengths in [[2, 3, 4], [2, 3, 5], [1, 2, 4], [2, 2, 3]] {
            let (lengths, whole) = (&lengths[3 - axes..], [2, 3, lengths[2].max(4) as usize]);
            let from_real =
                case(&format!("RFFT{suffix}")).input(f64s(&whole)).input(lengths).attr("Tcomplex", DType::Complex128);
            let to_real = case(&format!("IRFFT{suffix}")).input(complex(&[2, 3, 3])).input(lengths).attr("Treal", F64);
            for case in [from_real, to_real] {
                all.add(case).beyond_tensorflow();
            }
        }
    }
    for (suffix, lengths) in [("", &[4][..]), ("2D", &[3, 4]), ("2D", &[3, 5])] {
        let signal = f32s(&[2, 3, lengths[lengths.len() - 1] as usize]);
        all.add(case(&format!("RFFT{suffix}")).input(signal).input(lengths).tolerance(1e-4));
        all.add(
            case(&format!("IRFFT{suffix}")).input(random(DType::Complex64, &[2, 3, 3])).input(lengths).tolerance(1e-4),
        );
    }
}
