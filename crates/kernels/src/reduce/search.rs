//! The position of the largest or smallest element.

use super::Along;
use crate::Pool;

/// For each line along the middle axis, the index of the first element that no other `beats`, or 0 if none beats
/// `worst`. So a NaN is passed over.
pub fn position_of_best<T: Copy + Sync>(
    pool: Pool,
    input: &[T],
    Along { len, inner, .. }: Along,
    worst: T,
    beats: impl Fn(T, T) -> bool + Sync,
    out: &mut [i64],
) {
    const GROUP: usize = 32;
    pool.rows(out, inner, input.len(), &|matrices, out| {
        for (matrix, out) in input[matrices.start * len * inner..].chunks(len * inner).zip(out.chunks_mut(inner)) {
            out.fill(0);
            if let [position] = out {
                let mut best = worst;
                for (group, values) in matrix.chunks(GROUP).enumerate() {
                    // This test is vectorized, and most groups of a long row fail it.
                    if group == 0 || values.iter().fold(false, |any, &value| any | beats(value, best)) {
                        for (index, &value) in values.iter().enumerate() {
                            if beats(value, best) {
                                (best, *position) = (value, (group * GROUP + index) as i64);
                            }
                        }
                    }
                }
                continue;
            }
            for (strip, positions) in out.chunks_mut(GROUP).enumerate() {
                let mut bests = [worst; GROUP];
                for (index, row) in matrix.chunks_exact(inner).enumerate() {
                    for ((best, position), &value) in bests.iter_mut().zip(&mut *positions).zip(&row[strip * GROUP..]) {
                        (*best, *position) =
                            if beats(value, *best) { (value, index as i64) } else { (*best, *position) };
                    }
                }
            }
        }
    });
}
