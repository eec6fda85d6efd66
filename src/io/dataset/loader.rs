//! Reads a dataset as the loaders of NeRF, mip-NeRF and their ports did.

use glam::{DMat3, DMat4, DVec3};

use super::{Dataset, Focal, Intrinsics, View, splits};
use crate::camera::rig::{outer, position};
use crate::camera::{ForwardFacing, Lens};
use crate::error::Result;
use crate::model::{Loader, Model};

/// No camera of a forward-facing capture turns further than this from the mean direction.
const MAX_FORWARD_DEGREES: f64 = 60.0;
/// Intrinsics that differ by less than this many pixels are the same.
const PIXEL_TOLERANCE: f64 = 0.01;

impl Dataset {
    /// Returns the dataset with the cameras, the order and the splits that the model was trained with.
    pub fn as_read_for(&self, model: &Model) -> Result<Self> {
        let mut dataset = model.dataset.as_ref().map_or_else(|| Ok(self.clone()), |rules| self.following(rules))?;
        if let Some(rules) = &model.dataset {
            let note = dataset.place(model.placement, rules)?.note;
            dataset.notes.extend(note);
        }
        if model.loader.is_blender {
            dataset.keep_only_field_of_view();
        }
        if let Some(every) = model.loader.llff_hold.filter(|_| dataset.forward_facing.is_some()) {
            hold_out(&mut dataset.views, every as usize);
        }
        Ok(dataset)
    }

    /// How the model's loader placed this capture, if it is one of LLFF's.
    pub fn llff_space(&self, loader: &Loader) -> Option<ForwardFacing> {
        self.forward_facing
            .map(|recentred| if loader.spherifies { spherified(&self.views, recentred) } else { recentred })
    }

    pub fn faces_forward(&self) -> bool {
        let axes = || self.views.iter().map(|view| view.world_from_camera.z_axis.truncate());
        let mean: DVec3 = axes().sum();
        axes().all(|axis| axis.angle_between(mean) <= MAX_FORWARD_DEGREES.to_radians())
    }

    /// The Blender loader makes every camera a centred pinhole, with the file's `camera_angle_x`.
    fn keep_only_field_of_view(&mut self) {
        let mut has_changed = self.bounds().is_some();
        for view in &mut self.views {
            let Some(angle) = view.file_angle_x else { continue };
            let (focal, own) = ([Some(Focal::Angle(angle)), None], view.intrinsics);
            view.intrinsics = Intrinsics { focal, centre: [None; 2], lens: Lens::Pinhole, ..own };
            has_changed |= differ(own, view.intrinsics);
        }
        if has_changed {
            let note = "the model was trained with the Blender loader, which reads only camera_angle_x and the poses, so \
                the other intrinsics, the distortion, near and far are not used";
            self.notes.push(note.into());
        }
    }
}

fn differ(a: Intrinsics, b: Intrinsics) -> bool {
    let numbers = |it: Intrinsics| [[0, 1].map(|axis| Some(it.focal_pixels()?[axis])), it.centre_pixels()].concat();
    let is_apart =
        |(a, b): (Option<f64>, Option<f64>)| a.zip(b).map_or(a != b, |(a, b)| (a - b).abs() > PIXEL_TOLERANCE);
    a.lens != b.lens || numbers(a).into_iter().zip(numbers(b)).any(is_apart)
}

/// Holds out `every` so many views, or with 0 the one that is nearest the middle of the cameras.
fn hold_out(views: &mut [View], every: usize) {
    let middle = views.iter().map(|view| position(&view.world_from_camera)).sum::<DVec3>() / views.len() as f64;
    let distance = |index: &usize| position(&views[*index].world_from_camera).distance(middle);
    let nearest = (0..views.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)));
    splits::hold_out(views, |index| if every > 0 { index.is_multiple_of(every) } else { Some(index) == nearest });
}

/// LLFF's `spherify` moves the origin to the point nearest all optical axes, turns z towards the cameras' mean
/// position, and scales their root mean square distance to 1. It starts from the recentred poses.
fn spherified(views: &[View], recentred: ForwardFacing) -> ForwardFacing {
    let ForwardFacing { scene_from_scaled, scale, bounds } = recentred;
    let origin = |view: &View| scene_from_scaled.transform_point3(scale * position(&view.world_from_camera));
    let (mut matrix, mut sum) = (DMat3::ZERO, DVec3::ZERO);
    for view in views {
        let axis = scene_from_scaled.transform_vector3(view.world_from_camera.z_axis.truncate());
        let across = DMat3::IDENTITY - outer(axis);
        (matrix, sum) = (matrix + across * across, sum + across * origin(view));
    }
    let centre = matrix.inverse() * sum;
    let z = views.iter().map(|view| origin(view) - centre).sum::<DVec3>().normalize();
    let x = DVec3::new(0.1, 0.2, 0.3).cross(z).normalize();
    let mean_square = views.iter().map(|view| origin(view).distance_squared(centre)).sum::<f64>() / views.len() as f64;
    let shrink = mean_square.sqrt().recip();
    let mut moved =
        DMat4::from_mat3_translation(DMat3::from_cols(x, z.cross(x), z), centre).inverse() * scene_from_scaled;
    moved.w_axis = (shrink * moved.w_axis.truncate()).extend(1.0);
    ForwardFacing { scene_from_scaled: moved, scale: scale * shrink, bounds: bounds.map(|bound| bound * shrink) }
}
