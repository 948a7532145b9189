//! Reading in either format: finding the stored pieces of what is wanted, and joining them.

use std::path::{Path, PathBuf};

use tenrill_kernels::Pool;
use tenrill_proto::{TensorShapeProto, TensorSliceProto, VersionDef};
use tenrill_tensor::{DType, Result, ResultExt, Shape, Tensor, bail, ensure, error};

use super::read_v1::V1;
use super::read_v2::V2;
use super::{FORMAT_VERSION, Part, Slice, index_path, names, quoted};
use crate::{FileSystem, Kind};

pub(super) struct Stored {
    pub dtype: DType,
    pub shape: Shape,
    /// Empty if the tensor is stored whole.
    pub slices: Vec<Slice>,
}

impl Stored {
    pub fn from_protos(dtype: i32, shape: Option<&TensorShapeProto>, slices: &[TensorSliceProto]) -> Result<Self> {
        let shape = shape.map(TensorShapeProto::to_shape).transpose()?.unwrap_or_default();
        let slices = slices.iter().map(|slice| Slice::from_proto(&shape, slice)).collect::<Result<_>>()?;
        Ok(Self { dtype: tenrill_proto::dtype(dtype)?, shape, slices })
    }
}

pub(super) trait Format {
    fn names(&self) -> Result<Vec<Vec<u8>>>;

    fn describe(&mut self, name: &[u8]) -> Result<Option<Stored>>;

    /// Reads parts that are stored exactly so, each with its dtype and shape.
    fn load(&mut self, pieces: &[Piece], pool: Pool) -> Result<Vec<Tensor>>;
}

pub(super) struct Piece<'a> {
    pub part: Part<'a>,
    pub dtype: DType,
    pub shape: Shape,
}

/// One tensor of a checkpoint.
pub struct Listed {
    pub name: Vec<u8>,
    pub dtype: DType,
    pub shape: Shape,
}

/// An open V2 or V1 checkpoint.
pub struct Reader<'a> {
    format: Box<dyn Format + 'a>,
    prefix: PathBuf,
}

impl<'a> Reader<'a> {
    pub fn open(files: &'a dyn FileSystem, prefix: &Path) -> Result<Self> {
        let index = index_path(prefix);
        if files.kind(&index)?.is_some() {
            return Ok(Self { format: Box::new(V2::open(files, prefix)?), prefix: prefix.into() });
        }
        let v1_paths = names::v1_paths(prefix);
        if files.kind(&v1_paths[0])? != Some(Kind::File) {
            bail!(NotFound, "there is no checkpoint at {}: {} is missing", prefix.display(), index.display());
        }
        Ok(Self { format: Box::new(V1::open(files, &v1_paths)?), prefix: prefix.into() })
    }

    /// Every tensor, in the order of their names.
    pub fn list(&mut self) -> Result<Vec<Listed>> {
        let names = self.format.names()?.into_iter();
        names
            .map(|name| self.describe(&name).map(|Stored { dtype, shape, .. }| Listed { name, dtype, shape }))
            .collect()
    }

    fn describe(&mut self, name: &[u8]) -> Result<Stored> {
        let stored = self.format.describe(name)?;
        stored.ok_or_else(|| error!(NotFound, "{} has no tensor {}", self.prefix.display(), quoted(name)))
    }

    /// Reads the parts, each of which must have the dtype beside it.
    pub fn read(&mut self, parts: &[(Part, DType)], pool: Pool) -> Result<Vec<Tensor>> {
        let (mut pieces, mut plans) = (Vec::with_capacity(parts.len()), Vec::with_capacity(parts.len()));
        for (part, dtype) in parts {
            let (first, stored) = (pieces.len(), self.describe(part.name)?);
            let place = || format!("{} in {}", quoted(part.name), self.prefix.display());
            plans.push((choose_pieces(part, *dtype, stored, &mut pieces).context(place)?, first..pieces.len()));
        }
        let tensors = self.format.load(&pieces, pool)?;
        let plans = plans.into_iter().zip(parts);
        plans
            .map(|((wanted, range), (_, dtype))| join(&wanted, *dtype, &pieces[range.clone()], &tensors[range]))
            .collect()
    }
}

/// Opens the checkpoint at `prefix` for one [`Reader::read`].
pub fn read(files: &dyn FileSystem, prefix: &Path, parts: &[(Part, DType)], pool: Pool) -> Result<Vec<Tensor>> {
    Reader::open(files, prefix)?.read(parts, pool)
}

pub(super) fn check_version(version: Option<&VersionDef>) -> Result<()> {
    let needed = version.map_or(0, |version| version.min_consumer);
    ensure!(needed <= FORMAT_VERSION, Unimplemented, "version {needed} of the checkpoint format is not supported");
    Ok(())
}

/// Adds the stored pieces that `part` overlaps, and gives the box that it wants.
fn choose_pieces<'a>(part: &Part<'a>, dtype: DType, stored: Stored, pieces: &mut Vec<Piece<'a>>) -> Result<Slice> {
    let Stored { shape, slices, .. } = stored;
    ensure!(dtype == stored.dtype, "expected {dtype}, but it is stored as {}", stored.dtype);
    let wanted = part.slice.clone().unwrap_or_else(|| Slice::whole(&shape));
    ensure!(
        wanted.full_shape() == &shape[..],
        "expected shape {:?}, but it is stored as {shape:?}",
        wanted.full_shape()
    );
    if slices.is_empty() {
        pieces.push(Piece { part: Part { name: part.name, slice: None }, dtype, shape });
        return Ok(wanted);
    }
    let mut covered = 0usize;
    for slice in slices {
        let overlap = slice.overlap(&wanted).element_count();
        covered = covered.saturating_add(overlap);
        if overlap > 0 {
            pieces.push(Piece { dtype, shape: slice.shape(), part: Part { name: part.name, slice: Some(slice) } });
        }
    }
    let count = wanted.element_count();
    ensure!(covered == count, "its stored slices hold {covered} of the {count} elements that are wanted");
    Ok(wanted)
}

fn join(wanted: &Slice, dtype: DType, pieces: &[Piece], tensors: &[Tensor]) -> Result<Tensor> {
    let shape = wanted.shape();
    if let [tensor] = tensors
        && tensor.shape() == &shape[..]
    {
        return Ok(tensor.clone());
    }
    let mut joined = Tensor::zeros(dtype, &shape)?;
    if !joined.is_empty() {
        for (piece, tensor) in pieces.iter().zip(tensors) {
            wanted.fill(&mut joined, piece.part.slice.as_ref().unwrap_or(&Slice::whole(&piece.shape)), tensor)?;
        }
    }
    Ok(joined)
}
