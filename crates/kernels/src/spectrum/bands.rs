//! Filter banks, such as the mel scale's.

use std::ops::Range;

/// Filters that each weigh a run of neighbouring bins.
#[derive(Clone)]
pub struct Bands {
    bins: usize,
    /// Each filter's first bin, and its part of `weights`.
    filters: Vec<(usize, Range<usize>)>,
    weights: Vec<f32>,
}

impl Bands {
    /// From a row-major matrix with a row for each bin and a column for each of at least one filter.
    pub fn new(matrix: &[f32], filters: usize) -> Self {
        let mut bands = Self { bins: matrix.len() / filters, filters: Vec::new(), weights: Vec::new() };
        for filter in 0..filters {
            let column = matrix.chunks_exact(filters).map(|row| row[filter]);
            let first = column.clone().position(|weight| weight != 0.0).unwrap_or(0);
            let last = column.clone().rposition(|weight| weight != 0.0).unwrap_or(0);
            let start = bands.weights.len();
            bands.weights.extend(column.take(last + 1).skip(first));
            bands.filters.push((first, start..bands.weights.len()));
        }
        bands
    }

    pub fn bins(&self) -> usize {
        self.bins
    }

    pub fn count(&self) -> usize {
        self.filters.len()
    }

    /// How many weights are kept, which is the multiply-adds for one spectrum.
    pub fn weight_count(&self) -> usize {
        self.weights.len()
    }

    /// Each filter's first bin and weights.
    #[inline(always)]
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &[f32])> {
        self.filters.iter().map(|(first, weights)| (*first, &self.weights[weights.clone()]))
    }
}
