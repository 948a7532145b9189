//! Which nodes can be fused, and the instructions that each becomes.

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::{self, BinaryFn, Comparison, Function, Over, ProgramBuilder};
use tenrill_ops::math::{
    AddN, BiasAdd, BiasAddGrad, Binary, Cast, ClipByValue, Compare, Formula, Logical, Reduce, Reduction, Select, Unary,
};

use crate::program::{NodeId, Program, Value, Values};

#[derive(Clone)]
pub struct Member {
    kind: Kind,
    /// How many of the node's inputs are operands.
    pub arity: usize,
    /// The shape over which it computes.
    pub dims: Dims,
    pub fold: Option<Fold>,
}

/// A reduction over the last `axes` axes, or over the first ones before those.
#[derive(Clone, Copy)]
pub struct Fold {
    pub op: Reduce,
    pub over: Over,
    pub axes: usize,
}

impl Fold {
    fn of(op: &dyn Op, inputs: &[&Fact], dims: &[Dim]) -> Option<Self> {
        let (op, axes) = match op.downcast::<BiasAddGrad>() {
            Some(sum) => (Reduce { reduction: Reduction::Sum, keep_dims: false }, sum.axes(dims).ok()?),
            None => (*op.downcast::<Reduce>()?, inputs[1].integers()?),
        };
        let marks = Reduce::marks(&axes, dims.len()).ok().filter(|_| !axes.is_empty())?;
        if marks.is_sorted() {
            return Some(Self { op, over: Over::Last, axes: axes.len() });
        }
        marks.iter().rev().is_sorted().then_some(Self { op, over: Over::First, axes: dims.len() - axes.len() })
    }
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
        if op.downcast::<Reduce>().is_some() || op.downcast::<BiasAddGrad>().is_some() {
            let dims = program.float_dims(inputs[0])?;
            let fold = Fold::of(&**op, &program.facts(inputs), dims)?;
            return Some(Self { kind: Kind::Unchanged, arity: 1, dims: dims.into(), fold: Some(fold) });
        }
        let is_supported = |&value| matches!(program.dtype(value), DType::F32 | DType::Bool);
        inputs.iter().chain(&program.node(id).outputs).all(is_supported).then_some(())?;
        let facts = program.facts(inputs);
        let kind = Kind::of(op, &facts, program.dtype(*inputs.last()?))?;
        // A node that is sure to fail is left to say why.
        op.infer(&facts).ok().filter(|_| facts.iter().all(|fact| fact.rank().is_some()))?;
        Some(Self { kind, arity: inputs.len(), dims: program.fact(program.output(id)).dims()?.into(), fold: None })
    }

    /// The node that gives `value`, if it is better computed again from its inputs than stored and loaded: it is
    /// cheap, and has one input of its own size, which is needed anyway.
    pub fn worth_repeating(program: &Program, value: Value) -> Option<(Self, Values)> {
        let id = program.producer(value)?;
        let (member, inputs) = (Self::of(program, id)?, program.inputs(id));
        let Kind::Apply(function @ (Function::Unary(_) | Function::Binary(_))) = member.kind else { return None };
        let is_large =
            |&&input: &&Value| program.fact(input).dims().is_some_and(|dims| may_be_equal(dims, &member.dims));
        let [source] = inputs.iter().filter(is_large).copied().collect::<Values>()[..] else { return None };
        let pays =
            function.cost() <= Function::Copy.cost() && program.uses(source) > 1 && program.dtype(value) == DType::F32;
        pays.then(|| (member, inputs.into()))
    }

    pub fn emit(&self, builder: &mut ProgramBuilder, arguments: &[elementwise::Value]) -> elementwise::Value {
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
