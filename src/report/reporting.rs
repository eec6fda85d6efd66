//! The end of a run, at which its report is built, judged and written.

use std::path::PathBuf;

use super::schema::{FORMAT, mean_estimate, mean_per_scale, mean_scores};
use super::{
    About, Compared, Destination, Gates, MemoryReport, OutputLock, Rendering, RunReport, TrainingReport, Verdict,
    ViewReport, about, junit,
};
use crate::backend::device::DeviceInfo;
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

/// What a run has found. The other fields of its [`RunReport`] follow from these.
pub(crate) struct Results {
    pub version: String,
    pub about: About,
    pub views: Vec<ViewReport>,
    pub skipped: Vec<String>,
    pub caveats: Vec<Caveat>,
    pub memory: MemoryReport,
    pub device: DeviceInfo,
    pub rendering: Option<Rendering>,
    pub comparison: Option<Compared>,
    pub training: Option<TrainingReport>,
}

impl Reporting {
    /// Every report is built here. `lock` holds the folder that it will be written to.
    pub fn build(&self, results: Results, lock: Option<&OutputLock>) -> RunReport {
        let Results { version, about, views, skipped, caveats, memory, device, rendering, comparison, training } =
            results;
        let photos: String = views.iter().filter_map(|view| view.photo_hash.as_deref()).collect();
        let mut report = RunReport {
            format: FORMAT,
            version,
            about: About {
                label: self.label.clone().unwrap_or(about.label),
                scene: self.scene.clone().unwrap_or(about.scene),
                command: self.command.clone(),
                ran_in: lock.and_then(|lock| about::working_folder_from(&lock.folder)),
                ..about
            },
            gates: Verdict::default(),
            mean: mean_scores(views.iter()),
            estimate: mean_estimate(&views),
            mean_per_scale: mean_per_scale(&views),
            truth_hash: (!photos.is_empty()).then(|| blake3::hash(photos.as_bytes()).to_hex().to_string()),
            views,
            warnings: Vec::new(),
            skipped,
            memory,
            device,
            rendering,
            comparison,
            training,
        };
        report.add_caveats(caveats.into_iter().chain(self.caveats.clone()));
        self.gates.judge(&mut report);
        report
    }

    /// Writes the report's files, if the run has a folder, and the JUnit file.
    pub fn write(
        &self,
        report: &RunReport,
        output: Option<(&OutputLock, &Destination)>,
        history: &[LogEntry],
    ) -> Result<()> {
        output.map(|(lock, destination)| report.write(lock, destination, history)).transpose()?;
        self.junit.as_deref().map_or(Ok(()), |path| junit::write(path, &[junit::Suite::of(report)]))
    }
}
