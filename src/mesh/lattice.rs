//! The corners of the cells that divide the box.

use glam::{UVec3, Vec3};

use crate::camera::Bounds;
use crate::error::{Error, Result, Setting};

/// A cell spans at least this many steps of a 32-bit float, so that no two vertices fall together.
const MIN_FLOAT_STEPS: f32 = 128.0;

pub(super) struct Lattice {
    pub bounds: Bounds,
    /// The cells along each axis. There is one more point than that.
    pub cells: UVec3,
    /// A cell's sides. It is as near to a cube as a whole number of cells allows.
    pub step: Vec3,
}

impl Lattice {
    pub fn new(bounds: Bounds, resolution: u32) -> Result<Self> {
        let size = bounds.size();
        let cells = (size / size.max_element() * resolution as f32).round().as_uvec3().max(UVec3::splat(2));
        let step = size / cells.as_vec3();
        if !step.cmpgt(MIN_FLOAT_STEPS * f32::EPSILON * bounds.min.abs().max(bounds.max.abs())).all() {
            let cause = format!("the cells of the box {bounds} are too small for 32-bit floats to resolve");
            let error = Error::usage(cause, "give a lower `resolution`, or give a larger `box`");
            return Err(error.about([Setting::Resolution, Setting::Box]));
        }
        Ok(Self { bounds, cells, step })
    }

    pub fn cell_size(&self) -> f32 {
        self.step.max_element()
    }

    /// `at` counts cells from the box's low corner.
    pub fn position(&self, at: Vec3) -> Vec3 {
        self.bounds.min + at * self.step
    }

    /// The low corner of the cell that holds a point, if one does.
    pub fn cell_of(&self, point: Vec3) -> Option<UVec3> {
        self.bounds.contains(point).then(|| ((point - self.bounds.min) / self.step).as_uvec3().min(self.cells - 1))
    }
}

/// The points from zero up to `size`, which is excluded. x varies fastest.
pub(super) fn points_below(size: UVec3) -> impl Iterator<Item = UVec3> {
    (0..size.z).flat_map(move |z| (0..size.y).flat_map(move |y| (0..size.x).map(move |x| UVec3::new(x, y, z))))
}
