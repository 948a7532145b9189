use tenrill_autodiff::Tape;
use tenrill_eager::Context;
use tenrill_graph::array::{constant, enter};
use tenrill_oracle::prelude::*;
use tenrill_tensor::Result;

/// The gradient of the sum of the first output, by one input.
fn gradient(case: &Case, input: usize) -> Result<Vec<f64>> {
    let _entered = enter(Context::new(&Default::default()));
    let (tape, inputs) = (Tape::new(), case.tensors().into_iter().map(constant).collect::<Result<Vec<_>>>()?);
    tape.watch(&inputs[input]);
    let output = tape.record(|| case.call(&inputs).output())?;
    Ok(to_f64s(&tape.dense_gradient(&output, &inputs[input])?.tensor()?))
}

#[test]
fn a_factor_of_zero_gets_the_product_of_the_others() {
    assert_eq!(gradient(&case("Cumprod").input([0f32, 2.0, 3.0]).input(0), 0).unwrap(), [9.0, 0.0, 0.0]);
    assert_eq!(gradient(&case("Prod").input([0f32, 2.0]).input(0), 0).unwrap(), [2.0, 0.0]);
}

#[test]
fn grouped_and_dilated_convolutions_count_every_tap() {
    let of_ones = |input: &[usize], filter: &[usize]| {
        case("Conv2D")
            .input(filled(input, 1.0))
            .input(filled(filter, 1.0))
            .attr("strides", [1; 4])
            .attr("padding", "VALID")
    };
    let dilated = of_ones(&[1, 7, 7, 1], &[3, 3, 1, 1]).attr("dilations", [1, 2, 2, 1]);
    for (case, taps) in [(of_ones(&[1, 4, 4, 4], &[3, 3, 2, 6]), 432.0), (dilated, 81.0)] {
        assert_eq!([0, 1].map(|input| gradient(&case, input).unwrap().iter().sum::<f64>()), [taps; 2]);
    }
}

#[test]
fn a_float16_mean_may_have_more_terms_than_float16_can_count() {
    let shares = gradient(&case("Mean").input(filled(&[1 << 17], 1.0).of(F16)).input(0), 0).unwrap();
    assert_eq!(shares.iter().sum::<f64>(), 1.0);
}

#[test]
fn a_forbidden_gradient_is_an_error_that_says_why() {
    let why = gradient(&case("PreventGradient").input(1f32).attr("message", "it is frozen"), 0).unwrap_err();
    assert!(why.code() == Code::NotFound && why.to_string().contains("it is frozen"), "{why}");
}
