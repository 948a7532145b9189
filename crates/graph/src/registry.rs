//! Op types, and finding them by name.

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxBuildHasher;
use tenrill_proto::OpDef;
use tenrill_tensor::{Result, error};

use crate::array::{Derivative, Rule};
use crate::{Attrs, Op, Resources, signature};

/// One row of a family's table of ops. Made by [`op!`](crate::op).
pub struct OpType {
    pub name: &'static str,
    pub signature: &'static str,
    pub build: fn(&Setup) -> Result<Arc<dyn Op>>,
    pub derivative: Derivative,
}

impl OpType {
    pub const fn new(name: &'static str, signature: &'static str, build: fn(&Setup) -> Result<Arc<dyn Op>>) -> Self {
        Self { name, signature, build, derivative: Derivative::Unknown }
    }

    /// Gives the op its gradient rule, which usually ends in [`gradients!`](crate::gradients).
    pub const fn gradient(self, rule: Rule) -> Self {
        Self { derivative: Derivative::Rule(rule), ..self }
    }

    /// Says that no gradient flows through the op, as against none being known.
    pub const fn no_gradient(self) -> Self {
        Self { derivative: Derivative::None, ..self }
    }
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
        $crate::OpType::new($name, $signature, |$node| Ok(std::sync::Arc::new($op)))
    };
}

/// The node that an op is built for. It derefs to the node's attrs, which agree with the signature.
pub struct Setup<'a> {
    pub attrs: Attrs<'a>,
    pub name: &'a str,
    /// The name with the calls that lead to it, which is unique in a session.
    pub path: &'a str,
    /// The full name of the device that it runs on.
    pub device: &'a str,
    pub resources: &'a Resources,
}

impl Setup<'_> {
    /// The device's resource that the `container` and `shared_name` attrs name; by default the node's name does.
    pub fn shared<T: Any + Send + Sync>(&self, create: impl FnOnce(&str) -> Result<T>) -> Result<Arc<T>> {
        let name = Some(self.get::<&str>("shared_name")?).filter(|name| !name.is_empty()).unwrap_or(self.path);
        self.resources.get_or_create(self.device, self.get("container")?, name, || create(name))
    }

    /// State that belongs to this node in this session, whichever plan runs it.
    pub fn state<T: Any + Send + Sync>(&self, create: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        self.resources.get_or_create(self.device, Resources::NODE_STATE, self.path, create)
    }
}

impl<'a> std::ops::Deref for Setup<'a> {
    type Target = Attrs<'a>;

    fn deref(&self) -> &Attrs<'a> {
        &self.attrs
    }
}

/// Op types, sorted by the hash of their names. A signature is parsed when it is first used.
///
/// This lives until the process ends, and Valgrind would report a `HashMap`, which points into its block, as lost.
pub struct Registry(Vec<Entry>);

struct Entry {
    hash: u64,
    op: &'static OpType,
    signature: OnceLock<Box<OpDef>>,
}

impl Registry {
    pub fn new(ops: impl IntoIterator<Item = &'static OpType>) -> Self {
        let entry =
            |op: &'static OpType| Entry { hash: FxBuildHasher.hash_one(op.name), op, signature: OnceLock::new() };
        let mut entries: Vec<_> = ops.into_iter().map(entry).collect();
        entries.sort_unstable_by_key(|entry| (entry.hash, entry.op.name));
        for pair in entries.windows(2) {
            assert!(pair[0].op.name != pair[1].op.name, "{} is defined twice", pair[0].op.name);
        }
        Self(entries)
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        let hash = FxBuildHasher.hash_one(name);
        let candidates = self.0[self.0.partition_point(|entry| entry.hash < hash)..].iter();
        candidates.take_while(|entry| entry.hash == hash).find(|entry| entry.op.name == name)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// Every op's name, in no order.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|entry| entry.op.name)
    }

    pub fn get(&self, name: &str) -> Result<(&'static OpType, &OpDef)> {
        let Entry { op, signature, .. } =
            self.find(name).ok_or_else(|| error!(NotFound, "op {name} is not supported"))?;
        let parse = || signature::parse(name, op.signature).unwrap_or_else(|| panic!("bad signature for {name}"));
        Ok((op, signature.get_or_init(|| Box::new(parse()))))
    }
}
