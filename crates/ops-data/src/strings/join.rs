//! Joining strings: across tensors, along axes, and into n-grams.

use std::iter::repeat_n;

use tenrill_graph::prelude::*;

use crate::indices::{Splits, check_rows, dims_of, filled, size_fact, size_of_scalar, splits_tensor, widened};

pub const OPS: &[OpType] = &[
    op!("StringJoin", "(inputs: N * string) -> (output: string) where N: int >= 0; separator: string = ''", |node| {
        Join { separator: text(node, "separator")? }
    })
    .no_gradient(),
    op!(
        "ReduceJoin",
        "(inputs: string, reduction_indices: int32) -> (output: string) where keep_dims: bool = false; \
         separator: string = ''",
        |node| ReduceJoin { keep_dims: node.get("keep_dims")?, separator: text(node, "separator")? }
    )
    .no_gradient(),
    op!(
        "UnsortedSegmentJoin",
        "(inputs: string, segment_ids: Tindices, num_segments: Tnumsegments) -> (output: string) \
         where separator: string = ''; Tindices: {indices}; Tnumsegments: {indices} = int32",
        |node| SegmentJoin { separator: text(node, "separator")? }
    ),
    op!(
        "StringNGrams",
        "(data: string, data_splits: Tsplits) -> (ngrams: string, ngrams_splits: Tsplits) where separator: string; \
         ngram_widths: list(int) >= 0; left_pad: string; right_pad: string; pad_width: int; \
         preserve_short_sequences: bool; Tsplits: {indices} = int64",
        |node| NGrams::new(node)?
    ),
];

fn text(node: &Setup, name: &str) -> Result<ByteString> {
    node.get(name).map(ByteString::from_slice)
}

#[inline]
pub(crate) fn join<'a>(parts: impl Iterator<Item = &'a ByteString> + Clone, separator: &[u8]) -> Result<ByteString> {
    let len = parts.clone().map(|part| part.len() + separator.len()).sum::<usize>().saturating_sub(separator.len());
    let mut joined = ByteString::new();
    joined.try_reserve_exact(len).map_err(|_| error!(ResourceExhausted, "no memory for a string of {len} bytes"))?;
    for (index, part) in parts.enumerate() {
        if index > 0 {
            joined.extend_from_slice(separator);
        }
        joined.extend_from_slice(part);
    }
    Ok(joined)
}

struct Join {
    separator: ByteString,
}

impl Op for Join {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(match inputs.iter().find(|input| input.rank().is_some_and(|rank| rank > 0)) {
            Some(input) => facts![input.like()],
            None if inputs.iter().all(|input| input.rank() == Some(0)) => facts![Fact::scalar()],
            None => facts![],
        })
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut shapes = inputs.iter().map(Tensor::shape).filter(|shape| !shape.is_empty());
        let shape = shapes.next().unwrap_or_default();
        if let Some(other) = shapes.find(|&other| other != shape) {
            bail!("inputs must be scalars or have one shape, got {shape:?} and {other:?}");
        }
        let columns: SmallVec<[&[ByteString]; 4]> = inputs.iter().map(Tensor::values).collect::<Result<_>>()?;
        let mut output = Tensor::allocate(DType::String, shape)?;
        for (index, joined) in output.values_mut()?.iter_mut().enumerate() {
            *joined = join(columns.iter().map(|column| &column[index.min(column.len() - 1)]), &self.separator)?;
        }
        Ok(outputs![output])
    }
}

struct ReduceJoin {
    keep_dims: bool,
    separator: ByteString,
}

impl ReduceJoin {
    /// The reduced axes, and the shape of the output.
    fn shape(&self, input: &[Dim], axes: &[i64]) -> Result<(Shape, Dims)> {
        let mut reduced = Shape::new();
        for &axis in axes {
            let axis = resolve_axis(axis, input.len()).map_err(|error| error!(OutOfRange, "{error}"))?;
            ensure!(!reduced.contains(&axis), "axis {axis} is in {axes:?} twice");
            reduced.push(axis);
        }
        let kept = |(axis, &dim)| if reduced.contains(&axis) { self.keep_dims.then_some(Dim::ONE) } else { Some(dim) };
        let dims = input.iter().enumerate().filter_map(kept).collect();
        Ok((reduced, dims))
    }
}

/// The offset of each position along `axes`, of which the first varies fastest.
fn offsets(shape: &[usize], axes: impl Iterator<Item = usize>) -> Result<Vec<usize>> {
    let mut offsets = vec![0];
    for axis in axes {
        let (stride, inner) = (element_count(&shape[axis + 1..])?, offsets);
        offsets = filled(inner.len() * shape[axis], 0)?;
        for (index, offset) in offsets.iter_mut().enumerate() {
            *offset = inner[index % inner.len()] + index / inner.len() * stride;
        }
    }
    Ok(offsets)
}

