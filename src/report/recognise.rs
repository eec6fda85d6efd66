//! Recognises raybatch's own files by their content, where no [manifest](super::manifest) has their hashes: a file that
//! grows, one that belongs to no run, and the files of a folder without a manifest.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::curves::{CURVES, LOG};
use super::files::{CSV, MARKDOWN, POINTS};
use super::{About, Destination, JOURNAL, MODEL, PAGE, REPORT, TRAINING_STATE, VALIDATION, checksum};
use crate::error::{Error, Result};

/// The text that identifies a file is within this many bytes of its start. A page's comes after its style, and a state's in its header.
const MARK_BYTES: u64 = 1 << 20;
/// A copy of a folder gives its files new times, in any order, over up to this long.
const COPYING_TIME: Duration = Duration::from_secs(60);

/// What a report, or a journal's first line, says about its run and that run's files.
#[derive(Deserialize)]
pub(super) struct EarlierRun {
    #[serde(flatten)]
    pub about: About,
    #[serde(rename = "format")]
    _format: u32,
    #[serde(rename = "protocol")]
    _protocol: IgnoredAny,
    #[serde(default)]
    files: Vec<String>,
    views: Vec<ViewName>,
    /// A stored journal may list the views that were still to be written.
    #[serde(default)]
    planned: Vec<ViewName>,
    pub mean: Option<IgnoredAny>,
    fps: Option<f64>,
    step: Option<u64>,
}

/// As much of a view as its files' names depend on.
#[derive(Deserialize)]
struct ViewName {
    name: String,
    index: usize,
}

impl EarlierRun {
    pub fn read(path: &Path) -> Option<Self> {
        let mut stream = serde_json::Deserializer::from_reader(BufReader::new(open(path)?));
        let mut run = Self::deserialize(&mut stream).ok()?;
        run.views.extend(stream.into_iter().map_while(Result::ok));
        Some(run)
    }

    /// Paths are made from our own patterns and from plain names, so that a report cannot choose them.
    fn files(&self) -> Vec<PathBuf> {
        let (here, possible) = (Destination::default(), Destination::possible_files());
        let mut files = Vec::from_iter(self.mean.iter().flat_map(|_| [CSV, MARKDOWN]).map(PathBuf::from));
        for pattern in self.files.iter().filter(|pattern| possible.contains(*pattern)) {
            let views = self.views.iter().chain(&self.planned).filter(|view| !view.name.contains(leads_elsewhere));
            files.extend(views.map(|view| here.path_of(pattern, &view.name, view.index)));
            let Some((output, _)) = pattern.split_once('/') else { continue };
            files.extend(self.fps.iter().flat_map(|_| ["gif", "mp4"]).map(|end| format!("{output}.{end}").into()));
            files.extend((output == "points").then(|| POINTS.into()));
            let lists = Destination::lists(self.step.unwrap_or(0)).map(PathBuf::from);
            files.extend(lists.into_iter().filter(|list| list.starts_with(output)));
        }
        files
    }
}

/// Whether this character, in a view's name, could make a path lead out of its folder.
pub(super) fn leads_elsewhere(character: char) -> bool {
    std::path::is_separator(character) || (cfg!(windows) && character == ':')
}

