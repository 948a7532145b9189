//! Fuses connected float32 elementwise nodes into one step that passes over memory once.
//!
//! Slices, splits and zero pads of its operands become views, and a reduction of a result over its first or last
//! axes is taken tile by tile. Apart from the order of such a sum, the arithmetic is that of the separate nodes.

mod fused;
mod groups;
mod member;
mod updates;
mod views;

use rustc_hash::FxHashMap;
use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::{self, ProgramBuilder};
use tenrill_ops::math::Cast;

use self::fused::{Formula, Fused, Operand, Output};
use self::member::{Member, may_be_equal};
pub use self::updates::fuse_updates;
use self::views::ViewStep;
use crate::program::{NodeId, Program, Value, Values};

pub fn fuse_elementwise(program: &mut Program) -> Result<()> {
    let outer = program.current_block();
    for block in program.all_blocks() {
        program.enter(block);
        // Consumers go first, since what they compute again may leave an earlier group less to do.
        for mut group in groups::find(program, block).into_iter().rev() {
            group.retain(|(id, _)| !program.is_removed(*id));
            fuse(program, &group);
            program.sweep();
        }
    }
    program.enter(outer);
    program.sort()
}

/// A value inside the formula, and the operands that it is computed from.
#[derive(Clone)]
struct Term {
    value: elementwise::Value,
    operands: Vec<usize>,
}

struct Draft {
    builder: ProgramBuilder,
    dims: Dims,
    inputs: Values,
    operands: Vec<Operand>,
    terms: FxHashMap<Value, Term>,
}

/// `group` is in the order in which its nodes run.
fn fuse(program: &mut Program, group: &[(NodeId, Member)]) {
    let Some((last, Member { dims, .. })) = group.last() else { return };
    if group.len() == 1 && !gains_alone(program, *last, &group[0].1) {
        return;
    }
    program.set_name(program.node(*last).name.clone());
    let (builder, terms) = (ProgramBuilder::default(), FxHashMap::default());
    let mut draft = Draft { builder, dims: dims.clone(), inputs: Values::new(), operands: Vec::new(), terms };
    let (mut replaced, mut outputs) = (Values::new(), Vec::new());
    for (id, member) in group {
        let inputs = Values::from_slice(&program.inputs(*id)[..member.arity]);
        let (Term { value, operands }, result) = (draft.apply(program, member, &inputs, true), program.output(*id));
        if program.consumers(result).iter().any(|consumer| group.iter().all(|(id, _)| id != consumer)) {
            replaced.push(result);
            outputs.push(Output { value, operands: operands.clone(), fold: member.fold });
        }
        draft.terms.insert(result, Term { value, operands });
    }
    let fused = Fused::new(Formula::new(draft.builder, draft.dims.len(), draft.operands, outputs));
    let name = if group.len() == 1 { program.node(*last).op_name } else { "Elementwise" };
    let results = program.add_op(name, Arc::new(fused), &draft.inputs, &vec![DType::F32; replaced.len()]);
    replaced.into_iter().zip(results).for_each(|(old, new)| program.replace(old, new));
}

/// A node alone gains if an operand is a view, or is broadcast, since the fused op keeps its tiling between runs.
fn gains_alone(program: &Program, id: NodeId, member: &Member) -> bool {
    let gains = |&input: &Value| match program.fact(input).dims().unwrap_or_default() {
        dims if may_be_equal(dims, &member.dims) => !ViewStep::chain(program, input).1.is_empty(),
        dims => Dim::product(dims) != Dim::ONE,
    };
    let inputs = &program.inputs(id)[..member.arity];
    member.fold.is_none() && inputs.iter().all(|&input| program.dtype(input) == DType::F32) && inputs.iter().any(gains)
}

impl Draft {
    /// With `may_repeat`, an input may be computed again and not loaded.
    fn apply(&mut self, program: &mut Program, member: &Member, inputs: &[Value], may_repeat: bool) -> Term {
        let arguments: Vec<Term> = inputs.iter().map(|&input| self.term(program, input, may_repeat)).collect();
        let mut operands: Vec<usize> = arguments.iter().flat_map(|term| term.operands.iter().copied()).collect();
        operands.sort_unstable();
        operands.dedup();
        let values: Vec<_> = arguments.iter().map(|term| term.value).collect();
        Term { value: member.emit(&mut self.builder, &values), operands }
    }

    fn term(&mut self, program: &mut Program, value: Value, may_repeat: bool) -> Term {
        if let Some(term) = self.terms.get(&value) {
            return term.clone();
        }
        let repeated = Member::worth_repeating(program, value)
            .filter(|(member, _)| may_repeat && may_be_equal(&member.dims, &self.dims));
        let term = match (program.constant(value).and_then(|tensor| tensor.item::<f32>().ok()), repeated) {
            (Some(&constant), _) => Term { value: self.builder.constant(constant), operands: Vec::new() },
            (_, Some((member, inputs))) => self.apply(program, &member, &inputs, false),
            _ => {
                let operand = self.operand(program, value);
                self.operands.push(operand);
                Term { value: self.builder.input(), operands: vec![self.operands.len() - 1] }
            }
        };
        self.terms.insert(value, term.clone());
        term
    }

    fn operand(&mut self, program: &mut Program, value: Value) -> Operand {
        let (source, steps) = if program.dtype(value) == DType::Bool {
            let cast = Cast { from: DType::Bool, to: DType::F32, truncate: false };
            (program.add("Cast", cast, &[value], DType::F32), Vec::new())
        } else if program.fact(value).dims().is_some_and(|dims| may_be_equal(dims, &self.dims)) {
            ViewStep::chain(program, value)
        } else {
            // A broadcast operand is read many times, so it is better copied once.
            (value, Vec::new())
        };
        if !self.inputs.contains(&source) {
            self.inputs.push(source);
        }
        Operand { input: self.inputs.iter().take_while(|&&input| input != source).count(), steps }
    }
}
