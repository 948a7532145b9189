use tenrill_oracle::prelude::*;

use super::Cases;

pub fn cases(all: &mut Cases) {
    let within = |low: f64, high: f64| f64s(&[2, 3]).range(low, high);
    for op in ["Lgamma", "Digamma", "Erfinv", "Ndtri"] {
        all.add(case(op).input(within(0.2, 0.9)));
    }
    for op in ["BesselI0", "BesselI0e", "BesselI1", "BesselI1e"] {
        all.add(case(op).input(within(-3.0, 3.0)));
    }
    for op in ["Igamma", "Igammac"] {
        all.add(case(op).input(within(0.5, 4.0)).input(f64s(&[3]).range(0.5, 4.0)));
    }
    all.add(case("Polygamma").input(scalar(2.0)).input(within(1.0, 4.0))).by(&[1]);
    all.add(case("Zeta").input(scalar(2.5)).input(within(1.0, 4.0))).by(&[1]);
    all.add(case("Betainc").input(scalar(2.5)).input(within(1.0, 4.0)).input(within(0.1, 0.9))).by(&[2]);
    all.add(case("NextAfter").input(within(0.0, 1.0)).input(scalar(2.0)));
}
