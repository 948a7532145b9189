//! An embedding lookup by a sparse matrix of ids, which the compiler makes from a chain of ops.

use tenrill_graph::prelude::*;

use super::{Assignment, Reduction, output_fact, split_rows};
use crate::indices::{check_rows, filled, size_fact, widened};
use crate::sparse::{Sparse, dense_len};

/// Takes a table, then the indices, values and dense shape of the ids. Gives one reduced row for each row of ids.
#[derive(Clone, Copy)]
pub struct Lookup {
    pub reduction: Reduction,
    /// Whether negative ids are left out. Otherwise they are an error.
    pub prunes: bool,
    /// The id that an empty row stands for. Without one it gives zeros.
    pub fallback: Option<i64>,
}

impl Lookup {
    #[inline(always)]
    pub(crate) fn keeps(&self, id: i64) -> bool {
        !self.prunes || id >= 0
    }

    /// The kept ids in order of their rows, and the row of each.
    fn bags(&self, sparse: &Sparse, values: &[i64], rows: usize) -> Result<(Vec<i64>, Vec<i64>)> {
        let entries = sparse.iter().map(|index| index[0]).zip(values.iter().copied());
        let mut entries: Vec<_> = entries.filter(|&(_, id)| self.keeps(id)).collect();
        if let Some((row, _)) = entries.iter().find(|&&(row, _)| row as u64 >= rows as u64) {
            bail!("an id is in row {row}, which is outside {rows} rows");
        }
        if let Some(id) = self.fallback {
            let mut is_empty = filled(rows, true)?;
            entries.iter().for_each(|&(row, _)| is_empty[row as usize] = false);
            entries.try_reserve(rows)?;
            entries.extend((0..).zip(is_empty).filter(|&(_, is_empty)| is_empty).map(|(row, _)| (row, id)));
        }
        entries.sort_by_key(|&(row, _)| row);
        Ok(entries.into_iter().map(|(row, id)| (id, row)).unzip())
    }
}

impl Op for Lookup {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(output_fact(inputs[0], Some(1), size_fact(inputs[3])))
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let ((table_rows, row_shape), sparse) =
            (split_rows(&inputs[0])?, Sparse::new(&inputs[1], &inputs[2], &inputs[3])?);
        dense_len(sparse.shape)?;
        let count = sparse.rows()?;
        let (ids, segments) = &self.bags(&sparse, &widened(&inputs[2])?, count)?;
        check_rows(ids, table_rows)?;
        let assignment = Assignment { rows: Some(ids), segments, count, is_sorted: true };
        Ok(outputs![assignment.reduce(self.reduction, &inputs[0], row_shape, host.pool())?])
    }
}
