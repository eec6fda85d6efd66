//! The mesher on volumes whose surface is known.

use std::collections::HashSet;
use std::f32::consts::PI;

use super::lattice::points_below;
use super::*;
use crate::random::Random;

/// Its seeds are every point of the lattice, unless some are given.
struct Formula<F>(F, Option<Vec<Vec3>>);

impl<F: FnMut(Vec3) -> f32> Volume for Formula<F> {
    fn values(&mut self, points: &[Vec3]) -> Result<Vec<f32>> {
        Ok(points.iter().copied().map(&mut self.0).collect())
    }

    fn seeds(&mut self, lattice: &Lattice) -> Result<Vec<UVec3>> {
        let given = self.1.as_ref().map(|points| points.iter().filter_map(|&it| lattice.cell_of(it)).collect());
        Ok(given.unwrap_or_else(|| points_below(lattice.cells).collect()))
    }
}

fn with_job<T>(work: impl FnOnce(&Job<'_>) -> T) -> T {
    work(&Job { folder: &std::env::temp_dir(), interrupt: &Interrupt::default(), progress: &|_, _, _| () })
}

/// No side of this box is a whole number of bricks at the resolutions that the tests use.
fn lattice(resolution: u32) -> Lattice {
    Lattice::new([-1.0, -0.9, -0.8, 1.0, 0.9, 0.7].into(), resolution).unwrap()
}

fn follow(volume: &mut dyn Volume, resolution: u32, is_closed: bool) -> (Mesh, pieces::Pieces) {
    with_job(|job| bricks::follow_surface(volume, &lattice(resolution), is_closed, job)).unwrap()
}

fn read(mesh: &Mesh) -> (Vec<Vertex>, Vec<Face>) {
    (mesh.vertices.read(0..mesh.vertices.len()).unwrap(), mesh.faces.read(0..mesh.faces.len()).unwrap())
}

/// Checks that no two faces run along an edge in the same direction, and counts the edges that have only one face.
fn n_open_edges(faces: &[Face]) -> usize {
    let edges = HashSet::<_>::from_iter(faces.iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]));
    assert_eq!(edges.len(), 3 * faces.len());
    edges.iter().filter(|&&(from, to)| !edges.contains(&(to, from))).count()
}

fn volume((vertices, faces): &(Vec<Vertex>, Vec<Face>)) -> f32 {
    let corners = faces.iter().map(|face| face.map(|it| Vec3::from(vertices[it as usize].position).as_dvec3()));
    corners.map(|[a, b, c]| a.dot(b.cross(c)) / 6.0).sum::<f64>() as f32
}

fn ball(centre: [f32; 3], radius: f32) -> impl Fn(Vec3) -> f32 + Copy {
    move |point| radius - point.distance(centre.into())
}

#[test]
fn noise_gives_a_watertight_mesh_with_one_vertex_on_each_crossed_edge() {
    let noise = |point: Vec3| Random::keyed(point.to_array().map(|it| it.to_bits().into())).unit() - 0.5;
    let ((vertices, faces), lattice) = (read(&follow(&mut Formula(noise, None), 57, true).0), lattice(57));
    let is_inside = |at: UVec3| {
        at.min_element() > 0 && at.cmplt(lattice.cells).all() && noise(lattice.position(at.as_vec3())) > 0.0
    };
    let edges = points_below(lattice.cells + 1).flat_map(|at| UVec3::AXES.map(|axis| (at, at + axis)));
    assert_eq!(vertices.len(), edges.filter(|&(low, high)| is_inside(low) != is_inside(high)).count());
    assert!(faces.len() > 100_000 && n_open_edges(&faces) == 0);
    assert!(vertices.iter().all(|vertex| lattice.bounds.contains(vertex.position.into())));
}

#[test]
fn one_seed_on_top_gives_a_whole_ball_and_little_else_is_evaluated() {
    let mut n_points = 0;
    let counted = |point: Vec3| {
        n_points += 1;
        ball([0.0; 3], 0.6)(point)
    };
    let mesh = read(&follow(&mut Formula(counted, Some(vec![0.6 * Vec3::Z])), 150, true).0);
    assert!(n_open_edges(&mesh.1) == 0 && (volume(&mesh) / (4.0 / 3.0 * PI * 0.216) - 1.0).abs() < 1e-3);
    for (position, normal) in mesh.0.iter().map(|it| (Vec3::from(it.position), Vec3::from(it.normal))) {
        assert!((position.length() - 0.6).abs() < 3e-4 && normal.dot(position / 0.6) > 0.99, "{position} {normal}");
    }
    assert!(n_points < lattice(150).cells.element_product() / 8, "{n_points}");
}

#[test]
fn cavities_and_small_pieces_are_dropped() {
    let [large, cavity, small] = [ball([0.0; 3], 0.6), ball([0.0; 3], 0.4), ball([0.8, 0.0, 0.0], 0.12)];
    for (min_share, is_closed, n_wanted, radii) in
        [(0.0, false, 0, [0.6, -0.4, 0.12]), (0.0, true, 1, [0.6, 0.0, 0.12]), (0.1, true, 2, [0.6, 0.0, 0.0f32])]
    {
        let (mesh, pieces) = follow(&mut Formula(|at| large(at).min(-cavity(at)).max(small(at)), None), 110, is_closed);
        let (mesh, n_dropped) = with_job(|job| pieces.drop_loose(mesh, min_share, is_closed, job)).unwrap();
        let (mesh, wanted) = (read(&mesh), 4.0 / 3.0 * PI * radii.iter().map(|it| it.powi(3)).sum::<f32>());
        assert!(n_dropped == n_wanted && n_open_edges(&mesh.1) == 0 && (volume(&mesh) - wanted).abs() < 2e-3);
        assert_eq!(HashSet::<&u32>::from_iter(mesh.1.as_flattened()).len(), mesh.0.len());
    }
}

#[test]
fn a_surface_is_capped_at_the_box_only_if_it_is_closed_and_ends_where_it_is_unknown() {
    let capped = read(&follow(&mut Formula(|point: Vec3| 0.1 - point.z, Some(vec![0.1 * Vec3::Z])), 50, true).0);
    assert!(n_open_edges(&capped.1) == 0 && (volume(&capped) / (2.0 * 1.8 * 0.9) - 1.0).abs() < 0.01);
    let half_known = |point: Vec3| if point.x > 0.3 { f32::NAN } else { 0.1 - point.z };
    let (mesh, pieces) = follow(&mut Formula(half_known, None), 50, false);
    let (vertices, faces) = read(&with_job(|job| pieces.drop_loose(mesh, 0.0, false, job)).unwrap().0);
    assert_eq!((faces.len(), n_open_edges(&faces)), (2 * 32 * 45, 2 * (32 + 45)));
    assert!(vertices.iter().all(|it| (it.position[2] - 0.1).abs() < 1e-6 && it.normal[2] > 0.9999));
}

#[test]
fn a_mesh_of_several_parts_is_simplified_without_a_seam() {
    let (mesh, _) = follow(&mut Formula(ball([0.0; 3], 0.6), Some(vec![0.598 * Vec3::X])), 390, true);
    assert!(mesh.faces.len() > 500_000);
    let simple = read(&with_job(|job| simplify::to_faces(&mesh, 3000, job)).unwrap());
    assert!((2900..=3000).contains(&simple.1.len()) && n_open_edges(&simple.1) == 0);
    assert!((volume(&simple) / (4.0 / 3.0 * PI * 0.216) - 1.0).abs() < 0.01);
    assert!(simple.0.iter().all(|it| Vec3::from(it.normal).dot(it.position.into()) > 0.59));
}
