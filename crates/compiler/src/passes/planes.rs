//! Splits pairwise arithmetic on short vectors into one plane for each coordinate.
//!
//! `points[:, None] - points[None]` has shape `[n, n, 3]`, and a last axis of 3 suits neither vector registers nor
//! reductions. As three `[n, n]` planes, a sum over that axis is two additions, and all of the arithmetic up to the
//! last reduction can then be fused, so that nothing of size `n * n` is stored.

use std::iter::repeat;

use rustc_hash::FxHashMap;
use tenrill_graph::prelude::*;
use tenrill_ops::array::join::Pack;
use tenrill_ops::array::reshape::{SizeRule, StaticReshape};
use tenrill_ops::array::slice::{Cut, Slice};
use tenrill_ops::math::{Binary, BinaryFn, Cast, Compare, Logical, Reduce, Reduction, Select, Unary};

use crate::program::{NodeId, Program, Value, Values};

const MAX_PLANES: usize = 4;
/// Bounds the recursion that rebuilds a formula.
const MAX_DEPTH: usize = 64;

pub fn split_into_planes(program: &mut Program) -> Result<()> {
    let mut planes = Planes::default();
    program.rewrite(|program, id| {
        if let Some(reduced) = planes.reduce(program, id)? {
            program.replace(program.output(id), reduced);
        } else if let Some(depth) = planes.depth_of(program, id).filter(|&depth| depth < MAX_DEPTH) {
            planes.pairwise.insert(program.output(id), depth);
        }
        Ok(())
    })
}

#[derive(Default)]
struct Planes {
    /// The values that come of broadcasting two tensors against each other, with how many steps ago.
    pairwise: FxHashMap<Value, usize>,
    made: FxHashMap<(Value, usize), Value>,
}

fn is_elementwise(program: &Program, id: NodeId) -> bool {
    let Some(op) = program.any_op(id).map(|op| &**op) else { return false };
    let has_one_shape = || {
        program.inputs(id).iter().all(|&input| program.fact(input).shape.same(&program.fact(program.output(id)).shape))
    };
    let any = op as &dyn std::any::Any;
    any.is::<Unary>()
        || any.is::<Binary>()
        || any.is::<Cast>()
        || any.is::<Logical>()
        || op.downcast::<Compare>().is_some_and(|compare| compare.incompatible_shape_error)
        || op.downcast::<Select>().is_some_and(|select| select.broadcasts || has_one_shape())
}

/// `x`, if the value is `x` with a last axis of 1 added.
fn unexpanded(program: &Program, value: Value) -> Option<Value> {
    let x = program.produced_by::<StaticReshape>(value)?.1[0];
    let (&last, leading) = program.fact(value).dims()?.split_last()?;
    (last == Dim::ONE && program.fact(x).shape.same(&leading.into())).then_some(x)
}

impl Planes {
    fn depth_of(&self, program: &Program, id: NodeId) -> Option<usize> {
        let (&[output], inputs) = (&program.node(id).outputs[..], program.inputs(id)) else { return None };
        (is_elementwise(program, id) || unexpanded(program, output).is_some()).then_some(())?;
        let (_, leading) = program.fact(output).dims()?.split_last()?;
        let is_stretched = |&input: &Value| {
            let own = program.fact(input).dims().unwrap_or_default().iter().rev().skip(1).chain(repeat(&Dim::ONE));
            leading.iter().rev().zip(own).any(|(&dim, &own)| own == Dim::ONE && dim != Dim::ONE)
        };
        let inherited = inputs.iter().filter_map(|input| self.pairwise.get(input)).max();
        inherited.map(|depth| depth + 1).or(inputs.iter().all(is_stretched).then_some(0))
    }

