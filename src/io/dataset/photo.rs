//! A view's photograph, downscaled to its camera's size.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use crate::camera::Window;
use crate::error::{Error, Result, Setting};
use crate::io::images::{Blend, Composited, DecodedImage, Header, Mask, Orientation, file_hash, turned_size};
use crate::memory::try_zeros;

#[derive(Clone, Debug)]
pub(crate) struct Photo {
    pub path: PathBuf,
    /// The turn that makes the stored pixels those that the camera describes.
    pub(super) orientation: Orientation,
    /// The size after that turn.
    pub(super) full_size: [u32; 2],
    /// Each square of this many stored pixels a side is averaged into one pixel.
    pub step: u32,
    /// The image that says which pixels count. With `None`, all of them do.
    pub mask: Option<PathBuf>,
    /// A mask, and the colour that the photograph is given wherever that is 0. Those pixels still count.
    pub(super) paint: Option<(PathBuf, [f32; 3])>,
}

impl Photo {
    /// Describes an image that belongs to no camera, as it is stored.
    pub fn of_file(path: &Path, downscale: u32) -> Result<Self> {
        let full_size = Header::read(path)?.size;
        check_downscale(full_size, downscale, downscale).map_err(|error| error.in_file(path))?;
        Ok(Self::new(path, Orientation::NoTransforms, full_size, downscale))
    }

    pub(super) fn new(path: &Path, orientation: Orientation, full_size: [u32; 2], step: u32) -> Self {
        Self { path: path.to_owned(), orientation, full_size, step, mask: None, paint: None }
    }

    /// Applies the file's EXIF orientation if that is what gives the photograph this size.
    pub fn turned_to(self, size: [u32; 2]) -> Result<Self> {
        let header = Header::read(&self.path)?;
        let turned = Self { orientation: header.orientation, full_size: header.upright_size(), ..self.clone() };
        Ok(if self.size() != size && turned.size() == size { turned } else { self })
    }

    pub fn with_mask(self, mask: Option<PathBuf>) -> Self {
        Self { mask, ..self }
    }

    pub fn size(&self) -> [u32; 2] {
        self.full_size.map(|side| side / self.step)
    }

    pub fn whole(&self) -> Window {
        Window::whole(self.size()[0], self.size()[1])
    }

    /// The most memory that [`composited`](Self::composited) takes.
    pub fn loading_bytes(&self, window: Window) -> Result<u64> {
        let n_copies = 1 + u64::from(self.orientation != Orientation::NoTransforms);
        let averaged = if self.step > 1 { window.n_pixels() * size_of::<[f32; 4]>() } else { 0 };
        // A mask is held decoded, then turned or thresholded, and then at the window's size.
        let of_mask = |path| Ok(2 * Header::read(path)?.decoding_bytes + window.n_pixels() as u64);
        let of_masks: u64 = self.files().skip(1).map(of_mask).sum::<Result<_>>()?;
        Ok(n_copies * Header::read(&self.path)?.decoding_bytes + averaged as u64 + of_masks)
    }

    /// The BLAKE3 hash of the file. With a mask, it is the hash of both files' hashes.
    pub fn file_hash(&self) -> Result<String> {
        let mut own = file_hash(&self.path)?;
        if let Some((mask, colour)) = &self.paint {
            own = blake3::hash(format!("{own}{}{colour:?}", file_hash(mask)?).as_bytes()).to_string();
        }
        let Some(mask) = &self.mask else { return Ok(own) };
        Ok(blake3::hash((own + &file_hash(mask)?).as_bytes()).to_string())
    }

