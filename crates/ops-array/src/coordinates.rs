//! Ops that translate axes between data formats, and flat indices into coordinates.

use tenrill_graph::prelude::*;

use crate::{gather, operands};

const FORMATS: &str =
    "(x: T) -> (y: T) where T: {indices} = int32; src_format: string = 'NHWC'; dst_format: string = 'NCHW'";

pub const OPS: &[OpType] = &[
    op!("DataFormatDimMap", FORMATS, |node| MapAxes(Formats::of(node)?)),
    op!("DataFormatVecPermute", FORMATS, |node| PermuteAxes(Formats::of(node)?)),
    op!("UnravelIndex", "(indices: Tidx, dims: Tidx) -> (output: Tidx) where Tidx: {indices} = int32", |_| Unravel),
];

/// Two orders of the same letters.
struct Formats {
    from: String,
    to: String,
}

impl Formats {
    fn of(node: &Setup) -> Result<Self> {
        let (from, to): (&str, &str) = (node.get("src_format")?, node.get("dst_format")?);
        let is_in_both = |letter| [from, to].iter().all(|format| format.matches::<char>(letter).count() == 1);
        ensure!(
            from.is_ascii() && matches!(from.len(), 4 | 5) && to.len() == from.len() && from.chars().all(is_in_both),
            "formats {from:?} and {to:?} must be orders of the same 4 or 5 letters"
        );
        Ok(Self { from: from.into(), to: to.into() })
    }
}

/// Where each of `letters` stands in `format`.
fn positions(letters: &str, format: &str) -> Integers {
    letters.chars().filter_map(|letter| format.find(letter)).map(|position| position as i64).collect()
}

/// Gives the number in the second format of each axis of the first.
struct MapAxes(Formats);

impl Op for MapAxes {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (table, mut axes) = (positions(&self.0.from, &self.0.to), inputs[0].integers()?);
        for axis in &mut axes {
            *axis = table[resolve_axis(*axis, table.len())?];
        }
        Ok(outputs![Tensor::from_integers(inputs[0].dtype(), inputs[0].shape(), &axes)?])
    }
}

/// Reorders a value or a pair for each axis, or for each spatial one.
struct PermuteAxes(Formats);

impl Op for PermuteAxes {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (Formats { from, to }, shape) = (&self.0, inputs[0].shape());
        let spatial = |format: &str| format.replace(|letter| !"DHW".contains(letter), "");
        let order = match *shape {
            [len] | [len, 2] if len == from.len() => positions(to, from),
            [len] | [len, 2] if len == spatial(from).len() => positions(&spatial(to), &spatial(from)),
            _ => bail!("shape {shape:?} is not a value or a pair for each axis of {from}, or each spatial one"),
        };
        Ok(outputs![gather(&inputs[0], &Tensor::vector(&order)?, 0, 0, host.pool())?])
    }
}

/// Gives a row for each axis of a shape.
struct Unravel;

impl Op for Unravel {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let shape = |indices: &[Dim]| Fact::new(&[&[inputs[1].dim(0)], indices].concat()[..]);
        Ok(inputs[0].dims().map(shape).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (indices, sizes) = (&inputs[0], Dim::concrete(&operands::vector(&inputs[1], "dims")?)?);
        ensure!(indices.rank() <= 1, "indices must be a scalar or a vector, not of shape {:?}", indices.shape());
        let (len, mut rest) = (element_count(&sizes)? as i64, indices.integers()?);
        ensure!(len > 0, "shape {sizes:?} has no elements to index");
        if let Some(index) = rest.iter().find(|index| !(0..len).contains(*index)) {
            bail!("index {index} is outside shape {sizes:?}");
        }
        let mut output = Tensor::allocate(indices.dtype(), &[&[sizes.len()], indices.shape()].concat())?;
        for_dtype!(indices.dtype(), T in [i32, i64] => {
            let rows = output.values_mut::<T>()?.chunks_exact_mut(indices.len().max(1));
            for (row, size) in rows.zip(sizes.iter().map(|&size| size as i64)).rev() {
                for (coordinate, rest) in row.iter_mut().zip(&mut rest) {
                    (*coordinate, *rest) = ((*rest % size) as T, *rest / size);
                }
            }
            Ok(outputs![output])
        })
    }
}
