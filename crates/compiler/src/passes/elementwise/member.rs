//! Which nodes can be fused, and the instructions that each becomes.

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::{BinaryFn, Comparison, Function, ProgramBuilder, Value};
use tenrill_ops::math::{AddN, BiasAdd, Binary, Cast, ClipByValue, Compare, Formula, Logical, Reduce, Select, Unary};

use crate::program::{NodeId, Program};

#[derive(Clone)]
pub struct Member {
    kind: Kind,
    /// How many of the node's inputs are operands.
    pub arity: usize,
    /// The shape over which it computes.
    pub dims: Dims,
    pub fold: Option<Fold>,
}

/// A reduction over the last `axes` axes.
#[derive(Clone, Copy)]
pub struct Fold {
    pub op: Reduce,
    pub axes: usize,
}

/// Booleans are 0 and 1 inside a formula.
#[derive(Clone)]
enum Kind {
    Apply(Function),
    Formula(Arc<Formula>),
    Unchanged,
    Sum,
    Clip,
    Not,
}

/// Whether two shapes are equal if all of their unknown sizes are.
pub fn may_be_equal(a: &[Dim], b: &[Dim]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.value() == b.value())
}

impl Member {
    pub fn of(program: &Program, id: NodeId) -> Option<Self> {
        let (op, inputs) = (program.any_op(id)?, program.inputs(id));
        if let Some(&op) = op.downcast::<Reduce>() {
            let dims = program.float_dims(inputs[0])?;
            let marks = Reduce::marks(&program.fact(inputs[1]).integers()?, dims.len()).ok()?;
            let fold = Fold { op, axes: marks.iter().filter(|&&marked| marked).count() };
            let member = Self { kind: Kind::Unchanged, arity: 1, dims: dims.into(), fold: Some(fold) };
            return (marks.is_sorted() && fold.axes > 0).then_some(member);
        }
        let is_supported = |&value| matches!(program.dtype(value), DType::F32 | DType::Bool);
        inputs.iter().chain(&program.node(id).outputs).all(is_supported).then_some(())?;
        let facts = program.facts(inputs);
        let kind = Kind::of(op, &facts, program.dtype(*inputs.last()?))?;
        // A node that is sure to fail is left to say why.
        op.infer(&facts).ok().filter(|_| facts.iter().all(|fact| fact.rank().is_some()))?;
        Some(Self { kind, arity: inputs.len(), dims: program.fact(program.output(id)).dims()?.into(), fold: None })
    }

    pub fn emit(&self, builder: &mut ProgramBuilder, arguments: &[Value]) -> Value {
        let mut binary = |function, x, y| builder.apply(Function::Binary(function), &[x, y]);
        match &self.kind {
            Kind::Unchanged => arguments[0],
            Kind::Sum => arguments[1..].iter().fold(arguments[0], |sum, &term| binary(BinaryFn::Add, sum, term)),
            Kind::Clip => {
                let capped = binary(BinaryFn::Minimum, arguments[0], arguments[2]);
                binary(BinaryFn::Maximum, capped, arguments[1])
            }
            Kind::Not => {
                let zero = builder.constant(0.0);
                builder.apply(Function::Compare(Comparison::Equal), &[arguments[0], zero])
            }
            Kind::Apply(function) => builder.apply(*function, arguments),
            Kind::Formula(formula) => formula.emit(builder, arguments),
        }
    }
}

impl Kind {
    /// A formula only broadcasts, so an op with a stricter rule joins one only if its inputs are known to meet it.
    /// `dtype` is that of the last input.
    fn of(op: &Arc<dyn Op>, inputs: &[&Fact], dtype: DType) -> Option<Self> {
        let matches_first = |fact: &&Fact| fact.shape.same(&inputs[0].shape);
        if let Some(Unary(function)) = op.downcast() {
            Some(Self::Apply(Function::Unary(*function)))
        } else if let Some(Binary(function)) = op.downcast() {
            Some(Self::Apply(Function::Binary(*function)))
        } else if let Ok(formula) = Arc::downcast::<Formula>(op.clone()) {
            (formula.broadcasts || inputs.iter().all(matches_first)).then_some(Self::Formula(formula))
        } else if let Some(&Compare { comparison, incompatible_shape_error }) = op.downcast() {
            incompatible_shape_error.then_some(Self::Apply(Function::Compare(comparison)))
        } else if let Some(Select { broadcasts }) = op.downcast() {
            (dtype == DType::F32 && (*broadcasts || inputs.iter().all(matches_first)))
                .then_some(Self::Apply(Function::Select))
        } else if let Some(BiasAdd { channels_first: false }) = op.downcast() {
            inputs[0].dim(-1).same(inputs[1].dim(0)).then_some(Self::Sum)
        } else if let Some(AddN) = op.downcast() {
            inputs.iter().all(matches_first).then_some(Self::Sum)
        } else if let Some(ClipByValue) = op.downcast() {
            inputs.iter().all(|fact| fact.rank() == Some(0) || matches_first(fact)).then_some(Self::Clip)
        } else if let Some(Cast { from: DType::Bool, .. }) = op.downcast() {
            Some(Self::Unchanged)
        } else {
            Some(match op.downcast::<Logical>()? {
                Logical::And => Self::Apply(Function::Binary(BinaryFn::Mul)),
                Logical::Or => Self::Apply(Function::Binary(BinaryFn::Maximum)),
                Logical::Not => Self::Not,
            })
        }
    }
}
