use fastrand::Rng;
use tenrill_dense::{Epilogue, Matrix, MatrixMut, PackedMatrix, Weights, matmul};
use tenrill_kernels::Pool;
use tenrill_kernels::math::Activation;

use crate::support::{Guarded, Sum, Terms, any_pool, pick};

/// A random matrix in row-major or column-major order, perhaps with gaps.
struct Operand {
    data: Guarded,
    size: [usize; 2],
    strides: [usize; 2],
}

impl Operand {
    fn random(rng: &mut Rng, rows: usize, cols: usize, row_major: bool) -> Self {
        let gap = pick(rng, &[0, 0, 3]);
        let strides = if row_major { [cols + gap, 1] } else { [1, rows + gap] };
        let len = if rows * cols == 0 { 0 } else { (rows - 1) * strides[0] + (cols - 1) * strides[1] + 1 };
        Self { data: Guarded::random(rng, len), size: [rows, cols], strides }
    }

    fn matrix(&self) -> Matrix<'_> {
        Matrix::strided(&self.data, self.size[0], self.size[1], self.strides[0], self.strides[1])
    }

    fn values(&self) -> Vec<f32> {
        let (data, [down, across]) = (&*self.data, self.strides);
        (0..self.size[0]).flat_map(|i| (0..self.size[1]).map(move |j| data[i * down + j * across])).collect()
    }
}

fn check_product(rng: &mut Rng, m: usize, k: usize, n: usize) {
    let (left_order, right_order, form) = (rng.u8(..4) > 0, rng.bool(), rng.u8(..3));
    let (left, right) = (Operand::random(rng, m, k, left_order), Operand::random(rng, k, n, right_order));
    let (mut out, terms, pool) = (Operand::random(rng, m, n, true), Terms::random(rng, m, n), any_pool(rng));
    let (before, stride) = (out.data.to_vec(), out.strides[0]);
    let packed = PackedMatrix::new(pool, right.matrix()).unwrap();
    let mut scratch = Guarded::random(rng, Weights::packed_len(k, n));
    let weights = match form {
        0 => right.matrix().into(),
        1 => Weights::from(&packed),
        _ => Weights::pack_into(&mut scratch, right.matrix()),
    };
    matmul(pool, left.matrix(), weights, MatrixMut::strided(&mut out.data, m, n, stride), &terms.epilogue());

    let case = format!("{m}x{k}x{n} in form {form}, strides {:?} and {:?}", left.strides, right.strides);
    let (a, b) = (left.values(), right.values());
    for (at, (&got, &before)) in out.data.iter().zip(&before).enumerate() {
        let (i, j) = (at / stride, at % stride);
        if j >= n {
            assert_eq!(got, before, "{case}: a gap was written");
            continue;
        }
        let mut sum = Sum::default();
        (0..k).for_each(|p| sum.add(a[i * k + p], b[p * n + j]));
        terms.check(&case, i * n + j, sum, before, got);
    }
    let mut unpacked = Guarded::random(rng, k * n);
    packed.unpack(&mut unpacked);
    assert_eq!(*unpacked, b, "{case}: packing lost something");
}

#[test]
fn small_products_match_float64() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..600 {
        let (m, k) = (rng.usize(0..20), pick(rng, &[0, 1, 2, 7, 16, 33, 70]));
        let n = if rng.bool() { rng.usize(0..18) } else { rng.usize(18..150) };
        check_product(rng, m, k, n);
    }
}

#[test]
fn products_of_many_blocks_match_float64() {
    let rng = &mut Rng::with_seed(2);
    for (m, k, n) in [(500, 20, 70), (13, 1400, 81), (250, 700, 3), (1, 900, 600), (3, 1300, 64), (245, 40, 130)] {
        for _ in 0..5 {
            check_product(rng, m, k, n);
        }
    }
}

#[test]
fn threads_may_share_out_the_terms_of_large_weights() {
    let (rng, [m, k, n]) = (&mut Rng::with_seed(4), [14, 701, 147]);
    let [left, right, mut out] = [m * k, k * n, m * n].map(|len| Guarded::random(rng, len));
    let (a, b) = (Matrix::new(&left, m, k), Matrix::new(&right, k, n));
    matmul(Pool::new(0), a, b, MatrixMut::new(&mut out, m, n), &Epilogue::default());
    for (at, &got) in out.iter().enumerate() {
        let mut sum = Sum::default();
        (0..k).for_each(|p| sum.add(left[at / n * k + p], right[p * n + at % n]));
        Terms::none(m, n).check("shared terms", at, sum, 0.0, got);
    }
}

#[test]
fn a_row_gives_the_same_bits_in_any_batch() {
    let rng = &mut Rng::with_seed(3);
    let (m, k, n) = (61, 700, 90);
    let (left, right) = (Guarded::random(rng, m * k), Guarded::random(rng, k * n));
    let packed = PackedMatrix::new(Pool::SERIAL, Matrix::new(&right, k, n)).unwrap();
    let product = |pool, rows| {
        let mut out = vec![0.0; rows * n];
        matmul(pool, Matrix::new(&left, rows, k), &packed, MatrixMut::new(&mut out, rows, n), &Epilogue::default());
        out
    };
    assert_eq!(product(Pool::SERIAL, 1), product(Pool::new(0), m)[..n]);
}

#[test]
fn relu_keeps_a_nan() {
    let mut out = [0.0];
    let epilogue = Epilogue { activation: Some(Activation::Relu), ..Epilogue::default() };
    matmul(
        Pool::SERIAL,
        Matrix::new(&[f32::NAN], 1, 1),
        Matrix::new(&[1.0], 1, 1),
        MatrixMut::new(&mut out, 1, 1),
        &epilogue,
    );
    assert!(out[0].is_nan());
}

#[test]
fn packing_too_much_is_an_error() {
    let repeated = Matrix::strided(&[1.0], 1 << 30, 1 << 28, 0, 0);
    assert!(PackedMatrix::new(Pool::SERIAL, repeated).is_err());
}
