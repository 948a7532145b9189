//! Ops that divide a tensor along an axis.

use tenrill_graph::prelude::*;

use crate::operands::{self, around, below};
use crate::strided::{Layout, read};
use crate::window::{Span, Window};

pub const OPS: &[OpType] = &[
    op!(
        "Split",
        "(split_dim: int32, value: T) -> (output: num_split * T) where num_split: int >= 1; T: type",
        |node| Split::Even { count: node.get("num_split")? }
    )
    .gradient(|b| gradients![b => (), Array::concat(parts(b), b.input(0))]),
    op!(
        "SplitV",
        "(value: T, size_splits: Tlen, split_dim: int32) -> (output: num_split * T) \
         where num_split: int >= 1; T: type; Tlen: {indices, int8} = int64",
        |node| Split::Sized { count: node.get("num_split")? }
    )
    .gradient(|b| gradients![b => Array::concat(parts(b), b.input(2))]),
    op!("Unpack", "(value: T) -> (output: num * T) where num: int >= 0; T: type; axis: int = 0", |node| {
        Split::Unpack { count: node.get("num")?, axis: node.get("axis")? }
    })
    .gradient(|b| gradients![b => Array::stack(parts(b), b.get("axis")?)]),
];

/// The gradient of each output.
fn parts(b: &Backward) -> impl Iterator<Item = Result<Array>> {
    (0..b.outputs.len()).map(|index| b.grad_of(index))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Takes the axis and the value.
    Even { count: usize },
    /// Takes the value, the sizes and the axis.
    Sized { count: usize },
    /// Takes the value. The outputs lack the axis.
    Unpack { count: usize, axis: i64 },
}

impl Split {
    /// Which input is divided.
    #[inline]
    pub fn value_input(&self) -> usize {
        usize::from(matches!(self, Self::Even { .. }))
    }

    /// The axis of the value that is divided, if it is known and valid.
    pub fn axis(&self, inputs: &[&Fact]) -> Option<usize> {
        let axis = match *self {
            Self::Even { .. } => inputs[0].integer()?,
            Self::Sized { .. } => inputs[2].integer()?,
            Self::Unpack { axis, .. } => axis,
        };
        resolve_axis(axis, inputs[self.value_input()].rank()?).ok()
    }

    /// The part of the value that each output is, as far as the facts tell it.
    pub fn windows(&self, inputs: &[&Fact]) -> Result<Option<Vec<Window>>> {
        let (Some(input), Some(axis)) = (inputs[self.value_input()].dims(), self.axis(inputs)) else { return Ok(None) };
        let sizes = match *self {
            Self::Sized { count } => operands::known(inputs[1], 1).unwrap_or_else(|| smallvec![Dim::UNKNOWN; count]),
            _ => Dims::new(),
        };
        let mut begin = Dim::ZERO;
        let window = |len: Dim| {
            let mut window = Window::along(input, axis, Span::new(begin, len));
            if let Self::Unpack { .. } = self {
                window.shape.remove(axis);
            }
            begin = begin + len;
            window
        };
        Ok(Some(self.lengths(input[axis], sizes)?.into_iter().map(window).collect()))
    }

    /// How much of an axis of size `dim` each output takes.
    fn lengths(&self, dim: Dim, mut sizes: Dims) -> Result<Dims> {
        match *self {
            Self::Even { count } => Ok(smallvec![operands::divide(dim, count.into(), "the axis to split")?; count]),
            Self::Unpack { count, .. } => {
                ensure!(dim.merge(count.into()).is_some(), "cannot unpack {count} tensors from an axis of {dim:?}");
                Ok(smallvec![Dim::ONE; count])
            }
            Self::Sized { count } => {
                ensure!(sizes.len() == count, "expected {count} sizes, got {sizes:?}");
                let free = sizes.iter().position(|&size| size == Dim::new(-1));
                let others = (0..count).filter(|&index| Some(index) != free).map(|index| sizes[index]);
                ensure!(!others.clone().any(|size| below(size, 0)), "of sizes {sizes:?} one may be -1, and none lower");
                let rest =
                    others.fold(dim, |rest, size| (rest - size).combine(Dim::ZERO, |rest, _| Some(rest.max(-1))));
                let fits = if free.is_some() { !below(rest, 0) } else { rest.merge(Dim::ZERO).is_some() };
                ensure!(fits, "sizes {sizes:?} do not add up to {dim:?}");
                if let Some(free) = free {
                    sizes[free] = rest;
                }
                Ok(sizes)
            }
        }
    }
}

impl Op for Split {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let value = inputs[self.value_input()];
        Ok(match (self.windows(inputs)?, *self) {
            (Some(windows), _) => windows.iter().map(|window| window.fact(value)).collect(),
            (None, Self::Even { count } | Self::Sized { count }) => facts![operands::same_rank(value); count],
            (None, Self::Unpack { .. }) => facts![],
        })
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (axis, sizes) = match *self {
            Self::Even { .. } => (operands::scalar(&inputs[0], "the axis")?, Dims::new()),
            Self::Sized { .. } => (inputs[2].integer()?, operands::vector(&inputs[1], "size_splits")?),
            Self::Unpack { axis, .. } => (axis, Dims::new()),
        };
        let value = &inputs[self.value_input()];
        let axis = resolve_axis(axis, value.rank())?;
        let lengths = Dim::concrete(&self.lengths(value.shape()[axis].into(), sizes)?)?;
        let (sizes, mut shape) = (around(value.shape(), axis), Shape::from_slice(value.shape()));
        let keeps_axis = !matches!(self, Self::Unpack { .. });
        if !keeps_axis {
            shape.remove(axis);
        }
        let (mut outputs, mut begin) = (Outputs::with_capacity(lengths.len()), 0);
        for &len in &lengths {
            if keeps_axis {
                shape[axis] = len;
            }
            outputs.push(match sizes {
                [1, _, inner] => value.view(begin * inner, &shape)?,
                _ => read(value, &Layout::of(&sizes).narrowed(1, begin, len), &shape, host.pool())?,
            });
            begin += len;
        }
        Ok(outputs)
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        matches!(*self, Self::Unpack { count: 1, axis } if inputs[0].dim(axis as isize) == Dim::ONE)
    }
}
