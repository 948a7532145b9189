//! Makes one step of an optimizer's writes to a variable and its slots, with the elementwise math that they need. The
//! step passes over memory once, in place, while it holds all of those variables.

use rustc_hash::FxHashMap;
use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::{self, Function, ProgramBuilder, Sink, Source, Tiling, View};
use tenrill_ops::math::Unary;
use tenrill_ops::state::variable::Variable;

use super::member::Member;
use crate::passes::variables::{Access, Action, accesses};
use crate::program::{NodeId, Program, Value, Values};

/// This bounds the recursion, and the operands that must stay in cache.
const MAX_TERMS: usize = 64;

pub fn fuse_updates(program: &mut Program) -> Result<()> {
    let outer = program.current_block();
    for block in program.all_blocks() {
        program.enter(block);
        let accesses = accesses(program, block);
        for id in program.nodes(block).into_iter().rev() {
            if let Some(Fusion { update, inputs, earlier }) = Draft::fuse(program, &accesses, id) {
                program.set_op(id, "UpdateVariables", Arc::new(update), &inputs);
                earlier.into_iter().for_each(|write| program.remove(write));
                program.sweep();
            }
        }
    }
    program.enter(outer);
    program.sort()
}

/// What takes the place of a write, and of some earlier ones.
struct Fusion {
    update: Update,
    inputs: Values,
    earlier: Vec<NodeId>,
}

/// A write that the step does.
struct Target {
    id: NodeId,
    access: Access,
    /// The variable's value before and after. A variable that is not read may not have been set yet.
    old: Option<elementwise::Value>,
    new: Option<elementwise::Value>,
}

#[derive(Clone, Copy)]
enum Input {
    Target(usize),
    Operand(Value),
}

struct Draft<'a> {
    program: &'a Program,
    accesses: &'a FxHashMap<NodeId, Access>,
    shape: Shape,
    builder: ProgramBuilder,
    /// The first is the last in the block, where the step goes.
    targets: Vec<Target>,
    inputs: Vec<Input>,
    terms: FxHashMap<Value, elementwise::Value>,
    members: usize,
}

impl<'a> Draft<'a> {
    fn fuse(program: &'a Program, accesses: &'a FxHashMap<NodeId, Access>, id: NodeId) -> Option<Fusion> {
        accesses.get(&id).filter(|access| access.action != Action::Read && !program.is_removed(id))?;
        let shape = Dim::concrete(program.float_dims(program.inputs(id)[1])?).ok()?;
        element_count(&shape).ok()?;
        let (builder, terms) = Default::default();
        let mut draft =
            Draft { program, accesses, shape, builder, targets: Vec::new(), inputs: Vec::new(), terms, members: 0 };
        draft.write(id)?;
        (draft.members > 0).then(|| draft.finish())?
    }

    /// Adds a write, and gives the new value.
    fn write(&mut self, id: NodeId) -> Option<elementwise::Value> {
        let (program, access, index) = (self.program, self.accesses[&id], self.targets.len());
        let value = program.inputs(id)[1];
        (program.node(id).outputs.is_empty() && self.has_shape(value)).then_some(())?;
        self.targets.push(Target { id, access, old: None, new: None });
        let mut new = self.term(value, true)?;
        if let Action::Combine(function) = access.action {
            let old = self.old(index);
            new = self.builder.apply(Function::Binary(function), &[old, new]);
        }
        self.targets[index].old?;
        Some(*self.targets[index].new.insert(new))
    }

    fn has_shape(&self, value: Value) -> bool {
        self.program.fact(value).dims() == Some(Dim::slice(&self.shape))
    }

    fn input(&mut self, input: Input) -> elementwise::Value {
        self.inputs.push(input);
        self.builder.input()
    }

    fn old(&mut self, target: usize) -> elementwise::Value {
        let old = self.targets[target].old.unwrap_or_else(|| self.input(Input::Target(target)));
        *self.targets[target].old.insert(old)
    }

