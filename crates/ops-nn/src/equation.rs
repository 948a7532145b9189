//! Einsum's equations, and the shapes that they give.

use tenrill_graph::prelude::*;
use tenrill_tensor::MAX_RANK;

/// A byte of the equation, or above those, an axis that an ellipsis stands for.
pub type Label = u16;
pub type Labels = SmallVec<[Label; 8]>;

const ELLIPSIS: Label = b'.' as Label;
/// The last axis of an ellipsis. Those before it count up.
const FIRST_BROADCAST: Label = 256;

pub struct Equation {
    text: String,
    operands: Vec<Labels>,
    output: Labels,
}

/// An equation for operands of known ranks, with one label for each axis.
pub struct Subscripts {
    pub operands: SmallVec<[Labels; 2]>,
    pub output: Labels,
    sizes: SmallVec<[(Label, Dim); 8]>,
}

impl Equation {
    pub(crate) fn parse(text: &str, operands: usize) -> Result<Self> {
        let labels = |part: &str| -> Result<Labels> {
            let (before, after) = part.split_once("...").map_or((part, None), |(before, after)| (before, Some(after)));
            ensure!(!before.contains('.') && !after.unwrap_or("").contains('.'), "{text:?} has a stray dot");
            ensure!(part.len() <= MAX_RANK, "{text:?} has more than {MAX_RANK} axes");
            let ellipsis_on = after.map(|after| [b'.'].into_iter().chain(after.bytes()));
            Ok(before.bytes().chain(ellipsis_on.into_iter().flatten()).map(Label::from).collect())
        };
        // TensorFlow.js's tests match the words of these errors, and of the one for a label's size.
        let sides = text.split_once("->").filter(|(_, output)| !output.contains("->"));
        let (inputs, output) = sides.ok_or_else(|| error!("Expecting exactly one `->` in {text:?}"))?;
        let (inputs, output) = (inputs.split(',').map(labels).collect::<Result<Vec<_>>>()?, labels(output)?);
        ensure!(inputs.len() == operands, "Expected {} inputs but got: {operands}, for {text:?}", inputs.len());
        let known = |label: &Label| *label == ELLIPSIS || inputs.iter().any(|input| input.contains(label));
        ensure!(output.iter().all(known), "the output of {text:?} has a label that no operand has");
        Ok(Self { text: text.into(), operands: inputs, output })
    }

    pub(crate) fn output_rank(&self) -> Option<usize> {
        (!self.output.contains(&ELLIPSIS)).then_some(self.output.len())
    }

    /// Whether an operand has an ellipsis, whose sizes need not equal the other operands'.
    pub fn broadcasts(&self, operand: usize) -> bool {
        self.operands[operand].contains(&ELLIPSIS)
    }

    pub fn bind(&self, shapes: &[&[Dim]]) -> Result<Subscripts> {
        let wrong = |rule: &str| error!("shapes {shapes:?} do not suit {:?}: {rule}", self.text);
        let (mut operands, mut sizes, mut broadcast) = (SmallVec::new(), SmallVec::<[_; 8]>::new(), Dims::new());
        for (written, &dims) in self.operands.iter().zip(shapes) {
            let ellipsis = written.iter().position(|&label| label == ELLIPSIS);
            let extra = (dims.len() + usize::from(ellipsis.is_some())).checked_sub(written.len());
            let extra =
                extra.filter(|&extra| extra == 0 || ellipsis.is_some()).ok_or_else(|| wrong("a rank differs"))?;
            broadcast = Dim::broadcast(&broadcast, &dims[ellipsis.unwrap_or(0)..][..extra])?;
            let labels = expand(written, extra);
            let named = labels.iter().zip(dims).enumerate().filter(|&(_, (&label, _))| label < FIRST_BROADCAST);
            for (axis, (&label, &dim)) in named {
                let differs = |size: Dim| {
                    let shape = format!("{dims:?}").replace(' ', "");
                    wrong(&format!("expected dimension {size:?} at axis {axis} of the input shaped {shape}"))
                };
                match sizes.iter_mut().find(|(other, _)| *other == label) {
                    Some((_, size)) => *size = dim.merge(*size).ok_or_else(|| differs(*size))?,
                    None => sizes.push((label, dim)),
                }
            }
            operands.push(labels);
        }
        if !broadcast.is_empty() && !self.output.contains(&ELLIPSIS) {
            return Err(wrong("the output needs an ellipsis"));
        }
        let output = expand(&self.output, broadcast.len());
        sizes.extend((FIRST_BROADCAST..).zip(broadcast.into_iter().rev()));
        Ok(Subscripts { operands, output, sizes })
    }
}

/// The labels with `axes` in place of an ellipsis.
fn expand(written: &[Label], axes: usize) -> Labels {
    let span = |&label: &Label| match label {
        ELLIPSIS => (FIRST_BROADCAST..FIRST_BROADCAST + axes as Label).rev(),
        _ => (label..label + 1).rev(),
    };
    written.iter().flat_map(span).collect()
}

impl Subscripts {
    /// The labels that an ellipsis stands for.
    pub fn broadcast(&self) -> impl Iterator<Item = Label> {
        self.output.iter().copied().filter(|&label| label >= FIRST_BROADCAST)
    }

    pub(crate) fn shape(&self) -> Dims {
        let size = |label: &Label| self.sizes.iter().find(|(other, _)| other == label).map(|&(_, size)| size);
        self.output.iter().filter_map(size).collect()
    }

    /// The product of every label's size.
    pub(crate) fn volume(&self) -> Dim {
        self.sizes.iter().fold(Dim::ONE, |volume, &(_, size)| volume * size)
    }
}
