//! instant-ngp's snapshot: one msgpack map, which may be compressed. It is read as a stream, so that the optimiser's
//! state is never in memory.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};
use rmp::Marker;
use serde_json::{Map, Value};

use super::contents::Contents;
use super::tensor::{Element, Tensor};
use crate::error::{Error, Result};
use crate::io::import::errors::{damaged, past_limit};

const MAX_NESTING: usize = 16;
/// A training camera takes about 150 values, and a value up to 200 bytes of memory.
const MAX_VALUES: usize = 1 << 21;
const MAX_KEY_BYTES: usize = 256;
const MAX_TEXT_BYTES: u64 = 1 << 16;
/// The limits on the unpacked bytes: those that are kept, and all of them.
const MAX_KEPT_BYTES: u64 = 1 << 30;
const MAX_UNPACKED_BYTES: u64 = 1 << 34;
const SKIPPED: &str = "snapshot/optimizer";

/// Judges by a file's first bytes. The map's keys are sorted, and the first holds an encoding or a network.
pub(crate) fn starts(head: &[u8]) -> bool {
    let mut start = Vec::new();
    // The head of a compressed file ends early, and what was unpacked until then is enough.
    _ = unpacked(head).map(|stream| stream.take(512).read_to_end(&mut start));
    matches!(start[..], [0x81..=0x8f | 0xde, ..]) && start.windows(6).any(|window| window == b"\xa5otype")
}

/// Gives each top-level entry as a plain value, and each blob as a tensor of bytes named by the keys that lead to it.
pub(crate) fn read(file: impl BufRead) -> Result<Contents> {
    let stream = BufReader::new(unpacked(file).map_err(failed)?).take(MAX_UNPACKED_BYTES);
    let mut reader = Reader { stream, contents: Contents::default(), n_values: 0, n_kept_bytes: 0 };
    let Value::Object(top) = reader.value("", 0)? else { return Err(damaged("it is not a map")) };
    // The checksum comes after the last byte.
    io::copy(&mut reader.stream, &mut io::sink()).map_err(failed)?;
    reader.contents.values.extend(top);
    Ok(reader.contents)
}

fn unpacked<'a>(mut file: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(GzDecoder::new(file)),
        [0x78, ..] => Box::new(ZlibDecoder::new(file)),
        _ => Box::new(file),
    })
}

fn failed(error: impl std::fmt::Display) -> Error {
    damaged(format_args!("its msgpack cannot be read ({error})"))
}

struct Reader<R> {
    stream: R,
    contents: Contents,
    n_values: usize,
    n_kept_bytes: u64,
}

impl<R: BufRead> Reader<R> {
    /// A number that is not finite becomes null, and so does a blob.
    fn value(&mut self, name: &str, depth: usize) -> Result<Value> {
        self.n_values += 1;
        if depth > MAX_NESTING || self.n_values > MAX_VALUES {
            return Err(past_limit("in its msgpack", format_args!("{MAX_VALUES} values in {MAX_NESTING} levels")));
        }
        let first = *self.stream.fill_buf().map_err(failed)?.first().ok_or_else(|| damaged("it ends early"))?;
        match Marker::from_u8(first) {
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => self.map(name, depth).map(Value::Object),
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                let length = rmp::decode::read_array_len(&mut self.stream).map_err(failed)?;
                (0..length).map(|_| self.value(name, depth + 1)).collect()
            }
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => self.blob(name).map(|()| Value::Null),
            _ => Ok(match rmpv::decode::read_value(&mut (&mut self.stream).take(MAX_TEXT_BYTES)).map_err(failed)? {
                rmpv::Value::Boolean(flag) => flag.into(),
                rmpv::Value::String(text) => self.keep(text.as_bytes().len() as u64).map(|()| text.into_str())?.into(),
                number => number.as_i64().map_or_else(|| number.as_f64().into(), Value::from),
            }),
        }
    }

    fn map(&mut self, name: &str, depth: usize) -> Result<Map<String, Value>> {
        let length = rmp::decode::read_map_len(&mut self.stream).map_err(failed)?;
        let entry = |_| match self.value(name, depth + 1)? {
            Value::String(key) if key.len() <= MAX_KEY_BYTES => {
                let inner = if depth == 0 { key.clone() } else { format!("{name}/{key}") };
                Ok((key, self.value(&inner, depth + 1)?))
            }
            _ => Err(damaged("a key of its msgpack is not a short text")),
        };
        (0..length).map(entry).collect()
    }

    fn blob(&mut self, name: &str) -> Result<()> {
        let (length, mut bytes) = (rmp::decode::read_bin_len(&mut self.stream).map_err(failed)?.into(), Vec::new());
        let n_read = if name.starts_with(SKIPPED) {
            io::copy(&mut (&mut self.stream).take(length), &mut io::sink())
        } else {
            self.keep(length)?;
            io::copy(&mut (&mut self.stream).take(length), &mut bytes)
        };
        if n_read.map_err(failed)? < length {
            return Err(damaged(format_args!("it ends inside `{name}`")));
        }
        let shape = vec![bytes.len()];
        self.contents.insert(name.into(), Tensor::contiguous(bytes.into(), Element::Other(1), shape))
    }

    fn keep(&mut self, n_bytes: u64) -> Result<()> {
        self.n_kept_bytes += n_bytes;
        if self.n_kept_bytes > MAX_KEPT_BYTES { Err(past_limit("unpacked bytes", MAX_KEPT_BYTES)) } else { Ok(()) }
    }
}
