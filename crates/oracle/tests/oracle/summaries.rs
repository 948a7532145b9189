use std::path::Path;

use tenrill_oracle::prelude::*;
use tenrill_proto::event::What;
use tenrill_proto::summary::value::Value as Shown;
use tenrill_proto::{Event, Message, Summary, SummaryMetadata};
use tenrill_storage::{Local, RecordReader};

#[test]
fn summaries_as_strings() {
    let scalars = |tags: &[&str]| case("ScalarSummary").input(strings(&[tags.len()], tags)).input(f32s(&[2]));
    let summary = scalars(&["a", "b"]).sweep("T").check().remove(0);
    scalars(&["a"]).fails();
    let histogram = |numbers: Input| case("HistogramSummary").input(string("h")).input(numbers);
    let other = histogram(f32s(&[5, 40])).sweep("T").check().remove(0);
    histogram(f32s(&[0])).check();
    histogram(values(&[3], &[0.0, -1e30, 1e30])).check();
    histogram(values(&[1], &[f64::NAN])).fails();
    case("AudioSummaryV2").input(string("s")).input(f32s(&[4, 9, 2])).input(8000f32).check();
    case("AudioSummaryV2").input(string("s")).input(f32s(&[2, 9])).input(8000f32).attr("max_outputs", 1).check();
    case("TensorSummaryV2").input(string("t")).input(f32s(&[2, 2])).input(string("")).sweep("T").check();
    case("MergeSummary").inputs([summary.clone(), other]).check();
    case("MergeSummary").inputs([summary.clone(), summary]).fails();
    case("MergeSummary").inputs([string("not a summary")]).fails();
}

#[test]
fn an_untagged_summary_names_its_node() {
    let g = graph();
    let x = g.constant(f32s(&[2]));
    let nodes = [0, 1].map(|_| g.apply("TensorSummary", &[x]));
    let decode = |tensor: &Tensor| Summary::decode(&tensor.item::<ByteString>().unwrap()[..]).unwrap();
    let [theirs, ours] = [Library::tensorflow(), Library::tenrill()].map(|library| {
        g.sessions().on([library]).run().fetch_all(nodes).results().iter().map(decode).collect::<Vec<_>>()
    });
    assert_eq!(ours, theirs);
}

/// Replaces each image's file by its pixels.
fn decode_images(summary: &mut Summary) {
    for value in &mut summary.value {
        if let Some(Shown::Image(image)) = &mut value.value {
            let pixels = case("DecodePng").input(string(&image.encoded_image_string)).reference().remove(0);
            image.encoded_image_string = pixels.bytes().unwrap().to_vec().into();
        }
    }
}

#[test]
fn image_summaries_hold_tensorflows_pixels() {
    let summary = |images: Input| case("ImageSummary").input(string("i")).input(images);
    let flawed = summary(values(&[1, 1, 2, 3], &[0.0, 0.3, f64::NAN, 2.0, 1.0, 0.5]));
    let recolored = flawed.clone().attr("bad_color", attr_tensor(vector(&[1u8, 2, 3])));
    for case in [summary(f32s(&[4, 3, 5, 1])), flawed, recolored] {
        let [theirs, ours] = [case.clone().reference(), case.results()].map(|results| {
            let mut summary = Summary::decode(&results[0].item::<ByteString>().unwrap()[..]).unwrap();
            decode_images(&mut summary);
            summary
        });
        assert_eq!(ours, theirs);
    }
    summary(f32s(&[1, 2, 2, 2])).fails();
}

/// The events in a folder's only file, without their times, and with images as their pixels.
fn events(folder: &Path) -> Vec<Event> {
    let [Ok(file)] = &folder.read_dir().unwrap().collect::<Vec<_>>()[..] else { panic!("expected one file") };
    let name = file.file_name().into_string().unwrap();
    assert!(name.starts_with("events.out.tfevents.") && name.ends_with(".v2"), "{name}");
    let comparable = |mut event: Event| {
        assert!(std::mem::take(&mut event.wall_time) > 1e9);
        if let Some(What::Summary(summary)) = &mut event.what {
            decode_images(summary);
        }
        event
    };
    let records = RecordReader::open(&Local, &file.path()).unwrap();
    records.map(|record| comparable(Event::decode(&record.unwrap()[..]).unwrap())).collect()
}

#[test]
fn event_files_hold_what_tensorflows_do() {
    let g = graph();
    let (writer, logdir) = (g.op("SummaryWriter").attr("shared_name", "w").output(), g.placeholder(DType::String));
    let create = g.op("CreateSummaryFileWriter").input(writer).input(logdir).input(10).input(1000).input(string(".v2"));
    let create = create.node();
    let write = |op| g.op(op).input(writer).input(7i64);
    let image =
        |pixels: Input| write("WriteImageSummary").input(string("i")).input(pixels).input(vector(&[255u8, 0, 9, 255]));
    let metadata = SummaryMetadata { display_name: "shown".into(), data_class: 1, ..Default::default() };
    let raw = g.op("ScalarSummary").input(string("raw")).input(2f32).output();
    let writes = [
        write("WriteScalarSummary").input(string("loss")).input(scalar(0.25f64)),
        write("WriteSummary").input(f32s(&[2, 2])).input(string("t")).input(string(metadata.encode_to_vec())),
        write("WriteHistogramSummary").input(string("h")).input(f32s(&[50])),
        image(f32s(&[4, 3, 5, 3])),
        image(values(&[1, 2, 2, 1], &[0.0, 0.3, f64::NAN, 2.0])).attr("max_images", 1),
        image(random(U8, &[1, 2, 2, 4])),
        write("WriteAudioSummary").input(string("a")).input(f32s(&[2, 9])).input(8000f32),
        write("WriteRawProtoSummary").input(raw),
        write("WriteGraphSummary").input(string("")),
        g.op("FlushSummaryWriter").input(writer),
        g.op("CloseSummaryWriter").input(writer),
    ]
    .map(NodeBuilder::node);

    let mut sessions = g.sessions();
    sessions.run().target(writes[0]).fails();
    let [theirs, ours] = [Library::tensorflow(), Library::tenrill()].map(|library| {
        let (folder, mut sessions) = (tempfile::tempdir().unwrap(), g.sessions().on([library]));
        let path = folder.path().join("logs");
        assert!(sessions.run().feed(logdir, string(path.to_str().unwrap())).target(create).results().is_empty());
        writes.iter().for_each(|write| assert!(sessions.run().target(write).results().is_empty()));
        sessions.run().target(writes[0]).expect_code(Code::NotFound);
        events(&path)
    });
    assert_eq!(ours.len(), 10);
    assert_eq!(ours, theirs);
}
