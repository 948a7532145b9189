//! Ops that give the same elements another shape.

use tenrill_graph::prelude::*;

pub const OPS: &[OpType] = &[
    op!("Reshape", "(tensor: T, shape: Tshape) -> (output: T) where T: type; Tshape: {indices} = int32", |_| Reshape)
        .gradient(reshaped_back),
    op!("ExpandDims", "(input: T, dim: Tdim) -> (output: T) where T: type; Tdim: {indices} = int32", |_| ExpandDims)
        .gradient(reshaped_back),
    op!("Squeeze", "(input: T) -> (output: T) where T: type; squeeze_dims: list(int) >= 0 = []", |node| Squeeze {
        axes: node.get("squeeze_dims")?
    })
    .gradient(reshaped_back),
];

fn reshaped_back(b: &Backward) -> Result<Gradients> {
    gradients![b => b.grad()?.reshape_like(b.input(0))]
}

pub struct Reshape;

impl Reshape {
    /// `requested`, with its -1 worked out.
    fn shape(input: Option<&[Dim]>, requested: &[Dim]) -> Result<Dims> {
        let free = Dim::new(-1);
        let mut fixed: Dims = requested.iter().copied().filter(|&dim| dim != free).collect();
        ensure!(
            requested.len() - fixed.len() <= 1 && fixed.iter().all(|dim| dim.value().is_none_or(|size| size >= 0)),
            "{requested:?} is not a valid shape: only one size may be -1, and none lower"
        );
        let mismatch = || error!("cannot reshape {:?} to {requested:?}", input.unwrap_or_default());
        let mut rest = Dim::UNKNOWN;
        if let Some(input) = input {
            if fixed.len() == requested.len() {
                Dim::product(input).merge(Dim::product(requested)).ok_or_else(mismatch)?;
                return Ok(fixed);
            }
            let mut given = Dims::from_slice(input);
            // As in TensorFlow, a zero in the requested shape takes the zeros of both sides out of the division.
            if fixed.contains(&Dim::ZERO) {
                [&mut given, &mut fixed].into_iter().for_each(|dims| dims.retain(|dim| *dim != Dim::ZERO));
                ensure!(Dim::product(input).merge(Dim::ZERO).is_some(), "{}", mismatch());
            }
            rest = match (Dim::product(&given).value(), Dim::product(&fixed).value()) {
                (Some(len), Some(part)) if len % part != 0 && !requested.contains(&Dim::ZERO) => return Err(mismatch()),
                (Some(len), Some(part)) => Dim::new(len / part),
                (None, Some(part)) if !requested.contains(&Dim::ZERO) => sole_unknown(&given, part),
                _ => Dim::UNKNOWN,
            };
        }
        Ok(requested.iter().map(|&dim| if dim == free { rest } else { dim }).collect())
    }
}

/// The one dimension that is not known, if the others multiply to `known`.
fn sole_unknown(dims: &[Dim], known: i64) -> Dim {
    let (sizes, unknown): (Dims, Dims) = dims.iter().copied().partition(|dim| dim.value().is_some());
    if Dim::product(&sizes) == Dim::new(known) { Dim::product(&unknown) } else { Dim::UNKNOWN }
}

impl Op for Reshape {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(requested) = inputs[1].elements() else { return Ok(facts![Fact::new(inputs[1].as_shape()?)]) };
        Ok(facts![inputs[0].reshaped(Self::shape(inputs[0].dims(), &requested)?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        ensure!(inputs[1].rank() <= 1, "the shape must be a vector, but has shape {:?}", inputs[1].shape());
        let requested: Dims = inputs[1].integers()?.into_iter().map(Dim::new).collect();
        let shape = Dim::concrete(&Self::shape(Some(Dim::slice(inputs[0].shape())), &requested)?)?;
        Ok(outputs![inputs.take(0).reshape(&shape)?])
    }

    /// A shape of which nothing is known, such as a fed one, has to be checked by a run.
    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        inputs[1].rank() <= Some(1) && inputs[1].elements().is_some()
    }
}

pub struct ExpandDims;

impl ExpandDims {
    fn shape(input: &[Dim], axis: i64) -> Result<Dims> {
        let mut dims = Dims::from_slice(input);
        dims.insert(resolve_axis(axis, input.len() + 1)?, Dim::ONE);
        Ok(dims)
    }
}

impl Op for ExpandDims {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(match (inputs[0].dims(), inputs[1].integer()) {
            (Some(dims), Some(axis)) => facts![inputs[0].reshaped(Self::shape(dims, axis)?)],
            (Some(dims), None) => facts![Fact::of_rank(dims.len() + 1)],
            (None, _) => facts![],
        })
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let shape = Dim::concrete(&Self::shape(Dim::slice(inputs[0].shape()), inputs[1].integer()?)?)?;
        Ok(outputs![inputs.take(0).reshape(&shape)?])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        inputs[1].integer().is_some()
    }
}

