//! The views that a run has finished, so that it can be resumed.
//!
//! `progress.jsonl` holds a line that describes the run, and then one for each view whose files are on disk.
//! It is removed once `report.json` has been written.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Destination, DeviceReport, FORMAT, OutputLock, REPORT, RunIdentity, Shard, ViewReport};
use crate::error::{Error, Result, Setting};
use crate::io::atomic_file;
use crate::sync::lock;

pub(crate) const JOURNAL: &str = "progress.jsonl";

/// What a journal's first line and a report have in common.
#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    #[serde(flatten)]
    run: RunIdentity,
    #[serde(flatten)]
    earlier: FinishedViews,
}

/// A finished view, and the fingerprint of its run. A stored journal may lack the fingerprints.
#[derive(Serialize, Deserialize)]
struct Line {
    run: Option<String>,
    #[serde(flatten)]
    view: ViewReport,
}

/// The finished views, and the devices that may have rendered them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct FinishedViews {
    pub views: Vec<ViewReport>,
    #[serde(default)]
    pub devices: Vec<DeviceReport>,
}

pub(crate) struct Journal<'a> {
    lock: &'a OutputLock,
    path: PathBuf,
    first_line: String,
    /// It is made for the first finished view, so that an earlier run's journal stays until then.
    file: Mutex<Option<File>>,
    fingerprint: String,
}

impl<'a> Journal<'a> {
    /// Returns the views that an earlier run in `folder` finished, if it wrote every kind of file that `run` does.
    /// Fails if that run had another model, protocol or views.
    pub fn earlier(folder: &Path, run: &RunIdentity) -> Result<FinishedViews> {
        refuse_other_shard(folder, run)?;
        let Some(path) = [JOURNAL, REPORT].map(|name| folder.join(name)).into_iter().find(|path| path.exists()) else {
            return Ok(FinishedViews::default());
        };
        let refuse = |cause: &str| Self::cannot_resume(cause).in_file(&path);
        let bytes = fs::read(&path).map_err(|error| Error::read(&path, &error))?;
        let mut stream = serde_json::Deserializer::from_slice(&bytes);
        let head = Head::deserialize(&mut stream).ok().filter(|head| head.format == FORMAT);
        let Head { run: then, mut earlier, .. } =
            head.ok_or_else(|| refuse("this version cannot resume the run that wrote it"))?;
        if let Some(difference) = run.difference(&then) {
            let error = refuse(&format!("it was made with another model, protocol or set of views: {difference}"));
            return Err(run.advise_to_match(&then, error));
        }
        if then.shard != run.shard {
            let shard = then.shard.unwrap_or(Shard::WHOLE);
            return Err(refuse(&format!("it was made with another `shard`, {shard}")).about([Setting::Shard]));
        }
        // The last line may have been cut short.
        let lines: Vec<Line> = stream.into_iter().map_while(Result::ok).collect();
        let mut names = HashSet::new();
        // Two runs in one folder may each have written any view's files, so none of its views can be trusted.
        let is_foreign = |line: &Line| line.run.as_ref().is_some_and(|run| *run != then.fingerprint);
        if lines.iter().any(|line| is_foreign(line) || !names.insert(&line.view.name)) {
            return Err(refuse("another run wrote to it at the same time"));
        }
        earlier.views.extend(lines.into_iter().map(|line| line.view));
        Ok(if run.files.iter().all(|file| then.files.contains(file)) { earlier } else { FinishedViews::default() })
    }

    pub fn cannot_resume(cause: &str) -> Error {
        let remedy = "give another `out`, or leave out `resume` to replace it";
        Error::input(cause, remedy).about([Setting::Out, Setting::Resume])
    }

    /// Whether `eval`, `render` or `train` wrote the folder's report, or left its journal there.
    pub fn holds_rendering(folder: &Path) -> bool {
        runs_in(folder).next().is_some()
    }

    /// The files of the `kept` views are taken over from the earlier run.
    pub fn start(
        lock: &'a OutputLock,
        destination: &Destination,
        run: &RunIdentity,
        kept: &FinishedViews,
    ) -> Result<Self> {
        refuse_other_shard(&lock.folder, run)?;
        lock.keep(kept.views.iter().flat_map(|view| destination.paths_of(view)));
        let first_line = json!(Head { format: FORMAT, run: run.clone(), earlier: kept.clone() }).to_string();
        let (path, fingerprint) = (lock.folder.join(JOURNAL), run.fingerprint.clone());
        let journal = Self { lock, path, first_line, file: Mutex::default(), fingerprint };
        // The scores of the kept views must be in the journal before the report that holds them is removed.
        if !kept.views.is_empty() {
            journal.append("")?;
        }
        Ok(journal)
    }

    pub fn add(&self, view: &ViewReport) -> Result<()> {
        self.append(&format!("{}\n", json!(Line { run: Some(self.fingerprint.clone()), view: view.clone() })))
    }

    fn append(&self, text: &str) -> Result<()> {
        let (mut file, failed) = (lock(&self.file), |error: io::Error| Error::write(&self.path, &error));
        if file.is_none() {
            self.lock.keep([self.path.clone()]);
            self.lock.reserve([self.path.clone()])?;
            self.lock.save_manifest()?;
            atomic_file::write(&self.path, |file| writeln!(file, "{}", self.first_line))?;
            self.lock.remove_earlier()?;
            // The file stays open, so that no line can go into a journal that has taken its place.
            *file = Some(File::options().append(true).open(&self.path).map_err(failed)?);
        }
        file.iter_mut()
            .try_for_each(|file| file.write_all(text.as_bytes()).and_then(|()| file.sync_data()).map_err(failed))
    }

    /// Call this once the report is on disk.
    pub fn close(self) -> Result<()> {
        let remove =
            |_| fs::remove_file(atomic_file::follow_links(&self.path)).map_err(|it| Error::write(&self.path, &it));
        lock(&self.file).take().map_or(Ok(()), remove)
    }
}

/// Reads the identities of the runs that wrote the folder's journal and its report.
fn runs_in(folder: &Path) -> impl Iterator<Item = RunIdentity> {
    let files = [JOURNAL, REPORT].into_iter().flat_map(|name| fs::read(folder.join(name)));
    files.flat_map(|bytes| RunIdentity::deserialize(&mut serde_json::Deserializer::from_slice(&bytes)))
}

/// Refuses a folder that another shard of this run has written to.
fn refuse_other_shard(folder: &Path, run: &RunIdentity) -> Result<()> {
    let Some(own) = run.shard else { return Ok(()) };
    let mut shards =
        runs_in(folder).filter(|other| other.fingerprint == run.fingerprint).filter_map(|other| other.shard);
    // Slurm reruns a failed task as an array of one task, so that task believes that it is shard 0/1.
    let Some(other) = shards.find(|other| *other != own && [other.count, 1].contains(&own.count)) else {
        return Ok(());
    };
    let remedy = match own.count {
        1 => format!("to run some of an array's tasks again, use `shard=auto/{}`", other.count),
        _ => "give each shard a folder of its own, as with `out='shards/{shard}'`".into(),
    };
    let cause = format!("it holds shard {other} of the same run, and this is {own}");
    Err(Error::usage(cause, remedy).about([Setting::Shard, Setting::Out]).in_file(folder))
}
