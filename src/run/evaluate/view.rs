//! What is done with a view once it is rendered: it is scored, checked against its photograph, and written.

use std::sync::Arc;
use std::time::Instant;

use super::Run;
use super::outputs::OutputSources;
use crate::caveat::Caveat;
use crate::error::{Error, Result};
use crate::io::images::{Composited, Rows, Storage, StoredImage};
use crate::metrics::{self, DepthRange};
use crate::render::RenderedView;
use crate::report::{FileLayout, Output, OutputImage, Sampled, ViewReport};
use crate::run::pool::DeviceWorker;
use crate::run::scene::SceneView;
use crate::run::score::{Scorer, Truth};

/// A render is checked for a shift on a grid of at most this many pixels a side.
const SHIFT_SIDE: u32 = 128;

impl Run<'_> {
    pub fn load_truth(&self, view: &SceneView) -> Result<Option<Truth>> {
        self.task.scoring.map(|scoring| view.scored_photo(scoring.blend_for(&self.spec.field))?.load()).transpose()
    }

    /// Returns the view's report, and the images that are still to be written.
    pub fn finish_view(
        &self,
        worker: &mut DeviceWorker,
        view: &SceneView,
        frame: RenderedView<StoredImage>,
        truth: Option<Truth>,
        started: Instant,
    ) -> Result<(ViewReport, Vec<OutputImage>)> {
        let (destination, storage, window) = (self.task.destination, self.host.storage(), view.target.window);
        let (frame, wanted) = (frame.map_planes(|plane| Ok(Arc::new(plane) as Arc<dyn Rows>))?, &destination.wanted());
        let evaluations_per_ray = frame.n_density_evaluations as f64 / window.n_pixels() as f64;
        let sampled =
            Sampled { sampling: frame.sampling, audit: frame.audit, evaluations_per_ray, trained_on: view.trained_on };
        let (mut report, mut images) = (ViewReport::new(&view.name, view.index, window), Vec::new());
        (report.sampled, report.device) = (Some(sampled), Some(worker.label.clone()));

        if let Some((truth, scoring)) = truth.zip(self.task.scoring) {
            let scorer = Scorer { scoring, rules: self.spec.field.loader.eval, wanted, storage };
            images =
                worker.device.attempt(|(_, tiler)| scorer.score(tiler, &mut report, &*frame.rgb, &truth, &|_| ()))?;
            let render = Composited { rgb: frame.rgb.clone(), opacity: frame.opacity.clone(), mask: None };
            let mismatch = self.mismatch_cause(view).map(|cause| self.find_mismatch(&render, &truth.image, cause));
            report.mismatch = mismatch.transpose()?.flatten().map(|mismatch| Caveat::of(&view.place(mismatch)));
        }

        let own_range =
            if destination.layout == FileLayout::Mipnerf { DepthRange::AllPixels } else { DepthRange::WithoutHaze };
        let depth_range = self.identity.protocol.depth_range.map_or(own_range, DepthRange::Fixed);
        let background = self.spec.field.background();
        let sources = OutputSources { frame, target: &view.target, background, depth_range, storage };
        report.depth_range = wanted.contains(&Output::Depth).then(|| sources.depth_ends()).transpose()?.flatten();
        for &output in wanted {
            images.extend(worker.device.attempt(|(_, tiler)| sources.image(tiler, output))?);
            // An image on disk is written at once, so that the disk never holds all of a large view's outputs.
            if let Storage::Folder(_) = storage {
                images.drain(..).try_for_each(|image| self.task.write(&report, &image))?;
            }
        }
        Ok((ViewReport { seconds: started.elapsed().as_secs_f64(), ..report }, images))
    }

    pub fn save_view(&self, view: ViewReport, images: Vec<OutputImage>) -> Result<ViewReport> {
        images.iter().try_for_each(|image| self.task.write(&view, image))?;
        self.journal.as_ref().map(|journal| journal.add(&view)).transpose()?;
        self.observer.view_done(&view);
        Ok(view)
    }

    /// What to suggest if `view` is unlike its photograph. It is `None` unless the view is checked, as a run's first is.
    pub fn mismatch_cause(&self, view: &SceneView) -> Option<&str> {
        let is_first = self.task.own_views(self.scene).next().is_some_and(|first| first.name == view.name);
        self.scene.mismatch_cause.as_deref().filter(|_| is_first)
    }

    /// The downscale for which the rays are aligned. It is `None` for rays through pixel centres, which always are.
    pub fn registered_at(&self) -> Option<u32> {
        let field = &self.spec.field;
        field.rays.is_off_centre().then(|| field.trained_downscale.unwrap_or(self.scene.selection.factor()))
    }

    fn find_mismatch(&self, render: &Composited, photo: &Composited, cause: &str) -> Result<Option<Error>> {
        let mismatch = metrics::mismatch([render, photo], self.spec.field.settings.background, cause)?;
        let (None, Some(registered_at)) = (&mismatch, self.registered_at()) else { return Ok(mismatch) };
        let (pixels, mut colours) = (metrics::grid_of_pixels(photo, SHIFT_SIDE), Vec::new());
        for row in pixels.chunk_by(|a, b| a[1] == b[1]) {
            let values = render.rgb.row(row[0][1])?;
            colours.extend(row.iter().map(|&[x, _]| values.as_chunks().0[x as usize]));
        }
        metrics::shift(photo, &pixels, &colours, registered_at)
    }
}
