//! One use of an op.

use std::borrow::Cow;

use smallvec::SmallVec;
use tenrill_proto::attr_value::Value;
use tenrill_proto::op_def::ArgDef;
use tenrill_proto::{AttrValue, OpDef};
use tenrill_tensor::{DType, Result, ResultExt, ensure, error};

use super::{Arg, Array, Arrays, Attr, Builder, current_builder};
use crate::{AttrMap, Attrs, implied_attrs};

/// What a [`Builder`] is given. The builder checks it against the op's signature.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The name of an op or a function.
    pub op: Cow<'static, str>,
    /// Those of all arguments, in order.
    pub inputs: Arrays,
    /// With those that the inputs imply, but perhaps without those that have defaults.
    pub attrs: AttrMap,
    pub device: Option<String>,
    /// What to name the node, if there is to be one.
    pub name: Option<String>,
}

/// Starts a call of an op or a function.
pub fn call(op: impl Into<Cow<'static, str>>) -> CallBuilder {
    CallBuilder { call: Call { op: op.into(), ..Default::default() }, ..Default::default() }
}

/// Starts a call with single inputs: `call!("Mul", &x, 2.0).output()`.
#[macro_export]
macro_rules! call {
    ($op:expr $(, $input:expr)* $(,)?) => { $crate::array::call($op)$(.input($input))* };
}

/// Gathers a call. Errors wait for its end, when it goes to the current builder.
#[derive(Clone, Default)]
#[must_use = "a call does nothing until its outputs are asked for, or it is run"]
pub struct CallBuilder {
    call: Call,
    args: SmallVec<[Arg; 4]>,
    /// How many of `args` each argument has.
    lengths: SmallVec<[usize; 4]>,
    inherited: AttrMap,
}

impl CallBuilder {
    pub fn input(self, input: impl Into<Arg>) -> Self {
        self.inputs([input.into()])
    }

    /// Gives the next argument, which is a list.
    pub fn inputs(mut self, inputs: impl IntoIterator<Item: Into<Arg>>) -> Self {
        let start = self.args.len();
        self.args.extend(inputs.into_iter().map(Into::into));
        self.lengths.push(self.args.len() - start);
        self
    }

    pub fn attr(mut self, name: &str, value: impl Into<Attr>) -> Self {
        self.call.attrs.insert(name.into(), value.into().into());
        self
    }

    /// Takes each attr that is neither given nor implied from another op's attr of the same name.
    pub fn attrs_of(mut self, other: Attrs) -> Self {
        let named = |name: &String| Some((name.clone(), other.value(name)?.clone()));
        self.inherited.extend(other.signature.attr.iter().filter_map(|attr| named(&attr.name)));
        self
    }

    pub fn device(mut self, device: impl Into<String>) -> Self {
        self.call.device = Some(device.into());
        self
    }

    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.call.name = Some(name.into());
        self
    }

    /// Applies the call, and gives all of its outputs.
    pub fn all(self) -> Result<Arrays> {
        let builder = current_builder()?;
        builder.apply(self.finish(&*builder)?)
    }

    /// Applies a call that has `N` outputs.
    pub fn outputs<const N: usize>(self) -> Result<[Array; N]> {
        let op = self.call.op.clone();
        let mut outputs = self.all()?.into_iter();
        ensure!(outputs.len() == N, "{op} has {} outputs, not {N}", outputs.len());
        Ok(std::array::from_fn(|_| outputs.next().expect("the count was checked")))
    }

    /// Applies a call that has one output.
    pub fn output(self) -> Result<Array> {
        self.outputs().map(|[output]| output)
    }

    /// Applies a call for its effect.
    pub fn run(self) -> Result<()> {
        self.all().map(drop)
    }

    /// The call, with literals made constants of `builder` and implied attrs filled in.
    pub fn finish(mut self, builder: &dyn Builder) -> Result<Call> {
        let signature = builder.signature(&self.call.op)?;
        let (expected, given) = (&signature.input_arg, self.lengths.len());
        let names = || expected.iter().map(|argument| &argument.name).collect::<Vec<_>>();
        ensure!(given == expected.len(), "{} takes the inputs {:?}, but got {given}", self.call.op, names());
        self.imply_from_arrays(&signature)?;

        let Self { mut call, args, lengths, mut inherited } = self;
        let mut args = args.into_iter();
        for (argument, len) in expected.iter().zip(lengths) {
            let mut dtypes = SmallVec::<[DType; 4]>::new();
            for (index, arg) in args.by_ref().take(len).enumerate() {
                let first = dtypes.first().copied().filter(|_| argument.type_list_attr.is_empty());
                let array = arg.into_array(expected_dtype(argument, index, &call.attrs).or(first), builder);
                let array = array.context(|| format!("input {} of {}", argument.name, call.op))?;
                dtypes.push(array.dtype());
                call.inputs.push(array);
            }
            let is_list = !argument.number_attr.is_empty() || !argument.type_list_attr.is_empty();
            ensure!(is_list || len == 1, "input {} of {} is one array, but got {len}", argument.name, call.op);
            implied_attrs(argument, &dtypes).for_each(|(name, value)| set_if_missing(&mut call.attrs, name, value));
        }
        for (name, value) in signature.attr.iter().filter_map(|attr| inherited.remove_entry(&attr.name)) {
            call.attrs.entry(name).or_insert(value);
        }
        Ok(call)
    }

    /// Sets the type attrs that inputs other than literals decide, wherever they stand.
    fn imply_from_arrays(&mut self, signature: &OpDef) -> Result<()> {
        let mut args = self.args.iter();
        for (argument, &len) in signature.input_arg.iter().zip(&self.lengths) {
            for arg in args.by_ref().take(len) {
                if let Some(dtype) = arg.dtype()?.filter(|_| !argument.type_attr.is_empty()) {
                    set_if_missing(&mut self.call.attrs, &argument.type_attr, Value::Type(dtype.code()));
                }
            }
        }
        Ok(())
    }
}

fn set_if_missing(attrs: &mut AttrMap, name: &str, value: Value) {
    if !attrs.contains_key(name) {
        attrs.insert(name.into(), AttrValue { value: Some(value) });
    }
}

fn expected_dtype(argument: &ArgDef, index: usize, attrs: &AttrMap) -> Option<DType> {
    let attr = attrs.get(&argument.type_attr).or_else(|| attrs.get(&argument.type_list_attr));
    DType::from_code(match attr.and_then(|attr| attr.value.as_ref()) {
        Some(Value::Type(code)) => *code,
        Some(Value::List(list)) => *list.r#type.get(index)?,
        _ => argument.r#type,
    })
}

impl Call {
    /// Checks the attrs, and the inputs' count and dtypes, against the op's signature.
    pub fn validate(&self, signature: &OpDef) -> Result<()> {
        let attrs = Attrs { signature, given: &self.attrs };
        let expected = attrs.validate().and_then(|()| attrs.input_types()).context(|| &self.op)?;
        if expected.iter().map(|port| port.dtype).eq(self.inputs.iter().map(Array::dtype)) {
            return Ok(());
        }
        let expected: Vec<_> = expected.iter().map(|port| port.dtype.name()).collect();
        let given: Vec<_> = self.inputs.iter().map(|input| input.dtype().name()).collect();
        Err(error!("{} takes ({}), but got ({})", self.op, expected.join(", "), given.join(", ")))
    }
}
