//! The audit checks fast sampling, by rendering a few evenly spread rays of each view with both fast and exact sampling.
//! It finds an error that much of the view has. It cannot find a few lost floaters.

use serde::{Deserialize, Serialize};

use super::frame::{colour, opacity};
use super::{Sampling, Target, ViewRenderer};
use crate::backend::{Precision, RaySum};
use crate::camera::Window;
use crate::error::Result;
use crate::metrics::Decibels;
use crate::model::field::Field;
use crate::random::Random;

/// Below this agreement in colour, a view is rendered exactly.
pub(crate) const AUDIT_FLOOR_DB: f64 = 48.0;
/// This is the same for opacity and depth.
const GEOMETRY_FLOOR_DB: f64 = 38.0;
/// An exact ray costs about twenty fast ones, so the audit adds about a twentieth.
const PIXELS_PER_RAY: usize = 400;
const MIN_RAYS: usize = 64;
const MAX_RAYS: usize = 1024;

/// Each agreement is a PSNR of fast sampling against exact sampling.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Audit {
    pub n_rays: usize,
    /// The agreement of the colours.
    pub agreement_db: Decibels,
    /// A stored report may lack this and the fields after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opacity_agreement_db: Option<Decibels>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth_agreement_db: Option<Decibels>,
    /// The precision of the fast rays' last level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
}

impl Audit {
    /// Describes the first agreement that is below its floor.
    pub fn failure(&self) -> Option<String> {
        let agreements = [
            ("colour", AUDIT_FLOOR_DB, Some(self.agreement_db)),
            ("opacity", GEOMETRY_FLOOR_DB, self.opacity_agreement_db),
            ("depth", GEOMETRY_FLOOR_DB, self.depth_agreement_db),
        ];
        agreements.into_iter().find_map(|(name, floor, agreement)| {
            let Decibels(db) = agreement.filter(|it| it.0 < floor)?;
            Some(format!("fast sampling agrees with exact to {db:.1} dB in {name}, below the floor of {floor} dB"))
        })
    }
}

impl ViewRenderer {
    /// Decides how a view is sampled. Only fast sampling is audited.
    pub fn audit(&mut self, target: &Target) -> Result<(Sampling, Option<Audit>)> {
        self.audit_briefly(target, usize::MAX)
    }

    /// Audits with no more than `max_rays`, or than the least that any audit takes. The rays come from the whole view,
    /// so the verdict is the same for any crop.
    pub fn audit_briefly(&mut self, target: &Target, max_rays: usize) -> Result<(Sampling, Option<Audit>)> {
        if self.sampling != Sampling::Fast {
            return Ok((self.sampling, None));
        }
        let view = Window::whole(target.camera.width, target.camera.height);
        let n_rays = (view.n_pixels() / PIXELS_PER_RAY).min(max_rays).clamp(MIN_RAYS, MAX_RAYS).min(view.n_pixels());
        let mut totals = [0.0; 3];
        // Both results of a chunk fit in the memory that is planned for those of one batch.
        for pixels in spread(view, n_rays).chunks((self.n_rays_per_batch() as usize).div_ceil(2)) {
            let mut sums = Vec::new();
            let batches = [Sampling::Exact, Sampling::Fast].map(|sampling| (sampling, pixels.to_vec()));
            self.trace(target, batches.into_iter(), |_, batch| {
                sums.extend_from_slice(batch);
                Ok(())
            })?;
            for (&pixel, (exact, fast)) in pixels.iter().zip(sums.iter().zip(&sums[pixels.len()..])) {
                let errors = squared_errors(&self.field, pixel, [fast, exact])?;
                totals.iter_mut().zip(errors).for_each(|(total, error)| *total += error);
            }
        }
        let [agreement_db, opacity, depth] = totals.map(|total| Decibels::of_error(total / n_rays as f64));
        let precision = Some(self.kernel.precision());
        let audit = Audit {
            n_rays,
            agreement_db,
            opacity_agreement_db: Some(opacity),
            depth_agreement_db: Some(depth),
            precision,
        };
        Ok((if audit.failure().is_some() { Sampling::Exact } else { Sampling::Fast }, Some(audit)))
    }
}

/// Draws one pixel from each equal stretch of a view's pixels, so that no part of it goes unseen.
fn spread(view: Window, n_rays: usize) -> Vec<[u32; 2]> {
    let (mut random, width) = (Random::new(0), view.width as usize);
    let draw = |ray: usize| {
        let [start, end] = [ray, ray + 1].map(|ray| ray * view.n_pixels() / n_rays);
        let index = start + random.below(end - start);
        [(index % width) as u32, (index / width) as u32]
    };
    (0..n_rays).map(draw).collect()
}

/// The squared errors of a ray's colour, opacity and depth.
fn squared_errors(field: &Field, pixel: [u32; 2], sums @ [fast, exact]: [&RaySum; 2]) -> Result<[f64; 3]> {
    // A ray that overflows only in a narrow precision is a reason to render exactly, and not an error.
    let (exact, Ok(fast)) = (colour(field, pixel, exact)?, colour(field, pixel, fast)) else { return Ok([1.0; 3]) };
    let colour = fast.into_iter().zip(exact).map(|(fast, exact)| f64::from(fast - exact).powi(2)).sum::<f64>() / 3.0;
    let [fast, exact] = sums.map(|sum| f64::from(opacity(field, sum)));
    let [t_fast, t_exact] = sums.map(|sum| f64::from(sum.weighted_t) / f64::from(sum.opacity));
    // The error of depth is relative, except in NDC, whose `t` is already a share of the disparity. It counts only as
    // far as both rays are opaque, because the depth of a nearly empty ray means little.
    let depth = fast.min(exact) * (t_fast - t_exact) / if field.rays.ndc { 1.0 } else { t_fast.max(t_exact) };
    Ok([colour, (fast - exact).powi(2), if depth.is_finite() { depth * depth } else { 0.0 }])
}
