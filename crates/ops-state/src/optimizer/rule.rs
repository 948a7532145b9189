//! The optimizers' formulas, for one element.

use num_complex::ComplexFloat;

#[derive(Clone, Copy)]
pub(super) enum Rule {
    GradientDescent,
    /// Keras's form keeps the velocity scaled by the learning rate.
    Momentum {
        nesterov: bool,
        keras: bool,
    },
    Adadelta,
    Adagrad {
        updates_sums: bool,
    },
    Adam {
        nesterov: bool,
    },
    Amsgrad,
    AdaMax,
    RmsProp,
    CenteredRmsProp,
    Ftrl {
        scales_linear: bool,
    },
}

/// Replaces each element of the `N` variables by `step` of them and its gradient, in one pass.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn each<F: Copy, const N: usize>(variables: &mut [&mut [F]], gradients: &[F], step: impl Fn([F; N], F) -> [F; N]) {
    let variables = variables.first_chunk_mut::<N>().expect("the signature has each variable");
    let mut variables = variables.each_mut().map(|variable| &mut **variable);
    for variable in &mut variables {
        *variable = &mut std::mem::take(variable)[..gradients.len()];
    }
    for (index, &gradient) in gradients.iter().enumerate() {
        // Plain loops, since a helper that is not inlined keeps the outer one from being vectorized.
        let mut state = [gradient; N];
        for slot in 0..N {
            state[slot] = variables[slot][index];
        }
        state = step(state, gradient);
        for slot in 0..N {
            variables[slot][index] = state[slot];
        }
    }
}

#[inline(always)]
fn larger<F: ComplexFloat>(a: F, b: F) -> F {
    if a.re() < b.re() { b } else { a }
}

#[inline(always)]
fn magnitude<F: ComplexFloat>(x: F) -> F {
    larger(x, -x)
}

impl Rule {
    /// `variables` and `scalars` are in the order of the op's inputs.
    #[inline(always)]
    pub fn apply<F: ComplexFloat>(self, scalars: &[F], variables: &mut [&mut [F]], gradients: &[F]) {
        let one = F::one();
        let blend = |average: F, sample: F, decay: F| average + (sample - average) * (one - decay);
        let adam_rate = |rate: F, power1: F, power2: F| rate * (one - power2).sqrt() / (one - power1);
        match (self, scalars) {
            (Self::GradientDescent, &[rate]) => each(variables, gradients, |[x], g| [x - rate * g]),
            (Self::Momentum { nesterov, keras }, &[rate, momentum]) => {
                let (inner, outer) = if keras { (-rate, one) } else { (one, -rate) };
                each(variables, gradients, |[x, velocity], g| {
                    let velocity = velocity * momentum + g * inner;
                    [x + outer * if nesterov { velocity * momentum + g * inner } else { velocity }, velocity]
                });
            }
            (Self::Adadelta, &[rate, decay, epsilon]) => each(variables, gradients, |[x, squares, step_squares], g| {
                let squares = blend(squares, g * g, decay);
                let step = ((step_squares + epsilon) / (squares + epsilon)).sqrt() * g;
                [x - rate * step, squares, blend(step_squares, step * step, decay)]
            }),
            (Self::Adagrad { updates_sums }, &[rate, ref epsilon @ ..]) => {
                let epsilon = epsilon.first().copied().unwrap_or(F::zero());
                each(variables, gradients, |[x, sum], g| {
                    let sum = if updates_sums { sum + g * g } else { sum };
                    [x - rate * g / (sum.sqrt() + epsilon), sum]
                });
            }
            (Self::Adam { nesterov }, &[power1, power2, rate, beta1, beta2, epsilon]) => {
                let rate = adam_rate(rate, power1, power2);
                each(variables, gradients, |[x, m, v], g| {
                    let (m, v) = (blend(m, g, beta1), blend(v, g * g, beta2));
                    let direction = if nesterov { blend(m, g, beta1) } else { m };
                    [x - direction * rate / (v.sqrt() + epsilon), m, v]
                });
            }
            (Self::Amsgrad, &[power1, power2, rate, beta1, beta2, epsilon]) => {
                let rate = adam_rate(rate, power1, power2);
                each(variables, gradients, |[x, m, v, peak], g| {
                    let (m, v) = (blend(m, g, beta1), blend(v, g * g, beta2));
                    let peak = larger(peak, v);
                    [x - m * rate / (peak.sqrt() + epsilon), m, v, peak]
                });
            }
            (Self::AdaMax, &[power1, rate, beta1, beta2, epsilon]) => {
                let rate = rate / (one - power1);
                each(variables, gradients, |[x, m, v], g| {
                    let (m, v) = (blend(m, g, beta1), larger(beta2 * v, magnitude(g)));
                    [x - rate * (m / (v + epsilon)), m, v]
                });
            }
            (Self::RmsProp, &[rate, decay, momentum, epsilon]) => {
                each(variables, gradients, |[x, squares, velocity], g| {
                    let squares = blend(squares, g * g, decay);
                    let velocity = velocity * momentum + g * rate / (squares + epsilon).sqrt();
                    [x - velocity, squares, velocity]
                })
            }
            (Self::CenteredRmsProp, &[rate, decay, momentum, epsilon]) => {
                each(variables, gradients, |[x, mean, squares, velocity], g| {
                    let (mean, squares) = (blend(mean, g, decay), blend(squares, g * g, decay));
                    let velocity = velocity * momentum + g * rate / (squares - mean * mean + epsilon).sqrt();
                    [x - velocity, mean, squares, velocity]
                });
            }
            (Self::Ftrl { scales_linear }, &[rate, l1, l2, ref shrinkage @ .., power]) => {
                let (scale, divisor) = if scales_linear { (rate, one) } else { (one, rate) };
                let shrinkage = shrinkage.first().map_or(F::zero(), |&shrinkage| shrinkage + shrinkage);
                let ftrl = Ftrl { scale, divisor, l1: l1 * scale, l2: (l2 + l2) * scale, shrinkage };
                if (power + power).re() == -one.re() {
                    each(variables, gradients, |state, g| ftrl.step(state, g, F::sqrt));
                } else {
                    each(variables, gradients, |state, g| ftrl.step(state, g, |sum| sum.powf(-power.re())));
                }
            }
            _ => unreachable!("the signature has each scalar"),
        }
    }
}

/// Follow the regularized leader, by McMahan and others (2013). The penalties are doubled where the formula does so.
struct Ftrl<F> {
    scale: F,
    divisor: F,
    l1: F,
    l2: F,
    shrinkage: F,
}

impl<F: ComplexFloat> Ftrl<F> {
    #[inline(always)]
    fn step(&self, [x, sum, linear]: [F; 3], g: F, root: impl Fn(F) -> F) -> [F; 3] {
        let new_sum = sum + g * g;
        let linear = linear + (g + self.shrinkage * x) * self.scale - (root(new_sum) - root(sum)) / self.divisor * x;
        let pull = if linear.re() < F::zero().re() { -self.l1 } else { self.l1 };
        let shrunk = (pull - linear) / (root(new_sum) / self.divisor + self.l2);
        [if magnitude(linear).re() > self.l1.re() { shrunk } else { F::zero() }, new_sum, linear]
    }
}
