//! Attr values from Rust values.

use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::{AttrValue, Bytes, NameAttrList, TensorProto, TensorShapeProto};
use tenrill_tensor::DType;

use crate::PartialShape;

/// An integer, float, `bool`, string, dtype, shape, tensor or function, or an array, slice or `Vec` of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Attr(pub Value);

/// What an attr can be, or be a list of.
pub trait AttrItem {
    fn into_value(self) -> Value;
    fn push_to(self, list: &mut ListValue);
}

macro_rules! items {
    ($($type:ty: $variant:ident, $field:ident => $convert:expr;)*) => {$(
        impl AttrItem for $type {
            fn into_value(self) -> Value {
                Value::$variant($convert(self).into())
            }

            fn push_to(self, list: &mut ListValue) {
                list.$field.push($convert(self));
            }
        }
    )*};
}

items! {
    i32: I, i => i64::from;
    i64: I, i => i64::from;
    usize: I, i => |value| value as i64;
    f32: F, f => f32::from;
    f64: F, f => |value| value as f32;
    bool: B, b => bool::from;
    &str: S, s => |text: &str| Bytes::copy_from_slice(text.as_bytes());
    String: S, s => Bytes::from;
    Bytes: S, s => Bytes::from;
    DType: Type, r#type => DType::code;
    PartialShape: Shape, shape => |shape: PartialShape| shape.to_proto();
    TensorShapeProto: Shape, shape => TensorShapeProto::from;
    TensorProto: Tensor, tensor => TensorProto::from;
    NameAttrList: Func, func => NameAttrList::from;
}

impl<T: AttrItem> From<T> for Attr {
    fn from(item: T) -> Self {
        Self(item.into_value())
    }
}

impl<T: AttrItem> FromIterator<T> for Attr {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Box::<ListValue>::default();
        items.into_iter().for_each(|item| item.push_to(&mut list));
        Self(Value::List(list))
    }
}

impl<T: AttrItem> From<Vec<T>> for Attr {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: AttrItem, const N: usize> From<[T; N]> for Attr {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<T: AttrItem + Clone> From<&[T]> for Attr {
    fn from(items: &[T]) -> Self {
        items.iter().cloned().collect()
    }
}

impl From<AttrValue> for Attr {
    /// An empty list may be written as no value at all.
    fn from(attr: AttrValue) -> Self {
        Self(attr.value.unwrap_or_else(|| Value::List(Box::default())))
    }
}

impl From<Attr> for AttrValue {
    fn from(attr: Attr) -> Self {
        Self { value: Some(attr.0) }
    }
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
