//! Gives each vertex its colour.

use glam::Vec3;
use rayon::prelude::*;

use super::spool::Spool;
use super::{Job, Vertex};
use crate::error::Result;
use crate::render::{Target, ViewRenderer};

const VERTICES_AT_ONCE: u64 = 1 << 14;

/// `colours` gives those of some vertices.
pub(super) fn paint(
    vertices: &Spool<Vertex>,
    job: &Job<'_>,
    mut colours: impl FnMut(&[Vertex]) -> Result<Vec<[u8; 3]>>,
) -> Result<Spool<Vertex>> {
    let mut painted = Spool::new(job.folder)?;
    vertices.for_each_chunk((job, "colouring"), VERTICES_AT_ONCE, |vertices| {
        for ([red, green, blue], vertex) in colours(vertices)?.into_iter().zip(&mut *vertices) {
            vertex.colour = [red, green, blue, 255];
        }
        painted.append(vertices)
    })?;
    Ok(painted)
}

/// Asks the field for its colours at `depth` beneath the vertices.
pub(super) fn of_field(
    renderer: &mut ViewRenderer,
    views: &[Target],
    depth: f32,
    vertices: &[Vertex],
) -> Result<Vec<[u8; 3]>> {
    let cameras = Vec::from_iter(views.iter().map(Target::position));
    let beneath = |vertex: &Vertex| (Vec3::from(vertex.position) - depth * Vec3::from(vertex.normal)).to_array();
    let points = Vec::from_iter(vertices.iter().map(beneath));
    let directions: Vec<_> = vertices.par_iter().map(|vertex| direction(vertex, &cameras).into()).collect();
    let values = renderer.query(&views[0], &points, Some(&directions), false)?;
    Ok(values.iter().map(|value| value.rgb.map(|channel| (255.0 * channel).round() as u8)).collect())
}

/// A field has learnt colours only for the directions that it was seen in. So a vertex is looked at from between the
/// cameras that face it most squarely, and not along its normal.
fn direction(vertex: &Vertex, cameras: &[Vec3]) -> Vec3 {
    let weighted = |camera: &Vec3| {
        let direction = (Vec3::from(vertex.position) - camera).normalize_or_zero();
        (0.5 - 0.5 * direction.dot(vertex.normal.into())).powi(8) * direction
    };
    cameras.iter().map(weighted).sum::<Vec3>().normalize_or(-Vec3::from(vertex.normal))
}
