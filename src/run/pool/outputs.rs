//! Computes each output's values and picture from a rendered view.

use std::collections::BTreeSet;

use glam::Vec3;

use crate::backend::Filter;
use crate::error::Result;
use crate::io::images::Raster;
use crate::metrics::{self, Tiler};
use crate::render::{RenderedView, Target};
use crate::report::{Output, OutputImage, POINT_CHANNELS};

/// A pixel with less opacity than this is left out of point clouds, and out of a camera path's range of depth.
pub(super) const SOLID_OPACITY: f32 = 0.5;

pub(super) fn filter_for(output: Output) -> Option<Filter> {
    match output {
        Output::Depth | Output::Distance | Output::MedianDepth | Output::DepthMod => Some(Filter::DepthColours),
        Output::Normals | Output::Points => Some(Filter::Normals),
        Output::DepthNormals => Some(Filter::DepthNormals),
        Output::Rgb | Output::Opacity | Output::SsimMap | Output::Rgba | Output::Depth16 | Output::Truth => None,
    }
}

pub(super) struct OutputSources<'a> {
    pub frame: &'a RenderedView,
    pub target: &'a Target,
    pub background: [f32; 3],
    pub truth: Option<&'a Raster>,
    pub ssim_map: Option<&'a Raster>,
    /// The range that the depth and distance pictures span. `None` uses the frame's own.
    pub depth_range: Option<[f32; 2]>,
}

impl OutputSources<'_> {
    pub fn images(&self, tiler: &mut Tiler, outputs: &BTreeSet<Output>) -> Result<Vec<OutputImage>> {
        let (RenderedView { rgb, depth, opacity, .. }, mut images) = (self.frame, Vec::new());
        for &output in outputs {
            let (values, picture) = match output {
                Output::Rgb => (rgb.clone(), None),
                Output::Opacity => (opacity.clone(), None),
                Output::Depth16 => (depth.clone(), None),
                Output::Rgba => (self.rgba(), None),
                Output::Depth | Output::Distance | Output::MedianDepth => {
                    let values = match output {
                        Output::Distance => self.frame.distance(self.target),
                        Output::MedianDepth => self.frame.median_depth.clone(),
                        _ => depth.clone(),
                    };
                    let [picture, _] = metrics::depth_colours(tiler, [&values, opacity], self.depth_range)?;
                    (values, Some(picture))
                }
                Output::DepthMod => {
                    metrics::depth_colours(tiler, [depth, opacity], None).map(|[_, picture]| (picture, None))?
                }
                Output::DepthNormals => (metrics::depth_normals(tiler, [depth, opacity])?, None),
                Output::Normals | Output::Points => {
                    let [normals, picture] =
                        metrics::normals(tiler, [depth, opacity], self.target.world_camera(), self.target.window)?;
                    if output == Output::Normals { (normals, Some(picture)) } else { (self.points(&normals), None) }
                }
                Output::SsimMap if let Some(map) = self.ssim_map => (map.clone(), None),
                Output::Truth if let Some(truth) = self.truth => (truth.clone(), None),
                Output::SsimMap | Output::Truth => continue,
            };
            images.push(OutputImage { output, values, picture });
        }
        Ok(images)
    }

    /// Undoes the compositing over the background, giving the colour for straight (not premultiplied) alpha.
    fn foreground(&self, pixel: usize) -> Vec3 {
        let (over, opacity) = (Vec3::from_slice(&self.frame.rgb.values[3 * pixel..]), self.frame.opacity.values[pixel]);
        if opacity > 1e-4 { (over - (1.0 - opacity) * Vec3::from(self.background)) / opacity } else { Vec3::ZERO }
    }

    fn rgba(&self) -> Raster {
        let opacity = &self.frame.opacity;
        // Pictures are truncated to 8 bits, so half a level is added to make an opacity just under 1 come out as 255.
        let rgba = |(pixel, alpha): (usize, &f32)| self.foreground(pixel).extend(alpha + 0.5 / 255.0).to_array();
        Raster { channels: 4, values: opacity.values.iter().enumerate().flat_map(rgba).collect(), ..*opacity }
    }

    /// Returns a raster of one row, with a point for each solid pixel.
    fn points(&self, normals: &Raster) -> Raster {
        let (window, mut values) = (self.target.window, Vec::new());
        for (pixel, normal) in normals.values.as_chunks::<3>().0.iter().enumerate() {
            if self.frame.opacity.values[pixel] > SOLID_OPACITY && *normal != [0.0; 3] {
                let at = [window.x + pixel as u32 % window.width, window.y + pixel as u32 / window.width];
                let position = self.target.world_point(at, self.frame.depth.values[pixel].into()).as_vec3();
                values.extend([position.to_array(), *normal, self.foreground(pixel).to_array()].as_flattened());
            }
        }
        Raster { width: (values.len() / POINT_CHANNELS) as u32, height: 1, channels: POINT_CHANNELS, values }
    }
}