    /// A reduction of a pairwise value with a short last axis, done plane by plane.
    fn reduce(&mut self, program: &mut Program, id: NodeId) -> Result<Option<Value>> {
        let (Some(&op), &[input, axes]) = (program.op::<Reduce>(id), program.inputs(id)) else { return Ok(None) };
        let marks = || Reduce::marks(&program.fact(axes).integers()?, program.float_dims(input)?.len()).ok();
        let count = program.fact(input).dim(-1).size().filter(|count| (1..=MAX_PLANES).contains(count));
        let (Some(mut marks), Some(count), Some(&depth)) = (marks(), count, self.pairwise.get(&input)) else {
            return Ok(None);
        };
        let across_planes = marks.pop() == Some(true);
        let other_axes: Vec<i64> = (0..).zip(marks).filter(|axis| axis.1).map(|axis| axis.0).collect();

        let mut planes: Values = (0..count).map(|index| self.plane(program, input, index)).collect();
        if across_planes {
            planes = smallvec![combine(program, op.reduction, &planes)];
        }
        if other_axes.is_empty() {
            self.pairwise.insert(planes[0], depth);
        } else {
            let (name, axes) = (program.node(id).op_name, program.add_constant(Tensor::vector(&other_axes)?));
            planes.iter_mut().for_each(|plane| *plane = program.add(name, op, &[*plane, axes], DType::F32));
        }
        if across_planes && !op.keep_dims {
            return Ok(Some(planes[0]));
        }
        if planes.len() > 1 {
            return Ok(Some(program.add("Pack", Pack { axis: -1 }, &planes, DType::F32)));
        }
        let rank = program.fact(program.output(id)).rank().unwrap_or(1);
        let sizes = (0..rank - 1).map(SizeRule::OfAxis).chain([SizeRule::Fixed(1)]).collect();
        let expanded = program.add("Reshape", StaticReshape(sizes), &planes, DType::F32);
        if other_axes.is_empty() {
            self.pairwise.insert(expanded, depth);
        }
        Ok(Some(expanded))
    }

    /// `value[..., index]`, with broadcasting.
    fn plane(&mut self, program: &mut Program, value: Value, index: usize) -> Value {
        if program.fact(value).rank() == Some(0) {
            return value;
        }
        let index = if program.fact(value).dim(-1) == Dim::ONE { 0 } else { index };
        let is_alive = |plane: &Value| program.producer(*plane).is_some_and(|id| !program.is_removed(id));
        if let Some(plane) = unexpanded(program, value).or(self.made.get(&(value, index)).copied().filter(is_alive)) {
            return plane;
        }
        // An input whose last axis is of unknown size may or may not be broadcast along it.
        let is_known =
            |&input: &Value| program.fact(input).rank() == Some(0) || program.fact(input).dim(-1).size().is_some();
        let formula = program.producer(value).filter(|&id| {
            self.pairwise.contains_key(&value) && is_elementwise(program, id) && program.inputs(id).iter().all(is_known)
        });
        let dtype = program.dtype(value);
        let plane = match formula.and_then(|id| Some((program.node(id).clone(), program.any_op(id)?.clone()))) {
            Some((node, op)) => {
                let inputs: Values = node.inputs.iter().map(|&input| self.plane(program, input, index)).collect();
                program.add_op(node.op_name, op, &inputs, &[dtype])[0]
            }
            _ => program.add(
                "StridedSlice",
                Slice::Fixed(smallvec![Cut::Ellipsis, Cut::Index(index.into())]),
                &[value],
                dtype,
            ),
        };
        self.made.insert((value, index), plane);
        plane
    }
}

fn combine(program: &mut Program, reduction: Reduction, planes: &[Value]) -> Value {
    let (name, function) = match reduction {
        Reduction::Sum | Reduction::Mean => ("AddV2", BinaryFn::Add),
        Reduction::Prod => ("Mul", BinaryFn::Mul),
        Reduction::Max => ("Maximum", BinaryFn::Maximum),
        Reduction::Min => ("Minimum", BinaryFn::Minimum),
    };
    let combined = planes[1..].iter().fold(planes[0], |sum, &plane| program.add_binary(name, function, sum, plane));
    if reduction != Reduction::Mean {
        return combined;
    }
    let count = program.add_constant(Tensor::scalar(planes.len() as f32));
    program.add_binary("RealDiv", BinaryFn::Div, combined, count)
}
