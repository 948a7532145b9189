//! A node's attrs, read through its op's signature.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::op_def::{ArgDef, AttrDef};
use tenrill_proto::{AttrValue, NameAttrList, OpDef, REFERENCE_DTYPE_OFFSET, dtype};
use tenrill_tensor::{DType, Result, ResultExt, Tensor, bail, ensure, error};

use crate::PartialShape;

pub type AttrMap = BTreeMap<String, AttrValue>;

/// The most tensors in one list argument. A file gives the count as one number, so it is checked before it is used.
const MAX_ARGUMENT_LEN: usize = 1 << 20;

/// The type of one input or output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortType {
    pub dtype: DType,
    /// Whether it is a reference variable.
    pub is_ref: bool,
}

impl PortType {
    pub fn from_code(code: i32) -> Result<Self> {
        Ok(Self { dtype: dtype(code)?, is_ref: code > REFERENCE_DTYPE_OFFSET })
    }

    /// Checks that a tensor of this type can be the input at `index`.
    pub(crate) fn fit(self, index: usize, expected: Self) -> Result<()> {
        ensure!(self.dtype == expected.dtype, "input {index} must be {}, and is {}", expected.dtype, self.dtype);
        ensure!(self.is_ref || !expected.is_ref, "input {index} must be a reference variable");
        Ok(())
    }

    pub fn code(self) -> i32 {
        self.dtype.code() + if self.is_ref { REFERENCE_DTYPE_OFFSET } else { 0 }
    }
}

/// The given attrs, with the signature's defaults for those left out.
#[derive(Clone, Copy)]
pub struct Attrs<'a> {
    pub signature: &'a OpDef,
    pub given: &'a AttrMap,
}

