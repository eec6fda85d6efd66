//! A camera path and its video.

use clap::{ArgAction, Args, value_parser};

use super::values;
use crate::report::Video;
use crate::run::scene::{MAX_FRAMES, PathKind, PathRequest};

#[derive(Args)]
#[command(next_help_heading = "Camera path")]
pub(in crate::cli) struct PathArgs {
    /// orbit, spiral, interpolate (through the selected views), or a camera_path.json or base_cam.json
    #[arg(long, value_name = "PATH", alias = "camera-path")]
    path: Option<PathKind>,
    /// The number of frames [default: the file's, else 60]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_FRAMES)))]
    frames: Option<u32>,
    /// Frames per second [default: the file's, else 24]
    #[arg(long, value_name = "X", value_parser = values::positive)]
    fps: Option<f64>,
    #[command(flatten)]
    pub video: VideoArg,
}

#[derive(Args)]
pub(in crate::cli) struct VideoArg {
    /// The videos to make from a path's frames [default: gif, and mp4 if ffmpeg is installed]
    #[arg(long = "video", value_name = "LIST", value_delimiter = ',', action = ArgAction::Set)]
    pub formats: Vec<Video>,
}

impl PathArgs {
    pub fn request(&self) -> Option<PathRequest> {
        self.path.clone().map(|route| PathRequest { route, n_frames: self.frames, fps: self.fps })
    }

    pub fn has_details(&self) -> bool {
        self.frames.is_some() || self.fps.is_some() || !self.video.formats.is_empty()
    }
}
