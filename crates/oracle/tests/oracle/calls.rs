//! Calls of functions: recursive, deeply nested, and marked for XLA.

use tenrill_oracle::prelude::*;

fn call(g: &Builder, function: &Function, argument: Value) -> Value {
    g.op("PartitionedCall").inputs([argument]).attr("f", function).attr("Tout", &function.results[..]).output()
}

#[test]
fn a_function_calls_itself_up_to_a_limit() {
    let g = graph();
    let itself = Function { name: "sum_to".into(), results: vec![I32] };
    let sum_to = g.function("sum_to", &[I32], |f, n| {
        let base = f.function("base", &[I32], |_, n| n.to_vec());
        let step = f.function("step", &[I32], |f, n| {
            vec![f.apply("AddV2", &[n[0], call(f, &itself, f.op("Sub").input(n[0]).input(1).output())])]
        });
        let choice = f.op("If").input(n[0]).inputs([n[0]]).attr("then_branch", &step).attr("else_branch", &base);
        vec![choice.attr("Tout", [I32]).output()]
    });
    let n = g.placeholder(I32);
    let sum = call(&g, &sum_to, n);
    let mut sessions = g.sessions();
    sessions.run().feed(n, 10).fetch(sum).expect([55]);
    sessions.run().feed(n, 150).fetch(sum).expect([11325]);
    sessions.run().feed(n, -1).fetch(sum).expect_code(Code::ResourceExhausted);
}

#[test]
fn calls_nest_up_to_a_limit() {
    let g = graph();
    let mut functions = vec![g.function("level0", &[F32], |f, x| vec![f.apply("Neg", x)])];
    for level in 1..120 {
        functions.push(g.function(&format!("level{level}"), &[F32], |f, x| vec![call(f, &functions[level - 1], x[0])]));
    }
    let x = g.placeholder(F32);
    let (shallow, deep) = (call(&g, &functions[90], x), call(&g, &functions[119], x));
    let mut sessions = g.sessions();
    sessions.run().feed(x, 2f32).fetch(shallow).expect([-2f32]);
    sessions.run().feed(x, 2f32).fetch(deep).expect_code(Code::ResourceExhausted);
}

#[test]
fn what_is_marked_for_xla_runs_as_any_other_graph() {
    let g = graph();
    let x = g.placeholder(F32);
    let square = g.op("Square").input(x).attr("_xla_compile_id", "cluster").output();
    let clustered = g.op("XlaClusterOutput").input(square).attr("_xla_compile_id", "cluster").output();
    let function = g.function("square", &[F32], |f, x| vec![f.apply("Square", x)]);
    let compiled = g.op("PartitionedCall").inputs([x]).attr("f", &function).attr("_XlaMustCompile", true);
    let launched = g.op("XlaLaunch").inputs([0; 0]).inputs([x]).inputs([0; 0]).attr("function", &function);
    let results = [clustered, compiled.attr("Tout", [F32]).output(), launched.attr("Tresults", [F32]).output()];
    g.sessions().run().feed(x, [3f32, -2.0]).fetch_all(results).expect([[9f32, 4.0]; 3]);
}
