//! Ops that join tensors along an axis.

use tenrill_graph::prelude::*;

use crate::operands::around;
use crate::strided::{Layout, copy};

pub const OPS: &[OpType] = &[
    op!("Concat", "(concat_dim: int32, values: N * T) -> (output: T) where N: int >= 2; T: type", |_| Concat {
        axis_first: true
    })
    .gradient(|b| concat_gradients(b, 0, 1..b.inputs.len())),
    op!(
        "ConcatV2",
        "(values: N * T, axis: Tidx) -> (output: T) where N: int >= 2; T: type; Tidx: {indices} = int32",
        |_| Concat { axis_first: false }
    )
    .gradient(|b| concat_gradients(b, b.inputs.len() - 1, 0..b.inputs.len() - 1)),
    op!("Pack", "(values: N * T) -> (output: T) where N: int >= 1; T: type; axis: int = 0", |node| Pack {
        axis: node.get("axis")?
    })
    .gradient(|b| {
        let parts = b.call("Unpack").input(b.grad()).attr("num", b.inputs.len()).all()?;
        b.each(|index| &parts[index])
    }),
];

/// `axis` and `values` are positions among the inputs.
fn concat_gradients(b: &Backward, axis: usize, values: std::ops::Range<usize>) -> Result<Gradients> {
    let (axis, joined) = (b.input(axis).cast(DType::I32)?, &b.inputs[values.clone()]);
    let known_axis = axis.fact().integer();
    let size = |value: &Array| match known_axis {
        Some(axis) => value.dynamic_dim(axis as i32),
        None => value.dynamic_shape()?.gather(axis.floor_mod(value.dynamic_rank()), 0),
    };
    let known: Option<Vec<_>> = joined.iter().map(|value| value.fact().dim(known_axis? as isize).size()).collect();
    let sizes = known.map_or_else(|| Array::stack(joined.iter().map(size), 0), constant);
    let parts = call!("SplitV", b.grad(), sizes, &axis).attr("num_split", joined.len()).all()?;
    b.each(|index| values.contains(&index).then(|| &parts[index - values.start]))
}

/// Joins one or more tensors along an axis that they have.
pub fn concat<'a>(parts: impl Iterator<Item = &'a Tensor> + Clone, axis: i64, pool: Pool) -> Result<Tensor> {
    let (shape, axis) = concatenated(parts.clone().map(|part| Some(Dim::slice(part.shape()))), axis)?;
    join(parts, &Dim::concrete(&shape)?, axis, pool)
}

/// Joins one or more tensors of one shape along a new axis.
pub fn stack<'a>(parts: impl Iterator<Item = &'a Tensor> + Clone, axis: i64, pool: Pool) -> Result<Tensor> {
    let (shape, axis) = stacked(parts.clone().map(|part| Some(Dim::slice(part.shape()))), axis)?;
    join(parts, &Dim::concrete(&shape)?, axis, pool)
}

/// Copies strings over empty ones. A `ByteString`'s own `clone` goes byte by byte, and padding needs no copy at all.
pub fn fill_strings(empty: &mut [ByteString], strings: &[ByteString]) {
    for (target, string) in empty.iter_mut().zip(strings).filter(|(_, string)| !string.is_empty()) {
        *target = ByteString::from_slice(string);
    }
}

/// Outputs up to this size are not worth planning a strided copy for.
const SMALL_BYTES: usize = 32 << 10;

fn join<'a>(
    parts: impl Iterator<Item = &'a Tensor> + Clone,
    shape: &[usize],
    axis: usize,
    pool: Pool,
) -> Result<Tensor> {
    let first = parts.clone().next().ok_or_else(|| error!("there is nothing to join"))?;
    let (dtype, len) = (first.dtype(), element_count(shape)?);
    ensure!(parts.clone().all(|part| part.dtype() == dtype), "the tensors to join are not all {dtype}");
    if let Some(whole) = parts.clone().find(|part| part.len() == len) {
        return whole.view(0, shape);
    }
    let mut output = Tensor::allocate(dtype, shape)?;
    let ([rows, ..], mut column) = (around(shape, axis), 0);
    if rows == 1 && dtype.is_plain() && len * dtype.size() <= SMALL_BYTES {
        let target = output.bytes_mut()?;
        for part in parts {
            let bytes = part.bytes()?;
            target[column..][..bytes.len()].copy_from_slice(bytes);
            column += bytes.len();
        }
        return Ok(output);
    }
    if rows == 1 && dtype == DType::String {
        let target = output.values_mut()?;
        for part in parts {
            fill_strings(&mut target[column..], part.values()?);
            column += part.len();
        }
        return Ok(output);
    }
    let whole = Layout::of(&[rows, len / rows]);
    for part in parts {
        let to = whole.narrowed(1, column, part.len() / rows);
        copy(part, &to.packed(), &mut output, &to, pool)?;
        column += to.axes[1].len;
    }
    Ok(output)
}