    /// `is_taken` tells whether the node that uses the value will go away.
    fn term(&mut self, value: Value, is_taken: bool) -> Option<elementwise::Value> {
        if let Some(&term) = self.terms.get(&value) {
            return Some(term);
        }
        let program = self.program;
        let producer = program.producer(value).filter(|_| self.has_shape(value) && self.members < MAX_TERMS);
        let is_taken = is_taken && producer.is_some() && program.consumers(value).len() == 1;
        // A gradient's square may serve its norm too, and is quicker to compute again than to load.
        let is_cheap =
            |&id: &NodeId| program.op(id).is_some_and(|&Unary(f)| Function::Unary(f).cost() <= Function::Copy.cost());
        let member = producer.filter(|id| is_taken || is_cheap(id)).and_then(|id| Some((id, Member::of(program, id)?)));
        let read = producer.and_then(|id| self.accesses.get(&id)).copied();
        let term = if let Some(&constant) = program.constant(value).and_then(|tensor| tensor.item::<f32>().ok()) {
            self.builder.constant(constant)
        } else if let Some((id, member)) = member.filter(|(_, member)| member.fold.is_none()) {
            self.members += 1;
            let arguments: Option<Vec<_>> =
                program.inputs(id).iter().map(|&input| self.term(input, is_taken)).collect();
            member.emit(&mut self.builder, &arguments?)
        } else if program.dtype(value) != DType::F32 {
            return None;
        } else if let Some(target) =
            read.and_then(|read| self.targets.iter().position(|target| target.access.version == read.version))
        {
            self.old(target)
        } else if let Some(write) = read.filter(|_| is_taken).and_then(|read| self.movable_write(&read)) {
            self.write(write)?
        } else {
            self.input(Input::Operand(value))
        };
        self.terms.insert(value, term);
        Some(term)
    }

    /// The write that gave what is read, if nothing else looks at the variable until the step.
    fn movable_write(&self, read: &Access) -> Option<NodeId> {
        let (write, step) = (read.version.write?, &self.targets[0].access);
        let is_alone =
            read.previous == Some(self.accesses[&write].position) && read.next.is_none_or(|next| next > step.position);
        let is_new = self.targets.iter().all(|target| target.access.version.variable != read.version.variable);
        (is_alone && is_new && read.version.stretch == step.version.stretch).then_some(write)
    }

    fn finish(self) -> Option<Fusion> {
        let mut inputs: Values = self.targets.iter().map(|target| self.program.inputs(target.id)[0]).collect();
        let (mut views, mut sources) = (Vec::new(), Vec::new());
        for input in self.inputs {
            let (position, shape) = match input {
                Input::Target(index) => (index, self.shape.clone()),
                Input::Operand(value) => {
                    inputs.push(value);
                    (inputs.len() - 1, self.program.fact(value).shape.concrete()?)
                }
            };
            sources.push(position);
            views.push(View::dense(&shape));
        }
        let formula = self.builder.finish(&self.targets.iter().map(|target| target.new).collect::<Option<Vec<_>>>()?);
        let tiling = formula.tiling(&self.shape, &views, 0);
        let update = Update { formula, tiling, shape: self.shape, variables: self.targets.len(), sources };
        Some(Fusion { update, inputs, earlier: self.targets[1..].iter().map(|target| target.id).collect() })
    }
}

/// Takes the handles of float32 variables of one shape, and then operands. The formula has an output for each variable.
struct Update {
    formula: elementwise::Program,
    tiling: Tiling,
    shape: Shape,
    variables: usize,
    /// For each input of the formula, which of the op's it is.
    sources: Vec<usize>,
}

impl Op for Update {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let handles = inputs.iter().take(self.variables).map(Tensor::object);
        let mut locked = Variable::lock_all(&handles.collect::<Result<SmallVec<[_; 4]>>>()?)?;
        let mut sinks = SmallVec::<[Sink; 4]>::new();
        for variable in &mut locked {
            let value = variable.value_mut(DType::F32)?;
            ensure!(
                *value.shape() == *self.shape,
                "cannot update a variable of shape {:?} by {:?}",
                value.shape(),
                self.shape
            );
            sinks.push(value.values_mut()?.into());
        }
        let source = |&input: &usize| match input < self.variables {
            true => Ok(Source::Output(input)),
            false => inputs[input].values().map(Source::Slice),
        };
        let sources = self.sources.iter().map(source).collect::<Result<SmallVec<[_; 8]>>>()?;
        self.formula.run(host.pool(), &self.tiling, &sources, &mut sinks);
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
