//! Event files. Each event goes to the file as it is written, so a program that dies loses none.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use tenrill_graph::Handle;
use tenrill_graph::prelude::*;
use tenrill_proto::event::What;
use tenrill_proto::{Bytes, Event, GraphDef, Message};
use tenrill_storage::{RecordWriter, path_from_bytes};

use super::Content;
use crate::scalar_string;

macro_rules! writes {
    ($operands:literal $(, $attrs:literal)?) => {
        concat!("(writer: resource, step: int64, ", $operands, ") -> () where ", $($attrs, "; ",)? "stateful")
    };
}

pub const OPS: &[OpType] = &[
    op!(
        "SummaryWriter",
        "() -> (writer: resource) where shared_name: string = ''; container: string = ''; stateful",
        |node| Handle::new(node, |_| Writer::default())?
    ),
    op!(
        "CreateSummaryFileWriter",
        "(writer: resource, logdir: string, max_queue: int32, flush_millis: int32, filename_suffix: string) -> () \
         where stateful",
        |_| Action::Create
    ),
    op!("FlushSummaryWriter", "(writer: resource) -> () where stateful", |_| Action::Flush),
    op!("CloseSummaryWriter", "(writer: resource) -> () where stateful", |_| Action::Close),
    op!("WriteSummary", writes!("tensor: T, tag: string, summary_metadata: string", "T: type"), |_| {
        Action::Write(Content::Tensor)
    }),
    op!("WriteScalarSummary", writes!("tag: string, value: T", "T: {floats, integers}"), |_| {
        Action::Write(Content::Scalars)
    }),
    op!("WriteHistogramSummary", writes!("tag: string, values: T", "T: {floats, integers, bool} = float32"), |_| {
        Action::Write(Content::Histogram)
    }),
    op!(
        "WriteImageSummary",
        writes!(
            "tag: string, tensor: T, bad_color: uint8",
            "max_images: int >= 1 = 3; T: {uint8, float64, float32, float16} = float32"
        ),
        |node| Action::Write(Content::Images { max: node.get("max_images")?, bad_color: None })
    ),
    op!(
        "WriteAudioSummary",
        writes!("tag: string, tensor: float32, sample_rate: float32", "max_outputs: int >= 1 = 3"),
        |node| Action::Write(Content::Audio { max: node.get("max_outputs")? })
    ),
    op!("WriteRawProtoSummary", writes!("tensor: string"), |_| Action::Write(Content::Joined)),
    op!("WriteGraphSummary", writes!("tensor: string"), |_| Action::WriteGraph),
];

/// The file, between its creation and its closing.
#[derive(Default)]
struct Writer(Mutex<Option<RecordWriter>>);

enum Action {
    Create,
    Write(Content),
    WriteGraph,
    Flush,
    Close,
}

fn seconds_now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

fn event(step: i64, what: What) -> Vec<u8> {
    Event { wall_time: seconds_now(), step, what: Some(what) }.encode_to_vec()
}

fn create(folder: &Tensor, suffix: &Tensor, host: &dyn Host) -> Result<RecordWriter> {
    static FILES_MADE: AtomicU64 = AtomicU64::new(0);
    let (seconds, serial) = (seconds_now() as u64, FILES_MADE.fetch_add(1, Ordering::Relaxed));
    let name = format!("events.out.tfevents.{seconds:010}.tenrill.{}.{serial}", std::process::id());
    let name = [name.as_bytes(), scalar_string("filename_suffix", suffix)?].concat();
    let path = path_from_bytes(scalar_string("logdir", folder)?).join(path_from_bytes(&name));
    let mut file = RecordWriter::create_in(host.files()?, &path)?;
    file.append(&event(0, What::FileVersion("brain.Event:2".into())))?;
    Ok(file)
}

impl Action {
    /// The event to write, if there is one.
    fn event(&self, inputs: &Inputs, pool: Pool) -> Result<Option<Vec<u8>>> {
        let what = match self {
            Self::Write(content) => {
                let mut operands: Vec<_> = inputs.iter().skip(2).collect();
                if matches!(content, Content::Tensor) {
                    operands.swap(0, 1);
                }
                What::Summary(content.summarize(&operands, pool)?)
            }
            Self::WriteGraph => {
                let graph = Bytes::copy_from_slice(scalar_string("the graph", &inputs[2])?);
                GraphDef::decode(graph.clone()).map_err(|why| error!(DataLoss, "the graph is not valid: {why}"))?;
                What::GraphDef(graph)
            }
            _ => return Ok(None),
        };
        Ok(Some(event(*inputs[1].item().context(|| "step")?, what)))
    }
}

impl Op for Action {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let event = self.event(inputs, host.pool())?;
        let mut writer = inputs[0].object::<Writer>()?.0.lock();
        match (self, writer.as_mut()) {
            (Self::Create, None) => *writer = Some(create(&inputs[1], &inputs[4], host)?),
            (_, None) => bail!(NotFound, "the summary writer has no file: run CreateSummaryFileWriter first"),
            (Self::Close, _) => *writer = None,
            (_, Some(file)) => event.iter().try_for_each(|event| file.append(event))?,
        }
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
