//! Computes each output's values and picture from a rendered view.

use std::sync::Arc;

use glam::Vec3;

use crate::backend::Filter;
use crate::camera::rig::quantile;
use crate::error::Result;
use crate::io::images::{Rows, Storage, StoredImage, computed};
use crate::metrics::{DepthMap, DepthRange, SOLID_OPACITY, Tiler};
use crate::render::{RenderedView, Target, ViewRenderer};
use crate::report::{Output, OutputImage, POINT_CHANNELS};
use crate::run::scene::SceneView;

/// Lengths in widths of a pixel at its own depth. A step of `EDGE_STEP` between neighbours is a slope of 83 degrees,
/// and a ray whose mean depth is `MIXED_GAP` from its median has met two surfaces.
const EDGE_STEP: f32 = 8.0;
const MIXED_GAP: f32 = 2.0;
/// A camera path's range of depth is estimated from at most this many thumbnails.
const MAX_THUMBNAILS: usize = 16;
const THUMBNAIL_SIDE: u32 = 24;

fn shared(image: StoredImage) -> Arc<dyn Rows> {
    Arc::new(image)
}

pub(in crate::run) fn filter_for(output: Output) -> Option<Filter> {
    match output {
        Output::Depth | Output::Distance | Output::MedianDepth | Output::DepthMod => Some(Filter::DepthColours),
        Output::Normals | Output::Points => Some(Filter::Normals),
        Output::DepthNormals => Some(Filter::DepthNormals),
        _ => None,
    }
}

pub(in crate::run) struct OutputSources<'a> {
    pub frame: RenderedView<Arc<dyn Rows>>,
    pub target: &'a Target,
    pub background: [f32; 3],
    pub depth_range: DepthRange,
    pub storage: Storage<'a>,
}

