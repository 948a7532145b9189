//! The value behind a resource or reference variable.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use tenrill_graph::prelude::*;

/// A variable that changed under this many compilations is no longer compiled in as a constant.
const MAX_THAWS: u32 = 2;

pub struct Variable {
    name: String,
    declared_shape: PartialShape,
    /// Counts writes. It changes only while `state` is locked.
    version: AtomicU64,
    /// Whether it has ever had a shape other than the declared one.
    has_strayed: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    value: Value,
    is_frozen: bool,
    thaws: u32,
}

#[derive(Default)]
enum Value {
    #[default]
    Unset,
    Plain(Tensor),
    Packed(Packing),
}

struct Packing {
    dtype: DType,
    shape: Shape,
    layout: String,
    weights: Arc<dyn Packed>,
}

impl Value {
    fn to_tensor(&self) -> Result<Option<Tensor>> {
        match self {
            Self::Unset => Ok(None),
            Self::Plain(tensor) => Ok(Some(tensor.clone())),
            Self::Packed(packing) => {
                let mut tensor = Tensor::allocate(packing.dtype, &packing.shape)?;
                packing.weights.unpack(&mut tensor)?;
                Ok(Some(tensor))
            }
        }
    }
}

impl Variable {
    pub fn new(name: &str, declared_shape: PartialShape) -> Self {
        Self {
            name: name.into(),
            declared_shape,
            version: AtomicU64::new(0),
            has_strayed: false.into(),
            state: Mutex::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn declared_shape(&self) -> &PartialShape {
        &self.declared_shape
    }

    pub fn is_initialized(&self) -> bool {
        !matches!(self.state.lock().value, Value::Unset)
    }

    pub fn read(&self, dtype: Option<DType>) -> Result<Tensor> {
        let value = self.state.lock().value.to_tensor()?;
        self.expect(value.as_ref(), dtype).cloned()
    }

    /// The value, if it is set and has the dtype that is asked for.
    pub fn expect<'a>(&self, value: Option<&'a Tensor>, dtype: Option<DType>) -> Result<&'a Tensor> {
        let value = value.ok_or_else(|| error!(FailedPrecondition, "variable {} is not initialized", self.name))?;
        let dtype = dtype.unwrap_or(value.dtype());
        ensure!(value.dtype() == dtype, "variable {} is {}, not {dtype}", self.name, value.dtype());
        Ok(value)
    }

    /// Changes the value atomically. Tensors that were read before keep theirs.
    pub fn update<R>(&self, change: impl FnOnce(&mut Option<Tensor>) -> Result<R>) -> Result<R> {
        let state = &mut *self.state.lock();
        let mut value = state.value.to_tensor()?;
        // Dropping the stored reference lets `change` write in place.
        state.value = Value::Unset;
        let result = change(&mut value);
        if value.as_ref().is_some_and(|value| !self.declared_shape.admits(value.shape())) {
            self.has_strayed.store(true, Ordering::Release);
        }
        state.value = value.map_or(Value::Unset, Value::Plain);
        self.count_write(state);
        result
    }

    fn count_write(&self, state: &mut State) {
        state.thaws += u32::from(std::mem::take(&mut state.is_frozen));
        self.version.fetch_add(1, Ordering::Release);
    }

    pub(crate) fn lock(&self) -> Locked<'_> {
        Locked { variable: self, state: self.state.lock() }
    }

    /// Locks by address, so that two ops that share variables cannot each wait for the other.
    pub fn lock_all<'a>(variables: &[&'a Self]) -> Result<SmallVec<[Locked<'a>; 4]>> {
        let mut order: SmallVec<[_; 4]> = variables.iter().copied().enumerate().collect();
        order.sort_unstable_by_key(|&(_, variable)| std::ptr::from_ref(variable));
        if let Some(pair) = order.windows(2).find(|pair| std::ptr::eq(pair[0].1, pair[1].1)) {
            bail!("variable {} is given twice", pair[0].1.name);
        }
        let mut locked: SmallVec<[_; 4]> = order.into_iter().map(|(at, variable)| (at, variable.lock())).collect();
        locked.sort_unstable_by_key(|&(position, _)| position);
        Ok(locked.into_iter().map(|(_, variable)| variable).collect())
    }

    /// The value, for use as a constant while the snapshot is current. `None` if it is unset or keeps changing.
    pub fn freeze(self: Arc<Self>) -> Result<Option<(Tensor, Snapshot)>> {
        let mut state = self.state.lock();
        if state.thaws >= MAX_THAWS {
            return Ok(None);
        }
        let (value, version) = (state.value.to_tensor()?, self.version.load(Ordering::Relaxed));
        state.is_frozen = value.is_some();
        drop(state);
        Ok(value.map(|value| (value, Snapshot { variable: self, version: Some(version) })))
    }

    /// The declared shape, which it has while the snapshot is current. `None` if that is open, or it has had another.
    pub fn steady_shape(self: Arc<Self>) -> Option<(Shape, Snapshot)> {
        Some((self.declared_shape.concrete()?, Snapshot { variable: self, version: None }))
            .filter(|(_, snapshot)| snapshot.is_current())
    }
}

/// A variable that nothing else can read or write for now.
pub struct Locked<'a> {
    variable: &'a Variable,
    state: MutexGuard<'a, State>,
}

impl Locked<'_> {
    /// The value, to change in place. Tensors that were read before keep theirs.
    pub fn value_mut(&mut self, dtype: DType) -> Result<&mut Tensor> {
        let value = self.state.value.to_tensor()?;
        self.variable.expect(value.as_ref(), Some(dtype))?;
        self.variable.count_write(&mut self.state);
        self.state.value = value.map_or(Value::Unset, Value::Plain);
        let Value::Plain(tensor) = &mut self.state.value else { unreachable!("the value is set") };
        Ok(tensor)
    }
}

/// A variable at one version, or at any that has the declared shape.
#[derive(Clone)]
pub struct Snapshot {
    variable: Arc<Variable>,
    version: Option<u64>,
}

impl Snapshot {
    pub fn address(&self) -> *const Variable {
        Arc::as_ptr(&self.variable)
    }

    #[inline]
    pub fn is_current(&self) -> bool {
        match self.version {
            Some(version) => self.variable.version.load(Ordering::Acquire) == version,
            None => !self.variable.has_strayed.load(Ordering::Acquire),
        }
    }

    /// The packed form of this value. The first one made becomes the variable's only copy.
    pub fn share(&self, layout: &str, pack: &dyn Fn() -> Result<Arc<dyn Packed>>) -> Result<Arc<dyn Packed>> {
        let mut state = self.variable.state.lock();
        match &state.value {
            Value::Packed(packing) if self.is_current() && packing.layout == layout => Ok(packing.weights.clone()),
            Value::Plain(tensor) if self.is_current() => {
                let (dtype, shape, weights) = (tensor.dtype(), tensor.shape().into(), pack()?);
                state.value = Value::Packed(Packing { dtype, shape, layout: layout.into(), weights: weights.clone() });
                Ok(weights)
            }
            _ => pack(),
        }
    }
}
