//! Elementwise ops that are short formulas of two operands: the gradients of activations, and a few others.

use std::ops::{Add, Div, Mul, Sub};

use tenrill_graph::Standalone;
use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::{BinaryFn, Comparison, Function, Program, ProgramBuilder, UnaryFn, Value};
use tenrill_kernels::math::Activation;

use self::Term::{Number, X, Y};
use crate::cast::{cast, computing_dtype, run_in};
use crate::chain::partial;
use crate::loops::{Map, broadcast_fact, broadcast_shape, no_kernel, run_f32};
use crate::{Binary, Compare, Select, Unary};

/// `X` is the gradient of the activation, and `Y` its input or its output.
macro_rules! activation {
    ($name:literal, $second:literal, $clauses:literal, |$node:pat_param| $term:expr) => {
        op!($name, concat!("(gradients: T, ", $second, ": T) -> (backprops: T) where ", $clauses), |$node| {
            Formula::of_equals($term)
        })
    };
}

/// `X` is the function's output, and `Y` the gradient of that.
macro_rules! from_output {
    ($name:literal, $term:expr) => {
        op!($name, "(y: T, dy: T) -> (z: T) where T: {floats, complex}", |_| Formula::of_equals($term))
    };
}

macro_rules! zero_at_zero {
    ($name:literal, $term:expr) => {
        op!($name, "(x: T, y: T) -> (z: T) where T: {floats, complex}", |_| Formula::new($term.unless_zero(X), true))
    };
}

pub const OPS: &[OpType] = &[
    activation!("ReluGrad", "features", "T: {floats, integers}", |_| X * Number(0.0).below(Y))
        .gradient(|b| gradients![b => call!("ReluGrad", b.grad(), b.input(1)), b.input(1).zeros_like()]),
    activation!("Relu6Grad", "features", "T: {floats, integers}", |_| {
        X * (Number(0.0).below(Y) * Y.below(Number(6.0)))
    })
    .gradient(|b| gradients![b => call!("Relu6Grad", b.grad(), b.input(1)), b.input(1).zeros_like()]),
    activation!("LeakyReluGrad", "features", "alpha: float = 0.2; T: {floats} = float32", |node| {
        Number(0.0).below(Y).choose(X, X * Number(node.get::<f32>("alpha")?.into()))
    })
    .gradient(|b| gradients![b => b.call("LeakyReluGrad").input(b.grad()).input(b.input(1)), b.input(1).zeros_like()]),
    activation!("EluGrad", "outputs", "T: {floats}", |_| Y.below(Number(0.0)).choose((Y + Number(1.0)) * X, X))
        .gradient(|b| of_activation(b, "EluGrad", |y| y.lt(0)?.cast(y.dtype()))),
    activation!("SeluGrad", "outputs", "T: {floats}", |_| {
        let (scale, alpha) = (Activation::SELU_SCALE, Activation::SELU_ALPHA);
        Number(0.0).up_to(Y).choose(Number(scale), Y + Number(scale * alpha)) * X
    })
    .gradient(|b| of_activation(b, "SeluGrad", |y| y.lt(0)?.cast(y.dtype()))),
    activation!("SoftplusGrad", "features", "T: {floats}", |_| X * Y.then(UnaryFn::Activation(Activation::Sigmoid)))
        .gradient(|b| of_activation(b, "SoftplusGrad", |x| x.sigmoid()? * x.neg()?.sigmoid())),
    activation!("SoftsignGrad", "features", "T: {floats}", |_| {
        X / (Y.then(UnaryFn::Abs) + Number(1.0)).then(UnaryFn::Square)
    })
    .gradient(|b| of_activation(b, "SoftsignGrad", |x| (x.sign()? * -2)? / (x.abs()? + 1)?.pow(3))),
    from_output!("SigmoidGrad", Y * (X * (Number(1.0) - X)))
        .gradient(|b| of_output(b, "SigmoidGrad", |y, dy, gradient| gradient * (dy * (1 - (y * 2)?))?.conj())),
    from_output!("TanhGrad", Y * (Number(1.0) - X * X))
        .gradient(|b| of_output(b, "TanhGrad", |y, dy, gradient| gradient * ((dy * y)? * -2)?.conj())),
    from_output!("SqrtGrad", (Number(0.5) * Y / X.conjugate()).unless_zero(Y))
        .gradient(|b| of_output(b, "SqrtGrad", |y, _, gradient| -(gradient / y)?.conj()? * b.output(0))),
    from_output!(
        "RsqrtGrad",
        (Number(-0.5) * (Y * X.conjugate()) * X.conjugate().then(UnaryFn::Square)).unless_zero(Y)
    )
    .gradient(|b| of_output(b, "RsqrtGrad", |y, dy, gradient| (gradient * y.square())?.conj()? * (dy * -1.5))),
    from_output!("ReciprocalGrad", reciprocal_gradient())
        .gradient(|b| of_output(b, "ReciprocalGrad", |y, dy, gradient| (gradient * y)?.conj()? * (dy * -2))),
    from_output!("InvGrad", reciprocal_gradient())
        .gradient(|b| of_output(b, "InvGrad", |y, dy, gradient| (gradient * y)?.conj()? * (dy * -2))),
    zero_at_zero!("Xlogy", X * Y.then(UnaryFn::Log)).gradient(|b| xlogy_gradients(b, "Log", b.input(1))),
    zero_at_zero!("Xlog1py", X * Y.then(UnaryFn::Log1p)).gradient(|b| xlogy_gradients(b, "Log1p", &(b.input(1) + 1)?)),
    zero_at_zero!("Xdivy", X / Y).gradient(xdivy_gradients),
    op!(
        "ApproximateEqual",
        "(x: T, y: T) -> (z: bool) where T: {floats, integers, complex, quantized}; \
         tolerance: float = 1e-05; commutative",
        |node| {
            let (dtype, tolerance): (DType, f32) = (node.get("T")?, node.get("tolerance")?);
            if !dtype.is_float() {
                return no_kernel("ApproximateEqual", dtype);
            }
            Formula { is_truth: true, ..Formula::of_equals((X - Y).then(UnaryFn::Abs).below(Number(tolerance.into()))) }
        }
    )
    .no_gradient(),
];

