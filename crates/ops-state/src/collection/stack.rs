//! Stacks, on which a loop of `Enter` and `Exit` keeps what its gradient needs.

use parking_lot::Mutex;
use tenrill_graph::prelude::*;

use super::scalar_index;

pub const OPS: &[OpType] = &[
    op!("Stack", "() -> (handle: ref string) where elem_type: type; stack_name: string = ''; stateful", |node| {
        New(node.get("elem_type")?)
    }),
    op!(
        "StackV2",
        "(max_size: int32) -> (handle: resource) where elem_type: type; stack_name: string = ''; stateful",
        |node| New(node.get("elem_type")?)
    ),
    op!("StackPush", "(handle: ref string, elem: T) -> (output: T) where T: type; swap_memory: bool = false", |_| {
        Action::Push
    }),
    op!(
        "StackPushV2",
        "(handle: resource, elem: T) -> (output: T) where T: type; swap_memory: bool = false; stateful",
        |_| Action::Push
    ),
    op!("StackPop", "(handle: ref string) -> (elem: elem_type) where elem_type: type", |node| {
        Action::Pop(node.get("elem_type")?)
    }),
    op!("StackPopV2", "(handle: resource) -> (elem: elem_type) where elem_type: type; stateful", |node| {
        Action::Pop(node.get("elem_type")?)
    }),
    op!("StackClose", "(handle: ref string) -> ()", |_| Action::Close),
    op!("StackCloseV2", "(handle: resource) -> () where stateful", |_| Action::Close),
];

struct Stack {
    dtype: DType,
    max_len: usize,
    /// `None` once it is closed.
    items: Mutex<Option<Vec<Tensor>>>,
}

struct New(DType);

impl Op for New {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let max_len = inputs.iter().next().map_or(Ok(-1), scalar_index)?.try_into().unwrap_or(usize::MAX);
        let stack = Stack { dtype: self.0, max_len, items: Mutex::new(Some(Vec::new())) };
        Ok(outputs![Tensor::from_object(DType::Resource, Arc::new(stack))])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

enum Action {
    Push,
    Pop(DType),
    Close,
}

impl Op for Action {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(inputs.get(1).map(|item| item.like()).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let stack: &Stack = inputs[0].object()?;
        let mut items = stack.items.lock();
        let dtype = match self {
            Self::Push => inputs[1].dtype(),
            Self::Pop(dtype) => *dtype,
            Self::Close => {
                *items = None;
                return Ok(outputs![]);
            }
        };
        ensure!(dtype == stack.dtype, "the stack holds {}, not {dtype}", stack.dtype);
        let items = items.as_mut().ok_or_else(|| error!("the stack is closed"))?;
        if let Self::Pop(_) = self {
            return Ok(outputs![items.pop().ok_or_else(|| error!("the stack is empty"))?]);
        }
        ensure!(items.len() < stack.max_len, "the stack is full, with {} items", items.len());
        items.try_reserve(1)?;
        items.push(inputs[1].clone());
        Ok(outputs![inputs[1].clone()])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
