//! A record that a run could not be scored again, which keeps its folder's earlier scores out of tables and figures.

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::report::REPORT;

const NAME: &str = ".raybatch-failure.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Failure {
    format: u32,
    /// The record is about this report, and so ends when any command writes another.
    report_hash: String,
    cause: String,
}

impl Failure {
    /// Returns whether the folder has a report, without which there is nothing to record.
    pub fn record(folder: &Path, cause: String) -> Result<bool> {
        let Some(report_hash) = report_hash(folder) else { return Ok(false) };
        let text = serde_json::json!(Self { format: FORMAT, report_hash, cause }).to_string();
        atomic_file::write(&folder.join(NAME), |file| file.write_all(text.as_bytes())).map(|()| true)
    }

    pub fn clear(folder: &Path) {
        _ = std::fs::remove_file(folder.join(NAME));
    }

    pub(super) fn check(folder: &Path) -> Result<()> {
        let stored =
            std::fs::read(folder.join(NAME)).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        let Some(Self { cause, .. }) = stored.filter(|it| report_hash(folder).as_ref() == Some(&it.report_hash)) else {
            return Ok(());
        };
        let cause = format!("its scores are older than an attempt to score it that failed ({cause})");
        Err(Error::input(cause, format!("score it again, or give its {REPORT} to use them anyway")).in_file(folder))
    }
}

fn report_hash(folder: &Path) -> Option<String> {
    std::fs::read(folder.join(REPORT)).ok().map(|bytes| blake3::hash(&bytes).to_hex().to_string())
}
