//! The pictures and values of a view, and where they go.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use clap::ValueEnum;

use crate::atomic_file;
use crate::error::{Error, Result};
use crate::raster::{self, Raster, RawFormat};

/// Too much to hide in a file system's own tables.
const PROBE_BYTES: usize = 16 << 10;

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
}

impl Output {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

/// One output of one view.
pub(crate) struct Artefact {
    pub output: Output,
    pub values: Raster,
    /// When the values are not their own picture.
    pub picture: Option<Raster>,
}

#[derive(Clone, Debug)]
pub(crate) struct Destination {
    pub folder: PathBuf,
    pub outputs: Vec<Output>,
    pub raw: Vec<RawFormat>,
}

impl Destination {
    pub fn wants(&self, output: Output) -> bool {
        self.outputs.contains(&output)
    }

    /// Of each view, as `rgb/*.png`.
    pub fn files(&self) -> Vec<String> {
        let extensions = || ["png"].into_iter().chain(self.raw.iter().map(|format| format.extension()));
        self.outputs
            .iter()
            .flat_map(|output| extensions().map(|extension| format!("{}/*.{extension}", output.name())))
            .collect()
    }

    pub fn has_files_of(&self, view: &str) -> bool {
        self.files().iter().all(|pattern| self.folder.join(pattern.replace('*', view)).is_file())
    }

    /// Removes what a killed run was in the middle of writing.
    pub fn sweep(&self) {
        self.folders().for_each(|folder| atomic_file::sweep(&folder));
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        [self.folder.clone()].into_iter().chain(self.outputs.iter().map(|output| self.folder.join(output.name())))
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

    pub fn write(&self, view: &str, artefact: &Artefact) -> Result<()> {
        let path = |extension: &str| self.folder.join(artefact.output.name()).join(format!("{view}.{extension}"));
        raster::write_png(&path("png"), artefact.picture.as_ref().unwrap_or(&artefact.values))?;
        self.raw.iter().try_for_each(|&format| raster::write_raw(&path(format.extension()), &artefact.values, format))
    }
}
