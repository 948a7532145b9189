//! Replacing a local folder in one step.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use tenrill_tensor::{Result, ResultExt};

use crate::local::{make_parent, without_scheme};

/// Has `fill` write a new folder, which then takes the place of the one at `path`, if any. Whenever this fails or the
/// process ends, `path` is all of the old folder or all of the new one.
///
/// The old folder's entries carry over, apart from those that `fill` wrote and the `outdated` ones.
pub fn replace_folder(path: &Path, outdated: &[&str], fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let path = without_scheme(path)?;
    let path = &fs::canonicalize(path).or_else(|_| std::path::absolute(path)).context(|| path.display())?;
    let stage = || {
        let permissions = fs::metadata(path).map_or(Permissions::from_mode(0o777), |old| old.permissions());
        tempfile::Builder::new().permissions(permissions).tempdir_in(make_parent(path)?)
    };
    let staging = stage().context(|| path.display())?;
    fill(staging.path())?;
    // Dropping `staging` then removes the old folder.
    swap(staging.path(), path, outdated).context(|| path.display())
}

fn swap(new: &Path, path: &Path, outdated: &[&str]) -> io::Result<()> {
    match fs::rename(new, path) {
        Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {}
        moved => return moved,
    }
    carry_over(path, new, outdated)?;
    match renameat_with(CWD, new, CWD, path, RenameFlags::EXCHANGE) {
        // Some network file systems cannot exchange. There the old folder is briefly under another name.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            let aside = new.with_added_extension("old");
            fs::rename(path, &aside)?;
            fs::rename(new, path).inspect_err(|_| _ = fs::rename(&aside, path))?;
            fs::rename(aside, new)
        }
        exchanged => Ok(exchanged?),
    }
}

fn carry_over(old: &Path, new: &Path, outdated: &[&str]) -> io::Result<()> {
    for entry in fs::read_dir(old)? {
        let entry = entry?;
        let (from, to) = (entry.path(), new.join(entry.file_name()));
        if outdated.iter().any(|name| entry.file_name() == *name) || to.symlink_metadata().is_ok() {
            continue;
        }
        if entry.file_type()?.is_dir() {
            fs::create_dir(&to)?;
            carry_over(&from, &to, &[])?;
            fs::set_permissions(&to, entry.metadata()?.permissions())?;
        } else {
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
        }
    }
    Ok(())
}
