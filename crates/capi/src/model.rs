//! `Tenrill_Model`: a loaded model that is run by the names of its signatures, and can be trained and saved.

use std::ffi::{CString, c_char, c_int};
use std::ptr::null;
use std::sync::{Arc, OnceLock};

use tenrill::{Outputs, Signature, Variable};
use tenrill_eager::{Context, Handle};
use tenrill_storage::path_from_bytes;
use tenrill_tensor::{Result, error};

use crate::boundary::{Text, array, c_string, fill, guard, required, room, to_int};
use crate::eager::{Lent, Shared};
use crate::status::Status;
use crate::tensor::Tensor;

struct Model {
    inner: tenrill::Model,
    variables: OnceLock<Result<Vec<Entry>>>,
}

struct Entry {
    name: CString,
    handle: Arc<Handle>,
    is_trainable: bool,
}

impl Model {
    fn signature(&self, name: Text) -> Result<&Signature> {
        if name.bytes().is_empty() { self.inner.default_signature() } else { self.inner.signature(&name.get()) }
    }

    fn variables(&self) -> Result<&[Entry]> {
        let list = || {
            let trainable = self.inner.trainable_variables()?;
            let entry = |variable: &Variable| {
                let is_trainable = trainable.iter().any(|other| other.name() == variable.name());
                Ok(Entry {
                    name: c_string(variable.name()),
                    handle: Handle::from_array(variable.handle().clone())?,
                    is_trainable,
                })
            };
            self.inner.variables()?.iter().map(entry).collect()
        };
        self.variables.get_or_init(list).as_deref().map_err(Clone::clone)
    }

    fn variable(&self, index: c_int) -> Result<&Entry> {
        let all = self.variables()?;
        let entry = usize::try_from(index).ok().and_then(|index| all.get(index));
        entry.ok_or_else(|| error!(OutOfRange, "the model has {} variables, so no variable {index}", all.len()))
    }
}

/// The names of a call's inputs and outputs.
struct Names {
    inputs: Vec<String>,
    outputs: Vec<String>,
}

impl Names {
    /// Checks the outputs before anything runs.
    fn new(signature: &Signature, inputs: &[Text], outputs: &[Text]) -> Result<Self> {
        let [inputs, outputs] =
            [inputs, outputs].map(|names| names.iter().map(|name| name.get().into()).collect::<Vec<String>>());
        outputs.iter().try_for_each(|name| signature.output(name).map(drop))?;
        Ok(Self { inputs, outputs })
    }

    fn with<T>(&self, values: Vec<T>) -> impl Iterator<Item = (&str, T)> {
        self.inputs.iter().map(String::as_str).zip(values)
    }

    fn pick<T: Clone, R>(&self, outputs: Outputs<T>, convert: impl Fn(T) -> Result<R>) -> Result<Vec<Option<R>>> {
        self.outputs.iter().map(|name| convert(outputs.get(name)?.clone()).map(Some)).collect()
    }
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_LoadModel(path: Text, status: Option<&mut Status>) -> Option<Box<Model>> {
    guard(status, || {
        Ok(Model { inner: tenrill::Model::load(path_from_bytes(path.bytes()))?, variables: OnceLock::new() }.into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_DeleteModel(_: Option<Box<Model>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenrill_ModelRun(
    model: Option<&Model>,
    signature: Text,
    input_names: *const Text,
    inputs: *const Option<&Tensor>,
    input_count: c_int,
    output_names: *const Text,
    outputs: *mut Option<Box<Tensor>>,
    output_count: c_int,
    status: Option<&mut Status>,
) {
    // SAFETY: the caller's arrays.
    guard(status, || unsafe {
        room(outputs, output_count)?.iter_mut().for_each(|output| _ = output.write(None));
        let (model, signature) = (required(model)?, required(model)?.signature(signature)?);
        let names = Names::new(signature, array(input_names, input_count)?, array(output_names, output_count)?)?;
        let values =
            array(inputs, input_count)?.iter().map(|&input| required(input)?.to_value()).collect::<Result<_>>()?;
        fill(outputs, output_count, names.pick(model.inner.run_signature(signature, names.with(values))?, Tensor::new)?)
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenrill_ModelCall(
    model: Option<&Model>,
    context: Option<&Context>,
    signature: Text,
    input_names: *const Text,
    inputs: *const Option<Lent<Handle>>,
    input_count: c_int,
    output_names: *const Text,
    outputs: *mut Option<Shared<Handle>>,
    output_count: c_int,
    status: Option<&mut Status>,
) {
    // SAFETY: the caller's arrays.
    guard(status, || unsafe {
        room(outputs, output_count)?.iter_mut().for_each(|output| _ = output.write(None));
        let (model, signature) = (required(model)?, required(model)?.signature(signature)?);
        let names = Names::new(signature, array(input_names, input_count)?, array(output_names, output_count)?)?;
        let values = crate::eager::read_handles(inputs, input_count)?.into_iter().map(Handle::into_array).collect();
        let call = || model.inner.call_signature(signature, names.with(values));
        let results = crate::tape::recorded(required(context)?.shared()?, call)?;
        fill(outputs, output_count, names.pick(results, |array| Handle::from_array(array).map(Shared::from))?)
    });
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_ModelVariableCount(model: Option<&Model>, status: Option<&mut Status>) -> c_int {
    guard(status, || Ok(to_int(required(model)?.variables()?.len()))).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_ModelVariable(
    model: Option<&Model>,
    index: c_int,
    status: Option<&mut Status>,
) -> Option<Lent<Handle>> {
    guard(status, || Ok(Lent::of(&required(model)?.variable(index)?.handle)))
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_ModelVariableName(
    model: Option<&Model>,
    index: c_int,
    status: Option<&mut Status>,
) -> *const c_char {
    guard(status, || Ok(required(model)?.variable(index)?.name.as_ptr())).unwrap_or(null())
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_ModelVariableIsTrainable(
    model: Option<&Model>,
    index: c_int,
    status: Option<&mut Status>,
) -> bool {
    guard(status, || Ok(required(model)?.variable(index)?.is_trainable)).unwrap_or(false)
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_ModelSave(model: Option<&Model>, folder: Text, status: Option<&mut Status>) {
    guard(status, || required(model)?.inner.save(path_from_bytes(folder.bytes())));
}
