//! Normals, and mip-NeRF's three pictures of depth.

use bytemuck::Zeroable;

use super::Tiler;
use crate::backend::{CameraParams, Filter, FilterParams};
use crate::camera::Window;
use crate::error::Result;
use crate::io::images::Raster;

const TURBO: &[u8; 3 * 256] = include_bytes!("../../assets/turbo.rgb");

/// A view's depth, and then its opacity.
type DepthMap<'a> = [&'a Raster; 2];

/// Returns unit world-space normals, which are zero where there is no depth, and their picture.
pub(crate) fn normals(tiler: &mut Tiler, map: DepthMap, camera: CameraParams, window: Window) -> Result<[Raster; 2]> {
    let params = FilterParams { camera, origin: [window.x, window.y], ..Zeroable::zeroed() };
    run(tiler, Filter::Normals, params, map)
}

/// Returns the `depth` and `depth_mod` pictures. The first spans `range`, or else the frame's own depths.
pub(crate) fn depth_colours(tiler: &mut Tiler, map: DepthMap, range: Option<[f32; 2]>) -> Result<[Raster; 2]> {
    let own = || visible(map).fold([f64::MAX, 0.0], |[low, high], [.., z]| [low.min(z), high.max(z)]);
    let [nearest, farthest] = range.map_or_else(own, |range| range.map(f64::from));
    let curve_range = [farthest, nearest.min(farthest)].map(|z| -(z + f64::from(f32::EPSILON)).ln() as f32);
    let turbo = std::array::from_fn(|i| u32::from_le_bytes([TURBO[3 * i], TURBO[3 * i + 1], TURBO[3 * i + 2], 0]));
    run(tiler, Filter::DepthColours, FilterParams { curve_range, turbo, ..Zeroable::zeroed() }, map)
}

/// As in mip-NeRF, depth is first scaled so that its variance is the mean of the pixel coordinates' variances.
pub(crate) fn depth_normals(tiler: &mut Tiler, map: DepthMap) -> Result<Raster> {
    let count = visible(map).count() as f64;
    let [x, y, z] = [0, 1, 2].map(|axis| {
        let mean = visible(map).map(|point| point[axis]).sum::<f64>() / count;
        visible(map).map(|point| (point[axis] - mean).powi(2)).sum::<f64>()
    });
    // Any scale suits a depth that does not vary; a bounded one keeps the slopes finite.
    let depth_scale = if z > 0.0 { (0.5 * (x + y) / z).sqrt().min(1e9) as f32 } else { 0.0 };
    height_picture(tiler, map, depth_scale)
}

/// Returns the unit normals of the unscaled depth map, treated as a height field.
pub(crate) fn height_normals(tiler: &mut Tiler, depth: &Raster) -> Result<Raster> {
    let opaque = Raster { values: vec![1.0; depth.values.len()], ..*depth };
    let mut normals = height_picture(tiler, [depth, &opaque], 1.0)?;
    normals.values.iter_mut().for_each(|value| *value = 2.0 * *value - 1.0);
    Ok(normals)
}

fn height_picture(tiler: &mut Tiler, map: DepthMap, depth_scale: f32) -> Result<Raster> {
    let params = FilterParams { depth_scale, ..Zeroable::zeroed() };
    run(tiler, Filter::DepthNormals, params, map).map(|[picture]| picture)
}

/// Yields the column, row and depth of every pixel whose opacity is above 0.
fn visible([depth, opacity]: DepthMap) -> impl Iterator<Item = [f64; 3]> {
    let width = depth.width as usize;
    let pixels = depth.values.iter().zip(&opacity.values).enumerate().filter(|(_, (_, opacity))| **opacity > 0.0);
    pixels.map(move |(index, (&z, _))| [(index % width) as f64, (index / width) as f64, z.into()])
}

fn run<const N: usize>(tiler: &mut Tiler, filter: Filter, params: FilterParams, map: DepthMap) -> Result<[Raster; N]> {
    let mut planes = [(); N].map(|()| Raster::zeros(map[0].width, map[0].height, 3));
    tiler.run(filter, params, [map[0], map[1]], &mut |tile, output| {
        for (plane, values) in planes.iter_mut().zip(output.chunks(3 * tile.n_pixels())) {
            values.chunks(3 * tile.width as usize).zip(tile.y..).for_each(|(row, y)| plane.set_row(tile.x, y, row));
        }
    })?;
    Ok(planes)
}
