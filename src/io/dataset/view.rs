//! One camera of a dataset, and that camera at a chosen size.

use std::path::{Path, PathBuf};

use glam::{DMat4, DVec2};
use serde::Serialize;

use super::photo::{Photo, check_downscale};
use super::{Focal, Images, Intrinsics, Split, size_from, unsupported_lens};
use crate::camera::{Camera, Lens};
use crate::error::{Error, Result, Setting};
use crate::io::images::{Header, Orientation, turned_size};

/// The size of NeRF's synthetic scenes, whose camera files do not state it.
const BLENDER_SIZE: [u32; 2] = [800, 800];

#[derive(Clone, Debug)]
pub(crate) struct View {
    /// The name is unique within its split, even ignoring case, and is safe as a file name.
    pub name: String,
    pub split: Split,
    /// Other splits that share this view.
    pub(super) also_in: Vec<Split>,
    pub(super) images: Images,
    pub(super) masks: Images,
    pub(super) bounds: Option<[f64; 2]>,
    /// LLFF's convention: the principal point is the middle of the image after downscaling.
    pub(super) always_centred: bool,
    /// The colour that the photograph is given outside its mask.
    pub(super) mask_colour: Option<[f32; 3]>,
    /// Whether to apply the image's EXIF orientation when the camera's size cannot tell.
    pub(super) prefers_upright: bool,
    pub(super) intrinsics: Intrinsics,
    /// The `camera_angle_x` at the top of its file, which is all that the Blender loader reads of the intrinsics.
    pub(super) file_angle_x: Option<f64>,
    /// The `render_aabb` of its file: two corners, in the units and axes of instant-ngp's cube.
    pub render_box: Option<[[f32; 3]; 2]>,
    pub world_from_camera: DMat4,
    /// A multiscale dataset has the same view at several sizes. This one is reduced by this factor.
    pub(super) reduction: f64,
    /// The size to use when neither the camera file nor an image gives one.
    pub(super) assumed_size: Option<[u32; 2]>,
}

/// A view at the size at which it is rendered.
#[derive(Clone, Debug)]
pub(crate) struct ScaledView {
    pub name: String,
    pub camera: Camera,
    /// The horizontal focal length, in pixels of the images that have not been reduced.
    pub full_size_focal: f64,
    /// Near and far, if the file states them.
    pub bounds: Option<[f64; 2]>,
    /// When this is `None`, [`View::why_no_photo`] says why. It has no mask until the caller gives it one.
    pub photo: Option<Photo>,
}

/// A view as `inspect` lists it. A value is `None` if it could only have come from an image that is missing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct ViewInfo {
    pub name: String,
    pub split: Split,
    pub image_found: bool,
    pub width: Option<u32>,
    pub height: Option<u32>,
    pub fx: Option<f64>,
    pub fy: Option<f64>,
    pub cx: Option<f64>,
    pub cy: Option<f64>,
    /// The camera-to-world matrix, row-major.
    pub world_from_camera: [[f64; 4]; 4],
}

impl View {
    pub(super) fn new(images: Images, intrinsics: Intrinsics, world_from_camera: DMat4) -> Self {
        Self {
            name: String::new(),
            split: Split::Train,
            also_in: Vec::new(),
            images,
            masks: Images::default(),
            bounds: None,
            always_centred: false,
            mask_colour: None,
            file_angle_x: None,
            render_box: None,
            prefers_upright: false,
            intrinsics,
            world_from_camera,
            reduction: 1.0,
            assumed_size: None,
        }
    }

    /// The view is listed under the first of `splits`, which must not be empty.
    pub(super) fn set_splits(&mut self, splits: &[Split]) {
        (self.split, self.also_in) = (splits[0], splits[1..].to_vec());
    }

    pub(super) fn is_in(&self, split: Split) -> bool {
        self.splits().any(|own| own == split)
    }

    pub(super) fn splits(&self) -> impl Iterator<Item = Split> {
        [self.split].into_iter().chain(self.also_in.iter().copied())
    }

    /// Whether the image exists, at full size or reduced.
    pub fn image_found(&self) -> bool {
        !self.images.found.is_empty()
    }

