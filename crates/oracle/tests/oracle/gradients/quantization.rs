use tenrill_oracle::prelude::*;

use super::Cases;

/// Rounding is flat almost everywhere, so all of these gradients are conventions.
pub fn cases(all: &mut Cases) {
    let x = f32s(&[6, 2]);
    let ranged = |op| case(op).input(&x).input(-1f32).input(0.8f32);
    let by_channel = |op| case(op).input(&x).input([-1f32, -0.2]).input([0.8f32, 1.5]);
    let fixed = case("FakeQuantWithMinMaxArgs").input(&x).attr("min", -1f32).attr("max", 0.8f32);
    for case in [fixed, ranged("FakeQuantWithMinMaxVars"), by_channel("FakeQuantWithMinMaxVarsPerChannel")] {
        all.add(case.attr("num_bits", 3)).at_kink().beyond_its_accumulator();
    }
    all.add(ranged("QuantizeAndDequantizeV2")).at_kink();
    all.add(ranged("QuantizeAndDequantizeV3").input(4)).at_kink();
    all.add(ranged("QuantizeAndDequantizeV4").attr("range_given", true)).at_kink().beyond_its_accumulator();
    all.add(by_channel("QuantizeAndDequantizeV4").attr("axis", 1)).at_kink().beyond_its_accumulator();
    let mask = case("QuantizeAndDequantizeV4Grad").input(&x).input(&x).input(-1f32).input(0.8f32);
    all.add(mask.only(&[0])).by(&[0]).beyond_tensorflow();
}
