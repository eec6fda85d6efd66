//! Reads JSON files, in any of the forms in which Python, editors and shells save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use glam::DMat4;
use serde_json::Value;

use super::{pose, pruned};
use crate::error::{Error, Result};
use crate::io::text::{decode, refuse_lfs_pointer};

const MAX_BYTES: u64 = 64 << 20;
/// A report takes about 1 KB for each view, and a dataset may have 100,000.
const MAX_REPORT_BYTES: u64 = 256 << 20;
const COPY_AGAIN: &str = "copy or export it again";

pub(crate) fn read(path: &Path) -> Result<Value> {
    read_with(path, MAX_REPORT_BYTES, |text| serde_json::from_str(text))
}

/// Reads only the keys that `is_read` accepts, at any depth. Another key is either absent or null.
pub(super) fn read_keys(path: &Path, is_read: fn(&str) -> bool) -> Result<Value> {
    read_with(path, MAX_BYTES, |text| pruned::parse(text, is_read))
}

fn read_with(path: &Path, max_bytes: u64, parser: impl Fn(&str) -> serde_json::Result<Value>) -> Result<Value> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::read(path, &error))?;
    parse(&bytes, max_bytes, parser).map_err(|error| error.in_file(path))
}

fn parse(bytes: &[u8], max_bytes: u64, parser: impl Fn(&str) -> serde_json::Result<Value>) -> Result<Value> {
    if bytes.len() as u64 > max_bytes {
        let cause = format!("it is over the limit of {} MiB for such a JSON file", max_bytes >> 20);
        return Err(Error::input(cause, "divide it into smaller datasets"));
    }
    refuse_lfs_pointer(bytes)?;
    let text = decode(bytes);
    parser(&quote_non_finite(&text)).map_err(|error| match text.trim_start() {
        "" => Error::input("it is empty", COPY_AGAIN),
        text if text.starts_with('<') => Error::input("it is an HTML or XML page", "download the raw file"),
        _ if error.is_data() => Error::input(error, "remove what is not a camera, or divide it into smaller datasets"),
        _ if error.is_eof() => Error::input(format!("it is cut short: {error}"), COPY_AGAIN).caused_by(error),
        _ => Error::input(format!("it is not valid JSON: {error}"), "correct it, or name the dataset's camera file")
            .caused_by(error),
    })
}

/// Puts quotes around the bare `NaN` and `Infinity` that Python writes, which are not valid JSON. Under a key that
/// is ignored they then do no harm, and under a key that is read they give an error that names the frame and field.
fn quote_non_finite(text: &str) -> String {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let end = match first {
            '"' => {
                let mut escaped = true;
                let closing = rest.find(|c| {
                    let closes = c == '"' && !escaped;
                    escaped = c == '\\' && !escaped;
                    closes
                });
                closing.map(|at| at + 1)
            }
            _ if in_word(first) => rest.find(|c| !in_word(c)),
            _ => rest.find(|c| c == '"' || in_word(c)),
        };
        let (token, after) = rest.split_at(end.unwrap_or(rest.len()));
        let quote = if token.parse::<f64>().is_ok_and(|value| !value.is_finite()) { "\"" } else { "" };
        out.extend([quote, token, quote]);
        rest = after;
    }
    out
}

/// Reads `object[key]` unless it is absent or null, and names the key in any error.
pub(super) fn optional<'a, T>(
    object: &'a Value,
    key: &str,
    read: impl FnOnce(&'a Value) -> Result<T>,
) -> Result<Option<T>> {
    object.get(key).filter(|value| !value.is_null()).map(read).transpose().map_err(|error| error.at(key))
}

pub(super) fn required<'a, T>(object: &'a Value, key: &str, read: impl FnOnce(&'a Value) -> Result<T>) -> Result<T> {
    optional(object, key, read)?.ok_or_else(|| Error::input(format!("{key} is missing"), "add it"))
}

/// Reads a finite number, even if it is in quotes.
pub(super) fn number(value: &Value) -> Result<f64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    pose::finite(number.ok_or_else(|| expected("a number", value))?)
}

/// Reads a list of numbers, or flattens a matrix of them row by row.
pub(super) fn numbers(value: &Value) -> Result<Vec<f64>> {
    let rows = list(value)?;
    if !rows.iter().all(Value::is_array) {
        return rows.iter().map(number).collect();
    }
    let rows = rows.iter().map(list).collect::<Result<Vec<_>>>()?;
    if rows.iter().any(|row| row.len() != rows[0].len() || row.len() < rows.len()) {
        return Err(Error::input("its rows are too short or of unequal length", "write the whole matrix, row by row"));
    }
    rows.into_iter().flatten().map(number).collect()
}

pub(super) fn pose_matrix(value: &Value) -> Result<DMat4> {
    pose::from_rows(&numbers(value)?)
}

pub(super) fn list(value: &Value) -> Result<&[Value]> {
    value.as_array().map(Vec::as_slice).ok_or_else(|| expected("a list", value))
}

pub(super) fn text(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| expected("a string", value))
}

pub(super) fn flag(value: &Value) -> Result<bool> {
    value.as_bool().or(value.as_f64().map(|number| number != 0.0)).ok_or_else(|| expected("true or false", value))
}

fn expected(what: &str, found: &Value) -> Error {
    Error::input(format!("{:.40} is not {what}", found.to_string()), "correct the value")
}