impl Op for ReduceJoin {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some((dims, axes)) = inputs[0].dims().zip(inputs[1].integers()) else { return Ok(facts![]) };
        Ok(facts![Fact::new(self.shape(dims, &axes)?.1)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (shape, strings) = (inputs[0].shape(), inputs[0].values::<ByteString>()?);
        let (reduced, dims) = self.shape(Dim::slice(shape), &inputs[1].integers()?)?;
        let mut output = Tensor::allocate(DType::String, &Dim::concrete(&dims)?)?;
        if !strings.is_empty() {
            let starts = offsets(shape, (0..shape.len()).rev().filter(|axis| !reduced.contains(axis)))?;
            let parts = offsets(shape, reduced.into_iter())?;
            for (joined, start) in output.values_mut()?.iter_mut().zip(starts) {
                *joined = join(parts.iter().map(|part| &strings[start + part]), &self.separator)?;
            }
        }
        Ok(outputs![output])
    }
}

struct SegmentJoin {
    separator: ByteString,
}

impl Op for SegmentJoin {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let row = inputs[0].dims().zip(inputs[1].rank()).and_then(|(dims, rank)| dims.get(rank..));
        Ok(row.map(|row| Fact::new(&[&[size_fact(inputs[2])], row].concat()[..])).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (shape, ids, count) = (inputs[0].shape(), inputs[1].shape(), size_of_scalar("num_segments", &inputs[2])?);
        let row =
            shape.strip_prefix(ids).ok_or_else(|| error!("shape {shape:?} does not start with the ids' {ids:?}"))?;
        let (segments, width) = (widened(&inputs[1])?, element_count(row)?);
        check_rows(&segments, count)?;
        let mut output = Tensor::allocate(DType::String, &[&[count], row].concat())?;
        let joined = output.values_mut::<ByteString>()?;
        for (parts, &segment) in inputs[0].values::<ByteString>()?.chunks(width.max(1)).zip(&*segments) {
            for (joined, part) in joined[segment as usize * width..].iter_mut().zip(parts) {
                if !joined.is_empty() {
                    joined.extend_from_slice(&self.separator);
                }
                joined.extend_from_slice(part);
            }
        }
        Ok(outputs![output])
    }
}

struct NGrams {
    separator: ByteString,
    widths: Vec<usize>,
    left_pad: ByteString,
    right_pad: ByteString,
    /// `None` pads as far as each width allows.
    pad_width: Option<usize>,
    preserve_short_sequences: bool,
}

impl NGrams {
    fn new(node: &Setup) -> Result<Self> {
        let (widths, pad_width): (Vec<usize>, i64) = (node.get("ngram_widths")?, node.get("pad_width")?);
        let limit = i32::MAX as usize;
        ensure!(widths.iter().all(|width| (1..=limit).contains(width)), "{widths:?} are not valid n-gram widths");
        ensure!(pad_width <= limit as i64, "a pad width of {pad_width} is too large");
        Ok(Self {
            separator: text(node, "separator")?,
            widths,
            left_pad: text(node, "left_pad")?,
            right_pad: text(node, "right_pad")?,
            pad_width: usize::try_from(pad_width).ok(),
            preserve_short_sequences: node.get("preserve_short_sequences")?,
        })
    }

    /// Appends every n-gram of one width.
    fn append(&self, tokens: &[ByteString], width: usize, ngrams: &mut Vec<ByteString>) -> Result<()> {
        let padding = self.pad_width.unwrap_or(width).min(width - 1);
        let count = (tokens.len() + 2 * padding + 1).saturating_sub(width);
        ngrams.try_reserve(count)?;
        for start in 0..count {
            let (left, first) = (padding.saturating_sub(start), start.saturating_sub(padding));
            let inside = &tokens[first..tokens.len().min(first + width - left)];
            ngrams.push(if inside.len() == width {
                join(inside.iter(), &self.separator)?
            } else {
                let right = repeat_n(&self.right_pad, width - left - inside.len());
                join(repeat_n(&self.left_pad, left).chain(inside).chain(right), &self.separator)?
            });
        }
        Ok(())
    }
}

impl Op for NGrams {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::of_rank(1), Fact::new(inputs[1].ranked::<1>()?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let ([len], tokens) = (dims_of("data", &inputs[0])?, inputs[0].values::<ByteString>()?);
        if inputs[1].shape() == [0] {
            return Ok(outputs![Tensor::allocate(DType::String, &[0])?, inputs.take(1)]);
        }
        let splits = Splits::new(&inputs[1], len)?;
        let (mut ngrams, mut counts) = (Vec::new(), SmallVec::<[usize; 8]>::new());
        for row in splits.iter() {
            let (row, before) = (&tokens[row], ngrams.len());
            // With no tokens at all, TensorFlow makes no n-grams of padding either.
            if len > 0 {
                self.widths.iter().try_for_each(|&width| self.append(row, width, &mut ngrams))?;
            }
            if self.preserve_short_sequences && ngrams.len() == before && !row.is_empty() {
                let padding = self.pad_width.ok_or_else(|| error!("keeping a short sequence needs a pad width"))?;
                self.append(row, row.len() + 2 * padding, &mut ngrams)?;
            }
            counts.push(ngrams.len() - before);
        }
        let splits = splits_tensor(inputs[1].dtype(), counts.into_iter())?;
        Ok(outputs![Tensor::from_strings(&[ngrams.len()], ngrams)?, splits])
    }
}
