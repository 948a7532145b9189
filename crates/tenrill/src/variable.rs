//! Arrays that can change.

use std::sync::Arc;

use tenrill_graph::array::{Arg, Array};
use tenrill_graph::{Handle, PartialShape};
use tenrill_tensor::{DType, Result, ResultExt, ensure};

use crate::{array, call, ops};

/// A value that assignments change, eagerly or within traced functions. A clone is the same variable.
///
/// Where an op takes an input, `&variable` reads it.
#[derive(Clone, Debug)]
pub struct Variable {
    name: Arc<str>,
    handle: Array,
    dtype: DType,
    shape: PartialShape,
}

impl Variable {
    /// The name is the variable's key in checkpoints. The dtype and shape stay those of the first value.
    pub fn new(name: &str, value: impl Into<Arg>) -> Result<Self> {
        let value = array(value)?;
        let (dtype, shape) = (value.dtype(), value.shape());
        let new = call("VarHandleOp").attr("shared_name", Handle::ANONYMOUS).attr("debug_name", name);
        let handle = new.attr("dtype", dtype).attr("shape", shape.clone()).output()?;
        ensure!(
            !handle.is_traced(),
            FailedPrecondition,
            "variable {name} would start anew on each call: make it outside the traced function"
        );
        let variable = Self::from_handle(name, handle, dtype, shape);
        variable.assign(value).map(|()| variable)
    }

    pub(crate) fn from_handle(name: &str, handle: Array, dtype: DType, shape: PartialShape) -> Self {
        Self { name: name.into(), handle, dtype, shape }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &PartialShape {
        &self.shape
    }

    /// What ops on resources take, and what a tape watches.
    pub fn handle(&self) -> &Array {
        &self.handle
    }

    /// The value now. Later assignments do not change it.
    pub fn read(&self) -> Result<Array> {
        ops::read_variable_op(&self.handle, self.dtype)
    }

    /// Some rows of the value. The gradient has only those rows.
    pub fn gather(&self, indices: impl Into<Arg>) -> Result<Array> {
        ops::resource_gather(&self.handle, indices, self.dtype)
    }

    pub fn assign(&self, value: impl Into<Arg>) -> Result<()> {
        self.update("AssignVariableOp", value.into())
    }

    pub fn assign_add(&self, value: impl Into<Arg>) -> Result<()> {
        self.update("AssignAddVariableOp", value.into())
    }

    pub fn assign_sub(&self, value: impl Into<Arg>) -> Result<()> {
        self.update("AssignSubVariableOp", value.into())
    }

    fn update(&self, op: &'static str, value: Arg) -> Result<()> {
        let mut update = call(op).input(&self.handle).input(value).attr("dtype", self.dtype);
        if op == "AssignVariableOp" && self.shape.concrete().is_some() {
            update = update.attr("validate_shape", true);
        }
        update.run().context(|| format!("variable {}", self.name))
    }

    /// Fails unless the variable could hold such a value.
    pub(crate) fn check(&self, what: &str, dtype: DType, shape: &PartialShape) -> Result<()> {
        let Self { name, dtype: own_dtype, shape: own_shape, .. } = self;
        let fits = *own_dtype == dtype && own_shape.merge(shape).is_ok();
        ensure!(fits, "variable {name} is {own_dtype} {own_shape:?}, but {what} is {dtype} {shape:?}");
        Ok(())
    }
}

impl From<&Variable> for Arg {
    fn from(variable: &Variable) -> Self {
        variable.read().into()
    }
}
