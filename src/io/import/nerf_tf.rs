//! bmild/nerf: Keras weights in `model_STEP.npy` and `model_fine_STEP.npy`.

use std::path::{Path, PathBuf};

use super::container::{self, Container};
use super::layout::{ForeignNetwork, InputOrder};
use super::state_dict::StateDict;
use super::{Checkpoint, args, locate, numpy, unsupported};
use crate::error::{Error, Result};
use crate::model::{Method, MlpModel, Network, Settings};

/// The coarse and fine files, given either.
pub(super) fn pair(path: &Path) -> (PathBuf, PathBuf) {
    let name = locate::name(path);
    let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
    let (base, ending) = name.split_at(stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_').len());
    match base.strip_suffix("_fine") {
        Some(base) => (path.with_file_name(format!("{base}{ending}")), path.to_owned()),
        None => (path.to_owned(), path.with_file_name(format!("{base}_fine{ending}"))),
    }
}

pub(super) fn load(path: &Path) -> Result<Checkpoint<MlpModel>> {
    let (coarse_path, fine_path) = pair(path);
    if !coarse_path.exists() {
        let remedy = format!("put {} beside it", locate::name(&coarse_path));
        return Err(Error::input("it is a fine network without its coarse one", remedy));
    }
    let read = |path: &Path| read_network(path).map_err(|error| error.in_file(path));
    let coarse = read(&coarse_path)?;
    let fine = fine_path.symlink_metadata().is_ok().then(|| read(&fine_path)).transpose()?;
    let (settings, settings_file) = args::read(locate::folder(path), &coarse, fine.as_ref())?;

    let fine_name = locate::name(&fine_path).into_owned();
    match (&fine, settings.fine_samples) {
        (Some(_), _) | (None, Some(0)) => {}
        (None, Some(n)) => {
            let cause = format!("it was trained with N_importance = {n}, but its fine network is missing");
            return Err(Error::input(cause, format!("put {fine_name} beside it")));
        }
        (None, None) => log::warn!("{}: there is no {fine_name} beside it, so no fine network", path.display()),
    }
    let beside = fine.is_some().then_some(fine_path).into_iter().chain(settings_file);
    let model = MlpModel { method: Method::Nerf, coarse, fine, settings };
    Ok(Checkpoint::foreign(model, "nerf-tf", Some(&coarse_path), beside, None))
}

/// From one list of arrays, named by their places, or from two under `coarse/` and `fine/`.
pub(super) fn from_lists(mut tensors: StateDict) -> Result<Checkpoint<MlpModel>> {
    let (prefix, has_fine) = (if tensors.contains("0") { "" } else { "coarse/" }, tensors.contains("fine/0"));
    let coarse = network(&mut tensors, |index| format!("{prefix}{index}"))?;
    let fine = has_fine.then(|| network(&mut tensors, |index| format!("fine/{index}"))).transpose()?;
    tensors.expect_all_taken("")?;
    let model = MlpModel { method: Method::Nerf, coarse, fine, settings: Settings::default() };
    Ok(Checkpoint::foreign(model, "nerf-tf", None, None, None))
}

fn read_network(path: &Path) -> Result<Network> {
    // Says what the other file of the pair is, should it be something else.
    if Container::of(path)? != Container::Npy {
        return Err(unsupported("it is not a `.npy` file, as the other half of its pair is"));
    }
    network(&mut numpy::read(&container::read(path, container::MAX_BYTES)?)?, numpy::name)
}

/// Keras lists the trunk, then the joint output or else the bottleneck, view layers, RGB and density.
fn network(tensors: &mut StateDict, name: impl Fn(usize) -> String) -> Result<Network> {
    let unknown_layout = tensors.unknown_layout();
    let mut layers = Vec::new();
    while tensors.contains(&name(2 * layers.len())) {
        let index = 2 * layers.len();
        layers.push(tensors.dense(&name(index), &name(index + 1))?);
    }

    let Some(last) = layers.pop() else { return Err(unknown_layout) };
    if last.n_outputs() != 1 {
        return InputOrder::NERF.network(&ForeignNetwork::with_joint_output(layers, &last)?);
    }
    // The direction enters at the last layer that takes more than its predecessor gives.
    let bottleneck = layers.windows(2).rposition(|pair| pair[1].n_inputs() > pair[0].n_outputs());
    let (Some(bottleneck), Some(rgb)) = (bottleneck, layers.pop()) else { return Err(unknown_layout) };
    let view = layers.split_off(bottleneck + 1);
    InputOrder::NERF.network(&ForeignNetwork { bottleneck: layers.pop(), trunk: layers, density: last, view, rgb })
}
