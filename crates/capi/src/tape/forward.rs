//! `Tenrill_Accumulator`.

use std::sync::Arc;

use tenrill_autodiff::Accumulator;
use tenrill_eager::{Context, Handle};
use tenrill_tensor::{ResultExt, error};

use super::{recorded, start, stop};
use crate::boundary::{guard, required};
use crate::eager::{Lent, Shared};
use crate::status::Status;

#[unsafe(no_mangle)]
extern "C" fn Tenrill_NewAccumulator() -> Shared<Accumulator> {
    Arc::new(Accumulator::new()).into()
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_DeleteAccumulator(_: Option<Shared<Accumulator>>) {}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_AccumulatorStart(accumulator: Option<Lent<Accumulator>>, status: Option<&mut Status>) {
    guard(status, || start(&required(accumulator)?).context(|| "the accumulator"));
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_AccumulatorStop(accumulator: Option<&Accumulator>, status: Option<&mut Status>) {
    guard(status, || stop(required(accumulator)?).context(|| "the accumulator"));
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_AccumulatorWatch(
    accumulator: Option<&Accumulator>,
    context: Option<&Context>,
    primal: Option<Lent<Handle>>,
    tangent: Option<Lent<Handle>>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let (primal, tangent) = (required(primal)?.share().into_array(), required(tangent)?.share().into_array());
        recorded(required(context)?.shared()?, || required(accumulator)?.watch(primal, &tangent))
    });
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_AccumulatorTangent(
    accumulator: Option<&Accumulator>,
    primal: Option<Lent<Handle>>,
    status: Option<&mut Status>,
) -> Option<Lent<Handle>> {
    guard(status, || {
        let tangent = required(accumulator)?.tangent(required(primal)?.share().into_array())?;
        let handle = tangent.map(|tangent| tangent.into_content().map_err(|_| error!("the tangent is traced")));
        Ok(handle.transpose()?.as_ref().map(Lent::of))
    })?
}
