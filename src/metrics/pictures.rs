//! Normals, and mip-NeRF's three pictures of depth.

use bytemuck::Zeroable;

use super::Tiler;
use crate::backend::{CameraParams, Filter, FilterParams};
use crate::camera::Window;
use crate::error::Result;
use crate::io::images::{Raster, Rows, Storage, StoredImage, computed};

const TURBO: &[u8; 3 * 256] = include_bytes!("../../assets/turbo.rgb");
/// A pixel with no more opacity than this shows haze, and not a surface.
pub(crate) const SOLID_OPACITY: f32 = 0.5;
/// Haze may widen the scale of a depth picture by this factor before it is left out of the range.
const MAX_STRETCH: f64 = 1.5;

/// The depths that the two ends of a depth picture's colours stand for.
#[derive(Clone, Copy)]
pub(crate) enum DepthRange {
    /// These are the nearest and the farthest of all pixels that have any opacity, as in mip-NeRF.
    AllPixels,
    /// The same, unless haze would stretch the range. Then they are those of the solid pixels.
    WithoutHaze,
    Fixed([f32; 2]),
}

/// A view's depth and opacity, and where the images that are made from them are kept.
#[derive(Clone, Copy)]
pub(crate) struct DepthMap<'a> {
    pub depth: &'a dyn Rows,
    pub opacity: &'a dyn Rows,
    pub storage: Storage<'a>,
}

impl DepthMap<'_> {
    /// Returns unit world-space normals, which are zero where there is no depth, and their picture.
    pub fn normals(self, tiler: &mut Tiler, camera: CameraParams, window: Window) -> Result<[StoredImage; 2]> {
        let params = FilterParams { camera, origin: [window.x, window.y], ..Zeroable::zeroed() };
        self.filter(tiler, (Filter::Normals, params), 0, [self.picture()?, self.picture()?])
    }

    pub fn colours(self, tiler: &mut Tiler, range: DepthRange) -> Result<StoredImage> {
        let [nearest, farthest] = self.range(range)?;
        let curve_range = [farthest, nearest.min(farthest)].map(|z| curve(z) as f32);
        let turbo = std::array::from_fn(|i| u32::from_le_bytes([TURBO[3 * i], TURBO[3 * i + 1], TURBO[3 * i + 2], 0]));
        self.plane(tiler, Filter::DepthColours, FilterParams { curve_range, turbo, ..Zeroable::zeroed() }, 0)
    }

    /// Returns the `depth_mod` picture.
    pub fn bands(self, tiler: &mut Tiler) -> Result<StoredImage> {
        self.plane(tiler, Filter::DepthColours, FilterParams { curve_range: [0.0, 1.0], ..Zeroable::zeroed() }, 1)
    }

    /// Returns the `depth_normals` picture. As in mip-NeRF, depth is first scaled so that its variance is the mean of
    /// the pixel coordinates' variances.
    pub fn shaded(self, tiler: &mut Tiler) -> Result<StoredImage> {
        let (mut count, mut sums, mut squares) = (0.0, glam::DVec3::ZERO, glam::DVec3::ZERO);
        self.for_each_visible(|point, _| (count, sums) = (count + 1.0, sums + point))?;
        let mean = sums / count;
        self.for_each_visible(|point, _| squares += (point - mean) * (point - mean))?;
        // Any scale suits a depth that does not vary; a bounded one keeps the slopes finite.
        let [x, y, z] = squares.into();
        let depth_scale = if z > 0.0 { (0.5 * (x + y) / z).sqrt().min(1e9) as f32 } else { 0.0 };
        self.plane(tiler, Filter::DepthNormals, FilterParams { depth_scale, ..Zeroable::zeroed() }, 0)
    }

    /// Returns the nearest and the farthest depth of the picture's colours. The first is the greater if nothing is visible.
    pub fn range(self, range: DepthRange) -> Result<[f64; 2]> {
        if let DepthRange::Fixed(range) = range {
            return Ok(range.map(f64::from));
        }
        let mut ranges = [[f64::MAX, 0.0]; 2];
        self.for_each_visible(|point, opacity| {
            for [low, high] in &mut ranges[..1 + usize::from(opacity > SOLID_OPACITY)] {
                (*low, *high) = (low.min(point.z), high.max(point.z));
            }
        })?;
        let [of_all, of_solid] = ranges.map(|[low, high]| curve(low) - curve(high));
        let is_stretched =
            matches!(range, DepthRange::WithoutHaze) && of_solid > 0.0 && of_all > MAX_STRETCH * of_solid;
        Ok(ranges[usize::from(is_stretched)])
    }

    /// Gives the column, row and depth of every pixel whose opacity is above 0, and that opacity.
    fn for_each_visible(self, mut visit: impl FnMut(glam::DVec3, f32)) -> Result<()> {
        for y in 0..self.depth.size()[1] {
            for (x, (z, opacity)) in self.depth.row(y)?.into_iter().zip(self.opacity.row(y)?).enumerate() {
                if opacity > 0.0 {
                    visit([x as f64, y.into(), z.into()].into(), opacity);
                }
            }
        }
        Ok(())
    }

    /// Runs the filter, and keeps `N` of its planes from the `first` on.
    fn filter<const N: usize>(
        self,
        tiler: &mut Tiler,
        (filter, params): (Filter, FilterParams),
        first: usize,
        mut planes: [StoredImage; N],
    ) -> Result<[StoredImage; N]> {
        tiler.run(filter, params, [self.depth, self.opacity], &mut |tile, output| {
            planes.iter_mut().zip(output.chunks(3 * tile.n_pixels()).skip(first)).try_for_each(|(plane, values)| {
                values
                    .chunks(3 * tile.width as usize)
                    .zip(tile.y..)
                    .try_for_each(|(row, y)| plane.write(tile.x, y, row))
            })
        })?;
        Ok(planes)
    }

    fn plane(self, tiler: &mut Tiler, filter: Filter, params: FilterParams, index: usize) -> Result<StoredImage> {
        self.filter(tiler, (filter, params), index, [self.picture()?]).map(|[plane]| plane)
    }

    fn picture(self) -> Result<StoredImage> {
        StoredImage::new(self.depth.size(), 3, self.storage)
    }
}

