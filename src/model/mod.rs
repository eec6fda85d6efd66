//! A trained model, as a choice of parts. A program's family of models is one such choice, and no more than that.

mod cascades;
mod clearance;
mod dataset_rules;
mod digest;
mod encoding;
pub(crate) mod field;
mod grid;
mod loader;
pub(crate) mod lpips;
mod marcher;
mod network;
pub(crate) mod occupancy;
mod presets;
mod proposal;
mod provenance;
mod rays;
mod sampler;
pub(crate) mod settings;
mod spacing;
mod steps;
mod table;
mod validate;
mod warp;

use serde::{Deserialize, Serialize};

pub(crate) use cascades::Cascades;
pub(crate) use clearance::Clearance;
pub(crate) use dataset_rules::{
    Centre, DatasetRules, Downscale, HoldOut, Layout, MultinerfRules, Normalisation, Orientation, ViewOrder,
};
pub(crate) use encoding::{Encoding, Frequencies, N_HARMONICS, Projected};
pub(crate) use grid::{Grid, GridLevel, GridSpec, HashLevel, N_MULTISAMPLES};
pub(crate) use loader::{EvalRules, Loader};
pub(crate) use marcher::{Marcher, Point, Span};
pub(crate) use network::{Activations, Dense, Network};
pub(crate) use presets::Matrix;
pub(crate) use proposal::Proposal;
pub(crate) use provenance::{Provenance, TrainedView, TrainingCamera};
pub(crate) use rays::{Background, Fill, Placement, Radius, Rays, ViewDirection};
pub(crate) use sampler::{Footprint, Hierarchy, Level, LevelPlan, Resampling, Sampler};
pub(crate) use settings::{Activation, RayShape, Settings};
pub(crate) use spacing::Spacing;
pub(crate) use steps::{Crop, Lattice, Stepping, Steps};
pub(crate) use table::Table;
pub(crate) use validate::{MAX_DEPTH, MAX_WIDTH, NotFinite, check_finite};
pub(crate) use warp::Warp;

/// The parts hold the published values of the model's program, which [`Settings`] override. This struct, without its
/// arrays, is the header of our model file, so a change to any part's fields is a change to that format. A new
/// field must have a default that is not written, so that old files open and keep their hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Model {
    /// The name that reports give as `method`. It is a label for people, and no code decides anything by it.
    pub family: String,
    pub placement: Placement,
    pub rays: Rays,
    pub warp: Warp,
    /// The last network gives the picture. Those before it only place samples.
    pub networks: Vec<Network>,
    pub activations: Activations,
    pub sampler: Sampler,
    pub background: Background,
    /// The settings that the checkpoint and the files beside it state.
    pub stated: Settings,
    /// Only a model that raybatch trained has this.
    pub provenance: Option<Provenance>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cameras: Vec<TrainingCamera>,
    /// Without these, a dataset is read by our own rules.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dataset: Option<DatasetRules>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub loader: Loader,
}

impl Model {
    /// Every layer, under its name in our model file.
    pub fn named_layers(&self) -> impl Iterator<Item = (String, &Dense)> {
        self.networks.iter().enumerate().flat_map(|(index, network)| {
            network.named_layers().map(move |(name, layer)| (format!("networks.{index}.{name}"), layer))
        })
    }

    /// Every hash grid, under the name of its table in our model file.
    pub fn named_grids(&self) -> impl Iterator<Item = (String, &Grid)> {
        let networks = self.networks.iter().enumerate();
        networks.filter_map(|(index, network)| Some((format!("networks.{index}.table"), network.position.grid()?)))
    }

    pub fn n_parameters(&self) -> usize {
        // A program that has no biases is given zeros, which are not parameters.
        let has_biases = self.named_layers().any(|(_, layer)| layer.bias.iter().any(|&bias| bias != 0.0));
        let size = |layer: &Dense| layer.weights.len() + if has_biases { layer.bias.len() } else { 0 };
        let in_tables: usize = self.named_grids().map(|(_, grid)| grid.table.n_values()).sum();
        in_tables + self.named_layers().map(|(_, layer)| size(layer)).sum::<usize>()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
