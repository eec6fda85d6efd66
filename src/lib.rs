//! Renders, scores and trains NeRF, mip-NeRF and hash-grid scenes on any adapter, inside a memory budget.

mod atomic_file;
mod backend;
mod camera;
#[doc(hidden)]
pub mod cli;
mod cpu;
mod dataset;
mod device;
mod error;
mod field;
mod gpu;
mod grid;
mod import;
mod job;
mod metrics;
mod model;
mod plan;
mod random;
mod raster;
mod render;
mod report;
#[cfg(test)]
mod testing;
mod train;

pub use error::{Error, ErrorKind, Result};
