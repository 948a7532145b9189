//! One use of an op, gathered piece by piece.

use std::ffi::{CStr, CString};
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;
use tenrill_graph::{AttrMap, Attrs, DeviceName, Function, implied_attrs};
use tenrill_proto::attr_value::Value;
use tenrill_proto::op_def::ArgDef;
use tenrill_proto::{AttrValue, OpDef};
use tenrill_runtime::Cancellation;
use tenrill_tensor::{DType, Result, ensure, error};

use crate::attrs::EncodedAttrs;
use crate::{Context, DeviceId, Handle};

pub(crate) type Operands = SmallVec<[Arc<Handle>; 4]>;

/// What [`Context::execute`] takes. It can be [reset](Self::reset) for another op, and then keeps its memory.
#[derive(Default)]
pub struct Operation {
    callee: Callee,
    attrs: EncodedAttrs,
    /// A byte for each of the first arguments: the dtype that its input implies, or zero. Those in `attrs` come first.
    implied: u64,
    pub(crate) inputs: Operands,
    /// The argument that the next input is for. It is `None` once that cannot be told.
    next_argument: Option<usize>,
    pub(crate) placement: Placement,
    /// The device that was last asked for by name. It outlasts a reset, so that asking again parses nothing.
    request: Option<Box<Request>>,
    pub cancellation: Option<Arc<Cancellation>>,
}

