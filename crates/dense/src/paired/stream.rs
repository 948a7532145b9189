//! Cuts panels into chunks, each of which is fetched from memory while the one before is multiplied.

use super::GROUP;
use super::tile::MAX_WIDTH;

/// The most rows of a panel in a chunk. It and the next must fit in the second-level cache.
const MAX_DEPTH: usize = 768;
/// The rows in the first chunk, which nothing comes before. Those after it grow, as fetching gets ahead.
const FIRST_DEPTH: usize = 48;
/// Fewer left rows than this are multiplied faster than memory delivers, so there is no getting ahead.
const MIN_ROWS: usize = 32;

pub(super) struct Stream<'a> {
    /// The panels still to be multiplied.
    rest: &'a [f32],
    /// How many of those floats need no prefetch any more.
    fetched: usize,
    chunk_depth: usize,
}

impl<'a> Stream<'a> {
    #[inline]
    pub fn new(panels: &'a [f32], depth: usize, left_rows: usize) -> Self {
        let chunk_depth = depth.div_ceil(depth.div_ceil(MAX_DEPTH)).next_multiple_of(GROUP);
        let first_depth = if left_rows < MIN_ROWS { chunk_depth } else { FIRST_DEPTH };
        Self { rest: panels, fetched: first_depth * MAX_WIDTH, chunk_depth }
    }

    /// The next chunk of a panel that has `rows_left` rows of `width` to go, and what to fetch meanwhile. All of a
    /// panel's chunks but the last are whole groups.
    #[inline]
    pub fn next(&mut self, width: usize, rows_left: usize) -> (&'a [f32], &'a [f32]) {
        let rows = (self.fetched / width / GROUP * GROUP).min(self.chunk_depth).min(rows_left);
        let (chunk, rest) = self.rest.split_at(rows * width);
        let lead = self.fetched - chunk.len();
        self.fetched = (lead + 2 * chunk.len()).clamp(FIRST_DEPTH * MAX_WIDTH, self.chunk_depth * MAX_WIDTH);
        self.rest = rest;
        (chunk, &rest[lead.min(rest.len())..self.fetched.min(rest.len())])
    }
}
