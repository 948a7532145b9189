//! Parsing `tf.Example` records.

use tenrill_oracle::prelude::*;

const STRING: DType = DType::String;

/// A length-delimited field.
fn field(number: u8, payload: &[u8]) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost::encoding::encode_varint(payload.len() as u64, &mut bytes);
    [&bytes, payload].concat()
}

pub fn words(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    field(1, &words.iter().flat_map(|word| field(1, word.as_ref())).collect::<Vec<_>>())
}

pub fn floats(values: &[f32]) -> Vec<u8> {
    field(2, &field(1, &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>()))
}

pub fn integers(values: &[i64]) -> Vec<u8> {
    let mut packed = Vec::new();
    values.iter().for_each(|&value| prost::encoding::encode_varint(value as u64, &mut packed));
    field(3, &field(1, &packed))
}

fn entries(features: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let entry = |(key, feature): &(&str, Vec<u8>)| field(1, &[field(1, key.as_bytes()), field(2, feature)].concat());
    features.iter().flat_map(entry).collect()
}

pub fn record(features: &[(&str, Vec<u8>)]) -> Vec<u8> {
    field(1, &entries(features))
}

/// A `tf.SequenceExample`.
pub fn sequence(context: &[(&str, Vec<u8>)], lists: &[(&str, Vec<Vec<u8>>)]) -> Vec<u8> {
    let list = |steps: &[Vec<u8>]| steps.iter().flat_map(|step| field(1, step)).collect();
    let lists: Vec<_> = lists.iter().map(|(key, steps)| (*key, list(steps))).collect();
    [record(context), field(2, &entries(&lists))].concat()
}

pub fn batch(records: &[Vec<u8>]) -> Input {
    strings(&[records.len()], records)
}

fn names(names: &[&str]) -> Input {
    names.into()
}

/// Each dense feature has a key, a shape and a default. Ragged features have the keys and types of `ragged`.
fn parse(records: Input, sparse: &[(&str, DType)], dense: &[(&str, &[i64], Input)], ragged: &[(&str, DType)]) -> Case {
    let keys = |features: &[(&str, DType)]| names(&features.iter().map(|feature| feature.0).collect::<Vec<_>>());
    let types = |features: &[(&str, DType)]| features.iter().map(|feature| feature.1).collect::<Vec<_>>();
    (case("ParseExampleV2").input(records).input(names(&[])).input(keys(sparse)))
        .input(dense.iter().map(|feature| feature.0).collect::<Vec<_>>())
        .input(keys(ragged))
        .inputs(dense.iter().map(|feature| &feature.2))
        .attr("num_sparse", sparse.len())
        .attr("sparse_types", types(sparse))
        .attr("ragged_value_types", types(ragged))
        .attr("ragged_split_types", &[I64, I32, I64][..ragged.len()])
        .attr("dense_shapes", dense.iter().map(|feature| shape(feature.1)).collect::<Vec<_>>())
}

const EVERY_TYPE: [(&str, DType); 3] = [("s", STRING), ("f", F32), ("i", I64)];

fn random_records(count: usize) -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    let mut one = || {
        let texts: Vec<_> = (0..rng.usize(..4)).map(|_| vec![rng.u8(..); rng.usize(..200)]).collect();
        let mut features = vec![
            ("s", words(&texts)),
            ("f", floats(&(0..2 * rng.usize(1..4)).map(|_| rng.f32()).collect::<Vec<_>>())),
            ("i", integers(&(0..rng.usize(1..5)).map(|_| rng.i64(..) >> rng.u8(..64)).collect::<Vec<_>>())),
            ("other", floats(&[1.0])),
        ];
        rng.shuffle(&mut features);
        record(&features[rng.usize(..2)..])
    };
    (0..count).map(|_| one()).collect()
}

#[test]
fn features_of_any_length() {
    for count in [0, 1, 5, 300] {
        let records = batch(&random_records(count));
        let padded = [("s", &[-1][..], string("?")), ("f", &[-1, 2], 0.5.into()), ("i", &[-1], 7i64.into())];
        parse(records.clone(), &EVERY_TYPE, &[], &[]).check();
        parse(records.clone(), &[], &[], &EVERY_TYPE).check();
        parse(records.clone(), &[], &padded, &[]).check();
        parse(records, &EVERY_TYPE[..1], &padded[1..2], &EVERY_TYPE[2..]).check();
    }
}