#[derive(Clone, Default)]
enum Callee {
    #[default]
    None,
    Primitive(&'static OpDef),
    Function(Function),
}

impl Callee {
    #[inline]
    fn signature(&self) -> &OpDef {
        static EMPTY: LazyLock<OpDef> = LazyLock::new(OpDef::default);
        match self {
            Self::Primitive(signature) => signature,
            Self::Function(function) => function.signature().unwrap_or_else(|_| &EMPTY),
            Self::None => &EMPTY,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Placement {
    #[default]
    Anywhere,
    Requested,
    On(DeviceId),
}

struct Request {
    given: String,
    name: DeviceName,
    normalized: CString,
    allows_host: bool,
}

impl Operation {
    /// Starts an op, or a call of one of the context's functions.
    pub fn new(context: &Context, name: &str) -> Result<Self> {
        let mut op = Self::default();
        op.reset(context, name).map(|()| op)
    }

    /// The same op and attrs, with no inputs and no device.
    pub fn like(other: &Self) -> Self {
        Self { callee: other.callee.clone(), attrs: other.attrs.clone(), implied: other.implied, ..Self::default() }
    }

    #[inline]
    pub fn reset(&mut self, context: &Context, name: impl AsRef<[u8]>) -> Result<()> {
        let name = name.as_ref();
        self.clear();
        match self.callee {
            Callee::Primitive(known) if known.name.as_bytes().iter().eq(name) => self.attrs.clear(),
            _ => self.look_up(context, &String::from_utf8_lossy(name))?,
        }
        (self.implied, self.next_argument, self.placement) = (0, Some(0), Placement::Anywhere);
        Ok(())
    }

    fn look_up(&mut self, context: &Context, name: &str) -> Result<()> {
        self.callee = match tenrill_ops::registry().get(name) {
            Ok((_, signature)) => Callee::Primitive(signature),
            Err(_) => Callee::Function(context.function(name).map_err(|_| unknown(name))?),
        };
        self.attrs.reset(name);
        Ok(())
    }

    /// Lets go of the inputs and the cancellation.
    #[inline]
    pub fn clear(&mut self) {
        self.inputs.clear();
        (self.next_argument, self.cancellation) = (None, None);
    }

    #[inline]
    pub fn signature(&self) -> &OpDef {
        self.callee.signature()
    }

    pub fn name(&self) -> &str {
        &self.signature().name
    }

    /// Whether it runs functions, whose nodes have devices of their own.
    pub(crate) fn is_call(&self) -> bool {
        matches!(self.callee, Callee::Function(_))
            || self.signature().attr.iter().any(|attr| attr.r#type.contains("func"))
    }

    #[inline]
    pub fn inputs(&self) -> &[Arc<Handle>] {
        &self.inputs
    }

    /// Adds an input, and sets the attr for its dtype. If it is part of a list, no attr is inferred from here on.
    #[inline]
    pub fn add_input(&mut self, input: Arc<Handle>) {
        if let Some(index) = self.next_argument {
            let argument = self.callee.signature().input_arg.get(index).filter(|argument| !is_list(argument));
            self.next_argument = argument.map(|_| index + 1);
            match argument.filter(|argument| !argument.type_attr.is_empty()) {
                Some(_) if index < size_of_val(&self.implied) => self.implied |= (input.dtype() as u64) << (8 * index),
                Some(argument) => self.set_attr(&argument.type_attr.clone(), &Value::Type(input.dtype().code())),
                None => {}
            }
        }
        self.inputs.push(input);
    }

    /// Adds the inputs of a list argument, and sets the attrs for their count and dtypes.
    pub fn add_input_list(&mut self, inputs: &[Arc<Handle>]) -> Result<()> {
        if let Some(index) = self.next_argument {
            let callee = self.callee.clone();
            let signature = callee.signature();
            let argument = signature.input_arg.get(index).filter(|argument| is_list(argument));
            let argument = argument.ok_or_else(|| error!("argument {index} of {} is not a list", signature.name))?;
            let dtypes: SmallVec<[DType; 8]> = inputs.iter().map(|input| input.dtype()).collect();
            implied_attrs(argument, &dtypes).for_each(|(name, value)| self.set_attr(name, &value));
            self.next_argument = Some(index + 1);
        }
        self.inputs.extend(inputs.iter().cloned());
        Ok(())
    }

    /// The first value that an attr is given, or that an input implies, stays.
    #[inline]
    pub fn set_attr(&mut self, name: &str, value: &Value) {
        if !implied(&self.callee, self.implied).any(|(known, _)| known == name) {
            self.attrs.set(name, value);
        }
    }

    /// Sets each attr that `other` has.
    pub fn add_attrs(&mut self, other: &Self) {
        let is_unset = |name: &[u8]| !implied(&self.callee, self.implied).any(|(known, _)| known.as_bytes() == name);
        self.attrs.extend(&other.attrs, is_unset);
        implied(&other.callee, other.implied).for_each(|(name, code)| self.set_attr(name, &Value::Type(code)));
    }

    /// The attrs that were set or inferred.
    pub fn given_attrs(&self) -> Result<AttrMap> {
        let mut attrs = self.attrs.decode()?;
        for (name, code) in implied(&self.callee, self.implied) {
            attrs.entry(name.into()).or_insert(AttrValue { value: Some(Value::Type(code)) });
        }
        Ok(attrs)
    }

    /// Bytes that are equal only for the same op and attrs on the same device.
    #[inline]
    pub(crate) fn key(&mut self, device: DeviceId) -> &[u8] {
        self.attrs.key(device, self.implied)
    }

    /// Those, and the defaults of the others.
    pub fn all_attrs(&self) -> Result<AttrMap> {
        let mut attrs = self.given_attrs()?;
        for (name, default) in self.signature().attr.iter().filter_map(|a| Some((&a.name, a.default_value.as_ref()?))) {
            attrs.entry(name.clone()).or_insert_with(|| default.clone());
        }
        Ok(attrs)
    }

    /// How many tensors one of its arguments stands for.
    pub fn argument_len(&self, argument: &ArgDef) -> Result<usize> {
        let attrs = Attrs { signature: self.signature(), given: &self.given_attrs()? };
        for name in [&argument.number_attr, &argument.type_list_attr] {
            ensure!(name.is_empty() || attrs.value(name).is_some(), NotFound, "attr {name} is not set yet");
        }
        attrs.argument_len(argument)
    }

    /// Asks for a device by its whole name, or a part such as `/cpu:1`. An empty name asks for none.
    pub fn set_device(&mut self, text: &str) -> Result<()> {
        if text.is_empty() {
            self.placement = Placement::Anywhere;
            return Ok(());
        }
        if self.request.as_ref().is_none_or(|request| request.given != text) {
            let name: DeviceName = text.parse()?;
            let normalized = CString::new(name.to_string()).unwrap_or_default();
            let allows_host = name.matches(DeviceId::HOST.name());
            self.request = Some(Box::new(Request { given: text.into(), name, normalized, allows_host }));
        }
        self.placement = Placement::Requested;
        Ok(())
    }

    #[inline]
    pub fn place_on(&mut self, device: DeviceId) {
        self.placement = Placement::On(device);
    }

    /// The device that it ran on, or else the one that was asked for.
    pub fn device(&self) -> Option<&DeviceName> {
        match self.placement {
            Placement::Anywhere => None,
            Placement::Requested => self.request.as_ref().map(|request| &request.name),
            Placement::On(device) => Some(device.name()),
        }
    }

    /// That device as text, which is empty if there is none.
    pub fn device_text(&self) -> &CStr {
        match (self.placement, &self.request) {
            (Placement::On(device), _) => device.as_c_str(),
            (Placement::Requested, Some(request)) => &request.normalized,
            _ => c"",
        }
    }

    #[inline]
    pub(crate) fn allows_host(&self) -> bool {
        match self.placement {
            Placement::Anywhere => true,
            Placement::Requested => self.request.as_ref().is_some_and(|request| request.allows_host),
            Placement::On(device) => device == DeviceId::HOST,
        }
    }

    /// After a run, inputs that are added imply no attrs.
    #[inline]
    pub fn finish(&mut self) {
        self.inputs.clear();
        self.next_argument = None;
    }
}

/// The attrs that [`Operation::implied`] stands for, with their dtypes' codes.
#[inline]
fn implied(callee: &Callee, dtypes: u64) -> impl Iterator<Item = (&str, i32)> {
    let arguments = callee.signature().input_arg.iter().zip(dtypes.to_le_bytes());
    arguments.filter(|&(_, code)| code != 0).map(|(argument, code)| (argument.type_attr.as_str(), code.into()))
}

#[inline]
pub(crate) fn is_list(argument: &ArgDef) -> bool {
    !argument.number_attr.is_empty() || !argument.type_list_attr.is_empty()
}

fn unknown(name: &str) -> tenrill_tensor::Error {
    error!(NotFound, "{name:?} is neither a supported op nor a function of this context")
}
