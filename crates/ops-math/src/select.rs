//! Ops that choose between values.

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::{self, BinaryFn};

use crate::binary;
use crate::chain::chosen;
use crate::loops::{broadcast_fact, broadcast_shape};

const SELECT: &str = "(condition: bool, t: T, e: T) -> (output: T) where T: type";

pub const OPS: &[OpType] = &[
    op!("Select", SELECT, |_| Select { broadcasts: false }).gradient(|b| {
        let (condition, zeros) = (b.input(0), b.output(0).zeros_like()?);
        gradients![b => (), call!("Select", condition, b.grad(), &zeros), call!("Select", condition, &zeros, b.grad())]
    }),
    op!("SelectV2", SELECT, |_| Select { broadcasts: true }).gradient(|b| chosen(b, b.input(0), 1)),
    op!(
        "ClipByValue",
        "(t: T, clip_value_min: T, clip_value_max: T) -> (output: T) where T: {floats, integers, complex, quantized}",
        |_| ClipByValue
    )
    .gradient(|b| {
        let (below, above) = (b.input(0).lt(b.input(1))?, b.input(0).gt(b.input(2))?);
        gradients![b =>
            (&below | &above)?.select(0, b.grad()),
            b.unbroadcast(1, below.select(b.grad(), 0)),
            b.unbroadcast(2, above.select(b.grad(), 0)),
        ]
    }),
];

pub struct Select {
    /// Otherwise the values have one shape, and the condition has it too, is a scalar, or chooses along the first axis.
    pub broadcasts: bool,
}

impl Op for Select {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![if self.broadcasts {
            broadcast_fact(inputs)?
        } else {
            Fact::new(inputs[1].shape.merge(&inputs[2].shape)?)
        }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (condition, x, y) = (&inputs[0], &inputs[1], &inputs[2]);
        let mut condition_shape = Shape::from_slice(condition.shape());
        let shape = if self.broadcasts {
            broadcast_shape(inputs)?
        } else {
            ensure!(x.shape() == y.shape(), "the values must have one shape, not {:?} and {:?}", x.shape(), y.shape());
            ensure!(
                x.shape().starts_with(condition.shape()) && (condition.rank() <= 1 || condition.rank() == x.rank()),
                "a condition of shape {condition_shape:?} cannot choose between values of shape {:?}",
                x.shape()
            );
            condition_shape.resize(x.rank(), 1);
            Shape::from_slice(x.shape())
        };
        let conditions = condition.values::<Bool>()?;
        if let [only] = conditions
            && let chosen = if only.get() { x } else { y }
            && chosen.shape() == &shape[..]
        {
            return Ok(outputs![chosen.clone()]);
        }
        let mut result = Tensor::allocate(x.dtype(), &shape)?;
        for_cell!(x.dtype(), C => {
            let values = [(x.cells::<C>()?, x.shape()), (y.cells()?, y.shape())];
            elementwise::zip3(host.pool(), &shape, (conditions, &condition_shape), values, result.cells_mut()?, &choose);
        });
        Ok(outputs![result])
    }
}

fn choose<C: Clone>(conditions: &[Bool], xs: &[C], ys: &[C], out: &mut [C]) {
    for (((out, condition), x), y) in out.iter_mut().zip(conditions).zip(xs).zip(ys) {
        // Reading both lets the loop be vectorized.
        let (x, y) = (x.clone(), y.clone());
        *out = if condition.get() { x } else { y };
    }
}

/// `max(min(value, upper), lower)`. Each bound is a scalar or has the value's shape.
pub struct ClipByValue;

impl Op for ClipByValue {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (lower, upper) = (inputs[1].clone(), inputs[2].clone());
        let value = inputs.take(0);
        for bound in [lower.shape(), upper.shape()] {
            ensure!(
                bound.is_empty() || bound == value.shape(),
                "a bound must be a scalar or have shape {:?}, not {bound:?}",
                value.shape()
            );
        }
        let capped = binary(BinaryFn::Minimum, value, upper, host.pool())?;
        Ok(outputs![binary(BinaryFn::Maximum, capped, lower, host.pool())?])
    }
}
