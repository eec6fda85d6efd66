//! The lock on a run's output folder. Every file of a run is written through it, so that raybatch replaces or removes
//! only what it can show that it wrote.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::curves::CURVES;
use super::files::REPORT_FILES;
use super::lock::FolderLock;
use super::manifest::{Manifest, hash_of};
use super::recognise::{self, EarlierRun};
use super::{Destination, JOURNAL, MODEL, REPORT, TRAINING_STATE, VALIDATION};
use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::sync::lock;

/// No other run can write to the folder while this lives.
pub(crate) struct OutputLock {
    pub folder: PathBuf,
    /// The fields are dropped in this order: the manifest is saved under the lock, and the lock's file is in the folder.
    state: Mutex<State>,
    _lock: FolderLock,
    new_folders: NewFolders,
}

struct State {
    manifest: Manifest,
    /// An earlier run's files. They stay until this run has its first file to put in their place.
    earlier: BTreeSet<PathBuf>,
    /// The folders that this run writes to.
    in_use: BTreeSet<PathBuf>,
}

/// The folders that a run has made. Those that are still empty at its end are removed.
#[derive(Default)]
struct NewFolders(Mutex<BTreeSet<PathBuf>>);

impl NewFolders {
    fn note(&self, folder: &Path) {
        lock(&self.0).extend(folder.ancestors().take_while(|it| !it.exists()).map(Path::to_owned));
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        lock(&self.0).iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
    }
}

impl OutputLock {
    /// Fails if another run is writing to the folder.
    pub fn take(folder: &Path) -> Result<Self> {
        let new_folders = NewFolders::default();
        new_folders.note(folder);
        let _lock = FolderLock::take(folder)?;
        let state = State { manifest: Manifest::read(folder)?, earlier: BTreeSet::new(), in_use: BTreeSet::new() };
        Ok(Self { folder: folder.to_owned(), state: state.into(), _lock, new_folders })
    }

    /// Whether the folder holds the scores of a finished run.
    pub fn holds_scores(folder: &Path) -> bool {
        EarlierRun::read(&folder.join(REPORT)).is_some_and(|run| run.mean.is_some())
    }

