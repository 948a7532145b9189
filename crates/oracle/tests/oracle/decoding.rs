//! Reading values out of text and bytes, and hashing them.

use tenrill_oracle::prelude::*;

use crate::parsing::{batch, floats, integers, record, sequence, words};

const STRING: DType = DType::String;

fn csv(records: impl Into<Input>, defaults: &[Input]) -> Case {
    case("DecodeCSV").input(records).inputs(defaults)
}

#[test]
fn comma_separated_values() {
    let defaults = [[7].into(), scalar(-1i64), [0.5f32].into(), f64s(&[0]), ["none"].into()];
    let lines = ["1,2,3.5,4e300,five", ",,,nan,", " 1 ,-2,-inf, 0x10,\"a,\"\"b\"\"\n\"", "\"1\",+2,1e50,.5,\"\""];
    csv(strings(&[2, 2], &lines), &defaults).check();
    csv(lines[0], &defaults).check();
    csv(strings(&[600], &lines.repeat(150)), &defaults).check();
    csv(random(STRING, &[0]), &defaults).check();
    for wrong in ["1,2,3,,5", "1.0,2,3,4,5", "3000000000,2,3,4,5", "1,2,3,4", "1,2,3,4,5,", "1,2,3,4,5\r", ""] {
        csv(wrong, &defaults).fails();
    }
    assert!(csv("1;2;3;4;5", &defaults).fails().contains("5 fields separated by ','"));
    let texts = [string("x"), string("y")];
    csv(["NA;a\"b", "\"c;"], &texts)
        .attr("field_delim", ";")
        .attr("use_quote_delim", false)
        .attr("na_value", "NA")
        .check();
    csv(["a,b,c,d,\"", "a,,c,"], &texts).attr("select_cols", [1, 3]).check();
    csv("a,b,c", &texts).attr("select_cols", [1, 3]).fails();
    csv("a,b,c", &texts).attr("select_cols", [1, 1]).fails();
    csv("a,b", &texts).attr("field_delim", ",,").fails();
    csv("1", &[[1, 2].into()]).fails();
}

#[test]
fn any_mix_of_quotes_and_line_breaks() {
    let (g, mut rng) = (graph(), fastrand::Rng::with_seed(1));
    let line = g.placeholder(STRING);
    let fields = g.op("DecodeCSV").input(line).inputs(["x", "y"]).outputs();
    let mut sessions = g.sessions();
    for _ in 0..400 {
        let text: String =
            (0..rng.usize(..7)).map(|_| rng.choice(['a', 'a', ',', ',', '"', '"', '"', '\n']).unwrap()).collect();
        sessions.run().feed(line, string(text)).fetch_all(&fields).agrees();
    }
}

#[test]
fn padded_raw_bytes() {
    let decode = |len: i32| case("DecodePaddedRaw").input(["", "abc", "0123456789abcdefgh"]).input(len);
    decode(8).sweep_except("out_type", &[F32, F64]).exact().check();
    decode(16).attr("out_type", F64).attr("little_endian", true).exact().check();
    case("DecodePaddedRaw")
        .input(["abcd", "efghij"])
        .input(4)
        .attr("out_type", I16)
        .attr("little_endian", false)
        .check();
    for len in [0, -4, 6] {
        decode(len).attr("out_type", I32).fails();
    }
}

#[test]
fn serialized_tensors() {
    for shape in [&[][..], &[2, 3], &[0, 2]] {
        case("SerializeTensor").input(f32s(shape)).sweep("T").check();
        for dtype in [F32, STRING, DType::Bool, I64] {
            let serialized = case("SerializeTensor").input(random(dtype, shape)).reference().remove(0);
            case("ParseTensor").input(serialized.clone()).attr("out_type", dtype).check();
            case("ParseTensor").input(serialized).attr("out_type", U8).fails();
        }
    }
    case("ParseTensor").input("not a tensor").attr("out_type", F32).fails();
    case("ParseTensor").input(["", ""]).attr("out_type", F32).fails();
}

#[test]
fn hashes() {
    let texts: Vec<_> = (0..20).map(|len| "\u{e9}abcdefghijklmnopqrstuvwxyz".as_bytes()[..len].to_vec()).collect();
    case("StringToHashBucket").input(strings(&[4, 5], &texts)).attr("num_buckets", i64::MAX).check();
    for shape in [&[3][..], &[2, 1], &[2, 3, 40], &[0, 2]] {
        case("Fingerprint").input(f32s(shape)).input("farmhash64").sweep("T").check();
    }
    case("Fingerprint").input(f32s(&[2, 0])).input("farmhash64").check();
    case("Fingerprint").input(f32s(&[])).input("farmhash64").fails();
    case("Fingerprint").input(f32s(&[2])).input("md5").fails();
}

#[test]
fn joining_segments() {
    let texts = strings(&[3, 2], &["", "b", "c", "", "e", "f"]);
    let join = |ids: Input, count: i32| {
        case("UnsortedSegmentJoin").input(&texts).input(ids).input(count).attr("separator", "-")
    };
    join([2, 2, 0].into(), 4).sweep("Tindices").sweep("Tnumsegments").check();
    join([[1, 1], [1, 1], [0, 1]].into(), 2).check();
    for (ids, count) in [(&[0, 1, 2][..], 2), (&[0, -1, 0], 2), (&[0, 0], 1), (&[0, 0, 0], -1)] {
        join(ids.into(), count).fails();
    }
}

