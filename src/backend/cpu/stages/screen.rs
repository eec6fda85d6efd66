//! Takes rays through empty space in a narrow precision, and stops each at its first sample that may have weight.
//!
//! A round advances either the rays in empty space or the others, so that each precision gets whole blocks.

use super::{LevelContext, Patch};
use crate::model::field::Screen;

/// Keeps the larger of those two sets of rays for this round. Returns whether it is the one in empty space.
pub(crate) fn choose_rays(Patch { rays, marching, .. }: &mut Patch) -> bool {
    let n_in_empty_space = marching.iter().filter(|&&ray| rays[ray as usize].is_in_empty_space).count();
    let screens = 2 * n_in_empty_space >= marching.len();
    marching.retain(|&ray| rays[ray as usize].is_in_empty_space == screens);
    screens
}

/// Leaves only the empty samples in the queue, and puts each ray back to its first other one. `raw_density` gives a
/// row's density in the narrow precision.
pub(crate) fn run(patch: &mut Patch, context: &LevelContext<'_>, screen: Screen, raw_density: impl Fn(usize) -> f32) {
    let (Patch { rays, samples, entries, .. }, activations) = (patch, &context.field.activations);
    entries.retain(|entry| {
        let (ray, row) = (&mut rays[entry.ray as usize], entry.row as usize);
        if ray.is_in_empty_space && !screen.is_empty(activations, &samples[row], raw_density(row)) {
            (ray.cursor, ray.is_in_empty_space) = (entry.range.first, false);
            ray.screened_density = Some(raw_density(row));
        }
        ray.is_in_empty_space
    });
}

/// Checks the margin against the densities in f32, and gives the rays that have reached empty space back to the screen.
pub(crate) fn check(patch: &mut Patch, context: &LevelContext<'_>, screen: Screen, raw_density: impl Fn(usize) -> f32) {
    let (Patch { rays, samples, entries, .. }, activations) = (patch, &context.field.activations);
    for entry in entries {
        let (ray, row) = (&mut rays[entry.ray as usize], entry.row as usize);
        let nearly_loses = |narrow| screen.nearly_loses(activations, &samples[row], narrow, raw_density(row));
        ray.sum.doubts_screen |= u32::from(ray.screened_density.take().is_some_and(nearly_loses));
        ray.is_in_empty_space = screen.is_empty(activations, &samples[row], raw_density(row));
    }
}
