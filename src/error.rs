//! The one error type: what went wrong, in which file, and what to do about it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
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
#[rustfmt::skip]
pub(crate) enum Setting {
    Background, DensityBias, Far, FineSamples, Levels, Lindisp, Ndc, Near, ResamplePadding, RgbPadding, Samples,
    TrainedDownscale,
    Crop, Data, Downscale, Every, Masked, Model, Only, Panel, Split, Views,
    Device, Disable, Exact, Fast, Kernel, Lpips, LpipsWeights, Memory, Precision, Protocol, Verbose,
    Out, Overwrite, Resume, Shard, Strict, Video,
    AabbScale, LearningRate, SamplesPerStep, Seed, TableSize,
    Box, Faces, Level, Method, Resolution, Port,
}

/// Spells a setting, and its value if there is one, for one interface: the command line, Python or Rust.
/// It gives `None` if that interface lacks the setting.
pub(crate) type Spelling<'a> = &'a (dyn Fn(Setting, Option<&str>) -> Option<String> + Sync);

/// A failure, with its cause and its remedy. `source` gives the error of the operating system or decoder, if any.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    path: Option<Box<Path>>,
    /// This is kept apart from `cause` because it holds users' names, which must never be read as settings.
    place: Box<str>,
    cause: Box<str>,
    /// These are alternatives. An interface leaves out each one that needs a setting which it lacks.
    remedies: Vec<String>,
    settings: Vec<Setting>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Both texts start in lower case and have no full stop. Alternative remedies are joined by ", or ".
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        let (cause, remedies) = (cause.to_string().into(), alternatives(&remedy.to_string()));
        Self { kind, path: None, place: "".into(), cause, remedies, settings: Vec::new(), source: None }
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

    pub(crate) fn budget(cause: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Budget, cause, remedy)
    }

    pub(crate) fn host_memory(cause: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self::budget(cause, remedy).about([Setting::Crop, Setting::Downscale, Setting::Memory, Setting::Video])
    }

    /// Refuses an output that would harm `path`, which is one of the run's inputs or an earlier result.
    pub(crate) fn would_overwrite(path: &Path, cause: &str) -> Self {
        Self::usage(cause, "give another `out`").about([Setting::Out]).in_file(path)
    }

    pub(crate) fn read(path: &Path, error: &io::Error) -> Self {
        let is_missing = error.kind() == io::ErrorKind::NotFound;
        Self::io("read", error, if is_missing { "check the path" } else { "check that it can be read" }).in_file(path)
    }

    pub(crate) fn write(path: &Path, error: &io::Error) -> Self {
        Self::io("write", error, "choose a folder that is writable and has room").in_file(path)
    }

    fn io(verb: &str, error: &io::Error, remedy: &str) -> Self {
        let copy = error.raw_os_error().map(io::Error::from_raw_os_error);
        let copy = copy.unwrap_or_else(|| io::Error::new(error.kind(), error.to_string()));
        Self::new(ErrorKind::Io, format!("cannot {verb} it: {error}"), remedy).caused_by(copy)
    }

    /// Names the file at fault, unless a deeper caller already has.
    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self { path: self.path.or(Some(path.into())), ..self }
    }

    pub(crate) fn map_file(self, change: impl FnOnce(&Path) -> PathBuf) -> Self {
        Self { path: self.path.map(|path| change(&path).into()), ..self }
    }

    /// Says where it happened: a frame, a tensor, a view.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self { place: format!("{place}: {}", self.place).into(), ..self }
    }

    pub(crate) fn with_remedy(self, remedy: &str) -> Self {
        Self { remedies: alternatives(remedy), ..self }
    }

    pub(crate) fn with_first_remedy(self, remedy: &str) -> Self {
        Self { remedies: [alternatives(remedy), self.remedies].concat(), ..self }
    }

    /// Lists the settings that the message names.
    pub(crate) fn about(self, settings: impl IntoIterator<Item = Setting>) -> Self {
        Self { settings: self.settings.into_iter().chain(settings).collect(), ..self }
    }

    pub(crate) fn is_about(&self, setting: Setting) -> bool {
        self.settings.contains(&setting)
    }

    pub(crate) fn caused_by(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { source: Some(source.into().into()), ..self }
    }

    pub(crate) fn is_caused_by<E: std::error::Error + 'static>(&self) -> bool {
        self.source.as_deref().is_some_and(|source| source.is::<E>())
    }

    /// The operating system's reason for a failed read or write.
    pub(crate) fn io_kind(&self) -> io::ErrorKind {
        let source = self.source.as_deref().filter(|_| self.kind == ErrorKind::Io);
        source.and_then(|source| source.downcast_ref()).map_or(io::ErrorKind::Other, io::Error::kind)
    }

    /// The whole message in one interface's terms, without the remedies that need a setting which it lacks.
    pub(crate) fn message(&self, spell: Spelling<'_>) -> String {
        let problem = self.problem(&|setting, value| spell(setting, value).or_else(|| in_plain_words(setting, value)));
        let remedies = Vec::from_iter(self.remedies.iter().filter_map(|remedy| self.reword(remedy, spell)));
        if remedies.is_empty() { problem } else { format!("{problem}; {}", remedies.join(", or ")) }
    }

    /// The file and the cause, for a warning or a report, which cannot know which interface its reader uses.
    pub(crate) fn without_remedy(&self) -> String {
        self.problem(&in_plain_words)
    }

    fn problem(&self, spell: Spelling<'_>) -> String {
        let file = self.path.as_ref().map(|path| format!("{}: ", path.display())).unwrap_or_default();
        file + &self.place + &self.reword(&self.cause, spell).unwrap_or_default()
    }

    fn reword(&self, text: &str, spell: Spelling<'_>) -> Option<String> {
        let quoted = text.split_once('`').and_then(|(before, rest)| Some((before, rest.split_once('`')?)));
        let Some((before, (quoted, after))) = quoted else { return Some(text.to_owned()) };
        let (name, value) = quoted.split_once('=').map_or((quoted, None), |(name, value)| (name, Some(value)));
        let setting = self.settings.iter().find(|setting| setting.to_string() == name);
        let words = setting.map_or(Some(format!("`{quoted}`")), |&setting| spell(setting, value))?;
        Some(format!("{before}{words}{}", self.reword(after, spell)?))
    }
}

fn alternatives(remedy: &str) -> Vec<String> {
    remedy.split_terminator(", or ").map(String::from).collect()
}

fn in_plain_words(setting: Setting, value: Option<&str>) -> Option<String> {
    Some(setting.to_string().replace('_', " ") + &value.map(|value| format!(" {value}")).unwrap_or_default())
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Keeps the operating system's reason for a failed read or write, such as [`io::ErrorKind::NotFound`].
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.io_kind(), error)
    }
}
