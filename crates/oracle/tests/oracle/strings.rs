//! String ops.

use tenrill_oracle::prelude::*;

fn texts() -> Input {
    let texts = ["", " ", "a", " The cat,  sat.\t\x0b\n", "a,b,,c,", ",,", "Straße ΣΑΣ 中文 😀", "x_1 {2} [3]<4>&~-"];
    strings(&[8], &texts)
}

fn malformed() -> Input {
    strings(&[3], &[&b"a\xe2\x82b\xff"[..], b"\xed\xa0\x80\x01", b"\xf0\x9f"])
}

fn no_strings() -> Input {
    random(DType::String, &[0])
}

#[test]
fn hashes_at_every_length() {
    let mut rng = fastrand::Rng::with_seed(1);
    let all: Vec<Vec<u8>> = (0..2600).map(|len| (0..len % 260).map(|_| rng.u8(..)).collect()).collect();
    for buckets in [1, 20000, i64::MAX] {
        let hash = |op| case(op).input(strings(&[26, 100], &all)).attr("num_buckets", buckets);
        hash("StringToHashBucketFast").check();
        hash("StringToHashBucketStrong").attr("key", [-3, 7]).check();
    }
    case("StringToHashBucketStrong").input("a").attr("num_buckets", 2).attr("key", [1]).fails();
}

#[test]
fn splits() {
    for separator in ["", " ", ",", ",,", ", "] {
        for skip_empty in [true, false] {
            case("StringSplit").input(texts()).input(separator).attr("skip_empty", skip_empty).check();
        }
        for limit in [-1, 0, 1, 2] {
            case("StringSplitV2").input(texts()).input(separator).attr("maxsplit", limit).check();
        }
    }
    let words: String = (0..40).map(|len| "w".repeat(len) + [" ", "\t\n"][len % 2]).collect();
    case("StringSplitV2").input([&words[..], words.trim_end(), &"a ".repeat(200)]).input("").check();
    for op in ["StringSplit", "StringSplitV2"] {
        case(op).input(no_strings()).input(" ").check();
        case(op).input("a").input(" ").fails();
        case(op).input(texts()).input([" "]).fails();
    }
}

fn ngrams(tokens: Input, splits: &[i64], widths: &[i32], pad_width: i32, preserve: bool) -> Case {
    (case("StringNGrams").input(tokens).input(splits).attr("ngram_widths", widths).attr("pad_width", pad_width))
        .attr("preserve_short_sequences", preserve)
        .attr("separator", "|")
        .attr("left_pad", "<")
        .attr("right_pad", ">>")
}

#[test]
fn n_grams() {
    for widths in [&[1, 2][..], &[3], &[6, 4], &[]] {
        for (pad_width, preserve) in [(0, false), (0, true), (1, true), (2, false), (-1, false)] {
            ngrams(texts(), &[0, 1, 1, 3, 8], widths, pad_width, preserve).check();
        }
    }
    ngrams(no_strings(), &[0, 0], &[2], 1, false).sweep("Tsplits").check();
    for splits in [[0, 9], [1, 8], [0, 7]] {
        ngrams(texts(), &splits, &[2], 0, false).fails();
    }
    ngrams(texts(), &[0, 8], &[0], 0, false).fails();
}

#[test]
fn joins() {
    case("StringJoin").inputs([texts(), "-".into(), texts()]).attr("separator", ", ").check();
    case("StringJoin").inputs(["a", "b"]).check();
    case("StringJoin").inputs([no_strings(), "a".into()]).check();
    case("StringJoin").inputs([texts(), malformed()]).fails();
    let join = |input: Input, axes: &[i32]| case("ReduceJoin").input(input).input(axes).attr("separator", "/");
    for axes in [&[][..], &[0], &[-1], &[0, 2], &[2, 0], &[1, 2, 0]] {
        join(random(DType::String, &[2, 3, 4]), axes).check();
        join(random(DType::String, &[2, 0, 4]), axes).attr("keep_dims", true).check();
    }
    join(texts(), &[0, 0]).fails();
    join(texts(), &[1]).fails();
}

#[test]
fn numbers_as_text() {
    let floats = [0.1, 1e10, 1e-7, 123456789.0, f64::NAN, -f64::INFINITY, -0.0, 2.5, 1e5, 999999.5, 1e-4];
    for fill in ["", "0", "-", "+", " ", "#"] {
        let write = |input: Input| case("AsString").input(input).attr("fill", fill).attr("width", 9);
        for precision in [-1, 0, 3] {
            let write = || write(values(&[11], &floats).of(F64)).attr("precision", precision);
            write().check();
            write().attr("scientific", true).check();
            write().attr("shortest", true).check();
        }
        write(vector(&[0, -7, i64::MIN, i64::MAX])).check();
    }
    case("AsString").input(f32s(&[2, 3]).range(0, 99)).sweep("T").check();
    case("AsString").input(texts()).attr("width", 4).check();
    case("AsString").input(1).attr("precision", 2).fails();
    case("AsString").input(1).attr("scientific", true).fails();
    case("AsString").input(1.0).attr("scientific", true).attr("shortest", true).fails();
    case("AsString").input(1.0).attr("fill", "x").fails();
}

#[test]
fn text_as_numbers() {
    let forms = "| 1 |+1|-0|0x10|0x1.8p3|0x|1e3|-Infinity|nan|nan(1)|1e999|1.|.5|1f|--1|- 1|2147483648|0.1";
    for text in forms.split('|') {
        case("StringToNumber").input(text).sweep("out_type").exact().agrees();
    }
}

