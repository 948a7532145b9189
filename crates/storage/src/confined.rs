//! The files that an untrusted model may touch.

use std::ffi::OsString;
use std::path::{self, Component, Path, PathBuf};
use std::sync::Arc;

use tenrill_tensor::{ByteString, DType, Result, ResultExt, Tensor, error};

use crate::local::without_scheme;
use crate::{File, FileSystem, GrowingFile, Kind, checkpoint, path_bytes};

/// The environment variable that lists, like `PATH`, more folders that models may read and write.
pub const ALLOW_FILES_VARIABLE: &str = "TENRILL_ALLOW_FILES";

/// A file system that lets a model read its own folder, read a path that the program feeds, save a checkpoint to a
/// prefix that it feeds, and do anything in the folders that the user allows. The rest is `PermissionDenied`.
#[derive(Clone)]
pub struct Confined {
    rules: Arc<Rules>,
    fed_strings: Vec<Tensor>,
}

struct Rules {
    inner: Arc<dyn FileSystem>,
    folders: Vec<Folder>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Access {
    Read,
    Write,
}

struct Folder {
    /// As it was given, since `..` after a link cannot be simplified.
    path: PathBuf,
    simplified: PathBuf,
    access: Access,
}

impl Folder {
    fn new(path: &Path, access: Access) -> Result<Self> {
        // Joining makes an empty path the working folder.
        let path = path::absolute(Path::new(".").join(without_scheme(path)?)).context(|| path.display())?;
        Ok(Self { simplified: simplify(&path), path, access })
    }
}

impl Confined {
    /// Confines a model to `own_folder` and the folders in [`ALLOW_FILES_VARIABLE`].
    pub fn new(inner: Arc<dyn FileSystem>, own_folder: &Path) -> Result<Self> {
        let allowed = std::env::var_os(ALLOW_FILES_VARIABLE).unwrap_or_default();
        Self::allowing(inner, own_folder, std::env::split_paths(&allowed))
    }

    /// Confines a model to `own_folder` and the `allowed` folders.
    pub fn allowing(
        inner: Arc<dyn FileSystem>,
        own_folder: &Path,
        allowed: impl IntoIterator<Item = PathBuf>,
    ) -> Result<Self> {
        let mut folders = vec![Folder::new(own_folder, Access::Read)?];
        for path in allowed.into_iter().filter(|path| !path.as_os_str().is_empty()) {
            folders.push(Folder::new(&path, Access::Write)?);
        }
        Ok(Self { rules: Arc::new(Rules { inner, folders }), fed_strings: Vec::new() })
    }

    /// The file system for one run, in which the strings among `feeds` are paths that the program vouches for.
    pub fn granting<'a>(&self, feeds: impl IntoIterator<Item = &'a Tensor>) -> Self {
        let fed_strings = feeds.into_iter().filter(|feed| feed.dtype() == DType::String).cloned().collect();
        Self { rules: self.rules.clone(), fed_strings }
    }

    /// The path to hand on. Below an allowed folder it has no `..`, so a link there cannot be used to climb out.
    fn resolve(&self, path: &Path, access: Access) -> Result<PathBuf> {
        let mut fed = self.fed_strings.iter().flat_map(|feed| feed.values::<ByteString>().unwrap_or_default());
        if fed.any(|fed| grants(fed, path_bytes(path), access)) {
            return Ok(path.into());
        }
        let simplified = Folder::new(path, access)?.simplified;
        let mut folders = self.rules.folders.iter().filter(|folder| folder.access >= access);
        folders.find_map(|folder| Some(folder.path.join(simplified.strip_prefix(&folder.simplified).ok()?))).ok_or_else(
            || {
                let (verb, path) = (if access == Access::Read { "read" } else { "write" }, path.display());
                error!(
                    PermissionDenied,
                    "the model may not {verb} {path}; to allow it, list its folder in {ALLOW_FILES_VARIABLE}"
                )
            },
        )
    }
}

/// A fed string is often just text, such as "/" or "", so it never grants the contents of a folder.
fn grants(fed: &[u8], path: &[u8], access: Access) -> bool {
    !fed.is_empty()
        && (checkpoint::is_v2_file(fed, path) || access == Access::Read && checkpoint::matches_shard_pattern(fed, path))
}

/// Resolves `..` in an absolute path by its text alone.
fn simplify(path: &Path) -> PathBuf {
    let mut simplified = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = simplified.pop(),
            component => simplified.push(component),
        }
    }
    simplified
}

impl FileSystem for Confined {
    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        self.rules.inner.kind(&self.resolve(path, Access::Read)?)
    }

    fn list(&self, folder: &Path) -> Result<Vec<OsString>> {
        // Feeding a folder's name does not grant what is in it.
        self.rules.inner.list(&self.granting([]).resolve(folder, Access::Read)?)
    }

    fn open(&self, path: &Path) -> Result<Box<dyn File>> {
        self.rules.inner.open(&self.resolve(path, Access::Read)?)
    }

    fn write(&self, path: &Path, parts: &[&[u8]]) -> Result<()> {
        self.rules.inner.write(&self.resolve(path, Access::Write)?, parts)
    }

    fn create(&self, path: &Path) -> Result<Box<dyn GrowingFile>> {
        self.rules.inner.create(&self.resolve(path, Access::Write)?)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.rules.inner.rename(&self.resolve(from, Access::Write)?, &self.resolve(to, Access::Write)?)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.rules.inner.remove(&self.resolve(path, Access::Write)?)
    }
}
