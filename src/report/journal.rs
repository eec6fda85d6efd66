//! The views that a run has finished, so that another can go on from there.
//!
//! `progress.jsonl` is a line that describes the run, and then one for each view whose files are on disk.
//! It is removed once `report.json` says the same.

use std::fmt;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::files::{CSV, MARKDOWN, PAGE};
use super::{FORMAT, REPORT, ViewReport};
use crate::atomic_file;
use crate::error::{Error, Result};

pub(crate) const JOURNAL: &str = "progress.jsonl";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    /// Of the model's weights, the protocol and the views' cameras.
    pub fingerprint: String,
    /// Of each view, as `rgb/*.png`.
    pub files: Vec<String>,
    /// Like the fingerprint, of all shards together.
    #[serde(default)]
    pub n_views: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
}

/// Every `count`-th view, from `index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub index: usize,
    pub count: usize,
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl Run {
    /// The other shard of this run whose journal or report is at `path`.
    fn sibling(&self, path: &Path) -> Option<Shard> {
        let own = self.shard?;
        let other = Self::deserialize(&mut serde_json::Deserializer::from_slice(&fs::read(path).ok()?)).ok()?;
        other.shard.filter(|shard| other.fingerprint == self.fingerprint && shard.count == own.count && *shard != own)
    }
}

/// What a journal's first line and a report have in common.
#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    #[serde(flatten)]
    run: Run,
    views: Vec<ViewReport>,
}

pub(crate) struct Journal {
    path: PathBuf,
    /// By an earlier run.
    pub kept: Vec<ViewReport>,
}

impl Journal {
    /// The views that an earlier run in `folder` finished with all of `run`'s files. It must have had the same fingerprint.
    pub fn earlier_views(folder: &Path, run: &Run) -> Result<Vec<ViewReport>> {
        let Some(path) = [JOURNAL, REPORT].map(|name| folder.join(name)).into_iter().find(|path| path.exists()) else {
            return Ok(Vec::new());
        };
        let refuse =
            |cause: &str| Error::input(cause, "give another --out, or leave out --resume to replace it").in_file(&path);
        let bytes = fs::read(&path).map_err(|error| Error::read(&path, &error))?;
        let mut stream = serde_json::Deserializer::from_slice(&bytes);
        let head = Head::deserialize(&mut stream).ok().filter(|head| head.format == FORMAT);
        let Head { run: earlier, mut views, .. } =
            head.ok_or_else(|| refuse("it is not of a run that this version can resume"))?;
        if earlier.fingerprint != run.fingerprint {
            return Err(refuse("it was made with another model, other views or another protocol"));
        }
        if earlier.shard != run.shard {
            return Err(refuse("it was made with another --shard"));
        }
        // The last line may have been cut short.
        views.extend(stream.into_iter::<ViewReport>().map_while(Result::ok));
        Ok(if run.files.iter().all(|file| earlier.files.contains(file)) { views } else { Vec::new() })
    }

    /// Whether `eval`, `render` or `train` wrote the folder's report.
    pub fn holds_rendering(folder: &Path) -> bool {
        fs::read(folder.join(REPORT)).is_ok_and(|bytes| serde_json::from_slice::<Run>(&bytes).is_ok())
    }

    /// Removes an earlier run's reports, which would pass for this one's if it were killed.
    pub fn start(folder: &Path, run: &Run, kept: Vec<ViewReport>) -> Result<Self> {
        if let Some(other) = [JOURNAL, REPORT].iter().find_map(|name| run.sibling(&folder.join(name))) {
            let remedy = "give each shard a folder of its own, as with --out 'shards/{shard}'";
            return Err(Error::usage(format!("it holds shard {other} of the same run"), remedy).in_file(folder));
        }
        let (path, head) = (folder.join(JOURNAL), Head { format: FORMAT, run: run.clone(), views: kept });
        atomic_file::write(&path, |file| writeln!(file, "{}", json!(head)))?;
        [REPORT, PAGE, CSV, MARKDOWN].iter().for_each(|name| _ = fs::remove_file(folder.join(name)));
        Ok(Self { path, kept: head.views })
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
