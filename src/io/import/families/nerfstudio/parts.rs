//! The parts that all of nerfstudio's methods share.

use super::section::Section;
use crate::error::Result;
use crate::model::{Footprint, Hierarchy, Level, Model, Network, Rays, Resampling, Sampler, Spacing};

pub(super) const RESAMPLING: Resampling =
    Resampling { blur: false, padding: 0.01, keeps_earlier: false, centres: true };

/// Rays have unit length. At evaluation they start at the camera, whatever near plane the run states.
pub(super) fn model(family: &str, networks: Vec<Network>, hierarchy: Hierarchy, far: f64) -> Model {
    let base = Model::nerf(networks);
    let far = (far as f32).min(Rays::MAX_FAR);
    let rays = Rays { pixel_offset: 0.5, is_unit: true, near: 0.0, far, ..base.rays };
    Model { family: family.into(), rays, sampler: Sampler::Hierarchical(hierarchy), ..base }
}

pub(super) fn midpoints(spacing: Spacing, levels: Vec<Level>) -> Hierarchy {
    Hierarchy { spacing, footprint: Footprint::Midpoint, resampling: RESAMPLING, levels, proposal: None }
}

pub(super) fn level(network: usize, settings: &Section<'_>, key: &str) -> Result<Level> {
    Ok(Level { network, n_samples: settings.count(key, None, 3..=Hierarchy::MAX_SAMPLES as usize)? as u32 })
}
