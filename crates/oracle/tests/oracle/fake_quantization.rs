use tenrill_oracle::prelude::*;

#[test]
fn nudged_ranges() {
    let x = f32s(&[40, 3]);
    for (bits, narrow) in [(8, false), (3, true), (16, false)] {
        let scheme = |op: &str| case(op).attr("num_bits", bits).attr("narrow_range", narrow);
        let both = |op: &str| [scheme(op).input(&x), scheme(&format!("{op}Gradient")).input(&x).input(&x)];
        for [min, max] in [[-1.1f32, 1.3], [0.2, 1.0], [-1.5, -0.5]] {
            for case in both("FakeQuantWithMinMaxArgs") {
                case.attr("min", min).attr("max", max).exact().check();
            }
            for case in both("FakeQuantWithMinMaxVars") {
                case.input(min).input(max).check();
            }
        }
        for case in both("FakeQuantWithMinMaxVars") {
            case.input(0f32).input(0f32).check();
        }
        for case in both("FakeQuantWithMinMaxVarsPerChannel") {
            case.input([-1f32, 0.0, -0.3]).input([1.5f32, 0.0, 0.1]).check();
        }
    }
    let ties: Vec<_> = (-300..300).map(|half_steps| half_steps as f32 * 6.0 / 255.0).collect();
    case("FakeQuantWithMinMaxArgs").input(&ties[..]).exact().check();
    case("FakeQuantWithMinMaxVars").input(ties).input(-6f32).input(6f32).exact().check();
    case("FakeQuantWithMinMaxArgs").input([f32::INFINITY, f32::NEG_INFINITY]).check();
    case("FakeQuantWithMinMaxArgs").input(f32s(&[0])).check();
    let wide = case("FakeQuantWithMinMaxVarsPerChannel").input(f32s(&[3000, 37]));
    wide.input(f32s(&[37]).range(-2, 0)).input(f32s(&[37]).range(0, 2)).exact().check();

    case("FakeQuantWithMinMaxArgs").input(&x).attr("min", 7f32).fails();
    case("FakeQuantWithMinMaxArgs").input(&x).attr("num_bits", 17).fails();
    case("FakeQuantWithMinMaxVars").input(&x).input([0f32]).input(1f32).fails();
    case("FakeQuantWithMinMaxVarsPerChannel").input(&x).input([0f32]).input([1f32]).fails();
    case("FakeQuantWithMinMaxArgsGradient").input(f32s(&[2])).input(&x).fails();
}

#[test]
fn symmetric_ranges() {
    let x = f32s(&[4, 3, 5]);
    let whole = |op| case(op).input(&x).input(-1.2f32).input(0.9f32);
    let along = |op, axis: i32, len| {
        case(op).input(&x).input(f32s(&[len]).range(-2, 0)).input(f32s(&[len]).range(0, 2)).attr("axis", axis)
    };
    for (given, signed, narrow) in
        [(true, true, false), (true, false, false), (false, true, true), (false, false, true)]
    {
        let check = |case: Case| {
            case.attr("range_given", given).attr("signed_input", signed).attr("narrow_range", narrow).check();
        };
        check(whole("QuantizeAndDequantizeV2").sweep_over("T", &[F32, F64]));
        check(whole("QuantizeAndDequantizeV3").input(4));
        check(along("QuantizeAndDequantizeV3", 1, 3).input(5));
        check(along("QuantizeAndDequantizeV3", 2, 5).input(8));
    }
    along("QuantizeAndDequantizeV4", 1, 3).attr("num_bits", 5).check();
    // TensorFlow takes a range for each channel only in the third version.
    let expected = along("QuantizeAndDequantizeV3", 1, 3).input(8).reference();
    along("QuantizeAndDequantizeV4", 1, 3).attr("range_given", true).expect(expected);
    for mode in ["HALF_UP", "HALF_TO_EVEN"] {
        let ties = case("QuantizeAndDequantizeV2").input([-2.5f32, -1.5, 0.5, 1.5, 2.5]).input(-128f32).input(127f32);
        ties.attr("range_given", true).attr("round_mode", mode).sweep("T").check();
    }
    case("QuantizeAndDequantizeV4").input(filled(&[3], 0.0)).input(0f32).input(0f32).check();
    case("QuantizeAndDequantizeV4").input(f32s(&[0])).input(0f32).input(0f32).check();
    let mask = || case("QuantizeAndDequantizeV4Grad").input(&x).input(&x);
    mask().input(-1f32).input(0.5f32).sweep("T").check();
    mask().input([-1f32, 0.0, -0.2]).input([0.5f32, 1.0, 3.0]).attr("axis", 1).check();

    mask().input([-1f32]).input([0.5f32]).attr("axis", 1).fails();
    whole("QuantizeAndDequantizeV3").input(0).fails();
    along("QuantizeAndDequantizeV4", 3, 5).fails();
    along("QuantizeAndDequantizeV4", 1, 5).attr("range_given", true).fails();
    case("QuantizeAndDequantizeV2").input(&x).input(1f32).input(0f32).attr("range_given", true).fails();
}
