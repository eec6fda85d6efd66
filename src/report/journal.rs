//! The views that a run has finished, so that another can go on from there.
//!
//! `progress.jsonl` is a line that describes the run, and then one for each view whose files are on disk.
//! It is removed once `report.json` says the same.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::files::{CSV, MARKDOWN, PAGE};
use super::{DeviceReport, FORMAT, REPORT, RunIdentity, Shard, ViewReport};
use crate::error::{Error, Result, Setting};
use crate::io::atomic_file;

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

/// Finished views, and devices that may have made them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FinishedViews {
    pub views: Vec<ViewReport>,
    #[serde(default)]
    pub devices: Vec<DeviceReport>,
}

pub(crate) struct Journal {
    path: PathBuf,
    pub kept: FinishedViews,
}

impl Journal {
    /// What an earlier run in `folder` finished with all of `run`'s files. It must have been the same run.
    pub fn earlier(folder: &Path, run: &RunIdentity) -> Result<FinishedViews> {
        spare_sibling(folder, run)?;
        let Some(path) = [JOURNAL, REPORT].map(|name| folder.join(name)).into_iter().find(|path| path.exists()) else {
            return Ok(FinishedViews::default());
        };
        let refuse = |cause: &str| Self::cannot_resume(cause).in_file(&path);
        let bytes = fs::read(&path).map_err(|error| Error::read(&path, &error))?;
        let mut stream = serde_json::Deserializer::from_slice(&bytes);
        let head = Head::deserialize(&mut stream).ok().filter(|head| head.format == FORMAT);
        let Head { run: then, mut earlier, .. } =
            head.ok_or_else(|| refuse("it is not of a run that this version can resume"))?;
        if let Some(difference) = run.difference(&then) {
            return Err(refuse(&format!(
                "it was made with another model, other views or another protocol: {difference}"
            )));
        }
        if then.shard != run.shard {
            let shard = then.shard.unwrap_or(Shard::WHOLE);
            return Err(refuse(&format!("it was made with another `shard`, {shard}")).about([Setting::Shard]));
        }
        // The last line may have been cut short.
        earlier.views.extend(stream.into_iter::<ViewReport>().map_while(Result::ok));
        Ok(if run.files.iter().all(|file| then.files.contains(file)) { earlier } else { FinishedViews::default() })
    }

    pub fn cannot_resume(cause: &str) -> Error {
        let remedy = "give another `out`, or leave out `resume` to replace it";
        Error::input(cause, remedy).about([Setting::Out, Setting::Resume])
    }

    /// Whether `eval`, `render` or `train` wrote the folder's report.
    pub fn holds_rendering(folder: &Path) -> bool {
        run_in(&folder.join(REPORT)).is_some()
    }

    /// Removes an earlier run's reports, which would pass for this one's if it were killed.
    pub fn start(folder: &Path, run: &RunIdentity, kept: FinishedViews) -> Result<Self> {
        spare_sibling(folder, run)?;
        let (path, head) = (folder.join(JOURNAL), Head { format: FORMAT, run: run.clone(), earlier: kept });
        atomic_file::write(&path, |file| writeln!(file, "{}", json!(head)))?;
        [REPORT, PAGE, CSV, MARKDOWN].iter().for_each(|name| _ = fs::remove_file(folder.join(name)));
        Ok(Self { path, kept: head.earlier })
    }

    pub fn add(&self, view: &ViewReport) -> Result<()> {
        let append = || -> io::Result<()> {
            let mut file = OpenOptions::new().append(true).open(&self.path)?;
            file.write_all(format!("{}\n", json!(view)).as_bytes())?;
            file.sync_data()
        };
        append().map_err(|error| Error::write(&self.path, &error))
    }

    /// Once the report is on disk.
    pub fn close(self) -> Result<()> {
        fs::remove_file(&self.path).map_err(|error| Error::write(&self.path, &error))
    }
}

/// Of a journal or a report.
fn run_in(path: &Path) -> Option<RunIdentity> {
    RunIdentity::deserialize(&mut serde_json::Deserializer::from_slice(&fs::read(path).ok()?)).ok()
}

/// Refuses a folder that another shard of this run has written to.
fn spare_sibling(folder: &Path, run: &RunIdentity) -> Result<()> {
    let Some(own) = run.shard else { return Ok(()) };
    let others = [JOURNAL, REPORT].into_iter().filter_map(|name| run_in(&folder.join(name)));
    let mut shards = others.filter(|other| other.fingerprint == run.fingerprint).filter_map(|other| other.shard);
    // An array of one task is how Slurm runs a failed one again.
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
