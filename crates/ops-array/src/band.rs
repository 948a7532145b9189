//! The op that keeps a band of each matrix.

use tenrill_graph::prelude::*;

use crate::operands;

pub const OPS: &[OpType] = &[op!(
    "MatrixBandPart",
    "(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T) where T: type; Tindex: {indices} = int64",
    |_| MatrixBandPart
)
.gradient(|b| gradients![b => call!("MatrixBandPart", b.grad(), b.input(1), b.input(2))])];

/// Keeps so many diagonals below and above the main one, or all of them for a negative count, and zeros the rest.
pub struct MatrixBandPart;

fn clear_outside<C: Cell>(values: &mut [C], [rows, columns]: [usize; 2], [lower, upper]: [usize; 2], pool: Pool) {
    const TASK_VALUES: usize = 1 << 16;
    let rows_per_task = TASK_VALUES.div_ceil(columns);
    pool.chunks(values, rows_per_task * columns, |task, values| {
        let numbers = (task * rows_per_task % rows..rows).chain((0..rows).cycle());
        for (row, values) in numbers.zip(values.chunks_exact_mut(columns)) {
            values[..row.saturating_sub(lower).min(columns)].fill(C::default());
            values[(row + upper + 1).min(columns)..].fill(C::default());
        }
    });
}

impl Op for MatrixBandPart {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let &[.., rows, columns] = inputs[0].shape() else {
            bail!("expected matrices, got shape {:?}", inputs[0].shape())
        };
        let count = |index: usize, name: &str, most: usize| {
            let count = usize::try_from(operands::scalar(&inputs[index], name)?).unwrap_or(most);
            if count <= most { Ok(count) } else { Err(error!("{name} is {count}, but can be at most {most}")) }
        };
        let band = [count(1, "num_lower", rows)?, count(2, "num_upper", columns)?];
        let mut output = inputs.take(0);
        if !output.is_empty() && (band[0] + 1 < rows || band[1] + 1 < columns) {
            for_cell!(output.dtype(), C => clear_outside(output.cells_mut::<C>()?, [rows, columns], band, host.pool()));
        }
        Ok(outputs![output])
    }
}
