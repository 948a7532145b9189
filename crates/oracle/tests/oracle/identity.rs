use tenrill_oracle::prelude::*;

#[test]
fn identities_return_their_inputs() {
    case("Identity").input(f32s(&[2, 3])).sweep("T").exact().check();
    case("Identity").input(f32s(&[0, 3])).check();
    for op in ["Snapshot", "StopGradient", "PreventGradient"] {
        case(op).input(i32s(&[4])).check();
    }
    case("IdentityN").inputs([f32s(&[2]), string("a string too long to be stored inline"), true.into()]).check();
    case("PlaceholderWithDefault").input([1, 2]).attr("shape", shape(&[-1])).check();
}

#[test]
fn constants_keep_their_values() {
    case("Const").attr("dtype", F32).attr("value", attr_tensor([[1.5, 2.0], [3.0, 4.0]])).check();
    case("Const").attr("dtype", DType::String).attr("value", attr_tensor(["a", ""])).check();
    case("Const").attr("dtype", I32).attr("value", attr_tensor(1.5)).fails();
}

#[test]
fn a_placeholder_must_be_fed() {
    assert!(case("Placeholder").attr("dtype", F32).fails().contains("float32"));
}

#[test]
fn ensure_shape_checks_at_run_time() {
    case("EnsureShape").input(f32s(&[2, 3])).attr("shape", shape(&[-1, 3])).check();
    case("EnsureShape").input(f32s(&[2, 3])).attr("shape", unknown_shape()).check();
    case("EnsureShape").input(f32s(&[2, 3])).attr("shape", shape(&[-1, 4])).fails();
}

#[test]
fn a_call_passes_tensors_through() {
    let g = graph();
    let swap = g.function("swap", &[F32, I32], |f, x| vec![f.apply("Identity", &[x[1]]), f.apply("Identity", &[x[0]])]);
    let x = g.placeholder(F32);
    let call = g.op("PartitionedCall").inputs([x, g.constant(7)]).attr("f", &swap).attr("Tout", &swap.results[..]);
    let results = call.outputs();
    g.sessions().run().feed(x, f32s(&[3])).fetch_all(results).check();
}
