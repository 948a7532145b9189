//! A traced run's steps, as the `StepStats` message.

use std::time::{SystemTime, UNIX_EPOCH};

use tenrill_graph::DeviceName;
use tenrill_proto::{DeviceStepStats, NodeExecStats, NodeOutput, StepStats, TensorDescription, TensorShapeProto};
use tenrill_runtime::StepRecord;

pub fn step_stats(began: SystemTime, steps: Vec<StepRecord>, devices: &[DeviceName]) -> StepStats {
    let stats = |device: &DeviceName| DeviceStepStats { device: device.to_string(), ..Default::default() };
    let mut dev_stats: Vec<_> = devices.iter().map(stats).collect();
    steps.into_iter().for_each(|step| dev_stats[step.device].node_stats.push(node_stats(began, step)));
    StepStats { dev_stats }
}

fn node_stats(began: SystemTime, step: StepRecord) -> NodeExecStats {
    let start = (began + step.start).duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
    let elapsed = step.elapsed.as_nanos() as i64;
    let output = step.outputs.iter().zip(0..).map(|((dtype, shape), slot)| {
        let (dtype, shape) = (dtype.code(), Some(TensorShapeProto::from_shape(shape)));
        NodeOutput { slot, tensor_description: Some(TensorDescription { dtype, shape, ..Default::default() }) }
    });
    NodeExecStats {
        // Timeline tools find the op by parsing this form.
        timeline_label: format!("{} = {}()", step.name, step.op),
        output: output.collect(),
        node_name: step.name,
        scheduled_micros: start / 1000,
        scheduled_nanos: start,
        all_start_micros: start / 1000,
        all_start_nanos: start,
        op_end_rel_micros: elapsed / 1000,
        op_end_rel_nanos: elapsed,
        all_end_rel_micros: elapsed / 1000,
        all_end_rel_nanos: elapsed,
        ..Default::default()
    }
}
