//! Op types, and finding them by name.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use tenrill_proto::OpDef;
use tenrill_tensor::{Result, error};

use crate::{Attrs, Op, Resources, signature};

/// One row of a family's table of ops. Made by [`op!`](crate::op).
pub struct OpType {
    pub name: &'static str,
    pub signature: &'static str,
    pub build: fn(&Setup) -> Result<Arc<dyn Op>>,
}

/// Defines an op type: its name, its signature, and how a node's attrs make its [`Op`].
///
/// ```text
/// op!("Squeeze", "(input: T) -> (output: T) where T: type; squeeze_dims: list(int) >= 0 = []", |node| Squeeze {
///     axes: node.get("squeeze_dims")?
/// })
/// ```
///
/// An argument is `name: T`, `name: float32`, `name: N * T`, `name: ...Types` or `name: ref T`.
/// An attr is `name: KIND`, then an optional
/// `>= minimum` and `= default`. Its kind is `int`, `float`, `bool`, `string`, `type`, `shape`, `tensor`, `func`, a set
/// such as `{'SAME', 'VALID'}` or `{floats, int32}`, or a `list(...)` of one. The flags `stateful`, `commutative`,
/// `aggregate`, `distributed`, `allows_uninitialized_input` and `removed_in VERSION` stand among the attrs.
#[macro_export]
macro_rules! op {
    ($name:expr, $signature:expr, |$node:pat_param| $op:expr) => {
        $crate::OpType { name: $name, signature: $signature, build: |$node| Ok(std::sync::Arc::new($op)) }
    };
}

/// The node that an op is built for. It derefs to the node's attrs, which agree with the signature.
pub struct Setup<'a> {
    pub attrs: Attrs<'a>,
    pub name: &'a str,
    /// The name with the calls that lead to it, which is unique in a session.
    pub path: &'a str,
    pub resources: &'a Resources,
}

impl Setup<'_> {
    /// The session's resource that the `container` and `shared_name` attrs name; by default the node's name does.
    pub fn shared<T: Any + Send + Sync>(&self, create: impl FnOnce(&str) -> Result<T>) -> Result<Arc<T>> {
        let name = Some(self.get::<&str>("shared_name")?).filter(|name| !name.is_empty()).unwrap_or(self.path);
        self.resources.get_or_create(self.get("container")?, name, || create(name))
    }

    /// State that belongs to this node in this session, whichever plan runs it.
    pub fn state<T: Any + Send + Sync>(&self, create: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        self.resources.get_or_create("\0node", self.path, create)
    }
}

impl<'a> std::ops::Deref for Setup<'a> {
    type Target = Attrs<'a>;

    fn deref(&self) -> &Attrs<'a> {
        &self.attrs
    }
}

/// Op types by name. A signature is parsed when it is first used.
pub struct Registry(FxHashMap<&'static str, (&'static OpType, OnceLock<OpDef>)>);

impl Registry {
    pub fn new(ops: impl IntoIterator<Item = &'static OpType>) -> Self {
        let mut table = FxHashMap::default();
        for op in ops {
            assert!(table.insert(op.name, (op, OnceLock::new())).is_none(), "{} is defined twice", op.name);
        }
        Self(table)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Every op's name, in no order.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.keys().copied()
    }

    pub fn get(&self, name: &str) -> Result<(&'static OpType, &OpDef)> {
        let (op, parsed) = self.0.get(name).ok_or_else(|| error!(NotFound, "op {name} is not supported"))?;
        let parse = || signature::parse(name, op.signature).unwrap_or_else(|| panic!("bad signature for {name}"));
        Ok((op, parsed.get_or_init(parse)))
    }
}
