//! The public API. Every item here is a promise, so each is a thin shell over a job.

mod camera;
mod dataset;
mod image;
mod metrics;
mod model;
mod options;
mod renderer;
mod report;

pub use self::camera::Camera;
pub use self::dataset::Dataset;
pub use self::image::Image;
pub use self::metrics::{DepthPictures, Metrics, psnr};
pub use self::model::Model;
pub use self::options::Options;
pub use self::renderer::{Frame, Renderer};
pub use self::report::Report;
use crate::error::{Error, Result};

/// One of the words that a flag takes.
fn word<T: clap::ValueEnum>(what: &str, text: &str) -> Result<T> {
    T::from_str(text, true).map_err(|_| {
        let words =
            T::value_variants().iter().filter_map(|value| Some(value.to_possible_value()?.get_name().to_owned()));
        Error::usage(format!("there is no {what} `{text}`"), format!("choose {}", Vec::from_iter(words).join(" or ")))
    })
}
