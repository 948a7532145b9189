//! Ops on the bits of integers.

use tenrill_graph::prelude::*;

use crate::loops::{Map, Zip, broadcast_fact, broadcast_shape};

const COMMUTATIVE: &str = "(x: T, y: T) -> (z: T) where T: {integers}; commutative";
const SHIFT: &str = "(x: T, y: T) -> (z: T) where T: {integers}";

pub const OPS: &[OpType] = &[
    op!("BitwiseAnd", COMMUTATIVE, |_| Bits::And).no_gradient(),
    op!("BitwiseOr", COMMUTATIVE, |_| Bits::Or).no_gradient(),
    op!("BitwiseXor", COMMUTATIVE, |_| Bits::Xor).no_gradient(),
    op!("LeftShift", SHIFT, |_| Bits::ShiftLeft).no_gradient(),
    op!("RightShift", SHIFT, |_| Bits::ShiftRight).no_gradient(),
    op!("Invert", "(x: T) -> (y: T) where T: {integers}", |_| Bits::Invert).no_gradient(),
    op!("PopulationCount", "(x: T) -> (y: uint8) where T: {integers}", |_| Bits::Count).no_gradient(),
];

enum Bits {
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Invert,
    Count,
}

impl Op for Bits {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![broadcast_fact(inputs)?])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let shape = broadcast_shape(inputs)?;
        let (map, zip) = (Map::new(&inputs[0], host.pool()), || Zip::new(inputs, &shape, host.pool()));
        Ok(outputs![for_dtype!(inputs[0].dtype(), T in integers => {
            let distance = |bits: T| bits.clamp(0, T::BITS as T - 1);
            match self {
                Self::And => zip().each(|x: T, y| x & y),
                Self::Or => zip().each(|x: T, y| x | y),
                Self::Xor => zip().each(|x: T, y| x ^ y),
                Self::ShiftLeft => zip().each(|x: T, y| x << distance(y)),
                Self::ShiftRight => zip().each(|x: T, y| x >> distance(y)),
                Self::Invert => map.each(|x: T| !x),
                Self::Count => map.each(|x: T| x.count_ones() as u8),
            }
        })?])
    }
}
