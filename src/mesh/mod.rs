//! Turns a field into a triangle mesh in the dataset's coordinates.
//!
//! A few rays choose the box, the level and the method. The method gives a [`Volume`], whose surface is followed brick by
//! brick. The mesh stays in temporary files while it is cleaned, simplified and coloured.

mod bricks;
mod colours;
mod depth_maps;
mod formats;
mod fusion;
mod lattice;
mod level_set;
mod picture;
mod pieces;
mod simplify;
mod spool;
mod survey;
#[cfg(test)]
mod tests;

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use glam::{UVec3, Vec3};
use rayon::prelude::*;
use serde::Serialize;

use self::depth_maps::DepthMap;
pub(crate) use self::formats::{MARK, MeshFormat};
use self::fusion::Fusion;
use self::lattice::Lattice;
use self::level_set::LevelSet;
pub(crate) use self::picture::write_picture;
use self::spool::Spool;
use self::survey::Survey;
use crate::camera::Bounds;
use crate::error::{Error, Result, Setting};
use crate::interrupt::Interrupt;
use crate::render::{Target, ViewRenderer};

pub(crate) const MAX_RESOLUTION: u32 = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumMessage, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Method {
    /// The surface on which the density has one level. It suits objects
    Density,
    /// The fusion of the depth that the cameras see. It suits real captures
    Depth,
}

/// Whatever is `None` is chosen from the model and its cameras.
#[derive(Clone, Copy)]
pub(crate) struct MeshOptions {
    pub method: Option<Method>,
    /// The number of cells along the box's longest side.
    pub resolution: u32,
    pub bounds: Option<Bounds>,
    pub level: Option<f32>,
    /// A piece is dropped if it has fewer faces than this share of the largest piece's.
    pub min_piece: f64,
    pub max_faces: Option<u32>,
}

/// What was chosen, and what came of it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct MeshFacts {
    pub method: Method,
    /// Whether the cameras surround something that has empty space behind it. Otherwise it is a capture.
    pub is_object: bool,
    pub n_cameras: usize,
    #[serde(rename = "box")]
    pub bounds: Bounds,
    pub cells: [u32; 3],
    /// Only the density has a level.
    pub level: Option<f32>,
    pub n_dropped_pieces: usize,
    pub n_vertices: u64,
    pub n_faces: u64,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Vertex {
    position: [f32; 3],
    /// It points out of the surface.
    normal: [f32; 3],
    /// Until the loose pieces are dropped, this says which piece the vertex belongs to.
    piece: u32,
    /// These are sRGB and an alpha of 255.
    colour: [u8; 4],
}

/// The corners run anticlockwise when they are seen from outside.
type Face = [u32; 3];

/// Faces that are close in their file have vertices that are close in theirs, so a mesh can be read a part at a time.
pub(crate) struct Mesh {
    vertices: Spool<Vertex>,
    faces: Spool<Face>,
}

/// A function that is positive inside the surface, negative outside it, and NaN where nothing is known.
trait Volume {
    fn values(&mut self, points: &[Vec3]) -> Result<Vec<f32>>;

    /// Some points of the lattice that lie beside the visible surface. Only what is connected to these is meshed.
    fn seeds(&mut self, lattice: &Lattice) -> Result<Vec<UVec3>>;
}

/// What every stage of the work needs.
pub(crate) struct Job<'a> {
    /// The temporary files go here.
    pub folder: &'a Path,
    pub interrupt: &'a Interrupt,
    /// It is given a stage's name, how much of it is done, and how much there is.
    pub progress: &'a dyn Fn(&'static str, u64, u64),
}

impl Job<'_> {
    fn reach(&self, stage: &'static str, done: u64, total: u64) -> Result<()> {
        (self.progress)(stage, done, total);
        self.interrupt.check()
    }

    /// The same, for a stage that has done a share of the view with this index.
    fn reach_in_view(&self, stage: &'static str, index: u64, n_views: usize, share: f64) -> Result<()> {
        self.reach(stage, 100 * index + (100.0 * share) as u64, 100 * n_views as u64)
    }
}

