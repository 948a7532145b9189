//! Writing V2 checkpoints, and merging several into one.

use std::borrow::Cow;
use std::collections::btree_map::{BTreeMap, Entry};
use std::path::Path;

use tenrill_proto::{BundleEntryProto, BundleHeaderProto, Message, TensorShapeProto, VersionDef, from_binary};
use tenrill_tensor::{DType, Result, ResultExt, Tensor, bail, ensure};

use super::read_v2::V2;
use super::{FORMAT_VERSION, HEADER_KEY, Part, Slice, names, quoted, strings};
use crate::local::without_scheme;
use crate::{FileSystem, Local, crc, table};

/// Writes a checkpoint of one shard.
pub fn write(files: &dyn FileSystem, prefix: &Path, parts: &[(Part, &Tensor)]) -> Result<()> {
    write_shards(files, prefix, parts, 1).map(drop)
}

/// Writes a local checkpoint. Whenever this fails or the process ends, `prefix` names the old one or the new one.
///
/// Writing the index commits it, so the data must not go under a name that the old index refers to. The count of shards
/// is part of that name: over a checkpoint of one shard, this commits one of two first.
pub fn replace(prefix: &Path, parts: &[(Part, &Tensor)]) -> Result<()> {
    let prefix = without_scheme(prefix)?;
    let remove_shards =
        |count| _ = (0..count).try_for_each(|shard| Local.remove(&names::data_path(prefix, shard, count)));
    let old_count = V2::open(&Local, prefix).map_or(0, |old| old.shard_count);
    let count = if old_count == 2 || Local.kind(&names::data_path(prefix, 0, 1))?.is_none() { 1 } else { 2 };
    let index = write_shards(&Local, prefix, parts, count).inspect_err(|_| remove_shards(count))?;
    if old_count != count {
        remove_shards(old_count);
    }
    // This only restores the usual name, so it may fail.
    if count == 2
        && std::fs::hard_link(names::data_path(prefix, 0, 2), names::data_path(prefix, 0, 1)).is_ok()
        && Local.write(&names::index_path(prefix), &[&index.encode(1)]).is_ok()
    {
        remove_shards(2);
    }
    Ok(())
}

/// All shards but the first are empty.
fn write_shards(files: &dyn FileSystem, prefix: &Path, parts: &[(Part, &Tensor)], count: i32) -> Result<Index> {
    let (mut index, mut contents, mut offset) = (Index::default(), Vec::new(), 0);
    for (part, tensor) in parts {
        let (bytes, crc32c) = encode(tensor).context(|| quoted(part.name))?;
        let entry =
            BundleEntryProto { offset, size: bytes.len() as i64, crc32c, ..describe(tensor.dtype(), tensor.shape()) };
        offset += entry.size;
        contents.push(bytes);
        index.add_part(part, tensor, entry)?;
    }
    files.write(&names::data_path(prefix, 0, count), &contents.iter().map(|bytes| &**bytes).collect::<Vec<_>>())?;
    (1..count).try_for_each(|shard| files.write(&names::data_path(prefix, shard, count), &[]))?;
    files.write(&names::index_path(prefix), &[&index.encode(count)])?;
    Ok(index)
}

/// Moves the shards of the `sources` into one checkpoint, and removes their indexes.
pub fn merge(files: &dyn FileSystem, sources: &[&Path], prefix: &Path) -> Result<()> {
    let (mut index, mut shards) = (Index::default(), Vec::new());
    for source in sources {
        let checkpoint = V2::open(files, source)?;
        let first_shard = shards.len() as i32;
        for (key, entry) in checkpoint.index.entries()?.into_iter().filter(|(key, _)| key != HEADER_KEY) {
            let mut entry: BundleEntryProto = from_binary(entry).map_err(|error| checkpoint.index.corrupt(error))?;
            entry.shard_id = if entry.slices.is_empty() { entry.shard_id.saturating_add(first_shard) } else { 0 };
            index.add(key, entry)?;
        }
        for shard in 0..checkpoint.shard_count {
            let path = names::data_path(source, shard, checkpoint.shard_count);
            ensure!(files.kind(&path)?.is_some(), NotFound, "{} is missing", path.display());
            shards.push(path);
        }
    }
    let shard_count = shards.len() as i32;
    shards
        .iter()
        .zip(0..)
        .try_for_each(|(path, shard)| files.rename(path, &names::data_path(prefix, shard, shard_count)))?;
    files.write(&names::index_path(prefix), &[&index.encode(shard_count)])?;
    sources.iter().filter(|&&source| source != prefix).try_for_each(|source| files.remove(&names::index_path(source)))
}

fn encode(tensor: &Tensor) -> Result<(Cow<'_, [u8]>, u32)> {
    match tensor.dtype() {
        DType::String => tensor.values().map(strings::encode).map(|(bytes, checksum)| (bytes.into(), checksum)),
        dtype @ (DType::Resource | DType::Variant) => bail!(Unimplemented, "a {dtype} tensor cannot be saved"),
        _ => tensor.bytes().map(|bytes| (bytes.into(), crc::masked(&[bytes]))),
    }
}

fn describe(dtype: DType, shape: &[usize]) -> BundleEntryProto {
    BundleEntryProto { dtype: dtype.code(), shape: Some(TensorShapeProto::from_shape(shape)), ..Default::default() }
}

#[derive(Default)]
struct Index(BTreeMap<Vec<u8>, BundleEntryProto>);

impl Index {
    /// A slice has an entry of its own, and is listed in one for the whole tensor.
    fn add_part(&mut self, part: &Part, tensor: &Tensor, entry: BundleEntryProto) -> Result<()> {
        ensure!(part.name != HEADER_KEY, "a tensor in a checkpoint needs a name");
        let Some(slice) = part.slice.as_ref().filter(|&slice| *slice != Slice::whole(tensor.shape())) else {
            return self.add(part.name.into(), entry);
        };
        let (expected, got) = (slice.shape(), tensor.shape());
        ensure!(
            expected[..] == *got,
            "the slice of {} has shape {expected:?}, but its value {got:?}",
            quoted(part.name)
        );
        let whole = BundleEntryProto { slices: vec![slice.to_proto()], ..describe(tensor.dtype(), slice.full_shape()) };
        self.add(part.name.into(), whole)?;
        self.add(slice.key(part.name), entry)
    }

    fn add(&mut self, key: Vec<u8>, entry: BundleEntryProto) -> Result<()> {
        match self.0.entry(key) {
            Entry::Vacant(slot) => _ = slot.insert(entry),
            Entry::Occupied(mut slot) => {
                let (name, old) = (quoted(slot.key()), slot.get_mut());
                ensure!(!old.slices.is_empty() && !entry.slices.is_empty(), "{name} is saved twice");
                ensure!(
                    (old.dtype, &old.shape) == (entry.dtype, &entry.shape),
                    "the slices of {name} differ in dtype or shape"
                );
                old.slices.extend(entry.slices);
            }
        }
        Ok(())
    }

    fn encode(&self, num_shards: i32) -> Vec<u8> {
        let version = Some(VersionDef { producer: FORMAT_VERSION, ..Default::default() });
        let header = BundleHeaderProto { num_shards, version, ..Default::default() };
        let entries = self.0.iter().map(|(key, entry)| (key.clone(), entry.encode_to_vec()));
        table::encode(&entries.chain([(HEADER_KEY.into(), header.encode_to_vec())]).collect())
    }
}
