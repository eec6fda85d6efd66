//! A list that is kept in a temporary file. The file has no name, so it is gone when the process ends, however it ends.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::Pod;

use super::Job;
use crate::error::{Error, Result};

/// Most stages take this many items at a time.
pub(super) const CHUNK: u64 = 1 << 16;

pub(super) struct Spool<T> {
    file: File,
    folder: PathBuf,
    len: u64,
    item: PhantomData<T>,
}

impl<T: Pod> Spool<T> {
    pub fn new(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).map_err(|error| Error::write(folder, &error))?;
        Ok(Self { file, folder: folder.to_owned(), len: 0, item: PhantomData })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, items: &[T]) -> Result<()> {
        self.len += items.len() as u64;
        let written = self.file.seek(SeekFrom::End(0)).and_then(|_| self.file.write_all(bytemuck::cast_slice(items)));
        written.map_err(|error| Error::write(&self.folder, &error))
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<T>> {
        let (mut file, mut items) = (&self.file, bytemuck::zeroed_vec((range.end - range.start) as usize));
        let start = SeekFrom::Start(range.start * size_of::<T>() as u64);
        let read = file.seek(start).and_then(|_| file.read_exact(bytemuck::cast_slice_mut(&mut items)));
        read.map(|()| items).map_err(|error| Error::read(&self.folder, &error))
    }

    pub fn for_each_chunk(
        &self,
        (job, stage): (&Job<'_>, &'static str),
        size: u64,
        mut visit: impl FnMut(&mut [T]) -> Result<()>,
    ) -> Result<()> {
        (0..self.len).step_by(size as usize).try_for_each(|first| {
            job.reach(stage, first, self.len)?;
            visit(&mut self.read(first..self.len.min(first + size))?)
        })
    }
}
