//! Attr values that only tests need.

pub use tenrill_graph::array::Attr;
use tenrill_graph::array::AttrItem;
use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::{NameAttrList, TensorProto, TensorShapeProto};

use crate::{Function, Input};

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

impl Function {
    fn reference(&self) -> NameAttrList {
        NameAttrList { name: self.name.clone(), ..Default::default() }
    }
}

impl AttrItem for &Function {
    fn into_value(self) -> Value {
        self.reference().into_value()
    }

    fn push_to(self, list: &mut ListValue) {
        self.reference().push_to(list);
    }
}
