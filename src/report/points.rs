//! Point clouds as binary PLY: one for each view, and all of those joined.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use glam::{I64Vec3, Vec3};
use serde::{Deserialize, Serialize};

use crate::camera::Bounds;
use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::io::images::Rows;

/// A point has a position, a normal and a colour. A pixel that gives no point has a normal of zero.
pub(crate) const POINT_CHANNELS: usize = 9;
const POINT_BYTES: usize = 6 * 4 + 3;

/// Which points a cloud keeps. By default it keeps all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PointFilter {
    #[serde(rename = "box")]
    pub bounds: Option<Bounds>,
    /// Space is divided into cubes with this side, and each keeps only its first point.
    pub spacing: Option<f32>,
}

impl PointFilter {
    /// Returns a function that says whether a point is kept, given those that it has been asked about before.
    fn keeper(self) -> impl FnMut(Vec3) -> bool {
        let mut taken = HashSet::<I64Vec3>::new();
        move |point| {
            self.bounds.is_none_or(|bounds| bounds.contains(point))
                && self.spacing.is_none_or(|spacing| taken.insert((point / spacing).floor().as_i64vec3()))
        }
    }
}

fn write_header(file: &mut impl Write, n_points: u64) -> io::Result<()> {
    writeln!(file, "ply\nformat binary_little_endian 1.0\nelement vertex {n_points}")?;
    ["x", "y", "z", "nx", "ny", "nz"].iter().try_for_each(|name| writeln!(file, "property float {name}"))?;
    ["red", "green", "blue"].iter().try_for_each(|name| writeln!(file, "property uchar {name}"))?;
    writeln!(file, "end_header")
}

/// `visit` goes through all the points. It is called twice, because the header holds their number.
fn write_kept(
    path: &Path,
    filter: PointFilter,
    visit: impl Fn(&mut dyn FnMut(&[u8; POINT_BYTES]) -> Result<()>) -> Result<()>,
) -> Result<u64> {
    let position = |point: &[u8]| Vec3::from([0, 1, 2].map(|axis| f32::from_le_bytes(point.as_chunks().0[axis])));
    let (mut n_points, mut keeps) = (0, filter.keeper());
    visit(&mut |point| {
        n_points += u64::from(keeps(position(point)));
        Ok(())
    })?;
    keeps = filter.keeper();
    let failed = |error: io::Error| Error::write(path, &error);
    atomic_file::try_write(path, |file| {
        write_header(file, n_points).map_err(failed)?;
        visit(&mut |point| if keeps(position(point)) { file.write_all(point).map_err(failed) } else { Ok(()) })
    })?;
    Ok(n_points)
}

pub(super) fn write(path: &Path, pixels: &dyn Rows, filter: PointFilter) -> Result<()> {
    let visit = |put: &mut dyn FnMut(&[u8; POINT_BYTES]) -> Result<()>| {
        for y in 0..pixels.size()[1] {
            for &[geometry @ .., red, green, blue] in pixels.row(y)?.as_chunks::<POINT_CHANNELS>().0 {
                let mut point = [0; POINT_BYTES];
                point[..24].copy_from_slice(geometry.map(f32::to_le_bytes).as_flattened());
                point[24..].copy_from_slice(&[red, green, blue].map(|value| (255.0 * value) as u8));
                (geometry[3..] != [0.0; 3]).then(|| put(&point)).transpose()?;
            }
        }
        Ok(())
    };
    write_kept(path, filter, visit).map(drop)
}

/// Concatenates files that [`write`] made, reading one at a time to bound the memory.
pub(super) fn join(path: &Path, parts: &[PathBuf], filter: PointFilter) -> Result<()> {
    let n_points = write_kept(path, filter, |put| {
        for part in parts {
            let (failed, mut point) = (|error: io::Error| Error::read(part, &error), [0; POINT_BYTES]);
            let mut reader = BufReader::new(File::open(part).map_err(failed)?);
            reader.by_ref().split(b'\n').map_while(Result::ok).find(|line| line == b"end_header");
            while !reader.fill_buf().map_err(failed)?.is_empty() {
                reader.read_exact(&mut point).map_err(failed)?;
                put(&point)?;
            }
        }
        Ok(())
    })?;
    if let Some(bounds) = filter.bounds.filter(|_| n_points == 0) {
        log::warn!("the point cloud is empty, because no view has a point in the box {bounds}");
    }
    Ok(())
}
