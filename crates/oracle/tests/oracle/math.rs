use tenrill_oracle::prelude::*;

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;
const SPECIAL: [f64; 12] = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-20, -1e4, INF, -INF, NAN];
const COMPLEX: [DType; 2] = [DType::Complex64, DType::Complex128];

const ARITHMETIC: &[&str] =
    &["Add", "AddV2", "Sub", "Mul", "MulNoNan", "Maximum", "Minimum", "SquaredDifference", "Atan2"];
const DIVISIONS: &[&str] = &["Div", "RealDiv", "DivNoNan", "FloorDiv", "TruncateDiv", "FloorMod", "Mod", "TruncateMod"];
const COMPARISONS: &[&str] = &["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"];
const REDUCTIONS: &[&str] = &["Sum", "Mean", "Prod", "Max", "Min"];

/// Each function, with a range inside its domain.
const FUNCTIONS: &[(f64, f64, &str)] = &[
    (-9.0, 9.0, "Neg Abs Sign Square Floor Ceil Round Rint IsNan IsInf IsFinite Relu Relu6 LeakyRelu Softsign"),
    (-3.0, 3.0, "Exp Expm1 Sin Cos Atan Sinh Cosh Asinh Tanh Sigmoid Erf Erfc Elu Selu Softplus"),
    (-0.9, 0.9, "Tan Asin Acos Atanh Log1p"),
    (1.1, 9.0, "Sqrt Rsqrt Reciprocal Inv Log Acosh"),
];

#[test]
fn functions_of_one_tensor() {
    for &(low, high, ops) in FUNCTIONS {
        for op in ops.split(' ') {
            // TensorFlow's bfloat16 softplus is its argument from 2.85 on, which is several units too low.
            let inexact: &[DType] = if op == "Softplus" { &[BF16] } else { &[] };
            case(op).input(f32s(&[3, 13]).range(low, high)).sweep_except("T", inexact).check();
            // TensorFlow's float64 error functions give NaN for infinity.
            let dtypes: &[DType] = if op.starts_with("Erf") { &[F32] } else { &[F32, F64] };
            case(op).input(values(&[12], &SPECIAL)).sweep_over("T", dtypes).check();
            case(op).input(f32s(&[0, 2])).check();
        }
    }
    case("Erf").input(values(&[2], &[INF, -INF]).of(F64)).expect([vector(&[1.0, -1.0])]);
    case("Softplus").input(filled(&[], 2.875).of(BF16)).exact().expect([filled(&[], 2.9375).of(BF16)]);
    case("Round").input([0.5, 1.5, 2.5, -0.5, -3.5]).exact().check();
    case("LeakyRelu").input(f32s(&[20])).attr("alpha", 1.5).check();
    case("Erfc").input(f32s(&[50]).range(2.0, 9.0)).relative().check();
}

#[test]
fn arithmetic_in_every_dtype() {
    for op in ARITHMETIC.iter().chain(COMPARISONS) {
        case(op).input(f32s(&[2, 1, 19])).input(f32s(&[3, 19])).sweep("T").check();
    }
    for op in DIVISIONS {
        case(op).input(f32s(&[4, 9])).input(values(&[4, 1], &[1.0, 2.0, 4.0, 8.0])).sweep("T").check();
        case(op).input(f32s(&[30])).input(filled(&[], -4.0)).sweep_except("T", &[U8, U16, U32, U64]).check();
    }
    case("Pow").input(f32s(&[4, 9]).range(1, 3)).input(f32s(&[9]).range(0, 4)).sweep("T").check();
    for exponent in [-4.0, -2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0] {
        case("Pow").input(f32s(&[40])).input(filled(&[], exponent)).relative().check();
    }
}

#[test]
fn arithmetic_on_special_values() {
    for op in ARITHMETIC.iter().chain(DIVISIONS).chain(COMPARISONS).chain(&["Pow"]) {
        case(op).input(values(&[12, 1], &SPECIAL)).input(values(&[12], &SPECIAL)).sweep_over("T", &[F32, F64]).check();
    }
}

#[test]
fn integers_wrap_around_and_refuse_what_has_no_answer() {
    case("Mul")
        .input(f32s(&[20]).range(100, 127))
        .input(f32s(&[20]).range(100, 127))
        .sweep_over("T", &[I8, U8, I16])
        .check();
    case("AddV2").input(i32::MAX).input([1, 2]).check();
    case("Pow").input([3i64, 2, -1]).input([70i64, 64, 1 << 40 | 1]).check();
    case("FloorDiv").input([i32::MIN, 7]).input(-1).expect([[i32::MIN, -7]]);
    for op in ["Div", "FloorDiv", "FloorMod", "Mod"] {
        case(op).input([1, 2]).input([1, 0]).fails();
    }
    case("TruncateDiv").input(1).input(0).expect_code(Code::InvalidArgument);
    case("Pow").input([2]).input([-1]).fails();
}

