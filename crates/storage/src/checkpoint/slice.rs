//! Boxes within a tensor, as checkpoints name and store them.

use std::ops::Range;

use tenrill_proto::TensorSliceProto;
use tenrill_proto::tensor_slice_proto::Extent;
use tenrill_tensor::{Cell, Result, Shape, Tensor, element_count, ensure, error, for_cell};

/// A box within a tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    full_shape: Shape,
    /// `None` is a whole axis, which has a different key from a range that happens to cover it.
    extents: Vec<Option<Range<usize>>>,
}

impl Slice {
    /// Parses the full shape and then, for each axis, `START,LENGTH` or `-` for all of it: `"4 5 0,2:-"`.
    pub fn parse(spec: &[u8]) -> Result<Self> {
        let parse = || {
            let (dims, extents) = str::from_utf8(spec).ok()?.rsplit_once(' ')?;
            let extent = |text: &str| match text.split_once(',') {
                Some((start, length)) => {
                    Some(Extent { start: start.parse().ok()?, length: Some(length.parse().ok()?) })
                }
                None => (text == "-").then(Extent::default),
            };
            let shape = dims.split(' ').map(|dim| dim.parse().ok()).collect::<Option<Shape>>()?;
            Some((shape, TensorSliceProto { extent: extents.split(':').map(extent).collect::<Option<_>>()? }))
        };
        let (shape, proto) =
            parse().ok_or_else(|| error!("{} is not a shape and slice like '4 5 0,2:-'", super::quoted(spec)))?;
        Self::from_proto(&shape, &proto)
    }

    pub(super) fn whole(shape: &[usize]) -> Self {
        Self { full_shape: shape.into(), extents: vec![None; shape.len()] }
    }

    pub(super) fn from_proto(full_shape: &[usize], proto: &TensorSliceProto) -> Result<Self> {
        element_count(full_shape)?;
        let rank = proto.extent.len();
        ensure!(rank == full_shape.len(), "a slice of rank {rank} does not suit shape {full_shape:?}");
        let extents = proto.extent.iter().zip(full_shape).map(|(&Extent { start, length }, &dim)| {
            let Some(length) = length else { return Ok(None) };
            let inside = start >= 0 && length >= 0 && length <= dim as i64 - start;
            ensure!(inside, "a slice of {length} from {start} is outside shape {full_shape:?}");
            Ok(Some(start as usize..(start + length) as usize))
        });
        Ok(Self { full_shape: full_shape.into(), extents: extents.collect::<Result<_>>()? })
    }

    pub(super) fn to_proto(&self) -> TensorSliceProto {
        let extent = |range: Range<usize>| Extent { start: range.start as i64, length: Some(range.len() as i64) };
        TensorSliceProto {
            extent: self.extents.iter().map(|range| range.clone().map(extent).unwrap_or_default()).collect(),
        }
    }

    pub(super) fn full_shape(&self) -> &[usize] {
        &self.full_shape
    }

    pub fn shape(&self) -> Shape {
        self.ranges().map(|range| range.len()).collect()
    }

    pub(super) fn element_count(&self) -> usize {
        self.ranges().map(|range| range.len()).product()
    }

    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.extents.iter().zip(&self.full_shape).map(|(extent, &dim)| extent.clone().unwrap_or(0..dim))
    }

    /// The elements in both boxes.
    pub(super) fn overlap(&self, other: &Self) -> Self {
        let extents = self.ranges().zip(other.ranges()).map(|(a, b)| Some(a.start.max(b.start)..a.end.min(b.end)));
        Self { full_shape: self.full_shape.clone(), extents: extents.collect() }
    }

    /// Copies what overlaps from `source`, which holds the box `from`, to `target`, which holds this one.
    pub(super) fn fill(&self, target: &mut Tensor, from: &Self, source: &Tensor) -> Result<()> {
        let axes: Vec<_> = self.ranges().zip(from.ranges()).collect();
        for_cell!(source.dtype(), C => copy_overlap::<C>(&axes, target.cells_mut()?, source.cells()?));
        Ok(())
    }

    /// The table key of this slice of the tensor `name`, in an encoding that keeps the order of its fields.
    pub(super) fn key(&self, name: &[u8]) -> Vec<u8> {
        let mut key = vec![0];
        for &byte in name {
            key.push(byte);
            key.extend(matches!(byte, 0 | 0xff).then_some(!byte));
        }
        key.extend([0, 1]);
        match self.extents.len() as u8 {
            0 => key.push(0),
            rank => key.extend([1, rank]),
        }
        for extent in &self.extents {
            match extent {
                Some(range) => [range.start, range.len()].into_iter().for_each(|n| push_ordered(&mut key, n as u64)),
                // From 0, with a length of -1.
                None => key.extend([0x80, 0x7f]),
            }
        }
        key
    }
}

/// Big-endian, after as many one bits as there are bytes, and a zero bit.
fn push_ordered(key: &mut Vec<u8>, number: u64) {
    let len = (u64::BITS - number.leading_zeros()) as usize / 7 + 1;
    let header = ((1u128 << len) - 1) << (7 * len);
    key.extend(&(header | u128::from(number)).to_be_bytes()[16 - len..]);
}

/// Each axis is the range that the target holds and the range that the source holds. The boxes overlap.
fn copy_overlap<C: Cell>(axes: &[(Range<usize>, Range<usize>)], target: &mut [C], source: &[C]) {
    let Some(((to, from), inner)) = axes.split_first() else { return target.clone_from_slice(source) };
    let (start, end) = (to.start.max(from.start), to.end.min(from.end));
    let (to_step, from_step) = (target.len() / to.len(), source.len() / from.len());
    let target = &mut target[(start - to.start) * to_step..(end - to.start) * to_step];
    let source = &source[(start - from.start) * from_step..(end - from.start) * from_step];
    if inner.iter().all(|(to, from)| to == from) {
        return target.clone_from_slice(source);
    }
    for (target, source) in target.chunks_mut(to_step).zip(source.chunks(from_step)) {
        copy_overlap(inner, target, source);
    }
}