impl<'a> Attrs<'a> {
    pub fn value(&self, name: &str) -> Option<&'a AttrValue> {
        let default = || self.signature.attr.iter().find(|attr| attr.name == name)?.default_value.as_ref();
        self.given.get(name).or_else(default)
    }

    pub fn get<T: FromAttr<'a>>(&self, name: &str) -> Result<T> {
        T::from_attr(self.required(name)?).context(|| format!("attr {name}"))
    }

    /// For an attr that only some versions of an op have.
    pub fn get_or<T: FromAttr<'a>>(&self, name: &str, otherwise: T) -> Result<T> {
        if self.signature.attr.iter().any(|attr| attr.name == name) { self.get(name) } else { Ok(otherwise) }
    }

    fn required(&self, name: &str) -> Result<&'a Value> {
        // An empty list may be written as no value at all.
        static EMPTY: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| Value::List(Box::default()));
        let attr = self.value(name).ok_or_else(|| error!("attr {name} is missing"))?;
        Ok(attr.value.as_ref().unwrap_or_else(|| &EMPTY))
    }

    /// Checks each declared attr's kind, minimum and allowed values.
    pub fn validate(&self) -> Result<()> {
        self.signature.attr.iter().try_for_each(|attr| check_named(attr, self.required(&attr.name)?))
    }

    /// Like `validate`, but allows the placeholders that a function's caller fills. Says whether there are any.
    pub(crate) fn validate_template(&self) -> Result<bool> {
        self.signature.attr.iter().try_fold(false, |has_placeholders, attr| match self.required(&attr.name)? {
            Value::Placeholder(_) => Ok(true),
            value => check_named(attr, value).map(|()| has_placeholders),
        })
    }

    /// How many tensors an argument stands for.
    pub fn argument_len(&self, argument: &ArgDef) -> Result<usize> {
        if !argument.type_list_attr.is_empty() {
            return Ok(self.get::<&ListValue>(&argument.type_list_attr)?.r#type.len());
        }
        let len = if argument.number_attr.is_empty() { 1 } else { self.get(&argument.number_attr)? };
        ensure!(len <= MAX_ARGUMENT_LEN, "{} has {len} tensors, and the limit is {MAX_ARGUMENT_LEN}", argument.name);
        Ok(len)
    }

    pub fn input_types(&self) -> Result<SmallVec<[PortType; 8]>> {
        self.types(&self.signature.input_arg)
    }

    pub fn output_types(&self) -> Result<SmallVec<[PortType; 8]>> {
        self.types(&self.signature.output_arg)
    }

    fn types(&self, arguments: &[ArgDef]) -> Result<SmallVec<[PortType; 8]>> {
        let mut types = SmallVec::new();
        for argument in arguments {
            let port = |dtype| PortType { dtype, is_ref: argument.is_ref };
            if !argument.type_list_attr.is_empty() {
                types.extend(self.get::<Vec<DType>>(&argument.type_list_attr)?.into_iter().map(port));
                continue;
            }
            let dtype = match argument.type_attr.as_str() {
                "" => dtype(argument.r#type)?,
                name => self.get(name)?,
            };
            types.extend(std::iter::repeat_n(port(dtype), self.argument_len(argument)?));
        }
        Ok(types)
    }
}

/// The attrs that follow from the dtypes of the tensors given for one argument.
pub fn implied_attrs<'a>(argument: &'a ArgDef, dtypes: &[DType]) -> impl Iterator<Item = (&'a str, Value)> + use<'a> {
    let types = || ListValue { r#type: dtypes.iter().map(|dtype| dtype.code()).collect(), ..Default::default() };
    let named = |name: &'a String| Some(name.as_str()).filter(|name| !name.is_empty());
    let implied = [
        named(&argument.type_attr).zip(dtypes.first().map(|dtype| Value::Type(dtype.code()))),
        named(&argument.number_attr).map(|name| (name, Value::I(dtypes.len() as i64))),
        named(&argument.type_list_attr).map(|name| (name, Value::List(types().into()))),
    ];
    implied.into_iter().flatten()
}

/// The kind of a value as a signature names it, and the number that a minimum applies to.
fn kind_and_size(value: &Value) -> (&'static str, i64) {
    match value {
        Value::S(_) => ("string", 0),
        Value::I(value) => ("int", *value),
        Value::F(_) => ("float", 0),
        Value::B(_) => ("bool", 0),
        Value::Type(_) => ("type", 0),
        Value::Shape(_) => ("shape", 0),
        Value::Tensor(_) => ("tensor", 0),
        Value::Func(_) => ("func", 0),
        Value::Placeholder(_) => ("placeholder", 0),
        Value::List(list) => [
            ("list(string)", list.s.len()),
            ("list(int)", list.i.len()),
            ("list(float)", list.f.len()),
            ("list(bool)", list.b.len()),
            ("list(type)", list.r#type.len()),
            ("list(shape)", list.shape.len()),
            ("list(tensor)", list.tensor.len()),
            ("list(func)", list.func.len()),
        ]
        .into_iter()
        .find(|&(_, len)| len > 0)
        .map_or(("list", 0), |(kind, len)| (kind, len as i64)),
    }
}

fn check_named(attr: &AttrDef, value: &Value) -> Result<()> {
    check(attr, value).context(|| format!("attr {}", attr.name))
}

fn check(attr: &AttrDef, value: &Value) -> Result<()> {
    let (kind, size) = kind_and_size(value);
    ensure!(attr.r#type.starts_with(kind), "expected {}, got {kind}", attr.r#type);
    ensure!(!attr.has_minimum || size >= attr.minimum, "expected at least {}, got {size}", attr.minimum);
    let Some(AttrValue { value: Some(Value::List(allowed)) }) = &attr.allowed_values else { return Ok(()) };
    let (types, strings) = match value {
        Value::Type(code) => (std::slice::from_ref(code), &[][..]),
        Value::S(string) => (&[][..], std::slice::from_ref(string)),
        Value::List(list) => (&list.r#type[..], &list.s[..]),
        _ => return Ok(()),
    };
    if let Some(&code) = types.iter().find(|code| !allowed.r#type.contains(code)) {
        let names: Vec<_> = allowed.r#type.iter().filter_map(|&code| DType::from_code(code)).map(DType::name).collect();
        bail!("{} is not one of {}", dtype(code)?, names.join(", "));
    }
    if let Some(string) = strings.iter().find(|string| !allowed.s.contains(string)) {
        let names: Vec<_> = allowed.s.iter().map(|name| String::from_utf8_lossy(name)).collect();
        bail!("{:?} is not one of {names:?}", String::from_utf8_lossy(string));
    }
    Ok(())
}

/// A Rust type that an attr can be read as.
pub trait FromAttr<'a>: Sized {
    fn from_attr(value: &'a Value) -> Result<Self>;
}

/// Each row gives a type, the variant that holds one, the list field that holds many, and the conversion.
macro_rules! from_attr {
    ($($type:ty: $variant:ident $(, $field:ident)? => |$item:ident| $convert:expr;)*) => {$(
        from_attr!(@one $type, $variant, |$item| $convert);
        from_attr!(@many $type, [$($field)?], |$item| $convert);
    )*};
    (@one $type:ty, $variant:ident, |$item:ident| $convert:expr) => {
        impl<'a> FromAttr<'a> for $type {
            fn from_attr(value: &'a Value) -> Result<Self> {
                let Value::$variant($item) = value else { bail!("a {} is the wrong kind", kind_and_size(value).0) };
                $convert
            }
        }
    };
    (@many $type:ty, [], |$item:ident| $convert:expr) => {};
    (@many $type:ty, [$field:ident], |$item:ident| $convert:expr) => {
        impl<'a> FromAttr<'a> for Vec<$type> {
            fn from_attr(value: &'a Value) -> Result<Self> {
                <&ListValue>::from_attr(value)?.$field.iter().map(|$item| $convert).collect()
            }
        }
    };
}

from_attr! {
    i64: I, i => |value| Ok(*value);
    usize: I, i => |value| usize::try_from(*value).map_err(|_| error!("{value} is negative"));
    f32: F, f => |value| Ok(*value);
    bool: B, b => |value| Ok(*value);
    &'a [u8]: S, s => |bytes| Ok(&bytes[..]);
    &'a str: S, s => |bytes| str::from_utf8(bytes).map_err(|_| error!("{bytes:?} is not UTF-8"));
    DType: Type, r#type => |code| dtype(*code);
    PartialShape: Shape, shape => |shape| PartialShape::from_proto(shape);
    Tensor: Tensor, tensor => |tensor| tensor.to_tensor();
    NameAttrList: Func, func => |func| Ok(NameAttrList::clone(func));
    &'a ListValue: List => |list| Ok(list);
}