#[test]
fn broadcasting() {
    let pairs: [(&[usize], &[usize]); 7] = [
        (&[], &[]),
        (&[1, 1], &[5]),
        (&[700, 3], &[3]),
        (&[700, 1], &[700, 8]),
        (&[40, 1, 3], &[1, 40, 3]),
        (&[0, 3], &[1]),
        (&[300, 400], &[400]),
    ];
    for (x, y) in pairs {
        case("Sub").input(f32s(x)).input(f32s(y)).sweep_over("T", &[F32, I64]).check();
    }
    assert!(case("Mul").input(f32s(&[2, 3])).input(f32s(&[2])).fails().contains("[2, 3]"));
    case("Mul")
        .input(filled(&[2, 1, 2, 1, 2, 1], 2.0))
        .input(filled(&[1, 2, 1, 2, 1, 2], 3.0))
        .expect([filled(&[2; 6], 6.0)]);
    for op in ["Equal", "NotEqual"] {
        case(op).input([1, 2]).input([1, 2, 3]).attr("incompatible_shape_error", false).check();
        case(op).input([1, 2]).input([1, 2, 3]).fails();
        case(op).input(["a", "b"]).input("a").check();
    }
}

#[test]
fn logic_and_choices() {
    for op in ["LogicalAnd", "LogicalOr"] {
        case(op).input(bools(&[5, 1])).input(bools(&[40])).check();
    }
    case("LogicalNot").input(bools(&[40])).check();
    for condition in [&[][..], &[4], &[4, 9]] {
        case("Select").input(bools(condition)).input(f32s(&[4, 9])).input(f32s(&[4, 9])).sweep("T").check();
    }
    case("Select").input(bools(&[9])).input(f32s(&[4, 9])).input(f32s(&[4, 9])).fails();
    case("Select").input(true).input(f32s(&[4, 9])).input(f32s(&[9])).fails();
    case("SelectV2").input(bools(&[4, 1])).input(f32s(&[9])).input(f32s(&[])).sweep("T").check();
    case("SelectV2").input(true).input(f32s(&[9])).input(f32s(&[4, 9])).check();
    case("SelectV2").input(bools(&[3])).input(f32s(&[9])).input(f32s(&[9])).fails();
    case("ClipByValue")
        .input(f32s(&[30]).range(0, 9))
        .input(filled(&[], 2.0))
        .input(f32s(&[30]).range(3, 6))
        .sweep("T")
        .check();
    case("ClipByValue").input(values(&[12], &SPECIAL)).input(3.0).input(2.0).check();
    case("ClipByValue").input(f32s(&[3])).input([0.0]).input(1.0).fails();
}

#[test]
fn sums_of_many_and_biases() {
    case("AddN").inputs(vec![f32s(&[3, 7]); 3]).sweep("T").tolerance(1e-5).check();
    case("AddN").inputs([f32s(&[2])]).check();
    case("AddN").inputs([f32s(&[2]), f32s(&[1])]).fails();
    case("BiasAdd").input(f32s(&[2, 3, 5])).input(f32s(&[5])).sweep("T").check();
    case("BiasAdd").input(f32s(&[2, 3, 4, 5])).input(f32s(&[3])).attr("data_format", "NCHW").check();
    case("BiasAddV1").input(f32s(&[0, 5])).input(f32s(&[5])).check();
    case("BiasAdd").input(f32s(&[2, 5])).input(f32s(&[1])).fails();
    case("BiasAdd").input(f32s(&[5])).input(f32s(&[5])).fails();
}

#[test]
fn complex_numbers() {
    for (part, whole) in [F32, F64].into_iter().zip(COMPLEX) {
        case("Complex").input(random(part, &[3, 1])).input(random(part, &[5])).attr("Tout", whole).check();
        for op in ["Real", "Imag", "Angle", "ComplexAbs"] {
            case(op).input(random(whole, &[37])).attr("Tout", part).check();
        }
        case("Conj").input(random(whole, &[5])).check();
    }
    case("ComplexAbs").input(f32s(&[9]).range(1e30, 1e31).of(COMPLEX[0])).check();
}

