//! Ops on files: checkpoints, and reading, writing and finding whole files.

use std::path::Path;

use tenrill_graph::prelude::*;
use tenrill_storage::checkpoint::{self, Part};
use tenrill_storage::{matching_paths, path_bytes, path_from_bytes};

pub const OPS: &[OpType] = &[
    op!(
        "RestoreV2",
        "(prefix: string, tensor_names: string, shape_and_slices: string) -> (tensors: ...dtypes) \
         where dtypes: list(type) >= 1; stateful",
        |node| Restore(node.get("dtypes")?)
    ),
    op!(
        "Restore",
        "(file_pattern: string, tensor_name: string) -> (tensor: dt) \
         where dt: type; preferred_shard: int = -1; stateful",
        |node| Restore(vec![node.get("dt")?])
    ),
    op!(
        "RestoreSlice",
        "(file_pattern: string, tensor_name: string, shape_and_slice: string) -> (tensor: dt) \
         where dt: type; preferred_shard: int = -1; stateful",
        |node| Restore(vec![node.get("dt")?])
    ),
    op!(
        "SaveV2",
        "(prefix: string, tensor_names: string, shape_and_slices: string, tensors: ...dtypes) -> () \
         where dtypes: list(type) >= 1; stateful",
        |_| Save
    ),
    op!(
        "MergeV2Checkpoints",
        "(checkpoint_prefixes: string, destination_prefix: string) -> () \
         where delete_old_dirs: bool = true; allow_missing_files: bool = false; stateful",
        |node| Merge { delete_old_dirs: node.get("delete_old_dirs")?, allow_missing: node.get("allow_missing_files")? }
    ),
    op!("ShardedFilename", "(basename: string, shard: int32, num_shards: int32) -> (filename: string)", |_| ShardName),
    op!("ShardedFilespec", "(basename: string, num_shards: int32) -> (filename: string)", |_| ShardPattern),
    op!("ReadFile", "(filename: string) -> (contents: string)", |_| ReadFile),
    op!("WriteFile", "(filename: string, contents: string) -> () where stateful", |_| WriteFile),
    op!("MatchingFiles", "(pattern: string) -> (filenames: string)", |_| MatchingFiles),
];

/// The path in a tensor of one string.
pub(crate) fn path(tensor: &Tensor) -> Result<&Path> {
    Ok(path_from_bytes(tensor.item::<ByteString>()?))
}

fn parts<'a>(names: &'a Tensor, slices: Option<&Tensor>, count: usize) -> Result<Vec<Part<'a>>> {
    let names = names.values::<ByteString>()?;
    let slices = slices.map(Tensor::values::<ByteString>).transpose()?;
    ensure!(names.len() == count, "there are {} names for {count} tensors", names.len());
    let slice_count = slices.map_or(count, <[_]>::len);
    ensure!(slice_count == count, "there are {slice_count} slices for {count} tensors");
    names.iter().enumerate().map(|(index, name)| Part::parse(name, slices.map_or(&[], |specs| &specs[index]))).collect()
}

struct Restore(Vec<DType>);

impl Op for Restore {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(specs) = inputs.get(2).and_then(|specs| specs.constant()) else { return Ok(facts![]) };
        let fact = |spec: &ByteString| {
            Ok(Part::parse(&[], spec)?.slice.map_or(Fact::UNKNOWN, |slice| Fact::new(slice.shape().as_slice())))
        };
        specs.values()?.iter().take(self.0.len()).map(fact).collect()
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let parts = parts(&inputs[1], inputs.iter().nth(2), self.0.len())?;
        let parts: Vec<_> = parts.into_iter().zip(self.0.iter().copied()).collect();
        Ok(checkpoint::read(host.files()?, path(&inputs[0])?, &parts, host.pool())?.into())
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct Save;

impl Op for Save {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let tensors = inputs.iter().skip(3);
        let parts: Vec<_> = parts(&inputs[1], Some(&inputs[2]), tensors.len())?.into_iter().zip(tensors).collect();
        checkpoint::write(host.files()?, path(&inputs[0])?, &parts)?;
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

struct Merge {
    delete_old_dirs: bool,
    allow_missing: bool,
}

impl Op for Merge {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (files, destination) = (host.files()?, path(&inputs[1])?);
        let mut sources = Vec::new();
        for source in inputs[0].values::<ByteString>()?.iter().map(|source| path_from_bytes(source)) {
            let index = checkpoint::index_path(source);
            match files.kind(&index)? {
                Some(_) => sources.push(source),
                None => ensure!(self.allow_missing, "{} is missing", index.display()),
            }
        }
        ensure!(!sources.is_empty(), "there is no checkpoint to merge");
        checkpoint::merge(files, &sources, destination)?;
        let old_folders = sources.iter().filter_map(|source| source.parent());
        for folder in old_folders.filter(|&folder| self.delete_old_dirs && Some(folder) != destination.parent()) {
            // A folder that holds other files stays.
            let _ = files.remove(folder);
        }
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

struct ShardName;

impl Op for ShardName {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let name = checkpoint::shard_name(path(&inputs[0])?, *inputs[1].item()?, *inputs[2].item()?);
        Ok(outputs![Tensor::string(path_bytes(&name))])
    }
}

struct ShardPattern;

impl Op for ShardPattern {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let pattern = checkpoint::shard_pattern(path(&inputs[0])?, *inputs[1].item()?);
        Ok(outputs![Tensor::string(path_bytes(&pattern))])
    }
}

struct ReadFile;

impl Op for ReadFile {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[0].ranked::<0>()?;
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        inputs[0].dims::<0>()?;
        let contents = host.files()?.read(path(&inputs[0])?)?;
        Ok(outputs![Tensor::scalar(ByteString::from_vec(contents.into()))])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

struct WriteFile;

impl Op for WriteFile {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        inputs[0].dims::<0>().context(|| "the file name")?;
        inputs[1].dims::<0>().context(|| "the contents")?;
        host.files()?.write(path(&inputs[0])?, &[inputs[1].item::<ByteString>()?])?;
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

struct MatchingFiles;

impl Op for MatchingFiles {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::of_rank(1)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        ensure!(inputs[0].rank() <= 1, "the patterns must be a scalar or a vector, got shape {:?}", inputs[0].shape());
        let mut names = Vec::new();
        for pattern in inputs[0].values::<ByteString>()? {
            let paths = matching_paths(host.files()?, pattern)?;
            names.extend(paths.iter().map(|path| ByteString::from_slice(path_bytes(path))));
        }
        names.sort();
        Ok(outputs![Tensor::from_strings(&[names.len()], names)?])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}
