use tenrill_oracle::prelude::*;

const EDGES: [f64; 8] = [0.0, -0.0, 6.0, 7.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

#[test]
fn gradients_of_activations() {
    for op in ["ReluGrad", "Relu6Grad", "LeakyReluGrad", "EluGrad", "SeluGrad", "SoftplusGrad", "SoftsignGrad"] {
        case(op).input(f32s(&[3, 13])).input(f32s(&[3, 13]).range(-3, 9)).sweep("T").tolerance(1e-5).check();
        case(op).input(filled(&[8], 2.0)).input(values(&[8], &EDGES)).check();
        case(op).input(f32s(&[0, 2])).input(f32s(&[0, 2])).check();
        case(op).input(f32s(&[3])).input(f32s(&[2])).fails();
    }
    case("LeakyReluGrad").input(f32s(&[])).input(-1f32).attr("alpha", 3f32).check();
}

#[test]
fn gradients_from_outputs() {
    for op in ["SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad"] {
        case(op).input(f32s(&[2, 17]).range(0.1, 0.9)).input(f32s(&[2, 17])).sweep("T").check();
        case(op).input(values(&[8], &EDGES)).input(filled(&[8], 2.0)).check();
        case(op).input(f32s(&[3])).input(f32s(&[2])).fails();
    }
    case("SqrtGrad").input(filled(&[20], 0.0)).input(filled(&[20], 0.0)).expect([filled(&[20], 0.0)]);
}

#[test]
fn products_that_are_zero_at_zero() {
    for op in ["Xlogy", "Xlog1py", "Xdivy"] {
        case(op).input(f32s(&[3, 1])).input(f32s(&[7]).range(0.5, 3)).sweep("T").check();
        case(op).input(values(&[2, 1], &[0.0, 2.0])).input(values(&[8], &EDGES)).sweep_over("T", &[F32, F64]).check();
    }
}

#[test]
fn approximate_equal() {
    let near = values(&[4], &[1.0, 1.000001, 1.1, f64::NAN]);
    case("ApproximateEqual").input(filled(&[4], 1.0)).input(near).sweep("T").check();
    case("ApproximateEqual").input(f32s(&[30])).input(f32s(&[30])).attr("tolerance", 1f32).check();
    case("ApproximateEqual").input(f32s(&[3])).input(f32s(&[])).fails();
}

#[test]
fn a_chain_of_gradients_is_fused_rightly() {
    let g = graph();
    let [x, y] = [(); 2].map(|()| g.op("Placeholder").attr("dtype", F32).attr("shape", shape(&[5, 9])).output());
    let chain = ["Relu6Grad", "TanhGrad", "Xdivy", "SeluGrad"]
        .iter()
        .fold(x, |value, op| g.op(op).input(value).input(y).output());
    let close = g.op("ApproximateEqual").input(chain).input(x).attr("tolerance", 0.5f32).output();
    g.sessions().run().feed(x, f32s(&[5, 9])).feed(y, f32s(&[5, 9])).fetch(chain).fetch(close).check();
}
