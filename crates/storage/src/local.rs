//! The machine's own files.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tenrill_tensor::{Result, ResultExt, bail, ensure};

use crate::{File, FileSystem, GrowingFile, Kind, path_bytes, path_from_bytes};

#[derive(Clone, Copy, Debug)]
pub struct Local;

impl FileSystem for Local {
    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        match fs::metadata(without_scheme(path)?) {
            Ok(metadata) => Ok(Some(if metadata.is_dir() { Kind::Folder } else { Kind::File })),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(error).context(|| path.display()),
        }
    }

    fn list(&self, folder: &Path) -> Result<Vec<OsString>> {
        let entries = fs::read_dir(without_scheme(folder)?).context(|| folder.display())?;
        entries.map(|entry| Ok(entry.context(|| folder.display())?.file_name())).collect()
    }

    fn open(&self, path: &Path) -> Result<Box<dyn File>> {
        let path = without_scheme(path)?;
        // Opening a pipe could wait forever.
        let regular = fs::metadata(path).context(|| path.display())?.is_file();
        ensure!(regular, FailedPrecondition, "{} is not a regular file", path.display());
        let file = fs::File::open(path).context(|| path.display())?;
        let size = file.metadata().context(|| path.display())?.len();
        Ok(Box::new(LocalFile { file, path: path.into(), size }))
    }

    fn write(&self, path: &Path, parts: &[&[u8]]) -> Result<()> {
        replace(without_scheme(path)?, parts).context(|| path.display())
    }

    fn create(&self, path: &Path) -> Result<Box<dyn GrowingFile>> {
        let path = without_scheme(path)?;
        let file = make_parent(path).and_then(|_| fs::File::create_new(path)).context(|| path.display())?;
        Ok(Box::new(LocalFile { file, path: path.into(), size: 0 }))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let (from, to) = (without_scheme(from)?, without_scheme(to)?);
        let moved = make_parent(to).and_then(|_| fs::rename(from, to));
        moved.context(|| format!("moving {} to {}", from.display(), to.display()))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        let path = without_scheme(path)?;
        if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }.context(|| path.display())
    }
}

/// Drops `file://`, and refuses other schemes.
pub(crate) fn without_scheme(path: &Path) -> Result<&Path> {
    let bytes = path_bytes(path);
    let (scheme, rest) = bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count());
    match rest.strip_prefix(b"://") {
        None => Ok(path),
        Some(rest) if scheme == b"file" => Ok(path_from_bytes(rest)),
        Some(_) => bail!(Unimplemented, "{}: only local files are supported", path.display()),
    }
}

pub(crate) fn make_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent).map(|()| parent)
}

fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    // As for any new file, the umask decides who may read it.
    let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(make_parent(path)?)?;
    let mut writer = BufWriter::new(file);
    parts.iter().try_for_each(|part| writer.write_all(part))?;
    let file = writer.into_inner()?;
    // A full disk may be reported only now, and a crash must not leave the name on an empty file.
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}

struct LocalFile {
    file: fs::File,
    path: PathBuf,
    size: u64,
}

impl File for LocalFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(buffer, offset).context(|| self.path.display())
    }
}

impl GrowingFile for LocalFile {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_all_at(bytes, self.size).inspect_err(|_| _ = self.file.set_len(self.size));
        written.context(|| self.path.display())?;
        self.size += bytes.len() as u64;
        Ok(())
    }
}
