//! What the elements of a queue are like, and between elements and batches.

use tenrill_graph::prelude::*;
use tenrill_ops_array::{pad, stack};

/// A tensor for each component.
pub(super) type Tuple = Outputs;

pub(super) type Tuples = Box<dyn ExactSizeIterator<Item = Result<Tuple>> + Send>;

#[derive(Debug, PartialEq)]
pub(super) struct Layout {
    dtypes: Vec<DType>,
    /// Empty if any shape will do. Sizes that are not known are padded in a batch.
    shapes: Vec<PartialShape>,
}

impl Layout {
    pub fn new(node: &Setup, pads: bool) -> Result<Self> {
        let (dtypes, shapes): (Vec<DType>, Vec<PartialShape>) = (node.get("component_types")?, node.get("shapes")?);
        let is_counted = shapes.len() == dtypes.len() || shapes.is_empty() && !pads;
        ensure!(is_counted, "there are {} shapes for {} components", shapes.len(), dtypes.len());
        for shape in &shapes {
            ensure!(shape.dims().is_some(), "the rank of each component must be known");
            ensure!(pads || shape.concrete().is_some(), "only a padding queue can hold the partial shape {shape:?}");
        }
        Ok(Self { dtypes, shapes })
    }

    pub fn check_dtypes(&self, dtypes: impl Iterator<Item = DType> + Clone) -> Result<()> {
        let agree = self.dtypes.iter().copied().eq(dtypes.clone());
        ensure!(agree, "the queue holds {:?}, not {:?}", self.dtypes, dtypes.collect::<Vec<_>>());
        Ok(())
    }

    fn check_shape(&self, component: usize, shape: &[usize]) -> Result<()> {
        let Some(expected) = self.shapes.get(component) else { return Ok(()) };
        ensure!(expected.admits(shape), "component {component} must have shape {expected:?}, not {shape:?}");
        Ok(())
    }

    pub fn one(&self, tuple: Tuple) -> Result<Tuples> {
        self.check_dtypes(tuple.iter().map(Tensor::dtype))?;
        tuple.iter().enumerate().try_for_each(|(component, tensor)| self.check_shape(component, tensor.shape()))?;
        Ok(Box::new(std::iter::once(Ok(tuple))))
    }

    /// The rows of a batch, which share its elements.
    pub fn rows(&self, batch: Tuple) -> Result<Tuples> {
        self.check_dtypes(batch.iter().map(Tensor::dtype))?;
        let count = batch[0].shape().first().copied().unwrap_or(0);
        for (component, tensor) in batch.iter().enumerate() {
            let shape = tensor.shape();
            ensure!(shape.first() == Some(&count), "component {component}, of shape {shape:?}, must have {count} rows");
            self.check_shape(component, &shape[1..])?;
        }
        let row = move |tensor: &Tensor, row: usize| tensor.view(tensor.len() / count * row, &tensor.shape()[1..]);
        Ok(Box::new((0..count).map(move |index| batch.iter().map(|tensor| row(tensor, index)).collect())))
    }

    pub fn check_batchable(&self) -> Result<()> {
        ensure!(!self.shapes.is_empty(), "a queue gives batches only if it was given the shapes of its components");
        Ok(())
    }

    pub fn batch(&self, tuples: &[&Tuple], pool: Pool) -> Result<Tuple> {
        let component = |(component, declared): (usize, &PartialShape)| {
            let rows = tuples.iter().map(|tuple| &tuple[component]);
            let largest = |axis: usize| rows.clone().map(|row| row.shape()[axis]).max().unwrap_or(0);
            let dims = declared.dims().unwrap_or_default().iter().enumerate();
            let shape: Shape = dims.map(|(axis, dim)| dim.size().unwrap_or_else(|| largest(axis))).collect();
            if tuples.is_empty() {
                return Tensor::allocate(self.dtypes[component], &[&[0], &shape[..]].concat());
            }
            if rows.clone().all(|row| *row.shape() == *shape) {
                return stack(rows, 0, pool);
            }
            let padded = rows.map(|row| {
                let paddings: Vec<_> = shape.iter().zip(row.shape()).map(|(full, size)| [0, full - size]).collect();
                pad(row, &paddings, None, pool)
            });
            stack(padded.collect::<Result<Vec<_>>>()?.iter(), 0, pool)
        };
        self.shapes.iter().enumerate().map(component).collect()
    }

    /// What is known of each component, with `rows` in front if it is a batch.
    pub fn facts(&self, rows: Option<Dim>) -> Facts {
        let dims = self.shapes.iter().map(|shape| shape.dims().unwrap_or_default());
        dims.map(|dims| Fact::new(rows.iter().chain(dims).copied().collect::<Dims>())).collect()
    }
}
