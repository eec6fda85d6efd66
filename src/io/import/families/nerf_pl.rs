//! kwea123/nerf_pl: NeRF on unit rays, with both networks in a Lightning checkpoint.

use super::{Contents, ForeignNetwork, InputOrder, Source};
use crate::error::Result;
use crate::model::{Model, Network, ViewDirection};

pub(super) const FIRST_TENSOR: &str = "xyz_encoding_1.0.weight";

pub(super) fn read(source: &mut Source) -> Result<Model> {
    let mut model = Model::nerf(source.contents.coarse_and_fine(FIRST_TENSOR, network)?);
    (model.rays.is_unit, model.rays.ndc_view_direction) = (true, ViewDirection::InNdc);
    model.loader.llff_hold = Some(0);
    Ok(model)
}

fn network(tensors: &mut Contents, prefix: &str) -> Result<Network> {
    let layers = ForeignNetwork {
        trunk: tensors.linears(|index| format!("{prefix}xyz_encoding_{}.0", index + 1))?,
        density: tensors.linear(&format!("{prefix}sigma"))?,
        bottleneck: Some(tensors.linear(&format!("{prefix}xyz_encoding_final"))?),
        view: vec![tensors.linear(&format!("{prefix}dir_encoding.0"))?],
        rgb: tensors.linear(&format!("{prefix}rgb.0"))?,
    };
    tensors.expect_all_taken(prefix)?;
    InputOrder::NERF.network(&layers)
}
