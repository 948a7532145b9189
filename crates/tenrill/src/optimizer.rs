//! Gradient descent and its variants.

use tenrill_graph::array::{Array, Gradient, Slices};
use tenrill_tensor::{DType, Result, ResultExt, ensure};

use crate::{Variable, array_of, gradients, ops};

/// How an [`Optimizer`] turns a gradient into a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Sgd,
    Momentum { momentum: f64, nesterov: bool },
    Adam { beta1: f64, beta2: f64, epsilon: f64 },
}

impl Method {
    /// With Keras's defaults.
    pub const ADAM: Self = Self::Adam { beta1: 0.9, beta2: 0.999, epsilon: 1e-7 };

    /// What it keeps for each variable.
    fn slots(self) -> &'static [&'static str] {
        match self {
            Self::Sgd => &[],
            Self::Momentum { .. } => &["momentum"],
            Self::Adam { .. } => &["m", "v"],
        }
    }
}

/// Trains some variables. All of its state is in variables, so a step may be part of a traced function.
pub struct Optimizer {
    method: Method,
    /// Each variable, with its slots.
    trained: Vec<(Variable, Vec<Variable>)>,
    rate: Variable,
    steps: Variable,
}

impl Optimizer {
    pub fn sgd<'a>(variables: impl IntoIterator<Item = &'a Variable>, rate: f64) -> Result<Self> {
        Self::new(variables, rate, Method::Sgd)
    }

    pub fn momentum<'a>(variables: impl IntoIterator<Item = &'a Variable>, rate: f64, momentum: f64) -> Result<Self> {
        Self::new(variables, rate, Method::Momentum { momentum, nesterov: false })
    }

    pub fn adam<'a>(variables: impl IntoIterator<Item = &'a Variable>, rate: f64) -> Result<Self> {
        Self::new(variables, rate, Method::ADAM)
    }

    pub fn new<'a>(variables: impl IntoIterator<Item = &'a Variable>, rate: f64, method: Method) -> Result<Self> {
        let mut trained: Vec<(Variable, _)> = Vec::new();
        for variable in variables {
            let (name, dtype) = (variable.name(), variable.dtype());
            ensure!(dtype.is_float(), "variable {name} is {dtype}, so it cannot be trained");
            if let Method::Adam { beta1, beta2, .. } = method {
                let beta = beta1.max(beta2);
                let rounded = array_of(dtype, beta)?.cast(DType::F64)?.to_scalar::<f64>()?;
                ensure!(rounded < 1.0, "variable {name} is {dtype}, in which Adam's beta of {beta} is not below 1");
            }
            let is_new = trained.iter().all(|(other, _)| other.handle().id() != variable.handle().id());
            ensure!(is_new, "variable {name} is listed twice");
            let slot = |slot| Variable::new(&format!("optimizer/{slot}/{name}"), variable.read()?.zeros_like());
            trained.push((variable.clone(), method.slots().iter().map(slot).collect::<Result<_>>()?));
        }
        let (rate, steps) = (Variable::new("optimizer/rate", rate)?, Variable::new("optimizer/steps", 0i64)?);
        Ok(Self { method, trained, rate, steps })
    }

    /// The learning rate, a float64 scalar. Assign to it for a schedule.
    pub fn rate(&self) -> &Variable {
        &self.rate
    }

    /// How many steps have been taken, as an int64 scalar.
    pub fn steps(&self) -> &Variable {
        &self.steps
    }

    /// All that a checkpoint needs to resume: the trained variables, and the optimizer's own.
    pub fn state(&self) -> impl Iterator<Item = &Variable> {
        let trained = self.trained.iter().flat_map(|(variable, slots)| std::iter::once(variable).chain(slots));
        trained.chain([&self.rate, &self.steps])
    }

    /// Computes a loss and takes one step down its gradient. It gives the loss from before the step.
    pub fn minimize(&self, loss: impl FnOnce() -> Result<Array>) -> Result<Array> {
        let (loss, gradients) = gradients(self.trained.iter().map(|(variable, _)| variable), loss)?;
        self.apply(&gradients).map(|()| loss)
    }

    /// Takes one step, given a gradient for each variable. One without a gradient stays as it is.
    ///
    /// A sparse gradient changes only its own rows, in the variable and in its slots.
    pub fn apply(&self, gradients: &[Option<Gradient>]) -> Result<()> {
        let (expected, given) = (self.trained.len(), gradients.len());
        ensure!(expected == given, "got {given} gradients for {expected} variables");
        ensure!(gradients.iter().any(Option::is_some), "no variable has a gradient: the loss does not depend on them");
        let updates =
            || self.trained.iter().zip(gradients).filter_map(|(trained, gradient)| Some((trained, gradient.as_ref()?)));
        for ((variable, _), gradient) in updates() {
            match gradient {
                Gradient::Dense(dense) => variable.check("its gradient", dense.dtype(), &dense.shape())?,
                Gradient::Slices(slices) => variable.check("its gradient", slices.values.dtype(), variable.shape())?,
            }
        }

        self.steps.assign_add(1)?;
        let mut step = None::<(DType, Step)>;
        for ((variable, slots), gradient) in updates() {
            let (_, step) = match &mut step {
                Some(same) if same.0 == variable.dtype() => same,
                other => other.insert((variable.dtype(), self.step(variable.dtype())?)),
            };
            match gradient {
                Gradient::Dense(dense) => step.dense(variable, slots, dense),
                Gradient::Slices(slices) => step.sparse(variable, slots, slices),
            }
            .context(|| format!("variable {}", variable.name()))?;
        }
        Ok(())
    }

    fn step(&self, dtype: DType) -> Result<Step> {
        let (rate, scalar) = (self.rate.read()?.cast(dtype)?, |value: f64| array_of(dtype, value));
        Ok(match self.method {
            Method::Sgd => Step::Sgd { rate },
            Method::Momentum { momentum, nesterov } => Step::Momentum { rate, momentum: scalar(momentum)?, nesterov },
            Method::Adam { beta1, beta2, epsilon } => {
                let steps = self.steps.read()?.cast(DType::F64)?;
                let power = |beta: f64| ops::pow(beta, &steps)?.cast(dtype);
                let (powers, betas) = ([power(beta1)?, power(beta2)?], [scalar(beta1)?, scalar(beta2)?]);
                Step::Adam { rate, powers, betas, epsilon: scalar(epsilon)? }
            }
        })
    }
}

