//! Ops that take one window of a tensor.

use tenrill_graph::prelude::*;

use crate::operands::{self, below, exceeds};
use crate::strided::{Rearranges, StridedRead};
use crate::ungather::widened;
use crate::window::{Span, Window};

pub const OPS: &[OpType] = &[
    op!("Slice", "(input: T, begin: Index, size: Index) -> (output: T) where T: type; Index: {indices}", |_| {
        Slice::Sized
    })
    .gradient(|b| {
        let before = b.input(1).cast(DType::I32)?;
        let after = ((b.input(0).dynamic_shape()? - b.output(0).dynamic_shape())? - &before)?;
        gradients![b => b.grad()?.pad(Array::stack([before, after], 1))]
    }),
    op!(
        "StridedSlice",
        "(input: T, begin: Index, end: Index, strides: Index) -> (output: T) \
         where T: type; Index: {indices, int16}; begin_mask: int = 0; end_mask: int = 0; ellipsis_mask: int = 0; \
         new_axis_mask: int = 0; shrink_axis_mask: int = 0",
        |node| Slice::Strided(Masks::of(node)?)
    )
    .gradient(|b| {
        let [begin, end, strides] = [1, 2, 3].map(|index| widened(b.input(index)));
        let shape = b.input(0).dynamic_shape()?.cast(begin.clone()?.dtype());
        gradients![b => b.call("StridedSliceGrad").input(shape).input(begin).input(end).input(strides).input(b.grad())]
    }),
];

/// The block of `size` elements at `begin`.
pub fn slice(input: &Tensor, begin: &[usize], size: &[usize], pool: Pool) -> Result<Tensor> {
    let cuts = sized_cuts(Dim::slice(begin), Dim::slice(size))?;
    window(&cuts, Dim::slice(input.shape()))?.plan(input.shape())?.apply(input, pool)
}

/// One entry of a Python subscript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// One position, without its axis. A negative one counts from the end.
    Index(Dim),
    /// Negative bounds count from the end, and all are clamped to the axis.
    Range {
        begin: Option<Dim>,
        end: Option<Dim>,
        step: Dim,
    },
    /// Positions that must all exist. A `len` of -1 reaches the end.
    Block {
        begin: Dim,
        len: Dim,
    },
    NewAxis,
    /// All of the axes that no other cut takes.
    Ellipsis,
}

pub type Cuts = SmallVec<[Cut; 5]>;

impl Cut {
    pub const ALL: Self = Self::Range { begin: None, end: None, step: Dim::ONE };
}

/// Bit `i` of each says how to read entry `i` of a strided slice's begin, end and strides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Masks {
    begin: u32,
    end: u32,
    ellipsis: u32,
    new_axis: u32,
    shrink: u32,
}

impl Masks {
    pub fn of(node: &Setup) -> Result<Self> {
        let mask = |name| node.get::<i64>(name).map(|mask| mask as u32);
        Ok(Self {
            begin: mask("begin_mask")?,
            end: mask("end_mask")?,
            ellipsis: mask("ellipsis_mask")?,
            new_axis: mask("new_axis_mask")?,
            shrink: mask("shrink_axis_mask")?,
        })
    }

    fn cuts(&self, begin: &[Dim], end: &[Dim], strides: &[Dim]) -> Result<Cuts> {
        let len = strides.len();
        ensure!(
            begin.len() == len && end.len() == len,
            "begin {begin:?}, end {end:?} and strides {strides:?} must have one length"
        );
        ensure!(self.ellipsis.count_ones() <= 1, "a slice may have one ellipsis, but its mask is {}", self.ellipsis);
        let mut cuts = Cuts::new();
        for (entry, &step) in strides.iter().enumerate() {
            let is_set = |mask: u32| entry < 32 && mask >> entry & 1 == 1;
            cuts.push(if is_set(self.ellipsis) {
                Cut::Ellipsis
            } else if is_set(self.new_axis) {
                Cut::NewAxis
            } else if is_set(self.shrink) {
                ensure!(!below(step, 1), "a single index needs a positive stride, not {step:?}");
                Cut::Index(begin[entry])
            } else {
                let bound = |mask, values: &[Dim]| (!is_set(mask)).then_some(values[entry]);
                Cut::Range { begin: bound(self.begin, begin), end: bound(self.end, end), step }
            });
        }
        if !cuts.contains(&Cut::Ellipsis) {
            cuts.push(Cut::Ellipsis);
        }
        Ok(cuts)
    }
}

