//! Straight-line programs of elementwise functions, and their register allocation.

use smallvec::SmallVec;

use super::function::{Arithmetic, BinaryFn, Function, Pair, UnaryFn};
use super::interpreter::{Instruction, Splat};
use super::tiling::Tiling;
use super::view::View;

/// The floats that a tile's operands and intermediates should fit in: a first-level cache of 32 KiB.
const CACHE_FLOATS: usize = 8192;
/// Below this, the work of starting each tile costs more than spilling to the next cache does.
const MIN_TILE_LEN: usize = 1024;
const MAX_TILE_LEN: usize = 2048;

/// An input, a constant, or the result of a function, in the [`ProgramBuilder`] that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value(usize);

#[derive(Clone)]
enum Definition {
    Input(usize),
    Constant(usize),
    Result(Function, SmallVec<[Value; Function::MAX_ARITY]>),
}

impl Definition {
    fn as_arithmetic(&self) -> Option<(Arithmetic, [Value; 2])> {
        let Self::Result(function, arguments) = self else { return None };
        let arithmetic = match function {
            Function::Binary(BinaryFn::Add) => Arithmetic::Add,
            Function::Binary(BinaryFn::Sub) => Arithmetic::Sub,
            Function::Binary(BinaryFn::Mul) | Function::Unary(UnaryFn::Square) => Arithmetic::Mul,
            _ => return None,
        };
        Some((arithmetic, [arguments[0], arguments[arguments.len() - 1]]))
    }
}

#[derive(Clone, Default)]
pub struct ProgramBuilder {
    values: Vec<Definition>,
    constants: Vec<Splat>,
    inputs: usize,
}

/// Computes several outputs of one shape from several inputs, without intermediates leaving the cache.
///
/// Its instructions refer to slots, which are the inputs, the outputs, the registers and the constants, in that order.
#[derive(Clone, Debug)]
pub struct Program {
    pub(super) instructions: Vec<Instruction>,
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    pub(super) registers: usize,
    pub(super) constants: Vec<Splat>,
    pub(super) cost: usize,
}

impl ProgramBuilder {
    /// Adds an input after those so far.
    pub fn input(&mut self) -> Value {
        self.inputs += 1;
        self.define(Definition::Input(self.inputs - 1))
    }

    pub fn constant(&mut self, value: f32) -> Value {
        self.constants.push(Splat::new(value));
        self.define(Definition::Constant(self.constants.len() - 1))
    }

    pub fn apply(&mut self, function: Function, arguments: &[Value]) -> Value {
        assert!(arguments.len() == function.arity() && arguments.iter().all(|value| value.0 < self.values.len()));
        self.define(Definition::Result(function, arguments.into()))
    }

    fn define(&mut self, definition: Definition) -> Value {
        self.values.push(definition);
        Value(self.values.len() - 1)
    }

    /// The program that computes `outputs`. Functions that they do not need are left out.
    pub fn finish(mut self, outputs: &[Value]) -> Program {
        let mut results = Vec::with_capacity(outputs.len());
        for &value in outputs {
            let has_own_result = matches!(self.values[value.0], Definition::Result(..)) && !results.contains(&value);
            results.push(if has_own_result { value } else { self.apply(Function::Copy, &[value]) });
        }
        self.pair_up(&results);
        let last_uses = self.last_uses(&results);

        let first_register = self.inputs + results.len();
        let (mut slots, mut free, mut registers) = (vec![0; self.values.len()], Vec::new(), 0);
        let mut steps = Vec::new();
        for (index, definition) in self.values.iter().enumerate().filter(|&(index, _)| last_uses[index].is_some()) {
            let Definition::Result(function, arguments) = definition else { continue };
            for &Value(argument) in arguments {
                let dies = last_uses[argument] == Some(index) && slots[argument] >= first_register;
                if dies && !free.contains(&slots[argument]) {
                    free.push(slots[argument]);
                }
            }
            let output = results.iter().position(|result| result.0 == index).map(|output| self.inputs + output);
            slots[index] = output.or_else(|| free.pop()).unwrap_or_else(|| {
                registers += 1;
                first_register + registers - 1
            });
            steps.push((*function, arguments, slots[index]));
        }

        let slot = |value: &Value| match self.values[value.0] {
            Definition::Input(input) => input,
            Definition::Constant(constant) => first_register + registers + constant,
            Definition::Result(..) => slots[value.0],
        };
        let instructions = steps
            .iter()
            .map(|&(function, arguments, result)| Instruction::new(function, arguments.iter().map(slot), result))
            .collect();
        let cost = self.inputs + steps.iter().map(|step| step.0.cost()).sum::<usize>();
        Program {
            instructions,
            inputs: self.inputs,
            outputs: results.len(),
            registers,
            constants: self.constants,
            cost,
        }
    }