/// `argument` is what the logarithm is of.
fn xlogy_gradients(b: &Backward, logarithm: &'static str, argument: &Array) -> Result<Gradients> {
    gradients![b => partial(b, 0, call!(logarithm, b.input(1))), partial(b, 1, call!("Xdivy", b.input(0), argument))]
}

fn xdivy_gradients(b: &Backward) -> Result<Gradients> {
    let (x, y) = (b.input(0), b.input(1));
    // As in TensorFlow, `x` gets nothing where it is zero.
    let inverse = call!("Xdivy", x.ne(0)?.cast(x.dtype()), y);
    gradients![b => partial(b, 0, inverse), -partial(b, 1, call!("Xdivy", x, y.square()))?]
}

/// The gradients of an `activation!` op, whose factor of `X` has the derivative `curvature`.
fn of_activation(b: &Backward, op: &'static str, curvature: fn(&Array) -> Result<Array>) -> Result<Gradients> {
    gradients![b => call!(op, b.grad(), b.input(1)), (b.grad()? * b.input(0))? * curvature(b.input(1))]
}

/// The gradients of a `from_output!` op. `first` takes its two inputs and the gradient of its output.
fn of_output(
    b: &Backward,
    op: &'static str,
    first: impl Fn(&Array, &Array, Array) -> Result<Array>,
) -> Result<Gradients> {
    gradients![b => first(b.input(0), b.input(1), b.grad()?), call!(op, b.input(0).conj(), b.grad())]
}

fn reciprocal_gradient() -> Term {
    (X.conjugate().then(UnaryFn::Square) * Y * Number(-1.0)).unless_zero(Y)
}

