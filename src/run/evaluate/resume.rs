//! What a resumed run keeps of the earlier one in its folder.

use std::collections::{HashMap, HashSet};

use super::Task;
use crate::backend::device::Device;
use crate::error::Result;
use crate::report::{
    FinishedViews, JOURNAL, Journal, REPORT, Rendering, Reporting, RunIdentity, RunReport, ViewReport, as_stored,
};
use crate::run::pool::RenderSpec;
use crate::run::scene::{Scene, SceneView};

#[derive(Default)]
pub(super) struct Resumed {
    pub kept: FinishedViews,
    /// The earlier run's report, if no view is left to render.
    pub finished: Option<(RunReport, Rendering)>,
}

impl Resumed {
    /// Fails if the earlier run had another model, protocol, views or photographs.
    pub fn read(scene: &Scene, task: &Task<'_>, run: &RunIdentity) -> Result<Self> {
        let folder = &task.destination.folder;
        let FinishedViews { views, devices } = Journal::earlier(folder, run)?;
        let mut earlier: HashMap<_, _> = views.into_iter().map(|view| (view.name.clone(), view)).collect();
        let (mut views, n_own) = (Vec::new(), task.own_views(scene).count());
        for SceneView { name, photo, .. } in task.own_views(scene) {
            let Some(view) = earlier.remove(name).filter(|it| it.scores.is_some() == task.scoring.is_some()) else {
                continue;
            };
            if task.scoring.is_some() && view.photo_hash != Some(photo.clone()?.file_hash()?) {
                let cause = format!("view {name} was scored against another photograph or mask");
                return Err(Journal::cannot_resume(&cause).in_file(folder));
            }
            views.extend(can_keep(&view, task, run).then_some(view));
        }
        let finished = RunReport::read(&folder.join(REPORT)).ok().filter(|_| views.len() == n_own);
        Ok(Self { kept: FinishedViews { views, devices }, finished })
    }

    pub fn still_to_render<'s>(&self, views: impl Iterator<Item = &'s SceneView>) -> Vec<&'s SceneView> {
        let kept: HashSet<_> = self.kept.views.iter().map(|view| &view.name).collect();
        views.filter(|view| !kept.contains(&view.name)).collect()
    }
}

/// What a task's folder already holds of it.
pub(crate) enum Earlier {
    /// It holds the report that the task would write.
    Current(Box<RunReport>),
    /// It holds some of the views, or all of them under other names or gates.
    Partial,
    Nothing,
}

impl Earlier {
    /// This starts no device.
    pub fn of(scene: &Scene, spec: &RenderSpec, devices: &[Device], task: &Task<'_>) -> Result<Self> {
        let identity = task.identity(scene, spec, &[spec.fits_any(devices)?.0], None);
        // An estimate cannot be continued, but a finished one can be kept.
        let Ok(Resumed { kept, finished }) = Resumed::read(scene, &Task { estimate: None, ..*task }, &identity) else {
            return Ok(Self::Nothing);
        };
        let if_current = |(mut report, then): (RunReport, Rendering)| {
            let verdict = as_stored(&report.gates);
            task.reporting.gates.judge(&mut report);
            let Reporting { label, scene: scene_name, .. } = task.reporting;
            let is_current = !task.destination.folder.join(JOURNAL).exists()
                && task.destination.holds_reports()
                && then.run.files == identity.files
                && report.skipped == scene.skipped
                && [label, scene_name].map(Option::as_ref) == [&report.about.label, &report.about.scene].map(Some)
                && as_stored(&report.gates) == verdict;
            is_current.then_some(report)
        };
        Ok(match finished.and_then(if_current) {
            Some(report) => Self::Current(report.into()),
            None if kept.views.is_empty() => Self::Nothing,
            None => Self::Partial,
        })
    }
}

fn can_keep(view: &ViewReport, task: &Task<'_>, RunIdentity { protocol, .. }: &RunIdentity) -> bool {
    // A stored view without this hash was scored against a photograph that was composited over the background.
    let has_same_truth = view.pixel_hash.is_some() || protocol.drops_alpha != Some(true);
    // This run's report would hide a narrower precision than its own.
    let precision = view.sampled.as_ref().and_then(|sampled| sampled.audit?.precision);
    let is_as_precise = precision.is_none_or(|it| !it.is_integer() || it >= protocol.kernel.precision());
    // An estimate has no view that is finished before the others, so it starts again.
    task.estimate.is_none() && has_same_truth && is_as_precise && task.destination.missing_file_of(view).is_none()
}
