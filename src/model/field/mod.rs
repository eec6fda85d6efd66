//! A model made ready to render: its settings resolved and its networks folded.

mod mlp;
mod recipe;
pub(crate) mod synthetic;

use std::sync::Arc;

pub(crate) use mlp::{ALIGNMENT, Features, Layer, Mlp};
pub(crate) use recipe::ResolvedSettings;

use crate::error::Result;
use crate::model::{HashModel, Method, MlpModel, Model, Settings};

/// What both back ends render.
#[derive(Debug)]
pub(crate) struct Field {
    pub settings: ResolvedSettings,
    /// The last one serves the last level, and alone has colour layers.
    pub mlps: Vec<Mlp>,
    /// Of the model's weights.
    pub digest: blake3::Hash,
}

/// A Gaussian along a ray. NeRF's points have no variance.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Sample {
    pub mean: [f32; 3],
    /// Where it counts towards depth.
    pub t: f32,
    pub variance: [f32; 3],
    /// The length over which its density holds.
    pub delta: f32,
}

/// One pass along the rays. Each level but the last only places the next one's samples.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub(crate) struct Level {
    /// `u32::MAX` for a hash grid, whose rays go on until they leave it.
    pub n_samples: u32,
    /// Index into [`Field::mlps`].
    pub mlp: usize,
    pub is_last: bool,
    /// Whether another network placed these samples.
    pub follows_other: bool,
}

impl Field {
    /// `settings` replace the model's own.
    pub fn new(model: &Model, settings: &Settings) -> Result<Self> {
        match model {
            Model::Mlp(model) => Self::of_mlp(model, settings),
            Model::HashGrid(model) => Self::of_hash_grid(model, settings),
        }
    }

    pub fn of_hash_grid(model: &Arc<HashModel>, settings: &Settings) -> Result<Self> {
        let recipe = ResolvedSettings::resolve(Method::HashGrid, settings)?;
        Ok(Self { settings: recipe, mlps: vec![Mlp::fold_hash_grid(model)?], digest: model.digest() })
    }

    pub fn of_mlp(model: &MlpModel, settings: &Settings) -> Result<Self> {
        // A NeRF without a fine network was trained without importance samples.
        let implied = Settings { fine_samples: model.fine.is_none().then_some(0), ..Settings::default() };
        let recipe = ResolvedSettings::resolve(model.method, &settings.or(&implied))?;
        let mlps = match &model.fine {
            Some(fine) if recipe.levels > 1 => vec![Mlp::fold(&model.coarse, false)?, Mlp::fold(fine, true)?],
            _ => vec![Mlp::fold(&model.coarse, true)?],
        };
        Ok(Self { settings: recipe, mlps, digest: model.digest() })
    }

    pub fn hash_model(&self) -> Option<&HashModel> {
        match &self.mlps[0].position {
            Features::HashGrid(model) => Some(model),
            _ => None,
        }
    }

    pub fn levels(&self) -> impl Iterator<Item = Level> {
        let recipe = &self.settings;
        (0..recipe.levels).map(move |index| {
            let is_last = index + 1 == recipe.levels;
            let added = if recipe.method == Method::Nerf && index > 0 { recipe.fine_samples } else { 0 };
            let mlp = if is_last { self.mlps.len() - 1 } else { 0 };
            let n_samples = if recipe.method == Method::HashGrid { u32::MAX } else { recipe.samples + added };
            Level { n_samples, mlp, is_last, follows_other: mlp > 0 }
        })
    }

    /// The network whose density and colour make the picture.
    pub fn last_mlp(&self) -> &Mlp {
        &self.mlps[self.mlps.len() - 1]
    }

    /// The most values of `t` that a ray holds at one level.
    pub fn max_edges(&self) -> usize {
        (self.settings.samples + self.settings.fine_samples) as usize + 1
    }

    /// The greatest of a size over the networks.
    pub fn max_of(&self, size: impl Fn(&Mlp) -> usize) -> usize {
        self.mlps.iter().map(size).max().unwrap_or(0)
    }

    /// Floating-point operations of the dearest single sample.
    pub fn flops_per_sample(&self) -> usize {
        self.max_of(|mlp| Layer::flops(&mlp.density) + Layer::flops(&mlp.colour))
    }
}
