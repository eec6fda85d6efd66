//! Flax's msgpack serialisation of a tree of arrays.

use std::io::Read;

use rmp::Marker;

use super::contents::Contents;
use super::storage::{MAX_BYTES, Storage, Stream};
use super::tensor::{Element, MAX_AXES, Tensor};
use crate::error::{Error, Result};
use crate::io::import::errors::{damaged, past_limit};

const MAX_NESTING: usize = 16;
/// A value takes one byte in the file but dozens in memory. A checkpoint has a few hundred.
const MAX_FIELDS: usize = 1 << 20;
const MAX_KEY_BYTES: u64 = 256;
/// Both extension types hold `(shape, dtype name, bytes)`.
const ARRAY: u8 = 1;
const SCALAR: u8 = 3;

/// A msgpack value whose large parts are left in the file.
enum Node {
    Size(u64),
    Text(String),
    Bytes(Storage),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
    /// The payload of an array's or a scalar's extension.
    Packed(Storage),
    Other,
}

/// Names each array by the keys that lead to it, joined with slashes.
pub(crate) fn read(file: &Storage) -> Result<Contents> {
    let mut tensors = Contents::default();
    visit(&parse(file)?, "", &mut tensors)?;
    Ok(tensors)
}

fn visit(tree: &Node, prefix: &str, tensors: &mut Contents) -> Result<()> {
    for (key, value) in tree.entries() {
        let name = format!("{prefix}{key}");
        let tensor = match value {
            Node::Packed(_) => array(value),
            _ if value.entry("__msgpack_chunked_array__").is_some() => chunked_array(value),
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

fn array(value: &Node) -> Option<Tensor> {
    let Node::Packed(payload) = value else { return None };
    let Node::List(fields) = parse(payload).ok()? else { return None };
    let [Node::List(shape), Node::Text(dtype), Node::Bytes(data)] = fields.as_slice() else { return None };
    let element = match dtype.as_str() {
        "float16" => Element::F16,
        "bfloat16" => Element::Bf16,
        "float32" => Element::F32,
        "float64" => Element::F64,
        "int32" => Element::I32,
        "int64" => Element::I64,
        _ => Element::Other(1),
    };
    Some(Tensor::stored(data.clone(), element, sizes(shape)?))
}

/// Flax splits a large array into flat pieces, and writes tuples as maps from "0", "1" and so on.
fn chunked_array(value: &Node) -> Option<Tensor> {
    let tuple = |key| {
        let items = value.entry(key)?.entries().iter().map(|(index, item)| Some((index.parse::<usize>().ok()?, item)));
        let mut items: Vec<_> = items.collect::<Option<_>>()?;
        items.sort_by_key(|&(index, _)| index);
        Some(items.into_iter().map(|(_, item)| item))
    };
    let chunks: Vec<_> = tuple("chunks")?.map(array).collect::<Option<_>>()?;
    let (element, length) = (chunks.first()?.element, chunks.iter().map(|chunk| chunk.storage.len()).sum());
    let join = move || {
        if length > MAX_BYTES {
            return Err(past_limit("bytes in an array", MAX_BYTES));
        }
        Ok(chunks.iter().map(|chunk| chunk.storage.to_vec::<u8>()).collect::<Result<Vec<_>>>()?.concat().into())
    };
    Some(Tensor::stored(Storage::deferred(length, join), element, sizes(tuple("shape")?)?))
}

fn sizes<'a>(values: impl IntoIterator<Item = &'a Node>) -> Option<Vec<usize>> {
    let size = |value: &Node| if let Node::Size(size) = *value { size.try_into().ok() } else { None };
    values.into_iter().map(size).collect::<Option<Vec<_>>>().filter(|sizes| sizes.len() <= MAX_AXES)
}

impl Node {
    fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    fn entry(&self, wanted: &str) -> Option<&Self> {
        self.entries().iter().find_map(|(key, value)| (key == wanted).then_some(value))
    }
}

fn parse(bytes: &Storage) -> Result<Node> {
    Parser { stream: Stream::new(bytes), n_fields: 0 }.value(0)
}

struct Parser {
    stream: Stream,
    n_fields: usize,
}

impl Parser {
    fn value(&mut self, depth: usize) -> Result<Node> {
        self.n_fields += 1;
        if depth > MAX_NESTING {
            return Err(past_limit("levels of nesting", MAX_NESTING));
        } else if self.n_fields > MAX_FIELDS {
            return Err(past_limit("msgpack fields", MAX_FIELDS));
        }
        use Marker::*;
        let marker = Marker::from_u8(self.uint(1)? as u8);
        // Each marker holds or is followed by one number: a length, or the value itself.
        let n = match marker {
            FixPos(n) | FixStr(n) | FixArray(n) | FixMap(n) => n.into(),
            U8 | I8 | Str8 | Bin8 | Ext8 => self.uint(1)?,
            U16 | I16 | Str16 | Bin16 | Ext16 | Array16 | Map16 => self.uint(2)?,
            U32 | I32 | F32 | Str32 | Bin32 | Ext32 | Array32 | Map32 => self.uint(4)?,
            U64 | I64 | F64 => self.uint(8)?,
            FixExt1 => 1,
            FixExt2 => 2,
            FixExt4 => 4,
            FixExt8 => 8,
            FixExt16 => 16,
            FixNeg(_) | Null | True | False | Reserved => 0,
        };
        Ok(match marker {
            FixPos(_) | U8 | U16 | U32 | U64 => Node::Size(n),
            FixStr(_) | Str8 | Str16 | Str32 if n <= MAX_KEY_BYTES => {
                String::from_utf8(self.skip(n)?.to_vec()?).map_or(Node::Other, Node::Text)
            }
            Str16 | Str32 | Bin8 | Bin16 | Bin32 => Node::Bytes(self.skip(n)?),
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
                match (self.uint(1)? as u8, self.skip(n)?) {
                    (ARRAY | SCALAR, payload) => Node::Packed(payload),
                    _ => Node::Other,
                }
            }
            FixArray(_) | Array16 | Array32 => {
                Node::List((0..n).map(|_| self.value(depth + 1)).collect::<Result<_>>()?)
            }
            FixMap(_) | Map16 | Map32 => {
                let mut entries = Vec::new();
                for _ in 0..n {
                    if let (Node::Text(key), value) = (self.value(depth + 1)?, self.value(depth + 1)?) {
                        entries.push((key, value));
                    }
                }
                Node::Map(entries)
            }
            _ => Node::Other,
        })
    }

    fn uint(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.stream.read_exact(&mut bytes[8 - width..]).map(|()| u64::from_be_bytes(bytes)).map_err(|_| ends_early())
    }

    fn skip(&mut self, length: u64) -> Result<Storage> {
        self.stream.skip(length).ok_or_else(ends_early)
    }
}

fn ends_early() -> Error {
    damaged("its msgpack ends early")
}
