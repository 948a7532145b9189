//! Adding up the gradients that an array gets from its consumers.

use smallvec::SmallVec;
use tenrill_graph::array::{Array, Gradient, Slices, call};
use tenrill_tensor::{DType, Result};

/// One `AddN` at the end is quickest, so terms wait until there are this many and they take this much memory.
const MAX_WAITING_TERMS: usize = 4;
const MAX_WAITING_BYTES: usize = 128 << 20;

#[derive(Default)]
pub struct Sum(SmallVec<[Gradient; 1]>);

impl Sum {
    pub fn of(terms: impl IntoIterator<Item = Gradient>) -> Result<Option<Gradient>> {
        Self(terms.into_iter().collect()).total()
    }

    pub fn add(&mut self, term: Gradient) -> Result<()> {
        let count = self.0.len() + 1;
        let is_large = count > MAX_WAITING_TERMS && estimated_bytes(&term).saturating_mul(count) > MAX_WAITING_BYTES;
        self.0.push(term);
        if is_large { self.total().map(drop) } else { Ok(()) }
    }

    /// The sum is sparse if every term is.
    pub fn total(&mut self) -> Result<Option<Gradient>> {
        if self.0.len() > 1 {
            let (mut dense, mut sparse) = (Vec::new(), Vec::new());
            for term in self.0.drain(..) {
                match term {
                    Gradient::Dense(array) => dense.push(array),
                    Gradient::Slices(slices) => sparse.push(slices),
                }
            }
            let sparse = (!sparse.is_empty()).then(|| join(&sparse)).transpose()?.map(Gradient::Slices);
            self.0.push(match sparse {
                Some(sparse) if dense.is_empty() => sparse,
                _ => {
                    dense.extend(sparse.as_ref().map(Gradient::dense).transpose()?);
                    Gradient::Dense(call("AddN").inputs(dense).output()?)
                }
            });
        }
        Ok(self.0.first().cloned())
    }
}

fn estimated_bytes(term: &Gradient) -> usize {
    let Gradient::Dense(array) = term else { return 0 };
    array.shape().concrete().map_or(0, |shape| shape.into_iter().fold(4, usize::saturating_mul))
}

fn join(parts: &[Slices]) -> Result<Slices> {
    let is_wide = parts.iter().any(|part| part.indices.dtype() == DType::I64);
    let indices = parts.iter().map(|part| part.indices.cast(if is_wide { DType::I64 } else { DType::I32 }));
    Ok(Slices {
        values: Array::concat(parts.iter().map(|part| &part.values), 0)?,
        indices: Array::concat(indices, 0)?,
        dense_shape: parts[0].dense_shape.clone(),
    })
}
