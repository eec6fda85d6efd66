//! The `mesh` command.

use std::path::PathBuf;

use clap::{Args, value_parser};
use indicatif::HumanCount;

use super::flags::{DeviceArgs, SettingsArgs, values};
use super::progress::Progress;
use super::terminal::print;
use super::{DONE, signals};
use crate::camera::Bounds;
use crate::error::{Error, Result};
use crate::memory::Bytes;
use crate::mesh::{MAX_RESOLUTION, MeshFacts, MeshOptions, Method};
use crate::run::scene::LoadedModel;
use crate::run::{self, MeshFiles, MeshReport};

#[derive(Args)]
pub(super) struct MeshArgs {
    /// A checkpoint, or the folder that holds it (the latest step is taken)
    model: PathBuf,
    /// The .ply, .obj or .glb to write. A picture of it goes beside it, as a .png
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The dataset whose cameras saw the scene [default: the one that the run names]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// How the surface is found [default: density for an object, and depth for a real capture]
    #[arg(long)]
    method: Option<Method>,
    /// The number of cells along the box's longest side
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(2..=i64::from(MAX_RESOLUTION)))]
    resolution: u32,
    /// The part of the dataset's world to mesh [default: what the cameras see, without the far background]
    #[arg(long = "box", value_name = "X0,Y0,Z0,X1,Y1,Z1", value_parser = values::bounds, allow_hyphen_values = true)]
    bounds: Option<Bounds>,
    /// The density on the surface, per unit of the dataset's length [default: the typical one where rays end]
    #[arg(long, value_name = "X", value_parser = values::positive)]
    level: Option<f64>,
    /// Drop the loose pieces that have fewer faces than this share of the largest's; 0 keeps all
    #[arg(long, value_name = "SHARE", default_value_t = 0.001, value_parser = values::share)]
    min_piece: f64,
    /// Simplify the mesh to at most N faces
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(4..))]
    faces: Option<u32>,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub(super) fn run(args: &MeshArgs, json: bool) -> Result<u8> {
    let MeshArgs { method, resolution, bounds, level, min_piece, faces, .. } = *args;
    if method == Some(Method::Depth) && level.is_some() {
        return Err(Error::usage("--method depth has no level", "leave out --level, or pass --method density"));
    }
    let options =
        MeshOptions { method, resolution, bounds, level: level.map(|it| it as f32), min_piece, max_faces: faces };
    let files = MeshFiles::at(&args.out)?;
    let (trained, dataset) = LoadedModel::with_dataset(&args.model, args.data.as_deref(), &args.settings.settings())?;
    let (device, render) = (args.device.device.open_first()?, args.device.options(None, signals::RERUN));
    let report = run::mesh((&trained, dataset.as_ref()), files, (&options, render), device, &Progress::new())?;
    print(&report, json, summary).map(|()| DONE)
}

fn summary(MeshReport { file, picture, facts, seconds, device, memory }: &MeshReport) -> String {
    let MeshFacts { method, bounds, cells: [x, y, z], n_cameras, .. } = facts;
    let kind = if facts.is_object { "an object" } else { "a capture" };
    let level = facts.level.map(|level| format!(" --level {level}")).unwrap_or_default();
    let [n_vertices, n_faces, n_dropped] =
        [facts.n_vertices, facts.n_faces, facts.n_dropped_pieces as u64].map(HumanCount);
    format!(
        "scene     {kind}, seen from {n_cameras} cameras\n\
         chosen    --method {method}{level} --box {bounds} ({x} x {y} x {z} cells)\n\
         mesh      {}: {n_vertices} vertices and {n_faces} faces, without {n_dropped} loose pieces\n\
         picture   {}\n\
         took      {seconds:.1} s and {} on {}\n",
        file.display(),
        picture.display(),
        Bytes(memory.peak_bytes),
        device.name,
    )
}