impl OutputSources<'_> {
    /// Returns `None` for the photograph and the scores' maps, which scoring gives.
    pub fn image(&self, tiler: &mut Tiler, output: Output) -> Result<Option<OutputImage>> {
        let RenderedView { rgb, depth, opacity, median_depth, density_normals, .. } = &self.frame;
        let map = DepthMap { depth: &**depth, opacity: &**opacity, storage: self.storage };
        let (values, picture) = match output {
            Output::Rgb => (rgb.clone(), None),
            Output::Opacity => (opacity.clone(), None),
            Output::Depth16 => (depth.clone(), None),
            // Pictures are truncated to 8 bits, so half a level is added to make an opacity just under 1 come out as 255.
            Output::Rgba => (self.foreground(0.5 / 255.0), None),
            Output::Depth | Output::Distance | Output::MedianDepth => {
                let values = match output {
                    Output::Distance => self.distance(),
                    Output::MedianDepth => median_depth.clone(),
                    _ => depth.clone(),
                };
                let picture = DepthMap { depth: &*values, ..map }.colours(tiler, self.depth_range)?;
                (values, Some(shared(picture)))
            }
            Output::DepthMod => (shared(map.bands(tiler)?), None),
            Output::DepthNormals => (shared(map.shaded(tiler)?), None),
            Output::Normals | Output::Points => {
                let [normals, picture] =
                    map.normals(tiler, self.target.world_camera(), self.target.window)?.map(shared);
                if output == Output::Normals { (normals, Some(picture)) } else { (self.points(normals), None) }
            }
            Output::DensityNormals => (density_normals.clone(), Some(self.picture_of_density_normals())),
            Output::SsimMap | Output::LpipsMap | Output::Truth => return Ok(None),
        };
        Ok(Some(OutputImage { output, values, picture }))
    }

    /// The nearest and the farthest depth of the `depth` picture's colours, if anything is visible.
    pub fn depth_ends(&self) -> Result<Option<[f32; 2]>> {
        let map = DepthMap { depth: &*self.frame.depth, opacity: &*self.frame.opacity, storage: self.storage };
        let [nearest, farthest] = map.range(self.depth_range)?;
        Ok((nearest <= farthest).then_some([nearest as f32, farthest as f32]))
    }

    fn distance(&self) -> Arc<dyn Rows> {
        let (depth, target) = (self.frame.depth.clone(), self.target.clone());
        computed(depth.size(), 1, move |x, y, out| target.read_distance(&*depth, x, y, out))
    }

    fn picture_of_density_normals(&self) -> Arc<dyn Rows> {
        let (normals, opacity) = (self.frame.density_normals.clone(), self.frame.opacity.clone());
        computed(normals.size(), 3, move |x, y, out| {
            normals.read(x, y, out)?;
            let opacities = opacity.span(x, y, out.len() / 3)?;
            for (normal, opacity) in out.chunks_mut(3).zip(opacities) {
                Vec3::ONE.lerp(0.5 * Vec3::from_slice(normal) + 0.5, opacity).write_to_slice(normal);
            }
            Ok(())
        })
    }

    /// Undoes the compositing over the background, giving straight (not premultiplied) alpha plus `alpha_offset`.
    fn foreground(&self, alpha_offset: f32) -> Arc<dyn Rows> {
        let (frame, background) = (self.frame.clone(), Vec3::from(self.background));
        computed(frame.rgb.size(), 4, move |x, y, out| {
            let (rgb, opacity) = (frame.rgb.span(x, y, out.len() / 4)?, frame.opacity.span(x, y, out.len() / 4)?);
            for ((out, over), opacity) in out.chunks_mut(4).zip(rgb.chunks(3).map(Vec3::from_slice)).zip(opacity) {
                let colour = if opacity > 1e-4 { (over - (1.0 - opacity) * background) / opacity } else { Vec3::ZERO };
                colour.extend(opacity + alpha_offset).write_to_slice(out);
            }
            Ok(())
        })
    }

    /// Gives a point to each solid pixel, except one on an edge whose depth lies between two surfaces.
    fn points(&self, normals: Arc<dyn Rows>) -> Arc<dyn Rows> {
        let (frame, target, foreground) = (self.frame.clone(), self.target.clone(), self.foreground(0.0));
        let [width, height] = normals.size();
        computed([width, height], POINT_CHANNELS, move |left, y, out| {
            let [above, depths, below] = [y.max(1) - 1, y, (y + 1).min(height - 1)].map(|y| frame.depth.row(y));
            let (above, depths, below) = (above?, depths?, below?);
            let (medians, normals, rgba) = (frame.median_depth.row(y)?, normals.row(y)?, foreground.row(y)?);
            out.fill(0.0);
            for (out, x) in out.chunks_mut(POINT_CHANNELS).zip(left as usize..) {
                let (depth, pixel_width) = (depths[x], depths[x] / target.camera.focal.x as f32);
                let neighbours = [above[x], below[x], depths[x.max(1) - 1], *depths.get(x + 1).unwrap_or(&depth)];
                let is_edge = neighbours.iter().any(|other| (other - depth).abs() > EDGE_STEP * pixel_width);
                let is_between = is_edge && (medians[x] - depth).abs() > MIXED_GAP * pixel_width;
                if rgba[4 * x + 3] > SOLID_OPACITY && !is_between {
                    let at = [target.window.x + x as u32, target.window.y + y];
                    target.world_point(at, depth.into()).as_vec3().write_to_slice(out);
                    out[3..6].copy_from_slice(&normals[3 * x..][..3]);
                    out[6..].copy_from_slice(&rgba[4 * x..][..3]);
                }
            }
            Ok(())
        })
    }
}

/// Estimates one range of depth for the pictures of all `views`, from thumbnails of a few.
pub(super) fn depth_range(renderer: &mut ViewRenderer, views: &[SceneView]) -> Result<Option<[f32; 2]>> {
    let mut depths = Vec::new();
    for SceneView { target, .. } in views.iter().step_by(views.len().div_ceil(MAX_THUMBNAILS)) {
        let (mut small, [width, height]) = (target.clone(), [target.camera.width, target.camera.height]);
        small.resize([width, height].map(|side| (side * THUMBNAIL_SIDE / width.max(height)).max(1)));
        let frame = renderer.render_with(&small, renderer.sampling)?;
        let pixels = frame.depth.values.iter().zip(&frame.opacity.values);
        depths.extend(pixels.filter(|(_, opacity)| **opacity > SOLID_OPACITY).map(|(&depth, _)| f64::from(depth)));
    }
    // Quantiles ignore stray pixels, and the margins allow for extremes that the thumbnails missed.
    let end = |(share, margin): (f64, f64)| (margin * quantile(depths.iter().copied(), share)) as f32;
    Ok((!depths.is_empty()).then(|| [(0.005, 0.97), (0.995, 1.03)].map(end)))
}
