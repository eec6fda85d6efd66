//! A checkpoint's tensors under their names in the file, to be taken out layer by layer.

use std::collections::BTreeMap;

use super::layout::ForeignLayer;
use super::tensor::Tensor;
use super::{past_limit, unsupported};
use crate::error::{Error, Result};
use crate::model::{MAX_DEPTH, MAX_WIDTH, check_finite};

const MAX_TENSORS: usize = 4096;
/// Two networks, each with a full trunk, full view layers and three heads.
const MAX_LAYERS: usize = 2 * (2 * MAX_DEPTH + 3);
/// How many tensors an error lists.
const N_LISTED: usize = 12;

#[derive(Default)]
pub(super) struct StateDict {
    tensors: BTreeMap<String, Tensor>,
    n_layers_taken: usize,
    /// The training step, if the file holds it.
    pub step: Option<u64>,
}

impl StateDict {
    pub fn insert(&mut self, name: String, tensor: Tensor) -> Result<()> {
        if self.tensors.len() == MAX_TENSORS {
            return Err(past_limit("tensors", MAX_TENSORS));
        }
        self.tensors.insert(name, tensor);
        Ok(())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// What precedes `name` wherever it occurs: wrappers such as `state_dict.module.`.
    pub fn prefixes(&self, name: &str) -> Vec<String> {
        let prefixes = self.tensors.keys().filter_map(|key| key.strip_suffix(name));
        prefixes.filter(|prefix| prefix.is_empty() || prefix.ends_with(['.', '/'])).map(str::to_owned).collect()
    }

    pub fn take(&mut self, name: &str) -> Result<Tensor> {
        self.tensors.remove(name).ok_or_else(|| unsupported(format!("tensor `{name}` is missing")))
    }

    /// A PyTorch `Linear`, whose weight is `[outputs, inputs]`.
    pub fn linear(&mut self, name: &str) -> Result<ForeignLayer> {
        self.layer(&format!("{name}.weight"), &format!("{name}.bias"), 0)
    }

    /// The `Linear`s numbered 0, `stride`, 2 `stride` and so on.
    pub fn linears(&mut self, name: &str, stride: usize) -> Result<Vec<ForeignLayer>> {
        let names = (0..).step_by(stride).map(|i| format!("{name}.{i}"));
        let names: Vec<_> = names.take_while(|name| self.contains(&format!("{name}.weight"))).collect();
        names.iter().map(|name| self.linear(name)).collect()
    }

    /// A Keras or Flax `Dense`, whose kernel is `[inputs, outputs]`.
    pub fn dense(&mut self, kernel: &str, bias: &str) -> Result<ForeignLayer> {
        self.layer(kernel, bias, 1)
    }

    fn layer(&mut self, name: &str, bias_name: &str, output_axis: usize) -> Result<ForeignLayer> {
        self.n_layers_taken += 1;
        if self.n_layers_taken > MAX_LAYERS {
            return Err(past_limit("layers in depth", MAX_DEPTH));
        }
        let (matrix, bias) = (self.take(name)?, self.take(bias_name)?);
        if matrix.shape.len() != 2 || matrix.shape.contains(&0) || bias.shape != [matrix.shape[output_axis]] {
            let (shape, bias_shape) = (&matrix.shape, &bias.shape);
            return Err(unsupported(format!("`{name}` {shape:?} and `{bias_name}` {bias_shape:?} are not a layer")));
        }
        let (n_inputs, n_outputs) = (matrix.shape[1 - output_axis], matrix.shape[output_axis]);
        if n_outputs > MAX_WIDTH {
            return Err(past_limit("outputs in a layer", MAX_WIDTH).at(format_args!("tensor `{name}`")));
        }
        // Checked before any transposition, so that an error gives the index in the file.
        let stored = weights(name, &matrix)?;
        let weights = match output_axis {
            0 => (0..stored.len()).map(|i| stored[i % n_outputs * n_inputs + i / n_outputs]).collect(),
            _ => stored,
        };
        Ok(ForeignLayer { name: name.to_owned(), weights, bias: self::weights(bias_name, &bias)? })
    }

    /// Drops tensors that the program saves but never uses.
    pub fn discard(&mut self, prefix: &str) {
        self.tensors.retain(|name, _| !name.starts_with(prefix));
    }

    /// Tensors left in a network belong to a variant that we would render wrongly.
    pub fn expect_all_taken(&self, prefix: &str) -> Result<()> {
        match self.list(prefix) {
            Some(list) => Err(unsupported(format!("its network has tensors of an unknown variant: {list}"))),
            None => Ok(()),
        }
    }

    pub fn unknown_layout(&self) -> Error {
        match self.list("") {
            Some(list) => unsupported(format!("its layout is unknown: it holds {list}")),
            None => Error::input("it holds no named tensors", "save the model's weights or `state_dict()`"),
        }
    }

    fn list(&self, prefix: &str) -> Option<String> {
        let mut found = self.tensors.iter().filter(|(name, _)| name.starts_with(prefix));
        let listed: Vec<_> =
            found.by_ref().take(N_LISTED).map(|(name, tensor)| format!("`{name}` {:?}", tensor.shape)).collect();
        match (listed.len(), found.count()) {
            (0, _) => None,
            (_, 0) => Some(listed.join(", ")),
            (_, more) => Some(format!("{} and {more} more", listed.join(", "))),
        }
    }
}

fn weights(name: &str, tensor: &Tensor) -> Result<Vec<f32>> {
    if !tensor.element.is_float() {
        return Err(Error::input(format!("tensor `{name}` is not f16, bf16, f32 or f64"), "save unquantised weights"));
    }
    let values = tensor.values().map_err(|error| error.at(format_args!("tensor `{name}`")))?;
    let values: Vec<_> = values.into_iter().map(|value| value as f32).collect();
    check_finite(name, &tensor.shape, &values)?;
    Ok(values)
}
