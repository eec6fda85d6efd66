//! Python pickles of protocols 2 to 5, read as data. A call is recorded, never made.
//!
//! Objects live in one flat list and refer to each other by index, so sharing, cycles and deep
//! nesting cost neither memory nor stack.

use std::collections::HashMap;
use std::io::ErrorKind::{InvalidData, UnexpectedEof, Unsupported};
use std::io::{self, BufRead, Read};
use std::rc::Rc;

use byteorder::{BE, ByteOrder, LE, ReadBytesExt};
use serde_json::Value as Json;

use super::storage::skip;
use super::{MAX_AXES, MAX_BYTES, Storage, Stream};
use crate::error::Result;
use crate::io::import::errors::{damaged, past_limit, unsupported};

/// This bounds the stack, the memo and the objects. A checkpoint takes about 30 for each tensor.
const MAX_OPCODES: usize = 1 << 20;
/// Longer strings are data, not names.
const MAX_NAME_BYTES: usize = 256;

type Id = usize;

enum Node {
    /// `None`, a switch or a number.
    Plain(Json),
    /// An integer too large to mean anything here.
    Opaque,
    /// Text is bytes too, because Python 2 did not tell them apart.
    Bytes(Rc<[u8]>),
    /// Bytes that are too many for a name, and are left in the file.
    Data(Storage),
    /// A tuple, list or set.
    Sequence(Vec<Id>),
    /// A module and a name in it.
    Global(Id, Id),
    /// A dictionary, or what a callable would return for its arguments. Entries alternate key and value.
    Object { call: Option<(Id, Id)>, state: Option<Id>, entries: Vec<Id> },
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
        let decode_budget = input.get_ref().storage.len().min(MAX_BYTES);
        let (nodes, stack, marks, memo) = Default::default();
        let mut machine = Unpickler { input, nodes, stack, marks, memo, decode_budget };
        for _ in 0..MAX_OPCODES {
            let opcode = machine.input.read_u8().map_err(|_| damaged("its pickle ends early"))?;
            if let (b'.', Some(&root)) = (opcode, machine.stack.last()) {
                return Ok(Self { root, nodes: machine.nodes });
            }
            machine.step(opcode).map_err(|error| match error.kind() {
                UnexpectedEof => damaged("its pickle ends early"),
                Unsupported => unsupported(format!("its pickle has opcode {opcode:#04x}, which no checkpoint uses")),
                _ => damaged("its pickle is malformed"),
            })?;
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
        let Node::Plain(value) = self.node() else { return None };
        value.as_u64().or(value.as_bool().map(u64::from))?.try_into().ok()
    }

    /// Gives `None`, a switch, a number or a short text as a plain value.
    pub fn plain(self) -> Option<Json> {
        if let Node::Plain(value) = self.node() { Some(value.clone()) } else { self.name().map(Json::from) }
    }

