//! bmild/nerf: Keras weights in `model_STEP.npy` and `model_fine_STEP.npy`.

use std::path::Path;

use super::{Contents, ForeignNetwork, InputOrder, Source, args, locate};
use crate::caveat;
use crate::error::{Error, Result};
use crate::io::file;
use crate::io::import::containers;
use crate::model::{Model, Network};

pub(super) fn read(source: &mut Source) -> Result<Model> {
    // The arrays of a list in memory are named by their indices. Two lists are under `coarse/` and `fine/`.
    let Some(path) = source.files.pop() else { return source.contents.coarse_and_fine("0", network).map(Model::nerf) };
    let (coarse_path, fine_path) = locate::coarse_and_fine(&path);
    if !coarse_path.exists() {
        let remedy = format!("put {} beside it", file::name(&coarse_path));
        return Err(Error::input("it is a fine network without its coarse one", remedy));
    }
    let fine_name = file::name(&fine_path).into_owned();
    source.files = [coarse_path].into_iter().chain(fine_path.symlink_metadata().is_ok().then_some(fine_path)).collect();
    let read = |file: &Path| network(&mut containers::read(file)?, "array ");
    let networks =
        source.files.iter().map(|file| read(file).map_err(|error| error.in_file(file))).collect::<Result<Vec<_>>>()?;
    let (model, file) = args::nerf(source.folder(), networks, &format!("put {fine_name} beside it"))?;
    source.files.extend(file);
    if model.networks.len() == 1 && model.stated.fine_samples.is_none() {
        let cause = format!("there is no {fine_name} beside it, so it has no fine network");
        caveat::raise(&Error::input(cause, "if it was trained with one, put that file beside it").in_file(&path));
    }
    Ok(model)
}

/// Keras lists the trunk, and then the joint output, or else the bottleneck, the view layers, RGB and density.
fn network(tensors: &mut Contents, prefix: &str) -> Result<Network> {
    let unknown_layout = tensors.unknown_layout();
    let mut layers = tensors.denses(|layer| [2 * layer, 2 * layer + 1].map(|index| format!("{prefix}{index}")))?;
    tensors.expect_all_taken(prefix)?;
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
