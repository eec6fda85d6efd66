//! Point clouds as binary PLY: one for each view, and all of those joined.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::io::images::Rows;

/// A point has a position, a normal and a colour. A pixel that gives no point has a normal of zero.
pub(crate) const POINT_CHANNELS: usize = 9;
const POINT_BYTES: u64 = 6 * 4 + 3;

fn write_header(file: &mut impl Write, n_points: u64) -> io::Result<()> {
    writeln!(file, "ply\nformat binary_little_endian 1.0\nelement vertex {n_points}")?;
    ["x", "y", "z", "nx", "ny", "nz"].iter().try_for_each(|name| writeln!(file, "property float {name}"))?;
    ["red", "green", "blue"].iter().try_for_each(|name| writeln!(file, "property uchar {name}"))?;
    writeln!(file, "end_header")
}

/// The pixels are read twice, because the header holds the number of points.
pub(super) fn write(path: &Path, pixels: &dyn Rows) -> Result<()> {
    let points_in_row = |y: u32| -> Result<Vec<[f32; POINT_CHANNELS]>> {
        Ok(pixels.row(y)?.as_chunks().0.iter().filter(|point| point[3..6] != [0.0; 3]).copied().collect())
    };
    let rows = || (0..pixels.size()[1]).map(points_in_row);
    let n_points = rows().map(|row| Ok(row?.len() as u64)).sum::<Result<u64>>()?;
    atomic_file::write(path, |file| {
        write_header(file, n_points)?;
        for row in rows() {
            for [geometry @ .., red, green, blue] in row? {
                file.write_all(geometry.map(f32::to_le_bytes).as_flattened())?;
                file.write_all(&[red, green, blue].map(|value| (255.0 * value) as u8))?;
            }
        }
        Ok(())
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
