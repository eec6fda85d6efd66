//! Reads JSON files, in any of the forms in which Python, editors and shells save them.

use std::borrow::Cow;
use std::path::Path;

use glam::DMat4;
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::{pose, pruned};
use crate::error::{Error, Result};
use crate::io::{file, text};

const MAX_BYTES: u64 = 64 << 20;
/// A report takes about 1 KB for each view, and a dataset may have 100,000.
const MAX_REPORT_BYTES: u64 = 256 << 20;

pub(crate) fn read(path: &Path) -> Result<Value> {
    read_with(path, MAX_REPORT_BYTES, |text| serde_json::from_str(text))
}

/// Reads only the keys that `is_read` accepts, at any depth. Another key is either absent or null.
pub(super) fn read_keys(path: &Path, is_read: fn(&str) -> bool) -> Result<Value> {
    read_with(path, MAX_BYTES, |text| pruned::parse(text, is_read))
}

fn read_with(path: &Path, max_bytes: u64, parse: impl Fn(&str) -> serde_json::Result<Value>) -> Result<Value> {
    let bytes = file::read(path, max_bytes, "divide it into smaller datasets")?;
    let (text, copy_again) = (text::decode(&bytes), "copy or export it again");
    let parsed = parse(&text).or_else(|_| parse(&quote_non_finite(&text))).map_err(|error| match text.trim_start() {
        "" => Error::input("it is empty", copy_again),
        text if text.starts_with('<') => Error::input("it is an HTML or XML page", "download the raw file"),
        _ if error.is_data() => Error::input(error, "remove what is not a camera, or divide it into smaller datasets"),
        _ if error.is_eof() => Error::input(format!("it is cut short: {error}"), copy_again).caused_by(error),
        _ => Error::input(format!("it is not valid JSON: {error}"), "correct it, or name the dataset's camera file")
            .caused_by(error),
    });
    parsed.map_err(|error| error.in_file(path))
}

/// Puts quotes around the bare `NaN` and `Infinity` that Python writes, which are not valid JSON. Under a key that
/// is ignored they then do no harm, and under a key that is read they give an error that names the frame and field.
fn quote_non_finite(text: &str) -> Cow<'_, str> {
    let string_or_word = Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"?|[[:alnum:]+.-]+"#).expect("the pattern is valid");
    string_or_word.replace_all(text, |token: &Captures<'_>| match token[0].parse::<f64>() {
        Ok(number) if !number.is_finite() => format!("\"{}\"", &token[0]),
        _ => token[0].to_owned(),
    })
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
