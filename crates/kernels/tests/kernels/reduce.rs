//! Reductions over random axes, against folding one element at a time.

use fastrand::Rng;
use tenrill_kernels::Pool;
use tenrill_kernels::reduce::{FloatFold, Fold, Monoid, reduce};

use crate::elementwise::{Array, random_shape, unravel};

#[test]
fn any_axes_can_be_reduced() {
    type Combine = fn(f32, f32) -> f32;
    let add: Combine = |x, y| x + y;
    let folds: [(&dyn Fold<f32>, Combine); 4] =
        [(&FloatFold::Sum, add), (&Monoid(0.0, add), add), (&FloatFold::Max, f32::max), (&FloatFold::Min, f32::min)];
    let rng = &mut Rng::with_seed(3);
    for (fold, combine) in folds.into_iter().cycle().take(400) {
        let shape = random_shape(rng, 14_000);
        let input = Array::random(rng, &shape);
        let marks: Vec<bool> = shape.iter().map(|_| rng.bool()).collect();
        let kept: Vec<usize> = shape.iter().zip(&marks).map(|(&len, &marked)| if marked { 1 } else { len }).collect();
        let mut expected = Array::from_fn(&kept, |_| fold.identity());
        for (flat, &value) in input.values.iter().enumerate() {
            let position = expected.position(&unravel(flat, &shape));
            expected.values[position] = combine(expected.values[position], value);
        }
        let mut out = vec![f32::NAN; expected.values.len()];
        reduce(Pool::new(0), fold, &input.values, &shape, &marks, &mut out).unwrap();
        assert_eq!(out, expected.values, "{shape:?} over {marks:?}");
    }
}

#[test]
fn long_sums_stay_accurate_along_either_axis() {
    let values = vec![0.1f32; 4_000_000];
    for (shape, marks) in [([2_000_000, 2], [true, false]), ([2, 2_000_000], [false, true])] {
        let mut sums = [0.0; 2];
        reduce(Pool::new(0), &FloatFold::Sum, &values, &shape, &marks, &mut sums).unwrap();
        assert!(sums.iter().all(|sum| (sum / 200_000.0 - 1.0).abs() < 2e-6), "{sums:?}");
    }
}

#[test]
fn nan_in_any_position_reaches_the_maximum_and_minimum() {
    for (len, fold) in (2..90).flat_map(|len| [(len, FloatFold::Max), (len, FloatFold::Min)]) {
        let diagonal = Array::from_fn(&[len, len], |index| if index[0] == index[1] { f32::NAN } else { 1.0 });
        for marks in [[true, false], [false, true]] {
            let mut out = vec![0.0; len];
            reduce(Pool::SERIAL, &fold, &diagonal.values, &diagonal.shape, &marks, &mut out).unwrap();
            assert!(out.iter().all(|value| value.is_nan()), "{fold:?} of {len} over {marks:?}");
        }
    }
}
