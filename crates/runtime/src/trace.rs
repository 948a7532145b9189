//! What a run did, for those who ask: its steps, and its graph on each device.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use tenrill_compiler::plan::{Action, Step};
use tenrill_compiler::{Plan, Stage};
use tenrill_graph::{DeviceName, Host, Inputs, Op, Operand, Outputs};
use tenrill_proto::{GraphDef, NodeDef};
use tenrill_tensor::{DType, Result, Shape};

/// What one step of a traced run did.
#[derive(Clone, Debug)]
pub struct StepRecord {
    pub name: String,
    pub op: &'static str,
    /// An index among the session's devices.
    pub device: usize,
    /// Since the run began.
    pub start: Duration,
    pub elapsed: Duration,
    pub multiply_adds: usize,
    pub outputs: Vec<(DType, Shape)>,
}

pub(crate) struct Tracer<'a> {
    records: &'a mut Vec<StepRecord>,
    began: Instant,
    pub device: usize,
}

impl<'a> Tracer<'a> {
    pub fn new(records: &'a mut Vec<StepRecord>, device: usize) -> Self {
        Self { records, began: Instant::now(), device }
    }

    #[cold]
    pub fn run(&mut self, step: &Step, op: &dyn Op, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let multiply_adds = op.multiply_adds(inputs);
        let start = self.began.elapsed();
        let outputs = op.run(inputs, host)?;
        self.record(step, start, multiply_adds, &outputs);
        Ok(outputs)
    }

    /// Other steps ran while this one waited, so it takes no time of its own.
    pub fn arrived(&mut self, step: &Step, outputs: &Outputs) {
        self.record(step, self.began.elapsed(), 0, outputs);
    }

    fn record(&mut self, step: &Step, start: Duration, multiply_adds: usize, outputs: &Outputs) {
        self.records.push(StepRecord {
            elapsed: self.began.elapsed() - start,
            name: step.name.to_string(),
            op: step.op_name,
            device: self.device,
            start,
            multiply_adds,
            outputs: outputs.iter().map(|output| (output.dtype(), output.shape().into())).collect(),
        });
    }
}

/// The compiled steps of each device, with the edges between them. The nodes have no attrs, and cannot be run.
pub(crate) fn partition_graphs(stages: &[Stage<Plan>], devices: &[DeviceName]) -> Vec<GraphDef> {
    let (mut graphs, mut name_counts) = (BTreeMap::<_, GraphDef>::new(), HashMap::new());
    for Stage { work: plan, device, .. } in stages {
        let mut sources: Vec<Option<String>> = vec![None; plan.slot_count];
        for step in plan.steps.iter().filter(|step| !matches!(step.action, Action::Return)) {
            let count = name_counts.entry(&step.name).and_modify(|count| *count += 1).or_insert(0);
            let name = if *count == 0 { step.name.to_string() } else { format!("{}/_{count}", step.name) };
            let input = step.operands.iter().filter_map(|operand| match *operand {
                Operand::Shared(slot) | Operand::Last(slot) => sources[slot as usize].clone(),
                Operand::Constant(_) => None,
            });
            let input = input.collect();
            for (index, slot) in step.outputs.iter().enumerate() {
                slot.inspect(|&slot| sources[slot as usize] = Some(format!("{name}:{index}")));
            }
            let (op, graph) = (step.op_name.into(), graphs.entry(device).or_default());
            graph.node.push(NodeDef { name, op, input, device: devices[*device].to_string(), ..Default::default() });
        }
    }
    graphs.into_values().collect()
}
