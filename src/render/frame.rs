//! The pixels of a rendered window, which are gathered a band of rows at a time.

use rayon::prelude::*;

use super::{Audit, Sampling, Target};
use crate::backend::RaySum;
use crate::error::{Error, Result};
use crate::io::images::{Raster, Rows, Storage, StoredImage, computed};
use crate::memory::{PATCH_SIDE, batches};
use crate::model::field::Field;

/// The channels of colour, opacity, depth, median depth and the density's normals.
pub(crate) fn plane_channels(with_density_normals: bool) -> [usize; 5] {
    [3, 1, 1, 1, if with_density_normals { 3 } else { 0 }]
}

#[derive(Clone, Debug)]
pub(crate) struct RenderedView<Plane = Raster> {
    /// The colour is composited over the background, and is not clipped.
    pub rgb: Plane,
    pub opacity: Plane,
    /// Depth is along the camera's axis, in the dataset's units. It is 0 where opacity is 0.
    pub depth: Plane,
    /// This is the depth of the sample at which opacity reaches a half, or else of the ray's last sample.
    pub median_depth: Plane,
    /// These are unit vectors in the dataset's world, or 0 where opacity is 0. It has no channel unless the target asks.
    pub density_normals: Plane,
    pub sampling: Sampling,
    pub audit: Option<Audit>,
    pub n_density_evaluations: u64,
    pub n_colour_evaluations: u64,
}

/// A view whose pixels are still arriving. Batches finish one row of patches before they begin the next.
pub(crate) struct PartialView {
    pub target: Target,
    pub view: RenderedView<StoredImage>,
    /// Each plane's rows in the current row of patches. It is empty if the planes are in memory.
    band: [Raster; 5],
    /// The number of pixels that are finished, in the order of the batches.
    pub n_done: usize,
}

impl PartialView {
    pub fn new(target: &Target, (sampling, audit): (Sampling, Option<Audit>), storage: Storage<'_>) -> Result<Self> {
        let (width, height) = (target.window.width, target.window.height);
        let channels = plane_channels(target.with_density_normals);
        let [rgb, opacity, depth, median_depth, density_normals] =
            channels.map(|it| StoredImage::new([width, height], it, storage));
        let view = RenderedView {
            rgb: rgb?,
            opacity: opacity?,
            depth: depth?,
            median_depth: median_depth?,
            density_normals: density_normals?,
            sampling,
            audit,
            n_density_evaluations: 0,
            n_colour_evaluations: 0,
        };
        let n_rows = if matches!(storage, Storage::Memory) { 0 } else { height.min(PATCH_SIDE) };
        Ok(Self { target: target.clone(), view, band: channels.map(|it| Raster::zeros(width, n_rows, it)), n_done: 0 })
    }

    /// The batches that have not been added yet.
    pub fn batches_left(&self, n_rays: u32) -> impl Iterator<Item = (Sampling, Vec<[u32; 2]>)> + use<> {
        std::iter::repeat(self.view.sampling).zip(batches(self.target.window, self.n_done, n_rays))
    }

    /// Stores the next batch. A GPU traces rays faster than one core stores them, so the bands are shared among all.
    pub fn add(&mut self, field: &Field, pixels: &[[u32; 2]], sums: &[RaySum]) -> Result<()> {
        let (target, window, view) = (&self.target, self.target.window, &mut self.view);
        let per_band = window.width as usize * PATCH_SIDE as usize;
        let (first_band, n_first) = (self.n_done / per_band, pixels.len().min(per_band - self.n_done % per_band));
        let later = pixels[n_first..].chunks(per_band).zip(sums[n_first..].chunks(per_band));
        let parts = std::iter::once((&pixels[..n_first], &sums[..n_first])).chain(later);
        let mut planes =
            [&mut view.rgb, &mut view.opacity, &mut view.depth, &mut view.median_depth, &mut view.density_normals];

        let mut counts = Vec::new();
        if let [Some(a), Some(b), Some(c), Some(d), Some(e)] = planes.each_mut().map(|it| it.in_memory()) {
            let mut bands =
                [a, b, c, d, e].map(|it| it.values.chunks_mut(per_band * it.channels.max(1)).skip(first_band));
            let with_band = |part| (bands.each_mut().map(|it| it.next().unwrap_or_default()), part);
            let jobs = Vec::from_iter(parts.map(with_band)).into_par_iter();
            jobs.map(|(band, part)| store(target, field, band, part)).collect_into_vec(&mut counts);
        } else {
            for (part, index) in parts.zip(first_band..) {
                counts.push(Ok(store(target, field, self.band.each_mut().map(|it| &mut *it.values), part)?));
                let (start, end) = (index * per_band, window.n_pixels().min((index + 1) * per_band));
                if self.n_done + pixels.len() >= end {
                    for (plane, band) in planes.iter_mut().zip(&self.band) {
                        plane.write(0, index as u32 * PATCH_SIDE, &band.values[..(end - start) * band.channels])?;
                    }
                }
            }
        }
        // Whichever thread was first, the error is that of the first faulty pixel.
        for [n_density, n_colour] in counts.into_iter().collect::<Result<Vec<_>>>()? {
            view.n_density_evaluations += n_density;
            view.n_colour_evaluations += n_colour;
        }
        self.n_done += pixels.len();
        Ok(())
    }
}

