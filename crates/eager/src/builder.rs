//! A context as the builder of ops on arrays.

use std::sync::Arc;

use tenrill_graph::array::{Array, Arrays, Attr, Builder, Call};
use tenrill_graph::{Library, Registry};
use tenrill_proto::FunctionDefLibrary;
use tenrill_tensor::{Result, ResultExt, Tensor};

use crate::{Context, Handle, Operation};

impl Handle {
    #[inline]
    pub fn into_array(self: Arc<Self>) -> Array {
        Array::from_content(self)
    }

    /// The array itself if it is eager. Any other must have a value, as a traced constant does.
    #[inline]
    pub fn from_array(array: Array) -> Result<Arc<Self>> {
        array.into_content().or_else(|other| other.tensor().map(Self::new))
    }
}

impl Operation {
    pub fn from_call(context: &Context, call: Call) -> Result<Self> {
        let mut op = Self::new(context, &call.op)?;
        call.attrs.into_iter().for_each(|(name, value)| op.set_attr(&name, &Attr::from(value).0));
        op.set_device(call.device.as_deref().unwrap_or_default())?;
        for (index, input) in call.inputs.into_iter().enumerate() {
            op.add_input(Handle::from_array(input).context(|| format!("input {index} of {}", call.op))?);
        }
        Ok(op)
    }

    /// The same call, for a layer such as a tape to record.
    pub fn to_call(&self) -> Result<Call> {
        let inputs = self.inputs.iter().cloned().map(Handle::into_array).collect();
        let device = self.device().map(ToString::to_string);
        Ok(Call { op: self.name().to_owned().into(), inputs, attrs: self.given_attrs()?, device, name: None })
    }

    /// How many outputs it has. A list whose length is not set counts as empty, and running the op says what is wrong.
    pub fn output_count(&self) -> usize {
        let outputs = &self.signature().output_arg;
        let is_single = |output: &tenrill_proto::op_def::ArgDef| !crate::operation::is_list(output);
        outputs.iter().map(|output| if is_single(output) { 1 } else { self.argument_len(output).unwrap_or(0) }).sum()
    }
}

impl Builder for Context {
    fn apply(&self, call: Call) -> Result<Arrays> {
        let mut op = Operation::from_call(self, call)?;
        let capacity = op.output_count();
        Ok(self.execute(&mut op, capacity)?.into_iter().map(Handle::into_array).collect())
    }

    fn constant(&self, tensor: Tensor) -> Result<Array> {
        Ok(Handle::new(tensor).into_array())
    }

    fn registry(&self) -> &'static Registry {
        tenrill_ops::registry()
    }

    fn functions(&self) -> Library {
        self.session().graph().read().library.clone()
    }

    fn add_functions(&self, functions: FunctionDefLibrary) -> Result<()> {
        let mut added = Library::default();
        added.extend(functions)?;
        // Nothing is added unless all can be.
        Builder::functions(self).extend(added.to_proto())?;
        added.functions().try_for_each(|function| {
            let gradient = added.gradient(function.name()).map(|name| added.get(name).cloned().or(self.function(name)));
            self.add_function_with_gradient(function, gradient.transpose()?.as_ref())
        })
    }

    fn signature(&self, op: &str) -> Result<std::borrow::Cow<'static, tenrill_proto::OpDef>> {
        use std::borrow::Cow;
        match self.registry().get(op) {
            Ok((_, signature)) => Ok(Cow::Borrowed(signature)),
            Err(unknown) => Ok(Cow::Owned(self.function(op).map_err(|_| unknown)?.signature()?.clone())),
        }
    }
}
