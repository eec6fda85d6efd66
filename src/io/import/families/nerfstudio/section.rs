//! One mapping of `config.yml`, read by type. A key that an older version lacks takes the value that was then fixed.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::io::import::config::yaml::{TAG, VALUE};

#[derive(Clone)]
pub(super) struct Section<'a> {
    pub value: &'a Value,
    pub file: &'a Path,
    /// The keys that lead here, each followed by a dot.
    place: String,
}

impl<'a> Section<'a> {
    pub fn new(value: &'a Value, file: &'a Path) -> Self {
        Self { value, file, place: String::new() }
    }

    /// `key` may be an index into a list. A part that is missing has no keys.
    pub fn part(&self, key: &str) -> Self {
        Self { value: self.get(key), file: self.file, place: format!("{}{key}.", self.place) }
    }

    pub fn has(&self, key: &str) -> bool {
        !self.get(key).is_null()
    }

    pub fn n_items(&self) -> usize {
        self.value.as_array().map_or(0, Vec::len)
    }

    /// The Python class that these settings are for.
    pub fn class(&self) -> Result<&'a str> {
        let class = self.value["_target"][TAG].as_str().and_then(|tag| tag.strip_prefix("python/name:"));
        class.ok_or_else(|| self.refuse("_target", "the name of a class"))
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        self.read(key, Some(default), "true or false", Value::as_bool)
    }

    pub fn word(&self, key: &str, default: &'a str) -> Result<&'a str> {
        self.read(key, Some(default), "a name", Value::as_str)
    }

    /// The first choice is the default.
    pub fn choice(&self, key: &str, choices: &[&'a str]) -> Result<&'a str> {
        self.read(key, Some(choices[0]), &choices.join(" or "), |value| {
            value.as_str().filter(|it| choices.contains(it))
        })
    }

    /// Like `choice`, for an enum whose variants have these names.
    pub fn variant<T: DeserializeOwned>(&self, key: &str, choices: &[&'a str]) -> Result<T> {
        serde_json::from_value(self.choice(key, choices)?.into()).map_err(|_| self.refuse(key, choices[0]))
    }

    pub fn count(&self, key: &str, default: Option<usize>, range: RangeInclusive<usize>) -> Result<usize> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.read(key, default, &expected, |value| value.as_u64()?.try_into().ok().filter(|n| range.contains(n)))
    }

    pub fn positive(&self, key: &str, default: Option<f64>) -> Result<f64> {
        let is_in_range = |number: &f64| (1e-30..=1e30).contains(number);
        self.read(key, default, "a positive number", |value| value.as_f64().filter(is_in_range))
    }

    pub fn colour(&self, key: &str) -> Result<[f32; 3]> {
        self.read(key, None, "three numbers from 0 to 1", |value| {
            let colour = serde_json::from_value(value.get(VALUE).unwrap_or(value).clone()).ok();
            colour.filter(|colour: &[f32; 3]| colour.iter().all(|channel| (0.0..=1.0).contains(channel)))
        })
    }

    /// Python saves a path as the list of its parts. An empty path gives `None`.
    pub fn path(&self, key: &str) -> Option<PathBuf> {
        let parts = self.get(key)[VALUE].as_array().filter(|parts| !parts.is_empty())?;
        parts.iter().map(Value::as_str).collect()
    }

    pub fn refuse(&self, key: &str, expected: &str) -> Error {
        let found = if self.has(key) { self.get(key).to_string() } else { "missing".into() };
        let cause = format!("{}{key:.80} is {found:.80}, and raybatch needs it to be {expected}", self.place);
        Error::input(cause, "use the file that nerfstudio wrote, or train with another value").in_file(self.file)
    }

    fn get(&self, key: &str) -> &'a Value {
        key.parse::<usize>().map_or(&self.value[key], |index| &self.value[index])
    }

    fn read<T>(
        &self,
        key: &str,
        default: Option<T>,
        expected: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<T> {
        if self.has(key) { read(self.get(key)) } else { default }.ok_or_else(|| self.refuse(key, expected))
    }
}
