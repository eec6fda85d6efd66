//! Bytes that stay in their file until they are used, so that an optimiser's state costs neither memory nor time.
//!
//! The file is read and not mapped, because a training run that overwrites a mapped file would end this process.

use std::cell::LazyCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use bytemuck::Pod;

use crate::error::{Error, Result};
use crate::io::file;
use crate::io::import::errors::{check_limit, damaged};

/// The most that is unpacked from a checkpoint, or read from it in one piece. The file itself may have any size.
pub(crate) const MAX_BYTES: u64 = 1 << 30;

/// A range of bytes. A clone shares them.
#[derive(Clone)]
pub(crate) struct Storage {
    origin: Rc<Origin>,
    range: Range<u64>,
}

type Opener = Box<dyn FnOnce() -> Result<Storage>>;

enum Origin {
    Memory(Rc<[u8]>),
    File(File),
    Deferred(LazyCell<Result<Storage>, Opener>),
}

impl Storage {
    pub fn open(path: &Path) -> Result<Self> {
        let file = file::open(file::regular(path)?)?.into_inner();
        let length = file.metadata().map_err(|error| Error::read(path, &error))?.len();
        Ok(Self { origin: Origin::File(file).into(), range: 0..length })
    }

    /// Stands for `length` bytes that `open` checks or unpacks when the first of them is read.
    pub fn deferred(length: u64, open: impl FnOnce() -> Result<Self> + 'static) -> Self {
        Self { origin: Origin::Deferred(LazyCell::new(Box::new(open))).into(), range: 0..length }
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Returns `None` if the bytes would reach past the end.
    pub fn slice(&self, start: u64, length: u64) -> Option<Self> {
        let end = start.checked_add(length).filter(|&end| end <= self.len())?;
        Some(Self { origin: self.origin.clone(), range: self.range.start + start..self.range.start + end })
    }

    /// Reads all the bytes, as values that lie in the file as they do in memory.
    pub fn to_vec<T: Pod>(&self) -> Result<Vec<T>> {
        check_limit(self.len(), MAX_BYTES, "bytes that are read at once")?;
        // A false length must be refused before its memory is allocated.
        self.fill(0, &mut [])?;
        let mut values = bytemuck::zeroed_vec(self.len() as usize / size_of::<T>());
        self.fill(0, bytemuck::cast_slice_mut(&mut values)).map(|()| values)
    }

    pub fn stream(&self) -> Stream {
        Stream::with_capacity(1 << 16, Reader { storage: self.clone(), position: 0 })
    }

    fn fill(&self, start: u64, buffer: &mut [u8]) -> Result<()> {
        let start = self.range.start + start;
        match &*self.origin {
            Origin::Memory(bytes) => {
                bytes.get(start as usize..).unwrap_or_default().read_exact(buffer).map_err(damaged)
            }
            Origin::File(file) => {
                let mut file: &File = file;
                file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(buffer)).map_err(damaged)
            }
            Origin::Deferred(opened) => opened.as_ref().map_err(Error::clone)?.fill(start, buffer),
        }
    }
}

impl<T: Into<Rc<[u8]>>> From<T> for Storage {
    fn from(bytes: T) -> Self {
        let bytes = bytes.into();
        Self { range: 0..bytes.len() as u64, origin: Origin::Memory(bytes).into() }
    }
}

/// Goes through a storage from its start. Small fields are read through its buffer, and large ones are [`skip`]ped.
pub(crate) type Stream = io::BufReader<Reader>;

/// Returns the next bytes without reading them.
pub(crate) fn skip(stream: &mut Stream, length: u64) -> io::Result<Storage> {
    let position = stream.stream_position()?;
    let skipped = stream.get_ref().storage.slice(position, length).ok_or(io::ErrorKind::UnexpectedEof)?;
    stream.seek_relative(length as i64).map(|()| skipped)
}

pub(crate) struct Reader {
    pub storage: Storage,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let n = self.storage.len().saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if n > 0 {
            let failed = |error: Error| io::Error::other(error.without_remedy());
            self.storage.fill(self.position, &mut buffer[..n]).map_err(failed)?;
        }
        self.position += n as u64;
        Ok(n)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.storage.len().checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
