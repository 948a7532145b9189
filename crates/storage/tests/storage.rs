//! What needs no TensorFlow. The tests of the `tenrill` crate exchange checkpoints with it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::tempdir;
use tenrill_kernels::Pool;
use tenrill_storage::checkpoint::{self, Part};
use tenrill_storage::{ALLOW_FILES_VARIABLE, Confined, FileSystem, Local, RecordReader, RecordWriter, path_bytes};
use tenrill_tensor::{ByteString, Code, DType, Result, Tensor};

fn save(files: &dyn FileSystem, prefix: &Path, parts: &[(&str, &str, &Tensor)]) -> Result<()> {
    let parts = parts.iter().map(|&(name, spec, tensor)| Ok((Part::parse(name.as_bytes(), spec.as_bytes())?, tensor)));
    checkpoint::write(files, prefix, &parts.collect::<Result<Vec<_>>>()?)
}

fn restore(prefix: &Path, name: &str, spec: &str, dtype: DType) -> Result<Tensor> {
    let part = Part::parse(name.as_bytes(), spec.as_bytes())?;
    Ok(checkpoint::read(&Local, prefix, &[(part, dtype)], Pool::new(0))?.remove(0))
}

fn ints(shape: &[usize], values: impl IntoIterator<Item = i32>) -> Tensor {
    Tensor::new(shape, &values.into_iter().collect::<Vec<_>>()).unwrap()
}

fn code<T>(result: Result<T>) -> Option<Code> {
    result.err().map(|error| error.code())
}

#[test]
fn tensors_of_every_size_come_back() {
    let folder = tempdir().unwrap();
    let prefix = folder.path().join("v[1]/model");
    let words = Tensor::vector(&[ByteString::new(), ByteString::from_slice(&[0xff; 300])]).unwrap();
    let mut big = Tensor::zeros(DType::U8, &[(4 << 20) + 3]).unwrap();
    big.bytes_mut().unwrap().iter_mut().step_by(1000).zip(0..).for_each(|(byte, n)| *byte = (n % 251) as u8);
    let parts =
        [("empty", "", &ints(&[0, 3], [])), ("big", "", &big), ("words", "", &words), ("one", "", &ints(&[], [7]))];
    save(&Local, &prefix, &parts).unwrap();
    let wanted = parts.map(|(name, _, tensor)| (Part { name: name.as_bytes(), slice: None }, tensor.dtype()));
    let restored = checkpoint::read(&Local, &prefix, &wanted, Pool::new(0)).unwrap();
    assert!(restored.iter().eq(parts.iter().map(|part| part.2)));
}

#[test]
fn an_index_of_several_blocks_is_searched() {
    let folder = tempdir().unwrap();
    let prefix = folder.path().join("model");
    let tensors: Vec<_> = (0..1200).map(|n| (format!("{n}/{}", "x".repeat(500)), ints(&[], [n]))).collect();
    save(&Local, &prefix, &tensors.iter().map(|(name, tensor)| (&**name, "", tensor)).collect::<Vec<_>>()).unwrap();
    let wanted: Vec<_> =
        tensors.iter().map(|(name, _)| (Part { name: name.as_bytes(), slice: None }, DType::I32)).collect();
    let restored = checkpoint::read(&Local, &prefix, &wanted, Pool::SERIAL).unwrap();
    assert!(restored.iter().eq(tensors.iter().map(|(_, tensor)| tensor)));
    for absent in ["", "5/", "z"] {
        assert_eq!(code(restore(&prefix, absent, "", DType::I32)), Some(Code::NotFound));
    }
}

#[test]
fn slices_are_merged_and_cut_anew() {
    let folder = tempdir().unwrap();
    let [left, right, merged] = ["left", "right", "merged"].map(|name| folder.path().join(name));
    save(&Local, &left, &[("w", "2 3 -:0,2", &ints(&[2, 2], [0, 1, 3, 4]))]).unwrap();
    assert_eq!(code(restore(&left, "w", "", DType::I32)), Some(Code::InvalidArgument));
    save(&Local, &right, &[("w", "2 3 -:2,1", &ints(&[2, 1], [2, 5])), ("b", "", &ints(&[3], 7..10))]).unwrap();
    checkpoint::merge(&Local, &[&left, &right], &merged).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    assert_eq!(restore(&merged, "w", "", DType::I32), Ok(ints(&[2, 3], 0..6)));
    assert_eq!(restore(&merged, "w", "2 3 1,1:1,2", DType::I32), Ok(ints(&[1, 2], [4, 5])));
    assert_eq!(restore(&merged, "b", "3 1,2", DType::I32), Ok(ints(&[2], [8, 9])));
    for spec in ["4 1,2", "3 2,2", "3 -1,2", "3 -:-", "3", "x -"] {
        assert_eq!(code(restore(&merged, "b", spec, DType::I32)), Some(Code::InvalidArgument), "{spec}");
    }
    assert_eq!(code(restore(&merged, "b", "", DType::F32)), Some(Code::InvalidArgument));
}

