use tenrill_oracle::prelude::*;

const COMPLEX: [(DType, DType); 2] = [(F32, DType::Complex64), (F64, DType::Complex128)];

/// Rows whose spectra are about one in size, since a transform's error goes with its largest values.
fn unit_rows(rows: usize, len: usize) -> Input {
    let bound = (len as f64).sqrt().recip();
    f32s(&[rows, len]).range(-bound, bound)
}

#[test]
fn complex_transforms() {
    for op in ["FFT", "IFFT", "FFT2D", "IFFT2D", "FFT3D", "IFFT3D"] {
        for shape in [&[4, 8, 16][..], &[2, 3, 7, 10], &[1, 1, 1], &[0, 2, 3, 4], &[2, 0, 3]] {
            case(op).input(f32s(shape)).sweep("Tcomplex").check();
        }
    }
    case("FFT").input(unit_rows(70, 509).of(DType::Complex64)).check();
    case("FFT2D").input(random(DType::Complex64, &[4])).fails();
    case("FFT").input(random(DType::Complex64, &[])).fails();
}

#[test]
fn real_transforms() {
    let lengths: [(&str, &[i32]); 8] = [
        ("", &[12]),
        ("", &[7]),
        ("", &[1]),
        ("2D", &[6, 12]),
        ("2D", &[3, 5]),
        ("3D", &[5, 6, 12]),
        ("3D", &[2, 3, 9]),
        ("3D", &[1, 1, 2]),
    ];
    for (real, complex) in COMPLEX {
        for (suffix, lengths) in lengths {
            let (signal, spectrum) = (random(real, &[2, 5, 6, 12]), random(complex, &[2, 5, 6, 7]));
            case(&format!("RFFT{suffix}")).input(signal).input(lengths).attr("Tcomplex", complex).check();
            case(&format!("IRFFT{suffix}")).input(spectrum).input(lengths).attr("Treal", real).check();
        }
    }
}

#[test]
fn real_transforms_of_any_batch_and_length_at_every_simd_level() {
    for level in ["none", "avx2", "avx512"] {
        for [rows, len] in [[1, 512], [3, 400], [17, 512], [70, 480], [40, 1024], [20, 98], [9, 8192], [33, 2]] {
            let library = Library::tenrill().env("TENRILL_SIMD", level);
            case("RFFT").input(unit_rows(rows, len)).input([len as i32]).on(library).check();
        }
    }
    case("IRFFT").input(random(DType::Complex64, &[70, 257])).input([512]).check();
}

#[test]
fn spectra_go_to_polar_form_and_back() {
    for len in [1, 257, 40000] {
        case("Angle").input(random(DType::Complex64, &[len])).check();
        case("Exp").input(random(DType::Complex64, &[len]).range(-30, 30)).relative().check();
    }
}

#[test]
fn empty_real_transforms() {
    case("RFFT").input(f32s(&[0, 8])).input([8]).check();
    case("RFFT").input(f32s(&[2, 8])).input([0]).expect([random(DType::Complex64, &[2, 0])]);
    case("IRFFT").input(random(DType::Complex64, &[0, 5])).input([8]).check();
    case("RFFT").input(f32s(&[2, 0])).input([4]).expect([filled(&[2, 3], 0.0).of(DType::Complex64)]);
}

#[test]
fn bad_lengths() {
    case("RFFT").input(f32s(&[8])).input([16]).fails();
    case("RFFT").input(f32s(&[8])).input([-1]).fails();
    case("RFFT").input(f32s(&[8])).input([4, 4]).fails();
    case("RFFT").input(f32s(&[8])).input(8).fails();
    case("RFFT2D").input(f32s(&[8])).input([1, 8]).fails();
    case("IRFFT").input(random(DType::Complex64, &[4])).input([8]).fails();
    case("RFFT").input(f64s(&[8])).input([8]).expect_code(Code::InvalidArgument);
}
