//! Attr values: an integer, float, `bool`, `&str`, dtype, shape or function, or an array, slice or `Vec` of one.

use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::{AttrValue, Bytes, NameAttrList, TensorProto, TensorShapeProto};
use tenrill_tensor::DType;

use crate::{Function, Input};

#[derive(Clone, Debug)]
pub struct Attr(pub(crate) Value);

impl From<Attr> for AttrValue {
    fn from(attr: Attr) -> Self {
        Self { value: Some(attr.0) }
    }
}

/// A shape in which -1 is an unknown size.
pub fn shape(sizes: &[i64]) -> TensorShapeProto {
    TensorShapeProto::from_dims(sizes.iter().copied())
}

pub fn unknown_shape() -> TensorShapeProto {
    TensorShapeProto { unknown_rank: true, ..Default::default() }
}

pub fn attr_tensor(input: impl Into<Input>) -> Attr {
    TensorProto::from_tensor(&input.into().to_tensor(0)).expect("an input can be serialized").into()
}

impl From<TensorProto> for Attr {
    fn from(tensor: TensorProto) -> Self {
        Self(Value::Tensor(tensor.into()))
    }
}

macro_rules! attrs {
    ($($type:ty: $variant:ident, $field:ident => $convert:expr;)*) => {$(
        impl From<$type> for Attr {
            fn from(value: $type) -> Self {
                Self(Value::$variant($convert(value).into()))
            }
        }

        impl From<Vec<$type>> for Attr {
            fn from(values: Vec<$type>) -> Self {
                let list = ListValue { $field: values.into_iter().map($convert).collect(), ..Default::default() };
                Self(Value::List(list.into()))
            }
        }

        impl From<&[$type]> for Attr {
            fn from(values: &[$type]) -> Self {
                values.to_vec().into()
            }
        }

        impl<const N: usize> From<[$type; N]> for Attr {
            fn from(values: [$type; N]) -> Self {
                Vec::from(values).into()
            }
        }
    )*};
}

attrs! {
    i32: I, i => i64::from;
    i64: I, i => i64::from;
    usize: I, i => |value| value as i64;
    f32: F, f => f32::from;
    bool: B, b => bool::from;
    &str: S, s => |text: &str| Bytes::copy_from_slice(text.as_bytes());
    DType: Type, r#type => DType::code;
    TensorShapeProto: Shape, shape => TensorShapeProto::from;
    &Function: Func, func => |function: &Function| NameAttrList { name: function.name.clone(), ..Default::default() };
}

impl std::fmt::Display for Attr {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.0 {
            Value::Type(code) => write!(f, "{}", DType::from_code(*code).map_or("?", DType::name)),
            Value::List(list) if !list.i.is_empty() => write!(f, "{:?}", list.i),
            Value::List(_) | Value::Tensor(_) => f.write_str("..."),
            other => write!(f, "{other:?}"),
        }
    }
}