pub struct Squeeze {
    /// Empty means every axis of size 1.
    pub axes: Vec<i64>,
}

impl Squeeze {
    fn shape(&self, input: &[Dim]) -> Result<Dims> {
        let mut removed: SmallVec<[bool; 8]> =
            input.iter().map(|&dim| self.axes.is_empty() && dim == Dim::ONE).collect();
        for &axis in &self.axes {
            let axis = resolve_axis(axis, input.len())?;
            ensure!(
                input[axis].merge(Dim::ONE).is_some(),
                "cannot squeeze axis {axis} of {input:?}: its size is not 1"
            );
            removed[axis] = true;
        }
        Ok(input.iter().zip(removed).filter(|(_, removed)| !removed).map(|(&dim, _)| dim).collect())
    }
}

impl Op for Squeeze {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        match inputs[0].dims() {
            Some(dims) if !self.axes.is_empty() || inputs[0].shape.concrete().is_some() => {
                Ok(facts![inputs[0].reshaped(self.shape(dims)?)])
            }
            _ => Ok(facts![]),
        }
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let shape = Dim::concrete(&self.shape(Dim::slice(inputs[0].shape()))?)?;
        Ok(outputs![inputs.take(0).reshape(&shape)?])
    }

    fn only_reshapes(&self, _: &[&Fact]) -> bool {
        true
    }
}

/// How [`StaticReshape`] finds one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SizeRule {
    Fixed(usize),
    OfAxis(usize),
    /// The number of elements, divided by this.
    Quotient(usize),
}

/// A reshape that needs no shape tensor. The compiler turns every op that only reshapes into one where it can.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StaticReshape(pub Vec<SizeRule>);

impl StaticReshape {
    /// The reshape that turns every tensor of the first shape into the second.
    pub fn between(input: &PartialShape, output: &PartialShape) -> Option<Self> {
        let (input, output) = (input.dims().unwrap_or_default(), output.dims()?);
        let rule = |(axis, &dim): (usize, &Dim)| {
            let others = || (Dim::product(&output[..axis]) * Dim::product(&output[axis + 1..])).size();
            (dim.size().map(SizeRule::Fixed))
                .or_else(|| input.iter().position(|other| other.same(dim)).map(SizeRule::OfAxis))
                .or_else(|| others().filter(|&others| others > 0).map(SizeRule::Quotient))
        };
        output.iter().enumerate().map(rule).collect::<Option<_>>().map(Self)
    }
}

impl Op for StaticReshape {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let dim = |rule: &SizeRule| match (*rule, inputs[0].dims()) {
            (SizeRule::Fixed(size), _) => size.into(),
            (SizeRule::OfAxis(axis), _) => inputs[0].dim(axis as isize),
            (SizeRule::Quotient(_), None) => Dim::UNKNOWN,
            (SizeRule::Quotient(part), Some(dims)) => {
                Dim::product(dims).size().map_or_else(|| sole_unknown(dims, part as i64), |len| (len / part).into())
            }
        };
        let output: Dims = self.0.iter().map(dim).collect();
        Ok(facts![inputs[0].reshaped(Reshape::shape(inputs[0].dims(), &output)?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let input = inputs.take(0);
        let size = |rule: &SizeRule| match *rule {
            SizeRule::Fixed(size) => size,
            SizeRule::OfAxis(axis) => input.shape()[axis],
            SizeRule::Quotient(part) => input.len() / part,
        };
        let shape: Shape = self.0.iter().map(size).collect();
        Ok(outputs![input.reshape(&shape)?])
    }

    fn only_reshapes(&self, _: &[&Fact]) -> bool {
        true
    }
}
