//! The pictures and values of a view, and where they go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::{ViewReport, points};
use crate::atomic_file;
use crate::error::{Error, Result};
use crate::raster::{self, Raster, RawFormat};

/// Too much to hide in a file system's own tables.
const PROBE_BYTES: usize = 16 << 10;
/// A picture that only the page needs is reduced to this side or less.
pub(crate) const PREVIEW_SIDE: u32 = 1024;
pub(super) const MIPNERF_FOLDER: &str = "test_preds";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[value(rename_all = "snake_case")]
pub(crate) enum Output {
    Rgb,
    Depth,
    Distance,
    Opacity,
    Normals,
    DepthMod,
    DepthNormals,
    SsimMap,
    Rgba,
    Depth16,
    Points,
    /// The photograph as it was scored.
    Truth,
}

impl Output {
    /// What `all` stands for.
    pub const ALL: [Self; 8] = [
        Self::Rgb,
        Self::Depth,
        Self::Distance,
        Self::Opacity,
        Self::Normals,
        Self::DepthMod,
        Self::DepthNormals,
        Self::SsimMap,
    ];
    /// What the page shows.
    pub const SHOWN: [Self; 6] = [Self::Rgb, Self::Truth, Self::SsimMap, Self::Depth, Self::Normals, Self::Opacity];

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub fn needs_photo(self) -> bool {
        matches!(self, Self::SsimMap | Self::Truth)
    }

