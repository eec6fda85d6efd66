//! yenchenlin/nerf-pytorch: both networks in `STEP.tar`.

use super::{Contents, ForeignNetwork, InputOrder, Source, args};
use crate::error::Result;
use crate::model::{Model, Network};

pub(super) const FIRST_TENSOR: &str = "pts_linears.0.weight";

pub(super) fn read(source: &mut Source) -> Result<Model> {
    let networks = source.contents.coarse_and_fine(FIRST_TENSOR, network)?;
    let remedy = "correct them, or move them away if they belong to another run";
    let (model, file) = args::nerf(source.folder(), networks, remedy)?;
    source.files.extend(file);
    Ok(model)
}

fn network(tensors: &mut Contents, prefix: &str) -> Result<Network> {
    let name = |layer: &str| format!("{prefix}{layer}");
    let trunk = tensors.linears(|index| name(&format!("pts_linears.{index}")))?;
    let layers = if tensors.contains(&name("output_linear.weight")) {
        // The program makes these layers whether or not view directions are used.
        tensors.discard(&name("views_linears."));
        ForeignNetwork::with_joint_output(trunk, &tensors.linear(&name("output_linear"))?)?
    } else {
        ForeignNetwork {
            trunk,
            density: tensors.linear(&name("alpha_linear"))?,
            bottleneck: Some(tensors.linear(&name("feature_linear"))?),
            view: tensors.linears(|index| name(&format!("views_linears.{index}")))?,
            rgb: tensors.linear(&name("rgb_linear"))?,
        }
    };
    tensors.expect_all_taken(prefix)?;
    InputOrder::NERF.network(&layers)
}
