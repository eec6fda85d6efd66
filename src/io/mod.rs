//! The files that are read: images, datasets and checkpoints, and our own model file.

pub(crate) mod atomic_file;
pub(crate) mod dataset;
mod file;
pub(crate) mod images;
pub(crate) mod import;
pub(crate) mod model_file;
pub(crate) mod tensor_file;
pub(crate) mod text;
