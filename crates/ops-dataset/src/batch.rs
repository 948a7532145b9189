//! Datasets that stack elements, and take stacks apart.

use tenrill_graph::prelude::*;
use tenrill_ops_array::{pad, stack};

use crate::dataset::{Cardinality, Components, Cursor, Dataset};
use crate::map::map;
use crate::node::{Given, dataset};
use crate::tensors::rows;

pub const OPS: &[OpType] = &[
    dataset!("BatchDataset", "input_dataset: variant, batch_size: int64", "", "; metadata: string = ''", plain),
    dataset!(
        "BatchDatasetV2",
        "input_dataset: variant, batch_size: int64, drop_remainder: bool",
        "parallel_copy: bool = false; ",
        "; metadata: string = ''",
        plain
    ),
    dataset!(
        "ParallelBatchDataset",
        "input_dataset: variant, batch_size: int64, num_parallel_calls: int64, drop_remainder: bool",
        "parallel_copy: bool = false; ",
        "; deterministic: string = 'default'; metadata: string = ''",
        plain
    ),
    dataset!(
        "MapAndBatchDataset",
        "input_dataset: variant, other_arguments: ...Targuments, batch_size: int64, num_parallel_calls: int64, \
         drop_remainder: bool",
        "f: func; Targuments: list(type) >= 0; ",
        "; preserve_cardinality: bool = false; metadata: string = ''",
        |given| batch(given, map(given)?, Arc::new([]))
    ),
    dataset!(
        "PaddedBatchDataset",
        "input_dataset: variant, batch_size: int64, padded_shapes: N * int64, padding_values: ...Toutput_types",
        "Toutput_types: list(type) >= 1; output_shapes: list(shape) >= 1; N: int >= 1; metadata: string = ''",
        padded
    ),
    dataset!(
        "PaddedBatchDatasetV2",
        "input_dataset: variant, batch_size: int64, padded_shapes: N * int64, padding_values: ...Toutput_types, \
         drop_remainder: bool",
        "parallel_copy: bool = false; Toutput_types: list(type) >= 1; output_shapes: list(shape) >= 1; N: int >= 1; \
         metadata: string = ''",
        padded
    ),
    dataset!("UnbatchDataset", "input_dataset: variant", "", "; metadata: string = ''", unbatch),
];

/// How one component is padded. A size that is not known is that of the largest in the batch.
pub struct Padding {
    shape: Dims,
    value: Tensor,
}

impl Padding {
    fn stack<'a>(&self, parts: impl Iterator<Item = &'a Tensor> + Clone, pool: Pool) -> Result<Tensor> {
        let mut shape: Shape = self.shape.iter().map(|dim| dim.size().unwrap_or(0)).collect();
        for part in parts.clone() {
            let (dtype, sizes) = (self.value.dtype(), part.shape());
            ensure!(part.dtype() == dtype, "cannot pad {} with {dtype}", part.dtype());
            ensure!(sizes.len() == shape.len(), "cannot pad shape {sizes:?} to {:?}", self.shape);
            for ((padded, &size), limit) in shape.iter_mut().zip(sizes).zip(&self.shape) {
                let fits = limit.size().is_none_or(|limit| size <= limit);
                ensure!(fits, DataLoss, "shape {sizes:?} is too large to pad to {:?}", self.shape);
                *padded = size.max(*padded);
            }
        }
        let grow = |part: &Tensor| {
            let margins = shape.iter().zip(part.shape()).map(|(padded, size)| [0, padded - size]);
            pad(part, &margins.collect::<SmallVec<[_; 4]>>(), Some(&self.value), pool)
        };
        stack(parts.map(grow).collect::<Result<Vec<_>>>()?.iter(), 0, pool)
    }
}

fn plain(given: &Given) -> Result<Dataset> {
    batch(given, given.input()?, Arc::new([]))
}

fn padded(given: &Given) -> Result<Dataset> {
    let input = given.input()?;
    let counts = [given.list("padded_shapes").count(), given.list("padding_values").count()];
    ensure!(counts == [input.structure.0.len(); 2], "{counts:?} shapes and values cannot pad {}", input.structure);
    let padding = |((shape, value), (dtype, _)): ((&Tensor, &Tensor), &(DType, _))| {
        shape.dims::<1>().context(|| "a padded shape")?;
        value.dims::<0>().context(|| "a padding value")?;
        ensure!(value.dtype() == *dtype, "cannot pad {dtype} with {}", value.dtype());
        Ok(Padding { shape: PartialShape::from_sizes(shape.values()?)?.0.unwrap_or_default(), value: value.clone() })
    };
    let paddings = given.list("padded_shapes").zip(given.list("padding_values")).zip(&*input.structure.0);
    let paddings = paddings.map(padding).collect::<Result<_>>()?;
    batch(given, input, paddings)
}

/// There is one padding for each component, or none at all.
fn batch(given: &Given, input: Dataset, paddings: Arc<[Padding]>) -> Result<Dataset> {
    let size = given.at_least("batch_size", 1)?;
    let fewest = if given.flag("drop_remainder")? { size } else { 1 };
    let len = input.len.map(|len| len / size as u64 + u64::from(len % size as u64 >= fewest as u64));
    Ok(Dataset::new(len, move || {
        let (mut input, paddings) = (input.open(), paddings.clone());
        Cursor::new(move |host| {
            let elements = input.take(size, host)?;
            (elements.len() >= fewest).then(|| stack_elements(&elements, &paddings, host.pool())).transpose()
        })
    }))
}

pub fn stack_elements(elements: &[Components], paddings: &[Padding], pool: Pool) -> Result<Components> {
    let count = elements.first().map_or(0, Components::len);
    if let Some(other) = elements.iter().find(|element| element.len() != count) {
        bail!("cannot batch elements of {count} and of {} components", other.len());
    }
    let component = |index: usize| {
        let parts = elements.iter().map(move |element| &element[index]);
        let stacked = match paddings.get(index) {
            Some(padding) => padding.stack(parts, pool),
            None => stack(parts, 0, pool),
        };
        stacked.context(|| format!("batching component {index}"))
    };
    (0..count).map(component).collect()
}

fn unbatch(given: &Given) -> Result<Dataset> {
    let input = given.input()?;
    let size = input.structure.0.iter().find_map(|(_, shape)| shape.dims()?.first()?.size());
    let len = match (input.len, size) {
        (Cardinality::Finite(_), None | Some(0)) => Cardinality::Unknown,
        (len, size) => len.map(|len| len.saturating_mul(size.unwrap_or(0) as u64)),
    };
    Ok(Dataset::new(len, move || {
        let (mut input, mut current) = (input.open(), Cursor::default());
        Cursor::new(move |host| {
            loop {
                if let Some(row) = current.next(host)? {
                    return Ok(Some(row));
                }
                let Some(element) = input.next(host)? else { return Ok(None) };
                current = rows(element)?.open();
            }
        })
    }))
}
