//! Facts across branches and loops.

use rustc_hash::FxHashMap;
use tenrill_graph::Fact;

use crate::program::{BlockId, Kind, Loop, NodeId, Origin, Program, Value};

/// Each level of loops multiplies the work, so below this nothing is assumed.
const MAX_LOOP_DEPTH: usize = 3;

/// What holds of a loop's variables in every turn.
pub fn loop_facts(program: &Program, id: NodeId, repeat: &Loop) -> Vec<Fact> {
    Hypothesis { program, facts: FxHashMap::default() }.settle(id, repeat, 0)
}

/// What holds of a branch's outputs, whichever block runs.
pub fn branch_facts(program: &Program, id: NodeId) -> Vec<Fact> {
    Hypothesis { program, facts: FxHashMap::default() }.join(id)
}

/// Facts that follow from a guess about loop variables. The program's own facts are not touched.
struct Hypothesis<'a> {
    program: &'a Program,
    facts: FxHashMap<Value, Fact>,
}

impl Hypothesis<'_> {
    fn fact(&self, value: Value) -> &Fact {
        self.facts.get(&value).unwrap_or_else(|| self.program.fact(value))
    }

    /// Guesses that the variables stay as they start, and weakens the guess until a turn bears it out.
    fn settle(&mut self, id: NodeId, repeat: &Loop, depth: usize) -> Vec<Fact> {
        let mut guess: Vec<Fact> = self.program.inputs(id).iter().map(|&input| self.fact(input).clone()).collect();
        loop {
            self.facts.extend(repeat.carried.iter().copied().zip(guess.iter().cloned()));
            self.follow(repeat.cond, depth + 1);
            self.follow(repeat.body, depth + 1);
            let next = self.program.results(repeat.body).iter().zip(&guess);
            let weakened: Vec<Fact> = next.map(|(&next, guess)| guess.either(self.fact(next))).collect();
            if weakened == guess {
                return guess;
            }
            guess = weakened;
        }
    }

    fn join(&self, id: NodeId) -> Vec<Fact> {
        let program = self.program;
        let join = |index| {
            let results = program.blocks(id).into_iter().map(|block| program.results(block)[index]);
            let present = results.filter(|&result| program.origin(result) != Origin::Absent);
            present.map(|result| self.fact(result).clone()).reduce(|a, b| a.either(&b)).unwrap_or_default()
        };
        (0..program.node(id).outputs.len()).map(join).collect()
    }

    fn follow(&mut self, block: BlockId, depth: usize) {
        for id in self.program.nodes(block) {
            let node = self.program.node(id);
            let facts = match &node.kind {
                Kind::Op(op) => {
                    let inputs: Vec<_> = node.inputs.iter().map(|&input| self.fact(input)).collect();
                    op.infer(&inputs).map(|facts| facts.into_vec()).unwrap_or_default()
                }
                Kind::Loop(repeat) if depth < MAX_LOOP_DEPTH => self.settle(id, repeat, depth),
                Kind::Branch(_, blocks) => {
                    blocks.iter().for_each(|&block| self.follow(block, depth));
                    self.join(id)
                }
                _ => Vec::new(),
            };
            let mut facts = facts.into_iter();
            for &output in &node.outputs {
                let mut fact = facts.next().unwrap_or_default();
                let known = &self.program.fact(output).shape;
                fact.shape = fact.shape.merge(known).unwrap_or_else(|_| known.clone());
                self.facts.insert(output, fact);
            }
        }
    }
}
