//! Turns one feature of every record into tensors.

use tenrill_graph::prelude::*;

use super::wire::{self, Value};
use crate::indices::{sparse_layout, splits_tensor};

/// A feature that a parser is asked for.
#[derive(Clone)]
pub struct Column {
    pub dtype: DType,
    pub form: Form,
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

/// One feature of each record, as its `Feature` message. That is empty where the record has none.
pub type Features<'a> = std::iter::StepBy<std::slice::Iter<'a, &'a [u8]>>;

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

/// The list message of a feature, and the number of values in it.
#[inline(always)]
fn list<T: Value>(record: usize, feature: &[u8]) -> Result<(&[u8], usize)> {
    if feature.is_empty() {
        return Ok((feature, 0));
    }
    let malformed = || error!("its values in record {record} are malformed");
    let (dtype, list) = wire::list(feature).ok_or_else(malformed)?;
    ensure!(dtype == T::DTYPE, "expected {}, but record {record} holds {dtype}", T::DTYPE);
    Ok((list, T::count(list).ok_or_else(malformed)?))
}

#[inline(always)]
fn lists<T: Value>(features: Features<'_>) -> Result<Vec<(&[u8], usize)>> {
    let mut lists = Vec::with_capacity(features.len());
    for (record, feature) in features.enumerate() {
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
    let (len, default) = (element_count(block)?, default.values::<T>()?);
    let mut values = Tensor::allocate(T::DTYPE, &batch.iter().chain(block).copied().collect::<Shape>())?;
    let output = values.values_mut::<T>()?;
    for (record, feature) in features.enumerate() {
        let output = &mut output[record * len..][..len];
        if feature.is_empty() {
            ensure!(!default.is_empty(), "record {record} lacks it, and it has no default");
            output.clone_from_slice(default);
        } else {
            let (list, count) = list::<T>(record, feature)?;
            ensure!(count == len, "record {record} holds {count} values, but its shape is {block:?}");
            T::decode_list(list, output);
        }
    }
    Ok(smallvec![values])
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