    /// The photograph's file, and then those of its masks.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        [&*self.path].into_iter().chain(self.mask.as_deref()).chain(self.paint.as_ref().map(|(mask, _)| &**mask))
    }

    pub fn load_mask(&self, window: Window) -> Result<Option<Mask>> {
        let load = |path| Mask::thresholded(&self.decode_mask(path)?)?.fitted(self.full_size, self.step, window);
        self.mask.as_deref().map(load).transpose()
    }

    /// A mask may have any size, if it has the photograph's shape.
    fn decode_mask(&self, path: &Path) -> Result<DecodedImage> {
        let (header, [width, height]) = (Header::read(path)?, self.full_size.map(u64::from));
        // The smaller image's sides may each have been rounded by up to a pixel.
        let fits = |orientation: &Orientation| {
            let [w, h] = turned_size(header.size, *orientation).map(u64::from);
            (w * height).abs_diff(h * width) < w.max(h).max(width).max(height)
        };
        let own = if self.orientation == Orientation::NoTransforms { self.orientation } else { header.orientation };
        let orientation = [own, self.orientation].into_iter().find(fits).ok_or_else(|| {
            let [w, h] = header.size;
            let cause = format!("this mask is {w} x {h}, but {} is {width} x {height}", self.path.display());
            Error::input(cause, "give the mask the shape of its photograph").in_file(path)
        })?;
        Ok(DecodedImage::open(path)?.turned(orientation))
    }

    /// Whether its mask leaves no pixel of the window.
    pub fn is_masked_out(&self, window: Window) -> Result<bool> {
        Ok(self.load_mask(window)?.is_some_and(|mask| mask.n_inside() == 0))
    }

    /// Box-averages straight RGBA and only then composites, as NeRF's and mip-NeRF's own loaders do.
    pub fn composited(&self, window: Window, blend: Blend) -> Result<Composited> {
        let image = match self.step {
            1 => self.decode(window)?,
            _ => DecodedImage::of_rgba([window.width, window.height], self.read(window, |rgba| rgba)?)?,
        };
        let mut photo = Composited::new(image, blend);
        if let Some((path, colour)) = &self.paint {
            // nerfstudio keeps every pixel whose mask is not 0, however dark that is.
            let kept = Mask::of_pixels(&self.decode_mask(path)?, |rgba| rgba[..3] != [0.0; 3])?;
            photo.rgb = Arc::new(kept.fitted(self.full_size, self.step, window)?).fill_outside(photo.rgb, *colour);
        }
        Ok(self.load_mask(window)?.into_iter().fold(photo, Composited::within))
    }

    #[cfg(test)]
    pub fn load(&self, background: [f32; 3]) -> Result<crate::io::images::Raster> {
        self.composited(self.whole(), Blend::Over(background))?.rgb.to_raster()
    }

    /// Loads the pixels without compositing. Colour is not premultiplied by alpha.
    pub fn load_rgba8(&self) -> Result<Vec<[u8; 4]>> {
        self.read(self.whole(), |rgba| rgba.map(|value| (255.0 * value + 0.5) as u8))
    }

    /// Returns the stored pixels that the window covers.
    fn decode(&self, window: Window) -> Result<DecodedImage> {
        let image = DecodedImage::open(&self.path)?.turned(self.orientation);
        if image.size != self.full_size {
            return Err(Error::input("its size changed during the run", "run again").in_file(&self.path));
        }
        let [x, y, width, height] = [window.x, window.y, window.width, window.height].map(|it| it * self.step);
        Ok(image.cropped(Window { x, y, width, height }))
    }

    fn read<T: bytemuck::Zeroable + Send>(
        &self,
        window: Window,
        convert: impl Fn([f32; 4]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (image, width) = (self.decode(window)?, window.width as usize);
        let mut pixels = try_zeros(window.n_pixels())?;
        pixels.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
            let averages = average_row(&image, y as u32, self.step, width);
            row.iter_mut().zip(averages).for_each(|(out, rgba)| *out = convert(rgba));
        });
        Ok(pixels)
    }
}

/// Refuses a `downscale` whose squares of `step` pixels do not fit into an image of this size.
pub(super) fn check_downscale([width, height]: [u32; 2], step: u32, downscale: u32) -> Result<()> {
    if step > width.min(height) {
        let cause = format!("`downscale={downscale}` leaves nothing of {width} x {height} pixels");
        return Err(Error::usage(cause, "use a smaller factor").about([Setting::Downscale]));
    }
    Ok(())
}

fn average_row(image: &DecodedImage, y: u32, step: u32, width: usize) -> Vec<[f32; 4]> {
    let mut line = vec![[0.0; 4]; width * step as usize];
    if step == 1 {
        image.read_row(0, y, &mut line, |rgba| rgba);
        return line;
    }
    let mut sums = vec![[0.0f64; 4]; width];
    for stored_y in y * step..(y + 1) * step {
        image.read_row(0, stored_y, &mut line, |rgba| rgba);
        for (sum, pixels) in sums.iter_mut().zip(line.chunks_exact(step as usize)) {
            for pixel in pixels {
                *sum = std::array::from_fn(|c| sum[c] + f64::from(pixel[c]));
            }
        }
    }
    let area = f64::from(step).powi(2);
    sums.into_iter().map(|sum| sum.map(|total| (total / area) as f32)).collect()
}
