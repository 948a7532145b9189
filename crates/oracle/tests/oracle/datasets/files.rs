//! Datasets that read files, and the other ops on whole files.

use std::fs;
use std::io::Write;

use flate2::write::{GzEncoder, ZlibEncoder};
use tempfile::{TempDir, tempdir};
use tenrill_storage::RecordWriter;

use super::*;

const COMPRESSIONS: [&str; 3] = ["", "ZLIB", "GZIP"];

fn compress(bytes: &[u8], compression: &str) -> Vec<u8> {
    let (mut packed, level) = (Vec::new(), flate2::Compression::fast());
    match compression {
        "ZLIB" => ZlibEncoder::new(&mut packed, level).write_all(bytes).unwrap(),
        "GZIP" => GzEncoder::new(&mut packed, level).write_all(bytes).unwrap(),
        _ => packed.extend(bytes),
    }
    packed
}

fn path(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).display().to_string()
}

/// Writes a file for each of the contents, and gives their names.
fn write(folder: &TempDir, contents: &[&[u8]], compression: &str) -> Input {
    let names: Vec<_> = (0..contents.len()).map(|index| path(folder, &index.to_string())).collect();
    names.iter().zip(contents).for_each(|(name, bytes)| fs::write(name, compress(bytes, compression)).unwrap());
    strings(&[names.len()], &names)
}

fn read<'a>(g: &'a Builder, op: &str, inputs: &[Input]) -> Data<'a> {
    Data { g, value: inputs.iter().fold(g.op(op), NodeBuilder::input).output(), dtypes: vec![STRING] }
}

fn record_bytes(records: &[&[u8]]) -> Vec<u8> {
    let folder = tempdir().unwrap();
    let mut writer = RecordWriter::create(&folder.path().join("records")).unwrap();
    records.iter().for_each(|record| writer.append(record).unwrap());
    fs::read(folder.path().join("records")).unwrap()
}

#[test]
fn lines() {
    let (folder, long) = (tempdir().unwrap(), vec![b'x'; 200_000]);
    let lines = |names: Input, compression: &str| [names, compression.into(), 0i64.into()];
    for compression in COMPRESSIONS {
        let names = write(&folder, &[b"\xef\xbb\xbfa\r\n\nb\rc\nlast", b"", &long, b"\xff\0\n\r"], compression);
        read(&graph(), "TextLineDataset", &lines(names, compression)).yields(6);
    }
    let missing = path(&folder, "missing");
    assert!(read(&graph(), "TextLineDataset", &lines(string(&missing), "")).yields(0).contains(&missing));
    read(&graph(), "TextLineDataset", &lines(write(&folder, &[b"plain text\n"], ""), "GZIP")).yields(0);
    read(&graph(), "TextLineDataset", &lines(string(&missing), "gzip")).is_refused();
}

#[test]
fn records() {
    let (folder, long) = (tempdir().unwrap(), vec![7; 200_000]);
    let bytes = record_bytes(&[b"first", b"", &long]);
    for compression in COMPRESSIONS {
        let inputs = [write(&folder, &[&bytes, b"", &bytes], compression), compression.into(), 0i64.into()];
        read(&graph(), "TFRecordDataset", &inputs).yields(6);
        read(&graph(), "TFRecordDatasetV2", &[&inputs[..], &[[21i64, 0, 0].into()]].concat()).has_element(1);
    }
    let mut damaged = bytes.clone();
    damaged[100] ^= 1;
    for broken in [&damaged[..], &bytes[..1000]] {
        let inputs = [write(&folder, &[broken], ""), "".into(), 0i64.into()];
        assert!(read(&graph(), "TFRecordDataset", &inputs).yields(2).contains("offset 37"));
    }
}

#[test]
fn records_of_a_fixed_length() {
    let folder = tempdir().unwrap();
    let inputs = |names: Input, len: i64| vec![names, 2i64.into(), len.into(), 4i64.into(), 0i64.into()];
    let contents: [&[u8]; 2] = [b"hhaaabbbffff", b"hhcccffff"];
    read(&graph(), "FixedLengthRecordDataset", &inputs(write(&folder, &contents, ""), 3)).has_element(2);
    read(&graph(), "FixedLengthRecordDataset", &inputs(write(&folder, &contents, ""), 0)).is_refused();
    for compression in COMPRESSIONS {
        for (len, count) in [(3, 3), (4, usize::from(!compression.is_empty()))] {
            let inputs = [inputs(write(&folder, &contents, compression), len), vec![compression.into()]].concat();
            read(&graph(), "FixedLengthRecordDatasetV2", &inputs).yields(count);
        }
    }
}

#[test]
fn compressed_strings() {
    let inflate =
        |input: Input, compression| case("DecodeCompressed").input(input).attr("compression_type", compression);
    for compression in COMPRESSIONS {
        let texts = [&b"some text"[..], b"", &[9; 70_000]].map(|text| compress(text, compression));
        inflate(strings(&[3, 1], &texts), compression).check();
    }
    inflate(string(""), "GZIP").check();
    inflate(string("not compressed"), "ZLIB").fails();
    inflate(string(""), "LZ4").fails();
    inflate(string(&compress(b"cut short", "GZIP")[..15]), "GZIP").expect_code(Code::DataLoss);
}

#[test]
fn writing_and_finding_files() {
    let folder = tempdir().unwrap();
    for name in ["a1.txt", "a2.txt", "b1.csv", ".hidden", "a*", "sub/a3.txt", "sub/deep/a4.txt", "tub/a5.txt"] {
        case("WriteFile").input(string(path(&folder, name))).input(name).expect(Vec::<Input>::new());
        assert_eq!(fs::read_to_string(path(&folder, name)).unwrap(), name);
    }
    case("WriteFile").input(string(path(&folder, "empty"))).input("").check();
    case("WriteFile").input(string(path(&folder, "two"))).input(["a", "b"]).fails();
    let patterns =
        ["*", "a?.txt", "[ab]1.*", "[^a]1*", "[!b]?.txt", "*/a*", "s*/*/*", "**/*.txt", "a\\*", "sub", "no/*", "no"];
    for pattern in patterns {
        case("MatchingFiles").input(string(path(&folder, pattern))).check();
    }
    case("MatchingFiles").input(strings(&[2], &["*1*", "a*"].map(|pattern| path(&folder, pattern)))).check();
}
