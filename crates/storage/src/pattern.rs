//! Finding the paths that match a shell pattern.

use std::path::{Path, PathBuf};

use glob::Pattern;
use tenrill_tensor::{Result, error};

use crate::{FileSystem, Kind, path_bytes, path_from_bytes};

/// The files and folders that match, in no order. `*`, `?` and `[a-z]` do not match a `/`, and `\` quotes.
pub fn matching_paths(files: &dyn FileSystem, pattern: &[u8]) -> Result<Vec<PathBuf>> {
    let is_special = |byte: &u8| b"*?[\\".contains(byte);
    let plain = &pattern[..pattern.iter().position(is_special).unwrap_or(pattern.len())];
    if plain.len() == pattern.len() {
        let path = path_from_bytes(pattern);
        return Ok(files.kind(path)?.map(|_| path.into()).into_iter().collect());
    }
    let (root, rest) = pattern.split_at(plain.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1));
    let mut found = vec![PathBuf::from(if root.is_empty() { Path::new(".") } else { path_from_bytes(root) })];
    for part in rest.split(|&byte| byte == b'/').filter(|part| !part.is_empty()) {
        let part = compile(&String::from_utf8_lossy(part))?;
        for folder in std::mem::take(&mut found) {
            if files.kind(&folder)? == Some(Kind::Folder) {
                let names = files.list(&folder)?.into_iter();
                let names = names.filter(|name| part.matches(&String::from_utf8_lossy(path_bytes(name.as_ref()))));
                found.extend(names.map(|name| folder.join(name)));
            }
        }
    }
    Ok(found)
}

/// Rewrites what `glob` spells in another way than `fnmatch` does.
fn compile(part: &str) -> Result<Pattern> {
    let (mut text, mut letters) = (String::new(), part.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => text += &Pattern::escape(&letters.next().unwrap_or('\\').to_string()),
            '*' if text.ends_with('*') => {}
            '[' if !letters.as_str().contains(']') => text += "[[]",
            '^' if text.ends_with('[') => text.push('!'),
            _ => text.push(letter),
        }
    }
    Pattern::new(&text).map_err(|cause| error!("{part} is not a valid pattern: {}", cause.msg))
}