impl Mesh {
    fn new(job: &Job<'_>) -> Result<Self> {
        Ok(Self { vertices: Spool::new(job.folder)?, faces: Spool::new(job.folder)? })
    }

    /// Gives `visit` the faces, `size` at a time, with the vertices that they use and the index of the first of those.
    fn for_each_part(
        &self,
        (job, stage): (&Job<'_>, &'static str),
        size: u64,
        mut visit: impl FnMut(&[Face], &[Vertex], u32) -> Result<()>,
    ) -> Result<()> {
        self.faces.for_each_chunk((job, stage), size, |faces| {
            let ends = |(low, high): (u32, u32), &index: &u32| (low.min(index), high.max(index));
            let (first, last) = faces.as_flattened().iter().fold((u32::MAX, 0), ends);
            visit(faces, &self.vertices.read(first.into()..u64::from(last) + 1)?, first)
        })
    }
}

/// Makes the mesh of what `views` see.
pub(crate) fn make(
    renderer: &mut ViewRenderer,
    views: &[Target],
    options: &MeshOptions,
    job: &Job<'_>,
) -> Result<(Mesh, MeshFacts)> {
    let views = survey::spread_out(views, depth_maps::max_views(&renderer.field));
    let survey = Survey::of(renderer, &views, job)?;
    let by_default = if survey.is_object || options.level.is_some() { Method::Density } else { Method::Depth };
    let method = options.method.unwrap_or(by_default);
    let lattice = Lattice::new(options.bounds.map_or_else(|| survey.bounds(), Ok)?, options.resolution)?;
    let maps = match method {
        // Finer maps would take a deep network longer than its whole surface does.
        Method::Density if renderer.field.is_costly() => survey.maps,
        _ => DepthMap::of_lattice(renderer, &views, &lattice, method, job)?,
    };

    let mut fusion = Fusion::new(&maps, &lattice);
    let is_closed = method == Method::Density && survey.is_object;
    let (mesh, pieces, level) = if method == Method::Density {
        let mut volume = LevelSet::new(renderer, &maps, &lattice, options.level, is_closed)?;
        let (mesh, pieces) = bricks::follow_surface(&mut volume, &lattice, is_closed, job)?;
        if mesh.faces.len() == 0 {
            return Err(volume.why_empty());
        }
        (mesh, pieces, Some((volume.level, volume.colour_depth)))
    } else {
        let (mesh, pieces) = bricks::follow_surface(&mut fusion, &lattice, false, job)?;
        (mesh, pieces, None)
    };
    let (mut mesh, n_dropped_pieces) = pieces.drop_loose(mesh, options.min_piece, is_closed, job)?;
    if mesh.faces.len() == 0 {
        let cause = format!("no camera sees a surface in the box {}", lattice.bounds);
        let remedy = "give another `box` or a higher `resolution`, or use `method=density` with a low `level`";
        return Err(Error::input(cause, remedy).about([
            Setting::Box,
            Setting::Resolution,
            Setting::Method,
            Setting::Level,
        ]));
    }
    if let Some(max_faces) = options.max_faces.filter(|&most| mesh.faces.len() > most.into()) {
        mesh = simplify::to_faces(&mesh, max_faces as usize, job)?;
    }
    mesh.vertices = colours::paint(&mesh.vertices, job, |vertices| match level {
        Some((_, depth)) => colours::of_field(renderer, &views, depth, vertices),
        None => Ok(vertices.par_iter().map(|vertex| fusion.colour(vertex)).collect()),
    })?;
    let facts = MeshFacts {
        method,
        is_object: survey.is_object,
        n_cameras: views.len(),
        bounds: lattice.bounds,
        cells: lattice.cells.into(),
        level: level.map(|(level, _)| level),
        n_dropped_pieces,
        n_vertices: mesh.vertices.len(),
        n_faces: mesh.faces.len(),
    };
    Ok((mesh, facts))
}
