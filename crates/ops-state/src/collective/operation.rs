//! What a collective computes, once every member's part is at hand.

use tenrill_graph::prelude::*;
use tenrill_ops_array::concat;
use tenrill_ops_math::{BinaryFn, binary, cast};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reduction {
    pub merge: BinaryFn,
    /// Whether the result is divided by the number of members.
    pub averages: bool,
}

/// Pieces of a tensor are equal runs of its rows, one for each member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Reduce(Reduction),
    /// Each member gets its piece of the result.
    ReduceScatter(Reduction),
    /// Joins the inputs along their first axis.
    Gather,
    /// Each member gets its piece of every input.
    AllToAll,
    /// One member has an input.
    Broadcast,
}

/// What one member brings.
pub struct Part {
    pub operation: Operation,
    pub dtype: DType,
    pub shape: Shape,
    /// A member that receives a broadcast has none.
    pub input: Option<Tensor>,
}

impl Reduction {
    /// It goes in the order of the ranks, so the same inputs always give the same bits.
    fn apply(self, inputs: &[&Tensor], pool: Pool) -> Result<Tensor> {
        let merge = |sum, &input: &&Tensor| binary(self.merge, sum, input.clone(), pool);
        let merged = inputs[1..].iter().try_fold(inputs[0].clone(), merge)?;
        if !self.averages {
            return Ok(merged);
        }
        let count = cast(Tensor::scalar(inputs.len() as i64), merged.dtype(), pool)?;
        binary(BinaryFn::Div, merged, count, pool)
    }
}

fn piece(tensor: &Tensor, rank: usize, count: usize) -> Result<Tensor> {
    let mut shape = Shape::from_slice(tensor.shape());
    let rows = shape.first_mut().filter(|rows| rows.is_multiple_of(count));
    *rows.ok_or_else(|| error!("the rows of shape {:?} do not divide among {count} members", tensor.shape()))? /= count;
    tensor.view(tensor.len() / count * rank, &shape)
}

/// The result for each member, given the parts in the order of their ranks.
pub fn results(parts: &[Part], pool: Pool) -> Result<Vec<Tensor>> {
    let describe = |part: &Part| format!("{:?} of {}{:?}", part.operation, part.dtype, part.shape);
    let (first, count) = (&parts[0], parts.len());
    let differs =
        |part: &Part| (part.operation, part.dtype, &part.shape) != (first.operation, first.dtype, &first.shape);
    if let Some(rank) = parts.iter().position(differs) {
        bail!("the members disagree: rank 0 has {}, and rank {rank} has {}", describe(first), describe(&parts[rank]));
    }
    let inputs: Vec<_> = parts.iter().filter_map(|part| part.input.as_ref()).collect();
    match first.operation {
        Operation::Reduce(reduction) => Ok(vec![reduction.apply(&inputs, pool)?; count]),
        Operation::ReduceScatter(reduction) => {
            let whole = reduction.apply(&inputs, pool)?;
            (0..count).map(|rank| piece(&whole, rank, count)).collect()
        }
        Operation::Gather => Ok(vec![concat(inputs.into_iter(), 0, pool)?; count]),
        Operation::AllToAll => {
            let pieces = |rank| inputs.iter().map(|input| piece(input, rank, count)).collect::<Result<Vec<_>>>();
            (0..count).map(|rank| concat(pieces(rank)?.iter(), 0, pool)).collect()
        }
        Operation::Broadcast => {
            ensure!(inputs.len() == 1, "a broadcast needs one sender, but has {}", inputs.len());
            // The input may be a feed, and the receivers' runs may outlast the sender's.
            Ok(vec![inputs[0].clone().into_exclusive()?; count])
        }
    }
}
