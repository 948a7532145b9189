//! The stated error bounds of the vector functions, against `f64`, at every SIMD level of this machine.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use rten_simd::{Isa, SimdOp};
use tenrill_kernels::Pool;
use tenrill_kernels::elementwise::{BinaryFn, Function, Source};
use tenrill_kernels::math::{self, Activation};
use tenrill_kernels::simd::{self, Level};

/// A sweep of all bit patterns, a dense sweep of the range where the functions bend, and the special values.
fn arguments() -> Vec<f32> {
    let patterns = (0..u32::MAX).step_by(400_009).map(f32::from_bits);
    let dense = (-12_000..12_000).map(|step| step as f32 * 0.001_003);
    let special =
        [0.0, -0.0, 1.0, -1.0, 88.7, 88.8, -87.3, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    patterns.chain(dense).chain(special).collect()
}

fn ulp(value: f64) -> f64 {
    let magnitude = (value as f32).abs().min(f32::MAX.next_down());
    f64::from(magnitude.next_up() - magnitude)
}

/// `tolerance` maps an argument and its exact result to the error allowed.
fn check(name: &str, xs: &[f32], ys: &[f32], exact: impl Fn(f64) -> f64, tolerance: impl Fn(f64, f64) -> f64) {
    for (&x, &y) in xs.iter().zip(ys) {
        let expected = exact(x.into());
        let error = (f64::from(y) - expected).abs();
        let underflows = expected.abs().max(y.abs().into()) < f32::MIN_POSITIVE.into();
        let same = y == expected as f32 || (y.is_nan() && expected.is_nan());
        assert!(
            same || underflows || error <= tolerance(x.into(), expected),
            "{name}({x:e}) = {y:e}, not {expected:e}"
        );
    }
}

macro_rules! bounds {
    ($($function:ident on $domain:expr, $exact:expr, $tolerance:expr;)*) => {$(
        #[test]
        fn $function() {
            struct Apply<'a>(&'a mut [f32]);
            impl SimdOp for Apply<'_> {
                type Output = ();

                fn eval<I: Isa>(self, isa: I) {
                    simd::map_in_place(isa, self.0, |x| math::$function(isa, x));
                }
            }
            let in_domain = |x: &f32| x.is_nan() || std::ops::RangeBounds::contains(&$domain, x);
            let xs: Vec<f32> = arguments().into_iter().filter(in_domain).collect();
            for level in [Level::None, Level::Avx2, Level::Avx512] {
                let mut ys = xs.clone();
                simd::dispatch_capped(level, Apply(&mut ys));
                check(&format!("{level:?} {}", stringify!($function)), &xs, &ys, $exact, $tolerance);
            }
        }
    )*};
}

fn ulps(count: f64) -> impl Fn(f64, f64) -> f64 {
    move |_, y| count * ulp(y)
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

bounds! {
    exp on .., f64::exp, ulps(1.5);
    exp_nonpositive on ..=0.0, f64::exp, ulps(3.0);
    expm1 on .., f64::exp_m1, ulps(3.0);
    log on .., f64::ln, ulps(1.5);
    log1p on .., f64::ln_1p, ulps(3.0);
    softplus on .., |x| x.max(0.0) + (-x.abs()).exp().ln_1p(), ulps(5.0);
    sigmoid on .., logistic, ulps(4.0);
    silu on -87.0.., |x| x * logistic(x), ulps(4.0);
    tanh on .., f64::tanh, ulps(6.0);
    sin on .., f64::sin, ulps(3.0);
    cos on .., f64::cos, ulps(3.0);
    tan on .., f64::tan, ulps(5.0);
    asin on .., f64::asin, ulps(5.0);
    acos on .., f64::acos, ulps(5.0);
    atan on .., f64::atan, ulps(4.0);
    sinh on .., f64::sinh, ulps(4.0);
    cosh on .., f64::cosh, ulps(4.0);
    asinh on .., libm::asinh, ulps(4.0);
    acosh on .., |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }, ulps(4.0);
    atanh on .., libm::atanh, ulps(4.0);
    erf on .., libm::erf, ulps(8.0);
    erfc on .., libm::erfc, ulps(10.0);
    gelu on .., |x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2), |x, y| (16.0 + 3.0 * x * x).min(600.0) * ulp(y);
    gelu_tanh on .., |x| 0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()), |x, _| 4.0 * ulp(x);
}

