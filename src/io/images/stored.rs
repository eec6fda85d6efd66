//! A float image that is kept in memory if that is planned for, and otherwise in a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{Raster, Rows};
use crate::error::{Error, Result};
use crate::sync::lock;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Storage<'a> {
    Memory,
    /// The files have no name, so they are gone when the process ends, however it ends.
    Folder(&'a Path),
}

/// Each pixel must be written before it is read.
#[derive(Debug)]
pub(crate) enum StoredImage {
    InMemory(Raster),
    OnDisk { size: [u32; 2], channels: usize, file: Mutex<File>, folder: PathBuf },
}

impl StoredImage {
    pub fn new(size: [u32; 2], channels: usize, storage: Storage<'_>) -> Result<Self> {
        let Storage::Folder(folder) = storage else {
            return Raster::try_zeros(size[0], size[1], channels).map(Self::InMemory);
        };
        let file = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        let file = file.map_err(|error| Error::write(folder, &error))?;
        Ok(Self::OnDisk { size, channels, file: file.into(), folder: folder.to_owned() })
    }

    /// Overwrites the pixels from (`x`, `y`) onwards, which may run on into the rows below.
    pub fn write(&mut self, x: u32, y: u32, values: &[f32]) -> Result<()> {
        let start = self.position(x, y);
        match self {
            Self::InMemory(raster) => raster.set_row(x, y, values),
            Self::OnDisk { file, folder, .. } => at(file, start, |file| file.write_all(bytemuck::cast_slice(values)))
                .map_err(|error| Error::write(folder, &error))?,
        }
        Ok(())
    }

    pub fn in_memory(&mut self) -> Option<&mut Raster> {
        match self {
            Self::InMemory(raster) => Some(raster),
            Self::OnDisk { .. } => None,
        }
    }

    pub fn into_raster(self) -> Result<Raster> {
        match self {
            Self::InMemory(raster) => Ok(raster),
            on_disk => on_disk.to_raster(),
        }
    }

    fn position(&self, x: u32, y: u32) -> u64 {
        (u64::from(y) * u64::from(self.size()[0]) + u64::from(x)) * (self.channels() * size_of::<f32>()) as u64
    }
}

fn at(file: &Mutex<File>, position: u64, transfer: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let mut file = lock(file);
    file.seek(SeekFrom::Start(position))?;
    transfer(&mut file)
}

impl Rows for StoredImage {
    fn size(&self) -> [u32; 2] {
        match self {
            Self::InMemory(raster) => raster.size(),
            Self::OnDisk { size, .. } => *size,
        }
    }

    fn channels(&self) -> usize {
        match self {
            Self::InMemory(raster) => raster.channels,
            Self::OnDisk { channels, .. } => *channels,
        }
    }

    fn read(&self, x: u32, y: u32, out: &mut [f32]) -> Result<()> {
        match self {
            Self::InMemory(raster) => raster.read(x, y, out),
            Self::OnDisk { file, folder, .. } => {
                at(file, self.position(x, y), |file| file.read_exact(bytemuck::cast_slice_mut(out)))
                    .map_err(|error| Error::read(folder, &error))
            }
        }
    }
}
