//! Python pickles of protocols 2 to 5, read as data. A call is recorded, never made.
//!
//! Objects live in one flat list and refer to each other by index, so sharing, cycles and deep
//! nesting cost neither memory nor stack.

use std::collections::HashMap;
use std::io::Read;
use std::rc::Rc;

use super::storage::{MAX_BYTES, Storage, Stream};
use crate::error::{Error, Result};
use crate::io::import::errors::{damaged, past_limit, unsupported};

/// This bounds the stack, the memo and the objects. A checkpoint takes about 30 for each tensor.
const MAX_OPCODES: usize = 1 << 20;
/// Longer strings are data, not names.
const MAX_NAME_BYTES: usize = 256;

type Id = usize;

enum Node {
    None,
    /// An integer too large to mean anything here.
    Opaque,
    Float(f64),
    Bool(bool),
    Int(i64),
    /// Text is bytes too, because Python 2 did not tell them apart.
    Bytes(Rc<[u8]>),
    /// Bytes that are too many for a name, and are left in the file.
    Data(Storage),
    /// A tuple, list or set.
    Sequence(Vec<Id>),
    /// A module and a name in it.
    Global(Id, Id),
    /// A dictionary, or what a callable would return for its arguments. Entries alternate key and value.
    Object {
        call: Option<(Id, Id)>,
        state: Option<Id>,
        entries: Vec<Id>,
    },
    /// A reference to data outside the pickle.
    Persistent(Id),
}

pub(crate) struct Pickle {
    nodes: Vec<Node>,
    root: Id,
}

impl Pickle {
    /// Reads one pickle from the front of `input`.
    pub fn read(input: &mut Stream) -> Result<Self> {
        let decode_budget = input.n_left().min(MAX_BYTES);
        let (nodes, stack, marks, memo) = Default::default();
        let mut machine = Unpickler { input, nodes, stack, marks, memo, decode_budget };
        for _ in 0..MAX_OPCODES {
            match machine.array()? {
                [b'.'] => return Ok(Self { root: machine.pop()?, nodes: machine.nodes }),
                [opcode] => machine.step(opcode)?,
            }
        }
        Err(past_limit("pickle opcodes", MAX_OPCODES))
    }

    pub fn root(&self) -> Value<'_> {
        Value { nodes: &self.nodes, id: self.root }
    }

    /// Every reference to data outside the pickle.
    pub fn persistent_ids(&self) -> impl Iterator<Item = Value<'_>> {
        (0..self.nodes.len()).filter_map(|id| self.root().at(id).persistent_id())
    }
}

/// One object of a pickle. Each accessor gives nothing for an object of another type.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    nodes: &'a [Node],
    id: Id,
}

impl<'a> Value<'a> {
    fn at(self, id: Id) -> Self {
        Self { id, ..self }
    }

    fn node(self) -> &'a Node {
        &self.nodes[self.id]
    }

    pub fn size(self) -> Option<usize> {
        match *self.node() {
            Node::Int(value) => value.try_into().ok(),
            Node::Bool(value) => Some(value.into()),
            _ => None,
        }
    }

    /// Gives `None`, a switch, a number or a short text as a plain value.
    pub fn plain(self) -> Option<serde_json::Value> {
        match *self.node() {
            Node::Int(value) => Some(value.into()),
            Node::None => Some(serde_json::Value::Null),
            Node::Bool(value) => Some(value.into()),
            // JSON would turn these into its null.
            Node::Float(value) if !value.is_finite() => Some(value.to_string().into()),
            Node::Float(value) => Some(value.into()),
            _ => self.name().map(Into::into),
        }
    }

    /// Reads a shape or strides.
    pub fn sizes(self) -> Option<Vec<usize>> {
        self.items().filter(|items| items.len() <= super::tensor::MAX_AXES)?.map(Self::size).collect()
    }

    pub fn storage(self) -> Option<Storage> {
        match self.node() {
            Node::Bytes(bytes) => Some(bytes.clone().into()),
            Node::Data(storage) => Some(storage.clone()),
            _ => None,
        }
    }

    pub fn name(self) -> Option<&'a str> {
        if let Node::Bytes(bytes) = self.node() { str::from_utf8(bytes).ok() } else { None }
    }

    /// Whether this is a dictionary, or an object that a call would make.
    pub fn is_object(self) -> bool {
        matches!(self.node(), Node::Object { .. })
    }

    pub fn items(self) -> Option<impl ExactSizeIterator<Item = Self>> {
        if let Node::Sequence(ids) = self.node() { Some(ids.iter().map(move |&id| self.at(id))) } else { None }
    }

    pub fn item(self, index: usize) -> Option<Self> {
        self.items()?.nth(index)
    }

    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let ids = if let Node::Object { entries, .. } = self.node() { entries.as_slice() } else { &[] };
        // Python 2 pickled an ordered dictionary as a call with a list of pairs.
        let given = self.call("collections").filter(|(class, _)| *class == "OrderedDict");
        let pairs = given.and_then(|(_, arguments)| arguments.item(0)?.items()).into_iter().flatten();
        let set = ids.as_chunks().0.iter().map(move |&[key, value]| (self.at(key), self.at(value)));
        pairs.map_while(|pair| pair.item(0).zip(pair.item(1))).chain(set)
    }

    /// The module and name of a class or function.
    pub fn global(self) -> Option<(&'a str, &'a str)> {
        let Node::Global(module, name) = *self.node() else { return None };
        self.at(module).name().zip(self.at(name).name())
    }

    /// The same, or else those of the callable that would make this object.
    pub fn class(self) -> Option<(&'a str, &'a str)> {
        let Node::Object { call: Some((callable, _)), .. } = *self.node() else { return self.global() };
        self.at(callable).global()
    }

    /// The name and arguments of the call into `package` that would make this object.
    pub fn call(self, package: &str) -> Option<(&'a str, Self)> {
        let Node::Object { call: Some((callable, arguments)), .. } = *self.node() else { return None };
        let (module, name) = self.at(callable).global()?;
        (module.split('.').next() == Some(package)).then_some((name, self.at(arguments)))
    }

    /// What `__setstate__` would be given.
    pub fn state(self) -> Option<Self> {
        if let Node::Object { state, .. } = *self.node() { state.map(|id| self.at(id)) } else { None }
    }

    pub fn persistent_id(self) -> Option<Self> {
        if let Node::Persistent(id) = *self.node() { Some(self.at(id)) } else { None }
    }
}

