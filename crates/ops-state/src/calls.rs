//! The rarer ways to call a function or choose a path, which need nothing of the compiler.

use tenrill_graph::DeviceName;
use tenrill_graph::prelude::*;
use tenrill_ops_array::identity::{Constant, Identity};
use tenrill_proto::NameAttrList;

use crate::control::{Control, Selector};

pub const OPS: &[OpType] = &[
    op!(
        "For",
        "(start: int32, limit: int32, delta: int32, input: ...T) -> (output: ...T) where T: list(type) >= 0; body: func",
        |node| For(Callee::new(node, "body")?)
    ),
    op!(
        "RemoteCall",
        "(target: string, args: ...Tin) -> (output: ...Tout) where Tin: list(type) >= 1; Tout: list(type) >= 1; \
         f: func; stateful",
        |node| RemoteCall(Callee::new(node, "f")?, node.device.parse()?)
    ),
    // Each request is a batch of its own.
    op!(
        "BatchFunction",
        "(in_tensors: ...Tin, captured_tensors: ...Tcaptured) -> (out_tensors: ...Tout) where f: func; \
         num_batch_threads: int; max_batch_size: int; batch_timeout_micros: int; max_enqueued_batches: int = 10; \
         allowed_batch_sizes: list(int) = []; container: string = ''; shared_name: string = ''; \
         batching_queue: string = ''; low_priority_max_batch_size: int = 0; \
         low_priority_batch_timeout_micros: int = 0; low_priority_allowed_batch_sizes: list(int) = []; \
         low_priority_max_enqueued_batches: int = 0; mixed_priority_policy: \
         {'low_priority_padding_with_max_batch_size', 'low_priority_padding_with_next_allowed_batch_size', \
         'priority_isolation', 'priority_merge'} = 'low_priority_padding_with_max_batch_size'; \
         batch_padding_policy: {'PAD_UP', 'BATCH_DOWN', 'MINIMIZE_TPU_COST_PER_REQUEST'} = 'PAD_UP'; \
         Tin: list(type) >= 1; Tcaptured: list(type) >= 0; Tout: list(type) >= 1; \
         enable_large_batch_splitting: bool = false; enable_priority_aware_batch_scheduler: bool = false; \
         enable_priority_aware_batch_scheduler_resplit: bool = false; \
         per_criticality_batch_timeout_micros: list(int) = []; enable_batching_task_lazy_cancellation: bool = false; \
         num_warmup_batch_threads: int = 0; distributed",
        |node| Control::Call(node.get("f")?)
    ),
    op!("DeviceIndex", "() -> (index: int32) where device_names: list(string); stateful", |node| {
        let (kinds, device): (Vec<&str>, DeviceName) = (node.get("device_names")?, node.device.parse()?);
        let index = kinds.iter().position(|&kind| kind == device.kind.as_deref().unwrap_or("CPU"));
        Constant(Tensor::scalar(index.unwrap_or(kinds.len()) as i32))
    }),
    op!("SyncDevice", "() -> () where stateful", |_| Identity),
    op!("ToBool", "(input: T) -> (output: bool) where T: type", |_| ToBool),
    op!("RefSelect", "(index: int32, inputs: ref N * T) -> (output: ref T) where T: type; N: int >= 1", |_| RefSelect),
];

/// A call that is not inlined, with the dtypes that its caller has promised.
pub struct Callee {
    pub function: NameAttrList,
    pub dtypes: Vec<DType>,
}

impl Callee {
    fn new(node: &Setup, attr: &str) -> Result<Self> {
        Ok(Self { function: node.get(attr)?, dtypes: node.output_types()?.iter().map(|port| port.dtype).collect() })
    }

    fn call(&self, arguments: &[Tensor], host: &dyn Host) -> Result<Outputs> {
        let results = host.call(&self.function, arguments)?;
        let dtypes: SmallVec<[_; 8]> = results.iter().map(Tensor::dtype).collect();
        ensure!(dtypes[..] == self.dtypes, "{} returns {dtypes:?}, not {:?}", self.function.name, self.dtypes);
        Ok(results)
    }
}

impl Op for Callee {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        self.call(&inputs.iter().cloned().collect::<Vec<_>>(), host)
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn calls_functions(&self) -> bool {
        true
    }
}

struct For(Callee);

impl Op for For {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let scalar = |index: usize| inputs[index].dims::<0>().and_then(|_| inputs[index].integer());
        let (mut index, limit, delta) = (scalar(0)?, scalar(1)?, scalar(2)?);
        ensure!(
            index == limit || (limit - index).signum() == delta.signum(),
            "steps of {delta} lead from {index} not to {limit}"
        );
        let mut state: Outputs = (3..inputs.len()).map(|index| inputs.take(index)).collect();
        while (limit - index).signum() * delta > 0 {
            state.insert(0, Tensor::scalar(index as i32));
            (state, index) = (self.0.call(&state, host)?, index + delta);
        }
        Ok(state)
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn calls_functions(&self) -> bool {
        true
    }
}

/// With the device that makes the call.
struct RemoteCall(Callee, DeviceName);

impl Op for RemoteCall {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let target: DeviceName = String::from_utf8_lossy(inputs[0].item::<ByteString>()?).parse()?;
        let is_near = DeviceName { index: None, ..target.clone() }.matches(&self.1);
        ensure!(is_near, Unimplemented, "a function can be called only on a device like {}, not on {target}", self.1);
        self.0.call(&inputs.iter().skip(1).cloned().collect::<Vec<_>>(), host)
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn calls_functions(&self) -> bool {
        true
    }
}

struct ToBool;

impl Op for ToBool {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![Tensor::scalar(Bool::from(Selector::Truth.choose(&inputs[0], 2)? == 1))])
    }
}

struct RefSelect;

impl Op for RefSelect {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        inputs[0].dims::<0>().context(|| "the index")?;
        let (index, count) = (inputs[0].integer()?, inputs.len() - 1);
        ensure!((0..count as i64).contains(&index), "index {index} is outside [0, {count})");
        Ok(outputs![inputs.take(1 + index as usize)])
    }
}
