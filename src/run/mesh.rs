//! `mesh` writes a model's surface, and a picture of it.

use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Serialize;

use super::Observer;
use super::pool::Pool;
use super::scene::{KnownCameras, LoadedModel, Selection};
use crate::backend::device::{Device, DeviceInfo};
use crate::error::{Error, Result, Setting};
use crate::io::atomic_file;
use crate::io::dataset::Dataset;
use crate::mesh::{self, Job, MARK, MeshFacts, MeshFormat, MeshOptions};
use crate::render::{RenderOptions, Target};
use crate::report::MemoryReport;
use crate::report::recognise::check_replaceable;

/// The device's batches are planned like those of a frame of this size.
const FRAME: [u32; 2] = [512, 512];

#[derive(Serialize)]
pub(crate) struct MeshReport {
    pub file: PathBuf,
    pub picture: PathBuf,
    #[serde(flatten)]
    pub facts: MeshFacts,
    pub seconds: f64,
    pub device: DeviceInfo,
    pub memory: MemoryReport,
}

/// The files that a mesh is to be written to.
pub(crate) struct MeshFiles {
    file: PathBuf,
    format: MeshFormat,
    picture: PathBuf,
    folder: PathBuf,
}

impl MeshFiles {
    /// Refuses, before any work, a name that gives no format and whatever is in the way.
    pub fn at(file: &Path) -> Result<Self> {
        let (format, picture) = (MeshFormat::of(file)?, file.with_extension("png"));
        [file, &picture].into_iter().try_for_each(|path| check_replaceable(path, |start| start.contains(MARK)))?;
        let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref()).to_owned();
        Ok(Self { file: file.to_owned(), format, picture, folder })
    }
}

pub(crate) fn mesh(
    (trained, dataset): (&LoadedModel, Option<&Dataset>),
    MeshFiles { file, format, picture, folder }: MeshFiles,
    (options, render): (&MeshOptions, RenderOptions),
    device: Device,
    observer: &dyn Observer,
) -> Result<MeshReport> {
    let (started, views, interrupt) = (Instant::now(), views(trained, dataset)?, render.interrupt.clone());
    let (spec, devices) = (trained.spec(render, FRAME), [device]);
    spec.fits_any(&devices)?;
    atomic_file::try_writing_in(&folder)?;
    let job = Job {
        folder: &folder,
        interrupt: &interrupt,
        progress: &|stage, done, total| observer.reach(stage, done, total),
    };
    let mut device = Pool::start(&devices, &spec)?.workers.remove(0).device;
    // After a fault the mesh is begun again, because bricks meet only if one kernel has evaluated both.
    let (mesh, facts) = device.attempt(|(renderer, _)| mesh::make(renderer, &views, options, &job))?;
    let (info, memory) = (device.recovery.device.info(), MemoryReport::of(&device.workspace, 0));
    drop(device);
    format.write(&file, &mesh, &job)?;
    mesh::write_picture(&picture, &mesh, &views, &job)?;
    Ok(MeshReport { file, picture, facts, seconds: started.elapsed().as_secs_f64(), device: info, memory })
}

/// Gives the known cameras as pinholes.
fn views(trained: &LoadedModel, dataset: Option<&Dataset>) -> Result<Vec<Target>> {
    if trained.field.rays.ndc && dataset.is_none() && trained.checkpoint.model.cameras.is_empty() {
        let cause = "the model is in NDC, which its dataset's cameras define";
        return Err(Error::usage(cause, "give `data`").about([Setting::Data]));
    }
    let known = KnownCameras::of(trained, dataset, Selection::default().on(dataset).factor())?;
    Ok(known.targets.iter().map(Target::as_pinhole).collect())
}
