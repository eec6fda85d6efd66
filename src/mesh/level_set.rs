//! The surface on which the density has one level, without the parts that no camera sees.
//!
//! Nothing has trained the density where no camera sees it, and a hash grid is hollow there. So an object's hidden inside
//! counts as solid, which keeps its mesh closed. In a capture, what is hidden counts as unknown.

use std::f32::consts::{LN_2, PI};

use glam::{UVec3, Vec3};
use rayon::prelude::*;

use super::Volume;
use super::bricks::SIDE;
use super::depth_maps::{DepthMap, some_hits};
use super::lattice::{Lattice, points_below};
use super::survey::quantile;
use crate::camera::Bounds;
use crate::error::{Error, Result, Setting};
use crate::model::Activation;
use crate::render::ViewRenderer;

/// The default level is this share of the median density at which rays lose half their light. If density rises
/// exponentially, they have lost a tenth there. A higher level is pitted wherever the surface is softer than usual.
const LEVEL_SHARE: f32 = 0.15;
/// Above this quantile a level asks for the dense cores, and not for what the cameras see. Then nothing is made solid.
const MAX_QUANTILE_TO_FILL: f64 = 0.9;
/// Colours are taken from no deeper than this share of the box.
const MAX_COLOUR_DEPTH: f32 = 0.01;
/// Fewer views leave much of an object's outside hidden too.
const MIN_VIEWS_TO_FILL: usize = 12;
/// A point is hidden if it is this many cells and this many spacings of rays behind the surface, in every map.
const HIDDEN_MARGIN: f32 = 1.5;
const N_HITS: usize = 100_000;
/// Seeds are also looked for on a coarse lattice with about this many cells a side, which finds a level that no ray ends on.
const COARSE_CELLS: u32 = 40;
/// The convex hull is approximated by planes in this many directions, and along the axes.
const N_HULL_PLANES: usize = 128;
/// The logarithm of the density over the level is not taken below this, because empty space has a density of 0.
const MIN_LOGARITHM: f32 = -6.0;

pub(super) struct LevelSet<'a> {
    renderer: &'a mut ViewRenderer,
    visibility: Visibility<'a>,
    pub level: f32,
    /// Rays take their colours from about this far beneath the level.
    pub colour_depth: f32,
    is_closed: bool,
    hits: Vec<Vec3>,
    /// The planes around the visible surface, as normals and offsets. Only what is hidden inside them is made solid.
    hull: Vec<(Vec3, f32)>,
    /// The least and the greatest density that has been found.
    found: [f32; 2],
    bounds: Bounds,
}

struct Visibility<'a> {
    maps: &'a [DepthMap],
    cell_size: f32,
}

impl Visibility<'_> {
    /// By how many cells a point is hidden from every map. Returns `None` if one sees it by more than a cell.
    fn hidden_by(&self, point: Vec3) -> Option<f32> {
        self.maps.iter().filter_map(|map| map.sight(point)).try_fold(f32::MAX, |least, sighting| {
            let surface = sighting.around.into_iter().fold(0.0, f32::max);
            let cells = (sighting.depth - surface - HIDDEN_MARGIN * sighting.spacing) / self.cell_size - HIDDEN_MARGIN;
            (cells > -1.0).then_some(least.min(cells))
        })
    }
}

impl<'a> LevelSet<'a> {
    pub fn new(
        renderer: &'a mut ViewRenderer,
        maps: &'a [DepthMap],
        lattice: &Lattice,
        level: Option<f32>,
        is_closed: bool,
    ) -> Result<Self> {
        let (visibility, bounds) = (Visibility { maps, cell_size: lattice.cell_size() }, lattice.bounds);
        if maps.is_empty() {
            let error =
                Error::usage(format!("no camera sees the box {bounds}"), "give `box` in the dataset's coordinates");
            return Err(error.about([Setting::Box]));
        }
        let (hits, found) = (Vec::from_iter(some_hits(maps, N_HITS)), [f32::MAX, 0.0]);
        let mut volume = Self {
            renderer,
            visibility,
            level: 1.0,
            colour_depth: 0.0,
            is_closed,
            hits: Vec::new(),
            hull: Vec::new(),
            found,
            bounds,
        };
        let mut densities = volume.densities(&hits)?;
        volume.found = found;
        densities.retain(|&density| density > 0.0);
        let at_surface = |share: f64| (!densities.is_empty()).then(|| quantile(densities.iter().copied(), share));
        // Three digits are easier to read, and to type again. With no surface, the level makes the box half opaque.
        let by_default = at_surface(0.5).map_or(LN_2 / bounds.size().max_element(), |median| LEVEL_SHARE * median);
        volume.level = level.unwrap_or_else(|| format!("{by_default:.2e}").parse().unwrap_or(by_default));
        // Whether density rises linearly or exponentially, this is close to the way from the level to the median.
        let to_median = at_surface(0.5).map_or(0.0, |median| 1.4 * (1.0 - volume.level / median) / median);
        volume.colour_depth = to_median.clamp(0.0, MAX_COLOUR_DEPTH * bounds.size().max_element());
        if is_closed && maps.len() >= MIN_VIEWS_TO_FILL && at_surface(MAX_QUANTILE_TO_FILL) >= Some(volume.level) {
            volume.hull = hull(&hits);
        }
        Ok(Self { hits, ..volume })
    }

