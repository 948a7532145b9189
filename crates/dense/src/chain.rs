//! Products that each take the rows of the one before. A block of rows goes through them all while it is in cache.

use tenrill_kernels::{Pool, scratch};

use crate::epilogue::{Epilogue, Residual};
use crate::matmul::matmul;
use crate::matrix::{Matrix, MatrixMut};
use crate::pack::Weights;
use crate::split::{self, RESIDENT_WEIGHTS};
use crate::vector::MAX_LANES;

/// The rows in a block when the weights stay in cache: a multiple of every tile height.
const SHORT_BLOCK: usize = 48;
/// The rows in a block when the weights come from memory for each. Half as many are the least worth a thread.
const LONG_BLOCK: usize = 120;

/// One product of a chain.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub weights: Weights<'a>,
    /// Only the last may have a residual.
    pub epilogue: Epilogue<'a>,
}

/// Takes the rows of `input` through each link in turn. Panics if the sizes disagree, or there is no link.
pub fn matmul_chain(pool: Pool, input: &[f32], links: &[Link], out: &mut [f32]) {
    let (depth, cols) = (links[0].weights.rows, links[links.len() - 1].weights.cols);
    let Some(rows) = out.len().checked_div(cols).filter(|&rows| rows > 0) else { return };
    let input = Matrix::new(input, rows, depth);
    let weights: usize = links.iter().map(|link| link.weights.rows * link.weights.cols).sum();
    let threads = split::tasks_for(pool, rows.saturating_mul(weights));
    let (most, least) = if weights <= RESIDENT_WEIGHTS { (SHORT_BLOCK, 4) } else { (LONG_BLOCK, LONG_BLOCK / 2) };
    if rows < threads * least {
        // Threads share out the columns of each product instead.
        return run_block(pool, input, 0, links, out);
    }
    let block = rows.div_ceil(rows.div_ceil(most).next_multiple_of(threads));
    let pool = if threads > 1 { pool } else { Pool::SERIAL };
    pool.chunks(out, block * cols, |index, out| {
        let first = index * block;
        run_block(Pool::SERIAL, input.block(first..first + out.len() / cols, 0..depth), first, links, out);
    });
}

/// `input` and `out` are the rows from `first` on.
fn run_block(pool: Pool, input: Matrix, first: usize, links: &[Link], out: &mut [f32]) {
    let (rows, (last, inner)) = (input.rows, links.split_last().expect("a chain has links"));
    let stride = |link: &Link| link.weights.cols.next_multiple_of(MAX_LANES);
    // Even links write to one buffer and odd ones to the other.
    let [even, odd] = [0, 1].map(|parity| rows * inner.iter().skip(parity).step_by(2).map(stride).max().unwrap_or(0));
    scratch::with(even + odd, |scratch| {
        let (mut next, mut latest) = scratch.split_at_mut(even);
        fn result<'a>(link: &Link, data: &'a [f32], rows: usize, stride: usize) -> Matrix<'a> {
            Matrix::strided(data, rows, link.weights.cols, stride, 1)
        }
        let mut before = None;
        for link in inner {
            let left = before.map_or(input, |before| result(before, latest, rows, stride(before)));
            let hidden = MatrixMut::strided(next, rows, link.weights.cols, stride(link));
            matmul(pool, left, link.weights, hidden, &link.epilogue);
            (next, latest, before) = (latest, next, Some(link));
        }
        let (mut epilogue, cols) = (last.epilogue, last.weights.cols);
        if let Residual::Matrix(terms) = &mut epilogue.residual {
            *terms = terms.block(first..first + rows, 0..cols);
        }
        let left = before.map_or(input, |before| result(before, latest, rows, stride(before)));
        matmul(pool, left, last.weights, MatrixMut::new(out, rows, cols), &epilogue);
    });
}
