//! The regularized incomplete gamma and beta functions.

use super::gamma::digamma;

/// Both converge in about as many terms as the square root of their largest parameter.
const MAX_TERMS: u32 = 100_000;

pub struct Gamma {
    pub lower: f64,
    pub upper: f64,
    /// The derivative of `lower` by `a`.
    pub slope: f64,
    /// The derivative by `a` of the `x` that keeps `lower` the same.
    pub drift: f64,
}

pub fn gamma(a: f64, x: f64) -> Gamma {
    let flat = |lower: f64| Gamma { lower, upper: 1.0 - lower, slope: 0.0 * lower, drift: 0.0 * lower };
    if !(a > 0.0 && x >= 0.0) {
        return flat(f64::NAN);
    } else if x == 0.0 || x == f64::INFINITY {
        return flat(x.min(1.0));
    }
    // Either tail is `weight` times a factor.
    let weight = (a * x.ln() - x - libm::lgamma(a)).exp();
    let is_lower = x < a + 1.0;
    let (factor, factor_slope) = if is_lower { lower_series(a, x) } else { upper_fraction(a, x) };
    let (tail, change) = (weight * factor, factor_slope + factor * (x.ln() - digamma(a)));
    let (lower, upper, change) = if is_lower { (tail, 1.0 - tail, change) } else { (1.0 - tail, tail, -change) };
    Gamma { lower, upper, slope: weight * change, drift: -x * change }
}

/// The sum of `x^k / (a (a + 1) ... (a + k))`, and its derivative by `a`.
fn lower_series(a: f64, x: f64) -> (f64, f64) {
    let (mut term, mut reciprocals) = (a.recip(), a.recip());
    let (mut sum, mut slope) = (term, -term * reciprocals);
    for k in 1..MAX_TERMS {
        let reciprocal = (a + f64::from(k)).recip();
        (term, reciprocals) = (term * x * reciprocal, reciprocals + reciprocal);
        (sum, slope) = (sum + term, slope - term * reciprocals);
        if term <= f64::EPSILON * sum {
            break;
        }
    }
    (sum, slope)
}

/// Legendre's continued fraction by Lentz's method, and its derivative by `a`.
fn upper_fraction(a: f64, x: f64) -> (f64, f64) {
    let mut b = x + 1.0 - a;
    // Each of these is followed by the derivative of its logarithm.
    let (mut c, mut c_rate, mut d, mut d_rate) = (f64::INFINITY, 0.0, b.recip(), b.recip());
    let (mut value, mut rate) = (d, d_rate);
    for k in (1..MAX_TERMS).map(f64::from) {
        let numerator = k * (a - k);
        b += 2.0;
        let (next_c, next_d) = (b + numerator / c, (b + numerator * d).recip());
        c_rate = ((k - numerator * c_rate) / c - 1.0) / next_c;
        d_rate = (1.0 - (k + numerator * d_rate) * d) * next_d;
        (c, d) = (next_c, next_d);
        (value, rate) = (value * c * d, rate + c_rate + d_rate);
        if (c * d - 1.0).abs().max((c_rate + d_rate).abs()) <= 4.0 * f64::EPSILON {
            break;
        }
    }
    (value, value * rate)
}

pub fn beta(a: f64, b: f64, x: f64) -> f64 {
    if !(a > 0.0 && b > 0.0 && (0.0..=1.0).contains(&x)) {
        return f64::NAN;
    }
    let log_beta = libm::lgamma(a) + libm::lgamma(b) - libm::lgamma(a + b);
    let weight = (a * x.ln() + b * (-x).ln_1p() - log_beta).exp();
    if x < (a + 1.0) / (a + b + 2.0) {
        weight * beta_fraction(a, b, x) / a
    } else {
        1.0 - weight * beta_fraction(b, a, 1.0 - x) / b
    }
}

fn beta_fraction(a: f64, b: f64, x: f64) -> f64 {
    let (mut c, mut d) = (1.0, (1.0 - (a + b) * x / (a + 1.0)).recip());
    let mut value = d;
    for k in (1..MAX_TERMS).map(f64::from) {
        let middle = a + 2.0 * k;
        for numerator in [k * (b - k) / (middle - 1.0), -(a + k) * (a + b + k) / (middle + 1.0)] {
            let term = numerator * x / middle;
            (c, d) = (1.0 + term / c, (1.0 + term * d).recip());
            value *= c * d;
        }
        if value.is_nan() || (c * d - 1.0).abs() <= 4.0 * f64::EPSILON {
            break;
        }
    }
    value
}
