//! Datasets of numbers and of tensors in memory.

use tenrill_graph::prelude::*;

use crate::dataset::{Cardinality, Components, Dataset};
use crate::node::{Given, dataset};

pub const OPS: &[OpType] = &[
    dataset!(
        "RangeDataset",
        "start: int64, stop: int64, step: int64",
        "",
        "; metadata: string = ''; replicate_on_split: bool = false; stateful",
        range
    ),
    dataset!(
        "TensorDataset",
        "components: ...Toutput_types",
        "Toutput_types: list(type) >= 1; output_shapes: list(shape) >= 1; metadata: string = ''; stateful",
        |given| {
            let element: Components = given.inputs.iter().cloned().collect();
            given.structure().check(&element)?;
            Ok(Dataset::indexed(1, move |_| Ok(element.clone())))
        }
    ),
    dataset!(
        "TensorSliceDataset",
        "components: ...Toutput_types",
        "Toutput_types: list(type) >= 1; output_shapes: list(shape) >= 1; is_files: bool = false; \
         metadata: string = ''; replicate_on_split: bool = false; stateful",
        |given| {
            for (tensor, (_, shape)) in given.inputs.iter().zip(&*given.structure().0) {
                let fits = tensor.shape().get(1..).is_none_or(|row| shape.admits(row));
                ensure!(fits, "the rows of {:?} do not have shape {shape:?}", tensor.shape());
            }
            rows(given.inputs.iter().cloned().collect())
        }
    ),
];

fn range(given: &Given) -> Result<Dataset> {
    let (start, stop, step) = (given.integer("start")?, given.integer("stop")?, given.integer("step")?);
    ensure!(step != 0, "the step must not be zero");
    let len = if (stop > start) == (step > 0) { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    let [(dtype, _)] = given.structure().0[..] else { bail!("a range has one component, not {}", given.structure()) };
    let scalar: fn(i64) -> Tensor = match dtype {
        DType::F16 => |value| Tensor::scalar(f16::from_f32(value as f32)),
        DType::BF16 => |value| Tensor::scalar(bf16::from_f32(value as f32)),
        _ => for_dtype!(dtype, T in [i64, i32, i16, i8, u64, u32, u16, u8, f32, f64] => {
            Ok((|value| Tensor::scalar(value as T)) as fn(i64) -> Tensor)
        })?,
    };
    let value = move |position: u64| start.wrapping_add(step.wrapping_mul(position as i64));
    let mut range = Dataset::indexed(len, move |position| Ok(outputs![scalar(value(position))]));
    // That is how `enumerate` counts without end.
    if stop == i64::MAX {
        range.len = Cardinality::Infinite;
    }
    Ok(range)
}

/// Each element has one row of every tensor, and shares its memory.
pub fn rows(tensors: Components) -> Result<Dataset> {
    let shapes = || tensors.iter().map(Tensor::shape);
    let count = shapes().next().and_then(<[_]>::first).copied();
    let Some(count) = count.filter(|count| shapes().all(|shape| shape.first() == Some(count))) else {
        bail!("every component must have the same number of rows, got shapes {:?}", shapes().collect::<Vec<_>>());
    };
    Ok(Dataset::indexed(count as u64, move |row| {
        tensors.iter().map(|tensor| tensor.view(row as usize * (tensor.len() / count), &tensor.shape()[1..])).collect()
    }))
}
