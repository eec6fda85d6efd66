//! What every format's reader returns, and which of its views are held out from training.

use glam::DMat4;

use super::{Split, View, Volume};
use crate::camera::ForwardFacing;
use crate::error::{Error, Result};
use crate::model::Orientation;

pub(super) const MAX_VIEWS: u64 = 100_000;
const HOLD_OUT_EVERY: usize = 8;

/// What a reader found. Its views have no names yet.
#[derive(Default)]
pub(super) struct Listing {
    pub format: &'static str,
    pub views: Vec<View>,
    /// Whether the reader has put the views in their splits.
    pub has_splits: bool,
    /// Each view's splits, from a source that nerfstudio does not read. The rule of a nerfstudio run replaces them.
    pub suggested_splits: Vec<Vec<Split>>,
    pub forward_facing: Option<ForwardFacing>,
    pub volume: Volume,
    pub applied_transform: Option<DMat4>,
    pub applied_scale: Option<f64>,
    pub orientation: Option<Orientation>,
    pub notes: Vec<String>,
}

pub(super) fn check_view_count(count: u64) -> Result<()> {
    if count <= MAX_VIEWS {
        return Ok(());
    }
    Err(Error::input(format!("it lists more than {MAX_VIEWS} views"), "divide it into smaller datasets"))
}

/// Makes every 8th image by name a test view, which also serves as val, and leaves the rest in train.
pub(super) fn hold_out(views: &mut [View]) {
    let any_found = views.iter().any(View::image_found);
    // A dataset without any images cannot be trained on, so all its cameras become test views.
    let cameras_only = views.iter().all(|view| view.image_path().is_none());
    let mut candidates: Vec<_> = views.iter_mut().filter(|view| view.image_found() || !any_found).collect();
    candidates.sort_by_cached_key(|view| view.images.parts.join("/"));
    candidates.into_iter().step_by(if cameras_only { 1 } else { HOLD_OUT_EVERY }).for_each(make_held_out);
}

/// Holds out every 8th view in the order of the poses, even when there are no images, as LLFF does.
pub(super) fn hold_out_in_order(views: &mut [View]) {
    views.iter_mut().step_by(HOLD_OUT_EVERY).for_each(make_held_out);
}

/// Gives each view its splits, of which it must have at least one.
pub(super) fn set_splits(views: &mut [View], splits: Vec<Vec<Split>>) {
    for (view, mut splits) in views.iter_mut().zip(splits) {
        (view.split, view.also_in) = (splits.remove(0), splits);
    }
}

pub(super) fn make_held_out(view: &mut View) {
    view.split = Split::Test;
    view.also_in = vec![Split::Val];
}