#[test]
fn saturating_functions_reach_their_limits_exactly() {
    for (activation, limits) in [(Activation::Tanh, [-1.0, 1.0]), (Activation::Sigmoid, [0.0, 1.0])] {
        let mut values = [-1e3, 1e3];
        activation.apply(&mut values);
        assert_eq!(values, limits);
    }
}

#[test]
fn piecewise_activations_match_their_formulas_and_keep_nan() {
    type Formula = fn(f64) -> f64;
    let cases: [(Activation, Formula); 9] = [
        (Activation::Relu, |x| x.clamp(0.0, f64::INFINITY)),
        (Activation::Relu6, |x| x.clamp(0.0, 6.0)),
        (Activation::LeakyRelu(1.5), |x| if x > 0.0 { x } else { 1.5 * x }),
        (Activation::Clip { min: -1.0, max: 2.0 }, |x| x.clamp(-1.0, 2.0)),
        (Activation::HardSigmoid { slope: 0.2 }, |x| (0.2 * x + 0.5).clamp(0.0, 1.0)),
        (Activation::HardSwish, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0),
        (Activation::Elu, |x| if x < 0.0 { x.exp_m1() } else { x }),
        (Activation::Selu, |x| Activation::SELU_SCALE * if x < 0.0 { Activation::SELU_ALPHA * x.exp_m1() } else { x }),
        (Activation::Softsign, |x| x / (1.0 + x.abs())),
    ];
    let xs = arguments();
    for (activation, formula) in cases {
        let mut ys = xs.clone();
        activation.apply(&mut ys);
        check(&format!("{activation:?}"), &xs, &ys, formula, |_, y| 4.0 * ulp(y.abs().max(1.0)));
    }
}

#[test]
fn functions_of_two_arguments_are_within_their_bounds() {
    type Formula = fn(f64, f64) -> f64;
    let floor_mod: Formula = |x, y| if x % y * y.signum() < 0.0 { x % y + y } else { x % y };
    let cases: [(BinaryFn, Formula, f64); 4] = [
        (BinaryFn::Pow, f64::powf, 1.0),
        (BinaryFn::Atan2, f64::atan2, 4.0),
        (BinaryFn::TruncateMod, |x, y| x % y, 0.0),
        (BinaryFn::FloorMod, floor_mod, 0.0),
    ];
    let mut values: Vec<f32> =
        (-40..40).map(|step| step as f32 / 4.0).chain((1..80).map(|step| 1.37f32.powi(step - 30))).collect();
    values.extend([-0.0, 1e-30, 3e38, -1e10, 1.000_001, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
    let mut results = values.clone();
    for ((function, exact, ulps), &y) in cases.into_iter().flat_map(|case| values.iter().map(move |y| (case, y))) {
        Function::Binary(function).apply(Pool::SERIAL, &[Source::Slice(&values), Source::Slice(&[y])], &mut results);
        check(&format!("{function:?} with {y:e} of "), &values, &results, |x| exact(x, y.into()), |_, z| ulps * ulp(z));
    }
}

#[test]
fn powers_that_floats_can_hold_are_exact() {
    let (bases, exponents) = ([10.0, 2.0, -3.0, 49.0, 7.0, 0.5], [7.0, -20.0, 5.0, 0.5, 0.0, 3.0]);
    let mut powers = [0.0; 6];
    Function::Binary(BinaryFn::Pow).apply(
        Pool::SERIAL,
        &[Source::Slice(&bases), Source::Slice(&exponents)],
        &mut powers,
    );
    assert_eq!(powers, [1e7, 1.0 / 1_048_576.0, -243.0, 7.0, 1.0, 0.125]);
}
