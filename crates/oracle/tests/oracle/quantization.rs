use DType::{QI8, QI16, QI32, QU8, QU16};
use tenrill_oracle::prelude::*;

#[test]
fn floats_are_quantized_and_restored() {
    for dtype in [QI8, QU8, QI16, QU16] {
        for (mode, narrow) in [("MIN_COMBINED", false), ("MIN_FIRST", false), ("SCALED", false), ("SCALED", true)] {
            let with = |op, input: Input, low: Input, high: Input| {
                case(op)
                    .declare_shapes()
                    .input(input)
                    .input(low)
                    .input(high)
                    .attr("mode", mode)
                    .attr("narrow_range", narrow)
            };
            let mut ranges = vec![(-1, scalar(-0.7f32), scalar(2f32)), (-1, scalar(0f32), scalar(0f32))];
            if mode != "MIN_FIRST" {
                ranges.push((1, vector(&[-1f32, 0.5, -3.0]), vector(&[1f32, 2.0, -1.0])));
            }
            for (axis, low, high) in ranges {
                let quantize = with("QuantizeV2", f32s(&[2, 3, 4]).range(-2, 3), low.clone(), high.clone());
                let integers = quantize.attr("T", dtype).attr("axis", axis).check().remove(0);
                with("Dequantize", integers.into(), low, high).attr("axis", axis).check();
            }
        }
    }
}

#[test]
fn other_forms_and_mistakes() {
    let quantize = |input: Input, low: f32, high: f32| case("QuantizeV2").input(input).input(low).input(high);
    let halves = values(&[4], &[0.5, 1.5, 2.5, -2.5]);
    for rounding in ["HALF_TO_EVEN", "HALF_AWAY_FROM_ZERO"] {
        quantize(halves.clone(), -128.0, 127.0)
            .attr("T", QI8)
            .attr("mode", "SCALED")
            .attr("round_mode", rounding)
            .check();
    }
    quantize(halves.clone(), 0.0, 1.0).attr("T", QI8).attr("round_mode", "HALF_TO_EVEN").fails();
    quantize(halves.clone(), 1.0, 0.0).attr("T", QI8).fails();
    quantize(halves, 0.0, 1.0).attr("T", QI8).attr("axis", 1).fails();
    quantize(f32s(&[0]), 0.0, 1.0).attr("T", QU8).check();

    let dequantize = |plain, dtype| {
        let integers = random(plain, &[9]).to_tensor(1).bitcast(dtype, &[9]).unwrap();
        case("Dequantize").input(integers).input(-1f32)
    };
    dequantize(I32, QI32).input(3f32).check();
    dequantize(U8, QU8).input(3f32).attr("dtype", BF16).check();
    dequantize(U8, QU8).input(f32s(&[2])).fails();
}
