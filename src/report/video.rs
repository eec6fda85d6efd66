//! A path's frames as GIF, and as MP4 through ffmpeg.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use image::codecs::gif::{GifEncoder, Repeat};
use image::{Delay, Frame};

use super::{Claim, Destination, RunReport};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::interrupt::Interrupt;
use crate::io::atomic_file;

/// The palette is learnt from every tenth pixel.
const GIF_SPEED: i32 = 10;
/// Browsers slow down a GIF whose frames are shorter.
const MAX_GIF_FPS: f64 = 50.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumMessage, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Video {
    Gif,
    Mp4,
    None,
}

impl Video {
    /// Returns the formats that were `asked` for. The default is GIF, and also MP4 if ffmpeg is installed.
    pub fn choose(asked: &[Self]) -> Result<Vec<Self>> {
        let has_ffmpeg = || ffmpeg().arg("-version").status().is_ok_and(|status| status.success());
        match asked {
            [] if has_ffmpeg() => Ok(vec![Self::Gif, Self::Mp4]),
            [] => Ok(vec![Self::Gif]),
            _ if asked.contains(&Self::Mp4) && !has_ffmpeg() => {
                let (cause, remedy) = ("MP4 needs ffmpeg, which is not on the PATH", "install it, or use `video=gif`");
                Err(Error::new(ErrorKind::Io, cause, remedy).about([Setting::Video]))
            }
            _ => Ok(asked.to_vec()),
        }
    }

    /// The files that [`write`](Self::write) makes.
    pub fn paths(self, destination: &Destination) -> impl Iterator<Item = PathBuf> {
        let outputs = destination.pictures().into_keys().filter(move |_| self != Self::None);
        outputs.map(move |output| {
            destination.folder.join(output).with_extension(if self == Self::Gif { "gif" } else { "mp4" })
        })
    }

    /// Writes `DIR/<output>.gif` or `.mp4` for each output that has pictures, if the views are the frames of a path.
    pub fn write(
        self,
        claim: &Claim,
        report: &RunReport,
        destination: &Destination,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let fps = report.rendering.as_ref().and_then(|rendering| rendering.fps);
        let Some((fps, first)) = fps.zip(report.views.first()) else { return Ok(()) };
        for (output, pattern) in destination.pictures() {
            let frame = |view| interrupt.check().map(|()| destination.path(&pattern, view)).map_err(io::Error::from);
            let frames = report.views.iter().map(frame);
            let path = |extension: &str| destination.folder.join(format!("{output}.{extension}"));
            let written = match self {
                Self::Gif => claim.put(&path("gif"), |path| gif(path, frames, fps)),
                Self::Mp4 => claim.put(&path("mp4"), |path| mp4(path, frames, fps, [first.width, first.height])),
                Self::None => Ok(()),
            };
            interrupt.check()?;
            written?;
        }
        Ok(())
    }
}

fn gif(path: &Path, frames: impl Iterator<Item = io::Result<PathBuf>>, fps: f64) -> Result<()> {
    // GIF delays are whole hundredths of a second, so they vary from frame to frame to keep the mean rate.
    let start = |frame: usize| Duration::from_millis(10 * (100.0 * frame as f64 / fps.min(MAX_GIF_FPS)).round() as u64);
    atomic_file::write(path, |file| {
        let mut encoder = GifEncoder::new_with_speed(file, GIF_SPEED);
        let written = encoder.set_repeat(Repeat::Infinite).and_then(|()| {
            frames.enumerate().try_for_each(|(index, frame)| {
                let delay = Delay::from_saturating_duration(start(index + 1) - start(index));
                encoder.encode_frame(Frame::from_parts(image::open(frame?)?.into_rgba8(), 0, 0, delay))
            })
        });
        written.map_err(io::Error::other)
    })
}

fn ffmpeg() -> Command {
    let mut command = Command::new("ffmpeg");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// ffmpeg reads a pipe and writes in a temporary folder, so it can never mistake a user's path for an option.
fn mp4(path: &Path, mut frames: impl Iterator<Item = io::Result<PathBuf>>, fps: f64, size: [u32; 2]) -> Result<()> {
    // Players want even sides and subsampled colour. An odd side gains a copy of its last pixels.
    let [right, bottom] = size.map(|side| side % 2);
    let even = format!("format=gbrp,pad=iw+{right}:ih+{bottom},fillborders=right={right}:bottom={bottom}:mode=smear");
    // The frames are sRGB. Without these tags, each player guesses its own matrix and transfer curve.
    let colour = "scale=out_color_matrix=bt709:out_range=tv,format=yuv420p,\
        setparams=range=tv:colorspace=bt709:color_primaries=bt709:color_trc=iec61966-2-1";
    atomic_file::write(path, |file| {
        let (folder, mut log) = (tempfile::tempdir()?, tempfile::tempfile()?);
        let mut child = ffmpeg()
            .args(["-loglevel", "error", "-f", "image2pipe", "-framerate", &fps.to_string(), "-c:v", "png", "-i", "-"])
            .args(["-vf", &format!("{even},{colour}")])
            .args(["-crf", "18", "-movflags", "+faststart", "video.mp4"])
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stderr(log.try_clone()?)
            .spawn()?;
        let sent = child.stdin.take().map_or(Ok(()), |mut pipe| {
            frames.try_for_each(|frame| io::copy(&mut File::open(frame?)?, &mut pipe).map(drop))
        });
        if !child.wait()?.success() {
            let mut message = String::new();
            log.rewind().and_then(|()| log.read_to_string(&mut message))?;
            return Err(io::Error::other(format!("ffmpeg failed: {}", message.trim())));
        }
        sent?;
        io::copy(&mut File::open(folder.path().join("video.mp4"))?, file).map(drop)
    })
}