/// The scalars of one step, in one dtype.
enum Step {
    Sgd { rate: Array },
    Momentum { rate: Array, momentum: Array, nesterov: bool },
    Adam { rate: Array, powers: [Array; 2], betas: [Array; 2], epsilon: Array },
}

impl Step {
    fn dense(&self, variable: &Variable, slots: &[Variable], gradient: &Array) -> Result<()> {
        let (variable, slot) = (variable.handle(), |index: usize| slots[index].handle());
        match self {
            Self::Sgd { rate } => ops::resource_apply_gradient_descent(variable, rate, gradient),
            Self::Momentum { rate, momentum, nesterov } => ops::ResourceApplyMomentum::new()
                .use_nesterov(*nesterov)
                .call(variable, slot(0), rate, gradient, momentum),
            Self::Adam { rate, powers: [power1, power2], betas: [beta1, beta2], epsilon } => ops::resource_apply_adam(
                variable,
                slot(0),
                slot(1),
                power1,
                power2,
                rate,
                beta1,
                beta2,
                epsilon,
                gradient,
            ),
        }
    }

    fn sparse(&self, variable: &Variable, slots: &[Variable], slices: &Slices) -> Result<()> {
        match self {
            Self::Sgd { rate } => ops::resource_scatter_sub(variable.handle(), &slices.indices, rate * &slices.values),
            Self::Momentum { rate, momentum, nesterov } => {
                let [rows, gradient] = sum_repeated_rows(slices)?;
                let update = ops::ResourceSparseApplyMomentum::new().use_nesterov(*nesterov);
                update.call(variable.handle(), slots[0].handle(), rate, gradient, rows, momentum)
            }
            Self::Adam { rate, powers: [power1, power2], betas: [beta1, beta2], epsilon } => {
                let [rows, gradient] = sum_repeated_rows(slices)?;
                let average = |slot: &Variable, beta: &Array, value: &Array| {
                    let mean = (beta * slot.gather(&rows)) + ((1 - beta) * value)?;
                    ops::resource_scatter_update(slot.handle(), &rows, mean.clone()).and(mean)
                };
                let (m, v) = (average(&slots[0], beta1, &gradient)?, average(&slots[1], beta2, &gradient.square()?)?);
                let rate = (rate * (1 - power2)?.sqrt())? / (1 - power1);
                ops::resource_scatter_sub(variable.handle(), &rows, rate * m / (v.sqrt() + epsilon)?)
            }
        }
    }
}

/// The distinct rows, and the gradient of each.
fn sum_repeated_rows(slices: &Slices) -> Result<[Array; 2]> {
    let [rows, places] = ops::unique(&slices.indices)?;
    let sums = ops::unsorted_segment_sum(&slices.values, places, rows.dynamic_len())?;
    Ok([rows, sums])
}
