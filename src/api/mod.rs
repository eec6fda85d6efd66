//! The public API. Every item here must stay compatible, so each is a thin wrapper around the core.

mod camera;
mod dataset;
mod image;
mod metrics;
mod model;
mod options;
mod renderer;
mod report;
mod wording;

pub use self::camera::Camera;
pub use self::dataset::Dataset;
pub use self::image::Image;
pub use self::metrics::{DepthPictures, Metrics, psnr};
pub use self::model::Model;
pub(crate) use self::options::DEFAULT_DEVICE;
pub use self::options::Options;
pub use self::renderer::{FieldValues, Frame, Renderer};
pub use self::report::Report;
#[cfg(feature = "python")]
pub(crate) use self::wording::as_rust;