#[test]
fn edits() {
    for input in [texts(), malformed(), no_strings()] {
        for encoding in ["", "utf-8"] {
            case("StringLower").input(&input).attr("encoding", encoding).check();
            case("StringUpper").input(&input).attr("encoding", encoding).check();
        }
        case("StringStrip").input(&input).check();
        case("StringLength").input(&input).check();
        case("StringLength").input(&input).attr("unit", "UTF8_CHAR").check();
    }
    case("StringLower").input("a").attr("encoding", "utf-16").fails();
}

#[test]
fn substrings() {
    for unit in ["BYTE", "UTF8_CHAR"] {
        let cut = |input: Input| case("Substr").input(input).attr("unit", unit);
        for (position, len) in [(0, 2), (1, 99), (-2, 1), (-3, 9), (3, 1), (1, -1), (1, 0), (7, 1), (-7, 1)] {
            cut(["aé中", "abc"].into()).input(position).input(len).agrees();
        }
        cut([["abc"], ["déf"]].into()).input([0, 1, 2]).input([1, 2, 3]).sweep("T").check();
        cut(texts()).input([0]).input(1).fails();
    }
}

#[test]
fn regular_expressions() {
    let punctuation = r##"[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']"##;
    let patterns = r"\w+ \s \W\D \b\S a* , ^. .$ (?i)THE (\w)(,)? [^\w\s] [[:punct:]] \p{Greek} \P{^Han} \Q[3]\E
        \{2} {2 \<4\> [&&~~] []a] [a-c-] [+--] [[] \101|\x61 \x{4e2d} ,{2} .* ( [a \ )(";
    for pattern in patterns.split_whitespace().chain([punctuation, ""]) {
        case("StaticRegexFullMatch").input(texts()).attr("pattern", pattern).agrees();
        for (rewrite, global) in [("", true), (r"<\0\\>", true), (r"\2\1", true), ("#", false)] {
            let replace = case("StaticRegexReplace").input(texts()).attr("replace_global", global);
            replace.attr("pattern", pattern).attr("rewrite", rewrite).agrees();
        }
    }
    case("RegexFullMatch").input(texts()).input("[a-c,]+").check();
    case("RegexFullMatch").input(texts()).input(["a"]).fails();
    case("RegexReplace").input(malformed()).input("[a-c]").input("-").check();
    case("RegexReplace").input(texts()).input("a").input(r"x\y").check();
    case("RegexReplace").input(texts()).input("(").input("").fails();
}

#[test]
fn code_points() {
    for errors in ["replace", "ignore", "strict"] {
        for input in [texts(), malformed(), no_strings()] {
            let decode = |op| case(op).input(&input).attr("errors", errors).attr("input_encoding", "UTF-8");
            decode("UnicodeDecodeWithOffsets").agrees();
            decode("UnicodeDecode").attr("replace_control_characters", true).attr("replacement_char", 63).agrees();
        }
        for encoding in ["UTF-8", "UTF-16-BE", "UTF-32-BE"] {
            let encode = |codes: [i32; 3]| case("UnicodeEncode").input(codes).attr("output_encoding", encoding);
            let text = encode([65, 0x4e2d, 0x1f600]).input([0, 1, 1, 3]).sweep("Tsplits").check().remove(0);
            case("UnicodeDecodeWithOffsets").input(text).attr("input_encoding", encoding).check();
            encode([0xd800, 66, -1]).input([0, 3]).attr("errors", errors).agrees();
        }
    }
    case("UnicodeDecode").input(malformed()).attr("input_encoding", "latin1").sweep("Tsplits").check();
    case("UnicodeDecode").input("a").attr("input_encoding", "none").fails();
    case("UnicodeEncode").input([65]).input([0, 2]).attr("output_encoding", "UTF-8").fails();
}

#[test]
fn long_vectors_are_reused_clean() {
    // The second run gets the first one's vector of strings, which must come back empty.
    let splits: Vec<i64> = (0..=5000).collect();
    case("UnicodeEncode").input(i32s(&[5000]).range(65, 90)).input(splits).attr("output_encoding", "UTF-8").check();
}

#[test]
fn decode_raw() {
    let decode = |input| case("DecodeRaw").input(input).attr("out_type", DType::I16);
    for little_endian in [true, false] {
        let input = strings(&[2, 1], &["0123456789abcdef", "ABCDEFGHIJKLMNOP"]);
        decode(input).attr("little_endian", little_endian).sweep_except("out_type", &[DType::Bool]).exact().check();
    }
    case("DecodeRaw").input(string([0, 1, 1])).attr("out_type", DType::Bool).check();
    decode(strings(&[2], &["", ""])).check();
    decode(strings(&[0, 2], &[""; 0])).check();
    decode(string("abc")).fails();
    decode(strings(&[2], &["ab", "abcd"])).fails();
}

#[test]
fn base64() {
    let plain = strings(&[2, 3], &[&b""[..], b"a", b"ab", b"abc", b"\xfb\xff\xfe", b"more than sixteen bytes"]);
    for pad in [false, true] {
        let encoded = case("EncodeBase64").input(&plain).attr("pad", pad).check().remove(0);
        case("DecodeBase64").input(encoded).check();
    }
    case("DecodeBase64").input(string("YR")).check();
    for wrong in ["a", "+/+/", "YQ==YQ==", "Y Q="] {
        case("DecodeBase64").input(string(wrong)).fails();
    }
}
