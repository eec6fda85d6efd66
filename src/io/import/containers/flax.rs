//! Flax's msgpack serialisation of a tree of arrays.

use std::io::{self, Read};

use rmpv::ValueRef;
use rmpv::decode::value_ref::BorrowRead;
use rmpv::decode::{self, read_value_ref_with_max_depth};

use super::contents::Contents;
use super::tensor::{Element, MAX_AXES, Tensor};
use crate::error::Result;
use crate::io::import::errors::{damaged, past_limit};

const MAX_NESTING: usize = 16;
/// A value takes one byte in the file but dozens in memory. A checkpoint has a few hundred.
const MAX_READS: usize = 1 << 20;
const MAX_KEY_BYTES: usize = 256;
/// Both extension types hold `(shape, dtype name, bytes)`.
const ARRAY: i8 = 1;
const SCALAR: i8 = 3;

/// Names each array by the keys that lead to it, joined with slashes.
pub(crate) fn read(bytes: &[u8]) -> Result<Contents> {
    let mut tensors = Contents::default();
    visit(&parse(bytes)?, "", &mut tensors)?;
    Ok(tensors)
}

fn visit(tree: &ValueRef, prefix: &str, tensors: &mut Contents) -> Result<()> {
    for (key, value) in entries(tree) {
        let name = format!("{prefix}{key}");
        let tensor = match value {
            ValueRef::Ext(ARRAY | SCALAR, _) => array(value),
            _ if entry(value, "__msgpack_chunked_array__").is_some() => chunked_array(value),
            _ => {
                visit(value, &format!("{name}/"), tensors)?;
                continue;
            }
        };
        let tensor = tensor.ok_or_else(|| damaged(format!("`{name}` is not an array")))?;
        if tensor.shape.is_empty() {
            tensors.values.insert(name, tensor.values().ok().map(|values| values[0]).into());
        } else {
            tensors.insert(name, tensor)?;
        }
    }
    Ok(())
}

fn array(value: &ValueRef) -> Option<Tensor> {
    let ValueRef::Ext(_, payload) = value else { return None };
    let fields = parse(payload).ok()?.into_array()?;
    let [ValueRef::Array(shape), ValueRef::String(dtype), ValueRef::Binary(data)] = fields.as_slice() else {
        return None;
    };
    let element = match dtype.as_str()? {
        "float16" => Element::F16,
        "bfloat16" => Element::Bf16,
        "float32" => Element::F32,
        "float64" => Element::F64,
        "int32" => Element::I32,
        "int64" => Element::I64,
        _ => Element::Other(1),
    };
    Some(Tensor::contiguous((*data).into(), element, sizes(shape)?))
}

/// Flax splits a large array into flat pieces, and writes tuples as maps from "0", "1" and so on.
fn chunked_array(value: &ValueRef) -> Option<Tensor> {
    let tuple = |key| {
        let items = entries(entry(value, key)?).map(|(index, item)| Some((index.parse::<usize>().ok()?, item)));
        let mut items: Vec<_> = items.collect::<Option<_>>()?;
        items.sort_by_key(|&(index, _)| index);
        Some(items.into_iter().map(|(_, item)| item))
    };
    let chunks: Vec<_> = tuple("chunks")?.map(array).collect::<Option<_>>()?;
    let storage = chunks.iter().flat_map(|chunk| chunk.storage.iter().copied()).collect();
    Some(Tensor::contiguous(storage, chunks.first()?.element, sizes(tuple("shape")?)?))
}

fn sizes<'a>(values: impl IntoIterator<Item = &'a ValueRef<'a>>) -> Option<Vec<usize>> {
    let sizes: Vec<_> = values.into_iter().map(|value| value.as_u64()?.try_into().ok()).collect::<Option<_>>()?;
    (sizes.len() <= MAX_AXES).then_some(sizes)
}

fn entries<'a>(map: &'a ValueRef<'a>) -> impl Iterator<Item = (&'a str, &'a ValueRef<'a>)> {
    let entries = if let ValueRef::Map(entries) = map { entries.as_slice() } else { &[] };
    entries.iter().filter_map(|(key, value)| match key {
        ValueRef::String(key) => Some((key.as_str().filter(|key| key.len() <= MAX_KEY_BYTES)?, value)),
        _ => None,
    })
}

fn entry<'a>(map: &'a ValueRef<'a>, wanted: &str) -> Option<&'a ValueRef<'a>> {
    entries(map).find_map(|(key, value)| (key == wanted).then_some(value))
}

fn parse(bytes: &[u8]) -> Result<ValueRef<'_>> {
    let mut reader = LimitedReader { bytes, n_reads: 0 };
    // `rmpv` counts each level twice, and up to three for a leaf.
    read_value_ref_with_max_depth(&mut reader, 2 * MAX_NESTING + 3).map_err(|error| match error {
        decode::Error::DepthLimitExceeded => past_limit("levels of nesting", MAX_NESTING),
        _ if reader.n_reads > MAX_READS => past_limit("msgpack fields", MAX_READS),
        _ => damaged("its msgpack ends early"),
    })
}

/// A slice that gives no more bytes after [`MAX_READS`].
struct LimitedReader<'a> {
    bytes: &'a [u8],
    n_reads: usize,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.n_reads += 1;
        if self.n_reads > MAX_READS { Ok(0) } else { self.bytes.read(buffer) }
    }
}

impl<'a> BorrowRead<'a> for LimitedReader<'a> {
    fn fill_buf(&self) -> &'a [u8] {
        self.bytes
    }

    fn consume(&mut self, n: usize) {
        self.bytes = &self.bytes[n..];
    }
}
