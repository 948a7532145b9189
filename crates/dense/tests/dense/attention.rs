use fastrand::Rng;
use tenrill_dense::{Attention, Mask, PerHead};

use crate::support::{Guarded, any_pool, pick};

/// The strides of one matrix for each head, in one of several layouts, and how many elements those span.
fn any_strides(rng: &mut Rng, sizes: [usize; 3]) -> ([usize; 3], usize) {
    let (mut strides, mut len) = ([0; 3], 1);
    // An axis that is left out repeats.
    for &axis in pick(rng, &[&[2, 1, 0][..], &[2, 0, 1], &[2, 0, 1], &[1, 2, 0], &[2, 1], &[2, 0], &[1]]) {
        (strides[axis], len) = (len, len * sizes[axis]);
    }
    (strides, len)
}

fn at<T: Copy>(operand: &PerHead<T>, position: [usize; 3]) -> T {
    operand.data[position.iter().zip(operand.strides).map(|(index, stride)| index * stride).sum::<usize>()]
}

/// One query's result in float64.
fn exact(attention: &Attention, head: usize, query: usize) -> Vec<f64> {
    let float = |operand, row, col| f64::from(at(operand, [head, row, col]));
    let masked = |key| attention.mask.filter(|mask| at(&mask.truths, [head, query, key]) == 0);
    let score = |key| {
        let dot: f64 =
            (0..attention.depth).map(|k| float(&attention.query, query, k) * float(&attention.key, key, k)).sum();
        let bias: f64 = attention.biases.iter().map(|bias| float(bias, query, key)).sum();
        masked(key).map_or(dot * f64::from(attention.scale) + bias, |mask| mask.fill.into())
    };
    let scores: Vec<f64> = (0..attention.keys).map(score).collect();
    let max = scores.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = scores.iter().map(|score| (score - max).exp()).sum();
    let weight =
        |key: usize| if masked(key).is_some_and(|mask| mask.clears) { 0.0 } else { (scores[key] - max).exp() / total };
    let weights: Vec<f64> = (0..attention.keys).map(weight).collect();
    let column = |col| weights.iter().enumerate().map(|(key, weight)| weight * float(&attention.value, key, col)).sum();
    (0..attention.width).map(column).collect()
}

#[test]
fn attention_matches_float64_in_any_layout() {
    let rng = &mut Rng::with_seed(1);
    for case in 0..120 {
        let (heads, queries, keys) = (rng.usize(1..4), pick(rng, &[1, 4, 5, 25, 50]), pick(rng, &[1, 15, 16, 33, 81]));
        let (depth, width) = (pick(rng, &[1, 8, 35]), pick(rng, &[1, 16, 70]));
        let sizes = [[queries, depth], [keys, depth], [keys, width], [queries, keys], [queries, keys], [queries, keys]];
        let layouts = sizes.map(|[rows, cols]| any_strides(rng, [heads, rows, cols]));
        let mut data = layouts.map(|(_, len)| Guarded::random(rng, len));
        // Scores that are far from zero must have their maximum taken off.
        let shift = pick(rng, &[0.0, 0.0, -25.0, 29.0, 100.0, -100.0]);
        data[3].iter_mut().for_each(|bias| *bias += shift);
        let floats: Vec<_> = data.iter().zip(&layouts).map(|(data, (strides, _))| PerHead { data, strides }).collect();
        let (strides, len) = &layouts[5];
        let kept = rng.usize(..=keys);
        let truths: Vec<u8> = (0..*len).map(|at| if at % keys < kept { rng.u8(..4) } else { 0 }).collect();
        let (truths, fill) = (PerHead { data: &truths, strides }, pick(rng, &[-1e9, -3.0]));
        let attention = Attention {
            heads: &[heads],
            queries,
            keys,
            depth,
            width,
            scale: pick(rng, &[0.3, -1.0, 20.0]),
            query: floats[0],
            key: floats[1],
            value: floats[2],
            biases: &floats[3..rng.usize(3..6)],
            mask: rng.bool().then(|| Mask { truths, fill, clears: rng.bool() }),
        };
        let (mut out, query_axis) = (Guarded::random(rng, heads * queries * width), rng.usize(..2));
        attention.run(any_pool(rng), &mut out, query_axis);
        for (row, got) in out.chunks(width).enumerate() {
            let (head, query) =
                if query_axis == 0 { (row % heads, row / heads) } else { (row / queries, row % queries) };
            let expected = exact(&attention, head, query);
            let close = got.iter().zip(&expected).all(|(&got, expected)| (f64::from(got) - expected).abs() < 1e-4);
            assert!(close, "case {case}, head {head}, query {query}: {got:?} is not {expected:?}");
        }
    }
}
