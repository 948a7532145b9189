//! Parses the signatures that [`op!`](crate::op) takes.

use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::op_def::{ArgDef, AttrDef};
use tenrill_proto::{AttrValue, Bytes, OpDef, OpDeprecation, TensorProto, TensorShapeProto};
use tenrill_tensor::DType;

use crate::PartialShape;

pub(crate) fn parse(name: &str, text: &str) -> Option<OpDef> {
    let (arguments, clauses) = text.split_once(" where ").unwrap_or((text, ""));
    let (inputs, outputs) = arguments.split_once(" -> ")?;
    let side = |text| items(enclosed(text, "(", ")")?).map(argument).collect::<Option<_>>();
    let mut op =
        OpDef { name: name.into(), input_arg: side(inputs)?, output_arg: side(outputs)?, ..Default::default() };
    for clause in clauses.split("; ").filter(|clause| !clause.is_empty()) {
        match clause {
            "stateful" => op.is_stateful = true,
            "distributed" => op.is_distributed_communication = true,
            "commutative" => op.is_commutative = true,
            "aggregate" => op.is_aggregate = true,
            "allows_uninitialized_input" => op.allows_uninitialized_input = true,
            _ => match clause.strip_prefix("removed_in ") {
                Some(version) => {
                    op.deprecation = Some(OpDeprecation { version: version.parse().ok()?, ..Default::default() });
                }
                None => op.attr.push(attr(clause)?),
            },
        }
    }
    Some(op)
}

fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(", ").filter(|item| !item.is_empty())
}

/// `name: [ref] [N *] TYPE`, where `...T` is a list of types.
fn argument(text: &str) -> Option<ArgDef> {
    let (name, kind) = text.split_once(": ")?;
    let (is_ref, kind) = kind.strip_prefix("ref ").map_or((false, kind), |kind| (true, kind));
    let (count, kind) = kind.split_once(" * ").unwrap_or(("", kind));
    let mut argument = ArgDef { name: name.into(), is_ref, number_attr: count.into(), ..Default::default() };
    match (kind.strip_prefix("..."), DType::from_name(kind)) {
        (Some(list), _) => argument.type_list_attr = list.into(),
        (None, Some(dtype)) => argument.r#type = dtype.code(),
        (None, None) => argument.type_attr = kind.into(),
    }
    Some(argument)
}

/// `name: KIND [>= MINIMUM] [= DEFAULT]`.
fn attr(text: &str) -> Option<AttrDef> {
    let (name, rest) = text.split_once(": ")?;
    let (rest, default) = rest.split_once(" = ").map_or((rest, None), |(rest, default)| (rest, Some(default)));
    let (kind, minimum) = rest.split_once(" >= ").map_or((rest, None), |(kind, minimum)| (kind, Some(minimum)));
    let (is_list, kind) = enclosed(kind, "list(", ")").map_or((false, kind), |kind| (true, kind));
    let (kind, allowed) = match enclosed(kind, "{", "}") {
        Some(set) if set.starts_with('\'') => ("string", Some(list("string", items(set))?)),
        Some(set) => ("type", Some(list("type", items(set).flat_map(|name| type_group(name).split(' ')))?)),
        None => (kind, None),
    };
    let default = match default {
        Some(text) if is_list => Some(list(kind, items(enclosed(text, "[", "]")?))?),
        Some(text) => Some(literal(kind, text)?),
        None => None,
    };
    let wrap = |value| AttrValue { value: Some(value) };
    Some(AttrDef {
        name: name.into(),
        r#type: if is_list { format!("list({kind})") } else { kind.into() },
        default_value: default.map(wrap),
        has_minimum: minimum.is_some(),
        minimum: minimum.unwrap_or("0").parse().ok()?,
        allowed_values: allowed.map(wrap),
        description: String::new(),
    })
}

fn type_group(name: &str) -> &str {
    match name {
        "floats" => "float16 bfloat16 float32 float64",
        "signed" => "int8 int16 int32 int64",
        "unsigned" => "uint8 uint16 uint32 uint64",
        "integers" => "int8 int16 int32 int64 uint8 uint16 uint32 uint64",
        "complex" => "complex64 complex128",
        "quantized" => "qint8 quint8 qint16 quint16 qint32",
        "indices" => "int32 int64",
        _ => name,
    }
}

fn literal(kind: &str, text: &str) -> Option<Value> {
    Some(match kind {
        "int" => Value::I(text.parse().ok()?),
        "float" => Value::F(text.parse().ok()?),
        "bool" => Value::B(text.parse().ok()?),
        "string" => Value::S(Bytes::copy_from_slice(enclosed(text, "'", "'")?.as_bytes())),
        "type" => Value::Type(DType::from_name(text)?.code()),
        "shape" if text == "?" => Value::Shape(PartialShape::UNKNOWN.to_proto()),
        "shape" => {
            let sizes: Option<Vec<_>> = items(enclosed(text, "[", "]")?).map(|size| size.parse().ok()).collect();
            Value::Shape(PartialShape::from_sizes(&sizes?).ok()?.to_proto())
        }
        // A vector of narrow integers, such as `uint8[255, 0]`.
        "tensor" => {
            let (dtype, elements) = text.strip_suffix(']')?.split_once('[')?;
            let int_val: Vec<_> = items(elements).map(|element| element.parse().ok()).collect::<Option<_>>()?;
            let tensor_shape = Some(TensorShapeProto::from_dims([int_val.len() as i64]));
            let dtype = DType::from_name(dtype)?.code();
            Value::Tensor(TensorProto { dtype, tensor_shape, int_val, ..Default::default() }.into())
        }
        _ => return None,
    })
}

fn list<'a>(kind: &str, texts: impl Iterator<Item = &'a str>) -> Option<Value> {
    let mut list = Box::<ListValue>::default();
    for text in texts {
        match literal(kind, text)? {
            Value::I(value) => list.i.push(value),
            Value::F(value) => list.f.push(value),
            Value::S(value) => list.s.push(value),
            Value::Type(value) => list.r#type.push(value),
            _ => return None,
        }
    }
    Some(Value::List(list))
}
