//! Plans what a run holds on the host, and whether its frames go to temporary files instead.

use std::path::{Path, PathBuf};

use super::Task;
use super::evaluate::filter_for;
use crate::backend::Filter;
use crate::camera::Window;
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::io::images::{Storage, png_writing_bytes};
use crate::memory::{Bytes, PATCH_SIDE, host_free_bytes, require_on_host};
use crate::metrics::ViewSample;
use crate::render::plane_channels;
use crate::report::{Destination, Output, Video};
use crate::run::scene::{Scene, SceneView};

/// Frames stay in memory while they take no more than the budget, with the budget held within this range.
const IN_MEMORY_BYTES: [u64; 2] = [8 << 20, 1 << 30];
/// The GIF encoder holds a frame as RGB, as RGBA, as indices and compressed.
const GIF_BYTES_PER_PIXEL: u64 = 3 + 4 + 1 + 1;
const FLOAT_BYTES: u64 = size_of::<f32>() as u64;

/// What a run has to hold for its largest view.
pub(crate) struct HostDemand<'a> {
    pub destination: Option<&'a Destination>,
    pub frame: [u32; 2],
    /// Whether whole frames are rendered. `compare` reads its frames, and an estimate has none.
    pub renders: bool,
    /// The decoded images, which are always in memory.
    pub image_bytes: u64,
    pub has_gif: bool,
    /// The number of views that are worked on at once.
    pub n_devices: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct HostPlan {
    pub bytes: u64,
    /// The folder that holds the frames, and how much they take there, if they are not kept in memory.
    pub on_disk: Option<(PathBuf, u64)>,
    /// How many decoded images `bytes` has room for.
    pub n_images_at_once: usize,
}

impl<'a> HostDemand<'a> {
    /// Describes rendering frames of this size, without photographs.
    pub fn of_frames(frame: [u32; 2], task: &Task<'a>, n_devices: usize) -> Self {
        let (renders, has_gif) = (task.estimate.is_none(), task.videos.contains(&Video::Gif));
        Self { destination: Some(task.destination), frame, renders, image_bytes: 0, has_gif, n_devices }
    }

    pub fn of_views(scene: &Scene, task: &Task<'a>, n_devices: usize) -> Result<Self> {
        let (mut largest, mut image_bytes) = (Window::whole(1, 1), 0);
        // An estimate samples every shard's views, and holds their draws in place of frames.
        let shard = task.shard.filter(|_| task.estimate.is_none());
        for SceneView { target, photo, .. } in (Task { shard, ..*task }).own_views(scene) {
            largest = std::cmp::max_by_key(largest, target.window, Window::n_pixels);
            if let (Ok(photo), Some(_)) = (photo, task.scoring) {
                image_bytes = photo.loading_bytes(target.window)?.max(image_bytes);
            }
        }
        image_bytes += task.estimate.map_or(0, |_| ViewSample::host_bytes(largest.n_pixels()));
        Ok(Self { image_bytes, ..Self::of_frames([largest.width, largest.height], task, n_devices) })
    }

    pub fn plan(&self, budget_bytes: u64) -> HostPlan {
        let ([width, height], n_devices, destination) =
            (self.frame.map(u64::from), self.n_devices as u64, self.destination);
        let floats = |n_pixels: u64, channels: usize| n_pixels * channels as u64 * FLOAT_BYTES;
        let (n_pixels, wanted) = (width * height, destination.map(Destination::wanted).unwrap_or_default());
        // The planes and the scores' maps live as long as the view. LPIPS's five taps have under two floats a pixel.
        let maps = [(Output::SsimMap, 3), (Output::LpipsMap, 2)].into_iter().filter(|(map, _)| wanted.contains(map));
        let channels = plane_channels(wanted.contains(&Output::DensityNormals));
        let planes = channels.into_iter().filter(|_| self.renders);
        let of_view: usize = planes.chain(maps.map(|(_, channels)| channels)).sum();
        // Only a filter's output is stored. The other outputs are computed as they are written.
        let filters = wanted.iter().copied().filter_map(filter_for);
        let outputs = filters.map(|filter| if filter == Filter::Normals { 6 } else { 3 });
        // In memory, one view's files are written while the next renders. On disk, each output is written at once.
        let in_memory = 2 * floats(n_pixels, of_view + outputs.clone().sum::<usize>());
        let on_disk = floats(n_pixels, of_view + outputs.max().unwrap_or(0));

        let [least, most] = IN_MEMORY_BYTES;
        let fits = |bytes: u64| bytes <= least || host_free_bytes().is_none_or(|free| bytes <= free / 4);
        let stays =
            in_memory <= budget_bytes.clamp(least, most) && fits(n_devices * (in_memory + 2 * self.image_bytes));
        let band = floats(width * height.min(PATCH_SIDE.into()), channels.iter().sum());
        let writing = destination.filter(|it| !it.files().is_empty()).map_or(0, |destination| {
            png_writing_bytes(n_pixels * if destination.outputs.contains(&Output::Rgba) { 4 } else { 3 })
        });
        let held = if stays { in_memory + 2 * self.image_bytes } else { self.image_bytes };
        let folder = destination.map(|it| it.folder.clone()).filter(|folder| folder != Path::new(""));
        let bytes = (n_devices * (held + band + writing)).max(u64::from(self.has_gif) * GIF_BYTES_PER_PIXEL * n_pixels);
        let on_disk = (!stays && on_disk > 0).then(|| (folder.unwrap_or_else(std::env::temp_dir), n_devices * on_disk));
        HostPlan { bytes, on_disk, n_images_at_once: (bytes / self.image_bytes.max(1)).max(1) as usize }
    }

    /// Refuses a run that the host or the disk has no room for. `other_bytes` are yet to be taken from the host too.
    pub fn checked_plan(&self, budget_bytes: u64, other_bytes: u64) -> Result<HostPlan> {
        let plan = self.plan(budget_bytes);
        let remedy = match self.image_bytes {
            _ if self.has_gif => "use `video=mp4`, or use smaller frames",
            n_bytes if 2 * n_bytes > plan.bytes => "save the images smaller, as each is decoded whole",
            _ => "use a lower `memory`, or use `downscale`, or use `crop`",
        };
        require_on_host("this run", plan.bytes + other_bytes, remedy)?;
        let Some((folder, needed)) = &plan.on_disk else { return Ok(plan) };
        let free = folder.ancestors().chain([Path::new(".")]).find_map(|folder| fs4::available_space(folder).ok());
        let Some(free) = free.filter(|free| free < needed) else { return Ok(plan) };
        let cause = format!("the frames need {} of temporary files in it, and {} is free", Bytes(*needed), Bytes(free));
        let error = Error::new(ErrorKind::Io, cause, "give an `out` with more room, or use `downscale`, or use `crop`");
        Err(error.about([Setting::Out, Setting::Downscale, Setting::Crop]).in_file(folder))
    }
}

impl HostPlan {
    pub fn storage(&self) -> Storage<'_> {
        self.on_disk.as_ref().map_or(Storage::Memory, |(folder, _)| Storage::Folder(folder))
    }
}
