//! OCDBT, the key-value store in which TensorStore keeps an Orbax checkpoint. Only its latest version is read.
//!
//! A manifest names the root node of a tree. A node lists keys, and each value lies in the node or in a range of a file.
//! Lists are stored column by column, and numbers are LEB128 unless they have a stated size.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::Storage;
use crate::error::{Error, Result};
use crate::io::import::errors::{check_limit, damaged, unsupported};

pub(crate) const MANIFEST: &str = "manifest.ocdbt";
const MANIFEST_MAGIC: [u8; 4] = [0x0c, 0xdb, 0x3a, 0x2a];
const NODE_MAGIC: [u8; 4] = [0x0c, 0xdb, 0x20, 0xde];
/// Orbax starts a second node once one has 100 MB.
const MAX_RECORD_BYTES: u64 = 128 << 20;
/// A tensor has two keys, and an optimiser doubles the tensors twice over.
const MAX_ENTRIES: u64 = 1 << 16;
/// Names share their starts, so a small record could otherwise spell very many long ones.
const MAX_NAME_BYTES: u64 = 1024;

/// Returns every key with its value. A value that lies in another file is read only when it is used.
pub(crate) fn read(folder: &Path) -> Result<BTreeMap<String, Storage>> {
    let manifest = body(&Storage::open(&folder.join(MANIFEST))?, MANIFEST_MAGIC)?;
    let root = root_node(&mut Fields(&manifest), folder)?;
    entries(&mut Fields(&body(&root, NODE_MAGIC)?), folder)
}

/// Unpacks one zstd frame of at most `max_bytes`.
pub(crate) fn unpack(frame: impl Read, max_bytes: u64) -> Result<Vec<u8>> {
    let (decoder, mut bytes) = (ruzstd::decoding::StreamingDecoder::new(frame).map_err(damaged)?, Vec::new());
    decoder.take(max_bytes + 1).read_to_end(&mut bytes).map_err(damaged)?;
    check_limit(bytes.len() as u64, max_bytes, "unpacked bytes").map(|()| bytes)
}

/// A record is its magic number, its length, a version, a compression, the body, and a checksum of all before that.
fn body(record: &Storage, magic: [u8; 4]) -> Result<Vec<u8>> {
    check_limit(record.len(), MAX_RECORD_BYTES, "bytes in an index")?;
    let bytes = record.to_vec::<u8>()?;
    let (checked, checksum) = bytes.split_last_chunk().ok_or_else(ends_early)?;
    let mut fields = Fields(checked);
    let is_whole = fields.bytes(4)? == magic && fields.bytes(8)? == record.len().to_le_bytes();
    if !is_whole || crc32c::crc32c(checked) != u32::from_le_bytes(*checksum) {
        return Err(damaged("its index does not match its checksum"));
    }
    match fields.numbers(2)?[..] {
        [0, 0] => Ok(fields.0.to_vec()),
        [0, 1] => unpack(fields.0, MAX_RECORD_BYTES),
        _ => Err(unsupported("its index has an unknown version or compression")),
    }
}

fn root_node(fields: &mut Fields<'_>, folder: &Path) -> Result<Storage> {
    // The configuration is an identifier, the manifest's kind, three limits for writers, and a compression with its level.
    fields.bytes(16)?;
    if fields.number()? != 0 {
        return Err(unsupported("its versions are kept in numbered manifests"));
    }
    fields.numbers(2).and_then(|_| fields.bytes(1))?;
    if fields.number()? == 1 {
        fields.bytes(4)?;
    }
    let (files, n_versions) = (fields.files(folder)?, fields.count()?);
    // Each version has a generation and a height, and then the place of its root.
    fields.numbers(n_versions).and_then(|_| fields.bytes(n_versions))?;
    let mut latest = || fields.numbers(n_versions)?.pop().ok_or_else(|| damaged("its index has no version"));
    in_file(&files, latest()?, latest()?, latest()?)
}

fn entries(fields: &mut Fields<'_>, folder: &Path) -> Result<BTreeMap<String, Storage>> {
    if fields.bytes(1)? != [0] {
        return Err(unsupported("its index has several levels, which only one of over 100 MB needs"));
    }
    let (files, n_keys) = (fields.files(folder)?, fields.count()?);
    let name_lengths = fields.name_lengths(n_keys)?;
    let keys = fields.names(name_lengths)?;
    let (lengths, kinds) = (fields.numbers(n_keys)?, fields.numbers(n_keys)?);
    let n_in_files = kinds.iter().filter(|&&kind| kind != 0).count() as u64;
    let mut places = fields.numbers(n_in_files)?.into_iter().zip(fields.numbers(n_in_files)?);
    let value = |(length, kind): (u64, u64)| match (kind != 0).then(|| places.next()).flatten() {
        Some((file, offset)) => in_file(&files, file, offset, length),
        None => fields.bytes(length).map(Storage::from),
    };
    let values = lengths.into_iter().zip(kinds).map(value).collect::<Result<Vec<_>>>()?;
    Ok(keys.into_iter().zip(values).collect())
}

fn in_file(files: &[PathBuf], file: u64, offset: u64, length: u64) -> Result<Storage> {
    let path = usize::try_from(file).ok().and_then(|index| files.get(index));
    let path = path.ok_or_else(|| damaged("its index names a file that it does not list"))?.clone();
    Ok(Storage::deferred(length, move || {
        let too_short = || damaged(format_args!("{} ends early", path.display()));
        Storage::open(&path)?.slice(offset, length).ok_or_else(too_short)
    }))
}

/// The bytes of a record that are yet to be read.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: u64) -> Result<&'a [u8]> {
        usize::try_from(count).ok().and_then(|count| self.0.split_off(..count)).ok_or_else(ends_early)
    }

    fn number(&mut self) -> Result<u64> {
        leb128::read::unsigned(&mut self.0).map_err(|_| ends_early())
    }

    fn count(&mut self) -> Result<u64> {
        self.number().and_then(|count| check_limit(count, MAX_ENTRIES, "entries in an index").map(|()| count))
    }

    fn numbers(&mut self, count: u64) -> Result<Vec<u64>> {
        (0..count).map(|_| self.number()).collect()
    }

    /// For each name, the bytes that it shares with the one before, and the bytes that follow those.
    fn name_lengths(&mut self, count: u64) -> Result<Vec<(u64, u64)>> {
        let shared = self.numbers(count.saturating_sub(1))?;
        Ok([0].into_iter().chain(shared).zip(self.numbers(count)?).collect())
    }

    fn names(&mut self, lengths: Vec<(u64, u64)>) -> Result<Vec<String>> {
        let mut name = Vec::new();
        let next = |(shared, rest): (u64, u64)| {
            check_limit(shared.saturating_add(rest), MAX_NAME_BYTES, "bytes in a name")?;
            name.truncate(shared as usize);
            name.extend(self.bytes(rest)?);
            Ok(String::from_utf8_lossy(&name).into_owned())
        };
        lengths.into_iter().map(next).collect()
    }

    fn files(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        let count = self.count()?;
        let lengths = self.name_lengths(count)?;
        // These say how much of each path the nodes below would inherit, and a tree of one level has none.
        self.numbers(count)?;
        let within = |name: String| match Path::new(&name).components().all(|it| matches!(it, Component::Normal(_))) {
            true => Ok(folder.join(name)),
            false => Err(damaged(format_args!("its index names {name:?}, which is outside its folder"))),
        };
        self.names(lengths)?.into_iter().map(within).collect()
    }
}

fn ends_early() -> Error {
    damaged("its index ends early")
}
