//! Foreign checkpoints, each normalised to one [`Model`].
//!
//! A container reader (`numpy`, `torch`, `flax`) gives named tensors. A program's module says which
//! layer each one is and reads the settings beside them. `layout` puts the rows in canonical order.

mod args;
mod arrays;
mod bindings;
mod container;
mod flax;
mod gin;
mod layout;
mod locate;
mod mipnerf_jax;
mod mipnerf_pytorch;
mod nerf_pytorch;
mod nerf_tf;
mod numpy;
mod pickle;
mod state_dict;
mod tensor;
#[cfg(test)]
mod tests;
mod torch;

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub(crate) use self::arrays::from_arrays;
use self::container::Container;
pub(crate) use self::locate::checkpoints_in;
use self::state_dict::StateDict;
use crate::error::{Error, Result};
use crate::io::model_file::{self, Extras};
use crate::model::{MlpModel, Model};

/// A model and where it came from.
#[derive(Clone, Debug)]
pub(crate) struct Checkpoint<M = Model> {
    pub model: M,
    /// `nerf-tf`, `nerf-pytorch`, `mipnerf-jax`, `mipnerf-pytorch` or `raybatch`.
    pub format: &'static str,
    /// Every file that was read: weights first, then settings.
    pub files: Vec<PathBuf>,
    /// The training step, from the content or else the file's name.
    pub step: Option<u64>,
    pub extras: Extras,
}

impl Checkpoint<MlpModel> {
    /// `path` is that of the weights, unless they were in memory. `beside` are the other files that were read.
    fn foreign(
        model: MlpModel,
        format: &'static str,
        path: Option<&Path>,
        beside: impl IntoIterator<Item = PathBuf>,
        step: Option<u64>,
    ) -> Self {
        let files = path.map(Path::to_owned).into_iter().chain(beside).collect();
        Self { model, format, files, step: step.or_else(|| locate::step(path?)), extras: Extras::new() }
    }
}

impl<M> Checkpoint<M> {
    fn map<N>(self, change: impl FnOnce(M) -> N) -> Checkpoint<N> {
        let Self { model, format, files, step, extras } = self;
        Checkpoint { model: change(model), format, files, step, extras }
    }
}

/// Reads a checkpoint file, or the latest one in a folder. The model is valid.
pub(crate) fn load(path: &Path) -> Result<Checkpoint> {
    let file = if path.is_dir() { locate::latest(path)? } else { path.to_owned() };
    let checkpoint = read(&file).and_then(|checkpoint| checkpoint.model.validate().map(|()| checkpoint));
    checkpoint.map_err(|error| error.in_file(&file))
}

fn read(path: &Path) -> Result<Checkpoint> {
    let container = Container::of(path)?;
    let bytes = || container::read(path, container::MAX_BYTES);
    let foreign = match container {
        Container::Npy => nerf_tf::load(path),
        Container::Msgpack => mipnerf_jax::load(Some(path), flax::read(&bytes()?)?),
        Container::TorchZip => load_pytorch(Some(path), torch::read_zip(&bytes()?)?),
        Container::TorchLegacy => load_pytorch(Some(path), torch::read_legacy(&bytes()?)?),
        Container::Safetensors => {
            let bytes = bytes()?;
            match model_file::decode(&bytes)? {
                Some((model, extras)) => {
                    let step = match &model {
                        Model::HashGrid(model) => Some(model.provenance.steps.into()),
                        Model::Mlp(_) => None,
                    };
                    return Ok(Checkpoint { model, format: "raybatch", files: vec![path.to_owned()], step, extras });
                }
                None => load_pytorch(Some(path), torch::read_safetensors(&bytes)?),
            }
        }
    };
    Ok(foreign?.map(Model::from))
}

fn load_pytorch(path: Option<&Path>, tensors: StateDict) -> Result<Checkpoint<MlpModel>> {
    if tensors.prefixes(mipnerf_pytorch::FIRST_TENSOR).is_empty() {
        nerf_pytorch::load(path, tensors)
    } else {
        mipnerf_pytorch::load(path, tensors)
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::input(format!("it is truncated or damaged: {cause}"), "copy or download the file again")
}

fn past_limit(what: &str, limit: impl Display) -> Error {
    Error::input(
        format!("it passes the limit of {limit} {what}"),
        "check that this is the right file, or make it smaller",
    )
}

fn unsupported(cause: impl Display) -> Error {
    Error::input(cause, "use a checkpoint of NeRF, nerf-pytorch, mip-NeRF, mipnerf-pytorch or raybatch")
}