#[test]
fn casts() {
    let dtypes = [F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, DType::Bool, COMPLEX[0], COMPLEX[1]];
    case("Cast")
        .input(values(&[5], &[0.0, 1.0, 0.3, 7.9, 100.0]))
        .sweep_over("SrcT", &dtypes)
        .sweep_over("DstT", &dtypes)
        .exact()
        .check();
    case("Cast").input([-1, 300, -70000, i32::MAX]).sweep_over("DstT", &dtypes).exact().check();
    case("Cast").input([-1.5, 300.7]).sweep_over("DstT", &[U8, I8, I32, U32, I64]).check();
    case("Cast").input(f32s(&[40])).sweep_over("DstT", &[F16, BF16]).attr("Truncate", true).exact().check();
    case("Cast").input(f64s(&[40])).attr("DstT", F32).attr("Truncate", true).exact().check();
    case("Cast").input("1").attr("DstT", F32).fails();
}

#[test]
fn reductions() {
    for op in REDUCTIONS {
        case(op).input(f32s(&[3, 2, 2]).range(1, 3)).input([1]).sweep("T").check();
        for axes in [vec![], vec![0], vec![-1], vec![0, 2], vec![2, 1, 0]] {
            case(op)
                .input(f32s(&[5, 3, 21]).range(0.8, 1.2))
                .input(axes.clone())
                .attr("keep_dims", axes.len() % 2 == 0)
                .check();
        }
        case(op).input(f32s(&[0, 3])).input(0i64).sweep_over("T", &[F32, F16, I8, U16, I32]).check();
        case(op).input(f32s(&[0, 3])).input(1).check();
        case(op).input([1.0, f32::NAN, 2.0]).input(0).expect([f32::NAN]);
        case(op).input(f32s(&[2, 3])).input(2).fails();
        case(op).input(f32s(&[2, 3])).input([1, -1]).fails();
    }
    case("Mean").input([i32::MAX, i32::MAX]).input(0).check();
    for op in ["All", "Any"] {
        case(op).input(bools(&[20, 2, 3])).input([1]).check();
        case(op).input(bools(&[0])).input(0).check();
    }
}

#[test]
fn long_and_low_precision_sums_are_right() {
    case("Mean").input(filled(&[65536], 1.0).of(F16)).input(0).expect([filled(&[], 1.0).of(F16)]);
    case("Sum").input(filled(&[6], 10000.0).of(F16)).input(0).expect([filled(&[], 60000.0).of(F16)]);
    let counts: Vec<f64> = (1..=1000).map(f64::from).collect();
    case("Cumsum").input(filled(&[1000], 1.0).of(BF16)).input(0).expect([values(&[1000], &counts).of(BF16)]);
    let g = graph();
    let ones = g.op("Fill").input([20_000_000, 2]).input(1.0).output();
    let sums = g.op("Sum").input(ones).input(0).output();
    g.sessions().on([Library::tenrill()]).run().fetch(sums).exact().expect([filled(&[2], 2e7)]);
}

#[test]
fn positions_of_extremes() {
    for op in ["ArgMax", "ArgMin"] {
        case(op).input(f32s(&[4, 70])).input(-1).sweep("T").check();
        case(op).input(i32s(&[3, 5, 40])).input(1).sweep("output_type").sweep_over("Tidx", &[I32, I64]).check();
        case(op).input([f32::NAN, 1.0, 2.0, f32::NAN]).input(0).check();
        case(op).input(f32s(&[0, 3])).input(1).check();
        case(op).input(f32s(&[0, 3])).input(0).fails();
        case(op).input(f32s(&[3])).input(1).fails();
    }
}

#[test]
fn running_sums_and_products() {
    for op in ["Cumsum", "Cumprod"] {
        case(op).input(f32s(&[3, 2]).range(1, 3)).input(0).sweep("T").check();
        for (exclusive, reverse) in [(false, true), (true, false), (true, true)] {
            for axis in [1, -1] {
                case(op)
                    .input(f32s(&[2, 5, 70]))
                    .input(axis)
                    .attr("exclusive", exclusive)
                    .attr("reverse", reverse)
                    .check();
            }
        }
        case(op).input(f32s(&[2, 0])).input(1).check();
        case(op).input(f32s(&[2])).input([0]).fails();
    }
}

#[test]
fn softmax() {
    for op in ["Softmax", "LogSoftmax"] {
        case(op).input(f32s(&[2, 3, 5])).sweep("T").check();
        case(op).input(f32s(&[30, 1000]).range(-90, 90)).check();
        case(op).input(values(&[3, 2], &[-INF, 0.0, NAN, 0.0, 1000.0, 1000.0])).check();
        case(op).input(f32s(&[0, 3])).check();
        case(op).input(1.0).expect_code(Code::InvalidArgument);
    }
}
