//! Marching cubes, over the bricks of cells that the surface passes through.
//!
//! It starts from the volume's seeds, and goes on into each brick that shares an edge which the surface crosses. So the
//! work grows with the surface and not with the box, and a closed surface has no hole. The lowest bricks go first, and a
//! vertex is written once all its bricks are done, so only about one layer of vertices is in memory.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use glam::{UVec3, Vec3};
use transvoxel_data::regular_cell_data::{REGULAR_CELL_CLASS, REGULAR_CELL_DATA, REGULAR_VERTEX_DATA};

use super::lattice::{Lattice, points_below};
use super::pieces::{NO_PIECE, Pieces};
use super::{Face, Job, Mesh, Vertex, Volume};
use crate::error::{Error, Result, Setting};

/// The cells along a brick's side. A larger brick would evaluate more points that are far from the surface.
pub(super) const SIDE: u32 = 4;
const N_POINTS: usize = (SIDE as usize + 1).pow(3);
/// This many bricks are evaluated together. It does not depend on the budget, and so the file does not either.
const BATCH: usize = 1024;
/// A vertex keeps this share of its edge from both ends, so that no face is degenerate.
const MIN_SHARE: f32 = 0.02;

/// A sliver's own normal means little. So each face also adds its cell's, with this weight, where a large face has 1.
const WEIGHT_OF_CELL: f32 = 0.2;

/// A brick's z, y and x, so that the lowest comes first.
type Key = [u16; 3];

fn key(brick: UVec3) -> Key {
    [brick.z, brick.y, brick.x].map(|index| index as u16)
}

fn first_point([z, y, x]: Key) -> UVec3 {
    SIDE * UVec3::new(x.into(), y.into(), z.into())
}

/// The place of a brick's point among its values.
fn place(within: UVec3) -> usize {
    ((within.z * (SIDE + 1) + within.y) * (SIDE + 1) + within.x) as usize
}

struct March<'a> {
    lattice: &'a Lattice,
    /// The bricks that are still to be done, and all that have ever been.
    waiting: BTreeSet<Key>,
    met: HashSet<Key>,
    /// The vertex on each crossed edge that a waiting brick shares. An edge is its low end and its axis.
    shared: HashMap<(Key, u8), u32>,
    /// The vertices after those that have been written, each with the number of its bricks that are still to be done.
    open: VecDeque<(Vertex, u8)>,
    n_written: u32,
    faces: Vec<Face>,
    pieces: Pieces,
}

/// If the surface `is_closed`, it is capped where it leaves the box.
pub(super) fn follow_surface(
    volume: &mut dyn Volume,
    lattice: &Lattice,
    is_closed: bool,
    job: &Job<'_>,
) -> Result<(Mesh, Pieces)> {
    let brick_of = |point: UVec3| key(point.min(lattice.cells - 1) / SIDE);
    let waiting = BTreeSet::from_iter(volume.seeds(lattice)?.into_iter().map(brick_of));
    let (seeds, mut mesh, mut n_passed) = (Vec::from_iter(waiting.iter().copied()), Mesh::new(job)?, 0);
    let mut march = March {
        lattice,
        met: seeds.iter().copied().collect(),
        waiting,
        shared: HashMap::new(),
        open: VecDeque::new(),
        n_written: 0,
        faces: Vec::new(),
        pieces: Pieces::new(lattice.bounds.centre()),
    };
    while let Some(lowest) = march.waiting.first() {
        // The seeds are spread over the surface, so they tell how much of it has been passed.
        n_passed = seeds.partition_point(|seed| seed < lowest).max(n_passed);
        job.reach("meshing", n_passed as u64, seeds.len() as u64)?;
        let batch = Vec::from_iter(std::iter::from_fn(|| march.waiting.pop_first()).take(BATCH));
        for (&brick, values) in batch.iter().zip(evaluate(volume, lattice, &batch, is_closed)?) {
            march.add_brick(first_point(brick), &values);
        }
        march.write(&mut mesh)?;
    }
    Ok((mesh, march.pieces))
}

/// Gives the values at each brick's points. `batch` is sorted. Points beyond the lattice are unknown.
fn evaluate(
    volume: &mut dyn Volume,
    lattice: &Lattice,
    batch: &[Key],
    is_closed: bool,
) -> Result<Vec<[f32; N_POINTS]>> {
    let (mut points, mut sources) = (Vec::new(), vec![[usize::MAX; N_POINTS]; batch.len()]);
    // A point on a brick's far side is taken from the brick that starts there, if the batch has that.
    for (index, &brick) in batch.iter().enumerate().rev() {
        let first = first_point(brick);
        let find = |offset: UVec3| batch.binary_search(&key(first / SIDE + offset)).ok().filter(|&it| it != index);
        let neighbours = Vec::from_iter(points_below(UVec3::splat(2)).map(find));
        for within in points_below((lattice.cells - first).min(UVec3::splat(SIDE)) + 1) {
            sources[index][place(within)] = match neighbours[(within / SIDE).dot(UVec3::new(1, 2, 4)) as usize] {
                Some(neighbour) => sources[neighbour][place(within % SIDE)],
                None => {
                    points.push(first + within);
                    points.len() - 1
                }
            };
        }
    }
    let mut values = volume.values(&Vec::from_iter(points.iter().map(|at| lattice.position(at.as_vec3()))))?;
    for (value, at) in values.iter_mut().zip(&points) {
        if is_closed && (at.min_element() == 0 || at.cmpeq(lattice.cells).any()) {
            *value = value.min(0.0);
        }
    }
    Ok(sources.iter().map(|of_brick| of_brick.map(|at| values.get(at).copied().unwrap_or(f32::NAN))).collect())
}

