use tenrill_oracle::prelude::*;

/// With a last block that is partly used, and with more than one task of the pool.
const SHAPES: [&[i32]; 4] = [&[], &[0, 3], &[3, 7], &[40001]];

fn seeded(op: &str, shape: &[i32]) -> Case {
    case(op).input(shape).attr("seed", -87654321).attr("seed2", 1i64 << 40).exact()
}

fn keyed(op: &str, shape: &[i32], algorithm: i32) -> Case {
    let (key, counter) = (vector(&[0x1234_5678_9abc_def0u64]), vector(&[u64::MAX - 2, 5]));
    case(op).input(shape).input(key).input(counter).input(algorithm).exact()
}

#[test]
fn seeded_streams_are_equal_bit_for_bit() {
    for shape in SHAPES {
        for op in ["RandomUniform", "RandomStandardNormal", "TruncatedNormal"] {
            seeded(op, shape).sweep("dtype").check();
        }
        seeded("RandomUniformInt", shape).input(-5).input(12).sweep("Tout").check();
    }
    seeded("RandomUniformInt", &[9]).input(i32::MIN).input(i32::MAX).sweep("T").check();
    seeded("RandomUniformInt", &[9]).input(i64::MIN).input(i64::MAX).check();
}

#[test]
fn stateless_streams_are_equal_bit_for_bit() {
    for shape in SHAPES {
        for op in ["StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"] {
            case(op).input(shape).input([-3, 4]).sweep("dtype").exact().check();
            keyed(&format!("{op}V2"), shape, 1).sweep("dtype").check();
        }
        keyed("StatelessRandomUniformIntV2", shape, 3).input(5).input(1000).sweep("dtype").check();
    }
    case("StatelessRandomGetKeyCounter").input([-7, 9]).sweep("Tseed").check();
    case("StatelessRandomGetKeyCounterAlg").input([i64::MAX, 0]).check();
    case("StatelessRandomGetAlg").check();
}

#[test]
fn each_node_has_one_stream_for_all_the_runs_of_a_session() {
    let g = graph();
    let size = g.placeholder(I32);
    let draw = || g.op("RandomUniform").input(size).attr("dtype", F32).attr("seed", 7).output();
    let (a, b) = (draw(), draw());
    let mut sessions = g.sessions();
    sessions.run().feed(size, [5]).fetch(a).exact().check();
    sessions.run().feed(size, [2, 3]).fetch(a).exact().check();
    sessions.run().feed(size, [4]).fetch(b).exact().check();
}

#[test]
fn unseeded_streams_differ() {
    let draw = || case("RandomUniform").input([64]).attr("dtype", F32).shapes_only().check();
    assert_ne!(draw(), draw());
}

#[test]
fn bad_requests() {
    seeded("RandomUniform", &[2, -1]).attr("dtype", F32).fails();
    case("RandomUniform").input([[2]]).attr("dtype", F32).fails();
    seeded("RandomUniformInt", &[2]).input(3).input(3).fails();
    seeded("RandomUniformInt", &[2]).input([0]).input(3).fails();
    keyed("StatelessRandomUniformV2", &[2], 2).fails();
    keyed("StatelessRandomUniformV2", &[2], 9).fails();
    case("StatelessRandomUniformV2").input([2]).input(vector(&[1u64])).input(vector(&[1u64])).input(1).fails();
    case("StatelessRandomGetKeyCounter").input([1, 2, 3]).fails();
}
