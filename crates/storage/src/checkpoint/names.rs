//! What the files of a checkpoint are called.

use std::path::{Component, Path, PathBuf};

use crate::{path_bytes, path_from_bytes};

const ANY_SHARD: &[u8] = b"?????";

pub fn index_path(prefix: &Path) -> PathBuf {
    with_suffix(prefix, ".index")
}

pub(super) fn data_path(prefix: &Path, shard: i32, shards: i32) -> PathBuf {
    shard_name(&with_suffix(prefix, ".data"), shard, shards)
}

/// `BASE-00002-of-00005`.
pub fn shard_name(base: &Path, shard: i32, shards: i32) -> PathBuf {
    with_suffix(base, &format!("-{shard:05}-of-{shards:05}"))
}

/// `BASE-?????-of-00005`, which names all shards of a V1 checkpoint.
pub fn shard_pattern(base: &Path, shards: i32) -> PathBuf {
    with_suffix(base, &format!("-?????-of-{shards:05}"))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Splits `BASE-SHARD-of-COUNT`.
fn split_shard_name(name: &[u8]) -> Option<(&[u8], &[u8], i32)> {
    let mut fields = name.rsplitn(4, |&byte| byte == b'-');
    let (count, of, shard, base) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
    let is_number = |digits: &[u8]| digits.len() == ANY_SHARD.len() && digits.iter().all(u8::is_ascii_digit);
    let valid = of == b"of" && is_number(count) && (is_number(shard) || shard == ANY_SHARD);
    Some((base, shard, str::from_utf8(count).ok().filter(|_| valid)?.parse().ok()?))
}

/// The files of a V1 checkpoint, whose name is one file's or `BASE-?????-of-00005`.
pub(super) fn v1_paths(pattern: &Path) -> Vec<PathBuf> {
    match split_shard_name(path_bytes(pattern)) {
        Some((base, ANY_SHARD, count @ 1..)) => {
            (0..count).map(|shard| shard_name(path_from_bytes(base), shard, count)).collect()
        }
        _ => vec![pattern.into()],
    }
}

/// Whether `path` is `pattern` itself, or one of the V1 shards that it stands for.
pub(crate) fn matches_shard_pattern(pattern: &[u8], path: &[u8]) -> bool {
    let any_shard_of_path = || split_shard_name(path).map(|(base, _, count)| (base, ANY_SHARD, count));
    pattern.len() == path.len()
        && (pattern == path || split_shard_name(pattern).is_some_and(|pattern| Some(pattern) == any_shard_of_path()))
}

/// Whether saving to `prefix` can involve `path`. Savers first write into `PREFIX_temp` or `PREFIX_temp_HEX`.
pub(crate) fn is_v2_file(prefix: &[u8], path: &[u8]) -> bool {
    let Some(suffix) = path.strip_prefix(prefix) else { return false };
    let Some(rest) = suffix.strip_prefix(b"_temp") else {
        return suffix == b".index" || split_shard_name(suffix).is_some_and(|(base, ..)| base == b".data");
    };
    let (tag, inside) = rest.split_at(rest.iter().take_while(|&&byte| byte != b'/').count());
    tag.strip_prefix(b"_").map_or(tag.is_empty(), |hex| hex.len() == 32 && hex.iter().all(u8::is_ascii_hexdigit))
        && path_from_bytes(inside).components().all(|component| component != Component::ParentDir)
}
