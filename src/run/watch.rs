//! Waits for a training folder's next complete checkpoint.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::error::{Error, Result, Setting};
use crate::interrupt::Interrupt;
use crate::io::import;
use crate::model::NotFinite;

/// A checkpoint is opened only once it is unchanged between two scans this far apart.
const INTERVAL: Duration = Duration::from_secs(1);

/// The size and modification time of each of a checkpoint's files.
type Stamp = Vec<(u64, Option<SystemTime>)>;

pub(crate) struct Watcher {
    folder: PathBuf,
    /// The checkpoints' stamps at the time when they were scored, refused or skipped.
    seen: HashMap<PathBuf, Stamp>,
    /// The number of files in the last complete checkpoint. One with fewer is still being saved.
    n_files: usize,
    /// Why the latest checkpoint could not be read, if it could not.
    pub unreadable: Option<Error>,
    /// Whether to stop at weights that are not finite. No later step of that training can be scored either.
    stops_if_diverged: bool,
}

impl Watcher {
    /// Only the latest of the checkpoints that already exist will be scored.
    pub fn new(folder: &Path, stops_if_diverged: bool) -> Result<Self> {
        let folder = import::run_or_file(folder);
        if folder.is_file() {
            let error = Error::usage("only a folder can be watched", "give `model` the training folder");
            return Err(error.about([Setting::Model]).in_file(folder));
        }
        let mut watcher =
            Self { folder: folder.to_owned(), seen: HashMap::new(), n_files: 0, unreadable: None, stops_if_diverged };
        watcher.seen = watcher.scan().into_iter().rev().skip(1).collect();
        Ok(watcher)
    }

    /// Lists the new or changed checkpoints in order of step. The folder need not exist yet.
    fn scan(&self) -> Vec<(PathBuf, Stamp)> {
        let checkpoints = import::checkpoints_in(&self.folder).into_iter();
        let stamped =
            checkpoints.map(|files| (files[0].clone(), files.iter().filter_map(|it| size_and_time(it)).collect()));
        stamped.filter(|(path, stamp)| self.seen.get(path) != Some(stamp)).collect()
    }

    /// Returns `None` if no checkpoint appears within `timeout`.
    pub fn next(&mut self, timeout: Option<Duration>, interrupt: &Interrupt) -> Result<Option<PathBuf>> {
        let (started, mut before) = (Instant::now(), self.scan());
        while !before.is_empty() || timeout.is_none_or(|timeout| started.elapsed() < timeout) {
            std::thread::sleep(INTERVAL);
            interrupt.check()?;
            let now = self.scan();
            for (path, stamp) in now.iter().filter(|entry| before.contains(entry)) {
                self.seen.insert(path.clone(), stamp.clone());
                match import::load(path) {
                    Ok(_) if stamp.len() < self.n_files => log::info!("waiting for the rest of {}", path.display()),
                    Ok(_) => {
                        (self.n_files, self.unreadable) = (stamp.len(), None);
                        return Ok(Some(path.clone()));
                    }
                    Err(error) if self.stops_if_diverged && error.is_caused_by::<NotFinite>() => return Err(error),
                    Err(error) => {
                        log::warn!("not scored unless it changes: {}", error.without_remedy());
                        self.unreadable = Some(error).filter(|_| path.exists());
                    }
                }
            }
            before = self.scan();
        }
        Ok(None)
    }
}

/// An Orbax folder counts as one file, with the size of all that it holds and the time of the latest.
fn size_and_time(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    let files =
        walkdir::WalkDir::new(path).follow_links(true).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.map(|file| (file.len(), file.modified().ok())).reduce(|a, b| (a.0 + b.0, a.1.max(b.1)))
}
