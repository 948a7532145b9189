//! Recognizes attention: a product, then a scale, biases and a mask, a softmax, and another product.
//!
//! Both products are read as Einsum would label them, so transposes around them cost nothing.

use tenrill_graph::prelude::*;
use tenrill_ops::array::fill::{Fill, FillLike};
use tenrill_ops::array::shape::Measure;
use tenrill_ops::array::transpose::Transpose;
use tenrill_ops::math::{BinaryFn, Logical, Select, Softmax};
use tenrill_ops::nn::{Attention, Batch, Einsum, Label, Labels, Masking, MatMul};

use crate::program::{NodeId, Program, Value, Values};

/// How many steps back a pattern is followed.
const MAX_STEPS: usize = 6;

pub fn fuse_attention(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        if let Some(found) = Found::around(program, id) {
            found.substitute(program);
        }
        Ok(())
    })
}

/// A value with a label for each axis.
#[derive(Clone)]
struct Term {
    value: Value,
    labels: Labels,
}

impl Term {
    /// The same elements before they were transposed or scaled. `scale` is multiplied by what is left out.
    fn source(mut self, program: &Program, mut scale: Option<&mut f32>) -> Self {
        loop {
            if let Some((value, order)) = permuted(program, self.value) {
                let labels = self.labels.clone();
                order.into_iter().zip(labels).for_each(|(axis, label)| self.labels[axis] = label);
                self.value = value;
            } else if let Some(((value, factor), scale)) = scaled(program, self.value).zip(scale.as_deref_mut()) {
                self.value = value;
                *scale *= factor;
            } else {
                return self;
            }
        }
    }
}

/// A float32 product of two operands, in which no label is repeated or summed in one operand alone.
struct Contraction {
    operands: [Term; 2],
    output: Labels,
    /// The labels whose size may be 1 in one operand only.
    broadcast: Labels,
}

impl Contraction {
    fn at(program: &Program, id: NodeId) -> Option<Self> {
        let &[left, right] = program.inputs(id) else { return None };
        let shapes = [program.float_dims(left)?, program.float_dims(right)?];
        let equation = match program.op::<MatMul>(id) {
            Some(product) => &product.equation()?,
            None => &program.op::<Einsum>(id)?.equation,
        };
        program.any_op(id)?.infer(&program.facts(&[left, right])).ok()?;
        let subscripts = equation.bind(&shapes).ok()?;
        let sides = [&subscripts.operands[0], &subscripts.operands[1], &subscripts.output];
        let count = |labels: &Labels, label: &Label| labels.iter().filter(|&other| other == label).count();
        let is_plain = |label| {
            let counts = sides.map(|labels| count(labels, label));
            counts.iter().all(|&count| count <= 1) && counts.iter().sum::<usize>() >= 2
        };
        let broadcasts = program.op::<MatMul>(id).is_none_or(|product| product.batch == Batch::Broadcast);
        let term = |index: usize, value| Term { value, labels: subscripts.operands[index].clone() };
        (program.dtype(program.output(id)) == DType::F32 && sides.into_iter().flatten().all(is_plain)).then(|| Self {
            operands: [term(0, left), term(1, right)],
            output: subscripts.output.clone(),
            broadcast: subscripts.broadcast().filter(|_| broadcasts).collect(),
        })
    }

    /// Gives each of `known` its position as its label, and the one label left the label `other`.
    fn relabel(&mut self, known: &[Label], other: usize) -> Option<()> {
        let mut unknown = None;
        let [left, right] = &mut self.operands;
        for label in [&mut left.labels, &mut right.labels, &mut self.output, &mut self.broadcast].into_iter().flatten()
        {
            let position = known.iter().position(|known| known == label);
            *label = position.or_else(|| (*unknown.get_or_insert(*label) == *label).then_some(other))? as Label;
        }
        unknown.map(drop)
    }
}

/// `x` and the order of its axes, if the value is a transpose of `x`.
fn permuted(program: &Program, value: Value) -> Option<(Value, Shape)> {
    let (_, inputs) = program.produced_by::<Transpose>(value)?;
    Some((inputs[0], Transpose::order(&program.facts(inputs))?))
}

/// `x` and `c`, if the value is `x` times a finite scalar constant `c`.
fn scaled(program: &Program, value: Value) -> Option<(Value, f32)> {
    let divided = || program.arguments(value, BinaryFn::Div).and_then(|[x, y]| Some((x, program.scalar(y)?.recip())));
    program.with_scalar(value, BinaryFn::Mul).or_else(divided).filter(|(_, factor)| factor.is_finite())
}

