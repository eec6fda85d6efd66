//! Evaluates a network at points of the grid, and says how far each is from having density. Points are in cells.

use glam::Vec3;

use super::{CELLS, OccupancyGrid};
use crate::error::Result;
use crate::model::Warp;
use crate::model::field::{Field, Sample};

/// Space is empty where its density, held from near to far, would absorb less than this.
const NEGLIGIBLE_OPTICAL_DEPTH: f32 = 0.01;
/// This bounds the host memory of one call to the device.
pub(super) const PROBES_PER_CALL: usize = 1 << 16;

pub(super) struct Prober<'a> {
    pub field: &'a Field,
    pub probe: &'a mut dyn FnMut(&[Sample]) -> Result<Vec<f32>>,
}

impl Prober<'_> {
    /// Gives each point's *excess*: its raw density less the [`threshold`]. An integrated encoding sees the whole of a
    /// box of `side` cells around the point.
    pub fn excess(&mut self, points: &[Vec3], side: f32) -> Result<Vec<f32>> {
        let (field, (corner, cell)) = (self.field, OccupancyGrid::corner_and_cell(self.field));
        let variance = if field.settings.integrate { (side * cell).powf(2.0) / 12.0 } else { Vec3::ZERO }.into();
        let sample = |&point: &Vec3| Sample { mean: (corner + point * cell).into(), variance, ..Sample::default() };
        let everywhere = (field.warp != Warp::Contract).then(|| threshold(field, Vec3::ZERO));
        // A value that is not finite counts as density, so that the ray that meets it reports it.
        let of_raw = |(raw, &point): (f32, &Vec3)| match raw.is_finite() {
            true => raw - everywhere.unwrap_or_else(|| threshold(field, point)),
            false => f32::INFINITY,
        };
        let mut excess = Vec::with_capacity(points.len());
        for points in points.chunks(PROBES_PER_CALL) {
            excess
                .extend((self.probe)(&Vec::from_iter(points.iter().map(sample)))?.into_iter().zip(points).map(of_raw));
        }
        Ok(excess)
    }
}

/// The raw density above which a point is not empty. It never rises with the distance from the grid's centre.
pub(super) fn threshold(Field { rays, warp, activations, .. }: &Field, point: Vec3) -> f32 {
    let whole = if rays.ndc { 2.0 } else { rays.far - rays.near };
    // This is the length of a whole ray, if all of it were stretched as space is at this point.
    let length = match *warp {
        Warp::None | Warp::Spherical { .. } => whole,
        Warp::Box { half_sides, .. } => whole.min(2.0 * Vec3::from(half_sides).length()),
        // The contracted cube has a side of 4, and a length within it stands for `radius^2` times as much.
        Warp::Contract => {
            let radius =
                (2.0 - 4.0 * ((point.floor() + 0.5) / CELLS as f32 - 0.5).abs().max_element()).min(1.0).recip();
            4.0 * radius * radius
        }
    };
    activations.raw_density(NEGLIGIBLE_OPTICAL_DEPTH / length)
}
