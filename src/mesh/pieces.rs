//! Finds the mesh's connected pieces as its faces arrive, and drops the loose ones.

use glam::Vec3;

use super::spool::CHUNK;
use super::{Job, Mesh};
use crate::error::Result;

pub(super) const NO_PIECE: u32 = u32::MAX;

/// This is a union-find. Only a piece that is its own parent has valid sums.
pub(super) struct Pieces {
    pieces: Vec<Piece>,
    /// Volumes are measured from here, which keeps their rounding small.
    centre: Vec3,
}

struct Piece {
    parent: u32,
    n_faces: u64,
    /// Six times the enclosed volume, if the piece is closed. It is negative for a cavity.
    volume: f64,
}

impl Pieces {
    pub fn new(centre: Vec3) -> Self {
        Self { pieces: Vec::new(), centre }
    }

    fn root(&mut self, mut piece: u32) -> u32 {
        while self.pieces[piece as usize].parent != piece {
            let grandparent = self.pieces[self.pieces[piece as usize].parent as usize].parent;
            self.pieces[piece as usize].parent = grandparent;
            piece = grandparent;
        }
        piece
    }

    /// Joins the pieces that a face's corners have so far, and returns the result.
    pub fn add_face(&mut self, of_corners: [u32; 3], corners: [Vec3; 3]) -> u32 {
        let roots = of_corners.map(|piece| if piece == NO_PIECE { piece } else { self.root(piece) });
        let joined = roots.into_iter().fold(self.pieces.len() as u32, u32::min);
        if joined as usize == self.pieces.len() {
            self.pieces.push(Piece { parent: joined, n_faces: 0, volume: 0.0 });
        }
        let [a, b, c] = corners.map(|corner| (corner - self.centre).as_dvec3());
        let (mut n_faces, mut volume) = (1, a.dot(b.cross(c)));
        for root in roots.into_iter().filter(|&root| root != NO_PIECE) {
            let old =
                std::mem::replace(&mut self.pieces[root as usize], Piece { parent: joined, n_faces: 0, volume: 0.0 });
            (n_faces, volume) = (n_faces + old.n_faces, volume + old.volume);
        }
        self.pieces[joined as usize] = Piece { parent: joined, n_faces, volume };
        joined
    }

    /// Drops the pieces with fewer faces than `min_share` of the largest's, and the cavities of a mesh that `is_closed`.
    /// Returns what is left, and the number of pieces that were dropped.
    pub fn drop_loose(mut self, mesh: Mesh, min_share: f64, is_closed: bool, job: &Job<'_>) -> Result<(Mesh, usize)> {
        let is_visible = |piece: &Piece| piece.n_faces > 0 && (!is_closed || piece.volume > 0.0);
        let largest = self.pieces.iter().filter(|it| is_visible(it)).map(|it| it.n_faces).max().unwrap_or(0);
        let is_kept = |piece: &Piece| is_visible(piece) && piece.n_faces as f64 >= min_share * largest as f64;
        let n_dropped = self.pieces.iter().filter(|piece| piece.n_faces > 0 && !is_kept(piece)).count();

        // For each 32 vertices, this has a bit for those that are kept, and the new index of the first of them.
        let (mut kept, mut groups) = (Mesh::new(job)?, Vec::<(u32, u32)>::new());
        mesh.vertices.for_each_chunk((job, "cleaning vertices"), CHUNK, |vertices| {
            let mut left = Vec::new();
            for group in vertices.chunks(32) {
                let (mut bits, first) = (0, kept.vertices.len() as u32 + left.len() as u32);
                for (bit, vertex) in group.iter().enumerate().filter(|(_, vertex)| vertex.piece != NO_PIECE) {
                    let root = self.root(vertex.piece);
                    if is_kept(&self.pieces[root as usize]) {
                        bits |= 1 << bit;
                        left.push(*vertex);
                    }
                }
                groups.push((bits, first));
            }
            kept.vertices.append(&left)
        })?;
        let new_index = |old: u32| {
            let ((bits, first), own) = (groups[old as usize / 32], 1 << (old % 32));
            (bits & own != 0).then(|| first + (bits & (own - 1)).count_ones())
        };
        mesh.faces.for_each_chunk((job, "cleaning faces"), CHUNK, |faces| {
            let renumber = |&[a, b, c]: &[u32; 3]| Some([new_index(a)?, new_index(b)?, new_index(c)?]);
            kept.faces.append(&Vec::from_iter(faces.iter().filter_map(renumber)))
        })?;
        Ok((kept, n_dropped))
    }
}