fn sized_cuts(begin: &[Dim], size: &[Dim]) -> Result<Cuts> {
    ensure!(begin.len() == size.len(), "begin {begin:?} and size {size:?} must have one length");
    Ok(begin.iter().zip(size).map(|(&begin, &len)| Cut::Block { begin, len }).collect())
}

/// What the cuts take from a tensor of this shape.
fn window(cuts: &[Cut], input: &[Dim]) -> Result<Window> {
    let taken = cuts.iter().filter(|cut| !matches!(cut, Cut::NewAxis | Cut::Ellipsis)).count();
    let ellipses = cuts.iter().filter(|cut| matches!(cut, Cut::Ellipsis)).count();
    ensure!(
        taken == input.len() && ellipses <= 1 || taken < input.len() && ellipses == 1,
        "a slice of {taken} axes does not suit shape {input:?}"
    );
    let mut window = Window { spans: SmallVec::new(), shape: Dims::new() };
    for &cut in cuts {
        let axis = window.spans.len();
        let span = match cut {
            Cut::NewAxis => {
                window.shape.push(Dim::ONE);
                continue;
            }
            Cut::Ellipsis => {
                let rest = &input[axis..][..input.len() - taken];
                window.spans.extend(rest.iter().map(|&dim| Span::new(0, dim)));
                window.shape.extend_from_slice(rest);
                continue;
            }
            Cut::Index(index) => position(index, input[axis]),
            Cut::Range { begin, end, step } => range(begin, end, step, input[axis]),
            Cut::Block { begin, len } => block(begin, len, input[axis]),
        };
        let span = span.context(|| format!("axis {axis} of shape {input:?}"))?;
        window.spans.push(span);
        if !matches!(cut, Cut::Index(_)) {
            window.shape.push(span.len);
        }
    }
    Ok(window)
}

#[inline]
fn position(index: Dim, dim: Dim) -> Result<Span> {
    let begin = if below(index, 0) { index + dim } else { index };
    ensure!(!below(begin, 0) && !exceeds(Dim::ONE, dim - begin), "index {index:?} is out of range");
    Ok(Span::new(begin, 1))
}

#[inline]
fn block(begin: Dim, len: Dim, dim: Dim) -> Result<Span> {
    let rest = dim - begin;
    ensure!(
        !(below(begin, 0) || below(rest, 0) || below(len, -1) || exceeds(len, rest)),
        "{len:?} elements from {begin:?} on are out of range"
    );
    Ok(Span::new(begin, if len == Dim::new(-1) { rest } else { len }))
}

