//! Ops that find elements by their values.

use num_traits::Float;
use tenrill_graph::prelude::*;

const CHECK: &str = "(tensor: T) -> (output: T) where T: {floats}; message: string; stateful";

pub const OPS: &[OpType] = &[
    op!("Where", "(input: T) -> (index: int64) where T: {floats, integers, complex, quantized, bool} = bool", |_| {
        Where
    })
    .no_gradient(),
    op!("CheckNumerics", CHECK, |node| CheckNumerics::new(node)?).gradient(checked_gradient),
    op!("CheckNumericsV2", CHECK, |node| CheckNumerics::new(node)?).gradient(checked_gradient),
];

fn checked_gradient(b: &Backward) -> Result<Gradients> {
    let message = format!("in the gradient: {}", String::from_utf8_lossy(b.get("message")?));
    gradients![b => call!("CheckNumerics", b.grad()).attr("message", message)]
}

/// The coordinates of the elements that are not zero.
pub struct Where;

fn coordinates<C: Cell + PartialEq>(input: &Tensor) -> Result<Tensor> {
    let (values, zero, rank) = (input.cells::<C>()?, C::default(), input.rank());
    let count = values.iter().filter(|&value| *value != zero).count();
    let mut output = Tensor::allocate(DType::I64, &[count, rank])?;
    let Some(last) = values.iter().rposition(|value| *value != zero).filter(|_| rank > 0) else { return Ok(output) };
    let slots = output.values_mut::<i64>()?;
    // Flat positions first, without a branch on each value, which an irregular mask would keep mispredicting.
    let mut found = 0;
    for (position, value) in (0..).zip(&values[..=last]) {
        slots[found] = position;
        found += usize::from(*value != zero);
    }
    // From the back, so that no position is overwritten before it is read.
    for index in (0..if rank > 1 { count } else { 0 }).rev() {
        let mut position = slots[index] as usize;
        let tuple = &mut slots[index * rank..][..rank];
        for (coordinate, &len) in tuple[1..].iter_mut().zip(&input.shape()[1..]).rev() {
            (*coordinate, position) = ((position % len) as i64, position / len);
        }
        tuple[0] = position as i64;
    }
    Ok(output)
}

impl Op for Where {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new([Dim::UNKNOWN, inputs[0].rank().map_or(Dim::UNKNOWN, Dim::from)])])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (input, dtype) = (&inputs[0], inputs[0].dtype());
        Ok(outputs![match dtype.size() {
            _ if dtype.is_float() || dtype.is_complex() => {
                for_dtype!(dtype, T in [f32, f64, f16, bf16, Complex32, Complex64] => coordinates::<T>(input))
            }
            1 => coordinates::<u8>(input),
            2 => coordinates::<u16>(input),
            4 => coordinates::<u32>(input),
            _ => coordinates::<u64>(input),
        }?])
    }
}

struct CheckNumerics {
    message: String,
}

impl CheckNumerics {
    fn new(node: &Setup) -> Result<Self> {
        Ok(Self { message: String::from_utf8_lossy(node.get("message")?).into() })
    }
}

impl Op for CheckNumerics {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        fn check<T: Float>(values: &[T], message: &str) -> Result<()> {
            if values.iter().fold(true, |finite, value| finite & value.is_finite()) {
                return Ok(());
            }
            let found =
                match (values.iter().any(|value| value.is_infinite()), values.iter().any(|value| value.is_nan())) {
                    (true, true) => "Inf and NaN",
                    (true, false) => "Inf",
                    (false, _) => "NaN",
                };
            bail!("{message}: the tensor has {found} values")
        }
        for_dtype!(inputs[0].dtype(), T in floats => check(inputs[0].values::<T>()?, &self.message))?;
        Ok(outputs![inputs.take(0)])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
