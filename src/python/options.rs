//! Keyword arguments as `Options` and `Settings`, and settings' names as keywords.

use std::path::PathBuf;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::Setting;
use crate::{Options, Settings};

/// A keyword whose value is `None` keeps its default.
pub(super) fn options(keywords: &Bound<'_, PyDict>) -> PyResult<Options> {
    keywords.iter().filter(|(_, value)| !value.is_none()).try_fold(Options::default(), |options, (name, value)| {
        Ok(match name.to_string().as_str() {
            "device" => options.device(value.to_string()),
            "memory" => options.memory(value.to_string()),
            "precision" => options.precision(value.to_string()),
            "protocol" => options.protocol(value.to_string()),
            "exact" => options.exact(value.is_truthy()?),
            "fast" => options.fast(value.is_truthy()?),
            "lpips" => options.lpips(value.to_string()),
            "lpips_weights" => value.extract::<Vec<PathBuf>>()?.into_iter().fold(options, Options::lpips_weights),
            _ => return Err(PyTypeError::new_err(format!("there is no option `{name}`"))),
        })
    })
}

pub(super) fn settings(json: &str) -> PyResult<Settings> {
    let json: serde_json::Value = json.parse().map_err(|error| PyValueError::new_err(format!("a setting: {error}")))?;
    serde_path_to_error::deserialize(json)
        .map_err(|error| PyValueError::new_err(format!("setting `{}`: {}", error.path(), error.inner())))
}

/// Python offers the same settings as the Rust API, as keyword arguments.
pub(super) fn as_keyword(setting: Setting, value: Option<&str>) -> Option<String> {
    crate::api::as_rust(setting, value).map(|_| match value {
        None => format!("`{setting}`"),
        Some("true") => format!("`{setting}=True`"),
        Some("false") => format!("`{setting}=False`"),
        Some(number) if number.parse::<f64>().is_ok() => format!("`{setting}={number}`"),
        Some(text) => format!("`{setting}={text:?}`"),
    })
}