    /// The path of the largest copy of the image that was found, or else the path that the camera file names.
    pub fn image_path(&self) -> Option<&Path> {
        self.images.found.values().next().or(self.images.named.as_ref()).map(|path| path.as_path())
    }

    pub fn has_mask(&self) -> bool {
        !self.masks.found.is_empty()
    }

    /// The copy of the mask that was made for this downscale, or else the largest.
    pub fn mask_path(&self, downscale: u32) -> Result<PathBuf> {
        let found = self.masks.found.get(&downscale).or(self.masks.found.values().next());
        found.cloned().ok_or_else(|| {
            let error = match &self.masks.named {
                Some(path) => Error::input("its mask is missing", "restore it, or leave out `masked`").in_file(path),
                None => Error::input("it has no mask", "give its frame a mask_path, or leave out `masked`"),
            };
            error.about([Setting::Masked]).at(format_args!("view {}", self.name))
        })
    }

    /// Describes the view at full size. If its image is unusable, the camera file's values are given unchanged.
    pub fn describe(&self) -> ViewInfo {
        let fitted = self.images.source(1).and_then(|(_, path)| self.fit(path, 1).ok());
        let intrinsics = fitted.map_or(self.intrinsics, |(intrinsics, _)| intrinsics);
        let [width, height] = [0, 1].map(|i| intrinsics.size.map(|size| size[i]));
        let [fx, fy] = [0, 1].map(|i| intrinsics.focal_pixels().map(|focal| focal[i]));
        let [cx, cy] = intrinsics.centre_pixels();
        let world_from_camera = self.world_from_camera.transpose().to_cols_array_2d();
        let (name, split, image_found) = (self.name.clone(), self.split, self.image_found());
        ViewInfo { name, split, image_found, width, height, fx, fy, cx, cy, world_from_camera }
    }

    /// Divides the view's size and intrinsics by `downscale`. This reads its image's header.
    pub fn scaled(&self, downscale: u32) -> Result<ScaledView> {
        self.try_scaled(downscale).map_err(|error| error.at(format_args!("view {}", self.name)))
    }

    /// The error to report when this view is to be scored but has no photograph.
    pub fn why_no_photo(&self) -> Error {
        let error = match (self.image_path(), self.images.least_factor()) {
            (Some(path), Some(n)) => {
                let remedy = format!("use `downscale={n}` or a multiple of it");
                Error::usage("its image exists only reduced", remedy).about([Setting::Downscale]).in_file(path)
            }
            (Some(path), None) => Error::input("its image is missing", "restore it or skip the view").in_file(path),
            (None, _) => Error::input("it has no image", "render it without scoring it"),
        };
        error.at(format_args!("view {}", self.name))
    }

    fn try_scaled(&self, downscale: u32) -> Result<ScaledView> {
        if downscale == 0 {
            return Err(Error::usage("cannot downscale by 0", "use `downscale=1` or more").about([Setting::Downscale]));
        }
        let source = self.images.source(downscale);
        let ((intrinsics, orientation), step) = match source {
            Some((factor, path)) => (self.fit(path, factor)?, downscale / factor),
            None => {
                let size = self.intrinsics.size.or(self.assumed_size);
                ((Intrinsics { size, ..self.intrinsics }, Orientation::NoTransforms), downscale)
            }
        };
        let (Some(size), Some(focal), [Some(cx), Some(cy)]) =
            (intrinsics.size, intrinsics.focal_pixels(), intrinsics.centre_pixels())
        else {
            return Err(Error::input("its size is unknown", "restore its image, or add w and h to the camera file"));
        };
        check_downscale(size, step, downscale)?;
        let [width, height] = size.map(|side| side / step);
        let middle = 0.5 * DVec2::new(width.into(), height.into());
        let camera = Camera {
            width,
            height,
            focal: DVec2::from(focal) / f64::from(step),
            centre: if self.always_centred { middle } else { DVec2::new(cx, cy) / f64::from(step) },
            lens: intrinsics.lens,
            world_from_camera: self.world_from_camera,
        };
        check_corners(&camera)?;
        let paint = self.mask_colour.and_then(|colour| Some((self.mask_path(downscale).ok()?, colour)));
        let photo = source.map(|(_, path)| Photo { paint, ..Photo::new(path, orientation, size, step) });
        let full_size_focal = camera.focal.x * f64::from(downscale) * self.reduction;
        Ok(ScaledView { name: self.name.clone(), camera, full_size_focal, bounds: self.bounds, photo })
    }

