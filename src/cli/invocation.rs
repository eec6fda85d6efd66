//! What every command that makes a report takes from the command line, and how it ends.

use super::terminal::print;
use super::{DONE, THRESHOLD_MISSED, summary};
use crate::caveat::Caveat;
use crate::error::Result;
use crate::report::{Destination, RunReport};

pub(super) struct Invocation {
    pub json: bool,
    pub verbose: bool,
    /// The command line, as a report gives it.
    pub command: String,
    /// The caveats about the command line, which every report repeats.
    pub caveats: Vec<Caveat>,
}

impl Invocation {
    /// Prints the report, logs each missed gate, and returns the exit code.
    pub fn conclude(&self, report: &RunReport, destination: Option<&Destination>) -> Result<u8> {
        print(report, self.json, |report| summary::scores(report, destination, self.verbose))?;
        report.gates.checks.iter().flat_map(|check| &check.misses).for_each(|miss| log::error!("{miss}"));
        Ok(if report.gates.passed { DONE } else { THRESHOLD_MISSED })
    }
}
