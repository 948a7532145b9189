//! Summarizing tensors as text, and printing it.

use tenrill_oracle::prelude::*;

#[test]
fn string_format() {
    let format = |input: Input| case("StringFormat").inputs([input]);
    for shape in [&[][..], &[9], &[3, 2, 7], &[0], &[2, 0]] {
        for summarize in [-1, 0, 1, 3] {
            format(i32s(shape)).attr("summarize", summarize).check();
        }
    }
    let numbers = [1.0, 0.1, 1.0 / 3.0, 1e-5, 123456789.0, 1e6, 1e20, -0.0, f64::NAN, f64::NEG_INFINITY];
    for dtype in [F16, DType::BF16, F32, DType::F64, DType::Complex64] {
        format(values(&[10], &numbers).of(dtype)).attr("summarize", -1).check();
    }
    for dtype in [DType::Bool, DType::I8, U8, I64, DType::U64] {
        format(random(dtype, &[4])).check();
    }
    format(string(b"a\"'\n\t\\\x01\x7f\xc3\xa9")).check();
    case("StringFormat").inputs([i32s(&[]), f32s(&[2])]).attr("template", "a {}{}!").attr("placeholder", "{}").check();
    format(i32s(&[])).attr("template", "ab").attr("placeholder", "").check();
    format(i32s(&[])).attr("template", "%s %s").fails();
}

#[test]
fn print_string() {
    let print = |stream| case("PrintV2").input(string("")).attr("end", "").attr("output_stream", stream);
    for stream in ["stdout", "stderr", "log(info)"] {
        print(stream).check();
    }
    print("elsewhere").fails();
    print("file://printed.txt").expect_code(Code::Unimplemented);
    case("PrintV2").input(strings(&[2], &["a", "b"])).fails();
}

#[test]
fn print_tensors() {
    let print = || case("Print").input(f32s(&[2, 3])).inputs([iota(&[2, 1, 3]), string("a b"), i32s(&[0])]);
    print().attr("message", "printed: ").attr("summarize", 4).check();
    print().attr("first_n", 0).sweep("T").check();
}
