//! Reads float32 arithmetic out of a program, for the passes that recognize formulas.

use tenrill_graph::Dim;
use tenrill_ops::math::{Binary, BinaryFn, Unary, UnaryFn};
use tenrill_tensor::DType;

use crate::program::{Program, Value, Values};

/// `scale` times the factors.
pub struct Product {
    pub scale: f32,
    pub factors: Values,
}

/// Whether a constant in a model is `exact`, written to five or so digits.
pub fn is_about(constant: f32, exact: f32) -> bool {
    (constant - exact).abs() <= 1e-5 * exact.abs()
}

impl Program {
    /// The float32 that a value always is, if it is a scalar.
    pub(super) fn scalar(&self, value: Value) -> Option<f32> {
        self.constant(value).filter(|tensor| tensor.rank() == 0)?.item().ok().copied()
    }

    /// The dimensions of a float32 value.
    pub(super) fn float_dims(&self, value: Value) -> Option<&[Dim]> {
        self.fact(value).dims().filter(|_| self.dtype(value) == DType::F32)
    }

    /// `x`, if the value is `function(x)`.
    pub(super) fn argument(&self, value: Value, function: UnaryFn) -> Option<Value> {
        self.produced_by::<Unary>(value).filter(|(op, _)| op.0 == function).map(|(_, inputs)| inputs[0])
    }

    /// `[x, y]`, if the value is `function(x, y)`.
    pub(super) fn arguments(&self, value: Value, function: BinaryFn) -> Option<[Value; 2]> {
        self.produced_by::<Binary>(value).filter(|(op, _)| op.0 == function).map(|(_, inputs)| [inputs[0], inputs[1]])
    }

    /// What `read` makes of the arguments of a commutative function, in whichever order it accepts.
    pub(super) fn either_way<T>(
        &self,
        value: Value,
        function: BinaryFn,
        read: impl Fn(Value, Value) -> Option<T>,
    ) -> Option<T> {
        let [x, y] = self.arguments(value, function)?;
        read(x, y).or_else(|| read(y, x))
    }

    /// `x` and `c`, if the value is a commutative function of `x` and a scalar constant.
    pub(super) fn with_scalar(&self, value: Value, function: BinaryFn) -> Option<(Value, f32)> {
        self.either_way(value, function, |x, constant| Some((x, self.scalar(constant)?)))
    }

    /// The value as a product. Parts of it that something else uses stay whole.
    pub(super) fn product(&self, value: Value) -> Product {
        const MAX_PARTS: usize = 12;
        let mut product = Product { scale: 1.0, factors: Values::new() };
        let mut parts = Values::from_slice(&[value]);
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            next += 1;
            let divided = || self.arguments(part, BinaryFn::Div).and_then(|[x, y]| Some((x, self.scalar(y)?)));
            if let Some(constant) = self.scalar(part) {
                product.scale *= constant;
            } else if parts.len() > MAX_PARTS || (part != value && self.uses(part) > 1) {
                product.factors.push(part);
            } else if let Some(both) = self.arguments(part, BinaryFn::Mul) {
                parts.extend(both);
            } else if let Some(x) = self.argument(part, UnaryFn::Square) {
                parts.extend([x, x]);
            } else if let Some((x, divisor)) = divided().or_else(|| Some((self.argument(part, UnaryFn::Neg)?, -1.0))) {
                product.scale /= divisor;
                parts.push(x);
            } else {
                product.factors.push(part);
            }
        }
        product
    }

    /// `x`, if the value is about `scale * x`.
    pub(super) fn scaled(&self, value: Value, scale: f32) -> Option<Value> {
        let product = self.product(value);
        (is_about(product.scale, scale) && product.factors.len() == 1).then(|| product.factors[0])
    }

    pub(super) fn add_unary(&mut self, op_name: &'static str, function: UnaryFn, x: Value) -> Value {
        self.add(op_name, Unary(function), &[x], DType::F32)
    }

    pub(super) fn add_binary(&mut self, op_name: &'static str, function: BinaryFn, x: Value, y: Value) -> Value {
        self.add(op_name, Binary(function), &[x, y], DType::F32)
    }
}
