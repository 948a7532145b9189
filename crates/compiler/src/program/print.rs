//! A program as text. The same graph always gives the same text.

use std::fmt::{self, Display, Formatter};

use super::{BlockId, Kind, Program, Value};

impl Program {
    fn write_block(&self, f: &mut Formatter, block: BlockId, depth: usize) -> fmt::Result {
        for id in self.nodes(block).into_iter().chain([self.end(block)]) {
            let node = self.node(id);
            let outputs = if node.outputs.is_empty() { String::new() } else { self.definitions(&node.outputs) + " = " };
            let inputs: Vec<_> = node.inputs.iter().map(|&input| self.operand(input)).collect();
            write!(f, "{:indent$}{outputs}{}({})", "", node.op_name, inputs.join(", "), indent = 2 * depth)?;
            match &node.kind {
                Kind::Loop(repeat) => writeln!(f, " carrying {}", self.definitions(&repeat.carried))?,
                _ => writeln!(f)?,
            }
            self.blocks(id).into_iter().try_for_each(|inner| self.write_block(f, inner, depth + 1))?;
        }
        Ok(())
    }

    fn definitions(&self, values: &[Value]) -> String {
        let define = |&value: &Value| format!("%{}: {}{:?}", value.0, self.dtype(value), self.fact(value).shape);
        values.iter().map(define).collect::<Vec<_>>().join(", ")
    }

    fn operand(&self, value: Value) -> String {
        match self.constant(value) {
            Some(tensor) if tensor.rank() <= 1 && tensor.len() <= 6 && tensor.dtype().is_plain() => tensor.to_string(),
            Some(tensor) => format!("{}{:?}", tensor.dtype(), tensor.shape()),
            None => format!("%{}", value.0),
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "given {}", self.definitions(&self.parameters))?;
        self.write_block(f, Self::ROOT, 0)
    }
}
