//! The files that each view has, and where they go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use strum::{EnumMessage, VariantArray};

use super::files::{PAGE, POINTS, REPORT_FILES};
use super::{Output, OutputImage, OutputLock, PointFilter, ViewReport, points};
use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::io::images::{self, RawFormat};

const MIPNERF_FOLDER: &str = "test_preds";
/// This holds the pictures that only `report.html` needs.
const PAGE_FOLDER: &str = "report_files";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum FileLayout {
    /// DIR/OUTPUT/VIEW.png
    #[default]
    Raybatch,
    /// The names that mip-NeRF's eval.py writes, in DIR/test_preds
    Mipnerf,
}

/// A file that every view has.
struct FileKind {
    output: Output,
    /// With `None`, it is the output's usual file, which is a PNG or, for points, a PLY.
    raw: Option<RawFormat>,
    /// `*` stands for the view's name, and `#` for its index in three digits.
    pattern: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Destination {
    pub folder: PathBuf,
    pub outputs: Vec<Output>,
    pub raw: Vec<RawFormat>,
    pub layout: FileLayout,
    /// What `report.html` shows. There is usually no page if this is empty.
    pub shown: Vec<Output>,
    /// Whether there is a page all the same, which then has no pictures.
    pub has_bare_page: bool,
    /// `depth16` stores the depth multiplied by this.
    pub depth_scale: f32,
    pub points: PointFilter,
}

impl Destination {
    /// Makes a destination that writes only the outputs' usual files, and no `report.html`.
    pub fn new(folder: &Path, outputs: Vec<Output>) -> Self {
        Self { folder: folder.to_owned(), outputs, depth_scale: 1000.0, ..Self::default() }
    }

    pub fn has_page(&self) -> bool {
        self.has_bare_page || !self.shown.is_empty()
    }

    /// Whether the folder has the report in each of its forms.
    pub fn holds_reports(&self) -> bool {
        REPORT_FILES.iter().all(|&name| self.folder.join(name).is_file() || (name == PAGE && !self.has_page()))
    }

    pub fn without_pictures(&self) -> Self {
        Self { has_bare_page: self.has_page(), ..Self::new(&self.folder, Vec::new()) }
    }

    /// Reconstructs the destination whose [`files`](Self::files) these are, if there is one.
    pub fn of_files(folder: &Path, files: &[String], has_page: bool) -> Option<Self> {
        if files.is_empty() {
            return Some(Self { has_bare_page: has_page, ..Self::new(folder, Vec::new()) });
        }
        let has = |start: &str, end: &str| files.iter().any(|file| file.starts_with(start) && file.ends_with(end));
        let outputs = Output::VARIANTS.iter().filter(|output| has(&format!("{output}/"), ""));
        let outputs = Vec::from_iter(outputs.copied());
        let of_page = Output::SHOWN.into_iter().filter(|output| has(&format!("{PAGE_FOLDER}/{output}-"), ""));
        let of_outputs = outputs.iter().copied().filter(|output| has_page && output.is_picture());
        let raw = RawFormat::VARIANTS.iter().filter(|format| has("", &format!("*.{format}")));
        let found = Self {
            raw: raw.copied().collect(),
            layout: if has(MIPNERF_FOLDER, "") { FileLayout::Mipnerf } else { FileLayout::Raybatch },
            shown: of_page.chain(of_outputs).collect(),
            ..Self::new(folder, outputs.clone())
        };
        (found.files().iter().collect::<BTreeSet<_>>() == files.iter().collect()).then_some(found)
    }

    /// Gives one of many checkpoints a subfolder of its own.
    pub fn for_step(&self, step: u64) -> Self {
        Self { folder: self.folder.join(format!("step_{step}")), ..self.clone() }
    }

    /// The files in which mip-NeRF lists a checkpoint's PSNR and SSIM.
    pub(super) fn lists(step: u64) -> [String; 2] {
        ["psnrs", "ssims"].map(|name| format!("{MIPNERF_FOLDER}/{name}_{step}.txt"))
    }

    /// Each checkpoint has lists of its own, which a later run leaves.
    pub(super) fn is_list(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == "txt")
    }

    pub fn has_lists_of(&self, step: u64) -> bool {
        Self::lists(step).iter().any(|name| self.folder.join(name).exists())
    }

    fn kinds(&self) -> Vec<FileKind> {
        let mut kinds = Vec::new();
        if self.layout == FileLayout::Mipnerf {
            let tiff = Some(RawFormat::Tiff);
            let files = [
                (Output::Rgb, None, "color_#.png"),
                (Output::Depth, tiff, "distance_#.tiff"),
                (Output::Opacity, tiff, "acc_#.tiff"),
                (Output::Depth, None, "depth_#.png"),
                (Output::DepthMod, None, "depth_mod_#.png"),
                (Output::DepthNormals, None, "depth_normals_#.png"),
            ];
            let kind = |(output, raw, name)| FileKind { output, raw, pattern: format!("{MIPNERF_FOLDER}/{name}") };
            kinds.extend(files.map(kind));
        }
        for &output in &self.outputs {
            let kind = |raw, extension: &str| FileKind { output, raw, pattern: format!("{output}/*.{extension}") };
            kinds.push(kind(None, if output == Output::Points { "ply" } else { "png" }));
            let formats = self.raw.iter().filter(|_| output.is_picture());
            kinds.extend(formats.map(|&format| kind(Some(format), &format.to_string())));
        }
        for &output in &self.shown {
            if !kinds.iter().any(|kind| kind.output == output && kind.raw.is_none()) {
                let pattern = format!("{PAGE_FOLDER}/{output}-*.png");
                kinds.push(FileKind { output, raw: None, pattern });
            }
        }
        kinds
    }

