//! The settings that a run uses, and their effect on a model's parts.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, Setting};
use crate::model::*;

/// [`Settings`] with every gap filled from the model's parts, as reports give them. Fingerprints cover all the fields,
/// so a setting that means nothing for a model still has a fixed value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ResolvedSettings {
    /// The model's [family](Model::family).
    pub method: String,
    pub samples: u32,
    pub fine_samples: u32,
    pub levels: u32,
    pub near: f32,
    pub far: f32,
    pub ndc: bool,
    pub lindisp: bool,
    pub ray_shape: RayShape,
    pub integrate: bool,
    pub resample_padding: f32,
    pub density_activation: Activation,
    pub density_bias: f32,
    pub rgb_padding: f32,
    pub background: [f32; 3],
}

impl Model {
    /// The values that the parts give to those settings that can change them. In NDC some of them differ.
    pub fn defaults(&self, ndc: bool) -> Settings {
        let mut defaults = Settings {
            near: Some(if ndc { 0.0 } else { self.rays.near }),
            far: Some(if ndc { 1.0 } else { self.rays.far }),
            ndc: (self.placement == Placement::ByDataset).then_some(ndc),
            density_activation: Some(self.activations.density),
            density_bias: Some(self.activations.density_bias),
            rgb_padding: Some(self.activations.rgb_padding),
            // The reference programs add no background to a forward-facing capture.
            background: Some(if ndc { [0.0; 3] } else { self.background.colour }),
            ..Settings::default()
        };
        let Some(Hierarchy { spacing, footprint, resampling, levels, .. }) = self.sampler.hierarchy() else {
            return defaults;
        };
        defaults.lindisp = Some(*spacing == Spacing::Disparity);
        if resampling.keeps_earlier {
            defaults.samples = Some(levels[0].n_samples);
            defaults.fine_samples = Some(levels.get(1).map_or(0, |level| level.n_samples));
        } else {
            defaults.samples = Some(levels[levels.len() - 1].n_samples);
            (defaults.levels, defaults.resample_padding) = (Some(levels.len() as u32), Some(resampling.padding));
        }
        if let Footprint::Frustum { shape, integrate } = *footprint {
            (defaults.ray_shape, defaults.integrate) =
                (Some(if ndc { RayShape::Cylinder } else { shape }), Some(integrate));
        }
        defaults
    }
}

impl ResolvedSettings {
    pub fn new(model: &Model, stated: &Settings) -> Result<Self> {
        let Settings { fine_samples, levels, integrate, .. } = *stated;
        let counts = stated.samples.or(fine_samples).or(levels).is_some() || stated.resample_padding.is_some();
        let shapes = stated.lindisp.or(integrate).is_some() || stated.ray_shape.is_some();
        if model.sampler.hierarchy().is_none() && (counts || shapes) {
            let remedy =
                "state no more than its background, near, far, density activation, density bias and RGB padding";
            return Err(Error::usage("NeRF's sampling settings do not apply to a hash grid", remedy));
        }
        let ndc = stated.ndc.unwrap_or(model.rays.ndc);
        if ndc && model.placement != Placement::ByDataset {
            return Err(Error::usage("this model is not in NDC", "leave out `ndc`").about([Setting::Ndc]));
        }
        let own = model.defaults(ndc);
        let (all, fine_samples) = (stated.or(&own), own.fine_samples.map_or(0, |own| fine_samples.unwrap_or(own)));
        let resolved = Self {
            method: model.family.clone(),
            samples: all.samples.unwrap_or(0),
            fine_samples,
            levels: own.levels.map_or(1 + u32::from(fine_samples > 0), |own| levels.unwrap_or(own)),
            near: all.near.unwrap_or_default(),
            far: all.far.unwrap_or_default(),
            ndc,
            lindisp: all.lindisp.unwrap_or(false),
            ray_shape: all.ray_shape.unwrap_or(if ndc { RayShape::Cylinder } else { RayShape::Cone }),
            integrate: own.integrate.is_some_and(|own| integrate.unwrap_or(own)),
            resample_padding: all.resample_padding.unwrap_or(0.01),
            density_activation: all.density_activation.unwrap_or(model.activations.density),
            density_bias: all.density_bias.unwrap_or_default(),
            rgb_padding: all.rgb_padding.unwrap_or_default(),
            background: all.background.unwrap_or_default(),
        };
        let max_samples = model.sampler.hierarchy().map_or(0, Hierarchy::max_samples);
        all.samples.map(|samples| within(Setting::Samples, samples, 3, max_samples)).transpose()?;
        stated.trained_downscale.map(|factor| within(Setting::TrainedDownscale, factor, 1, 1024)).transpose()?;
        within(Setting::FineSamples, resolved.fine_samples, 0, Hierarchy::MAX_SAMPLES)?;
        within(Setting::Levels, resolved.levels, 1, Hierarchy::MAX_LEVELS)?;
        within(Setting::ResamplePadding, resolved.resample_padding, 0.0, 1e3)?;
        within(Setting::DensityBias, resolved.density_bias, -1e3, 1e3)?;
        within(Setting::RgbPadding, resolved.rgb_padding, 0.0, 1.0)?;
        resolved.background.iter().try_for_each(|&channel| within(Setting::Background, channel, 0.0, 1.0))?;
        resolved.check_bounds([resolved.near, resolved.far]).map(|()| resolved)
    }