#[test]
fn bad_saves_write_nothing() {
    let folder = tempdir().unwrap();
    let (prefix, value) = (folder.path().join("model"), ints(&[2], 0..2));
    for parts in [&[("a", "", &value), ("a", "", &value)][..], &[("a", "4 0,3", &value)], &[("", "", &value)]] {
        assert_eq!(code(save(&Local, &prefix, parts)), Some(Code::InvalidArgument));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn any_damage_is_reported_with_the_file() {
    let folder = tempdir().unwrap();
    let (prefix, numbers, word) = (folder.path().join("model"), ints(&[3], 0..3), Tensor::string("word"));
    save(&Local, &prefix, &[("numbers", "", &numbers), ("word", "", &word)]).unwrap();
    let read = || -> Result<_> {
        Ok((restore(&prefix, "numbers", "", DType::I32)?, restore(&prefix, "word", "", DType::String)?))
    };
    for name in ["model.index", "model.data-00000-of-00001"] {
        let path = folder.path().join(name);
        let intact = fs::read(&path).unwrap();
        for position in 0..intact.len() {
            let mut flipped = intact.clone();
            flipped[position] ^= 0x41;
            for damaged in [&flipped, &intact[..position]] {
                fs::write(&path, damaged).unwrap();
                match read() {
                    Err(error) => assert!(error.message().contains(name), "{error}"),
                    // Padding, and the unused meta index.
                    Ok(values) => assert_eq!(values, (numbers.clone(), word.clone())),
                }
            }
        }
        fs::remove_file(&path).unwrap();
        assert!(read().is_err_and(|error| error.code() == Code::NotFound && error.message().contains(name)));
        fs::write(&path, intact).unwrap();
    }
}

#[test]
fn only_regular_local_files_are_read() {
    let folder = tempdir().unwrap();
    Local.write(&folder.path().join("a"), &[b"one", b"two"]).unwrap();
    assert_eq!(Local.read(Path::new(&format!("file://{}/a", folder.path().display()))).unwrap(), "onetwo");
    assert_eq!(code(Local.read(folder.path())), Some(Code::FailedPrecondition));
    assert_eq!(code(Local.read(Path::new("nowhere://a"))), Some(Code::Unimplemented));
}

/// A model folder beside a secret, with a link to a cache and one allowed folder.
fn confine(root: &Path) -> (Confined, impl Fn(&str) -> PathBuf) {
    for file in ["model/assets/words", "model2/words", "cache/blobs/blob", "cache/secret", "secret"] {
        Local.write(&root.join(file), &[file.as_bytes()]).unwrap();
    }
    std::os::unix::fs::symlink(root.join("cache/blobs"), root.join("model/link")).unwrap();
    let allowed = [PathBuf::new(), root.join("allowed")];
    (Confined::allowing(Arc::new(Local), &root.join("model"), allowed).unwrap(), |path| root.join(path))
}

#[test]
fn a_model_reads_only_its_own_folder() {
    let root = tempdir().unwrap();
    let (files, at) = confine(root.path());
    assert_eq!(files.read(&at("model/assets/../assets/words")).unwrap(), "model/assets/words");
    assert_eq!(files.read(&at("model/link/blob")).unwrap(), "cache/blobs/blob");
    assert_eq!(code(files.read(&at("model/link/../secret"))), Some(Code::NotFound));
    for path in [at("secret"), at("model/../secret"), at("model2/words"), "Cargo.toml".into()] {
        let error = files.read(&path).unwrap_err();
        assert!(error.code() == Code::PermissionDenied && error.message().contains(ALLOW_FILES_VARIABLE), "{error}");
    }
    assert_eq!(code(files.write(&at("model/new"), &[])), Some(Code::PermissionDenied));
    files.write(&at("allowed/new"), &[b"new"]).unwrap();
    assert_eq!(files.read(&at("allowed/new")).unwrap(), "new");
    assert_eq!(code(files.rename(&at("model/assets/words"), &at("allowed/new"))), Some(Code::PermissionDenied));
}

#[test]
fn a_feed_grants_one_file_and_one_checkpoint() {
    let root = tempdir().unwrap();
    let (unfed, at) = confine(root.path());
    let feeds = ["secret", "out/model", "cache", "cache/"].map(|path| Tensor::string(path_bytes(&at(path))));
    let files = unfed.granting(&feeds);
    assert_eq!(files.read(&at("secret")).unwrap(), "secret");
    assert_eq!(code(unfed.read(&at("secret"))), Some(Code::PermissionDenied));
    assert_eq!(code(files.read(&at("cache/secret"))), Some(Code::PermissionDenied));

    let temporary = at("out/model_temp/part");
    save(&files, &temporary, &[("a", "", &ints(&[], [1]))]).unwrap();
    checkpoint::merge(&files, &[&temporary], &at("out/model")).unwrap();
    files.remove(&at("out/model_temp")).unwrap();
    assert_eq!(restore(&at("out/model"), "a", "", DType::I32), Ok(ints(&[], [1])));
    for path in ["secret", "out/model.sh", "out/model_template/a", "out/model_temp/../a", "out/model.index/../a"] {
        assert_eq!(code(files.write(&at(path), &[])), Some(Code::PermissionDenied), "{path}");
    }
}

#[test]
fn snappy_blocks_are_read() {
    /// Appends a compressed block, and gives its place. Everything here is short, so each varint is one byte.
    fn append(file: &mut Vec<u8>, block: &[u8]) -> [u8; 2] {
        let (offset, mut stored) = (file.len(), snap::raw::Encoder::new().compress_vec(block).unwrap());
        stored.push(1);
        file.extend(
            stored.iter().chain(&crc32c::crc32c(&stored).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()),
        );
        [offset as u8, stored.len() as u8 - 1]
    }
    let folder = tempdir().unwrap();
    let prefix = folder.path().join("model");
    save(&Local, &prefix, &[("a", "", &ints(&[2], 5..7))]).unwrap();
    let plain = fs::read(checkpoint::index_path(&prefix)).unwrap();
    let (footer, mut file) = (&plain[plain.len() - 48..], Vec::new());
    // The data block and its trailer end where the meta index starts.
    let [offset, len] = append(&mut file, &plain[..footer[0] as usize - 5]);
    let index = append(&mut file, &[0, 1, 2, b'a', offset, len, 0, 0, 0, 0, 1, 0, 0, 0]);
    file.extend([0, 0].iter().chain(&index).chain(&footer[4..]));
    fs::write(checkpoint::index_path(&prefix), file).unwrap();
    assert_eq!(restore(&prefix, "a", "", DType::I32), Ok(ints(&[2], 5..7)));
}

#[test]
fn records_read_back_and_any_damage_is_found() {
    let folder = tempdir().unwrap();
    let (path, records) = (folder.path().join("new/records"), [&b"first"[..], b"", b"third"]);
    let mut writer = RecordWriter::create(&path).unwrap();
    records.iter().for_each(|record| writer.append(record).unwrap());
    let read = || RecordReader::open(&Local, &path).unwrap().collect::<Result<Vec<_>>>();
    assert_eq!(read().unwrap(), records);

    let whole = fs::read(&path).unwrap();
    for position in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[position] ^= 0x40;
        fs::write(&path, damaged).unwrap();
        assert_eq!(read().unwrap_err().code(), Code::DataLoss);
    }
    fs::write(&path, &whole[..whole.len() - 1]).unwrap();
    assert_eq!(read().unwrap_err().code(), Code::DataLoss);

    let confined = Confined::allowing(Arc::new(Local), folder.path(), []).unwrap();
    assert_eq!(RecordWriter::create_in(&confined, &path).err().unwrap().code(), Code::PermissionDenied);
}

#[test]
fn a_confined_pattern_sees_only_allowed_folders() {
    let folder = tempdir().unwrap();
    let (own, other) = (folder.path().join("own"), folder.path().join("other"));
    for inside in [&own, &other] {
        Local.write(&inside.join("file"), &[]).unwrap();
    }
    let fed = Tensor::string(path_bytes(&other));
    let confined = Confined::allowing(Arc::new(Local), &own, []).unwrap().granting([&fed]);
    let find = |pattern: &str| tenrill_storage::matching_paths(&confined, path_bytes(&folder.path().join(pattern)));
    assert_eq!(find("own/f*").unwrap(), [own.join("file")]);
    for pattern in ["other/*", "other/file", "*/file", "own/../*"] {
        assert_eq!(find(pattern).unwrap_err().code(), Code::PermissionDenied, "{pattern}");
    }
}