/// A formula of the operands `X` and `Y`. Truth is 1 and falsehood is 0.
enum Term {
    X,
    Y,
    Number(f64),
    Conjugate(Box<Term>),
    Apply(Function, Vec<Term>),
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Term {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::Apply(Function::Binary(BinaryFn::$operator), vec![self, other])
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Term {
    fn then(self, function: UnaryFn) -> Self {
        Self::Apply(Function::Unary(function), vec![self])
    }

    fn conjugate(self) -> Self {
        Self::Conjugate(self.into())
    }

    fn below(self, other: Self) -> Self {
        Self::Apply(Function::Compare(Comparison::Less), vec![self, other])
    }

    fn up_to(self, other: Self) -> Self {
        Self::Apply(Function::Compare(Comparison::LessEqual), vec![self, other])
    }

    /// `chosen` where this is not zero.
    fn choose(self, chosen: Self, otherwise: Self) -> Self {
        Self::Apply(Function::Select, vec![self, chosen, otherwise])
    }

    /// Zero where `factor` is, even if this is infinite or NaN.
    fn unless_zero(self, factor: Self) -> Self {
        factor.choose(self, Number(0.0))
    }

    fn emit(&self, builder: &mut ProgramBuilder, operands: &[Value]) -> Value {
        match self {
            X => operands[0],
            Y => operands[1],
            Number(number) => builder.constant(*number as f32),
            Self::Conjugate(term) => term.emit(builder, operands),
            Self::Apply(function, terms) => {
                let arguments: SmallVec<[_; 3]> = terms.iter().map(|term| term.emit(builder, operands)).collect();
                builder.apply(*function, &arguments)
            }
        }
    }

    /// Computes the formula in the operands' dtype, an op at a time.
    fn evaluate(&self, operands: &Inputs, pool: Pool) -> Result<Tensor> {
        let dtype = operands[0].dtype();
        let run = |op: &dyn Op, arguments: Vec<Tensor>| {
            op.evaluate(arguments, &Standalone(pool)).map(|mut all| all.remove(0))
        };
        let compare = |comparison, arguments| run(&Compare { comparison, incompatible_shape_error: true }, arguments);
        let (function, terms) = match self {
            X => return Ok(operands[0].clone()),
            Y => return Ok(operands[1].clone()),
            Number(number) => return cast(Tensor::scalar(*number), dtype, pool),
            Self::Conjugate(term) if dtype.is_complex() => {
                let value = term.evaluate(operands, pool)?;
                return for_dtype!(dtype, T in [Complex32, Complex64] => Map::new(&value, pool).each(|z: T| z.conj()));
            }
            Self::Conjugate(term) => return term.evaluate(operands, pool),
            Self::Apply(function, terms) => (*function, terms),
        };
        let mut arguments = terms.iter().map(|term| term.evaluate(operands, pool)).collect::<Result<Vec<_>>>()?;
        match function {
            Function::Unary(function) => run(&Unary(function), arguments),
            Function::Binary(function) => run(&Binary(function), arguments),
            Function::Compare(comparison) => cast(compare(comparison, arguments)?, dtype, pool),
            _ => {
                arguments[0] = compare(Comparison::NotEqual, vec![arguments[0].clone(), Tensor::zeros(dtype, &[])?])?;
                run(&Select { broadcasts: true }, arguments)
            }
        }
    }
}

pub struct Formula {
    term: Term,
    program: Program,
    /// Otherwise the operands have one shape.
    pub broadcasts: bool,
    /// Whether the result is boolean.
    is_truth: bool,
}

impl Formula {
    fn new(term: Term, broadcasts: bool) -> Self {
        let mut builder = ProgramBuilder::default();
        let operands = [builder.input(), builder.input()];
        let result = term.emit(&mut builder, &operands);
        Self { term, program: builder.finish(&[result]), broadcasts, is_truth: false }
    }

    fn of_equals(term: Term) -> Self {
        Self::new(term, false)
    }

    /// Adds the formula of two float32 operands to a program.
    pub fn emit(&self, builder: &mut ProgramBuilder, operands: &[Value]) -> Value {
        self.term.emit(builder, operands)
    }
}

impl Op for Formula {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![match self.broadcasts {
            true => broadcast_fact(inputs)?,
            false => Fact::new(inputs[0].shape.merge(&inputs[1].shape)?),
        }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (dtype, pool, [x, y]) = (inputs[0].dtype(), host.pool(), [inputs[0].shape(), inputs[1].shape()]);
        ensure!(self.broadcasts || x == y, "the inputs must have one shape, not {x:?} and {y:?}");
        let shape = broadcast_shape(inputs)?;
        let result = match dtype {
            DType::F32 => run_f32(&self.program, inputs, &shape, pool)?,
            _ if computing_dtype(dtype) != dtype => return run_in(computing_dtype(dtype), 2, self, inputs, pool),
            _ => self.term.evaluate(inputs, pool)?,
        };
        Ok(outputs![if self.is_truth { cast(result, DType::Bool, pool)? } else { result }])
    }
}