struct Unpickler<'a> {
    input: &'a mut Stream,
    nodes: Vec<Node>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
    /// The number of bytes of text that may still be decoded, so that decoding one string often cannot fill memory.
    decode_budget: u64,
}

impl Unpickler<'_> {
    /// Comments give the opcodes' names in Python's `pickletools`.
    fn step(&mut self, opcode: u8) -> Result<()> {
        let node = match opcode {
            0x80 => return self.uint(1).map(drop),      // PROTO
            0x95 => return self.array::<8>().map(drop), // FRAME
            b'0' => return self.pop().map(drop),        // POP
            b'1' => return self.pop_mark().map(drop),   // POP_MARK
            b'(' => {
                self.marks.push(self.stack.len()); // MARK
                return Ok(());
            }
            b'q' => return self.uint(1).and_then(|key| self.put(key)), // BINPUT
            b'r' => return self.uint(4).and_then(|key| self.put(key)), // LONG_BINPUT
            0x94 => return self.put(self.memo.len()),                  // MEMOIZE
            b'h' => return self.uint(1).and_then(|key| self.get(key)), // BINGET
            b'j' => return self.uint(4).and_then(|key| self.get(key)), // LONG_BINGET
            b'a' => return self.pop_many(1).and_then(|ids| self.append(&ids)), // APPEND
            b'e' | 0x90 => return self.pop_mark().and_then(|ids| self.append(&ids)), // APPENDS, ADDITEMS
            b's' => return self.pop_many(2).and_then(|ids| self.set_items(&ids)), // SETITEM
            b'u' => return self.pop_mark().and_then(|ids| self.set_items(&ids)), // SETITEMS
            b'b' => return self.build(),                               // BUILD

            b'N' => Node::None,                                                         // NONE
            b'G' => Node::Float(f64::from_be_bytes(self.array()?)),                     // BINFLOAT
            0x88 | 0x89 => Node::Bool(opcode == 0x88),                                  // NEWTRUE, NEWFALSE
            b'K' => Node::Int(self.uint(1)? as i64),                                    // BININT1
            b'M' => Node::Int(self.uint(2)? as i64),                                    // BININT2
            b'J' => Node::Int(i32::from_le_bytes(self.array()?).into()),                // BININT
            0x8a => integer(&self.counted(1)?),                                         // LONG1
            0x8b => integer(&self.counted(4)?),                                         // LONG4
            b'U' | b'C' | 0x8c => self.counted(1)?, // SHORT_BIN{STRING,BYTES,UNICODE}
            b'T' | b'B' | b'X' => self.counted(4)?, // BIN{STRING,BYTES,UNICODE}
            0x8d | 0x8e | 0x96 => self.counted(8)?, // BINUNICODE8, BINBYTES8, BYTEARRAY8
            b')' | b']' | 0x8f => Node::Sequence(Vec::new()), // EMPTY_{TUPLE,LIST,SET}
            0x85..=0x87 => Node::Sequence(self.pop_many((opcode - 0x84).into())?), // TUPLE1, TUPLE2, TUPLE3
            b't' | b'l' | 0x91 => Node::Sequence(self.pop_mark()?), // TUPLE, LIST, FROZENSET
            b'}' => Node::Object { call: None, state: None, entries: Vec::new() }, // EMPTY_DICT
            b'c' => Node::Global(self.line()?, self.line()?), // GLOBAL
            0x93 => self.pop_many(2).map(|ids| Node::Global(ids[0], ids[1]))?, // STACK_GLOBAL
            b'R' | 0x81 => self.pop_many(2).and_then(|ids| self.call(ids[0], ids[1]))?, // REDUCE, NEWOBJ
            0x92 => self.pop_many(3).and_then(|ids| self.call(ids[0], ids[1]))?, // NEWOBJ_EX
            b'Q' => Node::Persistent(self.pop()?),  // BINPERSID
            _ => return Err(unsupported(format!("its pickle has opcode {opcode:#04x}, which no checkpoint uses"))),
        };
        self.stack.push(self.nodes.len());
        self.nodes.push(node);
        Ok(())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.input.array().ok_or_else(ends_early)
    }

    fn uint(&mut self, width: usize) -> Result<usize> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[..width]).map_err(|_| ends_early())?;
        u64::from_le_bytes(bytes).try_into().map_err(|_| ends_early())
    }

    /// Takes bytes that follow their count.
    fn counted(&mut self, width: usize) -> Result<Node> {
        let length = self.uint(width)?;
        if length > MAX_NAME_BYTES {
            return self.input.skip(length as u64).map(Node::Data).ok_or_else(ends_early);
        }
        let bytes = &mut [0; MAX_NAME_BYTES][..length];
        self.input.read_exact(bytes).map(|()| Node::Bytes((*bytes).into())).map_err(|_| ends_early())
    }

    fn line(&mut self) -> Result<Id> {
        let mut line = Vec::new();
        while line.len() <= MAX_NAME_BYTES {
            match self.array()? {
                [b'\n'] => {
                    self.nodes.push(Node::Bytes(line.into()));
                    return Ok(self.nodes.len() - 1);
                }
                [byte] => line.push(byte),
            }
        }
        Err(malformed())
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or_else(malformed)
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().ok_or_else(malformed)
    }

    fn pop_many(&mut self, n: usize) -> Result<Vec<Id>> {
        let start = self.stack.len().checked_sub(n).ok_or_else(malformed)?;
        Ok(self.stack.split_off(start))
    }

    fn pop_mark(&mut self) -> Result<Vec<Id>> {
        let start = self.marks.pop().filter(|&start| start <= self.stack.len()).ok_or_else(malformed)?;
        Ok(self.stack.split_off(start))
    }

    fn put(&mut self, key: usize) -> Result<()> {
        self.memo.insert(key, self.top()?);
        Ok(())
    }

    fn get(&mut self, key: usize) -> Result<()> {
        self.stack.push(*self.memo.get(&key).ok_or_else(malformed)?);
        Ok(())
    }

    fn append(&mut self, ids: &[Id]) -> Result<()> {
        let top = self.top()?;
        // Otherwise it is a subclass of list, such as a deque of recent losses.
        if let Node::Sequence(items) = &mut self.nodes[top] {
            items.extend(ids);
        }
        Ok(())
    }

    fn set_items(&mut self, ids: &[Id]) -> Result<()> {
        let top = self.top()?;
        match &mut self.nodes[top] {
            Node::Object { entries, .. } if ids.len().is_multiple_of(2) => entries.extend(ids),
            _ => return Err(malformed()),
        }
        Ok(())
    }

    fn build(&mut self) -> Result<()> {
        let (new_state, top) = (self.pop()?, self.top()?);
        let Node::Object { state, .. } = &mut self.nodes[top] else { return Err(malformed()) };
        *state = Some(new_state);
        Ok(())
    }

    fn call(&mut self, callable: Id, arguments: Id) -> Result<Node> {
        let value = |id| Value { nodes: &self.nodes, id };
        if value(callable).global() != Some(("_codecs", "encode")) {
            return Ok(Node::Object { call: Some((callable, arguments)), state: None, entries: Vec::new() });
        }
        // Protocol 2 has no bytes type, and writes them as Latin-1 text to be encoded.
        let text = value(arguments).item(0).and_then(Value::storage).ok_or_else(malformed)?;
        self.decode_budget = self.decode_budget.checked_sub(text.len()).ok_or_else(malformed)?;
        let text = String::from_utf8(text.to_vec()?).map_err(|_| malformed())?;
        let bytes = text.chars().map(u8::try_from).collect::<Result<Rc<[u8]>, _>>().map_err(|_| malformed())?;
        Ok(if bytes.len() > MAX_NAME_BYTES { Node::Data(bytes.into()) } else { Node::Bytes(bytes) })
    }
}

/// Decodes little-endian two's complement.
fn integer(bytes: &Node) -> Node {
    match bytes {
        Node::Bytes(bytes) if bytes.len() <= 8 => {
            let sign = -i64::from(bytes.last().is_some_and(|&byte| byte >= 0x80));
            Node::Int(bytes.iter().rfold(sign, |value, &byte| value << 8 | i64::from(byte)))
        }
        _ => Node::Opaque,
    }
}

fn ends_early() -> Error {
    damaged("its pickle ends early")
}

fn malformed() -> Error {
    damaged("its pickle is malformed")
}
