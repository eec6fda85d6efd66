//! msgpack, in which Flax saves a tree of arrays and instant-ngp saves a snapshot. An array or a blob is named by the
//! keys that lead to it, joined with slashes.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};
use rmp::Marker::{self, *};
use rmp::decode;
use serde_json::{Map, Value};

use super::storage::skip;
use super::{Contents, Element, MAX_AXES, MAX_BYTES, Storage, Stream, Tensor};
use crate::error::{Error, Result};
use crate::io::import::errors::{check_limit, damaged};

const MAX_NESTING: usize = 16;
/// A value takes one byte in the file but up to 200 in memory. A Flax checkpoint has a few hundred.
const MAX_FLAX_VALUES: usize = 1 << 20;
/// A snapshot has about 150 for each training camera.
const MAX_SNAPSHOT_VALUES: usize = 1 << 21;
/// A longer text is neither a key nor a setting.
const MAX_TEXT_BYTES: u64 = 256;
const MAX_UNPACKED_BYTES: u64 = 1 << 34;
/// Flax's extension types for an array and a scalar. Both hold `(shape, dtype name, bytes)`.
const FLAX_ARRAYS: [i8; 2] = [1, 3];

/// The arrays stay in the file until they are used.
pub(crate) fn read_flax(file: &Storage) -> Result<Contents> {
    let bytes = |stream: &mut Stream, _: &str, length| skip(stream, length).map_err(failed);
    Ok(Parser::read(file.stream(), bytes, MAX_FLAX_VALUES)?.1)
}

/// Judges by a file's first bytes. The map's keys are sorted, and the first holds an encoding or a network.
pub(crate) fn starts_snapshot(head: &[u8]) -> bool {
    let mut start = Vec::new();
    // The head of a compressed file ends early, and what was unpacked until then is enough.
    _ = unpacked(head).map(|stream| stream.take(512).read_to_end(&mut start));
    matches!(start[..], [0x81..=0x8f | 0xde, ..]) && start.windows(6).any(|window| window == b"\xa5otype")
}

/// Gives each top-level entry as a plain value, and each blob as a tensor of bytes. The file may be compressed, so the
/// blobs are read at once, except for the optimiser's.
pub(crate) fn read_snapshot(file: impl BufRead) -> Result<Contents> {
    let (mut stream, mut n_kept) = (BufReader::new(unpacked(file).map_err(failed)?).take(MAX_UNPACKED_BYTES), 0);
    let bytes = |stream: &mut &mut io::Take<_>, name: &str, length| {
        let mut kept = Vec::new();
        if name.starts_with("snapshot/optimizer") {
            copy(stream, length, &mut io::sink())?;
        } else {
            n_kept += length;
            check_limit(n_kept, MAX_BYTES, "unpacked bytes").and_then(|()| copy(stream, length, &mut kept))?;
        }
        Ok(kept.into())
    };
    let (top, mut contents) = Parser::read(&mut stream, bytes, MAX_SNAPSHOT_VALUES)?;
    // The checksum comes after the last byte.
    io::copy(&mut stream, &mut io::sink()).map_err(failed)?;
    let Value::Object(top) = top else { return Err(damaged("it is not a map")) };
    contents.values.extend(top);
    Ok(contents)
}

fn unpacked<'a>(mut file: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(GzDecoder::new(file)),
        [0x78, ..] => Box::new(ZlibDecoder::new(file)),
        _ => Box::new(file),
    })
}

struct Parser<R, F> {
    stream: R,
    /// Takes the next so many bytes, which are the data of the tensor with this name.
    bytes: F,
    contents: Contents,
    n_values: usize,
    max_values: usize,
}

impl<R: BufRead, F: FnMut(&mut R, &str, u64) -> Result<Storage>> Parser<R, F> {
    fn read(stream: R, bytes: F, max_values: usize) -> Result<(Value, Contents)> {
        let mut parser = Self { stream, bytes, contents: Contents::default(), n_values: 0, max_values };
        Ok((parser.value("", 0)?, parser.contents))
    }

