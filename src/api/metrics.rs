//! Scores and pictures of images that the caller has.

use std::fmt;

use super::{Image, Options};
use crate::backend::device::Recoverable;
use crate::error::{Error, Result, Setting};
use crate::io::images::{Raster, Rows, Storage};
use crate::metrics::{self, Decibels, DepthMap, DepthRange, ExactSum, ScoredPair, Scoring};
use crate::render::RenderOptions;
use crate::run::pool::TileSpec;

/// The images' sizes are not known in advance, so memory is planned for this one. The plan works for any size.
const FRAME: [u32; 2] = [1024, 1024];

/// The PSNR of two images with values from 0 to 1, in dB. It is infinite if they are equal. It needs no device.
///
/// ```
/// use raybatch::{Image, psnr};
/// let [a, b] = [0.5, 0.6].map(|value| Image::new([4, 4], 3, vec![value; 48]));
/// assert!((psnr(&a?, &b?)? - 20.0).abs() < 1e-4);
/// # Ok::<(), raybatch::Error>(())
/// ```
pub fn psnr(a: &Image<'_>, b: &Image<'_>) -> Result<f64> {
    check_alike(a, b)?;
    let sum = ExactSum::of(a.values().iter().zip(b.values()).map(|(a, b)| (a - b) * (a - b)));
    let total = sum.total().map_err(|error| locate_non_finite(a, b, error))?;
    Ok(Decibels::of_error(total / a.values().len() as f64).0)
}

/// Computes mip-NeRF's SSIM and depth pictures, and LPIPS. One allocation on the device serves images of any size.
///
/// ```
/// use raybatch::{Image, Metrics, Options};
/// let mut metrics = Metrics::new(&Options::default().memory("1MiB"))?;
/// let ramp = |top: f32| Image::new([640, 480], 1, Vec::from_iter((0..640 * 480).map(|i| top * (i % 64) as f32 / 64.0)));
/// let (bright, dim) = (ramp(1.0)?, ramp(0.5)?);
/// assert!(metrics.ssim(&bright, &dim)? < 0.8);
/// assert_eq!(metrics.ssim_map(&bright, &dim)?.size(), [630, 470]);
/// # Ok::<(), raybatch::Error>(())
/// ```
pub struct Metrics(Recoverable<TileSpec>);

/// mip-NeRF's three visualisations of depth. They are RGB, and white where the opacity is 0.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DepthPictures {
    /// Log depth in the turbo colour map. Near is red.
    pub depth: Image<'static>,
    /// Log depth in repeating bands of colour.
    pub depth_mod: Image<'static>,
    /// The normals of the depth map, treated as a height field.
    pub depth_normals: Image<'static>,
}

impl Metrics {
    /// Opens one device: the first, if `options` name several.
    pub fn new(options: &Options) -> Result<Self> {
        let lpips = options.lpips_request()?.load(None, None, None)?;
        let device = options.devices()?.open_first()?;
        let spec = TileSpec { options: RenderOptions { lpips, ..options.for_rendering()? }, frame: FRAME };
        Recoverable::start(&device, spec, &mut Vec::new()).map(Self)
    }

    /// The mean SSIM of images with values from 0 to 1, with an 11 x 11 Gaussian window of sigma 1.5 and no padding.
    pub fn ssim(&mut self, a: &Image<'_>, b: &Image<'_>) -> Result<f64> {
        self.similarity(a, b, false).map(|(mean, _)| mean)
    }