/// The shape and the axis of a concatenation. The rank of some part is known.
#[inline]
fn concatenated<'a>(shapes: impl Iterator<Item = Option<&'a [Dim]>> + Clone, axis: i64) -> Result<(Dims, usize)> {
    let first = shapes.clone().flatten().next().ok_or_else(|| error!("there is nothing to join"))?;
    let axis = resolve_axis(axis, first.len())?;
    let (mut joined, mut total) = (Dims::from_slice(first), Dim::ZERO);
    for shape in shapes {
        let Some(shape) = shape else {
            total = Dim::UNKNOWN;
            continue;
        };
        merge_into(&mut joined, shape, Some(axis))
            .ok_or_else(|| error!("shapes {first:?} and {shape:?} must be equal apart from axis {axis}"))?;
        total = total + shape[axis];
    }
    joined[axis] = total;
    Ok((joined, axis))
}

/// The shape and the new axis of a stack. The rank of some part is known.
#[inline]
fn stacked<'a>(shapes: impl Iterator<Item = Option<&'a [Dim]>> + Clone, axis: i64) -> Result<(Dims, usize)> {
    let first = shapes.clone().flatten().next().ok_or_else(|| error!("there is nothing to stack"))?;
    let axis = resolve_axis(axis, first.len() + 1)?;
    let mut joined = Dims::from_slice(first);
    for shape in shapes.clone().flatten() {
        merge_into(&mut joined, shape, None).ok_or_else(|| error!("shapes {first:?} and {shape:?} must be equal"))?;
    }
    joined.insert(axis, shapes.count().into());
    Ok((joined, axis))
}

#[inline]
fn merge_into(joined: &mut [Dim], shape: &[Dim], except: Option<usize>) -> Option<()> {
    (joined.len() == shape.len()).then_some(())?;
    for (axis, (dim, &other)) in joined.iter_mut().zip(shape).enumerate() {
        if *dim != other && Some(axis) != except {
            *dim = dim.merge(other)?;
        }
    }
    Some(())
}

/// The fact of a join, with whatever elements of its parts are known.
fn joined_fact(parts: &[&Fact], (shape, axis): (Dims, usize)) -> Fact {
    let elements = || {
        let len = Dim::product(&shape).size().filter(|&len| len <= tenrill_tensor::MAX_RANK)?;
        let rows = Dim::product(&shape[..axis]).size().filter(|_| len > 0)?;
        parts.iter().find(|part| part.elements().is_some_and(|elements| !elements.is_empty()))?;
        let known: Vec<Dims> =
            parts.iter().map(|part| crate::operands::known(part, part.rank()?)).collect::<Option<_>>()?;
        let row = |row: usize| known.iter().flat_map(move |part| &part[row * part.len() / rows..][..part.len() / rows]);
        Some((0..rows).flat_map(row).copied().collect())
    };
    match elements() {
        Some(elements) => Fact::of_elements(shape, elements),
        None => Fact::new(shape),
    }
}

pub struct Concat {
    /// Whether the axis is the first input, and not the last.
    pub axis_first: bool,
}

impl Concat {
    /// Which of `count` inputs are joined.
    #[inline]
    pub fn parts(&self, count: usize) -> std::ops::Range<usize> {
        if self.axis_first { 1..count } else { 0..count - 1 }
    }

    #[inline]
    pub fn axis_input(&self, count: usize) -> usize {
        if self.axis_first { 0 } else { count - 1 }
    }

    /// The axis, counted from the front, if it is known and valid.
    pub fn axis(&self, inputs: &[&Fact]) -> Option<usize> {
        let rank = inputs[self.parts(inputs.len())].iter().find_map(|part| part.rank())?;
        resolve_axis(inputs[self.axis_input(inputs.len())].integer()?, rank).ok()
    }
}

impl Op for Concat {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let parts = &inputs[self.parts(inputs.len())];
        Ok(facts![match self.axis(inputs) {
            Some(axis) => joined_fact(parts, concatenated(parts.iter().map(|part| part.dims()), axis as i64)?),
            None => parts.iter().find_map(|part| part.rank()).map_or(Fact::UNKNOWN, Fact::of_rank),
        }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let axis = inputs[self.axis_input(inputs.len())].integer()?;
        Ok(outputs![concat(self.parts(inputs.len()).map(|index| &inputs[index]), axis, host.pool())?])
    }
}

pub struct Pack {
    pub axis: i64,
}

impl Op for Pack {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        if inputs.iter().all(|part| part.rank().is_none()) {
            return Ok(facts![]);
        }
        Ok(facts![joined_fact(inputs, stacked(inputs.iter().map(|part| part.dims()), self.axis)?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![stack(inputs.iter(), self.axis, host.pool())?])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        inputs.len() == 1
    }
}