    /// Reads a shape or strides.
    pub fn sizes(self) -> Option<Vec<usize>> {
        self.items().filter(|items| items.len() <= MAX_AXES)?.map(Self::size).collect()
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
    memo: HashMap<u64, Id>,
    /// The number of bytes of text that may still be decoded, so that decoding one string often cannot fill memory.
    decode_budget: u64,
}

impl Unpickler<'_> {
    /// Comments give the opcodes' names in Python's `pickletools`.
    fn step(&mut self, opcode: u8) -> io::Result<()> {
        match opcode {
            0x80 => _ = self.uint(1)?,                 // PROTO
            0x95 => _ = self.uint(8)?,                 // FRAME
            b'0' => _ = self.pop(1)?,                  // POP
            b'1' => _ = self.pop_mark()?,              // POP_MARK
            b'(' => self.marks.push(self.stack.len()), // MARK
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let key = if opcode == 0x94 {
                    self.memo.len() as u64
                } else {
                    self.uint(if opcode == b'q' { 1 } else { 4 })?
                };
                self.memo.insert(key, *self.stack.last().ok_or(InvalidData)?);
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let key = self.uint(if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).ok_or(InvalidData)?);
            }
            // APPEND, APPENDS, ADDITEMS
            b'a' | b'e' | 0x90 => {
                let ids = if opcode == b'a' { self.pop(1)? } else { self.pop_mark()? };
                // Otherwise it is a subclass of list, such as a deque of recent losses.
                if let Node::Sequence(items) = self.top()? {
                    items.extend(ids);
                }
            }
            // SETITEM, SETITEMS
            b's' | b'u' => {
                let ids = if opcode == b's' { self.pop(2)? } else { self.pop_mark()? };
                let (Node::Object { entries, .. }, 0) = (self.top()?, ids.len() % 2) else {
                    return Err(InvalidData.into());
                };
                entries.extend(ids);
            }
            // BUILD
            b'b' => {
                let id = self.pop(1)?[0];
                let Node::Object { state, .. } = self.top()? else { return Err(InvalidData.into()) };
                *state = Some(id);
            }
            _ => {
                let node = self.make(opcode)?;
                self.stack.push(self.nodes.len());
                self.nodes.push(node);
            }
        }
        Ok(())
    }

    /// Runs an opcode that makes a new object.
    fn make(&mut self, opcode: u8) -> io::Result<Node> {
        Ok(match opcode {
            b'N' => Node::Plain(Json::Null),                                       // NONE
            b'G' => float(self.input.read_f64::<BE>()?),                           // BINFLOAT
            0x88 | 0x89 => Node::Plain((opcode == 0x88).into()),                   // NEWTRUE, NEWFALSE
            b'K' => Node::Plain(self.uint(1)?.into()),                             // BININT1
            b'M' => Node::Plain(self.uint(2)?.into()),                             // BININT2
            b'J' => Node::Plain(self.input.read_i32::<LE>()?.into()),              // BININT
            0x8a => integer(&self.counted(1)?),                                    // LONG1
            0x8b => integer(&self.counted(4)?),                                    // LONG4
            b'U' | b'C' | 0x8c => self.counted(1)?,                                // SHORT_BIN{STRING,BYTES,UNICODE}
            b'T' | b'B' | b'X' => self.counted(4)?,                                // BIN{STRING,BYTES,UNICODE}
            0x8d | 0x8e | 0x96 => self.counted(8)?,                                // BINUNICODE8, BINBYTES8, BYTEARRAY8
            b')' | b']' | 0x8f => Node::Sequence(Vec::new()),                      // EMPTY_{TUPLE,LIST,SET}
            0x85..=0x87 => Node::Sequence(self.pop((opcode - 0x84).into())?),      // TUPLE1, TUPLE2, TUPLE3
            b't' | b'l' | 0x91 => Node::Sequence(self.pop_mark()?),                // TUPLE, LIST, FROZENSET
            b'}' => Node::Object { call: None, state: None, entries: Vec::new() }, // EMPTY_DICT
            b'c' => Node::Global(self.line()?, self.line()?),                      // GLOBAL
            0x93 => self.pop(2).map(|ids| Node::Global(ids[0], ids[1]))?,          // STACK_GLOBAL
            b'R' | 0x81 => self.pop(2).and_then(|ids| self.call(ids[0], ids[1]))?, // REDUCE, NEWOBJ
            0x92 => self.pop(3).and_then(|ids| self.call(ids[0], ids[1]))?,        // NEWOBJ_EX
            b'Q' => Node::Persistent(self.pop(1)?[0]),                             // BINPERSID
            _ => return Err(Unsupported.into()),
        })
    }

    fn uint(&mut self, width: usize) -> io::Result<u64> {
        self.input.read_uint::<LE>(width)
    }

    /// Takes bytes that follow their count.
    fn counted(&mut self, width: usize) -> io::Result<Node> {
        let length = self.uint(width)?;
        if length > MAX_NAME_BYTES as u64 {
            return skip(self.input, length).map(Node::Data);
        }
        let bytes = &mut [0; MAX_NAME_BYTES][..length as usize];
        self.input.read_exact(bytes).map(|()| Node::Bytes((*bytes).into()))
    }

    fn line(&mut self) -> io::Result<Id> {
        let mut line = Vec::new();
        self.input.take(MAX_NAME_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
        self.nodes.push(Node::Bytes(line.strip_suffix(b"\n").ok_or(InvalidData)?.into()));
        Ok(self.nodes.len() - 1)
    }

    fn top(&mut self) -> io::Result<&mut Node> {
        Ok(&mut self.nodes[*self.stack.last().ok_or(InvalidData)?])
    }

    fn pop(&mut self, n: usize) -> io::Result<Vec<Id>> {
        let start = self.stack.len().checked_sub(n).ok_or(InvalidData)?;
        Ok(self.stack.split_off(start))
    }

    fn pop_mark(&mut self) -> io::Result<Vec<Id>> {
        let start = self.marks.pop().filter(|&start| start <= self.stack.len()).ok_or(InvalidData)?;
        Ok(self.stack.split_off(start))
    }

    fn call(&mut self, callable: Id, arguments: Id) -> io::Result<Node> {
        let value = |id| Value { nodes: &self.nodes, id };
        if value(callable).global() != Some(("_codecs", "encode")) {
            return Ok(Node::Object { call: Some((callable, arguments)), state: None, entries: Vec::new() });
        }
        // Protocol 2 has no bytes type, and writes them as Latin-1 text to be encoded.
        let text = value(arguments).item(0).and_then(Value::storage).ok_or(InvalidData)?;
        self.decode_budget = self.decode_budget.checked_sub(text.len()).ok_or(InvalidData)?;
        let text = String::from_utf8(text.to_vec()?).map_err(|_| InvalidData)?;
        let bytes = text.chars().map(u8::try_from).collect::<Result<Rc<[u8]>, _>>().map_err(|_| InvalidData)?;
        Ok(if bytes.len() > MAX_NAME_BYTES { Node::Data(bytes.into()) } else { Node::Bytes(bytes) })
    }
}

/// JSON would turn a number that is not finite into its null, so that becomes text.
fn float(value: f64) -> Node {
    Node::Plain(if value.is_finite() { value.into() } else { value.to_string().into() })
}

/// Decodes little-endian two's complement.
fn integer(bytes: &Node) -> Node {
    match bytes {
        Node::Bytes(bytes) if bytes.is_empty() => Node::Plain(0.into()),
        Node::Bytes(bytes) if bytes.len() <= 8 => Node::Plain(LE::read_int(bytes, bytes.len()).into()),
        _ => Node::Opaque,
    }
}