#[test]
fn one_record_has_no_batch_dimension() {
    let one = string(record(&[("s", words(&["a", "b"])), ("f", floats(&[1.0, 2.0])), ("i", integers(&[-3]))]));
    parse(one.clone(), &EVERY_TYPE, &[], &[]).check();
    parse(one.clone(), &[], &[], &EVERY_TYPE).check();
    parse(one, &[("x", F32)], &[("f", &[2], f32s(&[0])), ("s", &[-1], string("")), ("y", &[], i64s(&[]))], &[]).check();
}

#[test]
fn fixed_features_and_defaults() {
    let records = batch(&[record(&[("f", floats(&[1.0, 2.0]))]), record(&[]), Vec::new(), record(&[("f", vec![])])]);
    parse(records.clone(), &[], &[("f", &[1, 2], f32s(&[1, 2])), ("s", &[], string("none"))], &[]).check();
    assert!(parse(records.clone(), &[], &[("f", &[2], f32s(&[0]))], &[]).fails().contains("record 1 lacks it"));
    parse(records.clone(), &[], &[("f", &[3], f32s(&[3]))], &[]).fails();
    parse(records.clone(), &[], &[("f", &[2], f32s(&[3]))], &[]).fails();
    parse(records.clone(), &[], &[("f", &[2], i64s(&[2]))], &[]).fails();
    parse(records.clone(), &[], &[("f", &[-1, 3], f32s(&[]))], &[]).fails();
    parse(records.clone(), &[], &[("f", &[-1], f32s(&[2]))], &[]).fails();
    parse(records, &[("f", I64)], &[], &[]).fails();
}

#[test]
fn unusual_encodings() {
    let unpacked_floats = field(2, &[&[0x0d][..], &1f32.to_le_bytes(), &[0x0d], &2f32.to_le_bytes()].concat());
    let unpacked = record(&[("f", unpacked_floats), ("i", field(3, &[0x08, 0x01, 0x08, 0x80, 0x01]))]);
    let merged = [record(&[("s", words(&["first"]))]), vec![0x10, 0x05], record(&[("s", words(&["last"]))])].concat();
    let emptied = record(&[("i", integers(&[4])), ("i", vec![]), ("f", field(2, &[]))]);
    let records = batch(&[unpacked, merged, emptied]);
    parse(records.clone(), &EVERY_TYPE, &[], &[]).check();
    parse(records, &[], &[("s", &[1], names(&["?"])), ("i", &[-1], 0i64.into())], &[]).check();
}

#[test]
fn malformed_records() {
    let whole = record(&[("s", words(&["abc"])), ("i", integers(&[300]))]);
    // TensorFlow takes a record that is cut between two features for a whole one.
    for len in 1..whole.len() {
        parse(batch(&[whole[..len].to_vec()]), &EVERY_TYPE, &[], &[]).expect_code(Code::InvalidArgument);
    }
    for feature in [field(3, &field(1, &[0x80])), field(4, &[]), floats(&[1.0])] {
        parse(batch(&[record(&[("i", feature)])]), &EVERY_TYPE, &[], &[]).fails();
    }
    parse(strings(&[1, 1], &[whole]), &EVERY_TYPE, &[], &[]).fails();
}

#[test]
fn keys_of_every_length() {
    let keys: Vec<String> = (0..20).flat_map(|len| ["k".repeat(len), "k".repeat(len) + "\0"]).collect();
    let features: Vec<_> = keys.iter().zip(0..).map(|(key, value)| (&key[..], integers(&[value]))).collect();
    let wanted: Vec<_> = keys.iter().step_by(3).map(|key| (&key[..], I64)).collect();
    parse(batch(&[record(&features)]), &wanted, &[], &[]).check();
}

#[test]
fn first_version() {
    let parse = |records: Input| {
        (case("ParseExample").input(records).input(names(&[])).inputs(["s", "i"]).inputs(["f"]).inputs([0.5]))
            .attr("sparse_types", [STRING, I64])
            .attr("dense_shapes", [shape(&[-1])])
    };
    parse(batch(&random_records(9))).check();
    parse(string("")).fails();
}