    pub fn check_bounds(&self, [near, far]: [f32; 2]) -> Result<()> {
        let (place, remedy, settings): (_, _, &[Setting]) = if !(0.0 <= near && near < far && far <= Rays::MAX_FAR) {
            ("", "set `near` and `far` so that 0 <= near < far <= 1e9", &[Setting::Near, Setting::Far])
        } else if self.ndc && far > 1.0 {
            (" in NDC, which ends at 1", "set `far` to 1 or less, or `ndc` to false", &[Setting::Far, Setting::Ndc])
        } else if self.lindisp && near == 0.0 {
            (", evenly in disparity", "set `near` above 0, or `lindisp` to false", &[Setting::Near, Setting::Lindisp])
        } else {
            return Ok(());
        };
        Err(Error::usage(format!("rays would run from {near} to {far}{place}"), remedy).about(settings.iter().copied()))
    }

    /// The model's sampler under these settings.
    pub(super) fn sampler(&self, model: &Model) -> Result<Sampler> {
        let Some(mut hierarchy) = model.sampler.hierarchy().cloned() else { return Ok(model.sampler.clone()) };
        let Hierarchy { spacing, footprint, resampling, levels, .. } = &mut hierarchy;
        if self.lindisp != (*spacing == Spacing::Disparity) {
            *spacing = if self.lindisp { Spacing::Disparity } else { Spacing::Linear };
        }
        if let Footprint::Frustum { shape, integrate } = footprint {
            (*shape, *integrate) = (self.ray_shape, self.integrate);
        }
        let (first, last) = (levels[0], levels[levels.len() - 1]);
        if resampling.keeps_earlier {
            *levels = vec![Level { n_samples: self.samples, ..first }, Level { n_samples: self.fine_samples, ..last }];
            levels.truncate(self.levels as usize);
        } else {
            resampling.padding = self.resample_padding;
            // `samples` is the last level's count, and that of every other level that had the same.
            levels.iter_mut().filter(|it| it.n_samples == last.n_samples).for_each(|it| it.n_samples = self.samples);
            let last = levels.pop().filter(|_| self.levels > 1);
            let before_last = levels.last().copied().unwrap_or(Level { n_samples: self.samples, ..first });
            levels.resize(self.levels as usize - usize::from(last.is_some()), before_last);
            levels.extend(last);
        }
        if levels.last().is_some_and(|level| model.networks[level.network].colour.is_empty()) {
            let error =
                Error::usage("the first network alone gives no colour", "leave out `levels` and `fine_samples`");
            return Err(error.about([Setting::Levels, Setting::FineSamples]));
        }
        Ok(Sampler::Hierarchical(hierarchy))
    }
}

fn within<T: PartialOrd + std::fmt::Display>(setting: Setting, value: T, least: T, most: T) -> Result<()> {
    if least <= value && value <= most {
        return Ok(());
    }
    Err(Error::usage(format!("`{setting}` is {value}"), format!("set it between {least} and {most}")).about([setting]))
}
