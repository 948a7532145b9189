//! The centers that are nearest to each point.

use tenrill_graph::prelude::*;
use tenrill_kernels::simd;

use crate::indices::{dims_of, size_of_scalar};

pub const OPS: &[OpType] = &[op!(
    "NearestNeighbors",
    "(points: float32, centers: float32, k: int64) \
     -> (nearest_center_indices: int64, nearest_center_distances: float32)",
    |_| NearestNeighbors
)];

/// Sums the squared differences. Expanding them into a matrix product would lose the digits of near neighbors.
#[inline(always)]
fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 16;
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0f32; LANES];
    for (a, b) in a.iter().zip(b) {
        sums.iter_mut().zip(a).zip(b).for_each(|((sum, a), b)| *sum += (a - b) * (a - b));
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| (a - b) * (a - b)).sum::<f32>()
}

/// Gives the indices of the `k` nearest centers, nearest first, and their squared distances.
struct NearestNeighbors;

impl Op for NearestNeighbors {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new([inputs[0].ranked::<2>()?[0], Dim::UNKNOWN]); 2])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let ([rows, len], [count, center_len]) = (dims_of("points", &inputs[0])?, dims_of("centers", &inputs[1])?);
        ensure!(len == center_len, "points have {len} coordinates, but centers have {center_len}");
        ensure!(len > 0 || rows == 0 || count == 0, "points must have coordinates");
        let k = size_of_scalar("k", &inputs[2])?.min(count);
        let (points, centers) = (inputs[0].values::<f32>()?, inputs[1].values::<f32>()?);
        let point = |row: usize| &points[row * len..][..len];

        let mut indices = Tensor::allocate(DType::I64, &[rows, k])?;
        host.pool().rows(indices.values_mut::<i64>()?, k, rows.saturating_mul(centers.len()), &|rows, indices| {
            let mut ranking = vec![(0f32, 0i64); count];
            let nearer = |a: &(f32, i64), b: &(f32, i64)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
            for (point, indices) in rows.map(point).zip(indices.chunks_exact_mut(k)) {
                simd::widened(
                    #[inline(always)]
                    || {
                        for ((entry, center), index) in ranking.iter_mut().zip(centers.chunks_exact(len)).zip(0..) {
                            // A NaN without its sign sorts last.
                            *entry = (squared_distance(point, center).abs(), index);
                        }
                    },
                );
                ranking.select_nth_unstable_by(k - 1, nearer).0.sort_unstable_by(nearer);
                indices.iter_mut().zip(&ranking).for_each(|(index, entry)| *index = entry.1);
            }
        });
        let mut distances = Tensor::allocate(DType::F32, &[rows, k])?;
        for (at, (distance, &index)) in distances.values_mut()?.iter_mut().zip(indices.values::<i64>()?).enumerate() {
            *distance = squared_distance(point(at / k), &centers[index as usize * len..][..len]);
        }
        Ok(outputs![indices, distances])
    }
}
