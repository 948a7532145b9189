use tenrill_oracle::prelude::*;

use super::{Cases, KINDS, REALS};

pub fn cases(all: &mut Cases) {
    functions(all);
    activations(all);
    conversions(all);
}

fn functions(all: &mut Cases) {
    for op in ["Neg", "Square", "Exp", "Expm1", "Sin", "Cos", "Sinh", "Cosh", "Asinh"] {
        all.add(case(op).input(f64s(&[2, 3])).sweep_over("T", KINDS));
    }
    for op in [
        "Reciprocal",
        "Inv",
        "Sqrt",
        "Rsqrt",
        "Log",
        "Log1p",
        "Tan",
        "Asin",
        "Acos",
        "Atan",
        "Atanh",
        "Tanh",
        "Sigmoid",
    ] {
        all.add(case(op).input(f64s(&[5]).range(0.1, 0.9)).sweep_over("T", KINDS));
    }
    all.add(case("Acosh").input(f64s(&[5]).range(1.2, 4)).sweep_over("T", KINDS));
    for op in ["Abs", "Sign", "Erf", "Erfc", "Floor", "Ceil", "Rint", "Round"] {
        all.add(case(op).input(f64s(&[5])).sweep_over("T", REALS));
    }
    for op in ["Abs", "Sign", "Sqrt", "Rsqrt", "Log", "Reciprocal"] {
        all.add(case(op).input(vector(&[0.0, 1.0]))).at_kink();
    }
    all.add(case("Exp").input(f64s(&[0, 3])));
    all.add(case("Tanh").input(f64s(&[])).sweep_over("T", &[F16, BF16]));
    for op in ["SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad", "SigmoidGrad", "TanhGrad"] {
        all.add(case(op).input(f64s(&[5]).range(0.2, 0.9)).input(f64s(&[5])).sweep_over("T", KINDS));
    }
}

fn activations(all: &mut Cases) {
    let kinks = vector(&[-1.0, 0.0, 0.5, 6.0, 7.0]);
    for op in ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"] {
        let (backward, features) = (format!("{op}Grad"), f64s(&[9]).range(-4, 9));
        all.add(case(op).input(&features).sweep_over("T", REALS));
        all.add(case(op).input(&kinks)).at_kink();
        all.add(case(&backward).input(f64s(&[9])).input(features).sweep_over("T", REALS));
        all.add(case(&backward).input(f64s(&[5])).input(&kinks)).at_kink();
    }
    all.add(case("LeakyRelu").input(f64s(&[6])).attr("alpha", 1.5));
    all.add(case("LeakyReluGrad").input(f64s(&[6])).input(f64s(&[6])).attr("alpha", -0.5));
}

fn conversions(all: &mut Cases) {
    use DType::{Complex64, Complex128};
    for (from, to) in
        [(F32, F64), (F64, F32), (F32, F16), (BF16, F32), (F64, Complex128), (Complex128, F64), (Complex64, Complex128)]
    {
        all.add(case("Cast").input(random(from, &[4])).attr("DstT", to));
    }
    for (real, complex) in [(F64, Complex128), (F32, Complex64)] {
        all.add(case("Complex").input(random(real, &[2, 1])).input(random(real, &[3])).attr("Tout", complex));
        all.add(case("Conj").input(random(complex, &[3])));
        for op in ["Real", "Imag", "Angle", "ComplexAbs"] {
            all.add(case(op).input(random(complex, &[4])).attr("Tout", real));
        }
    }
    all.add(case("ComplexAbs").input(values(&[2], &[0.0, -2.0]).of(Complex64))).at_kink();
}
