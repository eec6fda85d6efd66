//! Which views are for training, and which are held out.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumMessage, VariantArray};

use super::View;

const HOLD_OUT_EVERY: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumMessage, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub(crate) enum Split {
    Train,
    Val,
    Test,
}

impl Split {
    pub(super) const ALL: [Self; 3] = [Self::Train, Self::Val, Self::Test];

    pub(super) fn name(self) -> &'static str {
        self.get_serializations()[0]
    }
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

fn make_held_out(view: &mut View) {
    view.split = Split::Test;
    view.also_in = vec![Split::Val];
}
