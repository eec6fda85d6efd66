//! The settings files that programs leave beside their checkpoints.

pub(super) mod args;
pub(super) mod bindings;
mod budget;
pub(super) mod gin;
pub(super) mod loader;
pub(super) mod python;
mod tokens;
pub(super) mod yaml;
