use std::f64::consts::TAU;

use tenrill_kernels::spectrum::{Analysis, Bands, LaneFft, Measure};

const STEP: usize = 3;

fn noise(len: usize, seed: usize) -> Vec<f32> {
    (seed..seed + len).map(|index| (index * index % 1009) as f32 / 504.5 - 1.0).collect()
}

fn exact_spectrum(frame: &[f32], window: &[f32], len: usize) -> Vec<[f64; 2]> {
    let bin = |bin: usize| {
        frame.iter().zip(window).enumerate().fold([0.0; 2], |[re, im], (time, (&sample, &weight))| {
            let (x, (sin, cos)) = (f64::from(sample * weight), (-TAU * (bin * time) as f64 / len as f64).sin_cos());
            [re + x * cos, im + x * sin]
        })
    };
    (0..=len / 2).map(bin).collect()
}

/// Compares each number of rows, from one to a full block, with `expected` of the exact spectra.
fn check(
    len: usize,
    window_len: usize,
    measure: Measure,
    bands: Option<Bands>,
    expected: impl Fn(&[[f64; 2]]) -> Vec<f64>,
) {
    let (signal, window) = (noise(window_len + STEP * LaneFft::lanes(), len), noise(window_len, 77));
    let spectra = (0..LaneFft::lanes()).map(|row| exact_spectrum(&signal[row * STEP..], &window, len));
    let exact: Vec<_> = spectra.flat_map(|spectrum| expected(&spectrum)).collect();
    let tolerance = 1e-6 * exact.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let (analysis, fft) = (Analysis::new(len, window, measure, bands), LaneFft::new(len).unwrap());
    for rows in 1..=LaneFft::lanes() {
        let mut output = vec![f32::NAN; rows * analysis.width()];
        analysis.across_lanes(&fft, &|row| &signal[row * STEP..], &mut output);
        for (&got, exact) in output.iter().zip(&exact) {
            assert!((f64::from(got) - exact).abs() <= tolerance, "length {len}, {measure:?}: {got} is not {exact}");
        }
    }
}

#[test]
fn spectra_are_within_a_millionth_of_their_peak_at_every_radix() {
    for (len, window_len) in [(2, 2), (4, 3), (6, 6), (10, 1), (32, 32), (64, 17), (90, 90), (400, 400), (512, 100)] {
        check(len, window_len, Measure::Complex, None, |bins| bins.as_flattened().to_vec());
    }
}

#[test]
fn spectra_are_measured_and_filtered() {
    let magnitudes = |bins: &[[f64; 2]]| bins.iter().map(|[re, im]| re.hypot(*im)).collect::<Vec<_>>();
    check(48, 40, Measure::Magnitude, None, magnitudes);
    check(48, 40, Measure::Power, None, |bins| magnitudes(bins).iter().map(|x| x * x).collect());

    let bank = [[0.0, 0.0, 0.0], [0.5, 0.0, 0.0], [0.0, 0.0, 0.0], [-2.0, 0.0, 1.0], [0.0, 0.0, 3.0]];
    check(8, 8, Measure::Magnitude, Some(Bands::new(bank.as_flattened(), 3)), |bins| {
        let filter =
            |filter: usize| magnitudes(bins).iter().zip(&bank).map(|(x, row)| x * f64::from(row[filter])).sum();
        (0..3).map(filter).collect()
    });
}

#[test]
fn other_lengths_have_no_plan() {
    assert!([0, 1, 15, 14, 1 << 20].into_iter().all(|len| LaneFft::new(len).is_none()));
}
