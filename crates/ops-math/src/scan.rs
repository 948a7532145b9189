//! Running sums and products.

use tenrill_graph::prelude::*;
use tenrill_kernels::reduce::{Along, Monoid, Scan, scan};

use crate::cast::run_in;

const SCAN: &str = "(x: T, axis: Tidx) -> (out: T) where exclusive: bool = false; reverse: bool = false; \
                    T: {floats, integers, complex, quantized}; Tidx: {indices} = int32";

pub const OPS: &[OpType] = &[
    op!("Cumsum", SCAN, |node| Cumulative::new(false, node)?).gradient(|b| gradients![b => sum_backwards(b, b.grad())]),
    op!("Cumprod", SCAN, |node| Cumulative::new(true, node)?).gradient(product_gradient),
];

fn sum_backwards(b: &Backward, terms: Result<Array>) -> Result<Array> {
    b.call("Cumsum").input(terms).input(b.input(1)).attr("reverse", !b.get::<bool>("reverse")?).output()
}

/// Each product is divided by the factor in question. For the first zero, the products are made again without it.
fn product_gradient(b: &Backward) -> Result<Gradients> {
    let (x, axis, gradient) = (b.input(0), b.input(1), b.grad()?);
    let is_zero = x.eq(0)?;
    let zeros_so_far =
        b.call("Cumsum").input(is_zero.cast(DType::I32)).input(axis).attr("exclusive", false).output()?;
    let is_first_zero = (&is_zero & zeros_so_far.eq(1))?;
    let without_it = b.call("Cumprod").input(is_first_zero.select(1, x)).input(axis).output()?;
    let elsewhere = sum_backwards(b, &gradient * b.output(0).conj())? / is_zero.select(1, x.conj());
    gradients![b => is_first_zero.select(sum_backwards(b, &gradient * without_it.conj()), elsewhere)]
}

struct Cumulative {
    multiplies: bool,
    order: Scan,
}

impl Cumulative {
    fn new(multiplies: bool, node: &Setup) -> Result<Self> {
        Ok(Self { multiplies, order: Scan { exclusive: node.get("exclusive")?, reverse: node.get("reverse")? } })
    }
}

/// The axis that a scalar input names.
pub(crate) fn scalar_axis(axis: &Tensor, rank: usize) -> Result<usize> {
    ensure!(axis.rank() == 0, "the axis must be a scalar, but has shape {:?}", axis.shape());
    resolve_axis(axis.integer()?, rank)
}

impl Op for Cumulative {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (dtype, pool) = (inputs[0].dtype(), host.pool());
        let along = Along::axis(inputs[0].shape(), scalar_axis(&inputs[1], inputs[0].rank())?);
        // A running sum cannot be a tree, so it keeps its accuracy by running in the widest type of its kind.
        let wide = match dtype {
            _ if dtype.is_float() => DType::F64,
            _ if dtype.is_complex() => DType::Complex128,
            _ => DType::I64,
        };
        if dtype != wide {
            return run_in(wide, 1, self, inputs, pool);
        }
        let mut values = inputs.take(0);
        macro_rules! scan_with {
            ($identity:expr, $combine:expr) => {
                scan(pool, Monoid($identity, $combine), self.order, along, values.values_mut()?)
            };
        }
        match (dtype, self.multiplies) {
            (DType::F64, false) => scan_with!(0.0f64, |x, y| x + y),
            (DType::F64, true) => scan_with!(1.0f64, |x, y| x * y),
            (DType::I64, false) => scan_with!(0, i64::wrapping_add),
            (DType::I64, true) => scan_with!(1, i64::wrapping_mul),
            (_, false) => scan_with!(Complex64::ZERO, |x, y| x + y),
            (_, true) => scan_with!(Complex64::ONE, |x, y| x * y),
        }
        Ok(outputs![values])
    }
}