/// The condition, `x` and `c`, if the value is `x` where a condition holds and elsewhere a scalar constant `c`.
fn masked(program: &Program, value: Value) -> Option<(Value, Value, f32)> {
    let (Select { broadcasts: true }, &[condition, x, fill]) = program.produced_by(value)? else { return None };
    Some((condition, x, program.scalar(fill)?))
}

/// What the softmax is taken of.
struct Scores {
    product: Contraction,
    /// The product's result, and that of each step after it.
    steps: Values,
    scale: f32,
    biases: Values,
    mask: Option<(Value, f32)>,
}

impl Scores {
    fn of(program: &Program, value: Value, steps_left: usize) -> Option<Self> {
        let before = |earlier| {
            let scores = Self::of(program, earlier, steps_left.checked_sub(1)?)?;
            (scores.mask.is_none() && program.fact(earlier).rank() == program.fact(value).rank()).then_some(scores)
        };
        let mut scores = if let Some(product) = Contraction::at(program, program.producer(value)?) {
            Self { product, steps: Values::new(), scale: 1.0, biases: Values::new(), mask: None }
        } else if let Some((earlier, factor)) = scaled(program, value) {
            let scores = before(earlier).filter(|scores| scores.biases.is_empty())?;
            Self { scale: scores.scale * factor, ..scores }
        } else if let Some((earlier, order)) = permuted(program, value) {
            let mut scores = before(earlier).filter(|scores| scores.biases.is_empty())?;
            scores.product.output = order.into_iter().map(|axis| scores.product.output[axis]).collect();
            scores
        } else if let Some((condition, earlier, fill)) = masked(program, value) {
            Self { mask: Some((condition, fill)), ..before(earlier)? }
        } else {
            program.either_way(value, BinaryFn::Add, |earlier, bias| {
                let mut scores = before(earlier)?;
                scores.biases.push(bias);
                Some(scores)
            })?
        };
        scores.steps.push(value);
        Some(scores)
    }
}

struct Found {
    op: Attention,
    inputs: Values,
    /// The values that go away, of which only the shapes may be asked for.
    steps: Values,
    result: Value,
}

impl Found {
    fn around(program: &Program, softmax: NodeId) -> Option<Self> {
        program.op::<Softmax>(softmax).filter(|softmax| !softmax.logarithm)?;
        let Scores { product: mut first, mut steps, mut scale, biases, mask } =
            Scores::of(program, program.inputs(softmax)[0], MAX_STEPS)?;
        let next = |value: Value| {
            let mut readers = program.consumers(value).into_iter().filter(|&id| !reads_shape(program, id));
            let reader = readers.next().filter(|&id| program.node(id).block == program.current_block())?;
            let once = program.inputs(reader).iter().filter(|&&input| input == value).count() == 1;
            (once && readers.next().is_none() && !program.node(reader).outputs.is_empty()).then_some(reader)
        };
        let mut weights = program.output(softmax);
        let cleared = program.output(next(weights)?);
        let clears = mask.is_some_and(|(condition, _)| masked(program, cleared) == Some((condition, weights, 0.0)));
        if clears {
            steps.push(std::mem::replace(&mut weights, cleared));
        }
        steps.push(weights);
        steps.iter().all(|&step| next(step).is_some()).then_some(())?;

        let rank = first.output.len();
        let (key_label, width_label) = (rank.checked_sub(1)? as Label, rank as Label + 1);
        first.relabel(&first.output.clone(), rank)?;
        let [query, key] = sorted(first.operands, |term| term.labels.contains(&key_label));
        let (last, mut second) = next(weights).and_then(|id| Some((id, Contraction::at(program, id)?)))?;
        let known = second.operands.iter().find(|term| term.value == weights)?.labels.clone();
        second.relabel(&known, rank + 1)?;
        let [_, value] = sorted(second.operands, |term| term.value != weights);
        let output = transposed(program, Term { value: program.output(last), labels: second.output });

        let (&last_label, outer) = output.labels.split_last()?;
        let fits = last_label == width_label && outer.len() == rank - 1 && !outer.contains(&key_label);
        let is_query = |label: &&Label| !key.labels.contains(label) && !value.labels.contains(label);
        let query_label =
            *outer.iter().filter(is_query).max().filter(|_| fits && !query.labels.contains(&key_label))?;
        let terms = [
            query.source(program, Some(&mut scale)),
            key.source(program, Some(&mut scale)),
            value.source(program, None),
        ];
        let inputs: Values = terms.iter().map(|term| term.value).chain(biases.iter().copied()).collect();
        let op = Attention {
            rank,
            operands: terms.map(|term| term.labels),
            output: outer.into(),
            query: query_label,
            broadcast: first.broadcast.into_iter().chain(second.broadcast).collect(),
            scale,
            biases: biases.len(),
            masking: mask.map(|(_, fill)| Masking { fill, clears }),
        };
        let inputs: Values = inputs.into_iter().chain(mask.map(|(condition, _)| condition)).collect();
        let found = Self { op, inputs, steps, result: output.value };
        let shapes_are_known = |&step: &Value| {
            let readers = program.consumers(step);
            !readers.iter().any(|&id| is_shape(program, id)) || found.sizes(program, step).is_some()
        };
        let is_ranked = |&input: &Value| program.fact(input).rank().is_some();
        (found.steps.iter().all(shapes_are_known) && found.inputs.iter().all(is_ranked)).then_some(found)
    }

