//! The audit checks fast sampling, by rendering a few rays of each view with both fast and exact sampling.
//!
//! Some rays are spread evenly over the view, and others are aimed where a miss would show. A ray's error is divided by
//! the rate at which its pixel is drawn, so that the sum estimates the error of the whole view.

mod aim;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::frame::{colour, opacity};
use super::{Mode, Sampling, Target, ViewRenderer};
use crate::backend::{Precision, RaySum};
use crate::camera::Window;
use crate::error::Result;
use crate::io::images::Rows;
use crate::metrics::Decibels;
use crate::model::field::Field;

/// Below this agreement in colour, a view is rendered exactly.
pub(crate) const AUDIT_FLOOR_DB: f64 = 48.0;
/// This is the same for opacity and depth.
const GEOMETRY_FLOOR_DB: f64 = 38.0;
/// A narrower precision than f32 must also agree this well in colour with fast sampling in f32. An error of this size
/// lowers a score of 37 dB by 0.035 dB.
const PRECISION_FLOOR_DB: f64 = 58.0;
/// The error of bytes lies near that floor and mostly in a few pixels, so fewer even rays than this underestimate it.
const MIN_RAYS_FOR_BYTES: usize = 256;
/// An exact ray costs about twenty fast ones, so the even rays add about a twentieth.
const PIXELS_PER_RAY: usize = 400;
const MIN_RAYS: usize = 64;
const MAX_RAYS: usize = 1024;
/// Each way of aiming gets one ray for this many even ones.
const EVEN_PER_AIMED: usize = 4;

/// Each agreement is a PSNR of fast sampling against exact sampling, estimated for the whole view.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Audit {
    pub n_rays: usize,
    /// The agreement of the colours.
    pub agreement_db: Decibels,
    /// Older reports lack this and the fields after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opacity_agreement_db: Option<Decibels>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth_agreement_db: Option<Decibels>,
    /// The narrowest precision that passed, or else f32. The agreements are those of this precision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
}

impl Audit {
    pub(super) fn new(n_rays: usize, [agreement_db, opacity, depth]: [Decibels; 3]) -> Self {
        Self {
            n_rays,
            agreement_db,
            opacity_agreement_db: Some(opacity),
            depth_agreement_db: Some(depth),
            precision: None,
        }
    }

    fn agreements(&self) -> [f64; 3] {
        [Some(self.agreement_db), self.opacity_agreement_db, self.depth_agreement_db]
            .map(|agreement| agreement.map_or(f64::INFINITY, |it| it.0))
    }

    pub fn passes(&self) -> bool {
        self.failure().is_none()
    }

    /// Describes the first agreement that is below its floor.
    pub fn failure(&self) -> Option<String> {
        let floors = [("colour", AUDIT_FLOOR_DB), ("opacity", GEOMETRY_FLOOR_DB), ("depth", GEOMETRY_FLOOR_DB)];
        let ((name, floor), db) = floors.into_iter().zip(self.agreements()).find(|&((_, floor), db)| db < floor)?;
        Some(format!("fast sampling agrees with exact to {db:.1} dB in {name}, below the floor of {floor} dB"))
    }
}

/// Audits a view before it is rendered. The rays come from the whole view, so the verdict is the same for any crop.
pub(super) fn before_render(renderer: &mut ViewRenderer, target: &Target, max_rays: usize) -> Result<Audit> {
    let (field, view) = (&*renderer.field, whole_view(target));
    let boxes = renderer.grid.iter().flat_map(|grid| grid.doubts(field));
    let windows: Vec<Window> = boxes.filter_map(|corners| target.window_around(field.warp, corners)).collect();
    let n_even = n_even_rays(view).min(max_rays.max(MIN_RAYS));
    let n_aimed = n_even.div_ceil(EVEN_PER_AIMED);
    let pixels = aim::evenly(view, n_even).into_iter().chain(aim::at_windows(&windows, n_aimed));
    let drawn: Vec<_> = pixels.map(|pixel| (pixel, aim::rate_at_windows(&windows, n_aimed, pixel))).collect();
    drop(windows);
    let precisions = precisions_from(renderer, renderer.kernel.precision(), n_even);
    estimate(renderer, target, &drawn, n_even, &precisions)
}

/// Adds rays where the fast render of the target's window differs most from the photograph.
///
/// They stand only for the part of the error that the earlier rays were unlikely to meet, and those rays may have met
/// some of it after all. So the two estimates are not added, and the worse one counts.
pub(super) fn after_render(
    renderer: &mut ViewRenderer,
    target: &Target,
    earlier: Audit,
    images: [&dyn Rows; 2],
) -> Result<Audit> {
    if renderer.grid.is_none() {
        // The model marches through its own cells, so fast sampling skips no space.
        return Ok(earlier);
    }
    let drawn = aim::at_differences(target.window, images, n_even_rays(target.window).div_ceil(EVEN_PER_AIMED))?;
    let (n_even, rendered) = (n_even_rays(whole_view(target)), earlier.precision.unwrap_or(Precision::F32));
    // The even rays have already held this precision to its own floor, so these need not be traced fast in f32 too.
    let mut later = estimate(renderer, target, &drawn, n_even, &[rendered])?;
    if !later.passes() && rendered != Precision::F32 {
        later = estimate(renderer, target, &drawn, n_even, &precisions_from(renderer, rendered, n_even))?;
    }
    let worse = std::array::from_fn(|index| Decibels(earlier.agreements()[index].min(later.agreements()[index])));
    Ok(Audit { precision: later.precision, ..Audit::new(earlier.n_rays + later.n_rays, worse) })
}

