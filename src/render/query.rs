//! Evaluates the field at points of the dataset's world.
//!
//! A back end sees only the encoding's domain. The maps that lead there, and the chain rule back through them, are here.

use glam::{Affine3A, Vec2, Vec3, Vec3Swizzles};
use rayon::prelude::*;

use super::{Target, ViewRenderer};
use crate::backend::cpu::stages::rays::to_ndc;
use crate::backend::{Query, RawOutput, Sample};
use crate::error::{Error, Result};
use crate::model::field::Field;
use crate::model::{Footprint, ViewDirection, Warp};

/// This bounds the host memory of one call to the device, and the wait for an interrupt.
const POINTS_PER_CALL: usize = 1 << 14;
/// An integrated encoding is never trained without variance, and its highest octaves would then add noise. So a point
/// becomes a Gaussian whose standard deviation is this share of a ray: about half a pixel of a 400 x 400 view of lego.
/// Where rays go on for ever, it is this share of the unit ball's radius.
const FOOTPRINT: f32 = 1.0 / 1024.0;

/// What the field has at one point.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FieldValue {
    /// The density is per unit of length in the dataset's world, or in NDC for a model that is in NDC.
    pub density: f32,
    /// This is zero unless it was asked for.
    pub gradient: [f32; 3],
    /// This is zero if no direction was given, and where the field is not defined.
    pub rgb: [f32; 3],
}

/// The way from the dataset's world to the model's.
struct Space<'a> {
    field: &'a Field,
    field_from_world: Affine3A,
    ndc_scale: Vec2,
}

impl ViewRenderer {
    /// `target` is any view of the dataset in whose world the points are. There is a direction for each point, or none.
    pub fn query(
        &mut self,
        target: &Target,
        points: &[[f32; 3]],
        directions: Option<&[[f32; 3]]>,
        with_gradient: bool,
    ) -> Result<Vec<FieldValue>> {
        let (field, ndc_scale) = (&*self.field, target.ndc_scale.as_vec2());
        let space =
            Space { field, field_from_world: Affine3A::from_mat4(target.field_from_world().as_mat4()), ndc_scale };
        let (is_occupied, mut values) = (field.sampler.is_occupied(), Vec::with_capacity(points.len()));
        for points in points.chunks(POINTS_PER_CALL) {
            self.interrupt.check()?;
            let placed =
                Vec::from_iter(points.iter().map(|&point| space.field_from_world.transform_point3(point.into())));
            let samples = Vec::from_iter(placed.iter().map(|&point| space.sample(point).unwrap_or_default()));
            let directions = directions.map(|all| {
                let own = placed.iter().zip(&all[values.len()..]);
                Vec::from_iter(own.map(|(&point, &direction)| space.view_direction(point, direction.into()).into()))
            });
            let (network, directions) = (field.mlps.len() - 1, directions.as_deref());
            let raw = self.tracer.query(&Query { network, samples: &samples, directions, with_gradient })?;
            values.par_extend(placed.par_iter().zip(raw).map(|(&point, raw)| {
                let is_defined = space.sample(point).is_some();
                let rgb = raw
                    .rgb
                    .map(|raw| if is_defined && directions.is_some() { field.activations.colour(raw) } else { 0.0 });
                let occupied = (is_defined && is_occupied(point)).then(|| space.density(point, &raw));
                FieldValue { rgb, ..occupied.unwrap_or_default() }
            }));
        }
        let is_finite = |it: &FieldValue| it.gradient.iter().chain(&it.rgb).chain([&it.density]).all(|x| x.is_finite());
        match values.iter().position(|value| !is_finite(value)) {
            Some(index) => Err(Error::input(
                format!("the field overflows at point {index}, which is {:?}", points[index]),
                "check that the points are in the dataset's coordinates",
            )),
            None => Ok(values),
        }
    }
}

/// The points that these methods take have been placed in the model's world, but not yet mapped to NDC or warped.
impl Space<'_> {
    fn in_ndc(&self, point: Vec3) -> Vec3 {
        if self.field.rays.ndc { (-self.ndc_scale * point.xy() / point.z).extend(1.0 + 2.0 / point.z) } else { point }
    }

    /// Returns `None` where the field is not defined: outside its warp's box, or nearer than NDC's near plane.
    fn sample(&self, point: Vec3) -> Option<Sample> {
        let Field { rays, warp, sampler, .. } = self.field;
        let mean = warp.apply(self.in_ndc(point)).filter(|_| !rays.ndc || point.z <= -1.0)?;
        let length = match sampler.hierarchy().map(|hierarchy| hierarchy.footprint) {
            Some(Footprint::Frustum { integrate: true, .. }) if *warp == Warp::None => rays.far - rays.near,
            Some(Footprint::Frustum { integrate: true, .. }) => 1.0,
            Some(Footprint::Hexagon { sigma_scale }) if sigma_scale > 0.0 => warp.scale_at(Vec3::ZERO),
            _ => 0.0,
        };
        let deviation = FOOTPRINT * length;
        Some(Sample { mean: mean.into(), variance: [deviation * deviation; 3], ..Sample::default() })
    }

    /// What the network is given for a ray that passes through `point` along a direction of the dataset's world.
    fn view_direction(&self, point: Vec3, direction: Vec3) -> Vec3 {
        let unit = self.field_from_world.matrix3.mul_vec3(direction / direction.abs().max_element()).normalize();
        // A forward-facing capture has only rays along -z. Any other direction is tilted that way, to stay finite.
        let forward = unit.with_z(unit.z.min(-0.01));
        match self.field.rays.view_direction() {
            ViewDirection::Unit => unit,
            // A ray is one unit long on its camera's axis, which is close to -z.
            ViewDirection::BeforeNdc => forward / -forward.z,
            ViewDirection::InNdc => to_ndc(self.ndc_scale, point, forward).1,
        }
    }

    /// Applies the activation, and takes the gradient back through it, the warp, NDC and the placement.
    fn density(&self, point: Vec3, raw: &RawOutput) -> FieldValue {
        let Field { rays, warp, activations, sampler, .. } = self.field;
        let mut gradient =
            warp.pull_back(self.in_ndc(point), activations.density_slope(raw.density) * Vec3::from(raw.gradient));
        let mut per_length = self.field_from_world.matrix3.x_axis.length() / sampler.unit_length();
        if rays.ndc {
            let across = -self.ndc_scale * gradient.xy() / point.z;
            (gradient, per_length) =
                (across.extend(-(across.dot(point.xy()) + 2.0 * gradient.z / point.z) / point.z), 1.0);
        }
        let gradient = per_length * self.field_from_world.matrix3.transpose().mul_vec3(gradient);
        // An activation could hide a NaN.
        let density = if raw.density.is_finite() { per_length * activations.density(raw.density) } else { f32::NAN };
        FieldValue { density, gradient: gradient.into(), rgb: [0.0; 3] }
    }
}
