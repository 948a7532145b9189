//! Softmax and layer norm, against `f64`.

use fastrand::Rng;
use tenrill_kernels::Pool;
use tenrill_kernels::normalize::{LayerNorm, softmax};

const WIDTHS: [usize; 7] = [1, 2, 10, 16, 77, 384, 2500];
const ROWS: usize = 21;

fn random(rng: &mut Rng, len: usize, center: f32) -> Vec<f32> {
    (0..len).map(|_| center + 8.0 * (rng.f32() - 0.5)).collect()
}

fn assert_close(actual: &[f32], expected: impl Iterator<Item = f64>, tolerance: impl Fn(f64) -> f64) {
    for (&actual, expected) in actual.iter().zip(expected) {
        assert!((f64::from(actual) - expected).abs() <= tolerance(expected), "{actual} is not {expected}");
    }
}

#[test]
fn softmax_is_accurate_for_large_logits() {
    let rng = &mut Rng::with_seed(4);
    for (width, logarithm) in WIDTHS.into_iter().flat_map(|width| [(width, false), (width, true)]) {
        let (logits, mut out) = (random(rng, ROWS * width, 500.0), vec![f32::NAN; ROWS * width]);
        softmax(Pool::new(0), logarithm, width, &logits, &mut out);
        for (logits, out) in logits.chunks(width).zip(out.chunks(width)) {
            let powers = logits.iter().map(|&logit| f64::from(logit).exp());
            let sum: f64 = powers.clone().sum();
            let expected = powers.map(|power| if logarithm { (power / sum).ln() } else { power / sum });
            assert_close(out, expected, |value| if logarithm { 2e-6 } else { 1e-6 * value });
        }
    }
}

#[test]
fn layer_norm_is_accurate_far_from_zero() {
    let rng = &mut Rng::with_seed(5);
    for (width, center) in WIDTHS.into_iter().flat_map(|width| [(width, false), (width, true)]) {
        let [input, residual] = [100.0, 0.0].map(|center| random(rng, ROWS * width, center));
        let [scale, offset] = [(); 2].map(|()| random(rng, width, 0.0));
        let sums: Vec<f32> = input.iter().zip(&residual).map(|(x, y)| x + y).collect();
        let norm = LayerNorm { center, epsilon: 0.5, scale: &scale, offset: &offset };
        let [mut out, mut of_sums] = [(); 2].map(|()| vec![f32::NAN; ROWS * width]);
        norm.run(Pool::new(0), &input, Some(&residual), &mut out);
        norm.run(Pool::SERIAL, &sums, None, &mut of_sums);
        assert_eq!(out, of_sums);
        for (row, out) in sums.chunks(width).zip(out.chunks(width)) {
            let row = row.iter().map(|&x| f64::from(x));
            let mean = if center { row.clone().sum::<f64>() / width as f64 } else { 0.0 };
            let deviation = (row.clone().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64 + 0.5).sqrt();
            let scaled =
                |(index, x): (usize, f64)| (x - mean) / deviation * f64::from(scale[index]) + f64::from(offset[index]);
            assert_close(out, row.enumerate().map(scaled), |_| 5e-5);
        }
    }
}
