//! The one error type: what went wrong, in which file, and what to do about it.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file's content, or a value computed from it, cannot be used.
    Input,
    /// The request contradicts itself or the files that it names.
    Usage,
    /// The operating system refused to read or write.
    Io,
    /// The work does not fit the memory budget or the adapter's limits.
    Budget,
    /// The device had less memory free than the budget allows.
    OutOfMemory,
    /// There is no such adapter, or it failed.
    Device,
    /// The user asked to stop.
    Interrupted,
}

/// Something that a user can set. A message names it in backticks, as `memory` or with a value as `memory=2GiB`, and
/// lists it in [`Error::about`]. The command line, Python and Rust each replace that with their own spelling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Setting {
    Background,
    DensityBias,
    Device,
    Far,
    FineSamples,
    Kernel,
    LearningRate,
    Levels,
    Lindisp,
    Memory,
    Ndc,
    Near,
    ResamplePadding,
    RgbPadding,
    Samples,
    TableSize,
}

/// A failure, with its cause and its remedy.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    io_kind: Option<io::ErrorKind>,
    path: Option<PathBuf>,
    cause: String,
    remedy: String,
    settings: Vec<Setting>,
}

impl Error {
    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Both texts start in lower case and have no full stop.
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self {
            kind,
            io_kind: None,
            path: None,
            cause: cause.to_string(),
            remedy: remedy.to_string(),
            settings: Vec::new(),
        }
    }

    pub(crate) fn input(cause: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, cause, remedy)
    }

    pub(crate) fn usage(cause: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, cause, remedy)
    }

    pub(crate) fn device(cause: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Device, cause, remedy)
    }

    pub(crate) fn read(path: &Path, error: &io::Error) -> Self {
        let remedy = match error.kind() {
            io::ErrorKind::NotFound => "check the path",
            _ => "check that the path can be read",
        };
        Self { io_kind: Some(error.kind()), ..Self::new(ErrorKind::Io, format!("cannot read it: {error}"), remedy) }
            .in_file(path)
    }

    pub(crate) fn write(path: &Path, error: &dyn fmt::Display) -> Self {
        let remedy = "choose a folder that is writable and has room";
        Self::new(ErrorKind::Io, format!("cannot write it: {error}"), remedy).in_file(path)
    }

    /// Names the file at fault, unless a deeper caller already has.
    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        self.path.get_or_insert_with(|| path.to_owned());
        self
    }

    /// Lists the settings that the message names.
    pub(crate) fn about(mut self, settings: impl IntoIterator<Item = Setting>) -> Self {
        self.settings.extend(settings);
        self
    }

    /// Whether another device might do the same work.
    pub(crate) fn is_of_device(&self) -> bool {
        matches!(self.kind, ErrorKind::Budget | ErrorKind::OutOfMemory | ErrorKind::Device)
    }

    /// Says where it happened: a frame, a tensor, a view.
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.cause = format!("{place}: {}", self.cause);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", path.display())?;
        }
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}

impl std::error::Error for Error {}

/// Keeps the operating system's reason for a failed read, such as [`io::ErrorKind::NotFound`].
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.io_kind.unwrap_or(io::ErrorKind::Other), error)
    }
}
