//! Sets: the values along the last axis of a dense or sparse tensor. The other axes name a group.

use std::cmp::Ordering;

use tenrill_graph::prelude::*;

use super::{Sparse, dense_len};

macro_rules! operation {
    ($sets:literal) => {
        concat!(
            $sets,
            " -> (result_indices: int64, result_values: T, result_shape: int64) \
             where set_operation: string; validate_indices: bool = true; T: {signed, uint8, uint16, string}"
        )
    };
}

pub const OPS: &[OpType] = &[
    op!("DenseToDenseSetOperation", operation!("(set1: T, set2: T)"), |node| SetOperation::new(node, 1)?).no_gradient(),
    op!(
        "DenseToSparseSetOperation",
        operation!("(set1: T, set2_indices: int64, set2_values: T, set2_shape: int64)"),
        |node| SetOperation::new(node, 1)?
    )
    .no_gradient(),
    op!(
        "SparseToSparseSetOperation",
        operation!(
            "(set1_indices: int64, set1_values: T, set1_shape: int64, \
             set2_indices: int64, set2_values: T, set2_shape: int64)"
        ),
        |node| SetOperation::new(node, 3)?
    )
    .no_gradient(),
    op!(
        "SetSize",
        "(set_indices: int64, set_values: T, set_shape: int64) -> (size: int32) \
         where validate_indices: bool = true; T: {signed, uint8, uint16, string}",
        |node| SetSize { checks_order: node.get("validate_indices")? }
    )
    .no_gradient(),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Value<'a> {
    Integer(i64),
    String(&'a [u8]),
}

/// A group's position in row-major order, and a value of its set.
type Member<'a> = (i64, Value<'a>);

struct Sets<'a> {
    groups: Vec<i64>,
    /// Sorted, without repeats.
    members: Vec<Member<'a>>,
}

fn values(tensor: &Tensor) -> Result<Vec<Value<'_>>> {
    if tensor.dtype() == DType::String {
        return Ok(tensor.values::<ByteString>()?.iter().map(|string| Value::String(string)).collect());
    }
    for_dtype!(tensor.dtype(), T in [i8, i16, i32, i64, u8, u16] => {
        Ok(tensor.values::<T>()?.iter().map(|&integer| Value::Integer(integer as _)).collect())
    })
}

fn to_tensor(members: &[Member], dtype: DType) -> Result<Tensor> {
    let mut output = Tensor::allocate(dtype, &[members.len()])?;
    for (index, member) in members.iter().enumerate() {
        match member.1 {
            Value::String(string) => output.values_mut()?[index] = ByteString::from_slice(string),
            Value::Integer(integer) => for_dtype!(dtype, T in [i8, i16, i32, i64, u8, u16] => {
                output.values_mut::<T>().map(|values| values[index] = integer as T)
            })?,
        }
    }
    Ok(output)
}

fn group_shape(shape: &[i64]) -> Result<Vec<i64>> {
    ensure!(shape.len() >= 2, "sets must have rank 2 or more, but have shape {shape:?}");
    let groups = &shape[..shape.len() - 1];
    dense_len(groups).map(|_| groups.into())
}

