//! google-research/jaxnerf: NeRF's two networks in a Flax `checkpoint_STEP`. It saves no settings.

use super::input_order::{FeatureOrder, InputOrder};
use super::mipnerf_jax;
use super::source::Source;
use crate::error::Result;
use crate::model::{Model, Sampler, ViewDirection};

/// mip-NeRF's file has the same names, but no second network.
pub(super) const FIRST_TENSOR: &str = "MLP_1/Dense_0/kernel";
const ORDER: InputOrder = InputOrder { position: FeatureOrder::RawSinCos, ..InputOrder::MIP_NERF };

pub(super) fn read(Source { contents, .. }: &mut Source) -> Result<Model> {
    let tree = mipnerf_jax::only_prefix(contents, FIRST_TENSOR)?;
    let mut network = |name: &str| ORDER.network(&mipnerf_jax::layers(contents, &format!("{tree}{name}/"))?);
    let mut model = Model::nerf(vec![network("MLP_0")?, network("MLP_1")?]);
    contents.expect_all_taken(if tree.is_empty() { "MLP_" } else { &tree })?;
    model.rays.ndc_view_direction = ViewDirection::BeforeNdc;
    if let Sampler::Hierarchical(hierarchy) = &mut model.sampler {
        hierarchy.resampling.padding = 0.0;
    }
    log::warn!("JaxNeRF saves no settings, so `legacy_posenc_order` and `use_pixel_centers` are taken to be off");
    Ok(model)
}
