//! `cameras.bin` and `images.bin`: a count, then little-endian records.

use std::io::{self, BufRead, Read};

use super::records::{CameraModel, Cameras, RegisteredImage, damaged};
use crate::error::{Error, Result};
use crate::io::dataset::intrinsics::Intrinsics;
use crate::io::dataset::listing::check_view_count;

const MAX_NAME_BYTES: u64 = 4096;
/// A 2D point is two coordinates and the id of a 3D point.
const BYTES_PER_POINT: u64 = 24;

pub(super) fn cameras(source: impl BufRead) -> Result<Cameras> {
    Ok(Reader(source).records("camera", Reader::camera)?.into_iter().collect())
}

pub(super) fn images(source: impl BufRead) -> Result<Vec<RegisteredImage>> {
    Reader(source).records("image", Reader::image)
}

struct Reader<R>(R);

impl<R: BufRead> Reader<R> {
    fn records<T>(mut self, noun: &str, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.u64()?;
        check_view_count(count)?;
        let records =
            (1..=count).map(|n| read(&mut self).map_err(|error| error.at(format_args!("{noun} {n} of {count}"))));
        let records = records.collect::<Result<_>>()?;
        if !self.0.fill_buf().map_err(unreadable)?.is_empty() {
            return Err(damaged(format!("it has extra bytes after its {count} records")));
        }
        Ok(records)
    }

    fn camera(&mut self) -> Result<(u32, Intrinsics)> {
        let (id, model) = (self.u32()?, CameraModel::with_id(self.u32()?)?);
        let (width, height) = (self.u64()?, self.u64()?);
        let values = model.parameters.iter().map(|_| self.f64()).collect::<Result<Vec<_>>>()?;
        Ok((id, model.intrinsics(width, height, &values)?))
    }

    fn image(&mut self) -> Result<RegisteredImage> {
        let id = self.u32()?;
        let mut pose = [0.0; 7];
        for value in &mut pose {
            *value = self.f64()?;
        }
        let camera = self.u32()?;
        let mut name = Vec::new();
        self.0.by_ref().take(MAX_NAME_BYTES).read_until(0, &mut name).map_err(unreadable)?;
        if name.pop() != Some(0) {
            return Err(damaged("its name is cut short or too long"));
        }
        let n_bytes = self.u64()?.saturating_mul(BYTES_PER_POINT);
        if io::copy(&mut self.0.by_ref().take(n_bytes), &mut io::sink()).map_err(unreadable)? < n_bytes {
            return Err(damaged("the file is cut short"));
        }
        Ok(RegisteredImage { id, pose, camera, name: String::from_utf8_lossy(&name).into_owned() })
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn f64(&mut self) -> Result<f64> {
        self.bytes().map(f64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map_err(unreadable)?;
        Ok(bytes)
    }
}

fn unreadable(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { damaged("the file is cut short") } else { damaged(error) }
}
