//! Point clouds as binary PLY: one for each view, and all of those joined.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::io::images::Raster;

/// A point has a position, a normal and a colour.
pub(crate) const POINT_CHANNELS: usize = 9;
const POINT_BYTES: u64 = 6 * 4 + 3;

fn write_header(file: &mut impl Write, n_points: u64) -> io::Result<()> {
    writeln!(file, "ply\nformat binary_little_endian 1.0\nelement vertex {n_points}")?;
    ["x", "y", "z", "nx", "ny", "nz"].iter().try_for_each(|name| writeln!(file, "property float {name}"))?;
    ["red", "green", "blue"].iter().try_for_each(|name| writeln!(file, "property uchar {name}"))?;
    writeln!(file, "end_header")
}

pub(super) fn write(path: &Path, points: &Raster) -> Result<()> {
    atomic_file::write(path, |file| {
        write_header(file, points.width.into())?;
        points.values.as_chunks::<POINT_CHANNELS>().0.iter().try_for_each(|[geometry @ .., red, green, blue]| {
            file.write_all(geometry.map(f32::to_le_bytes).as_flattened())?;
            file.write_all(&[red, green, blue].map(|value| (255.0 * value) as u8))
        })
    })
}

/// Concatenates files that [`write`] made, reading one at a time to bound the memory.
pub(super) fn join(path: &Path, parts: &[PathBuf]) -> Result<()> {
    let body = |part: &Path| -> io::Result<(BufReader<File>, u64)> {
        let (mut reader, mut line) = (BufReader::new(File::open(part)?), String::new());
        let mut left = part.metadata()?.len();
        while line != "end_header\n" && left > 0 {
            line.clear();
            left = left.saturating_sub(reader.read_line(&mut line)?.max(1) as u64);
        }
        Ok((reader, left / POINT_BYTES))
    };
    let counts = parts.iter().map(|part| body(part).map(|(_, count)| count).map_err(|error| Error::read(part, &error)));
    let n_points = counts.sum::<Result<u64>>()?;
    atomic_file::write(path, |file| {
        write_header(file, n_points)?;
        parts.iter().try_for_each(|part| io::copy(&mut body(part)?.0, file).map(drop))
    })
}
