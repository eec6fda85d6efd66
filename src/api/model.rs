//! A trained model, from a file or from memory.

use std::fmt;
use std::path::Path;

use crate::error::Result;
use crate::io::import::{self, Checkpoint};
use crate::model::Settings;

/// A trained NeRF, mip-NeRF or hash grid.
#[derive(Clone)]
pub struct Model {
    pub(super) checkpoint: Checkpoint,
    pub(super) settings: Settings,
}

impl Model {
    /// Reads a checkpoint in any format that the command line does, or the latest one in a folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { checkpoint: import::load(path.as_ref())?, settings: Settings::default() })
    }

    /// Takes parameters from memory, each as its name, its shape and its values in C order.
    ///
    /// | program | names |
    /// | --- | --- |
    /// | mip-NeRF and its successors | its Flax tree's keys, joined by `/`: `params/MLP_0/Dense_0/kernel` |
    /// | nerf-pytorch, mipnerf-pytorch | those of its state dictionary. A fine network's have a prefix such as `fine/` |
    /// | NeRF | the indices in Keras's list of weights, from `0`; or from `coarse/0` and `fine/0` |
    ///
    /// No settings file is read, so a model that departs from its paper needs [`with_settings`](Self::with_settings).
    pub fn from_tensors(tensors: impl IntoIterator<Item = (String, Vec<usize>, Vec<f32>)>) -> Result<Self> {
        Ok(Self { checkpoint: import::from_arrays(tensors, None)?, settings: Settings::default() })
    }

    /// Like [`from_tensors`](Self::from_tensors), but reads the settings files in `config`, which is the run's folder or
    /// a file in it. mip-NeRF 360 and Zip-NeRF need their `config.gin`. Their sampling also depends on the training
    /// step, which is given as a tensor named `step` that has no axes.
    pub fn from_tensors_with_config(
        tensors: impl IntoIterator<Item = (String, Vec<usize>, Vec<f32>)>,
        config: impl AsRef<Path>,
    ) -> Result<Self> {
        Ok(Self { checkpoint: import::from_arrays(tensors, Some(config.as_ref()))?, settings: Settings::default() })
    }

    /// Each value that is set in `settings` overrides the checkpoint's and the dataset's.
    #[must_use]
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Checkpoint { format, files, .. } = &self.checkpoint;
        f.debug_struct("Model").field("format", format).field("files", files).finish_non_exhaustive()
    }
}
