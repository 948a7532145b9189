//! Every gradient rule, against TensorFlow and against differences. `harness.rs` says how to add a case.

mod harness;
mod tensorflow;

use tenrill_graph::array::Derivative;
use tenrill_proto::OpDef;
use tenrill_proto::op_def::ArgDef;
use tenrill_tensor::DType;

use self::harness::{Cases, KINDS, REALS};

macro_rules! families {
    ($($family:ident),* $(,)?) => {
        const FAMILIES: &[fn(&mut Cases)] = &[$($family::cases),*];

        $(#[test]
        fn $family() {
            let mut all = Cases::default();
            $family::cases(&mut all);
            all.check();
        })*
    };
}

mod arithmetic;
mod elementwise;
mod images;
mod indexing;
mod known_values;
mod layers;
mod linalg;
mod pixels;
mod products;
mod quantization;
mod reductions;
mod shapes;
mod sparse;
mod special;
mod statistics;
mod windows;

families![
    arithmetic,
    elementwise,
    images,
    indexing,
    layers,
    linalg,
    pixels,
    products,
    quantization,
    reductions,
    shapes,
    sparse,
    special,
    statistics,
    windows
];

/// The backward walk itself follows these, as it does the frames of a loop.
const CONTROL_FLOW: &[&str] = &["Enter", "Exit", "Merge", "NextIteration", "Switch", "_SwitchN"];

/// Whether an op means something only in a program, and so has its gradient tested in one.
fn needs_a_program(op: &OpDef) -> bool {
    let is_handle = |argument: &ArgDef| {
        argument.is_ref || [DType::Resource, DType::Variant].map(DType::code).contains(&argument.r#type)
    };
    op.input_arg.iter().chain(&op.output_arg).any(is_handle) || op.attr.iter().any(|attr| attr.r#type.contains("func"))
}

#[test]
fn every_op_has_its_rule_and_every_rule_a_case() {
    let (registry, theirs, mut all) = (tenrill_ops::registry(), tensorflow::registered().unwrap(), Cases::default());
    FAMILIES.iter().for_each(|add| add(&mut all));
    let complain = |name: &str| {
        let (op, signature) = registry.get(name).unwrap();
        // Where TensorFlow's rule gives nothing, a case shows that.
        let has_case = all.0.iter().any(|spec| spec.case.op() == name);
        let complaint = match (op.derivative, theirs.get(name)) {
            _ if needs_a_program(signature) || CONTROL_FLOW.contains(&name.trim_start_matches("Ref")) => return None,
            (Derivative::Unknown, Some(true)) if !tenrill_autodiff::has_gradient(registry, name) => "has no rule",
            (Derivative::Unknown, Some(false)) => "is not marked `no_gradient`",
            _ if has_case || EXEMPT.contains(&name) => return None,
            (Derivative::Rule(_), _) | (Derivative::None, Some(true)) => "has no case",
            _ => return None,
        };
        Some(format!("{name} {complaint}"))
    };
    let mut complaints: Vec<_> = registry.names().filter_map(complain).collect();
    complaints.sort();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

/// The first three give integers or booleans. `PreventGradient` has a test of its own, and `RandomGamma`, which never
/// repeats itself, has the rule of its stateless versions.
const EXEMPT: &[&str] = &["ArgMax", "ArgMin", "LoopCond", "PreventGradient", "RandomGamma"];
