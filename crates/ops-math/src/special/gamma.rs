//! The derivatives of the logarithm of the gamma function, and Hurwitz's zeta function.

use std::f64::consts::PI;

use super::polynomial;

/// The Bernoulli numbers B2, B4 and so on.
const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];
/// Asymptotic series have full precision from here on.
const FAR: f64 = 10.0;
/// The most terms that are summed one by one, which is as far left of zero as `zeta` goes.
const MAX_TERMS: usize = 100_000;

pub fn digamma(mut x: f64) -> f64 {
    if x == 0.0 {
        return -x.recip();
    } else if x < 0.0 {
        return if x == x.floor() { f64::NAN } else { digamma(1.0 - x) - PI / (PI * (x - x.round())).tan() };
    }
    let mut skipped = 0.0;
    while x < FAR {
        (skipped, x) = (skipped + x.recip(), x + 1.0);
    }
    let coefficients: [f64; 8] = std::array::from_fn(|k| BERNOULLI[k] / (2 * k + 2) as f64);
    x.ln() - 0.5 / x - polynomial((x * x).recip(), &coefficients) / (x * x) - skipped
}

pub fn polygamma(order: f64, x: f64) -> f64 {
    match order {
        0.0 => digamma(x),
        _ if order < 0.0 || order != order.floor() => f64::NAN,
        _ => (-1f64).powf(order + 1.0) * libm::tgamma(order + 1.0) * zeta(order + 1.0, x),
    }
}

/// The sum of `(q + k)^-x`, by the Euler-Maclaurin formula.
pub fn zeta(x: f64, mut q: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    } else if x < 1.0 || q <= 0.0 && x != x.floor() {
        return f64::NAN;
    } else if q <= 0.0 && q == q.floor() {
        return if x % 2.0 == 0.0 { f64::INFINITY } else { f64::NAN };
    }
    let mut sum = 0.0;
    for count in 0.. {
        let term = q.powf(-x);
        if q >= FAR + x / 2.0 || term.is_nan() {
            break;
        } else if q > 0.0 && term <= f64::EPSILON * sum {
            return sum;
        } else if count == MAX_TERMS {
            return f64::NAN;
        }
        (sum, q) = (sum + term, q + 1.0);
    }
    let (mut factor, mut rest) = (x / (2.0 * q), q / (x - 1.0) + 0.5);
    for (k, bernoulli) in (1..).map(f64::from).zip(BERNOULLI) {
        rest += bernoulli * factor;
        factor *= (x + 2.0 * k - 1.0) * (x + 2.0 * k) / ((2.0 * k + 1.0) * (2.0 * k + 2.0) * q * q);
    }
    if q == f64::INFINITY { 0.0 } else { sum + rest * q.powf(-x) }
}