    /// The outputs that must be computed because some file needs them.
    pub fn wanted(&self) -> BTreeSet<Output> {
        self.kinds().iter().map(|kind| kind.output).collect()
    }

    /// The patterns of each view's files, such as `rgb/*.png`.
    pub fn files(&self) -> Vec<String> {
        self.kinds().into_iter().map(|kind| kind.pattern).collect()
    }

    /// Maps each output that has a viewable PNG to that file's pattern.
    pub(super) fn pictures(&self) -> BTreeMap<String, String> {
        let kinds = self.kinds().into_iter().filter(|kind| kind.output.is_picture() && kind.raw.is_none());
        kinds.map(|kind| (kind.output.to_string(), kind.pattern)).collect()
    }

    /// The pattern of a file that holds an output's float values.
    pub(super) fn raw_values(&self, output: Output) -> Option<String> {
        self.kinds().into_iter().find(|kind| kind.output == output && kind.raw.is_some()).map(|kind| kind.pattern)
    }

    pub(super) fn path(&self, pattern: &str, view: &ViewReport) -> PathBuf {
        self.path_of(pattern, &view.name, view.index)
    }

    pub(super) fn path_of(&self, pattern: &str, name: &str, index: usize) -> PathBuf {
        self.folder.join(pattern.replace('#', &format!("{index:03}")).replace('*', name))
    }

    pub(super) fn paths_of(&self, view: &ViewReport) -> impl Iterator<Item = PathBuf> {
        self.kinds_of(view).map(|kind| self.path(&kind.pattern, view))
    }

    /// The patterns of every file that any run can write for a view.
    pub(super) fn possible_files() -> BTreeSet<String> {
        let (outputs, raw) = (Output::VARIANTS.to_vec(), RawFormat::VARIANTS.to_vec());
        let everything = Self { outputs, raw, layout: FileLayout::Mipnerf, ..Self::default() };
        everything
            .files()
            .into_iter()
            .chain(Self { shown: Output::SHOWN.to_vec(), ..Self::default() }.files())
            .collect()
    }

    fn kinds_of(&self, view: &ViewReport) -> impl Iterator<Item = FileKind> {
        let scores = view.scores;
        self.kinds().into_iter().filter(move |kind| match kind.output {
            Output::SsimMap => scores.is_some_and(|scores| scores.ssim.is_some()),
            Output::LpipsMap => scores.is_some_and(|scores| scores.all_lpips().next().is_some()),
            _ => true,
        })
    }

    /// The first of a view's files that is not there.
    pub fn missing_file_of(&self, view: &ViewReport) -> Option<PathBuf> {
        self.paths_of(view).find(|path| !path.is_file())
    }

    /// The files that a run writes for views with these names and indices, besides its reports.
    pub fn planned<'v>(&self, views: impl Iterator<Item = (&'v str, usize)>, step: u64) -> Vec<PathBuf> {
        let patterns = self.files();
        let of_views = views.flat_map(|(name, index)| patterns.iter().map(move |it| self.path_of(it, name, index)));
        let lists = Self::lists(step).into_iter().filter(|_| self.layout == FileLayout::Mipnerf);
        let points = self.outputs.contains(&Output::Points).then(|| POINTS.to_owned());
        of_views.chain(lists.chain(points).map(|name| self.folder.join(name))).collect()
    }

    /// Copies a view's files from a destination that differs only in its folder.
    pub fn copy(&self, lock: &OutputLock, view: &ViewReport, from: &Self) -> Result<()> {
        self.kinds_of(view).try_for_each(|FileKind { pattern, .. }| {
            let path = from.path(&pattern, view);
            let mut source = File::open(&path).map_err(|error| Error::read(&path, &error))?;
            let copy = |path: &Path| atomic_file::write(path, |file| io::copy(&mut source, file).map(drop));
            lock.put(&self.path(&pattern, view), copy)
        })
    }

    pub(super) fn folders(&self) -> BTreeSet<PathBuf> {
        let of_files =
            self.files().into_iter().filter_map(|pattern| Some(self.folder.join(Path::new(&pattern).parent()?)));
        of_files.chain([self.folder.clone()]).collect()
    }

    pub fn write(&self, lock: &OutputLock, view: &ViewReport, image: &OutputImage) -> Result<()> {
        let OutputImage { output, values, picture } = image;
        let (values, picture) = (&**values, &**picture.as_ref().unwrap_or(values));
        let is_clipped = |depth: &f32| depth * self.depth_scale > u16::MAX.into();
        let mut rows = (0..values.size()[1]).flat_map(|y| values.row(y));
        if *output == Output::Depth16 && rows.any(|row| row.iter().any(is_clipped)) {
            let limit = f32::from(u16::MAX) / self.depth_scale;
            log::warn!("view {}: depths beyond {limit} are clipped in depth16; lower the depth scale", view.name);
        }
        self.kinds().iter().filter(|kind| kind.output == *output).try_for_each(|kind| {
            lock.put(&self.path(&kind.pattern, view), |path| match (kind.raw, output) {
                (Some(format), _) => images::write_raw(path, values, format),
                (None, Output::Points) => points::write(path, values, self.points),
                (None, Output::Depth16) => images::write_png16(path, values, self.depth_scale),
                (None, _) => images::write_png(path, picture),
            })
        })
    }
}