    /// For each size of a step, the axis of the queries or the keys that has it.
    fn sizes(&self, program: &Program, step: Value) -> Option<Vec<(usize, usize)>> {
        let axis =
            |input: usize, dim: Dim| program.fact(self.inputs[input]).dims()?.iter().position(|other| other.same(dim));
        program
            .fact(step)
            .dims()?
            .iter()
            .map(|&dim| (0..2).find_map(|input| Some((input, axis(input, dim)?))))
            .collect()
    }

    fn substitute(mut self, program: &mut Program) {
        if let Some(mask) = self.inputs.last_mut().filter(|_| self.op.masking.is_some()) {
            *mask = without_ones(program, *mask, self.steps[0], MAX_STEPS);
        }
        for &step in &self.steps {
            for id in program.consumers(step) {
                if let Some(axes) = self.sizes(program, step).filter(|_| is_shape(program, id)) {
                    let op = Sizes { axes, dtype: program.dtype(program.output(id)) };
                    program.set_op(id, "Shape", Arc::new(op), &self.inputs[..2]);
                }
            }
        }
        let fused = program.add("Attention", self.op, &self.inputs, DType::F32);
        program.replace(self.result, fused);
    }
}

fn is_shape(program: &Program, id: NodeId) -> bool {
    matches!(program.op(id), Some(Measure::Shape(_))) && program.inputs(id).len() == 1
}

fn reads_shape(program: &Program, id: NodeId) -> bool {
    is_shape(program, id) || program.op::<FillLike>(id).is_some()
}

/// The two terms, with one for which `is_second` holds last.
fn sorted([a, b]: [Term; 2], is_second: impl Fn(&Term) -> bool) -> [Term; 2] {
    if is_second(&b) { [a, b] } else { [b, a] }
}

/// The term after a transpose that is its only reader and leaves its last axis alone, if there is one.
fn transposed(program: &Program, term: Term) -> Term {
    let after = || {
        let value = *program.node(program.sole_consumer(term.value)?).outputs.first()?;
        let (_, order) = permuted(program, value)?;
        let labels: Labels = order.into_iter().map(|axis| term.labels[axis]).collect();
        (labels.last() == labels.iter().max()).then_some(Term { value, labels })
    };
    after().unwrap_or(term)
}

/// Keras spreads a mask to the shape of the scores by a conjunction with ones, which changes nothing.
fn without_ones(program: &mut Program, mask: Value, scores: Value, steps_left: usize) -> Value {
    let is_true = |tensor: &Tensor| tensor.values::<Bool>().is_ok_and(|truths| truths.iter().all(|truth| truth.get()));
    let is_ones = |value: Value| {
        let filled = program.produced_by::<Fill>(value).and_then(|(_, inputs)| program.constant(inputs[1]));
        let like = program.produced_by::<FillLike>(value).map(|(op, _)| &op.0);
        let fits = program.fact(value).shape.same(&program.fact(scores).shape);
        fits && filled.or(like).or(program.constant(value)).is_some_and(is_true)
    };
    match program.produced_by::<Logical>(mask) {
        Some((Logical::And, &[ones, rest] | &[rest, ones])) if is_ones(ones) => rest,
        Some((Logical::And, &[first, second])) if steps_left > 0 => {
            let parts = [first, second].map(|part| without_ones(program, part, scores, steps_left - 1));
            if parts == [first, second] { mask } else { program.add("LogicalAnd", Logical::And, &parts, DType::Bool) }
        }
        _ => mask,
    }
}

/// A shape whose sizes are each that of one axis of one input.
struct Sizes {
    axes: Vec<(usize, usize)>,
    dtype: DType,
}

impl Op for Sizes {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let sizes = self.axes.iter().map(|&(input, axis)| inputs[input].dim(axis as isize)).collect();
        Ok(facts![Fact::of_elements([Dim::from(self.axes.len())], sizes)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let sizes: Integers = self.axes.iter().map(|&(input, axis)| inputs[input].shape()[axis] as i64).collect();
        Ok(outputs![Tensor::from_integers(self.dtype, &[sizes.len()], &sizes)?])
    }
}
