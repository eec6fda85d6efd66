//! What a trained field is, whichever program trained it.

mod cascades;
mod digest;
pub(crate) mod field;
mod hash_grid;
mod hash_model;
mod network;
pub(crate) mod occupancy;
pub(crate) mod settings;
mod validate;

use std::sync::Arc;

pub(crate) use cascades::{Cascades, Point, Span};
pub(crate) use hash_grid::{HashGrid, HashLevel};
pub(crate) use hash_model::{HashModel, N_HARMONICS, Provenance, TrainedView};
pub(crate) use network::{Dense, Encoding, Network};
pub(crate) use settings::{Activation, Method, RayShape, Settings};
pub(crate) use validate::{MAX_DEPTH, MAX_WIDTH, check_finite};

use crate::error::Result;

/// A trained field and the conventions that it was trained under.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Model {
    Mlp(Box<MlpModel>),
    HashGrid(Arc<HashModel>),
}

/// NeRF or mip-NeRF.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MlpModel {
    pub method: Method,
    /// Serves every level, unless there is a `fine` network for the last.
    pub coarse: Network,
    pub fine: Option<Network>,
    /// What the checkpoint and the files beside it state.
    pub settings: Settings,
}

impl From<MlpModel> for Model {
    fn from(model: MlpModel) -> Self {
        Self::Mlp(Box::new(model))
    }
}

impl Model {
    pub fn settings(&self) -> &Settings {
        match self {
            Self::Mlp(model) => &model.settings,
            Self::HashGrid(model) => &model.settings,
        }
    }

    pub fn validate(&self) -> Result<()> {
        match self {
            Self::Mlp(model) => model.validate(),
            Self::HashGrid(model) => model.validate(),
        }
    }

    #[cfg(test)]
    pub fn into_mlp(self) -> MlpModel {
        let Self::Mlp(model) = self else { panic!("it is a hash grid") };
        *model
    }
}
