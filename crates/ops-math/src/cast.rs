//! Conversion between dtypes.

use half::slice::HalfFloatSliceExt;
use num_traits::AsPrimitive;
use tenrill_graph::Standalone;
use tenrill_graph::prelude::*;

use crate::loops::Map;

pub const OPS: &[OpType] =
    &[op!("Cast", "(x: SrcT) -> (y: DstT) where SrcT: type; DstT: type; Truncate: bool = false", |node| Cast {
        from: node.get("SrcT")?,
        to: node.get("DstT")?,
        truncate: node.get("Truncate")?,
    })
    .gradient(|b| {
        let is_continuous = |dtype: DType| dtype.is_float() || dtype.is_complex();
        let (from, to) = (b.input(0).dtype(), b.output(0).dtype());
        gradients![b => (is_continuous(from) && is_continuous(to)).then(|| b.grad()?.cast(from))]
    })];

pub struct Cast {
    pub from: DType,
    pub to: DType,
    /// Whether a float that is narrowed loses its low bits instead of being rounded.
    pub truncate: bool,
}

impl Op for Cast {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let elements = inputs[0].elements().filter(|_| matches!(self.to, DType::I32 | DType::I64));
        Ok(facts![match elements {
            Some(elements) => Fact::of_elements(inputs[0].shape.clone(), elements.into_iter().map(if_int32).collect()),
            None => inputs[0].like(),
        }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let mut input = inputs.take(0);
        if self.truncate {
            drop_low_bits(&mut input, self.to)?;
        }
        Ok(outputs![cast(input, self.to, host.pool())?])
    }

    fn only_reshapes(&self, _: &[&Fact]) -> bool {
        self.from == self.to
    }
}

/// Facts carry no dtype, so they keep only the results of arithmetic that cannot have wrapped around.
pub(crate) fn if_int32(element: Dim) -> Dim {
    if element.value().is_none_or(|value| i32::try_from(value).is_ok()) { element } else { Dim::UNKNOWN }
}

/// The dtype in which arithmetic on `dtype` is done. Integer results that overflow still wrap as they should.
pub(crate) fn computing_dtype(dtype: DType) -> DType {
    match unquantized(dtype) {
        DType::F16 | DType::BF16 => DType::F32,
        DType::I8 | DType::I16 | DType::U8 | DType::U16 => DType::I32,
        DType::U32 => DType::I64,
        other => other,
    }
}

/// Runs `op` with its first `count` inputs converted to `wide`. A result of that dtype is converted back.
#[cold]
pub(crate) fn run_in(wide: DType, count: usize, op: &dyn Op, inputs: &mut Inputs, pool: Pool) -> Result<Outputs> {
    let dtype = inputs[0].dtype();
    let convert =
        |(index, input): (usize, &Tensor)| cast(input.clone(), if index < count { wide } else { input.dtype() }, pool);
    let converted = inputs.iter().enumerate().map(convert).collect::<Result<Vec<_>>>()?;
    let result = op.evaluate(converted, &Standalone(pool))?.remove(0);
    Ok(outputs![if result.dtype() == wide { cast(result, dtype, pool)? } else { result }])
}

fn unquantized(dtype: DType) -> DType {
    match dtype {
        DType::QI8 => DType::I8,
        DType::QU8 => DType::U8,
        DType::QI16 => DType::I16,
        DType::QU16 => DType::U16,
        DType::QI32 => DType::I32,
        other => other,
    }
}

/// Converts a tensor as the `Cast` op does. The rarer pairs of dtypes go by way of a third.
pub fn cast(input: Tensor, to: DType, pool: Pool) -> Result<Tensor> {
    use DType as D;
    let from = input.dtype();
    if from == to {
        return Ok(input);
    }
    let convertible =
        |dtype: DType| dtype.is_float() || dtype.is_complex() || unquantized(dtype).is_integer() || dtype == D::Bool;
    ensure!(convertible(from) && convertible(to), Unimplemented, "cannot cast {from} to {to}");
    let map = Map::new(&input, pool);
    let nearer = match (from, to) {
        _ if unquantized(from) != from => input.bitcast(unquantized(from), input.shape()),
        _ if unquantized(to) != to => cast(input.clone(), unquantized(to), pool)?.bitcast(to, input.shape()),

        (D::Complex64, D::Complex128) => map.each(|z: Complex32| Complex64::new(z.re.into(), z.im.into())),
        (D::Complex128, D::Complex64) => map.each(|z: Complex64| Complex32::new(z.re as f32, z.im as f32)),
        (D::Complex64, _) => map.each(|z: Complex32| z.re),
        (D::Complex128, _) => map.each(|z: Complex64| z.re),
        (D::F16, _) => map.slices(&<[f16]>::convert_to_f32_slice),
        (D::BF16, _) => map.slices(&<[bf16]>::convert_to_f32_slice),
        (D::Bool, D::F32) => map.each(|x: Bool| f32::from(x.get())),
        (D::Bool, _) => map.each(|x: Bool| i32::from(x.get())),
        (D::U8, D::F32) => map.each::<u8, _>(f32::from),
        (D::I8 | D::I16 | D::U8 | D::U16, _) => {
            for_dtype!(from, T in [i8, i16, u8, u16] => map.each::<T, _>(i32::from))
        }
        (D::U32, _) => map.each::<u32, _>(i64::from),

        (D::F32, D::F16) => map.slices(&|input, out: &mut [f16]| out.convert_from_f32_slice(input)),
        (D::F32, D::BF16) => map.slices(&|input, out: &mut [bf16]| out.convert_from_f32_slice(input)),
        (D::F32, D::Complex64) => map.each::<f32, _>(Complex32::from),
        (D::F64, D::Complex128) => map.each::<f64, _>(Complex64::from),
        (_, D::F16 | D::BF16 | D::Complex64) => cast(input.clone(), D::F32, pool),
        (_, D::Complex128) => cast(input.clone(), D::F64, pool),
        (_, D::Bool) => {
            for_dtype!(from, T in [f32, f64, i32, i64, u64] => map.each(|x: T| Bool::from(x != T::default())))
        }
        (D::F32 | D::F64, _) if to.is_integer() => for_dtype!(from, T in [f32, f64] => float_to_integer::<T>(map, to)),
        _ => for_dtype!(from, T in [f32, f64, i32, i64, u64] => {
            for_dtype!(to, U in [f32, f64, i32, i64, u8, i8, i16, u16, u32, u64] => map.each::<T, U>(AsPrimitive::as_))
        }),
    };
    cast(nearer?, to, pool)
}

/// A value out of range gives what TensorFlow gives on x86: the lowest int32 or int64, cut down to the dtype.
fn float_to_integer<T: Element + AsPrimitive<f64>>(map: Map, to: DType) -> Result<Tensor> {
    let wide = |x: f64| if x.abs() < -(i64::MIN as f64) { x as i64 } else { i64::MIN };
    match to {
        DType::U64 => map.each(|x: T| if x.as_() > 0.0 { x.as_() as u64 } else { wide(x.as_()) as u64 }),
        DType::I64 | DType::U32 => map.each(|x: T| wide(x.as_())),
        _ => map.each(|x: T| if x.as_().abs() < -f64::from(i32::MIN) { x.as_() as i32 } else { i32::MIN }),
    }
}

/// Clears the bits of precision that `to` lacks, so that converting to it does not round.
fn drop_low_bits(tensor: &mut Tensor, to: DType) -> Result<()> {
    let kept = match to {
        DType::F32 | DType::Complex64 => f32::MANTISSA_DIGITS,
        DType::F16 => f16::MANTISSA_DIGITS,
        DType::BF16 => bf16::MANTISSA_DIGITS,
        _ => return Ok(()),
    };
    macro_rules! clear {
        ($float:ty) => {
            for x in bytemuck::cast_slice_mut::<u8, $float>(tensor.bytes_mut()?).iter_mut().filter(|x| !x.is_nan()) {
                *x = <$float>::from_bits(x.to_bits() & !0 << (<$float>::MANTISSA_DIGITS - kept));
            }
        };
    }
    match tensor.dtype() {
        _ if tensor.is_empty() => {}
        DType::F32 | DType::Complex64 => clear!(f32),
        DType::F64 | DType::Complex128 => clear!(f64),
        _ => {}
    }
    Ok(())
}
