//! Turns one feature of every record into tensors.

use tenrill_graph::prelude::*;
use tenrill_tensor::Error;

use super::locate::Features;
use super::wire::{self, Value};
use crate::indices::{sparse_layout, splits_tensor};

/// A feature that a parser is asked for.
#[derive(Clone)]
pub struct Column {
    pub dtype: DType,
    pub form: Form,
    /// Whether it is read only as part of a matrix.
    pub is_hidden: bool,
}

#[derive(Clone)]
pub enum Form {
    Sparse,
    /// With the dtype of its row splits.
    Ragged(DType),
    /// If `padded`, a record holds any number of blocks of this shape, and otherwise one.
    Dense {
        block: Shape,
        padded: bool,
    },
}

/// Sparse indices, values and dense shape; ragged values and splits; or dense values.
pub type Tensors = SmallVec<[Tensor; 3]>;

impl Column {
    /// `batch` is the shape of the tensor of records, and `default` is given for a dense column.
    pub fn read(&self, features: Features, batch: &[usize], default: Option<&Tensor>) -> Result<Tensors> {
        for_dtype!(self.dtype, T in [ByteString, f32, i64] => match (&self.form, default) {
            (Form::Dense { block, padded: true }, Some(default)) => padded::<T>(features, batch, block, default),
            (Form::Dense { block, padded: false }, Some(default)) => fixed::<T>(features, batch, block, default),
            _ => self.flat::<T>(features, batch),
        })
    }

    fn flat<T: Value>(&self, features: Features, batch: &[usize]) -> Result<Tensors> {
        let lists = lists::<T>(features)?;
        let counts = lists.iter().map(|&(_, count)| count);
        let total = counts.clone().sum();
        let mut values = Tensor::allocate(T::DTYPE, &[total])?;
        let (output, mut start) = (values.values_mut::<T>()?, 0);
        for &(list, count) in &lists {
            T::decode_list(list, &mut output[start..]);
            start += count;
        }
        Ok(match self.form {
            Form::Ragged(splits) if batch.is_empty() => smallvec![values, Tensor::allocate(splits, &[0])?],
            Form::Ragged(splits) => smallvec![values, splits_tensor(splits, counts)?],
            _ if batch.is_empty() => {
                let positions: Vec<_> = (0..total as i64).collect();
                smallvec![Tensor::new(&[total, 1], &positions)?, values, Tensor::vector(&[total as i64])?]
            }
            _ => {
                let (indices, shape) = sparse_layout(counts)?;
                smallvec![indices, values, shape]
            }
        })
    }
}

#[cold]
pub fn malformed(record: usize) -> Error {
    error!("its values in record {record} are malformed")
}

#[inline(always)]
pub fn list_message<T: Element>(record: usize, feature: &[u8]) -> Result<&[u8]> {
    if feature.is_empty() {
        return Ok(feature);
    }
    let (dtype, list) = wire::list(feature).ok_or_else(|| malformed(record))?;
    ensure!(dtype == T::DTYPE, "expected {}, but record {record} holds {dtype}", T::DTYPE);
    Ok(list)
}

/// The list message of a feature, and the number of values in it.
#[inline(always)]
pub fn list<T: Value>(record: usize, feature: &[u8]) -> Result<(&[u8], usize)> {
    let list = list_message::<T>(record, feature)?;
    Ok((list, T::count(list).ok_or_else(|| malformed(record))?))
}

#[inline(always)]
fn lists<T: Value>(features: Features<'_>) -> Result<Vec<(&[u8], usize)>> {
    let mut lists = Vec::with_capacity(features.len());
    for (record, feature) in features {
        lists.push(list::<T>(record, feature)?);
    }
    Ok(lists)
}

fn fixed<T: Value>(features: Features, batch: &[usize], block: &[usize], default: &Tensor) -> Result<Tensors> {
    ensure!(
        default.is_empty() || default.shape() == block,
        "its shape is {block:?}, but its default has shape {:?}",
        default.shape()
    );
    let mut values = Tensor::allocate(T::DTYPE, &batch.iter().chain(block).copied().collect::<Shape>())?;
    let len = element_count(block)?;
    write_fixed::<T>(features, len, default.values()?, values.values_mut()?, len)?;
    Ok(smallvec![values])
}

/// Writes the `len` values of each record, `stride` apart. The default is as long, or empty.
pub fn write_fixed<T: Value>(
    features: Features,
    len: usize,
    default: &[T],
    output: &mut [T],
    stride: usize,
) -> Result<()> {
    for (row, (record, feature)) in features.enumerate() {
        let output = &mut output[row * stride..][..len];
        if feature.is_empty() {
            ensure!(!default.is_empty(), "record {record} lacks it, and it has no default");
            output.clone_from_slice(default);
        } else {
            let (list, count) = list::<T>(record, feature)?;
            ensure!(count == len, "expected {len} values, but record {record} holds {count}");
            T::decode_list(list, output);
        }
    }
    Ok(())
}

fn padded<T: Value>(features: Features, batch: &[usize], block: &[usize], padding: &Tensor) -> Result<Tensors> {
    let (len, padding) = (element_count(block)?, padding.item::<T>().context(|| "its padding")?);
    let lists = lists::<T>(features)?;
    if let Some((record, (_, count))) = lists.iter().enumerate().find(|(_, (_, count))| !count.is_multiple_of(len)) {
        bail!("record {record} holds {count} values, which do not make blocks of shape {block:?}");
    }
    let longest = lists.iter().map(|&(_, count)| count).max().unwrap_or(0);
    let blocks = [longest.checked_div(len).unwrap_or(0)];
    let mut values = Tensor::allocate(T::DTYPE, &[batch, &blocks, block].concat())?;
    let output = values.values_mut::<T>()?;
    for (record, &(list, count)) in lists.iter().enumerate() {
        let output = &mut output[record * longest..][..longest];
        T::decode_list(list, output);
        output[count..].fill(padding.clone());
    }
    Ok(smallvec![values])
}