impl March<'_> {
    fn add_brick(&mut self, first: UVec3, values: &[f32; N_POINTS]) {
        let mut on_edges = [[0; 3]; N_POINTS];
        for within in points_below(UVec3::splat(SIDE + 1)) {
            for axis in (0..3).filter(|&axis| within[axis] < SIDE) {
                let (low, high) = (values[place(within)], values[place(within + UVec3::AXES[axis])]);
                if (low > 0.0 && high <= 0.0) || (low <= 0.0 && high > 0.0) {
                    on_edges[place(within)][axis] = self.vertex_on(first, within, axis, low / (low - high));
                }
            }
        }
        for cell in points_below(UVec3::splat(SIDE)) {
            let offset = |index: u32| UVec3::new(index & 1, index >> 1 & 1, index >> 2);
            let corner = |index: u32| place(cell + offset(index));
            let case = (0..8).fold(0, |case, index| case | usize::from(values[corner(index)] > 0.0) << index);
            if case == 0 || case == 255 || (0..8).any(|index| values[corner(index)].is_nan()) {
                continue;
            }
            let rise = |index: u32| values[corner(index)] * (offset(index).as_vec3() - 0.5);
            let outwards = -((0..8).map(rise).sum::<Vec3>() / self.lattice.step).normalize_or_zero();
            let class = &REGULAR_CELL_DATA[usize::from(REGULAR_CELL_CLASS[case])];
            for corners in &class.vertex_index.as_chunks::<3>().0[..class.get_triangle_count().into()] {
                let face = corners.map(|index| {
                    // The table gives an edge as the indices of its two corners, which differ in the bit of its axis.
                    let edge = u32::from(REGULAR_VERTEX_DATA[case][usize::from(index)]);
                    let (one, other) = (edge & 7, edge >> 4 & 7);
                    on_edges[corner(one & other)][(one ^ other).trailing_zeros() as usize]
                });
                self.add_face(face, outwards);
            }
        }
    }

    /// Makes the vertex on an edge of a brick, or finds the one that another brick made there.
    fn vertex_on(&mut self, first: UVec3, within: UVec3, axis: usize, share: f32) -> u32 {
        let (low, last_cell) = (first + within, self.lattice.cells - 1);
        // The cells around the edge lie in these bricks.
        let [from, to] = [low.saturating_sub(1 - UVec3::AXES[axis]), low.min(last_cell)].map(|cell| cell / SIDE);
        let (n_others, edge) = ((to - from + 1).element_product() as u8 - 1, (key(low), axis as u8));
        if n_others > 0
            && let Some(&index) = self.shared.get(&edge)
        {
            let n_left = &mut self.open[(index - self.n_written) as usize].1;
            *n_left -= 1;
            if *n_left == 0 {
                self.shared.remove(&edge);
            }
            return index;
        }
        let index = self.n_written + self.open.len() as u32;
        if n_others > 0 {
            self.shared.insert(edge, index);
            let others = points_below(to - from + 1).map(|offset| from + offset).filter(|&it| it != first / SIDE);
            self.waiting.extend(others.map(key).filter(|&brick| self.met.insert(brick)));
        }
        let at = low.as_vec3() + share.clamp(MIN_SHARE, 1.0 - MIN_SHARE) * Vec3::AXES[axis];
        let vertex = Vertex { position: self.lattice.position(at).into(), piece: NO_PIECE, ..Vertex::default() };
        self.open.push_back((vertex, n_others));
        index
    }

    /// `outwards` is the direction in which the values fall across the face's cell.
    fn add_face(&mut self, face: Face, outwards: Vec3) {
        let places = face.map(|index| (index - self.n_written) as usize);
        let vertices = places.map(|at| self.open[at].0);
        let [a, b, c] = vertices.map(|vertex| Vec3::from(vertex.position));
        let piece = self.pieces.add_face(vertices.map(|vertex| vertex.piece), [a, b, c]);
        // A face counts by its area. Lengths are in cells, so that no scale of the dataset makes that underflow.
        let normal = ((b - a) / self.lattice.cell_size()).cross((c - a) / self.lattice.cell_size());
        let normal = normal + WEIGHT_OF_CELL * outwards;
        for at in places {
            let vertex = &mut self.open[at].0;
            (vertex.normal, vertex.piece) = ((Vec3::from(vertex.normal) + normal).into(), piece);
        }
        self.faces.push(face);
    }

    fn write(&mut self, mesh: &mut Mesh) -> Result<()> {
        let n_done = self.open.iter().take_while(|(_, n_left)| *n_left == 0 || self.waiting.is_empty()).count();
        for n_left in (1..=n_done).rev().step_by(BATCH * N_POINTS) {
            let finish =
                |(it, _): (Vertex, u8)| Vertex { normal: Vec3::from(it.normal).normalize_or(Vec3::Z).into(), ..it };
            mesh.vertices.append(&Vec::from_iter(self.open.drain(..n_left.min(BATCH * N_POINTS)).map(finish)))?;
        }
        self.n_written += n_done as u32;
        // PLY's readers take an index as signed.
        if self.n_written as usize + self.open.len() > i32::MAX as usize {
            let error = Error::usage("the mesh has too many vertices for any format", "give a lower `resolution`");
            return Err(error.about([Setting::Resolution]));
        }
        mesh.faces.append(&std::mem::take(&mut self.faces))
    }
}
