//! Simplifies a mesh by collapsing edges. The memory that this takes follows the result's size, and not the input's.

use std::collections::HashMap;

use glam::Vec3;
use optimesh::simplifier::{SIMPLIFY_LOCK_BORDER, SIMPLIFY_PRUNE, SimplifyTarget, VertexData, simplify};

use super::{Face, Job, Mesh, Vertex};
use crate::error::{Error, Result, Setting};

/// This many faces are simplified at once.
const PART_FACES: u64 = 400_000;

/// A mesh in memory, which has only the vertices that its faces use.
#[derive(Default)]
struct Part {
    positions: Vec<[f32; 3]>,
    indices: Vec<u32>,
    /// For each vertex, its index in the mesh that it was taken from, and the other way round.
    sources: Vec<u32>,
    own_indices: HashMap<u32, u32>,
}

impl Part {
    fn add_corner(&mut self, source: u32, position: [f32; 3]) {
        self.indices.push(*self.own_indices.entry(source).or_insert_with(|| {
            self.positions.push(position);
            self.sources.push(source);
            self.sources.len() as u32 - 1
        }));
    }

    /// Adds what is left of this part to `result`.
    fn reduce_into(&self, result: &mut Self, n_faces: usize, options: u32) {
        let vertices = VertexData { positions: self.positions.as_flattened(), count: self.positions.len(), stride: 12 };
        let target_index_count = self.indices.len().min(3 * n_faces);
        let (target, mut left) =
            (SimplifyTarget { target_index_count, target_error: 1.0, options }, self.indices.clone());
        let (n_left, _) = simplify(&mut left, &self.indices, &vertices, &target);
        left[..n_left].iter().for_each(|&it| result.add_corner(self.sources[it as usize], self.positions[it as usize]));
    }
}

/// Each part is first reduced alone, with its borders held so that the parts still meet. Then the whole is reduced.
pub(super) fn to_faces(mesh: &Mesh, max_faces: usize, job: &Job<'_>) -> Result<Mesh> {
    let share = PART_FACES.max(2 * max_faces as u64) as f64 / mesh.faces.len() as f64;
    let (mut joined, mut result) = (Part::default(), Part::default());
    mesh.for_each_part((job, "simplifying"), PART_FACES, |faces, vertices, first| {
        let mut part = Part::default();
        faces.as_flattened().iter().for_each(|&it| part.add_corner(it, vertices[(it - first) as usize].position));
        part.reduce_into(&mut joined, (share * faces.len() as f64) as usize, SIMPLIFY_LOCK_BORDER);
        Ok(())
    })?;
    joined.reduce_into(&mut result, max_faces, SIMPLIFY_PRUNE);
    let faces: &[Face] = result.indices.as_chunks().0;
    if faces.is_empty() {
        let error = Error::usage(format!("nothing is left of the mesh at {max_faces} faces"), "give more `faces`");
        return Err(error.about([Setting::Faces]));
    }
    if faces.len() > max_faces {
        log::warn!("the mesh keeps {} faces, because fewer would tear it", faces.len());
    }

    let mut normals = vec![glam::DVec3::ZERO; result.positions.len()];
    for face in faces {
        let [a, b, c] = face.map(|index| Vec3::from(result.positions[index as usize]).as_dvec3());
        face.iter().for_each(|&index| normals[index as usize] += (b - a).cross(c - a));
    }
    let vertices = result.positions.iter().zip(normals).map(|(&position, normal)| Vertex {
        position,
        normal: normal.normalize_or(glam::DVec3::Z).as_vec3().into(),
        ..Vertex::default()
    });
    let mut simplified = Mesh::new(job)?;
    simplified.vertices.append(&Vec::from_iter(vertices))?;
    simplified.faces.append(faces).map(|()| simplified)
}
