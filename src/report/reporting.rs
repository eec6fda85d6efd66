//! The end of a run, at which its report is named, judged and written.

use std::path::PathBuf;

use super::{About, Claim, Destination, Gates, RunReport, about, junit};
use crate::caveat::Caveat;
use crate::error::Result;
use crate::train::LogEntry;

/// What the user wants of a run's report.
#[derive(Default)]
pub(crate) struct Reporting {
    /// These replace the names that the folders give.
    pub label: Option<String>,
    pub scene: Option<String>,
    pub command: Option<String>,
    /// The caveats about the request itself.
    pub caveats: Vec<Caveat>,
    pub gates: Gates,
    pub junit: Option<PathBuf>,
}

impl Reporting {
    /// Keeps the default names, and sets no gate.
    pub const PLAIN: &Self = &Self {
        label: None,
        scene: None,
        command: None,
        caveats: Vec::new(),
        gates: Gates {
            limits: Vec::new(),
            baseline: None,
            max_drop: 0.0,
            max_lpips: None,
            max_lpips_rise: None,
            is_subset: false,
            is_without_lpips: false,
        },
        junit: None,
    };

    pub fn finish(
        &self,
        mut report: RunReport,
        output: Option<(&Claim, &Destination)>,
        history: &[LogEntry],
    ) -> Result<RunReport> {
        report.about = About {
            label: self.label.clone().unwrap_or(report.about.label),
            scene: self.scene.clone().unwrap_or(report.about.scene),
            command: self.command.clone(),
            ran_in: output.and_then(|(claim, _)| about::working_folder_from(&claim.folder)),
            ..report.about
        };
        report.add_caveats(self.caveats.clone());
        self.gates.judge(&mut report);
        output.map(|(claim, destination)| report.write(claim, destination, history)).transpose()?;
        self.junit.as_deref().map(|path| junit::write(path, &report)).transpose()?;
        Ok(report)
    }
}