    /// Whether it is for looking at, and not another encoding of one that is.
    fn is_picture(self) -> bool {
        !matches!(self, Self::Rgba | Self::Depth16 | Self::Points)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Layout {
    /// DIR/OUTPUT/VIEW.png
    Raybatch,
    /// The names that mip-NeRF's eval.py writes, in DIR/test_preds
    Mipnerf,
}

/// One output of one view.
pub(crate) struct Artefact {
    pub output: Output,
    pub values: Raster,
    /// When the values are not their own picture.
    pub picture: Option<Raster>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// The output's usual one.
    Own,
    Preview,
    Raw(RawFormat),
}

/// A file that every view has.
struct FileKind {
    output: Output,
    form: Form,
    /// `*` stands for the view's name, and `#` for its index in three digits.
    pattern: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Destination {
    pub folder: PathBuf,
    pub outputs: Vec<Output>,
    pub raw: Vec<RawFormat>,
    pub layout: Layout,
    /// What `report.html` shows. There is no page if this is empty.
    pub shown: Vec<Output>,
    /// Counts of `depth16` in a unit of depth.
    pub depth_scale: f32,
}

impl Destination {
    fn kinds(&self) -> Vec<FileKind> {
        let mut kinds = Vec::new();
        if self.layout == Layout::Mipnerf {
            let tiff = Form::Raw(RawFormat::Tiff);
            let files = [
                (Output::Rgb, Form::Own, "color_#.png"),
                (Output::Depth, tiff, "distance_#.tiff"),
                (Output::Opacity, tiff, "acc_#.tiff"),
                (Output::Depth, Form::Own, "depth_#.png"),
                (Output::DepthMod, Form::Own, "depth_mod_#.png"),
                (Output::DepthNormals, Form::Own, "depth_normals_#.png"),
            ];
            kinds.extend(files.map(|(output, form, name)| FileKind {
                output,
                form,
                pattern: format!("{MIPNERF_FOLDER}/{name}"),
            }));
        }
        for &output in &self.outputs {
            let own = (Form::Own, if output == Output::Points { "ply" } else { "png" });
            let raw =
                self.raw.iter().filter(|_| output.is_picture()).map(|&format| (Form::Raw(format), format.extension()));
            let kind =
                |(form, extension)| FileKind { output, form, pattern: format!("{}/*.{extension}", output.name()) };
            kinds.extend([own].into_iter().chain(raw).map(kind));
        }
        for &output in &self.shown {
            if !kinds.iter().any(|kind| kind.output == output && kind.form == Form::Own) {
                kinds.push(FileKind {
                    output,
                    form: Form::Preview,
                    pattern: format!("report_files/{}-*.png", output.name()),
                });
            }
        }
        kinds
    }

    /// Those that some file needs.
    pub fn wanted(&self) -> BTreeSet<Output> {
        self.kinds().iter().map(|kind| kind.output).collect()
    }

    /// Of each view, as `rgb/*.png`.
    pub fn files(&self) -> Vec<String> {
        self.kinds().into_iter().map(|kind| kind.pattern).collect()
    }

    /// For each output that has one, the pattern of a PNG to look at.
    pub(super) fn pictures(&self) -> BTreeMap<String, String> {
        let kinds =
            self.kinds().into_iter().filter(|kind| kind.output.is_picture() && !matches!(kind.form, Form::Raw(_)));
        kinds.map(|kind| (kind.output.name(), kind.pattern)).collect()
    }

    pub(super) fn path(&self, pattern: &str, view: &ViewReport) -> PathBuf {
        self.folder.join(pattern.replace('#', &format!("{:03}", view.index)).replace('*', &view.name))
    }

    pub fn has_files_of(&self, view: &ViewReport) -> bool {
        let has_map = view.scores.is_some_and(|scores| scores.ssim.is_some());
        let mut kinds = self.kinds().into_iter().filter(|kind| kind.output != Output::SsimMap || has_map);
        kinds.all(|kind| self.path(&kind.pattern, view).is_file())
    }

    /// Removes what a killed run was in the middle of writing.
    pub fn sweep(&self) {
        self.folders().iter().for_each(|folder| atomic_file::sweep(folder));
    }

    fn folders(&self) -> BTreeSet<PathBuf> {
        let of_files =
            self.files().into_iter().filter_map(|pattern| Some(self.folder.join(Path::new(&pattern).parent()?)));
        of_files.chain([self.folder.clone()]).collect()
    }

    /// Refuses to write views into a folder that any of `inputs` is read from.
    pub fn spare<'a>(&self, inputs: impl Iterator<Item = &'a Path>) -> Result<()> {
        let mut folders = self.folders();
        folders.remove(&self.folder);
        let folders: Vec<PathBuf> = folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        let is_within = |input: &&Path| {
            input.canonicalize().is_ok_and(|input| folders.iter().any(|folder| input.parent() == Some(folder)))
        };
        match inputs.take_while(|_| !folders.is_empty()).find(is_within) {
            Some(input) => {
                Err(Error::usage("an output would be written over it, or beside it", "give another --out")
                    .in_file(input))
            }
            None => Ok(()),
        }
    }

    /// Makes the folders and writes a file in each, so that a bad one or a full disk is found before the work.
    pub fn prepare(&self) -> Result<()> {
        for folder in self.folders() {
            fs::create_dir_all(&folder)
                .and_then(|()| tempfile::tempfile_in(&folder))
                .and_then(|mut file| file.write_all(&[1; PROBE_BYTES]).and_then(|()| file.sync_data()))
                .map_err(|error| Error::write(&folder, &error))?;
        }
        Ok(())
    }

    pub fn write(&self, view: &ViewReport, Artefact { output, values, picture }: &Artefact) -> Result<()> {
        let picture = picture.as_ref().unwrap_or(values);
        // An earlier run's values must not stay beside this one's picture: `compare` would prefer them.
        for format in RawFormat::value_variants()
            .iter()
            .filter(|format| self.outputs.contains(output) && !self.raw.contains(format))
        {
            _ = fs::remove_file(self.path(&format!("{}/*.{}", output.name(), format.extension()), view));
        }
        self.kinds().iter().filter(|kind| kind.output == *output).try_for_each(|kind| {
            let path = self.path(&kind.pattern, view);
            match (kind.form, output) {
                (Form::Raw(format), _) => raster::write_raw(&path, values, format),
                (Form::Preview, _) => raster::write_png(&path, &picture.reduced(PREVIEW_SIDE)),
                (Form::Own, Output::Points) => points::write(&path, values),
                (Form::Own, Output::Depth16) => {
                    if values.values.iter().any(|depth| depth * self.depth_scale > u16::MAX.into()) {
                        log::warn!(
                            "{}: depths beyond {} are clipped; lower --depth-scale",
                            path.display(),
                            f32::from(u16::MAX) / self.depth_scale
                        );
                    }
                    raster::write_png16(&path, values, self.depth_scale)
                }
                (Form::Own, _) => raster::write_png(&path, picture),
            }
        })
    }
}