/// Opening a pipe would wait for its other end, so only a regular file is opened.
fn open(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

fn start_of(path: &Path) -> String {
    let mut bytes = Vec::new();
    _ = open(path).map(|file| file.take(MARK_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into()
}

/// Whether this is one of a run's records, which are not in its manifest.
pub(super) fn is_record(path: &Path) -> bool {
    match path.file_name().and_then(|name| name.to_str()) {
        Some(REPORT | JOURNAL) => EarlierRun::read(path).is_some(),
        Some(LOG) => start_of(path).starts_with("{\"format\":1,\"step\":"),
        Some(TRAINING_STATE) => start_of(path).contains("raybatch-training"),
        _ => false,
    }
}

/// Whether a file starts as the one that raybatch writes under its name does.
pub(super) fn fits_its_name(name: &Path, path: &Path) -> bool {
    let mut start = [0; 32];
    _ = open(path).map(|mut file| file.read(&mut start));
    let png_bits = if name.iter().any(|part| part == "depth16") { 16 } else { 8 };
    match name.extension().and_then(|it| it.to_str()).unwrap_or_default() {
        // Measured depth maps have 16 bits, and our pictures of depth have 8.
        "png" => start.starts_with(b"\x89PNG") && start[24] == png_bits,
        "npy" => start.starts_with(b"\x93NUMPY"),
        "tiff" => start.starts_with(b"II"),
        "ply" => start.starts_with(b"ply"),
        "gif" => start.starts_with(b"GIF"),
        "mp4" => start[4..].starts_with(b"ftyp"),
        "csv" => start.starts_with(b"view,psnr,ssim,"),
        "md" => start.starts_with(b"# "),
        _ => path.is_file(),
    }
}

/// A finished run writes its report last, so a much newer file is not that run's.
fn is_newer_than_report(folder: &Path, name: &Path) -> bool {
    let modified = |name: &Path| folder.join(name).metadata().and_then(|it| it.modified()).ok();
    let is_finished = !folder.join(JOURNAL).exists();
    let times = modified(name).zip(modified(REPORT.as_ref())).filter(|_| is_finished);
    times.is_some_and(|(file, report)| file.duration_since(report).is_ok_and(|later| later > COPYING_TIME))
}

/// The files, within `folder`, of the run whose records are there.
pub(super) fn listed_in_report(folder: &Path) -> Vec<PathBuf> {
    let runs = [JOURNAL, REPORT].into_iter().filter_map(|name| EarlierRun::read(&folder.join(name)));
    let mut files = Vec::from_iter(runs.flat_map(|run| run.files()));
    files.retain(|name| !is_newer_than_report(folder, name));
    // The page of `--watch` has no report beside it, except in mip-NeRF's layout.
    let may_be_watched = !folder.join(REPORT).exists() || files.iter().any(|name| Destination::is_list(name));
    let has_page = start_of(&folder.join(PAGE)).contains("{\"report\":{\"format\":1,");
    let has_training = is_record(&folder.join(TRAINING_STATE));
    files.extend(has_page.then(|| PAGE.into()));
    files.extend((has_training || (has_page && may_be_watched)).then(|| CURVES.into()));
    if has_training {
        // The validations have the views and the files of the last, which the report describes.
        let steps = folder.join(VALIDATION).read_dir().into_iter().flatten().flatten();
        let steps = Vec::from_iter(steps.map(|step| Path::new(VALIDATION).join(step.file_name())));
        let of_views = files.iter().filter(|file| file.components().count() > 1);
        let validations = Vec::from_iter(of_views.flat_map(|file| steps.iter().map(move |step| step.join(file))));
        files.extend(validations.into_iter().chain([MODEL.into()]));
    }
    files
}

/// The refusal of a file that is in the way.
pub(crate) fn not_ours(path: &Path) -> Error {
    let cause = match path.is_file() {
        true => "it is in the way, and raybatch did not write it or it has been changed since",
        false => "it is in the way, and is not a regular file",
    };
    Error::would_overwrite(path, cause).with_first_remedy("move it")
}

/// Whether writing at `path` would lose nothing.
pub(crate) fn is_free(path: &Path) -> bool {
    !path.metadata().is_ok_and(|there| !there.is_file() || there.len() > 0)
}

/// Refuses to replace a file that belongs to no run, such as a table, unless `is_ours` accepts its start and it shows no edit.
pub(crate) fn check_replaceable(path: &Path, is_ours: impl Fn(&str) -> bool) -> Result<()> {
    // git may have changed the line ends.
    let is_replaceable = is_free(path) || is_ours(&start_of(path).replace("\r\n", "\n")) && !checksum::shows_edit(path);
    if is_replaceable { Ok(()) } else { Err(not_ours(path)) }
}
