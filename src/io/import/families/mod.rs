//! One recogniser for each program. To add a program, add its file and its row in [`RECOGNISERS`].

mod input_order;
mod instant_ngp;
mod jaxnerf;
mod jnerf;
mod layers;
mod mipnerf_jax;
mod mipnerf_pl;
mod mipnerf_pytorch;
mod multinerf;
mod nerf_krrish94;
mod nerf_pl;
mod nerf_pytorch;
mod nerf_tf;
mod nerfstudio;
mod tiny_cuda_nn;

use std::path::{Path, PathBuf};

use self::input_order::{FeatureOrder, ForeignLayer, ForeignNetwork, InputOrder};
use self::multinerf::{mipnerf_360, zipnerf};
use self::tiny_cuda_nn::{expect_count, rounded};
use super::config::bindings::{self, Bindings};
use super::config::loader::LoaderKeys;
use super::config::{args, gin, python, yaml};
use super::containers::{Contents, Element, Tensor};
use super::errors::{check_limit, damaged, past_limit, unsupported};
use super::locate;
use crate::error::Result;
use crate::model::Model;

/// What a recogniser is given.
pub(crate) struct Source {
    pub contents: Contents,
    /// The checkpoint's file, unless the tensors came from memory. A recogniser adds the other files that it reads.
    pub files: Vec<PathBuf>,
    /// The folder of the run that tensors from memory belong to.
    pub run: Option<PathBuf>,
}

impl Source {
    /// The folder in which to look for settings.
    pub fn folder(&self) -> Option<&Path> {
        self.run.as_deref().or(self.files.first().map(|file| locate::folder(file)))
    }

    /// The training step, from the file's content or else from its name.
    pub fn step(&self) -> Option<u64> {
        self.contents.step().or_else(|| locate::step(self.files.first().filter(|_| self.run.is_none())?))
    }
}

/// A format's name, the tensors that tell it apart, and its reader. One of the tensors is enough, under any prefix.
type Recogniser = (&'static str, &'static [&'static str], fn(&mut Source) -> Result<Model>);

/// The first row that matches is used.
const RECOGNISERS: &[Recogniser] = &[
    ("instant-ngp", &[instant_ngp::FIRST_TENSOR], instant_ngp::read),
    ("jnerf", &[jnerf::TABLE, jnerf::BITFIELD], jnerf::read),
    ("jaxnerf", &[jaxnerf::FIRST_TENSOR], jaxnerf::read),
    // With `single_mlp`, its layers have the names of mip-NeRF's, but it computes something else.
    ("multinerf", &[mipnerf_360::FIRST_TENSOR], mipnerf_360::read),
    ("zipnerf-pytorch", &["nerf_mlp.encoder.embeddings"], |_| {
        Err(unsupported(
            "it is of zipnerf-pytorch, another model than Zip-NeRF, whose samples are random even at evaluation",
        ))
    }),
    ("mipnerf-jax", &[mipnerf_jax::FIRST_TENSOR], mipnerf_jax::read),
    ("mipnerf-pl", &[mipnerf_pl::FIRST_TENSOR], mipnerf_pl::read),
    ("mipnerf-pytorch", &[mipnerf_pytorch::FIRST_TENSOR], mipnerf_pytorch::read),
    ("nerf-krrish94", &[nerf_krrish94::FIRST_TENSOR], nerf_krrish94::read),
    ("nerf-pl", &[nerf_pl::FIRST_TENSOR], nerf_pl::read),
    ("nerf-pytorch", &[nerf_pytorch::FIRST_TENSOR], nerf_pytorch::read),
    ("nerfstudio", &[nerfstudio::FIRST_TENSOR], nerfstudio::read),
    ("nerf-tf", &["array 0", "0"], nerf_tf::read),
];

/// Returns the name of the format, and a model that is yet to be validated.
pub(super) fn recognise(source: &mut Source) -> Result<(&'static str, Model)> {
    // No one tensor tells Zip-NeRF apart, because the names of its grids' levels vary.
    if zipnerf::recognises(source) {
        return Ok(("zipnerf", zipnerf::read(source)?));
    }
    let is_there = |name: &&str| !source.contents.prefixes(name).is_empty();
    let found = RECOGNISERS.iter().find(|(_, tensors, _)| tensors.iter().any(is_there));
    let (format, _, read) = found.ok_or_else(|| source.contents.unknown_layout())?;
    Ok((format, read(source)?))
}
