//! Adds each ray's new colours, front to back.

use super::Patch;
use crate::model::Activations;

/// `raw_colour` gives the colour of a row.
pub(crate) fn run(patch: &mut Patch, activations: &Activations, raw_colour: impl Fn(usize) -> [f32; 3]) {
    for entry in &patch.entries {
        let sum = &mut patch.rays[entry.ray as usize].sum;
        sum.n_colour_evaluations += 1;
        for (channel, raw) in sum.rgb.iter_mut().zip(raw_colour(entry.row as usize)) {
            sum.overflowed |= u32::from(!raw.is_finite());
            *channel += entry.weight * activations.colour(raw);
        }
    }
}
