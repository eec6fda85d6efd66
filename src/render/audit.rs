//! The audit checks fast sampling, by rendering a few rays of each view with both fast and exact sampling.
//!
//! They are drawn from the whole view with a fixed seed, so the verdict is the same for any crop.

use serde::{Deserialize, Serialize};

use super::frame::colour;
use super::{Sampling, Target, ViewRenderer};
use crate::error::Result;
use crate::metrics::Decibels;
use crate::random::Random;

/// Below this agreement a view is rendered exactly.
pub(crate) const AUDIT_FLOOR_DB: f64 = 48.0;
/// An exact ray costs about twenty fast ones, so the audit adds about a twentieth.
const PIXELS_PER_RAY: usize = 400;
const MIN_RAYS: usize = 64;
const MAX_RAYS: usize = 1024;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Audit {
    pub n_rays: usize,
    /// The PSNR of the fast colours against the exact ones.
    pub agreement_db: Decibels,
}

impl Audit {
    pub fn passes(&self) -> bool {
        self.agreement_db.0 >= AUDIT_FLOOR_DB
    }
}

pub(super) fn run(renderer: &mut ViewRenderer, target: &Target, max_rays: usize) -> Result<Audit> {
    let width = target.camera.width as usize;
    let n_pixels = width * target.camera.height as usize;
    let n_rays = (n_pixels / PIXELS_PER_RAY).min(max_rays).clamp(MIN_RAYS, MAX_RAYS).min(n_pixels);
    let mut random = Random::new(0);
    // One ray is drawn from each equal stretch of the pixels, so that no part of the view goes unseen.
    let draw = |ray: usize| {
        let [start, end] = [ray, ray + 1].map(|ray| ray * n_pixels / n_rays);
        let index = start + random.below(end - start);
        [(index % width) as u32, (index / width) as u32]
    };
    let pixels: Vec<[u32; 2]> = (0..n_rays).map(draw).collect();

    let field = renderer.field.clone();
    let mut colours = |sampling: Sampling| -> Result<Vec<f32>> {
        let mut values = Vec::new();
        let batches = pixels.chunks(renderer.workspace.plan.n_rays_per_batch() as usize).map(<[_]>::to_vec);
        renderer.trace(target, sampling, batches, &mut |pixels, sums| {
            pixels.iter().zip(sums).try_for_each(|(&at, sum)| colour(&field, at, sum).map(|it| values.extend(it)))
        })?;
        Ok(values)
    };
    let (fast, exact) = (colours(Sampling::Fast)?, colours(Sampling::Exact)?);
    let squared_error: f64 = fast.iter().zip(&exact).map(|(a, b)| f64::from(a - b).powi(2)).sum();
    Ok(Audit { n_rays, agreement_db: Decibels::of_error(squared_error / fast.len() as f64) })
}
