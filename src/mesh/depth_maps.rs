//! What each camera sees of the box: the depth at which half of a ray's light is gone.

use glam::{Affine3A, UVec2, Vec2, Vec3, Vec3Swizzles};

use super::lattice::Lattice;
use super::{Job, Method};
use crate::camera::{Bounds, Window};
use crate::error::Result;
use crate::model::field::Field;
use crate::render::{Target, ViewRenderer};

/// The most views that are used of a model that is cheap to evaluate, and of one that is costly.
const MAX_VIEWS: [usize; 2] = [48, 16];
/// A level set's maps only tell what is hidden. They have at most this many rays together.
const MAX_RAYS_FOR_DENSITY: f32 = 1e6;
/// Maps that are fused have about a ray for each cell, or for each two by two if rays are costly. They have no more than
/// this many together.
const MAX_RAYS_FOR_DEPTH: f32 = 12e6;
/// Even a coarse lattice's map has about this many rays, if the view has the pixels.
const MIN_RAYS_PER_MAP: f32 = 2000.0;

pub(super) fn max_views(field: &Field) -> usize {
    MAX_VIEWS[usize::from(field.is_costly())]
}

/// It has every `stride`-th pixel of the target's window. Rendering a smaller view would blur a mip-NeRF's surface.
pub(super) struct DepthMap {
    pub target: Target,
    stride: u32,
    size: UVec2,
    /// Each ray's depth and colour. One that passes through has the depth [`f32::MAX`].
    rays: Vec<(f32, [u8; 3])>,
    projection: Affine3A,
}

/// How a point appears in a map.
pub(super) struct Sighting {
    /// The point's own depth.
    pub depth: f32,
    /// The depths and the colours of the four rays around it, row by row, and where it lies between them.
    pub around: [f32; 4],
    pub colours: [[u8; 3]; 4],
    pub within: Vec2,
    /// The distance between neighbouring rays there.
    pub spacing: f32,
}

impl DepthMap {
    /// `target` is a pinhole. `tell` is given the share of the rays that are done.
    pub fn render(
        renderer: &mut ViewRenderer,
        target: Target,
        stride: u32,
        tell: &dyn Fn(f64) -> Result<()>,
    ) -> Result<Self> {
        let size = (UVec2::new(target.window.width, target.window.height) + stride - 1) / stride;
        let mut map = Self { projection: target.projection(), target, stride, size, rays: Vec::new() };
        let pixels = Vec::from_iter((0..size.element_product()).map(|index| map.pixel(index)));
        map.rays = renderer.surfaces(&map.target, &pixels, tell)?;
        Ok(map)
    }

    /// Renders the part of each view that shows the lattice.
    pub fn of_lattice(
        renderer: &mut ViewRenderer,
        views: &[Target],
        lattice: &Lattice,
        method: Method,
        job: &Job<'_>,
    ) -> Result<Vec<Self>> {
        let per_view =
            if method == Method::Depth { MAX_RAYS_FOR_DEPTH } else { MAX_RAYS_FOR_DENSITY } / views.len() as f32;
        let (cells_per_ray, mut maps) = (if renderer.field.is_costly() { 2.0 } else { 1.0 }, Vec::new());
        for (view, index) in views.iter().zip(0..) {
            let mut target = view.clone();
            let Some(window) = window_on(view, &lattice.bounds.grown(0.05)) else { continue };
            target.window = window;
            let distance =
                view.position().distance(lattice.bounds.centre()).max(0.25 * lattice.bounds.size().max_element());
            let pixels_per_cell = view.camera.focal.x as f32 * lattice.cell_size() / distance;
            let n_pixels = window.n_pixels() as f32;
            let wanted = (cells_per_ray * pixels_per_cell).min((n_pixels / MIN_RAYS_PER_MAP).sqrt()).round();
            let stride = (n_pixels / per_view).sqrt().ceil().max(wanted);
            let tell = |share: f64| job.reach_in_view("rendering depth", index, views.len(), share);
            maps.push(Self::render(renderer, target, stride as u32, &tell)?);
        }
        Ok(maps)
    }

    fn corner(&self) -> UVec2 {
        UVec2::new(self.target.window.x, self.target.window.y)
    }

    fn pixel(&self, index: u32) -> [u32; 2] {
        (self.corner() + self.stride * UVec2::new(index % self.size.x, index / self.size.x)).into()
    }

    pub fn n_rays(&self) -> usize {
        self.rays.len()
    }

    /// The points at which every `step`-th ray meets a surface, and their depths.
    pub fn hits(&self, step: usize) -> impl Iterator<Item = (Vec3, f32)> {
        let rays = self.rays.iter().zip(0..).step_by(step).filter(|((depth, _), _)| *depth < f32::MAX);
        rays.map(|(&(depth, _), index)| (self.target.world_point(self.pixel(index), depth.into()).as_vec3(), depth))
    }

    /// Returns `None` for a point that is outside the map.
    #[inline]
    pub fn sight(&self, point: Vec3) -> Option<Sighting> {
        let projected = self.projection.transform_point3(point);
        let at = (projected.xy() / projected.z - self.corner().as_vec2()) / self.stride as f32;
        if !(projected.z > 0.0 && at.min_element() >= 0.0 && at.cmplt((self.size - 1).as_vec2()).all()) {
            return None;
        }
        let (cell, width) = (at.as_uvec2(), self.size.x as usize);
        let rays = [0, 1, width, width + 1].map(|it| self.rays[cell.y as usize * width + cell.x as usize + it]);
        let spacing = self.stride as f32 * projected.z / self.target.camera.focal.x as f32;
        Some(Sighting {
            depth: projected.z,
            around: rays.map(|ray| ray.0),
            colours: rays.map(|ray| ray.1),
            within: at - cell.as_vec2(),
            spacing,
        })
    }
}

/// The pixels in which a box appears, if there are any.
fn window_on(view: &Target, bounds: &Bounds) -> Option<Window> {
    let projected = bounds.corners().map(|corner| view.projection().transform_point3(corner));
    if projected.iter().any(|corner| corner.z <= 0.0) {
        return projected.iter().any(|corner| corner.z > 0.0).then_some(view.window);
    }
    let Bounds { min, max } = projected.iter().map(|it| it / it.z).fold(Bounds::EMPTY, Bounds::with);
    let size = UVec2::new(view.window.width, view.window.height);
    let [low, high] = [min - 1.0, max + 3.0].map(|end| end.xy().as_uvec2().min(size));
    high.cmpgt(low).all().then(|| Window { x: low.x, y: low.y, width: high.x - low.x, height: high.y - low.y })
}

/// About `count` of the points at which the maps' rays meet a surface.
pub(super) fn some_hits(maps: &[DepthMap], count: usize) -> impl Iterator<Item = Vec3> {
    // An odd step does not keep to the same few columns of a map whose width is even.
    let step = (maps.iter().map(DepthMap::n_rays).sum::<usize>() / count) | 1;
    maps.iter().flat_map(move |map| map.hits(step)).map(|(point, _)| point)
}
