//! Parameters that a training loop holds in memory, under the names that its program gives them.

use super::state_dict::StateDict;
use super::tensor::{Element, MAX_AXES, Tensor};
use super::{Checkpoint, load_pytorch, mipnerf_jax, nerf_tf};
use crate::error::{Error, Result};
use crate::model::Model;

/// Each array is a name, a shape, and values in C order. The model is valid, and states no settings.
pub(crate) fn from_arrays(arrays: impl IntoIterator<Item = (String, Vec<usize>, Vec<f32>)>) -> Result<Checkpoint> {
    let mut tensors = StateDict::default();
    for (name, shape, values) in arrays {
        let count = shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length));
        if count != Some(values.len()) || shape.len() > MAX_AXES {
            let cause = format!("tensor `{name}` has {} values and the shape {shape:?}", values.len());
            return Err(Error::input(cause, "give its own shape"));
        }
        let storage = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        tensors.insert(name, Tensor::contiguous(storage, Element::F32, shape))?;
    }
    let checkpoint = if !tensors.prefixes(mipnerf_jax::FIRST_TENSOR).is_empty() {
        mipnerf_jax::load(None, tensors)
    } else if ["0", "coarse/0"].iter().any(|name| tensors.contains(name)) {
        nerf_tf::from_lists(tensors)
    } else {
        load_pytorch(None, tensors)
    };
    let checkpoint = checkpoint?.map(Model::from);
    checkpoint.model.validate().map(|()| checkpoint)
}
