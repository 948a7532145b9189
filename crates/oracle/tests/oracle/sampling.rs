//! Random integers, gamma and Poisson samples, and the streams that variables hold.

use tenrill_oracle::prelude::*;

fn seeded(op: &str, shape: &[i32]) -> Case {
    case(op).input(shape).attr("seed", 11).attr("seed2", -5)
}

fn keyed(op: &str, first: impl Into<Input>) -> Case {
    case(op).input(first).input(vector(&[77u64 << 40])).input(vector(&[u64::MAX - 300, 5])).input(1)
}

#[test]
fn integers_and_shuffles() {
    for shape in [&[][..], &[0, 3], &[3, 7]] {
        let by_seed = |op| case(op).input(shape).input([-3, 4]);
        by_seed("StatelessRandomUniformInt").input(-5).input(12).sweep("dtype").check();
        by_seed("StatelessRandomUniformFullInt").sweep("dtype").check();
        keyed("StatelessRandomUniformFullIntV2", shape).sweep("dtype").check();
    }
    for shape in [&[][..], &[0], &[1, 3], &[50, 2]] {
        keyed("StatelessShuffle", f32s(shape)).sweep_over("T", &[F32, DType::String]).check();
    }
    let draw = || case("NonDeterministicInts").input([2, 8]).sweep_over("dtype", &[I64, U32]).shapes_only().check();
    assert_ne!(draw(), draw());
    case("NonDeterministicInts").input([2]).attr("dtype", F32).expect_code(Code::InvalidArgument);
}

#[test]
fn gamma() {
    let alpha = values(&[2, 3], &[0.05, 0.7, 1.0, 1.3, 9.0, 800.0]);
    seeded("RandomGamma", &[5, 40]).input(&alpha).sweep("T").check();
    seeded("RandomGamma", &[]).input(2f32).check();
    seeded("RandomGamma", &[0]).input(&alpha).check();
    seeded("RandomGamma", &[9]).input([f32::NAN, f32::INFINITY, 0.0, -3.0]).check();
    seeded("RandomGamma", &[-1]).input(&alpha).fails();
    case("StatelessRandomGammaV2").input([30, 2, 3]).input([1, 2]).input(&alpha).sweep("dtype").check();
    keyed("StatelessRandomGammaV3", [30, 2, 3]).input(&alpha).sweep("dtype").check();
    keyed("StatelessRandomGammaV3", [30, 3]).input(&alpha).fails();
}

#[test]
fn poisson() {
    let rates = values(&[2, 3], &[0.0, 1.5, 9.0, 10.0, 45.0, 1200.0]);
    seeded("RandomPoissonV2", &[200]).input(&rates).sweep("R").exact().check();
    seeded("RandomPoissonV2", &[3]).input(&rates).sweep("dtype").exact().check();
    seeded("RandomPoissonV2", &[0]).input(&rates).check();
    let stateless = |shape: &[i32]| case("StatelessRandomPoisson").input(shape).input([1, 2]).input(&rates);
    stateless(&[50, 2, 3]).attr("dtype", I32).sweep("Rtype").check();
    stateless(&[3]).attr("dtype", I32).fails();
    // TensorFlow never returns from NaN, or from a rate that the dtype cannot hold.
    let once = |rates: [f32; 2], dtype| {
        case("StatelessRandomPoisson").input([2]).input([1, 2]).input(rates).attr("dtype", dtype)
    };
    once([f32::NAN, f32::INFINITY], F32).expect([[f32::NAN, f32::INFINITY]]);
    once([1e12, -1.0], I32).expect([[i32::MAX, 0]]);
}

#[test]
fn a_generator_moves_its_variable_on() {
    let g = graph();
    let state = g.op("VarHandleOp").attr("dtype", I64).attr("shape", unknown_shape()).output();
    let (start, algorithm) = (g.placeholder(I64), g.placeholder(I64));
    let assign = g.op("AssignVariableOp").input(state).input(start).node();
    let read = g.op("ReadVariableOp").input(state).attr("dtype", I64).output();
    let draw = |op, dtype: DType| g.op(op).input(state).input(algorithm).input([3, 3]).attr("dtype", dtype);
    let draws = [
        draw("StatefulUniform", F32),
        draw("StatefulUniform", F16),
        draw("StatefulStandardNormalV2", F64),
        draw("StatefulTruncatedNormal", F32),
        draw("StatefulUniformFullInt", U64),
        draw("StatefulUniformFullInt", I32),
        draw("StatefulUniformInt", I64).input(-4i64).input(90i64),
        g.op("RngReadAndSkip").input(state).input(1).input(scalar(7u64)),
    ]
    .map(NodeBuilder::output);
    let skip = g.op("RngSkip").input(state).input(algorithm).input(1000i64).node();

    let mut sessions = g.sessions();
    sessions.run().feed(start, [-3000i64, 8, -9]).target(assign).check();
    for draw in draws {
        sessions.run().feed(algorithm, 1i64).fetch(draw).exact().check();
        sessions.run().fetch(read).check();
    }
    sessions.run().feed(algorithm, 1i64).target(skip).check();
    sessions.run().feed(algorithm, 2i64).fetch(draws[0]).fails();
    sessions.run().feed(algorithm, 9i64).fetch(draws[0]).fails();
    sessions.run().fetch(read).check();
    sessions.run().feed(start, [1i64, 2]).target(assign).check();
    sessions.run().feed(algorithm, 1i64).fetch(draws[0]).fails();
}