    fn fit(&self, path: &Path, factor: u32) -> Result<(Intrinsics, Orientation)> {
        let header = Header::read(path)?;
        let fitted = self.intrinsics.fitted(self.size_of(header), factor).map_err(|error| error.in_file(path))?;
        Ok((fitted, self.orientation(header)))
    }

    fn size_of(&self, header: Header) -> [u32; 2] {
        turned_size(header.size, self.orientation(header))
    }
}

/// Rays are made with z = -1, so none can be 90 degrees or more from the axis.
pub(crate) fn check_corners(camera: &Camera) -> Result<()> {
    let (right, bottom) = (f64::from(camera.width) - 0.5, f64::from(camera.height) - 0.5);
    for pixel in [[0.5, 0.5], [right, 0.5], [0.5, bottom], [right, bottom]] {
        let distorted = (DVec2::from(pixel) - camera.centre) / camera.focal;
        let point = camera.lens.undistort(distorted);
        if !point.as_vec2().is_finite() {
            return Err(unsupported_lens("a distortion that cannot be inverted in the image's corners"));
        }
        if matches!(camera.lens, Lens::Fisheye { .. }) && point.dot(distorted) < 0.0 {
            return Err(unsupported_lens("a fisheye lens that sees 180 degrees or more"));
        }
    }
    Ok(())
}

/// Gives a size to views that have none, and returns notes on unexpected sizes. It reads only one image's header,
/// because reading them all is slow on a large dataset.
pub(super) fn settle_sizes(views: &mut [View]) -> Vec<String> {
    let mut notes = Vec::new();
    let sample = views.iter().find_map(|view| {
        let (&factor, path) = view.images.found.first_key_value()?;
        Some((view, factor, view.size_of(Header::read(path).ok()?)))
    });
    if let Some((view, 1, [width, height])) = sample
        && let Some([w, h]) = view.intrinsics.size.filter(|&stated| stated != [width, height])
    {
        let sizes = format!("image {} is {width} x {height} and its camera {w} x {h}", view.name);
        notes.push(format!("{sizes}: intrinsics are scaled to the images"));
    }
    if let Some((view, 1, [width, height])) = sample
        && let Intrinsics { size: None, centre: [Some(cx), Some(cy)], .. } = view.intrinsics
        && [cx / f64::from(width), cy / f64::from(height)].iter().all(|share| (share - 0.5).abs() > 0.2)
    {
        let sizes = format!("image {} is {width} x {height} and its principal point {cx:.1}, {cy:.1}", view.name);
        notes.push(format!("{sizes}: if the images were resized, the intrinsics do not fit them"));
    }
    let of_others = sample.and_then(|(_, factor, size)| {
        let [width, height] = size.map(|side| f64::from(side) * f64::from(factor));
        size_from(width, height).ok()
    });
    let mut guess = None;
    for view in views.iter_mut().filter(|view| view.intrinsics.size.is_none()) {
        view.assumed_size = of_others.or(match view.intrinsics {
            Intrinsics { centre: [Some(cx), Some(cy)], .. } => size_from(2.0 * cx, 2.0 * cy).ok(),
            Intrinsics { focal: [Some(Focal::Angle(_)), None], .. } => Some(BLENDER_SIZE),
            Intrinsics { focal: [Some(Focal::Angle(x)), Some(Focal::Angle(y))], .. } => {
                let width = f64::from(BLENDER_SIZE[0]);
                size_from(width, width * (0.5 * y).tan() / (0.5 * x).tan()).ok()
            }
            _ => None,
        });
        guess = guess.or(view.assumed_size.filter(|_| of_others.is_none()));
    }
    notes.extend(guess.map(|[w, h]| format!("nothing gives the size of the views: {w} x {h} is assumed")));
    notes
}
