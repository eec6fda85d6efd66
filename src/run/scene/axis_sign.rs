//! Settles the one thing about a multinerf model's placement that its poses cannot: the sign of the x axis.
//!
//! The sign depends on the rounding of the machine that trained the model. So a few pixels of a training view are
//! rendered with each sign, on the host, and compared with the photograph.

use std::sync::Arc;

use glam::Vec3;

use super::Selection;
use crate::backend::device::Device;
use crate::camera::Window;
use crate::caveat::Caveat;
use crate::error::{Error, Result};
use crate::io::dataset::{Dataset, Doubt, Split};
use crate::io::images::Composited;
use crate::metrics::{Decibels, Scoring, grid_of_pixels};
use crate::model::Placement;
use crate::model::field::Field;
use crate::render::{RenderOptions, Sampling, Target, ViewRenderer};

/// The pixels form a grid with this many rows and columns.
const SIDE: u32 = 10;
/// The wrong sign costs a trained model 10 dB or more. A lead of less than this settles nothing.
const CLEAR_LEAD_DB: f64 = 3.0;

/// Returns the placement that fits, which is the field's or its half turn about z, and what the report is to say of it.
pub(super) fn settle(field: &Arc<Field>, dataset: &Dataset, doubt: Doubt) -> Result<(Placement, Option<Caveat>)> {
    let placements = [field.placement, field.placement.half_turned()];
    let (mut is_turned, mut is_settled, mut evidence) = (false, false, "no training photograph can be read".to_owned());
    if let Some((name, [own, turned])) = scores(field, dataset, placements)? {
        is_settled = (own - turned).abs() >= CLEAR_LEAD_DB;
        is_turned = turned > own && (is_settled || doubt != Doubt::None);
        let [chosen, other] = if is_turned { [turned, own] } else { [own, turned] };
        evidence = format!(
            "training view {name} scores about {chosen:.1} dB with the sign that is used, and {other:.1} dB with the other"
        );
    }
    let cause = match doubt {
        Doubt::None if !is_turned => None,
        Doubt::Axes => Some("the cameras spread equally along two axes, so the model's placement cannot be worked out"),
        _ if is_settled => Some("the sign of the placement's x axis was in doubt, and a photograph has settled it"),
        _ => Some("the sign of the placement's x axis is in doubt, and may be wrong"),
    };
    let caveat =
        cause.map(|cause| Caveat::of(&Error::input(format!("{cause}: {evidence}"), "").in_file(&dataset.path)));
    Ok((placements[usize::from(is_turned)], caveat))
}

/// The name of a training view, and its PSNR with each placement.
fn scores(field: &Arc<Field>, dataset: &Dataset, placements: [Placement; 2]) -> Result<Option<(String, [f64; 2])>> {
    let downscale = Selection::default().on(Some(dataset)).factor();
    let views = dataset.split(Split::Train).unwrap_or_default();
    // A photograph that cannot be read is an error only if it is to be scored.
    let readable = views.iter().find_map(|view| {
        let view = view.scaled(downscale).ok()?;
        let window = Window::whole(view.camera.width, view.camera.height);
        Some((view.photo.as_ref()?.composited(window, Scoring::default().blend_for(field)).ok()?, view))
    });
    let Some((photo, view)) = readable else { return Ok(None) };
    let mut renderer = ViewRenderer::new(&Device::Cpu, field, None, &RenderOptions::new(Sampling::Exact), [SIDE; 2])?;
    let [own, turned] = placements.map(|it| psnr(&mut renderer, &Target::placed(view.camera, field, it, None), &photo));
    Ok(Some((view.name, [own?, turned?])))
}

fn psnr(renderer: &mut ViewRenderer, target: &Target, photo: &Composited) -> Result<f64> {
    let (pixels, mut total) = (grid_of_pixels(photo, SIDE), 0.0);
    for (&[x, y], colour) in pixels.iter().zip(renderer.render_pixels(target, Sampling::Exact, &pixels, &|_| ())?.rgb) {
        total += f64::from(Vec3::from_slice(&photo.rgb.span(x, y, 1)?).distance_squared(colour.into()));
    }
    Ok(Decibels::of_error(total / (3 * pixels.len()) as f64).0)
}
