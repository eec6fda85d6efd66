//! Renders and scores NeRF and mip-NeRF checkpoints on any adapter, inside a memory budget.

mod atomic_file;
mod camera;
mod dataset;
mod error;
mod import;
mod model;
mod raster;

pub use error::{Error, ErrorKind, Result};
