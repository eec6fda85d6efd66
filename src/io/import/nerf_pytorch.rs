//! yenchenlin/nerf-pytorch: both networks in `STEP.tar`.

use std::path::Path;

use super::layout::{ForeignNetwork, InputOrder};
use super::state_dict::StateDict;
use super::{Checkpoint, args, locate};
use crate::error::{Error, Result};
use crate::model::{Method, MlpModel, Network};

pub(super) fn load(path: Option<&Path>, mut tensors: StateDict) -> Result<Checkpoint<MlpModel>> {
    let prefixes = tensors.prefixes("pts_linears.0.weight");
    let (fine, coarse): (Vec<_>, Vec<_>) = prefixes.iter().partition(|prefix| prefix.contains("fine"));
    let ([coarse], [] | [_]) = (coarse.as_slice(), fine.as_slice()) else {
        return Err(tensors.unknown_layout());
    };
    // The fine network first, as it may lie within the coarse one's prefix.
    let fine = fine.first().map(|prefix| network(&mut tensors, prefix)).transpose()?;
    let coarse = network(&mut tensors, coarse)?;

    let beside = path.map(|path| args::read(locate::folder(path), &coarse, fine.as_ref()));
    let (settings, settings_file) = beside.transpose()?.unwrap_or_default();
    if let (None, Some(n @ 1..)) = (&fine, settings.fine_samples) {
        return Err(Error::input(
            format!("the settings beside it say N_importance = {n}, but it holds no fine network"),
            "correct them, or move them away if they belong to another run",
        ));
    }
    let model = MlpModel { method: Method::Nerf, coarse, fine, settings };
    Ok(Checkpoint::foreign(model, "nerf-pytorch", path, settings_file, tensors.step))
}

fn network(tensors: &mut StateDict, prefix: &str) -> Result<Network> {
    let name = |layer: &str| format!("{prefix}{layer}");
    let trunk = tensors.linears(&name("pts_linears"), 1)?;
    let layers = if tensors.contains(&name("output_linear.weight")) {
        // Made whether or not view directions are used.
        tensors.discard(&name("views_linears."));
        ForeignNetwork::with_joint_output(trunk, &tensors.linear(&name("output_linear"))?)?
    } else {
        ForeignNetwork {
            trunk,
            density: tensors.linear(&name("alpha_linear"))?,
            bottleneck: Some(tensors.linear(&name("feature_linear"))?),
            view: tensors.linears(&name("views_linears"), 1)?,
            rgb: tensors.linear(&name("rgb_linear"))?,
        }
    };
    tensors.expect_all_taken(prefix)?;
    InputOrder::NERF.network(&layers)
}
