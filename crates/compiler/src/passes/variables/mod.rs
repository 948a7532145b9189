//! What a program may assume of its variables, and where it reads and writes them.

mod freeze;
mod shapes;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenrill_graph::Effect;
use tenrill_ops::math::BinaryFn;
use tenrill_ops::state::variable::Variable;
use tenrill_ops::state::variable_edits::EditVariable;
use tenrill_ops::state::variable_ops::{ReadVariable, Write};
use tenrill_tensor::{DType, Object, Result};

pub use self::freeze::freeze_variables;
pub use self::shapes::assume_shapes;
use crate::program::{BlockId, NodeId, Program, Value};

/// The variables in a constant tensor of handles.
fn variables(program: &Program, value: Value) -> impl Iterator<Item = Arc<Variable>> {
    let handles = program.constant(value).filter(|tensor| tensor.dtype() == DType::Resource);
    let objects = handles.and_then(|tensor| tensor.cells::<Object>().ok()).unwrap_or_default();
    objects.iter().filter_map(|object| object.clone()?.downcast().ok())
}

/// What a node does to the whole of the variable that is its first input.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Read,
    /// To its second input.
    Set,
    /// With its second input.
    Combine(BinaryFn),
}

impl Action {
    fn of(program: &Program, id: NodeId) -> Option<Self> {
        match program.op::<ReadVariable>(id) {
            Some(read) => read.then.is_none().then_some(Self::Read),
            None if program.op::<Write>(id).is_some() => (program.inputs(id).len() == 2).then_some(Self::Set),
            None => program.op::<EditVariable>(id)?.arithmetic.map(Self::Combine),
        }
    }
}

/// A variable's value between two writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    pub variable: *const Variable,
    /// Counts the other effects before it, any of which might wait for or make a change.
    pub stretch: usize,
    /// The write that gave it, if that is in the stretch.
    pub write: Option<NodeId>,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub action: Action,
    /// What it reads or overwrites.
    pub version: Version,
    /// Its place in the block, and those of the accesses to the variable before and after it in the stretch.
    pub position: usize,
    pub previous: Option<usize>,
    pub next: Option<usize>,
}

/// The accesses of a block to variables that are known.
pub fn accesses(program: &Program, block: BlockId) -> FxHashMap<NodeId, Access> {
    let (mut accesses, mut stretch) = (FxHashMap::<NodeId, Access>::default(), 0);
    let mut latest = FxHashMap::<(*const Variable, usize), NodeId>::default();
    for (position, id) in program.nodes(block).into_iter().enumerate() {
        let variable = || variables(program, program.inputs(id)[0]).next().map(|variable| Arc::as_ptr(&variable));
        let Some((action, variable)) = Action::of(program, id).and_then(|action| Some((action, variable()?))) else {
            stretch += usize::from(program.effect(id) != Effect::None);
            continue;
        };
        let version = Version { variable, stretch, write: None };
        let mut access = Access { action, version, position, previous: None, next: None };
        if let Some((node, before)) =
            latest.insert((variable, stretch), id).and_then(|node| Some((node, accesses.get_mut(&node)?)))
        {
            access.version.write = if before.action == Action::Read { before.version.write } else { Some(node) };
            (before.next, access.previous) = (Some(position), Some(before.position));
        }
        accesses.insert(id, access);
    }
    accesses
}

/// Reads each version of a variable once, so that what is computed from it can be merged too.
pub fn merge_reads(program: &mut Program) -> Result<()> {
    for block in program.all_blocks() {
        let (accesses, mut first) = (accesses(program, block), FxHashMap::default());
        for id in program.nodes(block) {
            let Some(access) = accesses.get(&id).filter(|access| access.action == Action::Read) else { continue };
            let value = program.output(id);
            let earlier = *first.entry((access.version, program.dtype(value))).or_insert(value);
            program.replace(value, earlier);
        }
    }
    program.sweep();
    Ok(())
}
