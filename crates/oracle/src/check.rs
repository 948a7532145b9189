//! How results are judged.

use std::fmt;

use tenrill_tensor::{Code, DType, Tensor};

use crate::{Input, to_f64s};

/// The ways to end a [`Case`](crate::Case) or a [`Run`](crate::Run). Those that return tensors give Tenrill's.
pub trait Check: Sized {
    #[doc(hidden)]
    fn comparison(&mut self) -> &mut Comparison;

    #[doc(hidden)]
    fn verify(self, expectation: Expectation) -> Result<Outcome, String>;

    /// The error allowed in floats, relative to the expected value. Without [`relative`](Self::relative), values
    /// below 1 may err as much as 1 may, or as the tensor's largest value may if that is smaller.
    ///
    /// By default it is 1e-12 for float64, 1e-5 for float32, and two units in the last place for the 16-bit floats.
    /// Given here, it is for float32: float64's is scaled with it, and the others are raised to it.
    fn tolerance(mut self, tolerance: f64) -> Self {
        self.comparison().tolerance = Some(tolerance);
        self
    }

    /// Holds even the smallest values to the relative tolerance.
    fn relative(mut self) -> Self {
        self.comparison().relative = true;
        self
    }

    fn exact(self) -> Self {
        self.tolerance(0.0)
    }

    /// Compares dtypes and shapes, but not values.
    fn shapes_only(mut self) -> Self {
        self.comparison().shapes_only = true;
        self
    }

    /// Both libraries succeed, with the same results.
    #[track_caller]
    fn check(self) -> Vec<Tensor> {
        enforce(self.verify(Expectation::Success)).into_values()
    }

    /// Both libraries fail, with the same code. Returns Tenrill's message.
    #[track_caller]
    fn fails(self) -> String {
        enforce(self.verify(Expectation::Failure)).to_string()
    }

    /// Either of the two above, for generated cases.
    #[track_caller]
    fn agrees(self) {
        enforce(self.verify(Expectation::Agreement));
    }

    /// Tenrill gives these results. It is for where TensorFlow is wrong or refuses, so TensorFlow does not run.
    #[track_caller]
    fn expect(self, results: impl IntoIterator<Item = impl Into<Input>>) {
        let results = results.into_iter().map(|input| input.into().to_tensor(0)).collect();
        enforce(self.verify(Expectation::Exactly(Outcome::Values(results))));
    }

    /// Tenrill fails with this code, and TensorFlow does not run. Returns the message.
    #[track_caller]
    fn expect_code(self, code: Code) -> String {
        enforce(self.verify(Expectation::Exactly(Outcome::Status(code as i32, format!("{code:?}"))))).to_string()
    }

    /// Tenrill succeeds, and TensorFlow does not run: the caller judges the results.
    #[track_caller]
    #[must_use]
    fn results(self) -> Vec<Tensor> {
        enforce(self.verify(Expectation::Consistency)).into_values()
    }
}

#[track_caller]
fn enforce(verdict: Result<Outcome, String>) -> Outcome {
    match verdict {
        Ok(outcome) => outcome,
        Err(complaint) => panic!("{complaint}"),
    }
}

#[derive(Clone)]
pub enum Expectation {
    Success,
    Failure,
    Agreement,
    Exactly(Outcome),
    /// Tenrill succeeds, and agrees with itself.
    Consistency,
}

impl Expectation {
    /// What results must match: what was stated, or what one of the libraries gives.
    pub(crate) fn standard(&self, run: impl FnOnce(Source) -> Outcome) -> Outcome {
        match self {
            Self::Exactly(outcome) => outcome.clone(),
            Self::Consistency => run(Source::Tenrill),
            _ => run(Source::TensorFlow),
        }
    }

    pub(crate) fn admit(&self, standard: &Outcome) -> Result<(), String> {
        match (self, standard) {
            (Self::Consistency, Outcome::Status(..) | Outcome::Death(_)) => Err(format!("Tenrill {standard}")),
            (_, Outcome::Death(_)) => Err(format!("TensorFlow {standard}: use `expect` or `expect_code`")),
            (Self::Success, Outcome::Status(..)) => Err(format!("TensorFlow {standard}")),
            (Self::Failure, Outcome::Values(_)) => Err(format!("TensorFlow does not fail, but {standard}")),
            _ => Ok(()),
        }
    }
}

pub(crate) enum Source {
    TensorFlow,
    Tenrill,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Values(Vec<Tensor>),
    Status(i32, String),
    Death(String),
}

impl Outcome {
    pub(crate) fn into_values(self) -> Vec<Tensor> {
        if let Self::Values(values) = self { values } else { Vec::new() }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Values(values) => write!(f, "gives {values:?}"),
            Self::Status(code, message) => write!(f, "fails with code {code}: {message}"),
            Self::Death(how) => f.write_str(how),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Comparison {
    tolerance: Option<f64>,
    relative: bool,
    shapes_only: bool,
}

impl Comparison {
    pub(crate) fn compare(&self, actual: &Outcome, expected: &Outcome) -> Result<(), String> {
        match (actual, expected) {
            (Outcome::Status(a, _), Outcome::Status(b, _)) if a == b => Ok(()),
            (Outcome::Values(a), Outcome::Values(b)) if a.len() == b.len() => {
                a.iter().zip(b).enumerate().try_for_each(|(index, (a, b))| {
                    let complain = |why| format!("result {index} {why}\n  got {a:?}\n  expected {b:?}");
                    self.difference(a, b).map(complain).map_or(Ok(()), Err)
                })
            }
            _ => Err(format!("it {actual}\n  where the standard {expected}")),
        }
    }

    fn difference(&self, actual: &Tensor, expected: &Tensor) -> Option<String> {
        let dtype = expected.dtype();
        if (actual.dtype(), actual.shape()) != (dtype, expected.shape()) {
            return Some("has the wrong dtype or shape".into());
        }
        if self.shapes_only || actual == expected {
            return None;
        }
        if !dtype.is_float() && !dtype.is_complex() {
            let element = |tensor: &Tensor, index| tensor.view(index, &[]).ok();
            let index = (0..actual.len()).find(|&index| element(actual, index) != element(expected, index))?;
            return Some(format!("has {:?} at {index}, not {:?}", element(actual, index)?, element(expected, index)?));
        }
        let (actual, expected, parts) = (to_f64s(actual), to_f64s(expected), if dtype.is_complex() { 2 } else { 1 });
        let largest = |numbers: &[f64]| numbers.iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most));
        let floor = if self.relative { 0.0 } else { largest(&expected).min(1.0) };
        let tolerance = self.tolerance_of(dtype);
        let is_close = |index: usize| {
            let (a, b, size) = (actual[index], expected[index], largest(&expected[index / parts * parts..][..parts]));
            a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * size.max(floor)
        };
        let index = (0..actual.len()).find(|&index| !is_close(index))?;
        Some(format!("has {:e} at {}, not {:e} within {tolerance:e}", actual[index], index / parts, expected[index]))
    }

    fn tolerance_of(&self, dtype: DType) -> f64 {
        let single = self.tolerance.unwrap_or(1e-5);
        match dtype {
            _ if single == 0.0 => 0.0,
            DType::F64 | DType::Complex128 => single * 1e-7,
            DType::F16 => single.max(2.0 / 1024.0),
            DType::BF16 => single.max(2.0 / 128.0),
            _ => single,
        }
    }
}
