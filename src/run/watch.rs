//! Waiting for a training folder's next whole checkpoint.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::error::{Error, Result, Setting};
use crate::interrupt::Interrupt;
use crate::io::import;

/// A checkpoint is opened only once it has not changed between two looks this far apart.
const INTERVAL: Duration = Duration::from_secs(1);

/// The size and time of each of a checkpoint's files.
type Stamp = Vec<(u64, Option<SystemTime>)>;

pub(crate) struct Watcher {
    folder: PathBuf,
    /// As they were when they were scored, refused or passed over.
    seen: HashMap<PathBuf, Stamp>,
    /// Of the last checkpoint that was whole. One with fewer is still being saved.
    n_files: usize,
}

impl Watcher {
    /// Of the checkpoints that are there already, only the latest counts as new.
    pub fn new(folder: &Path) -> Result<Self> {
        if folder.is_file() {
            let error = Error::usage("only a folder can be watched", "give `model` the training folder");
            return Err(error.about([Setting::Model]).in_file(folder));
        }
        let mut watcher = Self { folder: folder.to_owned(), seen: HashMap::new(), n_files: 0 };
        watcher.seen = watcher.look().into_iter().rev().skip(1).collect();
        Ok(watcher)
    }

    /// The unseen ones, by step. The folder need not exist yet.
    fn look(&self) -> Vec<(PathBuf, Stamp)> {
        let stamped = import::checkpoints_in(&self.folder).into_iter().map(|files| {
            let stamp =
                files.iter().filter_map(|file| file.metadata().ok()).map(|file| (file.len(), file.modified().ok()));
            (files[0].clone(), stamp.collect())
        });
        stamped.filter(|(path, stamp)| self.seen.get(path) != Some(stamp)).collect()
    }

    /// `None` if there has been none for `patience`.
    pub fn next(&mut self, patience: Option<Duration>, interrupt: &Interrupt) -> Result<Option<PathBuf>> {
        let (started, mut before) = (Instant::now(), self.look());
        while !before.is_empty() || patience.is_none_or(|patience| started.elapsed() < patience) {
            std::thread::sleep(INTERVAL);
            interrupt.check()?;
            let now = self.look();
            for (path, stamp) in now.iter().filter(|entry| before.contains(entry)) {
                self.seen.insert(path.clone(), stamp.clone());
                match import::load(path) {
                    Ok(_) if stamp.len() < self.n_files => log::info!("waiting for the rest of {}", path.display()),
                    Ok(_) => {
                        self.n_files = stamp.len();
                        return Ok(Some(path.clone()));
                    }
                    Err(error) => log::warn!("not scored unless it changes: {}", error.without_remedy()),
                }
            }
            before = self.look();
        }
        Ok(None)
    }
}
