//! Ops with which graphs fill a buffer row by row. Here they change only a buffer that nothing else can see.

use tenrill_graph::prelude::*;

use crate::combine::Combine;
use crate::edit::{Edit, Edited};
use crate::scatter::ScatterRows;
use crate::strided::filled;
use crate::{concat, operands};

const BY_ROWS: &str = "(x: T, i: int32, v: T) -> (y: T) where T: type";

pub const OPS: &[OpType] = &[
    op!("Empty", "(shape: int32) -> (output: dtype) where dtype: type; init: bool = false; stateful", |node| {
        Zeros(node.get("dtype")?)
    }),
    op!("InplaceUpdate", BY_ROWS, |_| Edited::new(WrappedRows(Combine::Replace))),
    op!("InplaceAdd", BY_ROWS, |_| Edited::new(WrappedRows(Combine::Add))),
    op!("InplaceSub", BY_ROWS, |_| Edited::new(WrappedRows(Combine::Sub))),
    op!("ParallelConcat", "(values: N * T) -> (output: T) where N: int >= 1; T: type; shape: shape", |node| {
        JoinRows(node.get("shape")?)
    }),
];

struct Zeros(DType);

impl Op for Zeros {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[0].as_shape()?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![filled(self.0, &Dim::concrete(&operands::vector(&inputs[0], "shape")?)?, None, host.pool())?])
    }
}

/// Like [`ScatterRows`], with indices taken modulo the number of rows.
struct WrappedRows(Combine);

impl Edit for WrappedRows {
    fn apply(&self, target: &mut Tensor, operands: &[&Tensor], pool: Pool) -> Result<()> {
        let (indices, rows) = (operands[0], operands[1]);
        ensure!(indices.rank() == 1, "i must be a vector, but has shape {:?}", indices.shape());
        ensure!(rows.rank() > 0, "v must have a row for each index, but is a scalar");
        let len = target.shape().first().map_or(1, |&len| len.max(1) as i64);
        let wrapped: Integers = indices.integers()?.iter().map(|index| index.rem_euclid(len)).collect();
        ScatterRows(self.0).apply(target, &[&Tensor::vector(&wrapped)?, rows], pool)
    }
}

/// Joins tensors of one row each into this shape.
struct JoinRows(PartialShape);

impl Op for JoinRows {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(self.0.clone())])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        if let Some(part) = inputs.iter().find(|part| !part.shape().starts_with(&[1])) {
            bail!("each value must have one row, but one has shape {:?}", part.shape());
        }
        let joined = concat(inputs.iter(), 0, host.pool())?;
        ensure!(self.0.admits(joined.shape()), "the values make shape {:?}, not {:?}", joined.shape(), self.0);
        Ok(outputs![joined])
    }
}
