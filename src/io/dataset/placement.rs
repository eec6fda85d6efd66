//! Places a model that has rules for its dataset in that dataset's coordinates.

use glam::{DMat3, DMat4, DVec4};

use super::normalisation::Similarity;
use super::{Dataset, Doubt, Split, principal_axes};
use crate::error::{Error, Result, Setting};
use crate::io::file;
use crate::model::{DatasetRules, Layout, Normalisation, Orientation, Placement};

/// nerfstudio moved COLMAP's poses by this before it began to record the move.
const UNRECORDED_TRANSFORM: DMat4 = DMat4::from_cols(DVec4::Y, DVec4::X, DVec4::NEG_Z, DVec4::W);
/// Two scales that are this close came from the same poses. nerfstudio computes them in f32.
const SAME_SCALE: f64 = 1e-5;

pub(crate) struct Placed {
    pub placement: Placement,
    /// This is set if the run's record and the poses disagree, or if neither can be checked.
    pub note: Option<String>,
    /// This is set for a placement by the cameras' principal axes.
    pub doubt: Option<Doubt>,
}

impl Dataset {
    /// Changes a placement of the capture's original coordinates into one of this dataset's.
    pub fn place(&self, placement: Placement, rules: &DatasetRules) -> Result<Placed> {
        let Some(own) = Similarity::of(placement) else { return Ok(Placed { placement, note: None, doubt: None }) };
        if rules.multinerf.is_some_and(|rules| rules.layout == Layout::PrincipalAxes) {
            return self.by_principal_axes();
        }
        let placed = match rules.normalisation {
            _ if rules.recentres_llff => self.recentring().map(|first| (own.after(first), None)),
            Some(normalisation) => self.record_or_poses(own, rules, normalisation),
            None => self.undo_applied(own, rules).map(|placed| (placed, None)),
        };
        let (placed, note) = placed.map_err(|error| error.in_file(&self.path))?;
        Ok(Placed { placement: placed.into(), note, doubt: None })
    }

    fn by_principal_axes(&self) -> Result<Placed> {
        let poses = Vec::from_iter(self.views.iter().map(|view| view.world_from_camera));
        let (placed, doubt) = principal_axes::place(&poses).ok_or_else(|| {
            let cause = "the model is placed by the spread of all its capture's cameras, and these stand at one point";
            Error::usage(cause, "give `data` the capture that it was trained on")
                .about([Setting::Data])
                .in_file(&self.path)
        })?;
        // Another kind of camera file may hold the same poses in other axes, which changes the sign but nothing else.
        let doubt = if doubt == Doubt::None && self.format != "colmap" { Doubt::Sign } else { doubt };
        Ok(Placed { placement: placed.into(), note: None, doubt: Some(doubt) })
    }

    fn recentring(&self) -> Result<Similarity> {
        let capture = self.forward_facing.ok_or_else(|| {
            let cause = "the model was trained on an LLFF capture, and this is not a poses_bounds.npy";
            Error::usage(cause, "give `data` the folder of that capture").about([Setting::Data])
        })?;
        Ok(Similarity { scale: capture.scale, rigid: capture.scene_from_scaled })
    }

    fn undo_applied(&self, own: Similarity, rules: &DatasetRules) -> Result<Similarity> {
        let folder = if self.path.is_file() { file::folder(&self.path) } else { &self.path };
        let is_unrecorded =
            rules.infers_applied_transform && self.format != "colmap" && folder.join("colmap/sparse/0").exists();
        let applied = self.applied_transform.or(is_unrecorded.then_some(UNRECORDED_TRANSFORM));
        let mut placed = own.after(Similarity { scale: 1.0, rigid: applied.unwrap_or_default().inverse() });
        let applied_scale = self.applied_scale.unwrap_or(1.0);
        placed.scale /= applied_scale;
        placed.rigid.w_axis = (placed.rigid.w_axis.truncate() / applied_scale).extend(1.0);
        if Placement::from(placed).is_valid() {
            return Ok(placed);
        }
        let cause = "its applied_transform and applied_scale are not a rigid transform and a positive scale";
        Err(Error::input(cause, "correct them"))
    }

