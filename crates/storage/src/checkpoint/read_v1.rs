//! The V1 format: in each shard's table, a header that lists the slices, and each slice as a message.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tenrill_kernels::Pool;
use tenrill_proto::{SavedSliceMeta, SavedTensorSlices, TensorProto, TensorShapeProto, from_binary};
use tenrill_tensor::{DType, Result, ResultExt, Tensor, ensure, error};

use super::read::{Format, Piece, Stored, check_version};
use super::{HEADER_KEY, Slice, quoted};
use crate::FileSystem;
use crate::table::Table;

pub(super) struct V1 {
    shards: Vec<Table>,
    /// Each tensor, with its slices from all of the shards.
    tensors: BTreeMap<Vec<u8>, SavedSliceMeta>,
}

impl V1 {
    pub fn open(files: &dyn FileSystem, paths: &[PathBuf]) -> Result<Self> {
        let mut checkpoint = Self { shards: Vec::new(), tensors: BTreeMap::new() };
        for path in paths {
            let mut shard = Table::open(files.open(path)?)?;
            let header = get(&mut shard, HEADER_KEY)?.and_then(|header| header.meta);
            let header = header.ok_or_else(|| shard.corrupt("it has no header"))?;
            check_version(header.versions.as_ref()).context(|| path.display())?;
            for mut tensor in header.tensor {
                let slices = std::mem::take(&mut tensor.slice);
                checkpoint.tensors.entry(tensor.name.clone().into_bytes()).or_insert(tensor).slice.extend(slices);
            }
            checkpoint.shards.push(shard);
        }
        Ok(checkpoint)
    }

    fn load_piece(&mut self, piece: &Piece) -> Result<Tensor> {
        let name = piece.part.name;
        let key = piece.part.slice.clone().unwrap_or_else(|| Slice::whole(&piece.shape)).key(name);
        for shard in &mut self.shards {
            if let Some(entry) = get(shard, &key)? {
                let values = entry.data.and_then(|slice| slice.data).unwrap_or_default();
                return to_tensor(values, piece).map_err(|error| shard.corrupt(error.context(quoted(name))));
            }
        }
        Err(error!(DataLoss, "no shard of the checkpoint has the data of {}", quoted(name)))
    }
}

fn get(shard: &mut Table, key: &[u8]) -> Result<Option<SavedTensorSlices>> {
    shard.get(key)?.map(from_binary).transpose().map_err(|error| shard.corrupt(error))
}

fn to_tensor(values: TensorProto, piece: &Piece) -> Result<Tensor> {
    let (count, stored) = (piece.shape.iter().product::<usize>(), value_count(&values, piece.dtype));
    ensure!(stored == count, "{stored} values are stored for shape {:?}", piece.shape);
    let tensor_shape = Some(TensorShapeProto::from_shape(&piece.shape));
    TensorProto { dtype: piece.dtype.code(), tensor_shape, ..values }.to_tensor()
}

/// Only the list for the dtype is in use.
fn value_count(values: &TensorProto, dtype: DType) -> usize {
    let floats = values.half_val.len() + values.float_val.len() + values.double_val.len();
    let integers = values.int_val.len() + values.int64_val.len() + values.uint32_val.len() + values.uint64_val.len();
    let complex = (values.scomplex_val.len() + values.dcomplex_val.len()) / 2;
    let raw = values.tensor_content.len().checked_div(dtype.size()).unwrap_or(0);
    floats + integers + complex + raw + values.bool_val.len() + values.string_val.len()
}

impl Format for V1 {
    fn names(&self) -> Result<Vec<Vec<u8>>> {
        Ok(self.tensors.keys().cloned().collect())
    }

    fn describe(&mut self, name: &[u8]) -> Result<Option<Stored>> {
        let Some(tensor) = self.tensors.get(name) else { return Ok(None) };
        let stored = Stored::from_protos(tensor.r#type, tensor.shape.as_ref(), &tensor.slice);
        stored.map(Some).map_err(|error| self.shards[0].corrupt(error.context(quoted(name))))
    }

    fn load(&mut self, pieces: &[Piece], _: Pool) -> Result<Vec<Tensor>> {
        pieces.iter().map(|piece| self.load_piece(piece)).collect()
    }
}
