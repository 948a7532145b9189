//! Calls, conditionals and loops. The compiler turns these into blocks and jumps, so they have no kernels.
//!
//! Those that take functions are differentiated by `tenrill-autodiff`, which has to change their forward pass too.

use tenrill_autodiff::zero_gradient;
use tenrill_graph::prelude::*;
use tenrill_proto::NameAttrList;

macro_rules! call {
    ($flags:literal) => {
        concat!(
            "(args: ...Tin) -> (output: ...Tout) where Tin: list(type) >= 0; Tout: list(type) >= 0; f: func; \
             config: string = ''; config_proto: string = ''; executor_type: string = ''",
            $flags
        )
    };
}

macro_rules! conditional {
    ($flags:literal) => {
        concat!(
            "(cond: Tcond, input: ...Tin) -> (output: ...Tout) where Tcond: type; Tin: list(type) >= 0; \
             Tout: list(type) >= 0; then_branch: func; else_branch: func; output_shapes: list(shape) = []",
            $flags
        )
    };
}

macro_rules! case {
    ($flags:literal) => {
        concat!(
            "(branch_index: int32, input: ...Tin) -> (output: ...Tout) where Tin: list(type) >= 0; \
             Tout: list(type) >= 0; branches: list(func) >= 1; output_shapes: list(shape) = []",
            $flags
        )
    };
}

macro_rules! repeat {
    ($flags:literal) => {
        concat!(
            "(input: ...T) -> (output: ...T) where T: list(type) >= 0; cond: func; body: func; \
             output_shapes: list(shape) = []; parallel_iterations: int = 10",
            $flags
        )
    };
}

macro_rules! enter {
    ($type:literal) => {
        concat!(
            "(data: ",
            $type,
            ") -> (output: ",
            $type,
            ") where T: type; frame_name: string; is_constant: bool = false; parallel_iterations: int = 10"
        )
    };
}

const SWITCH_N: &str = "(data: T, output_index: int32) -> (outputs: num_outs * T) where num_outs: int >= 1; T: type";
const FORWARD: &str = "(data: T) -> (output: T) where T: type";
const FORWARD_REF: &str = "(data: ref T) -> (output: ref T) where T: type";

pub const OPS: &[OpType] = &[
    op!("PartitionedCall", call!(""), |node| Control::Call(node.get("f")?)),
    op!("StatefulPartitionedCall", call!("; stateful; distributed"), |node| Control::Call(node.get("f")?)),
    op!(
        "XlaLaunch",
        "(constants: ...Tconstants, args: ...Targs, resources: Nresources * resource) -> (results: ...Tresults) where \
         Tconstants: list(type) >= 0; Targs: list(type) >= 0; Nresources: int >= 0; Tresults: list(type) >= 0; \
         function: func; stateful",
        |node| Control::Call(node.get("function")?)
    ),
    op!(
        "XlaLaunchV2",
        "(args: ...Targs) -> (results: ...Tresults) where Targs: list(type) >= 0; Tresults: list(type) >= 0; \
         constants: list(int) >= 0; resources: list(int) >= 0; function: func",
        |node| Control::Call(node.get("function")?)
    ),
    op!(
        "SymbolicGradient",
        "(input: ...Tin) -> (output: ...Tout) where Tin: list(type) >= 1; Tout: list(type) >= 1; f: func",
        |node| Control::Gradient(node.get("f")?)
    ),
    op!("If", conditional!("; stateful"), |node| Control::conditional(node)?),
    op!("StatelessIf", conditional!(""), |node| Control::conditional(node)?),
    op!("Case", case!("; stateful"), |node| Control::Branch(Selector::Index, node.get("branches")?)),
    op!("StatelessCase", case!(""), |node| Control::Branch(Selector::Index, node.get("branches")?)),
    op!("While", repeat!("; stateful"), |node| Control::While { cond: node.get("cond")?, body: node.get("body")? }),
    op!("StatelessWhile", repeat!(""), |node| Control::While { cond: node.get("cond")?, body: node.get("body")? }),
    op!("Switch", "(data: T, pred: bool) -> (output_false: T, output_true: T) where T: type", |_| Control::Switch)
        .gradient(switch_gradient),
    op!(
        "RefSwitch",
        "(data: ref T, pred: bool) -> (output_false: ref T, output_true: ref T) where T: type; \
         allows_uninitialized_input",
        |_| Control::Switch
    )
    .gradient(switch_gradient),
    op!("_SwitchN", SWITCH_N, |node| Control::SwitchN(node.get("num_outs")?)).gradient(switch_gradient),
    op!("Merge", "(inputs: N * T) -> (output: T, value_index: int32) where T: type; N: int >= 1", |_| Control::Merge)
        .gradient(merge_gradient),
    op!("RefMerge", "(inputs: ref N * T) -> (output: ref T, value_index: int32) where T: type; N: int >= 1", |_| {
        Control::Merge
    })
    .gradient(merge_gradient),
    op!("Enter", enter!("T"), |_| Control::FrameEdge).gradient(edge_gradient),
    op!("RefEnter", enter!("ref T"), |_| Control::FrameEdge).gradient(edge_gradient),
    op!("Exit", FORWARD, |_| Control::FrameEdge).gradient(edge_gradient),
    op!("RefExit", FORWARD_REF, |_| Control::FrameEdge).gradient(edge_gradient),
    op!("NextIteration", FORWARD, |_| Control::FrameEdge).gradient(edge_gradient),
    op!("RefNextIteration", FORWARD_REF, |_| Control::FrameEdge).gradient(edge_gradient),
    op!("ControlTrigger", "() -> ()", |_| Control::Trigger).no_gradient(),
];

