//! A path's frames as GIF, and as MP4 through ffmpeg.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use image::codecs::gif::{GifEncoder, Repeat};
use image::{Delay, Frame, ImageFormat, RgbImage};

use super::{Destination, OutputLock, RunReport};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::interrupt::Interrupt;
use crate::io::atomic_file;

/// The palette is learnt from every tenth pixel.
const GIF_SPEED: i32 = 10;
/// Browsers slow down a GIF whose frames are shorter.
const MAX_GIF_FPS: f64 = 50.0;
/// ffmpeg's encoders, the best first, each with its flags for high quality. Builds without GPL code lack the first, and
/// the last is ffmpeg's own.
const ENCODERS: [[&str; 3]; 3] = [["libx264", "-crf", "18"], ["libopenh264", "-b:v", "20M"], ["mpeg4", "-q:v", "2"]];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumMessage, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Video {
    Gif,
    Mp4,
    None,
}

impl Video {
    /// Returns the formats that were `asked` for. The default is GIF, and also MP4 if ffmpeg can make one.
    pub fn choose(asked: &[Self]) -> Result<Vec<Self>> {
        match asked {
            [] if encoder().is_ok() => Ok(vec![Self::Gif, Self::Mp4]),
            [] => Ok(vec![Self::Gif]),
            _ if asked.contains(&Self::Mp4) => encoder().map(|_| asked.to_vec()),
            _ => Ok(asked.to_vec()),
        }
    }

    /// The files that [`write`](Self::write) makes.
    pub fn paths(self, destination: &Destination) -> impl Iterator<Item = PathBuf> {
        let outputs = destination.pictures().into_keys().filter(move |_| self != Self::None);
        outputs.map(move |output| destination.folder.join(format!("{output}.{self}")))
    }

    /// Writes `DIR/<output>.gif` or `.mp4` for each output that has pictures, if the views are the frames of a path.
    pub fn write(
        self,
        lock: &OutputLock,
        report: &RunReport,
        destination: &Destination,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let fps = report.rendering.as_ref().and_then(|rendering| rendering.fps);
        let Some((fps, first)) = fps.zip(report.views.first()) else { return Ok(()) };
        for (path, pattern) in self.paths(destination).zip(destination.pictures().into_values()) {
            let frame = |view| interrupt.check().map(|()| destination.path(&pattern, view)).map_err(io::Error::from);
            let frames = report.views.iter().map(frame);
            let written = lock.put(&path, |path| match self {
                Self::Gif => gif(path, frames, fps),
                _ => mp4(path, frames, fps, [first.width, first.height]),
            });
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

/// The first encoder that can make a small video. One that ffmpeg lists may still lack its library, so each is tried.
fn encoder() -> Result<[&'static str; 3]> {
    static FOUND: OnceLock<Result<[&str; 3]>> = OnceLock::new();
    let attempt = |encoder| {
        let mut png = io::Cursor::new(Vec::new());
        RgbImage::new(64, 64).write_to(&mut png, ImageFormat::Png).map_err(io::Error::other)?;
        encode(encoder, [Ok(&png.get_ref()[..])].into_iter(), 24.0, [64; 2], &mut io::sink()).map(|()| encoder)
    };
    let find = || {
        let [best, others @ ..] = ENCODERS;
        others.into_iter().fold(attempt(best), |found, other| found.or_else(|_| attempt(other))).map_err(|error| {
            let cause = match error.kind() {
                io::ErrorKind::NotFound => "MP4 needs ffmpeg, which is not on the PATH".into(),
                _ => format!("no MP4 can be made, with any of {}: {error}", ENCODERS.map(|it| it[0]).join(", ")),
            };
            Error::new(ErrorKind::Io, cause, "install a full build of ffmpeg, or use `video=gif`")
                .about([Setting::Video])
        })
    };
    FOUND.get_or_init(find).clone()
}

fn mp4(path: &Path, frames: impl Iterator<Item = io::Result<PathBuf>>, fps: f64, size: [u32; 2]) -> Result<()> {
    let encoder = encoder()?;
    atomic_file::write(path, |file| encode(encoder, frames.map(|frame| File::open(frame?)), fps, size, file))
}

/// ffmpeg reads a pipe and writes in a temporary folder, so it can never mistake a user's path for an option.
fn encode(
    encoder: [&str; 3],
    mut pngs: impl Iterator<Item = io::Result<impl Read>>,
    fps: f64,
    size: [u32; 2],
    out: &mut impl Write,
) -> io::Result<()> {
    // Players want even sides and subsampled colour. An odd side gains a copy of its last pixels.
    let [right, bottom] = size.map(|side| side % 2);
    let even = format!("format=gbrp,pad=iw+{right}:ih+{bottom},fillborders=right={right}:bottom={bottom}:mode=smear");
    // The frames are sRGB. Without these tags, each player guesses its own matrix and transfer curve.
    let colour = "scale=out_color_matrix=bt709:out_range=tv,format=yuv420p,\
        setparams=range=tv:colorspace=bt709:color_primaries=bt709:color_trc=iec61966-2-1";
    let (folder, mut log) = (tempfile::tempdir()?, tempfile::tempfile()?);
    let mut child = Command::new("ffmpeg")
        .args(["-loglevel", "error", "-f", "image2pipe", "-framerate", &fps.to_string(), "-c:v", "png", "-i", "-"])
        .args(["-vf", &format!("{even},{colour}"), "-c:v"])
        .args(encoder)
        .args(["-movflags", "+faststart", "video.mp4"])
        .current_dir(&folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(log.try_clone()?)
        .spawn()?;
    let sent =
        child.stdin.take().map_or(Ok(()), |mut pipe| pngs.try_for_each(|png| io::copy(&mut png?, &mut pipe).map(drop)));
    if !child.wait()?.success() {
        let mut message = String::new();
        log.rewind().and_then(|()| log.read_to_string(&mut message))?;
        return Err(io::Error::other(format!("ffmpeg failed: {}", message.trim())));
    }
    sent?;
    io::copy(&mut File::open(folder.path().join("video.mp4"))?, out).map(drop)
}
