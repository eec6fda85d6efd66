//! Where the training photographs' bytes are kept: in memory, or in a mapped file if they would take too much of it.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use crate::error::{Error, ErrorKind, Result, Setting};
use crate::memory::{Bytes, host_free_bytes};

/// The photographs stay in memory only if it has room for this many times their size.
const HEADROOM: usize = 4;
/// The model, its checkpoint and a few decoded photographs need about this much beside them.
const OTHER_BYTES: usize = 1 << 30;
/// Photographs this small are not worth a file, however little memory there is.
const SMALL_BYTES: usize = 16 << 20;

pub(super) type StoredBytes = Box<dyn Deref<Target = [u8]> + Send + Sync>;

pub(crate) enum Store {
    Memory(Vec<u8>),
    /// The file has no name, so it goes away however the process ends. The path is its folder.
    File(File, PathBuf),
}

impl Store {
    /// A file is put on the disk of `out`, because the system's temporary folder is often in memory.
    pub fn for_bytes(n_bytes: usize, out: &Path) -> Result<Self> {
        let wanted = n_bytes.saturating_mul(HEADROOM).saturating_add(OTHER_BYTES);
        let has_room = || host_free_bytes().is_none_or(|free| wanted as u64 <= free);
        let mut bytes = Vec::new();
        if (n_bytes <= SMALL_BYTES || has_room()) && bytes.try_reserve_exact(n_bytes).is_ok() {
            return Ok(Self::Memory(bytes));
        }
        let folder = out.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("."));
        let size = Bytes(n_bytes as u64);
        log::info!("the photographs take {size}, so they are kept in a temporary file in {}", folder.display());
        Self::in_folder(folder)
    }

    pub(super) fn in_folder(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).map_err(|error| failure(folder, &error))?;
        Ok(Self::File(file, folder.to_owned()))
    }

    /// The file is not written through its mapping, where a full disk would be a signal and not an error.
    pub(super) fn append(&mut self, more: &[u8]) -> Result<()> {
        match self {
            Self::Memory(bytes) => bytes.extend_from_slice(more),
            Self::File(file, folder) => file.write_all(more).map_err(|error| failure(folder, &error))?,
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<StoredBytes> {
        let (file, folder) = match self {
            Self::Memory(bytes) => return Ok(Box::new(bytes)),
            Self::File(file, folder) => (file, folder),
        };
        #[allow(unsafe_code)]
        // SAFETY: no other process can open a file without a name, and this one closes it here, so it cannot change.
        let map = unsafe { Mmap::map(&file) }.map_err(|error| failure(&folder, &error))?;
        // Rays are drawn at random, so reading ahead would only push useful pages out.
        #[cfg(unix)]
        let _ = map.advise(memmap2::Advice::Random);
        Ok(Box::new(map))
    }
}

fn failure(folder: &Path, error: &io::Error) -> Error {
    let cause = format!("the photographs do not fit in memory, and cannot be kept in a file here: {error}");
    let remedy = "give an `out` on a disk with more room, or a larger `downscale`";
    Error::new(ErrorKind::Io, cause, remedy).about([Setting::Out, Setting::Downscale]).in_file(folder)
}
