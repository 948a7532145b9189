//! Making up the inputs that are not given, for timing.

use std::time::Duration;

use fastrand::Rng;
use tenrill::{Bool, DType, Result, Tensor, bf16, f16};
use tenrill_tensor::{ResultExt, error, for_dtype};

use crate::call::{self, Call};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    call: call::Arguments,
    /// The shape of an input to make up, such as images=8,224,224,3 [default: as declared, with 1 for unknown sizes]
    #[arg(long = "shape", value_name = "NAME=SIZES", value_parser = parse_shape)]
    shapes: Vec<(String, Vec<usize>)>,
    /// How long to measure for
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    pub seconds: Duration,
}

fn parse_shape(text: &str) -> Result<(String, Vec<usize>), &'static str> {
    let (name, sizes) = text.split_once('=').ok_or("expected NAME=SIZES, such as images=8,224,224,3")?;
    let sizes =
        sizes.split_terminator(',').map(|size| size.trim().parse().map_err(|_| "the sizes must be whole numbers"));
    Ok((name.into(), sizes.collect::<Result<_, _>>()?))
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds")
}

impl Arguments {
    pub fn load(&self) -> Result<Call> {
        self.call.load()
    }

    /// Gives the call every input that it lacks.
    pub fn complete(&self, call: &mut Call) -> Result<()> {
        self.shapes.iter().try_for_each(|(name, _)| call.signature.input(name).map(drop))?;
        let mut rng = Rng::with_seed(0);
        for spec in &call.signature.inputs {
            let chosen = self.shapes.iter().find(|shape| shape.0 == spec.name).map(|shape| shape.1.clone());
            if call.inputs.iter().any(|input| input.0 == spec.name) || (spec.is_optional && chosen.is_none()) {
                continue;
            }
            let declared = || Some(spec.shape.as_ref()?.iter().map(|size| size.unwrap_or(1)).collect());
            let (dtype, shape) = spec.dtype.zip(chosen.or_else(declared)).ok_or_else(|| {
                error!("input {0} is {spec}, so give --shape {0}=SIZES or --input {0}=FILE", spec.name)
            })?;
            call.inputs
                .push((spec.name.clone(), sample(dtype, &shape, &mut rng).context(|| format!("input {}", spec.name))?));
        }
        Ok(())
    }
}

/// Floats are random. Integers are 1, which is a valid index and length, and is not padding. Strings are empty.
fn sample(dtype: DType, shape: &[usize], rng: &mut Rng) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(dtype, shape)?;
    match dtype {
        DType::F32 => tensor.values_mut()?.fill_with(|| rng.f32()),
        DType::F64 => tensor.values_mut()?.fill_with(|| rng.f64()),
        DType::F16 => tensor.values_mut()?.fill_with(|| f16::from_f32(rng.f32())),
        DType::BF16 => tensor.values_mut()?.fill_with(|| bf16::from_f32(rng.f32())),
        DType::Bool => tensor.values_mut()?.fill(Bool::from(true)),
        _ if dtype.is_integer() => {
            for_dtype!(dtype, T in integers => tensor.values_mut::<T>().map(|values| values.fill(1)))?
        }
        _ => {}
    }
    Ok(tensor)
}