    /// nerfstudio never reads its record, and derives the placement from the poses each time. That is right only for
    /// the very views that the model was trained with, whereas the record also suits other views of the capture.
    fn record_or_poses(
        &self,
        own: Similarity,
        rules: &DatasetRules,
        normalisation: Normalisation,
    ) -> Result<(Similarity, Option<String>)> {
        let orientation = self.orientation.filter(|_| rules.reads_transforms()).unwrap_or(normalisation.orientation);
        let normalisation = Normalisation { orientation, ..normalisation };
        let poses = Vec::from_iter(self.views.iter().map(|view| view.world_from_camera));
        let is_same_kind = rules.reads_transforms() != (self.format == "colmap");
        let derived = Similarity::normalising(&poses, normalisation).filter(|_| is_same_kind);
        let has_same_count = self.has_training_count(rules);
        if !normalisation.is_recorded {
            let derived = derived.filter(|_| has_same_count != Some(false)).ok_or_else(|| {
                let cause = "the run has no usable dataparser_transforms.json, and these are not the views from whose \
                             poses the model's placement can be worked out";
                let remedy = "restore that file, or give `data` the dataset that the model was trained on";
                Error::usage(cause, remedy).about([Setting::Data])
            })?;
            let note = "the model is placed by these poses, which is right only if it was trained with exactly these";
            return Ok((derived, (has_same_count.is_none() && !self.is_named_by(rules)).then(|| note.into())));
        }
        let recorded = self.undo_applied(own, rules);
        let Some(derived) = derived.filter(|_| has_same_count != Some(false)) else { return Ok((recorded?, None)) };
        if recorded.as_ref().is_ok_and(|&recorded| self.agrees_with_poses(recorded, derived, &poses, normalisation)) {
            return Ok((recorded?, None));
        }
        // A dataset with its own splits can gain or lose test views unseen, so only its scale shows that it is unchanged.
        let is_same_scale = |scale: f64| (scale / own.scale - 1.0).abs() < SAME_SCALE;
        let has_same_scale = normalisation.fits_unit_cube
            && [1.0, self.applied_scale.unwrap_or(1.0)].iter().any(|applied| is_same_scale(applied * derived.scale));
        let is_whole = has_same_scale || (!self.has_splits && has_same_count.unwrap_or(self.is_named_by(rules)));
        let (placed, outcome) = match is_whole {
            true => (derived, "the model is placed by the poses, as ns-eval places it"),
            false => (recorded?, "that file is followed, as the views may have changed; remove it to go by the poses"),
        };
        Ok((placed, Some(format!("its poses do not agree with the run's dataparser_transforms.json: {outcome}"))))
    }

    /// Whether the recorded placement leaves the poses as the normalisation would. It may differ from the derived one
    /// by a turn about z, if the dataset was moved after training and records that move.
    fn agrees_with_poses(&self, recorded: Similarity, derived: Similarity, poses: &[DMat4], by: Normalisation) -> bool {
        let placed = Vec::from_iter(poses.iter().map(|&pose| recorded.apply(pose)));
        let scale = if by.fits_unit_cube { by.scale } else { 1.0 };
        let again = Normalisation { axes: DMat3::IDENTITY.to_cols_array_2d(), scale, ..by };
        let is_normalised =
            Similarity::normalising(&placed, again).is_some_and(|it| it.is_near(Similarity::IDENTITY, &placed));
        // Poses that are neither turned nor fitted look normalised in any axes and at any scale.
        let shows_axes = by.orientation != Orientation::None || self.applied_transform.is_some();
        let shows_scale = by.fits_unit_cube || self.applied_scale.is_some();
        recorded.is_near(derived, poses)
            || (is_normalised && shows_axes && (shows_scale || recorded.scale == derived.scale))
    }

    /// Whether the dataset has as many training views as the model had, if that number is known.
    fn has_training_count(&self, rules: &DatasetRules) -> Option<bool> {
        let by_rule = rules.hold_out.map(|rule| self.trains(rule).into_iter().filter(|&trains| trains).count());
        let by_files = self.has_splits.then(|| self.split(Split::Train).map_or(0, |views| views.len()));
        rules.n_train_views.map(|count| [by_rule, by_files].contains(&Some(count)))
    }
}
