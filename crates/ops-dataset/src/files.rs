//! Datasets of the records in files.

use std::path::Path;

use tenrill_graph::prelude::*;
use tenrill_storage::{Compression, FileSystem, RecordReader, Stream, path_from_bytes};

use crate::dataset::{Cardinality, Cursor, Dataset};
use crate::node::{Given, dataset};

macro_rules! reader {
    ($name:literal, $inputs:literal, $make:expr) => {
        dataset!($name, $inputs, "metadata: string = ''; stateful", $make)
    };
}

pub const OPS: &[OpType] = &[
    reader!("TextLineDataset", "filenames: string, compression_type: string, buffer_size: int64", lines),
    reader!("TFRecordDataset", "filenames: string, compression_type: string, buffer_size: int64", records),
    reader!(
        "TFRecordDatasetV2",
        "filenames: string, compression_type: string, buffer_size: int64, byte_offsets: int64",
        records
    ),
    reader!(
        "FixedLengthRecordDataset",
        "filenames: string, header_bytes: int64, record_bytes: int64, footer_bytes: int64, buffer_size: int64",
        fixed_length
    ),
    reader!(
        "FixedLengthRecordDatasetV2",
        "filenames: string, header_bytes: int64, record_bytes: int64, footer_bytes: int64, buffer_size: int64, \
         compression_type: string",
        fixed_length
    ),
];

/// Gives the next record of one file.
type Records = Box<dyn FnMut() -> Result<Option<Vec<u8>>> + Send>;

/// The records of each file in turn. `open` is also given the file's position. An error skips the rest of its file.
fn each_file(
    given: &Given,
    open: impl Fn(&dyn FileSystem, &Path, usize) -> Result<Records> + Send + Sync + 'static,
) -> Result<Dataset> {
    let (names, open) = (given.inputs[0].clone(), Arc::new(open));
    ensure!(names.rank() <= 1, "the file names must be a scalar or a vector, got shape {:?}", names.shape());
    given.tunable("buffer_size", 0)?;
    Ok(Dataset::new(Cardinality::Unknown, move || {
        let (names, open, mut opened, mut current) = (names.clone(), open.clone(), 0, None::<Records>);
        Cursor::new(move |host| {
            loop {
                if let Some(mut records) = current.take()
                    && let Some(record) = records()?
                {
                    current = Some(records);
                    return Ok(Some(outputs![Tensor::scalar(ByteString::from_vec(record))]));
                }
                let Some(name) = names.values::<ByteString>()?.get(opened) else { return Ok(None) };
                current = Some(open(host.files()?, path_from_bytes(name), opened)?);
                opened += 1;
            }
        })
    }))
}

fn lines(given: &Given) -> Result<Dataset> {
    let compression = Compression::from_name(given.text("compression_type")?)?;
    each_file(given, move |files, path, _| {
        let mut stream = Stream::open(files, path, compression, 0)?;
        Ok(Box::new(move || {
            let mut line = Vec::new();
            stream.read_line(&mut line)?;
            // As in TensorFlow, every carriage return goes, and a byte order mark stays.
            if line.contains(&b'\r') {
                line.retain(|&byte| byte != b'\r');
            }
            Ok((line.pop_if(|byte| *byte == b'\n').is_some() || !line.is_empty()).then_some(line))
        }))
    })
}

fn records(given: &Given) -> Result<Dataset> {
    let compression = match given.text("compression_type")? {
        b"SNAPPY" => bail!(Unimplemented, "records compressed with Snappy are not supported"),
        // TensorFlow takes any other name to mean none.
        name => Compression::from_name(name).unwrap_or(Compression::None),
    };
    let offsets = given.list("byte_offsets").next().map(Tensor::integers).transpose()?;
    if let Some(offsets) = &offsets {
        let count = given.inputs[0].len();
        let fits = offsets.len() == count && offsets.iter().all(|&offset| offset >= 0);
        ensure!(fits, "{offsets:?} are not the offsets into {count} files");
    }
    each_file(given, move |files, path, position| {
        let offset = offsets.as_ref().map_or(0, |offsets| offsets[position] as u64);
        let mut reader = RecordReader::open_at(files, path, compression, offset)?;
        Ok(Box::new(move || reader.next().transpose()))
    })
}

fn fixed_length(given: &Given) -> Result<Dataset> {
    let compression = Compression::from_name(given.text("compression_type")?)?;
    let (header, footer) = (given.at_least("header_bytes", 0)? as u64, given.at_least("footer_bytes", 0)?);
    let len = given.at_least("record_bytes", 1)?;
    each_file(given, move |files, path, _| {
        let mut stream = Stream::open(files, path, compression, header)?;
        let (size, name) = (stream.stored_size(), path.display());
        let body = size.checked_sub(header + footer as u64);
        ensure!(
            compression != Compression::None || body.is_some_and(|body| body.is_multiple_of(len as u64)),
            "{name} has {size} bytes, which is not a header of {header}, records of {len} and a footer of {footer}"
        );
        // Reading ahead by a footer's length finds where the records of a compressed file end.
        let mut ahead = Vec::new();
        Ok(Box::new(move || {
            stream.read((len + footer - ahead.len()) as u64, &mut ahead)?;
            if ahead.len() < len + footer {
                ensure!(ahead.len() <= footer, DataLoss, "{} ends within a record", stream.path().display());
                return Ok(None);
            }
            let rest = ahead.split_off(len);
            Ok(Some(std::mem::replace(&mut ahead, rest)))
        }))
    })
}