    fn densities(&mut self, points: &[Vec3]) -> Result<Vec<f32>> {
        let points = Vec::from_iter(points.iter().map(|point| point.to_array()));
        let values = self.renderer.query(&self.visibility.maps[0].target, &points, None, false)?;
        let densities = Vec::from_iter(values.iter().map(|value| value.density));
        self.found = densities.iter().fold(self.found, |[least, most], &it| [least.min(it), most.max(it)]);
        Ok(densities)
    }

    pub fn why_empty(&self) -> Error {
        let Self { level, bounds, found: [least, most], .. } = self;
        let cause = format!(
            "no camera sees a surface at the level {level:?}: the densities that were found in the box {bounds} run from {least:.3e} to {most:.3e}"
        );
        Error::input(cause, "give a `level` between those, or give another `box`").about([Setting::Level, Setting::Box])
    }
}

fn hull(points: &[Vec3]) -> Vec<(Vec3, f32)> {
    let on_spiral = |index: usize| {
        let z = 1.0 - (2 * index + 1) as f32 / N_HULL_PLANES as f32;
        ((1.0 - z * z).sqrt() * glam::Vec2::from_angle(index as f32 * PI * (3.0 - 5f32.sqrt()))).extend(z)
    };
    let normals = (0..N_HULL_PLANES).map(on_spiral).chain(Vec3::AXES).chain(Vec3::AXES.map(|axis| -axis));
    // A quantile leaves out floaters.
    normals.map(|normal| (normal, quantile(points.iter().map(|point| point.dot(normal)), 0.998))).collect()
}

impl Volume for LevelSet<'_> {
    fn values(&mut self, points: &[Vec3]) -> Result<Vec<f32>> {
        let densities = self.densities(points)?;
        let Self { visibility, hull, level, is_closed, .. } = &*self;
        // Between two points, this is the function of the density that is closest to linear.
        let is_exponential = self.renderer.field.activations.density == Activation::Exp;
        let value = |(&point, density): (&Vec3, f32)| {
            let own = if is_exponential { (density / level).ln().max(MIN_LOGARITHM) } else { density / level - 1.0 };
            let own = own.min(1e6);
            if !is_closed {
                return if visibility.hidden_by(point) > Some(HIDDEN_MARGIN) { f32::NAN } else { own };
            }
            let hidden_by = (own <= 0.0 && !hull.is_empty()).then(|| visibility.hidden_by(point)).flatten();
            let inside = hull.iter().map(|(normal, offset)| (offset - point.dot(*normal)) / visibility.cell_size);
            hidden_by.map_or(own, |cells| own.max(inside.fold(cells, f32::min)))
        };
        Ok(points.par_iter().zip(densities).map(value).collect())
    }

    fn seeds(&mut self, lattice: &Lattice) -> Result<Vec<UVec3>> {
        let mut seeds = Vec::from_iter(self.hits.iter().filter_map(|&point| lattice.cell_of(point)));
        let step = lattice.cells.max_element().div_ceil(COARSE_CELLS);
        let size = lattice.cells / step + 1;
        let points = Vec::from_iter(points_below(size).map(|at| lattice.position((step * at).as_vec3())));
        let values = self.values(&points)?;
        for (index, at) in points_below(size).enumerate() {
            for (axis, pitch) in
                [1, size.x, size.x * size.y].into_iter().enumerate().filter(|&(axis, _)| at[axis] + 1 < size[axis])
            {
                let enters = |outer: usize, inner: usize| {
                    values[outer] <= 0.0 && values[inner] > 0.0 && self.visibility.hidden_by(points[outer]).is_none()
                };
                if enters(index, index + pitch as usize) || enters(index + pitch as usize, index) {
                    let along = (0..step).step_by(SIDE as usize).chain([step - 1]);
                    seeds.extend(along.map(|offset| step * at + offset * UVec3::AXES[axis]));
                }
            }
        }
        Ok(seeds)
    }
}
