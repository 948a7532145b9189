//! Writes the list behind `tenrill::ops` from the signatures, or checks that it is current.

use std::fs;

use tenrill_oracle::repository;
use tenrill_proto::OpDef;
use tenrill_proto::op_def::{ArgDef, AttrDef};

const UPDATE_VARIABLE: &str = "TENRILL_UPDATE_OPS";
const HEADER: &str = "// Generated from the ops' signatures by `make ops`.\n";
const KEYWORDS: &[&str] = &["box", "const", "fn", "for", "if", "in", "mod", "ref", "type", "where", "while"];

fn identifier(name: &str) -> String {
    if KEYWORDS.contains(&name) { format!("r#{name}") } else { name.into() }
}

/// As TensorFlow's Python names go: `Conv2DBackpropInput` is `conv2d_backprop_input`.
fn snake_case(name: &str) -> String {
    let letters: Vec<_> = name.chars().collect();
    let mut snake = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let is_by_lower = |other: usize| letters.get(other).is_some_and(char::is_ascii_lowercase);
        if index > 0 && letter.is_ascii_uppercase() && (is_by_lower(index - 1) || is_by_lower(index + 1)) {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

fn rust_type(kind: &str) -> String {
    match kind {
        "int" => "i64",
        "float" => "f32",
        "bool" => "bool",
        "string" => "&str",
        "type" => "DType",
        "shape" => "PartialShape",
        "tensor" => "TensorProto",
        "func" => "NameAttrList",
        list => return format!("&[{}]", rust_type(&list["list(".len()..list.len() - 1])),
    }
    .into()
}

fn is_list(argument: &ArgDef) -> bool {
    !argument.number_attr.is_empty() || !argument.type_list_attr.is_empty()
}

fn line(op: &OpDef) -> String {
    let input = |input: &ArgDef| identifier(&input.name) + if is_list(input) { "[]" } else { "" };
    let inputs = op.input_arg.iter().map(input).collect::<Vec<_>>().join(", ");
    let is_implied = |attr: &AttrDef| {
        op.input_arg
            .iter()
            .any(|input| [&input.type_attr, &input.number_attr, &input.type_list_attr].contains(&&attr.name))
    };
    let [required, optional] = [false, true].map(|has_default| {
        let attrs = op.attr.iter().filter(|attr| !is_implied(attr) && attr.default_value.is_some() == has_default);
        let attrs: Vec<_> =
            attrs.map(|attr| format!("{}: {}", identifier(&attr.name), rust_type(&attr.r#type))).collect();
        if attrs.is_empty() { String::new() } else { format!("; {}", attrs.join(", ")) }
    });
    let outputs = match op.output_arg.len() {
        _ if op.output_arg.iter().any(is_list) => "Vec<Array>".into(),
        0 => "()".into(),
        1 => "Array".into(),
        count => format!("[Array; {count}]"),
    };
    format!("op!({} = {}({inputs}{required}) -> {outputs}{optional});\n", identifier(&snake_case(&op.name)), op.name)
}

#[test]
fn every_op_has_a_typed_function() {
    let registry = tenrill_ops::registry();
    let mut names: Vec<_> = registry.names().filter(|name| !name.starts_with('_')).collect();
    names.sort_unstable();
    let expected = names.into_iter().fold(HEADER.to_owned(), |text, name| text + &line(registry.get(name).unwrap().1));
    let path = repository().join("crates/tenrill/src/ops/generated.rs");
    if fs::read_to_string(&path).unwrap() != expected {
        assert!(std::env::var_os(UPDATE_VARIABLE).is_some(), "{path:?} is out of date: run `make ops`");
        fs::write(path, expected).unwrap();
    }
}