impl<'a> Sets<'a> {
    /// From a dense tensor, or from the three parts of a sparse one.
    fn new(parts: &[&'a Tensor], checks_order: bool) -> Result<Self> {
        let (groups, mut members): (_, Vec<_>) = if let &[indices, sparse_values, shape] = parts {
            let sparse = Sparse::new(indices, sparse_values, shape)?;
            let groups = group_shape(sparse.shape)?;
            sparse.check_bounds()?;
            if checks_order && let Some((a, b)) = sparse.iter().zip(sparse.iter().skip(1)).find(|(a, b)| a >= b) {
                bail!("index {b:?} must not follow {a:?}");
            }
            let group = |index: &[i64]| index.iter().zip(&groups).fold(0, |group, (at, size)| group * size + at);
            let members = sparse.iter().map(group).zip(values(sparse_values)?).collect();
            (groups, members)
        } else {
            let shape: Vec<_> = parts[0].shape().iter().map(|&size| size as i64).collect();
            let groups = group_shape(&shape)?;
            let members = (0..).map(|position| position / shape[groups.len()].max(1)).zip(values(parts[0])?).collect();
            (groups, members)
        };
        members.sort_unstable();
        members.dedup();
        Ok(Self { groups, members })
    }
}

struct SetOperation {
    /// Whether a value is kept if it is only in the first set, in both, and only in the second.
    keeps: [bool; 3],
    /// How many inputs make the first operand.
    first_parts: usize,
    checks_order: bool,
}

impl SetOperation {
    fn new(node: &Setup, first_parts: usize) -> Result<Self> {
        let keeps = match node.get::<&str>("set_operation")?.to_ascii_lowercase().as_str() {
            "a-b" => [true, false, false],
            "b-a" => [false, false, true],
            "intersection" => [false, true, false],
            "union" => [true; 3],
            other => bail!("set_operation is {other:?}, not a-b, b-a, intersection or union"),
        };
        Ok(Self { keeps, first_parts, checks_order: node.get("validate_indices")? })
    }

    fn merge<'a>(&self, mut a: &[Member<'a>], mut b: &[Member<'a>]) -> Vec<Member<'a>> {
        let mut kept = Vec::new();
        loop {
            let order = match (a.first(), b.first()) {
                (Some(a), Some(b)) => a.cmp(b),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => return kept,
            };
            if self.keeps[(order as isize + 1) as usize] {
                kept.push(if order.is_le() { a[0] } else { b[0] });
            }
            (a, b) = (&a[usize::from(order.is_le())..], &b[usize::from(order.is_ge())..]);
        }
    }
}

impl Op for SetOperation {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let rank = if self.first_parts == 1 { inputs[0].rank() } else { inputs[2].dim(0).size() };
        let rank = rank.map_or(Dim::UNKNOWN, Dim::from);
        Ok(facts![Fact::new([Dim::UNKNOWN, rank]), Fact::of_rank(1), Fact::new([rank])])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let parts: Vec<_> = inputs.iter().collect();
        let (a, b) = parts.split_at(self.first_parts);
        let dtype = a[a.len() / 2].dtype();
        let (a, b) = (Sets::new(a, self.checks_order)?, Sets::new(b, self.checks_order)?);
        ensure!(a.groups == b.groups, "the sets must have one shape, not {:?} and {:?}", a.groups, b.groups);
        let (members, rank) = (self.merge(&a.members, &b.members), a.groups.len() + 1);

        let mut indices = Tensor::allocate(DType::I64, &[members.len(), rank])?;
        let sets = members.chunk_by(|a, b| a.0 == b.0);
        let places = sets.clone().flat_map(|set| set.iter().map(|member| member.0).zip(0..));
        for (index, (mut group, position)) in indices.values_mut::<i64>()?.chunks_exact_mut(rank).zip(places) {
            index[rank - 1] = position;
            for (at, size) in index.iter_mut().zip(&a.groups).rev() {
                (*at, group) = (group % size, group / size);
            }
        }
        let shape = [&a.groups[..], &[sets.map(<[_]>::len).max().unwrap_or(0) as i64]].concat();
        Ok(outputs![indices, to_tensor(&members, dtype)?, Tensor::vector(&shape)?])
    }
}

struct SetSize {
    checks_order: bool,
}

impl Op for SetSize {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let sets = Sets::new(&[&inputs[0], &inputs[1], &inputs[2]], self.checks_order)?;
        let mut output = Tensor::zeros(DType::I32, &sets.groups.iter().map(|&size| size as usize).collect::<Shape>())?;
        let sizes = output.values_mut::<i32>()?;
        sets.members.iter().for_each(|&(group, _)| sizes[group as usize] += 1);
        Ok(outputs![output])
    }
}
