//! Running sums and products, and running sums of numbers that are given as logarithms.

use tenrill_graph::prelude::*;
use tenrill_kernels::reduce::{Along, Monoid, Scan, scan};

use crate::cast::run_in;

const SCAN: &str = "(x: T, axis: Tidx) -> (out: T) where exclusive: bool = false; reverse: bool = false; \
                    T: {floats, integers, complex, quantized}; Tidx: {indices} = int32";

pub const OPS: &[OpType] = &[
    op!("Cumsum", SCAN, |node| Cumulative::new(Step::Add, node)?)
        .gradient(|b| gradients![b => sum_backwards(b, b.grad())]),
    op!("Cumprod", SCAN, |node| Cumulative::new(Step::Multiply, node)?).gradient(product_gradient),
    op!(
        "CumulativeLogsumexp",
        "(x: T, axis: Tidx) -> (out: T) \
         where exclusive: bool = false; reverse: bool = false; T: {floats}; Tidx: {indices} = int32",
        |node| Cumulative::new(Step::AddLogarithms, node)?
    )
    .gradient(logarithms_gradient),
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

/// Sums `gradient * exp(x - output)` backwards, as logarithms so that nothing overflows.
///
/// Only positive terms have those, so the gradient is the difference of two that are. Split like this and not by sign,
/// it stays linear at zero, which forward mode needs.
fn logarithms_gradient(b: &Backward) -> Result<Gradients> {
    const TINY: f64 = 1e-30;
    let [x, output, gradient] = [b.input(0), b.output(0), &b.grad()?].map(|array| array.cast(DType::F64));
    let (x, output, gradient) = (x?, output?, gradient?);
    let output = output.eq(f64::NEG_INFINITY)?.select(0, &output)?;
    let spread = |terms: &Array| {
        let sums = b.call("CumulativeLogsumexp").input(terms.log() - &output).input(b.input(1));
        (&x + sums.attr("reverse", !b.get::<bool>("reverse")?))?.exp()
    };
    let offset = ((gradient.abs()? * 2)? + TINY)?.stop_gradient()?;
    gradients![b => (spread(&(&gradient + &offset)?)? - spread(&offset))?.cast(b.input(0).dtype())]
}

fn add_logarithms(x: f64, y: f64) -> f64 {
    let (low, high) = if x < y { (x, y) } else { (y, x) };
    if low == high { high + std::f64::consts::LN_2 } else { high + (low - high).exp().ln_1p() }
}

#[derive(Clone, Copy)]
enum Step {
    Add,
    Multiply,
    AddLogarithms,
}

struct Cumulative {
    step: Step,
    order: Scan,
}

impl Cumulative {
    fn new(step: Step, node: &Setup) -> Result<Self> {
        Ok(Self { step, order: Scan { exclusive: node.get("exclusive")?, reverse: node.get("reverse")? } })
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
        match (dtype, self.step) {
            (_, Step::AddLogarithms) => scan_with!(f64::NEG_INFINITY, add_logarithms),
            (DType::F64, Step::Add) => scan_with!(0.0f64, |x, y| x + y),
            (DType::F64, Step::Multiply) => scan_with!(1.0f64, |x, y| x * y),
            (DType::I64, Step::Add) => scan_with!(0, i64::wrapping_add),
            (DType::I64, Step::Multiply) => scan_with!(1, i64::wrapping_mul),
            (_, Step::Add) => scan_with!(Complex64::ZERO, |x, y| x + y),
            (_, Step::Multiply) => scan_with!(Complex64::ONE, |x, y| x * y),
        }
        Ok(outputs![values])
    }
}
