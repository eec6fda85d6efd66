//! What the decoders share: the file that they read, the size limits, and the error for a damaged file.

use std::fs::File;
use std::io::BufReader;

use crate::error::{Error, Result};

const MAX_SIDE: u64 = 65_535;
const MAX_PIXELS: u64 = 1 << 28;
pub(super) const MAX_DECODED_BYTES: u64 = 1 << 31;

pub(super) type ImageSource = BufReader<File>;

/// Refuses an empty or oversized image, before anything is allocated for it.
pub(crate) fn check_size(width: u64, height: u64) -> Result<[u32; 2]> {
    if [width, height].iter().all(|side| (1..=MAX_SIDE).contains(side)) && width * height <= MAX_PIXELS {
        return Ok([width as u32, height as u32]);
    }
    let remedy = format!("use images with sides of 1 to {MAX_SIDE} pixels, and at most {MAX_PIXELS} pixels in all");
    Err(Error::input(format!("a size of {width} x {height} is out of range"), remedy))
}

pub(super) fn check_decoded_bytes(n_bytes: u64) -> Result<()> {
    if n_bytes <= MAX_DECODED_BYTES {
        return Ok(());
    }
    let cause = format!("it decodes to {n_bytes} bytes, over the limit of {} GiB", MAX_DECODED_BYTES >> 30);
    Err(Error::input(cause, "save it smaller, or with fewer channels or bits"))
}

pub(super) fn damaged(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    let cause = cause.into();
    Error::input(format!("cannot decode it: {cause}"), "copy or export the file again").caused_by(cause)
}
