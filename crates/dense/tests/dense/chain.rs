use fastrand::Rng;
use tenrill_dense::{Link, Matrix, MatrixMut, PackedMatrix, matmul, matmul_chain};
use tenrill_kernels::Pool;

use crate::support::{Guarded, Terms, any_pool, pick};

#[test]
fn a_chain_gives_the_bits_of_its_products_in_turn() {
    let rng = &mut Rng::with_seed(1);
    for case in 0..60 {
        let (rows, count) = (pick(rng, &[0, 1, 7, 49, 130, 250]), rng.usize(1..5));
        let widths: Vec<usize> = (0..=count).map(|_| pick(rng, &[1, 4, 30, 64, 100, 350])).collect();
        let layer = |(index, sizes): (usize, &[usize])| {
            let (weights, terms) = (Guarded::random(rng, sizes[0] * sizes[1]), Terms::random(rng, rows, sizes[1]));
            let packed = PackedMatrix::new(Pool::SERIAL, Matrix::new(&weights, sizes[0], sizes[1])).unwrap();
            (packed, if index + 1 == count { terms } else { terms.without_residual() })
        };
        let layers: Vec<_> = widths.windows(2).enumerate().map(layer).collect();
        let links: Vec<_> =
            layers.iter().map(|(packed, terms)| Link { weights: packed.into(), epilogue: terms.epilogue() }).collect();
        let (input, mut out) = (Guarded::random(rng, rows * widths[0]), Guarded::random(rng, rows * widths[count]));

        let mut expected = input.to_vec();
        for (link, sizes) in links.iter().zip(widths.windows(2)) {
            let mut next = out.to_vec();
            next.resize(rows * sizes[1], 0.0);
            let (left, result) = (Matrix::new(&expected, rows, sizes[0]), MatrixMut::new(&mut next, rows, sizes[1]));
            matmul(Pool::SERIAL, left, link.weights, result, &link.epilogue);
            expected = next;
        }
        matmul_chain(any_pool(rng), &input, &links, &mut out);
        assert!(*out == expected, "case {case}: {rows} rows through {widths:?}");
    }
}
