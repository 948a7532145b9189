//! The slices, splits, zero pads and unit-axis reshapes that an operand can be read through instead of being copied.

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::View;
use tenrill_ops::array::pad::Pad;
use tenrill_ops::array::reshape::StaticReshape;
use tenrill_ops::array::slice::Slice;
use tenrill_ops::array::split::Split;

use crate::program::{Program, Value};

/// One output of such an op, whose other inputs are constants.
pub struct ViewStep {
    op: Arc<dyn Op>,
    /// Of all of its inputs. The one at `position` is what is viewed.
    facts: Vec<Fact>,
    position: usize,
    output: usize,
}

impl ViewStep {
    /// The tensor that `value` is a view of, and the steps from there to it.
    pub fn chain(program: &Program, mut value: Value) -> (Value, Vec<Self>) {
        let mut steps = Vec::new();
        let mut source = (value, 0);
        while let Some((step, input)) = Self::of(program, value) {
            // A reshape copies nothing, so it is taken only on the way to a step that does.
            let copies = step.op.downcast::<StaticReshape>().is_none();
            steps.push(step);
            value = input;
            if copies {
                source = (value, steps.len());
            }
        }
        steps.truncate(source.1);
        steps.reverse();
        (source.0, steps)
    }

    fn of(program: &Program, value: Value) -> Option<(Self, Value)> {
        let id = program.producer(value)?;
        let (op, inputs) = (program.any_op(id)?, program.inputs(id));
        let facts = program.facts(inputs);
        let position = op.downcast::<Split>().map_or(0, Split::value_input);
        let longer_axes =
            |fact: &Fact| Some(fact.dims()?.iter().copied().filter(|&dim| dim != Dim::ONE).collect::<Dims>());
        let is_view = match op.downcast::<Pad>() {
            Some(pad) => pad.zero_paddings(&facts).is_some(),
            None if op.downcast::<StaticReshape>().is_some() => {
                PartialShape(longer_axes(facts[0])).same(&PartialShape(longer_axes(program.fact(value))))
            }
            None => op.downcast::<Slice>().is_some() || op.downcast::<Split>().is_some(),
        };
        let is_fixed = |(index, &input): (usize, &Value)| index == position || program.constant(input).is_some();
        (is_view && inputs.iter().enumerate().all(is_fixed) && facts[position].rank().is_some()).then_some(())?;
        let output = program.node(id).outputs.iter().position(|&output| output == value)?;
        let facts =
            facts.iter().enumerate().map(|(index, &fact)| if index == position { Fact::UNKNOWN } else { fact.clone() });
        Some((Self { op: op.clone(), facts: facts.collect(), position, output }, inputs[position]))
    }

    fn facts<'a>(&'a self, viewed: &'a Fact) -> SmallVec<[&'a Fact; 4]> {
        self.facts.iter().enumerate().map(|(index, fact)| if index == self.position { viewed } else { fact }).collect()
    }

    pub fn infer(&self, viewed: &Fact) -> Result<Fact> {
        Ok(self.op.infer(&self.facts(viewed))?.into_iter().nth(self.output).unwrap_or_default())
    }

    /// It fails where the op would.
    pub fn apply(&self, mut view: View) -> Result<View> {
        let viewed = Fact::new(&view.shape()[..]);
        let facts = self.facts(&viewed);
        let invalid = || error!("a slice, split or pad does not suit shape {:?}", viewed.shape);
        let shape = self.infer(&viewed)?.shape.concrete().ok_or_else(invalid)?;
        element_count(&shape)?;
        if self.op.downcast::<Pad>().is_some() {
            let paddings = Pad::paddings(&facts).ok_or_else(invalid)?;
            paddings.iter().enumerate().for_each(|(axis, &[before, after])| view.pad(axis, before, after));
        }
        let window = match (self.op.downcast::<Slice>(), self.op.downcast::<Split>()) {
            (Some(slice), _) => Some(slice.window(&facts)?.ok_or_else(invalid)?),
            (_, Some(split)) => Some(split.windows(&facts)?.ok_or_else(invalid)?.swap_remove(self.output)),
            _ => None,
        };
        for (axis, span) in window.iter().flat_map(|window| &window.spans).enumerate() {
            let (begin, len, step) = span.concrete().ok_or_else(invalid)?;
            view.slice(axis, begin, len, step);
        }
        view.with_unit_axes(&shape).ok_or_else(invalid)
    }
}