    /// A tensor is stored in `contents` and gives null. So do a long text and a number that is not finite.
    fn value(&mut self, name: &str, depth: usize) -> Result<Value> {
        self.n_values += 1;
        check_limit(depth, MAX_NESTING, "levels of nesting")?;
        check_limit(self.n_values, self.max_values, "msgpack fields")?;
        let first = *self.stream.fill_buf().map_err(failed)?.first().ok_or_else(|| failed("it ends early"))?;
        Ok(match Marker::from_u8(first) {
            FixMap(_) | Map16 | Map32 => self.map(name, depth)?,
            FixArray(_) | Array16 | Array32 => {
                let length = decode::read_array_len(&mut self.stream).map_err(failed)?;
                (0..length).map(|_| self.value(name, depth + 1)).collect::<Result<_>>()?
            }
            FixStr(_) | Str8 | Str16 | Str32 => self.text()?.into(),
            Bin8 | Bin16 | Bin32 => {
                let bytes = self.blob(name)?;
                let shape = vec![bytes.len() as usize];
                self.contents.insert(name.into(), Tensor::contiguous(bytes, Element::Other(1), shape))?.into()
            }
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => self.extension(name)?.into(),
            _ => match rmpv::decode::read_value(&mut self.stream).map_err(failed)? {
                rmpv::Value::Boolean(flag) => flag.into(),
                number => number.as_i64().map_or_else(|| number.as_f64().into(), Value::from),
            },
        })
    }

    fn map(&mut self, name: &str, depth: usize) -> Result<Value> {
        let mut map = Map::new();
        for _ in 0..decode::read_map_len(&mut self.stream).map_err(failed)? {
            let key = self.value(name, depth + 1)?.as_str().unwrap_or_default().to_owned();
            let inner = if depth == 0 { key.clone() } else { format!("{name}/{key}") };
            map.insert(key, self.value(&inner, depth + 1)?);
        }
        if map.contains_key("__msgpack_chunked_array__") {
            let joined = join_chunks(&mut self.contents, name, &map);
            self.contents.insert(name.into(), joined.ok_or_else(|| damaged(format!("`{name}` is not an array")))?)?;
        }
        Ok(map.into())
    }

    fn text(&mut self) -> Result<Option<String>> {
        let (length, mut bytes) = (decode::read_str_len(&mut self.stream).map_err(failed)?.into(), Vec::new());
        if length > MAX_TEXT_BYTES {
            return copy(&mut self.stream, length, &mut io::sink()).map(|()| None);
        }
        copy(&mut self.stream, length, &mut bytes).map(|()| String::from_utf8(bytes).ok())
    }

    fn blob(&mut self, name: &str) -> Result<Storage> {
        let length = decode::read_bin_len(&mut self.stream).map_err(failed)?;
        (self.bytes)(&mut self.stream, name, length.into())
    }

    fn extension(&mut self, name: &str) -> Result<()> {
        let extension = decode::read_ext_meta(&mut self.stream).map_err(failed)?;
        if !FLAX_ARRAYS.contains(&extension.typeid) {
            return copy(&mut self.stream, extension.size.into(), &mut io::sink());
        }
        decode::read_array_len(&mut self.stream).map_err(failed)?;
        let n_axes = decode::read_array_len(&mut self.stream).map_err(failed)? as usize;
        check_limit(n_axes, MAX_AXES, "axes in a tensor")?;
        let shape = (0..n_axes).map(|_| decode::read_int(&mut self.stream).map_err(failed)).collect::<Result<_>>()?;
        let element = Element::named(&self.text()?.unwrap_or_default());
        let tensor = Tensor::contiguous(self.blob(name)?, element, shape);
        self.contents.insert_array(name.into(), tensor)
    }
}

/// Flax splits a large array into flat pieces, and writes tuples as maps from "0", "1" and so on.
fn join_chunks(contents: &mut Contents, name: &str, map: &Map<String, Value>) -> Option<Tensor> {
    let shape = map.get("shape")?.as_object().filter(|shape| shape.len() <= MAX_AXES)?;
    let shape =
        (0..shape.len()).map(|axis| shape.get(&axis.to_string())?.as_u64()?.try_into().ok()).collect::<Option<_>>()?;
    let chunks = Vec::from_iter((0..).map_while(|index| contents.take(&format!("{name}/chunks/{index}")).ok()));
    let (element, length) = (chunks.first()?.element, chunks.iter().map(|chunk| chunk.storage.len()).sum());
    let join = move || {
        check_limit(length, MAX_BYTES, "bytes in an array")?;
        Ok(chunks.iter().map(|chunk| chunk.storage.to_vec::<u8>()).collect::<Result<Vec<_>>>()?.concat().into())
    };
    Some(Tensor::contiguous(Storage::deferred(length, join), element, shape))
}

fn copy(stream: &mut impl Read, length: u64, sink: &mut impl io::Write) -> Result<()> {
    let n_copied = io::copy(&mut stream.take(length), sink).map_err(failed)?;
    if n_copied < length { Err(failed("it ends early")) } else { Ok(()) }
}

fn failed(error: impl std::fmt::Display) -> Error {
    damaged(format_args!("its msgpack cannot be read ({error})"))
}