/// The gradient comes from the side that was taken, and is zero if that side has none.
fn switch_gradient(b: &Backward) -> Result<Gradients> {
    let given = b.output_gradients.iter().map(|side| side.as_ref().map(Gradient::dense).transpose());
    let given = given.collect::<Result<Vec<_>>>()?;
    let dtype = given.iter().flatten().next().unwrap_or(b.input(0)).dtype();
    let sides =
        given.iter().zip(b.outputs).map(|(given, side)| given.clone().map_or_else(|| zero_gradient(side, dtype), Ok));
    gradients![b => tenrill_graph::array::call("Merge").inputs(sides).outputs().map(|[merged, _]| merged)]
}

/// Each input has a gradient only in the runs that it arrives in.
fn merge_gradient(b: &Backward) -> Result<Gradients> {
    let gradient = b.grad()?;
    b.each(|index| tenrill_graph::call!("Switch", &gradient, b.output(1).eq(index)).outputs().map(|[_, taken]| taken))
}

/// A whole frame is differentiated as a `While`, so this serves only an edge that is applied alone.
fn edge_gradient(b: &Backward) -> Result<Gradients> {
    gradients![b => b.passed(0)]
}

pub enum Control {
    Call(NameAttrList),
    /// A call of the gradient of an op or a function.
    Gradient(NameAttrList),
    Branch(Selector, Vec<NameAttrList>),
    While {
        cond: NameAttrList,
        body: NameAttrList,
    },
    Switch,
    /// A switch with this many sides, as a `Case` is lowered to.
    SwitchN(usize),
    Merge,
    /// `Enter`, `Exit` or `NextIteration`.
    FrameEdge,
    /// Runs even if its control inputs did not.
    Trigger,
}

impl Control {
    fn conditional(node: &Setup) -> Result<Self> {
        Ok(Self::Branch(Selector::Truth, vec![node.get("else_branch")?, node.get("then_branch")?]))
    }
}

impl Op for Control {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(match self {
            Self::Switch => facts![inputs[0].like(), inputs[0].like()],
            &Self::SwitchN(sides) => facts![inputs[0].like(); sides],
            Self::Merge => {
                facts![inputs.iter().fold(inputs[0].like(), |merged, input| merged.either(input)), Fact::scalar()]
            }
            Self::FrameEdge => facts![inputs[0].like()],
            _ => facts![],
        })
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        bail!(Unimplemented, "control flow runs only as part of a graph")
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

/// How a tensor chooses among branches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selector {
    /// Branch 1 for a nonzero scalar, a nonempty string, or any other tensor that has elements.
    Truth,
    /// The branch with that index, or the last one.
    Index,
}

impl Selector {
    #[inline]
    pub fn choose(self, tensor: &Tensor, branches: usize) -> Result<usize> {
        if self == Self::Index {
            ensure!(tensor.rank() == 0, "the branch index must be a scalar, but has shape {:?}", tensor.shape());
            return Ok(usize::try_from(tensor.integer()?).map_or(branches - 1, |index| index.min(branches - 1)));
        }
        Ok(usize::from(match tensor.dtype() {
            _ if tensor.rank() > 0 => !tensor.is_empty(),
            DType::Bool => tensor.item::<Bool>()?.get(),
            dtype => for_dtype!(dtype, T in elements => Ok(*tensor.item::<T>()? != T::default()))?,
        }))
    }
}