/// Puts pixels in each plane's rows of their band. Returns their evaluations of density and of colour.
fn store(
    target: &Target,
    field: &Field,
    [rgb, opacities, depth, median_depth, normals]: [&mut [f32]; 5],
    (pixels, sums): (&[[u32; 2]], &[RaySum]),
) -> Result<[u64; 2]> {
    let (window, mut counts) = (target.window, [0; 2]);
    for (&pixel, sum) in pixels.iter().zip(sums) {
        let at = ((pixel[1] - window.y) % PATCH_SIDE) as usize * window.width as usize + (pixel[0] - window.x) as usize;
        let depth_at = |t: f64| if sum.opacity > 0.0 { target.depth(pixel, t) as f32 } else { 0.0 };
        rgb.as_chunks_mut().0[at] = colour(field, pixel, sum)?;
        opacities[at] = opacity(field, sum);
        depth[at] = depth_at(f64::from(sum.weighted_t) / f64::from(sum.opacity));
        median_depth[at] = depth_at(sum.median_t.into());
        if let Some(normal) = normals.as_chunks_mut().0.get_mut(at) {
            *normal = if sum.opacity > 0.0 { target.world_normal(pixel, sum.normal.into()).into() } else { [0.0; 3] };
        }
        counts[0] += u64::from(sum.n_density_evaluations);
        counts[1] += u64::from(sum.n_colour_evaluations);
    }
    Ok(counts)
}

impl<Plane> RenderedView<Plane> {
    pub fn map_planes<T>(self, convert: impl Fn(Plane) -> Result<T>) -> Result<RenderedView<T>> {
        Ok(RenderedView {
            rgb: convert(self.rgb)?,
            opacity: convert(self.opacity)?,
            depth: convert(self.depth)?,
            median_depth: convert(self.median_depth)?,
            density_normals: convert(self.density_normals)?,
            sampling: self.sampling,
            audit: self.audit,
            n_density_evaluations: self.n_density_evaluations,
            n_colour_evaluations: self.n_colour_evaluations,
        })
    }
}

impl Target {
    /// Reads a row of `depth`, as the distance from the camera's centre to the point at that depth.
    pub fn read_distance(&self, depth: &dyn Rows, x: u32, y: u32, out: &mut [f32]) -> Result<()> {
        depth.read(x, y, out)?;
        for (value, x) in out.iter_mut().zip(self.window.x + x..) {
            *value = (f64::from(*value) * self.distance_per_depth([x, self.window.y + y])) as f32;
        }
        Ok(())
    }
}

impl RenderedView {
    pub fn distance(&self, target: &Target) -> Result<Raster> {
        computed(self.depth.size(), 1, |x, y, out| target.read_distance(&self.depth, x, y, out)).to_raster()
    }
}

/// A ray that the model itself ends early counts as opaque.
pub(super) fn opacity(field: &Field, sum: &RaySum) -> f32 {
    let least = field.sampler.min_transmittance();
    if least > 0.0 && sum.opacity > 1.0 - least { 1.0 } else { sum.opacity }
}

/// A ray's colour over the background.
pub(super) fn colour(field: &Field, [x, y]: [u32; 2], sum: &RaySum) -> Result<[f32; 3]> {
    let (opacity, background) = (opacity(field, sum), field.background());
    let gain = if opacity == sum.opacity { 1.0 } else { opacity / sum.opacity };
    let rgb = [0, 1, 2].map(|channel| gain * sum.rgb[channel] + (1.0 - opacity) * background[channel]);
    if sum.overflowed != 0 || !rgb.iter().chain([&sum.weighted_t]).all(|value| value.is_finite()) {
        let cause = format!("the ray of pixel ({x}, {y}) met a NaN or an infinity");
        return Err(Error::input(cause, "check that the model, its settings and the camera belong together"));
    }
    Ok(rgb)
}