#[inline]
fn range(begin: Option<Dim>, end: Option<Dim>, step: Dim, dim: Dim) -> Result<Span> {
    ensure!(step != Dim::ZERO, "a stride must not be 0");
    let to_the_end = end.is_none_or(|end| end.same(dim));
    if step == Dim::ONE && begin.is_none_or(|begin| begin == Dim::ZERO) && to_the_end {
        return Ok(Span::new(0, dim));
    }
    let known = || {
        let (size, stride) = (dim.value()?, step.value()?);
        let (first, last) = if stride > 0 { (0, size) } else { (size - 1, -1) };
        let clamp = |bound: Option<Dim>, otherwise: i64| match bound {
            Some(bound) => {
                bound.value().map(|at| if at < 0 { at + size } else { at }.clamp(first.min(last), first.max(last)))
            }
            None => Some(otherwise),
        };
        let (begin, end) = (clamp(begin, first)?, clamp(end, last)?);
        let distance = ((end - begin) * stride.signum()).max(0) as u64;
        let len = if stride == 1 { distance } else { distance.div_ceil(stride.unsigned_abs()) };
        Some(Span { begin: Dim::new(begin.max(0)), len: Dim::new(len as i64), step })
    };
    let reversed = step == Dim::new(-1) && begin.is_none() && end.is_none();
    Ok(known().unwrap_or(Span { begin: Dim::UNKNOWN, len: if reversed { dim } else { Dim::UNKNOWN }, step }))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slice {
    /// Takes the input, where to begin, and the sizes.
    Sized,
    /// Takes the input, and the begins, ends and strides.
    Strided(Masks),
    /// Takes only the input. Its cuts are all known.
    Fixed(Cuts),
}

impl Slice {
    /// The slice that takes a window of a tensor of this shape, if each axis is taken whole or has a known size.
    pub fn of_window(window: &Window, input: &[Dim]) -> Option<Self> {
        let (mut cuts, mut shape) = (Cuts::new(), window.shape.iter().copied().peekable());
        for (span, &dim) in window.spans.iter().zip(input) {
            while span.len != Dim::ONE && shape.next_if_eq(&Dim::ONE).is_some() {
                cuts.push(Cut::NewAxis);
            }
            let is_kept = shape.next_if_eq(&span.len).is_some();
            if is_kept && span.covers(dim) {
                cuts.push(Cut::ALL);
                continue;
            }
            let (begin, len, step) = dim.size().and(span.concrete())?;
            let end = (begin as i64).checked_add((len as i64).checked_mul(step as i64)?)?;
            cuts.push(match is_kept {
                true => Cut::Range { begin: Some(span.begin), end: (end >= 0).then(|| Dim::new(end)), step: span.step },
                false => (len == 1).then_some(Cut::Index(span.begin))?,
            });
        }
        shape.try_for_each(|dim| (dim == Dim::ONE).then(|| cuts.push(Cut::NewAxis)))?;
        Some(Self::Fixed(cuts))
    }

    /// The subscript, as far as the facts tell it. `None` unless its length is known.
    pub fn cuts(&self, inputs: &[&Fact]) -> Result<Option<Cuts>> {
        let operands: Option<SmallVec<[Dims; 3]>> = inputs[1..].iter().map(|fact| operands::known(fact, 1)).collect();
        operands.map(|operands| self.cuts_from(&operands)).transpose()
    }

    /// The part of the first input that is taken, as far as the facts tell it.
    pub fn window(&self, inputs: &[&Fact]) -> Result<Option<Window>> {
        self.cuts(inputs)?.zip(inputs[0].dims()).map(|(cuts, input)| window(&cuts, input)).transpose()
    }

    /// The part of a tensor of this shape that is taken, given the inputs after the first.
    pub fn resolve(&self, shape: &[usize], operands: &[&Tensor]) -> Result<Window> {
        if let Self::Fixed(cuts) = self {
            return window(cuts, Dim::slice(shape));
        }
        let operands = operands.iter().map(|operand| operands::vector(operand, "each bound of a slice"));
        window(&self.cuts_from(&operands.collect::<Result<SmallVec<[Dims; 3]>>>()?)?, Dim::slice(shape))
    }

    fn cuts_from(&self, operands: &[Dims]) -> Result<Cuts> {
        match self {
            Self::Sized => sized_cuts(&operands[0], &operands[1]),
            Self::Strided(masks) => masks.cuts(&operands[0], &operands[1], &operands[2]),
            Self::Fixed(cuts) => Ok(cuts.clone()),
        }
    }
}

impl Rearranges for Slice {
    #[inline]
    fn plan(&self, shape: &[usize], operands: &[&Tensor]) -> Result<StridedRead> {
        self.resolve(shape, operands)?.plan(shape)
    }
}

impl Op for Slice {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(match (self.window(inputs)?, self) {
            (Some(window), _) => facts![window.fact(inputs[0])],
            (None, Self::Sized) => {
                facts![inputs[0].rank().or(inputs[2].dim(0).size()).map_or(Fact::UNKNOWN, Fact::of_rank)]
            }
            (None, _) => facts![],
        })
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        self.rearrange(inputs, host)
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        let (Ok(Some(cuts)), Some(input)) = (self.cuts(inputs), inputs[0].dims()) else { return false };
        // An axis of unknown size is whole only if the cut itself says so.
        let stand_ins =
            (0..).zip(input).map(|(id, &dim)| if dim == Dim::UNKNOWN { Dim::symbol(u32::MAX - id) } else { dim });
        let input: Dims = stand_ins.collect();
        window(&cuts, &input).is_ok_and(|window| window.covers(&input))
    }

    fn prepare(&self, inputs: &[&Fact], _: &mut dyn Packer) -> Result<Option<Prepared>> {
        let fixed = || {
            (inputs.len() > 1 && inputs[1..].iter().all(|fact| fact.constant().is_some())).then_some(())?;
            Some(Prepared::new(Self::Fixed(self.cuts(inputs).ok()??), [0]))
        };
        Ok(self.planned(inputs).or_else(fixed))
    }
}
