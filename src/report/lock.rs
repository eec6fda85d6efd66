//! The lock that keeps two runs out of one folder. The operating system frees it when its process ends.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, Setting};

const NAME: &str = ".raybatch.lock";

pub(super) struct FolderLock {
    path: PathBuf,
    file: File,
}

impl FolderLock {
    pub fn take(folder: &Path) -> Result<Self> {
        let (path, failed) = (folder.join(NAME), |error| Error::write(folder, &error));
        fs::create_dir_all(folder).map_err(failed)?;
        if path.exists() && !path.is_file() {
            return Err(super::recognise::not_ours(&path));
        }
        loop {
            let file = File::options().create(true).truncate(false).write(true).open(&path).map_err(failed)?;
            match file.try_lock() {
                Ok(()) if file.metadata().map_err(failed)?.len() == 0 => {}
                // Its last owner removed the file after we had opened it, so it no longer guards the folder.
                Ok(()) if path.metadata().is_ok_and(|named| named.len() > 0) => file.set_len(0).map_err(failed)?,
                Ok(()) => continue,
                Err(TryLockError::WouldBlock) => {
                    let remedy = "wait for it to end, or give each run or shard an `out` of its own";
                    let error = Error::usage("another run is writing to it", remedy).about([Setting::Out]);
                    return Err(error.in_file(folder));
                }
                Err(TryLockError::Error(error)) => {
                    log::warn!("{} cannot be locked, so no other run may write to it: {error}", folder.display());
                }
            }
            return Ok(Self { path, file });
        }
    }
}

impl Drop for FolderLock {
    /// The byte tells a run that has already opened the file that it must open a new one.
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path).and_then(|()| self.file.write_all(b"x"));
    }
}
