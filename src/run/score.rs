//! Scores one image against its photograph, for `eval` and for `compare`.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::camera::Window;
use crate::error::Result;
use crate::io::dataset::Photo;
use crate::io::images::{Blend, Composited, Rows, Storage};
use crate::metrics::{self, Prepared, ScoredPair, Scoring, Tiler};
use crate::model::EvalRules;
use crate::report::{GroundTruth, Output, OutputImage, ViewReport};

/// A photograph, and how it is prepared for scoring.
pub(super) struct ScoredPhoto<'a> {
    pub name: &'a str,
    pub photo: &'a Photo,
    pub window: Window,
    pub blend: Blend,
}

/// A decoded photograph, and the hashes of its file and of its pixels.
pub(super) struct Truth {
    pub image: Composited,
    photo_hash: Option<String>,
    pixel_hash: Option<String>,
}

impl ScoredPhoto<'_> {
    pub fn load(&self) -> Result<Truth> {
        let image = self.photo.composited(self.window, self.blend)?;
        Ok(Truth { photo_hash: self.file_hash()?, pixel_hash: Some(image.hash()?), image })
    }
}

impl GroundTruth for ScoredPhoto<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn size(&self) -> [u32; 2] {
        [self.window.width, self.window.height]
    }

    fn file_hash(&self) -> Result<Option<String>> {
        self.photo.file_hash().map(Some)
    }

    fn pixel_hash(&self) -> Result<Option<String>> {
        self.load().map(|truth| truth.pixel_hash)
    }
}

/// How every view of a run is scored.
pub(super) struct Scorer<'a> {
    pub scoring: Scoring,
    /// Only the `multinerf` protocol follows these.
    pub rules: EvalRules,
    pub wanted: &'a BTreeSet<Output>,
    pub storage: Storage<'a>,
}

impl Scorer<'_> {
    /// Puts the scores and the hashes in `view`. Returns the wanted outputs among the photograph and the scores' maps.
    pub fn score(
        &self,
        tiler: &mut Tiler,
        view: &mut ViewReport,
        render: &dyn Rows,
        truth: &Truth,
        progress: &dyn Fn(usize),
    ) -> Result<Vec<OutputImage>> {
        let (scoring, whole, whole_mask) = (self.scoring, [render, &*truth.image.rgb], truth.image.mask.as_ref());
        let prepared =
            (scoring == Scoring::Multinerf).then(|| Prepared::new(whole, whole_mask, self.rules)).transpose()?;
        let (images, mask) = match &prepared {
            Some(Prepared { images: [render, photo], mask }) => ([&**render, &**photo], mask.as_ref()),
            None => (whole, whole_mask),
        };
        let storage_of = |output| self.wanted.contains(&output).then_some(self.storage);
        let (mut scores, ssim_map) =
            metrics::score(tiler, images, mask, scoring, storage_of(Output::SsimMap), progress)?;
        if prepared.is_some() {
            Prepared::add_corrected_scores(&mut scores, tiler, whole, whole_mask, self.rules)?;
        }
        scores.warn_if_too_small(&view.name, scoring);
        let pair = ScoredPair { images, mask, scoring, map_storage: storage_of(Output::LpipsMap) };
        let lpips_map = tiler.add_lpips(&mut scores, &view.name, pair)?;
        (view.scores, view.photo_hash, view.pixel_hash) =
            (Some(scores), truth.photo_hash.clone(), truth.pixel_hash.clone());
        let images = [
            (Output::Truth, self.wanted.contains(&Output::Truth).then(|| truth.image.rgb.clone())),
            (Output::SsimMap, ssim_map.map(|map| Arc::new(map) as _)),
            (Output::LpipsMap, lpips_map),
        ];
        let image = |(output, values): (_, Option<_>)| Some(OutputImage { output, values: values?, picture: None });
        Ok(images.into_iter().filter_map(image).collect())
    }
}