    /// Loads and stores are what simple arithmetic costs, so a result that is used once is computed where it is used.
    fn pair_up(&mut self, results: &[Value]) {
        let mut uses = vec![0; self.values.len()];
        for (index, definition) in self.values.iter().enumerate() {
            uses[index] += 2 * usize::from(results.contains(&Value(index)));
            if let Definition::Result(_, arguments) = definition {
                arguments
                    .iter()
                    .enumerate()
                    .filter(|&(at, value)| !arguments[..at].contains(value))
                    .for_each(|(_, value)| uses[value.0] += 1);
            }
        }
        for index in 0..self.values.len() {
            let Some((second, [x, y])) = self.values[index].as_arithmetic() else { continue };
            let inner = |value: Value| self.values[value.0].as_arithmetic().filter(|_| uses[value.0] == 1);
            let pair = |first, [a, b]: [Value; 2], c, reversed| {
                Definition::Result(Function::Pair(Pair { first, second, reversed }), [a, b, c].into())
            };
            self.values[index] = match (inner(x), inner(y)) {
                (Some((Arithmetic::Sub, both)), _) if x == y && second == Arithmetic::Mul => {
                    Definition::Result(Function::Binary(BinaryFn::SquaredDifference), both[..].into())
                }
                _ if x == y => continue,
                (_, Some((first, both))) => pair(first, both, x, second == Arithmetic::Sub),
                (Some((first, both)), _) => pair(first, both, y, false),
                (None, None) => continue,
            };
        }
    }

    /// For each value that is needed, the last value that is computed from it.
    fn last_uses(&self, results: &[Value]) -> Vec<Option<usize>> {
        let mut last_uses = vec![None; self.values.len()];
        results.iter().for_each(|result| last_uses[result.0] = Some(usize::MAX));
        for (index, definition) in self.values.iter().enumerate().rev() {
            if let (Definition::Result(_, arguments), Some(_)) = (definition, last_uses[index]) {
                arguments.iter().for_each(|argument| _ = last_uses[argument.0].get_or_insert(index));
            }
        }
        last_uses
    }
}

impl Program {
    /// The program that applies one function to its inputs.
    pub fn single(function: Function) -> Program {
        let inputs = function.arity();
        let instructions = vec![Instruction::new(function, 0..inputs, inputs)];
        Program {
            instructions,
            inputs,
            outputs: 1,
            registers: 0,
            constants: Vec::new(),
            cost: inputs + function.cost(),
        }
    }

    /// Plans a run whose outputs have `shape`. There is a view for each input, which must broadcast to it.
    /// Outputs that are folded lose the last `folded_axes` axes.
    pub fn tiling(&self, shape: &[usize], views: &[View], folded_axes: usize) -> Tiling {
        let fitting = CACHE_FLOATS / (self.inputs + self.outputs + self.registers).max(1);
        Tiling::new(shape, views, folded_axes, fitting.next_power_of_two().clamp(MIN_TILE_LEN, MAX_TILE_LEN))
    }

    /// Whether `input` is read after `output` has been written.
    pub(super) fn reads_after_writing(&self, input: usize, output: usize) -> bool {
        let later = self.instructions.iter().skip_while(|instruction| instruction.result != self.inputs + output);
        later.skip(1).any(|instruction| instruction.arguments.contains(&input))
    }
}
