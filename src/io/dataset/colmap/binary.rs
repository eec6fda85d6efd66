//! `cameras.bin` and `images.bin`: a count, then little-endian records.

use std::io::{self, BufRead, Read};

use super::records::{CameraModel, Cameras, RegisteredImage, damaged};
use crate::error::{Error, Result};
use crate::io::dataset::{Intrinsics, check_view_count};

const MAX_NAME_BYTES: u64 = 4096;
/// A 2D point is two coordinates and the id of a 3D point.
const BYTES_PER_POINT: u64 = 24;

pub(super) fn cameras(source: impl BufRead) -> Result<Cameras> {
    Ok(records(source, "camera", camera)?.into_iter().collect())
}

pub(super) fn images(source: impl BufRead) -> Result<Vec<RegisteredImage>> {
    records(source, "image", image)
}

fn records<R: BufRead, T>(mut source: R, noun: &str, read: fn(&mut R) -> Result<T>) -> Result<Vec<T>> {
    let count = next(&mut source)?;
    check_view_count(count)?;
    let record = |n| read(&mut source).map_err(|error| error.at(format_args!("{noun} {n} of {count}")));
    let records = (1..=count).map(record).collect::<Result<_>>()?;
    if !source.fill_buf().map_err(unreadable)?.is_empty() {
        return Err(damaged(format!("it has extra bytes after its {count} records")));
    }
    Ok(records)
}

fn camera(source: &mut impl Read) -> Result<(u32, Intrinsics)> {
    let (id, model, [width, height]) = (next(source)?, CameraModel::with_id(next(source)?)?, next(source)?);
    let values = model.parameters.iter().map(|_| next(source)).collect::<Result<Vec<_>>>()?;
    Ok((id, model.intrinsics(width, height, &values)?))
}

fn image(source: &mut impl BufRead) -> Result<RegisteredImage> {
    let (id, pose, camera, mut name) = (next(source)?, next(source)?, next(source)?, Vec::new());
    source.take(MAX_NAME_BYTES).read_until(0, &mut name).map_err(unreadable)?;
    if name.pop() != Some(0) {
        return Err(damaged("its name is cut short or too long"));
    }
    let n_bytes = next::<u64>(source)?.saturating_mul(BYTES_PER_POINT);
    if io::copy(&mut source.take(n_bytes), &mut io::sink()).map_err(unreadable)? < n_bytes {
        return Err(damaged("the file is cut short"));
    }
    Ok(RegisteredImage { id, pose, camera, name: String::from_utf8_lossy(&name).into_owned() })
}

/// Reads a number or an array of numbers. The crate builds only for little-endian machines.
fn next<T: bytemuck::Pod>(source: &mut impl Read) -> Result<T> {
    let mut value = T::zeroed();
    source.read_exact(bytemuck::bytes_of_mut(&mut value)).map_err(unreadable).map(|()| value)
}

fn unreadable(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { damaged("the file is cut short") } else { damaged(error) }
}
