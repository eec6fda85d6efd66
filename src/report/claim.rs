//! A run's sole use of its folder, and the removal of what an earlier run left there.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{POINTS, REPORT_FILES};
use super::lock::FolderLock;
use super::{Destination, JOURNAL, REPORT, ViewReport};
use crate::error::{Error, Result};
use crate::io::atomic_file;

/// No other run can write to the destination's folder while this lives.
pub(crate) struct Claim<'a> {
    pub destination: &'a Destination,
    inputs: HashSet<PathBuf>,
    _lock: FolderLock,
}

/// As much of a view as its files' names depend on.
#[derive(Serialize, Deserialize)]
pub(crate) struct ViewName {
    pub name: String,
    pub index: usize,
}

/// What a report, or a journal's first line, says about the files of its run.
#[derive(Default, Deserialize)]
#[serde(default)]
struct EarlierRun {
    files: Vec<String>,
    views: Vec<ViewName>,
    planned: Vec<ViewName>,
    fps: Option<f64>,
}

impl<'a> Claim<'a> {
    /// Fails before any work if a folder holds one of `inputs`, is in use, cannot be written or is on a full disk.
    pub fn new<'p>(destination: &'a Destination, inputs: impl IntoIterator<Item = &'p Path>) -> Result<Self> {
        let inputs: HashSet<PathBuf> = inputs.into_iter().flat_map(Path::canonicalize).collect();
        let folders = destination.folders();
        let of_views = folders.iter().filter(|folder| **folder != destination.folder);
        let own: HashSet<PathBuf> = of_views.flat_map(|folder| folder.canonicalize()).collect();
        if let Some(input) = inputs.iter().filter(|input| input.parent().is_some_and(|it| own.contains(it))).min() {
            return Err(Error::would_overwrite(input, "an output would be written over it, or beside it"));
        }
        let lock = FolderLock::take(&destination.folder)?;
        folders.iter().for_each(|folder| atomic_file::remove_temporary_files(folder));
        destination.prepare()?;
        Ok(Self { destination, inputs, _lock: lock })
    }

    /// Removes an earlier run's results, for a run that keeps no journal.
    pub fn clear(&self) {
        self.remove_earlier_views(&[]);
        self.remove_reports();
        _ = fs::remove_file(self.destination.folder.join(JOURNAL));
    }

    /// An earlier run's reports would be mistaken for this run's if it were killed.
    pub(super) fn remove_reports(&self) {
        REPORT_FILES.iter().for_each(|name| _ = fs::remove_file(self.destination.folder.join(name)));
    }

    /// Removes the files that the earlier run lists, except this run's inputs and the files of the `kept` views.
    pub(super) fn remove_earlier_views(&self, kept: &[ViewReport]) {
        let (destination, folder) = (self.destination, &self.destination.folder);
        let kept: HashSet<PathBuf> = kept.iter().flat_map(|view| destination.paths_of(view)).collect();
        let is_needed =
            |path: &Path| kept.contains(path) || path.canonicalize().is_ok_and(|it| self.inputs.contains(&it));
        let remove = |path: PathBuf| _ = (!is_needed(&path)).then(|| fs::remove_file(&path));
        let (possible, in_use) = (Destination::possible_files(), destination.folders());
        for EarlierRun { files, views, planned, fps } in
            [JOURNAL, REPORT].map(|name| EarlierRun::read(&folder.join(name)))
        {
            // Paths are made from our own patterns and from plain names, so that a report cannot choose them.
            for pattern in files.iter().filter(|pattern| possible.contains(*pattern)) {
                let views = views.iter().chain(&planned).filter(|view| !view.name.contains(leads_elsewhere));
                views.for_each(|view| remove(destination.path_of(pattern, &view.name, view.index)));
                let Some((output, _)) = pattern.split_once('/') else { continue };
                let videos = ["gif", "mp4"].map(|end| format!("{output}.{end}")).into_iter().filter(|_| fps.is_some());
                videos.chain((output == "points").then(|| POINTS.into())).for_each(|name| remove(folder.join(name)));
                if !in_use.contains(&folder.join(output)) {
                    _ = fs::remove_dir(folder.join(output));
                }
            }
        }
    }
}

/// Whether this character, in a view's name, could make a path lead out of its folder.
pub(super) fn leads_elsewhere(character: char) -> bool {
    std::path::is_separator(character) || (cfg!(windows) && character == ':')
}

impl EarlierRun {
    /// A file that is absent or damaged lists nothing.
    fn read(path: &Path) -> Self {
        let Ok(file) = File::open(path) else { return Self::default() };
        let mut stream = serde_json::Deserializer::from_reader(BufReader::new(file));
        let mut run = Self::deserialize(&mut stream).unwrap_or_default();
        run.views.extend(stream.into_iter().map_while(Result::ok));
        run
    }
}
