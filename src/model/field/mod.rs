//! A model made ready to render: the settings are applied to its parts, and its networks are folded.

mod fold;
mod resolve;
mod screen;
pub(crate) mod synthetic;

use std::sync::OnceLock;

pub(crate) use fold::{ALIGNMENT, Layer, Mlp, ViewTerm, Widths};
pub(crate) use resolve::ResolvedSettings;
pub(crate) use screen::Screen;

use super::{
    Activations, Crop, Fill, Footprint, LevelPlan, Loader, Model, N_MULTISAMPLES, Placement, Rays, Resampling, Sampler,
    Settings, Warp,
};
use crate::error::Result;
use crate::shader_struct::shader_structs;

/// The radiance field that both back ends render.
#[derive(Debug)]
pub(crate) struct Field {
    pub placement: Placement,
    pub rays: Rays,
    pub warp: Warp,
    /// The last one serves the last level, and only that one has colour layers.
    pub mlps: Vec<Mlp>,
    pub activations: Activations,
    pub sampler: Sampler,
    /// This is set if the sampler has another crop box than the model's.
    pub other_crop: Option<Crop>,
    pub levels: Vec<LevelPlan>,
    pub fill: Fill,
    pub loader: Loader,
    /// The factor by which the images were reduced for training, if it is known and [matters](Rays::is_off_centre).
    pub trained_downscale: Option<u32>,
    /// The settings are kept for reports, and for the background. Kernels read the parts.
    pub settings: ResolvedSettings,
    /// The model's [digest](Model::digest).
    pub digest: blake3::Hash,
    /// Each network's is measured when a [`Screen`] first needs it.
    sensitivities: OnceLock<Vec<Option<screen::Sensitivity>>>,
}

shader_structs! {
    /// A Gaussian along a ray. A point is one with no variance.
    #[derive(Default)]
    pub(crate) struct Sample {
        /// The mean has been warped, so it is what the encoding takes.
        pub mean: [f32; 3],
        /// The sample counts towards depth at this `t`.
        pub t: f32,
        pub variance: [f32; 3],
        /// The length over which its density holds.
        pub delta: f32,
    }
}

impl Field {
    /// Whether the model is a deep network, whose rays take a hundred times as long as a hash grid's.
    pub fn is_costly(&self) -> bool {
        self.flops_per_sample() > 200_000
    }

    /// `settings` take the place of those that the model states.
    pub fn new(model: &Model, settings: &Settings) -> Result<Self> {
        Self::with_widths(model, settings, Widths::Pruned)
    }

    pub fn with_widths(model: &Model, settings: &Settings, widths: Widths) -> Result<Self> {
        let trained_downscale = settings.trained_downscale.or(model.loader.reduced_by.as_ref().map(|it| it.1));
        let settings = ResolvedSettings::new(model, settings)?;
        let ResolvedSettings { near, far, ndc, density_activation: density, density_bias, rgb_padding, .. } = settings;
        let sampler = settings.sampler(model)?;
        let levels = sampler.schedule();
        let last = levels[levels.len() - 1].network;
        let fill = if settings.background == model.background.colour { model.background.fill } else { Fill::Colour };
        Ok(Self {
            placement: model.placement,
            rays: Rays { near, far, ndc, ..model.rays },
            warp: model.warp,
            mlps: (0..=last)
                .map(|index| Mlp::fold(&model.networks[index], index == last, widths))
                .collect::<Result<_>>()?,
            activations: Activations { density, density_bias, rgb_padding, ..model.activations },
            sampler,
            other_crop: None,
            levels,
            fill,
            loader: model.loader.clone(),
            trained_downscale: trained_downscale.filter(|_| model.rays.is_off_centre()),
            settings,
            digest: model.digest(),
            sensitivities: OnceLock::new(),
        })
    }

    /// The colour that is added to a ray's own, in proportion to the light that passes it.
    pub fn background(&self) -> [f32; 3] {
        match self.fill {
            Fill::Colour => self.settings.background,
            Fill::Grey(grey) => [grey; 3],
            Fill::Nothing | Fill::LastSample => [0.0; 3],
        }
    }

    /// Renders within this box in place of the model's own. A sampler that has no box is left as it is.
    pub fn crop_to(&mut self, crop: Crop) {
        if let Sampler::Steps { steps, .. } = &mut self.sampler {
            (steps.crop, self.other_crop) = (crop, Some(crop));
        }
    }

    /// The network whose density and colour make the picture.
    pub fn last_mlp(&self) -> &Mlp {
        &self.mlps[self.mlps.len() - 1]
    }

    /// Whether this is the last level, and on an empty ray it would evaluate the level before again: the same network, at
    /// the same samples but for rounding. mip-NeRF's second level does.
    pub fn repeats_level(&self, index: usize) -> bool {
        let (Some(hierarchy), [.., before, level]) = (self.sampler.hierarchy(), &self.levels[..=index]) else {
            return false;
        };
        let Resampling { padding, keeps_earlier, centres, .. } = hierarchy.resampling;
        let draws_the_same_edges = padding > 0.0 && !keeps_earlier && !centres && hierarchy.proposal.is_none();
        draws_the_same_edges
            && hierarchy.footprint != Footprint::Point
            && (level.network, level.n_edges) == (before.network, before.n_edges)
            && level.is_last
            && self.fill != Fill::LastSample
    }

    /// The most values of `t` that a ray holds at one level.
    pub fn max_edges(&self) -> usize {
        self.levels.iter().fold(1, |most, level| most.max(level.n_edges as usize))
    }

    /// The most weights that a ray keeps.
    pub fn max_weights(&self) -> usize {
        self.levels.iter().filter(|level| level.keeps_weights).fold(0, |most, level| most.max(level.n_samples as usize))
    }

    /// The most bins in a histogram from which a proposal draws.
    pub fn max_bins(&self) -> usize {
        self.levels.iter().fold(0, |most, level| most.max(level.n_bins as usize))
    }

    /// The number of vectors of four floats that describe the extent of a ray's sample, in the encoding's domain. A
    /// hexagon has its six points, each with its deviation. A Gaussian with a full covariance has three axes, whose outer
    /// products add up to that. A sample that needs no more than its own `variance` has none.
    pub fn n_footprint_vectors(&self) -> usize {
        match self.sampler.hierarchy().map(|hierarchy| hierarchy.footprint) {
            Some(Footprint::Hexagon { .. }) => N_MULTISAMPLES,
            Some(Footprint::Frustum { integrate: true, .. }) if self.last_mlp().position.reads_footprints() => 3,
            _ => 0,
        }
    }

    /// The greatest value of `size` over the networks.
    pub fn max_of(&self, size: impl Fn(&Mlp) -> usize) -> usize {
        self.mlps.iter().map(size).max().unwrap_or(0)
    }

    /// The floating-point operations of one sample through the largest network.
    pub fn flops_per_sample(&self) -> usize {
        self.max_of(|mlp| Layer::flops(&mlp.density) + Layer::flops(&mlp.colour))
    }
}
