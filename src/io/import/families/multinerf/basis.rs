//! The directions along which mip-NeRF 360 encodes a position: the vertices of a subdivided solid.

use glam::{DVec3, Vec3Swizzles};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Solid {
    Icosahedron,
    Octahedron,
}

const GOLDEN: f64 = 1.618_033_988_749_895;

// The weights depend on the order of the basis, which follows from the order of these vertices and faces.
#[rustfmt::skip]
const ICOSAHEDRON: ([[f64; 3]; 12], [[usize; 3]; 20]) = (
    [
        [-1.0, 0.0, GOLDEN], [1.0, 0.0, GOLDEN], [-1.0, 0.0, -GOLDEN], [1.0, 0.0, -GOLDEN],
        [0.0, GOLDEN, 1.0], [0.0, GOLDEN, -1.0], [0.0, -GOLDEN, 1.0], [0.0, -GOLDEN, -1.0],
        [GOLDEN, 1.0, 0.0], [-GOLDEN, 1.0, 0.0], [GOLDEN, -1.0, 0.0], [-GOLDEN, -1.0, 0.0],
    ],
    [
        [0, 4, 1], [0, 9, 4], [9, 5, 4], [4, 5, 8], [4, 8, 1], [8, 10, 1], [8, 3, 10], [5, 3, 8], [5, 2, 3], [2, 7, 3],
        [7, 10, 3], [7, 6, 10], [7, 11, 6], [11, 0, 6], [0, 1, 6], [6, 1, 10], [9, 0, 11], [9, 11, 2], [9, 2, 5], [7, 2, 11],
    ],
);
const OCTAHEDRON: ([[f64; 3]; 6], [[usize; 3]; 8]) = (
    [[0.0, 0.0, -1.0], [0.0, 0.0, 1.0], [0.0, -1.0, 0.0], [0.0, 1.0, 0.0], [-1.0, 0.0, 0.0], [1.0, 0.0, 0.0]],
    [[0, 2, 4], [1, 2, 5], [0, 3, 4], [1, 3, 4], [0, 2, 5], [1, 2, 4], [0, 3, 5], [1, 3, 5]],
);

/// Cuts each edge into `n_parts`. Of the vertices that lie on one line through the centre, only the first is kept.
pub(super) fn basis(solid: Solid, n_parts: u32) -> Vec<[f32; 3]> {
    let (vertices, faces): (&[_], &[_]) =
        if solid == Solid::Icosahedron { (&ICOSAHEDRON.0, &ICOSAHEDRON.1) } else { (&OCTAHEDRON.0, &OCTAHEDRON.1) };
    let mut kept: Vec<DVec3> = Vec::new();
    for [a, b, c] in faces.iter().map(|face| face.map(|corner| DVec3::from(vertices[corner]))) {
        for (i, j) in (0..=n_parts).flat_map(|i| (0..=n_parts - i).map(move |j| (i, j))) {
            let vertex = (f64::from(i) * a + f64::from(j) * b + f64::from(n_parts - i - j) * c).normalize();
            if kept.iter().all(|other| other.cross(vertex).length() > 1e-3) {
                kept.push(vertex);
            }
        }
    }
    kept.iter().map(|vertex| vertex.zyx().as_vec3().into()).collect()
}
