//! The modified Bessel functions of the first kind, times `exp(-|x|)`.

use std::f64::consts::TAU;

/// From here on the asymptotic series reaches full precision before it diverges.
const FAR: f64 = 19.0;

pub fn i0e(x: f64) -> f64 {
    scaled(0.0, x.abs())
}

pub fn i1e(x: f64) -> f64 {
    scaled(1.0, x.abs()).copysign(x)
}

fn scaled(order: f64, x: f64) -> f64 {
    if x < FAR {
        let first = if order == 0.0 { 1.0 } else { x / 2.0 };
        first * series(|k| x * x / (4.0 * k * (k + order))) * (-x).exp()
    } else {
        series(|k| ((2.0 * k - 1.0).powi(2) - 4.0 * order) / (8.0 * k * x)) / (TAU * x).sqrt()
    }
}

/// The sum of terms that start at 1, each `ratio` times the one before.
fn series(ratio: impl Fn(f64) -> f64) -> f64 {
    let (mut sum, mut term, mut k) = (1.0, 1.0f64, 1.0);
    while term.abs() > f64::EPSILON * sum && k < 100.0 {
        term *= ratio(k);
        (sum, k) = (sum + term, k + 1.0);
    }
    sum
}