    /// The SSIM at each pixel. The map is 10 pixels narrower and shorter than the images.
    pub fn ssim_map(&mut self, a: &Image<'_>, b: &Image<'_>) -> Result<Image<'static>> {
        let (channels, (_, mut maps)) = (a.channels(), self.similarity(a, b, true)?);
        if channels == 3 {
            return Ok(Image::of(maps.remove(0)));
        }
        let values = (0..maps[0].values.len()).step_by(3).flat_map(|at| maps.iter().map(move |map| map.values[at]));
        Ok(Image::of(Raster { channels, values: values.collect(), ..maps[0] }))
    }

    /// The LPIPS of RGB or grey images with values from 0 to 1, by the network in [`Options::lpips`]. If that names
    /// both, VGG is used.
    pub fn lpips(&mut self, a: &Image<'_>, b: &Image<'_>) -> Result<f64> {
        self.distance(a, b, None).map(|(mean, _)| mean)
    }

    /// The LPIPS at each pixel. The map has the images' size and one channel, and its mean is the score.
    pub fn lpips_map(&mut self, a: &Image<'_>, b: &Image<'_>) -> Result<Image<'static>> {
        self.distance(a, b, Some(Storage::Memory)).map(|(_, mut maps)| Image::of(maps.remove(0)))
    }

    /// Treats depth as a height field over the pixels and returns its unit normals, as mip-NeRF does.
    pub fn depth_to_normals(&mut self, depth: &Image<'_>) -> Result<Image<'static>> {
        let depth = plane(depth, "the depth")?;
        let normals = Image::of(self.0.attempt(|tiler| metrics::height_normals(tiler, &depth))?);
        normals.check_finite("the normals").map(|()| normals)
    }

    /// Does what mip-NeRF's `visualize_suite` does. A pixel whose depth is negative or not finite is white, with a
    /// warning if its opacity is above 0.
    pub fn visualize_suite(&mut self, depth: &Image<'_>, opacity: &Image<'_>) -> Result<DepthPictures> {
        check_alike(depth, opacity)?;
        let (mut opacity, mut depth, mut first) = (plane(opacity, "the opacity")?, depth.to_raster(), None);
        for (index, (z, opacity)) in depth.values.iter_mut().zip(&mut opacity.values).enumerate() {
            if !(0.0..f32::INFINITY).contains(z) {
                first = first.or((*opacity > 0.0).then_some((index, *z)));
                (*z, *opacity) = (0.0, 0.0);
            }
        }
        if let Some((index, z)) = first {
            let (x, y) = (index % depth.width as usize, index / depth.width as usize);
            log::warn!("the depth of pixel ({x}, {y}) is {z}; such pixels are shown white");
        }
        self.0.attempt(|tiler| {
            let map = DepthMap { depth: &depth, opacity: &opacity, storage: Storage::Memory };
            let pictures = [map.colours(tiler, DepthRange::AllPixels)?, map.bands(tiler)?, map.shaded(tiler)?];
            let [depth, depth_mod, depth_normals] = pictures.map(|picture| picture.into_raster().map(Image::of));
            Ok(DepthPictures { depth: depth?, depth_mod: depth_mod?, depth_normals: depth_normals? })
        })
    }

    fn distance(
        &mut self,
        a: &Image<'_>,
        b: &Image<'_>,
        map_storage: Option<Storage<'_>>,
    ) -> Result<(f64, Vec<Raster>)> {
        check_alike(a, b)?;
        if ![1, 3].contains(&a.channels()) {
            let cause = format!("the images have {} channels", a.channels());
            return Err(Error::usage(cause, "give RGB or grey images, with their channels last"));
        }
        a.check_finite("the first image").and_then(|()| b.check_finite("the second image"))?;
        let [a, b] = [a, b].map(|image| AsRgb { image, channel: (image.channels() == 1).then_some(0) });
        let pair = ScoredPair { images: [&a, &b], mask: None, scoring: Scoring::Mipnerf, map_storage };
        let unchosen = || Error::usage("LPIPS has no network", "set `lpips=vgg`").about([Setting::Lpips]);
        let distance = self.0.attempt(|tiler| {
            let lpips = tiler.lpips.as_mut().ok_or_else(unchosen)?;
            lpips.distance(lpips.last(), pair)
        })?;
        Ok((distance.mean, distance.map.iter().map(|map| map.to_raster()).collect::<Result<_>>()?))
    }

    /// The filter takes RGB, so any other image goes through it a channel at a time, with a map for each.
    fn similarity(&mut self, a: &Image<'_>, b: &Image<'_>, with_maps: bool) -> Result<(f64, Vec<Raster>)> {
        check_alike(a, b)?;
        let passes = if a.channels() == 3 { vec![None] } else { (0..a.channels()).map(Some).collect() };
        let (mut sum, mut maps, [width, height]) = (0.0, Vec::new(), a.size());
        let storage = with_maps.then_some(Storage::Memory);
        for &channel in &passes {
            let [first, second] = [AsRgb { image: a, channel }, AsRgb { image: b, channel }];
            let scored = self
                .0
                .attempt(|tiler| metrics::score(tiler, [&first, &second], None, Scoring::Mipnerf, storage, &|_| ()));
            let (scores, map) = scored.map_err(|error| locate_non_finite(a, b, error))?;
            sum += scores.ssim.ok_or_else(|| {
                let cause = format!("the images are {width} wide and {height} high, and SSIM's window is 11 x 11");
                Error::usage(cause, "give larger images, with their channels last")
            })?;
            maps.extend(map.map(|map| map.into_raster()).transpose()?);
        }
        Ok((sum / passes.len() as f64, maps))
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

/// An RGB image as it is, or one channel of another as grey.
struct AsRgb<'a> {
    image: &'a Image<'a>,
    channel: Option<usize>,
}

impl Rows for AsRgb<'_> {
    fn size(&self) -> [u32; 2] {
        self.image.size()
    }

    fn channels(&self) -> usize {
        3
    }

    fn read(&self, x: u32, y: u32, out: &mut [f32]) -> Result<()> {
        let stride = self.image.channels();
        let values = &self.image.values()[(y as usize * self.size()[0] as usize + x as usize) * stride..];
        match self.channel {
            None => out.copy_from_slice(&values[..out.len()]),
            Some(channel) => out.chunks_mut(3).zip(values.chunks(stride)).for_each(|(rgb, it)| rgb.fill(it[channel])),
        }
        Ok(())
    }
}

fn check_alike(a: &Image<'_>, b: &Image<'_>) -> Result<()> {
    let [ours, theirs] = [(a.size(), a.channels()), (b.size(), b.channels())].map(|([w, h], c)| (h, w, c));
    if ours != theirs {
        let cause = format!("the images' shapes are {ours:?} and {theirs:?}");
        return Err(Error::usage(cause, "give images of one shape"));
    }
    Ok(())
}

/// If a pixel is NaN or infinite, its position is a more useful error than the score's own.
fn locate_non_finite(a: &Image<'_>, b: &Image<'_>, error: Error) -> Error {
    a.check_finite("the first image").and_then(|()| b.check_finite("the second image")).err().unwrap_or(error)
}

fn plane(image: &Image<'_>, name: &str) -> Result<Raster> {
    if image.channels() != 1 {
        return Err(Error::usage(format!("{name} has {} channels", image.channels()), "give one value per pixel"));
    }
    image.check_finite(name).map(|()| image.to_raster())
}