fn whole_view(target: &Target) -> Window {
    Window::whole(target.camera.width, target.camera.height)
}

fn n_even_rays(window: Window) -> usize {
    (window.n_pixels() / PIXELS_PER_RAY).clamp(MIN_RAYS, MAX_RAYS).min(window.n_pixels())
}

/// The kernel's precisions that an audit of this size can judge, from `narrowest` to f32.
fn precisions_from(renderer: &ViewRenderer, narrowest: Precision, n_even: usize) -> Vec<Precision> {
    let suits = |&it: &Precision| it >= narrowest && (it != Precision::I8 || n_even >= MIN_RAYS_FOR_BYTES);
    renderer.kernel.precisions().iter().copied().filter(suits).collect()
}

/// Traces each pixel exactly, and fast in each of `precisions`. Gives the audit of the first that passes and is close to
/// the last, or else of the last. A pixel comes with its rate among the aimed rays, to which the even rays' rate is added.
fn estimate(
    renderer: &mut ViewRenderer,
    target: &Target,
    drawn: &[([u32; 2], f64)],
    n_even: usize,
    precisions: &[Precision],
) -> Result<Audit> {
    let (field, n_pixels) = (renderer.field.clone(), whole_view(target).n_pixels() as f64);
    let exact = Mode { sampling: Sampling::Exact, precision: Precision::F32 };
    let fast = precisions.iter().map(|&precision| Mode { sampling: Sampling::Fast, precision });
    let modes = Vec::from_iter(std::iter::once(exact).chain(fast));
    // Each precision has its errors against exact sampling, and against the widest.
    let mut totals = vec![[[0.0; 3]; 2]; precisions.len()];
    // All the results of a chunk fit in the memory that is planned for those of one batch.
    for drawn in drawn.chunks((renderer.workspace.plan.n_rays_per_batch() as usize).div_ceil(modes.len())) {
        let mut sums = Vec::new();
        let batches = modes.iter().map(|&mode| (mode, drawn.iter().map(|&(pixel, _)| pixel).collect()));
        renderer.trace(target, batches, &mut |_, batch| {
            sums.push(batch.to_vec());
            Ok(())
        })?;
        let add = |totals: &mut [f64; 3], first: &[RaySum], second: &[RaySum]| -> Result<()> {
            for (&(pixel, rate), (first, second)) in drawn.iter().zip(first.iter().zip(second)) {
                let (errors, rate) = (squared_errors(&field, pixel, [first, second])?, rate * n_pixels + n_even as f64);
                totals.iter_mut().zip(errors).for_each(|(total, error)| *total += error / rate);
            }
            Ok(())
        };
        let (exact, widest) = (&sums[0], &sums[precisions.len()]);
        for (([to_exact, to_widest], fast), &precision) in totals.iter_mut().zip(&sums[1..]).zip(precisions) {
            match add(to_exact, fast, exact).and(add(to_widest, fast, widest)) {
                // A ray that overflows only in a narrow precision is a reason to take a wider one, and not an error.
                Err(_) if precision != Precision::F32 => to_exact[0] = f64::MAX,
                result => result?,
            }
        }
    }
    let audit = |index: usize| Audit {
        precision: Some(precisions[index]),
        ..Audit::new(drawn.len(), totals[index][0].map(Decibels::of_error))
    };
    let is_close = |&index: &usize| Decibels::of_error(totals[index][1][0]).0 >= PRECISION_FLOOR_DB;
    let passed = (0..precisions.len()).filter(is_close).map(audit).find(Audit::passes);
    Ok(passed.unwrap_or(audit(precisions.len() - 1)))
}

/// The squared errors of a ray's colour, opacity and depth.
fn squared_errors(field: &Field, pixel: [u32; 2], sums: [&RaySum; 2]) -> Result<[f64; 3]> {
    let colours = colour(field, pixel, sums[0])?.into_iter().zip(colour(field, pixel, sums[1])?);
    let colour = colours.map(|(fast, exact)| f64::from(fast - exact).powi(2)).sum::<f64>() / 3.0;
    let [fast, exact] = sums.map(|sum| f64::from(opacity(field, sum)));
    let [t_fast, t_exact] = sums.map(|sum| f64::from(sum.weighted_t) / f64::from(sum.opacity));
    // The error of depth is relative, except in NDC, whose `t` is already a share of the disparity. It counts only as
    // far as both rays are opaque, because the depth of a nearly empty ray means little.
    let depth = fast.min(exact) * (t_fast - t_exact) / if field.rays.ndc { 1.0 } else { t_fast.max(t_exact) };
    Ok([colour, (fast - exact).powi(2), if depth.is_finite() { depth * depth } else { 0.0 }])
}
