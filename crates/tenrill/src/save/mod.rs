//! Writing what TensorFlow reads: checkpoints, SavedModels and TensorBoard summaries.

mod checkpoint;
mod export;
mod objects;
mod summary_writer;

use std::fs;
use std::path::Path;

pub use checkpoint::{restore_checkpoint, save_checkpoint};
pub use export::Export;
pub use summary_writer::SummaryWriter;
use tenrill_proto::{Bytes, Message, SavedModel};
use tenrill_runtime::saved_model::{BINARY_FILE, TEXT_FILE};
use tenrill_storage::{FileSystem, Local, path_bytes, path_from_bytes, replace_folder};
use tenrill_tensor::{Result, ensure};

/// Where a SavedModel's checkpoint is.
pub(crate) const VARIABLES_PREFIX: &str = "variables/variables";

/// What describes one model, and would be wrong beside another.
const OUTDATED: &[&str] = &[TEXT_FILE, "assets", "debug", "fingerprint.pb", "keras_metadata.pb", "variables"];

/// Writes a SavedModel of one meta graph in one step. `fill` adds the rest of the files to the folder that it is given.
pub(crate) fn write_saved_model(
    folder: &Path,
    meta_graph: Bytes,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let folder = path_bytes(folder).strip_prefix(b"file://").map_or(folder, path_from_bytes);
    ensure!(!folder.as_os_str().is_empty(), "the name of the folder is empty");
    let is_model = [BINARY_FILE, TEXT_FILE].iter().any(|file| folder.join(file).exists());
    ensure!(
        is_model || fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none()),
        FailedPrecondition,
        "{} holds files but no SavedModel: save into a folder of its own",
        folder.display()
    );
    let model = SavedModel { saved_model_schema_version: 1, meta_graphs: vec![meta_graph] };
    replace_folder(folder, OUTDATED, |new| {
        Local.write(&new.join(BINARY_FILE), &[&model.encode_to_vec()]).and_then(|()| fill(new))
    })
}