#[test]
fn a_single_example() {
    let parse = |serialized: Input, default: Input| {
        (case("ParseSingleExample").input(serialized).inputs([default, scalar(0i64)]))
            .attr("num_sparse", 1)
            .attr("sparse_keys", ["s"])
            .attr("sparse_types", [STRING])
            .attr("dense_keys", ["f", "i"])
            .attr("dense_shapes", [shape(&[2]), shape(&[-1])])
    };
    let full = record(&[("s", words(&["a", "b"])), ("f", floats(&[1.0, 2.0])), ("i", integers(&[3, 4, 5]))]);
    parse(string(&full), f32s(&[0])).check();
    parse(string(""), f32s(&[2])).check();
    parse(string(""), f32s(&[0])).fails();
    parse(string(record(&[("f", floats(&[1.0]))])), f32s(&[2])).fails();
}

fn sequences() -> [Vec<u8>; 3] {
    let context = |id| [("id", integers(&[id])), ("tags", words(&["a", "b"][..id as usize]))];
    let pairs = |steps: usize| ("pairs", vec![floats(&[steps as f32, 0.5]); steps]);
    [
        sequence(&context(2), &[pairs(2), ("words", vec![words(&["x"]), vec![], words(&["y", "z"])])]),
        sequence(&context(1), &[pairs(3)]),
        sequence(&[], &[("words", vec![words(&["w"])])]),
    ]
}

fn with_sequence_attrs(case: Case) -> Case {
    (case.attr("Ncontext_sparse", 1).attr("context_sparse_types", [STRING]).attr("context_dense_shapes", [shape(&[])]))
        .attr("Nfeature_list_sparse", 1)
        .attr("feature_list_sparse_types", [STRING])
        .attr("Nfeature_list_dense", 1)
        .attr("feature_list_dense_types", [F32])
        .attr("feature_list_dense_shapes", [shape(&[2])])
}

#[test]
fn sequence_examples() {
    let (records, none) = (sequences(), || random(STRING, &[0]));
    let parse = |records: Input, is_optional: bool| {
        let keys = [["tags"].into(), ["id"].into(), none(), ["words"].into(), ["pairs"].into(), none()];
        let case = keys.into_iter().fold(case("ParseSequenceExampleV2").input(records).input(none()), Case::input);
        with_sequence_attrs(case.input([is_optional]).inputs([-1i64]))
    };
    parse(batch(&records), true).check();
    parse(batch(&records), false).fails();
    parse(batch(&[]), false).check();
    parse(string(&records[0]), false).check();
    parse(batch(&[sequence(&[], &[("pairs", vec![floats(&[1.0])])])]), true).fails();
    parse(batch(&[sequence(&[], &[("pairs", vec![integers(&[1, 2])])])]), true).fails();
    parse(batch(&[records[0][..records[0].len() - 1].to_vec()]), true).fails();

    let ragged = |records: Input, splits| {
        let keys = [none(), none(), ["tags"].into(), none(), none(), ["words"].into()];
        let case = keys.into_iter().fold(case("ParseSequenceExampleV2").input(records).input(none()), Case::input);
        (case.input(bools(&[0])).inputs(Vec::<Input>::new()))
            .attr("context_ragged_value_types", [STRING])
            .attr("context_ragged_split_types", [splits])
            .attr("feature_list_ragged_value_types", [STRING])
            .attr("feature_list_ragged_split_types", [splits])
    };
    ragged(batch(&records), I64).check();
    ragged(batch(&records), I32).check();
    // For one record, TensorFlow leaves garbage in the outer splits.
    ragged(string(&records[0]), I64).only(&[0, 2, 4]).check();
}

#[test]
fn older_sequence_parsers() {
    let records = sequences();
    for optional in [&["pairs"][..], &[]] {
        let many = case("ParseSequenceExample").input(batch(&records)).input(random(STRING, &[0])).inputs([-1i64]);
        let many = (with_sequence_attrs(many).attr("Ncontext_dense", 1))
            .attr("feature_list_dense_missing_assumed_empty", optional)
            .attr("context_sparse_keys", ["tags"])
            .attr("context_dense_keys", ["id"])
            .attr("feature_list_sparse_keys", ["words"])
            .attr("feature_list_dense_keys", ["pairs"]);
        if optional.is_empty() {
            drop(many.fails())
        } else {
            drop(many.check())
        }
        for (record, has_pairs) in records.iter().zip([true, true, false]) {
            let one = case("ParseSingleSequenceExample").input(string(record)).input(optional);
            let one = ["tags", "id", "words", "pairs"].into_iter().fold(one, |case, key| case.inputs([key]));
            let one = with_sequence_attrs(one.inputs([-1i64]).input(""));
            if optional.is_empty() && !has_pairs { drop(one.fails()) } else { drop(one.check()) }
        }
    }
}