    /// Checks, before any work, that a run can write `files` and its reports, and lets it replace an earlier run's results.
    /// It fails if anything else is in the way, if `inputs` lie among the outputs, or if the disk is full.
    pub fn plan<'p>(
        &self,
        destination: &Destination,
        files: impl IntoIterator<Item = PathBuf>,
        inputs: impl IntoIterator<Item = &'p Path>,
    ) -> Result<()> {
        let inputs: HashSet<PathBuf> = inputs.into_iter().flat_map(Path::canonicalize).collect();
        let folders = destination.folders();
        let of_views = folders.iter().filter(|folder| **folder != destination.folder);
        let own: HashSet<PathBuf> = of_views.flat_map(|folder| folder.canonicalize()).collect();
        if let Some(input) = inputs.iter().filter(|input| input.parent().is_some_and(|it| own.contains(it))).min() {
            return Err(Error::would_overwrite(input, "an output would be written over it, or beside it"));
        }
        // Someone else's scores.csv would pass for this run's even if the run writes none.
        let reports = REPORT_FILES.into_iter().chain([JOURNAL]).map(|name| self.folder.join(name));
        self.reserve(reports.clone().chain(files))?;
        self.prepare(destination)?;

        let mut state = lock(&self.state);
        let is_result = |path: &PathBuf| !self.is_of_training(path) && !Destination::is_list(path);
        let is_input = |path: &PathBuf| path.canonicalize().is_ok_and(|path| inputs.contains(&path));
        state.earlier = state.manifest.paths().filter(is_result).chain(reports).filter(|it| !is_input(it)).collect();
        state.in_use = folders;
        Ok(())
    }

    /// Refuses the first of these paths at which there is something that raybatch did not write.
    pub fn reserve(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let state = lock(&self.state);
        paths.into_iter().try_for_each(|path| state.check(&path))
    }

    /// Makes the destination's folders, and finds out before the work whether they can be written.
    pub fn prepare(&self, destination: &Destination) -> Result<()> {
        for folder in destination.folders() {
            if folder.exists() && !folder.is_dir() {
                let error = Error::would_overwrite(&folder, "it is in the way of a folder");
                return Err(error.with_first_remedy("move it"));
            }
            self.new_folders.note(&folder);
            atomic_file::remove_temporary_files(&folder);
            atomic_file::try_writing_in(&folder)?;
        }
        Ok(())
    }

    /// Scoring a model into the folder that it was trained in leaves these files alone.
    fn is_of_training(&self, path: &Path) -> bool {
        [MODEL, CURVES, VALIDATION].iter().any(|name| path.starts_with(self.folder.join(name)))
    }

    /// An unfinished training has no report to name its validations' files. Without a manifest, they are taken to be these.
    pub fn adopt_validations(&self, files: &[PathBuf]) {
        if recognise::is_record(&self.folder.join(TRAINING_STATE)) {
            lock(&self.state).manifest.adopt(files.iter().cloned());
        }
    }

    /// Counts an earlier training's validations among the results that this run replaces.
    pub fn replace_validations(&self) {
        let State { manifest, earlier, .. } = &mut *lock(&self.state);
        earlier.extend(manifest.paths().filter(|path| path.starts_with(self.folder.join(VALIDATION))));
    }

    /// Keeps these files of the earlier run as this run's own.
    pub(super) fn keep(&self, paths: impl IntoIterator<Item = PathBuf>) {
        let mut state = lock(&self.state);
        paths.into_iter().for_each(|path| _ = state.earlier.remove(&path));
    }

    pub fn has_written(&self, path: &Path) -> bool {
        lock(&self.state).manifest.is_as_written(path)
    }

    pub fn write(&self, path: &Path, text: &str) -> Result<()> {
        self.put(path, |path| atomic_file::write(path, |file| file.write_all(text.as_bytes())))
    }

    /// Puts the file that `write` makes at `path`. `write` is given another path, so that it cannot replace anything.
    pub fn put(&self, path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let (target, failed) = (atomic_file::follow_links(path), |error| Error::write(path, &error));
        let (_, new) = atomic_file::beside(&target).map_err(failed)?.into_parts();
        write(&new).map_err(|error| error.map_file(|named| if *named == *new { path } else { named }.to_owned()))?;
        let hash = hash_of(&new).map_err(failed)?;
        self.remove_earlier()?;
        let mut state = lock(&self.state);
        // Something may have been put there since the run began.
        state.check(path)?;
        state.manifest.add(path, hash, || new.persist(&target).map_err(|error| failed(error.error)))
    }

    /// A manifest that was made from the folder's report must be on disk before that is replaced.
    pub fn save_manifest(&self) -> Result<()> {
        lock(&self.state).manifest.open().map(drop)
    }

    /// Removes the earlier run's results, so that the folder will match this run's report.
    pub(super) fn remove_earlier(&self) -> Result<()> {
        let mut state = lock(&self.state);
        // A link is the user's own. If this run has a file of its name, that is written through it.
        let is_ours = |path: &PathBuf| !path.is_symlink() && state.is_ours(path);
        let mut files = Vec::from_iter(state.earlier.iter().filter(|path| is_ours(path)).cloned());
        state.earlier.clear();
        if files.is_empty() {
            return Ok(());
        }
        state.manifest.open()?;
        let title = EarlierRun::read(&self.folder.join(REPORT)).map(|run| format!(" ({})", run.about.title()));
        let (n_files, title) = (files.len(), title.unwrap_or_default());
        log::info!("replacing {n_files} files of an earlier run{title} in {}", self.folder.display());
        // The report goes first, because it would pass for a whole run's if this one were killed.
        files.sort_by_key(|path| !path.ends_with(REPORT));
        for path in files {
            fs::remove_file(&path).map_err(|error| Error::write(&path, &error))?;
            let folders = path.ancestors().skip(1).take_while(|&it| it != self.folder && !state.in_use.contains(it));
            folders.for_each(|folder| _ = fs::remove_dir(folder));
        }
        Ok(())
    }
}

impl State {
    fn is_ours(&self, path: &Path) -> bool {
        recognise::is_record(path) || self.manifest.is_as_written(path)
    }

    fn check(&self, path: &Path) -> Result<()> {
        if recognise::is_free(path) || self.is_ours(path) { Ok(()) } else { Err(recognise::not_ours(path)) }
    }
}
