//! Small text files of a dataset: lists of names, and rows of numbers.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::pose;
use crate::error::{Error, Result};
use crate::io::text::{decode, refuse_lfs_pointer};

const MAX_BYTES: u64 = 8 << 20;
const MAX_NUMBERS: usize = 64;

pub(super) fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::read(path, &error))?;
    if bytes.len() as u64 > MAX_BYTES {
        let cause = format!("it is over the limit of {} MiB for such a file", MAX_BYTES >> 20);
        return Err(Error::input(cause, "check that it belongs to the dataset").in_file(path));
    }
    refuse_lfs_pointer(&bytes).map_err(|error| error.in_file(path))?;
    Ok(decode(&bytes).into_owned())
}

/// Trims each line, whichever system's line ends the text has.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')).map(str::trim)
}

/// Reads a few finite numbers, a row to a line. Blank lines and comments are skipped, as `numpy.loadtxt` skips them.
pub(super) fn rows(path: &Path) -> Result<Vec<Vec<f64>>> {
    let number = |word: &str| {
        let refuse = |_| Error::input(format!("{word:.40} is not a number"), "write numbers with spaces between them");
        pose::finite(word.parse().map_err(refuse)?)
    };
    let (mut rows, mut count) = (Vec::new(), 0);
    for (index, line) in (1..).zip(lines(&read(path)?)) {
        let words = line.split('#').next().unwrap_or_default().split_whitespace().take(MAX_NUMBERS + 1);
        let row: Result<Vec<_>> = words.map(number).collect();
        let row = row.map_err(|error| error.at(format_args!("line {index}")).in_file(path))?;
        count += row.len();
        if count > MAX_NUMBERS {
            return Err(Error::input("it has too many numbers", "write one camera's matrix in it").in_file(path));
        }
        rows.extend(Some(row).filter(|row| !row.is_empty()));
    }
    Ok(rows)
}