/// The colour of a depth picture, from 0 at its farthest depth to 1 at its nearest.
pub(crate) fn turbo(share: f32) -> [u8; 3] {
    TURBO.as_chunks().0[usize::from((256.0 * share) as u8)]
}

/// mip-NeRF colours depth by this function of it.
fn curve(depth: f64) -> f64 {
    -(depth + f64::from(f32::EPSILON)).ln()
}

/// Where a depth lies on a picture's scale, from 0 at the farthest of `range` to 1 at the nearest.
pub(crate) fn share_of_range(depth: f32, [nearest, farthest]: [f32; 2]) -> f32 {
    let [depth, nearest, farthest] = [depth, nearest, farthest].map(|it| curve(it.into()));
    ((depth - farthest) / (nearest - farthest).max(f64::MIN_POSITIVE)) as f32
}

/// The inverse of [`share_of_range`].
pub(crate) fn depth_at(share: f32, [nearest, farthest]: [f32; 2]) -> f32 {
    farthest * (nearest.max(f32::EPSILON) / farthest).powf(share)
}

/// Returns the unit normals of the unscaled depth map, treated as a height field.
pub(crate) fn height_normals(tiler: &mut Tiler, depth: &Raster) -> Result<Raster> {
    let opaque = computed(depth.size(), 1, |_, _, out| {
        out.fill(1.0);
        Ok(())
    });
    let map = DepthMap { depth, opacity: &*opaque, storage: Storage::Memory };
    let params = FilterParams { depth_scale: 1.0, ..Zeroable::zeroed() };
    let mut normals = map.plane(tiler, Filter::DepthNormals, params, 0)?.into_raster()?;
    normals.values.iter_mut().for_each(|value| *value = 2.0 * *value - 1.0);
    Ok(normals)
}
