//! Renders and scores NeRF, mip-NeRF and hash-grid scenes on a GPU or CPU, within a memory budget.
//!
//! ```
//! use raybatch::{Dataset, Model, Options, Renderer};
//!
//! let model = Model::open("assets/demo/model.safetensors")?;
//! let mut renderer = Renderer::new(model, &Options::default().memory("16MiB"))?;
//! let report = renderer.evaluate(&Dataset::open("assets/demo")?.views([0]))?;
//! assert!(report.psnr() > 30.0);
//! # Ok::<(), raybatch::Error>(())
//! ```
//!
//! A [`Renderer`] takes a [`Model`], and renders a [`Camera`], scores a [`Dataset`] or [queries](Renderer::query) points.
//! [`Metrics`] and [`psnr`] work on [`Image`]s from anywhere. The memory budget never changes a result.
//!
//! The library prints nothing. Its warnings go to the `log` crate. Only the `raybatch` command can train and mesh.
//!
//! The feature `cli`, which is on by default, builds that command. A library can set `default-features = false`, and
//! then has the same API with fewer dependencies.

// Only the modules that need the command's dependencies are left out without it. The others keep what only it calls.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod api;
mod backend;
mod camera;
mod caveat;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod error;
mod interrupt;
mod io;
mod logging;
mod memory;
#[cfg(feature = "cli")]
mod mesh;
mod metrics;
mod model;
#[cfg(feature = "python")]
mod python;
mod random;
mod render;
mod report;
mod run;
mod shader_struct;
mod sync;
#[cfg(test)]
mod testing;
mod train;

pub use api::{
    Camera, Dataset, DepthPictures, FieldValues, Frame, Image, Metrics, Model, Options, Renderer, Report, psnr,
};
pub use error::{Error, ErrorKind, Result};
pub use model::settings::{Activation, RayShape, Settings};
