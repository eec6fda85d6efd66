//! What a resumed run keeps of the earlier one in its folder.

use std::collections::{HashMap, HashSet};

use super::Task;
use crate::error::Result;
use crate::report::{FinishedViews, Journal, REPORT, Rendering, RunIdentity, RunReport, ViewReport};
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
        log::info!("{} of {n_own} views were finished before", views.len());
        let finished = RunReport::read(&folder.join(REPORT)).ok().filter(|_| views.len() == n_own);
        Ok(Self { kept: FinishedViews { views, devices }, finished })
    }

    pub fn still_to_render<'s>(&self, views: impl Iterator<Item = &'s SceneView>) -> Vec<&'s SceneView> {
        let kept: HashSet<_> = self.kept.views.iter().map(|view| &view.name).collect();
        views.filter(|view| !kept.contains(&view.name)).collect()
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
