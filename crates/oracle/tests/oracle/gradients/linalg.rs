use tenrill_oracle::prelude::*;

use super::Cases;
use crate::linalg::dominant;

const WIDE: &[DType] = &[F64, DType::Complex128];

pub fn cases(all: &mut Cases) {
    let square = || dominant().of(F64);
    // The op reads one triangle, and the gradient is that of a symmetric matrix.
    all.add(case("Cholesky").input(square())).at_kink();
    all.add(case("MatrixDeterminant").input(square()));
    all.add(case("LogMatrixDeterminant").input(square()).only(&[1]));
    for adjoint in [false, true] {
        let of_square = |op| case(op).input(square()).attr("adjoint", adjoint);
        all.add(of_square("MatrixInverse").sweep_over("T", WIDE));
        all.add(of_square("MatrixSolve").input(f64s(&[2, 3, 2])).sweep_over("T", WIDE));
        all.add(of_square("MatrixTriangularSolve").input(f64s(&[3, 2])).attr("lower", adjoint));
    }
    for shape in [[4, 2], [2, 4]] {
        all.add(case("MatrixSolveLs").input(f64s(&shape)).input(f64s(&[shape[0], 3])).input(scalar(0.5))).by(&[0, 1]);
        all.add(case("Qr").input(f64s(&shape)));
        all.add(case("Svd").input(f64s(&shape)).attr("compute_uv", false).only(&[0]));
        // The signs of the vectors may differ from TensorFlow's.
        all.add(case("Svd").input(f64s(&shape))).beyond_tensorflow();
    }
    all.add(case("SelfAdjointEigV2").input(square()).attr("compute_v", false).only(&[0]));
    all.add(case("SelfAdjointEigV2").input(square())).beyond_tensorflow();
    // A conjugate pair would have no order.
    let real_roots = values(&[2, 2], &[1.0, 0.5, 2.0, 4.0]).of(F64);
    all.add(case("Eig").input(real_roots).attr("Tout", DType::Complex128).only(&[0]));
    let product = (0..3).fold(case("TridiagonalMatMul"), |case, _| case.input(f64s(&[2, 1, 4])));
    all.add(product.input(f64s(&[2, 4, 3])));
    all.add(case("TridiagonalSolve").input(f64s(&[2, 3, 4])).input(f64s(&[2, 4, 3])));
}
