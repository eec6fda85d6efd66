//! A checkpoint's tensors and plain values, each named by the keys that lead to it. A recogniser takes the tensors out.

use std::collections::BTreeMap;

use super::Tensor;
use crate::error::{Error, Result};
use crate::io::import::errors::{check_limit, unsupported};
use crate::model::{Table, check_finite};

const MAX_TENSORS: usize = 4096;
/// An error lists this many tensors.
const N_LISTED: usize = 12;

#[derive(Default)]
pub(crate) struct Contents {
    tensors: BTreeMap<String, Tensor>,
    /// The numbers, texts, switches and lists that are stored beside the tensors.
    pub values: BTreeMap<String, serde_json::Value>,
}

impl Contents {
    pub fn insert(&mut self, name: String, tensor: Tensor) -> Result<()> {
        check_limit(self.tensors.len() + 1, MAX_TENSORS, "tensors")?;
        self.tensors.insert(name, tensor);
        Ok(())
    }

    /// Like [`insert`](Self::insert), but an array without axes becomes a plain value, such as the step.
    pub fn insert_array(&mut self, name: String, tensor: Tensor) -> Result<()> {
        if !tensor.shape.is_empty() {
            return self.insert(name, tensor);
        }
        self.values.insert(name, tensor.values().ok().map(|values| values[0]).into());
        Ok(())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.tensors.keys()
    }

    /// A tensor that is missing has no axes.
    pub fn shape(&self, name: &str) -> &[usize] {
        self.tensors.get(name).map_or(&[], |tensor| &tensor.shape)
    }

    /// Finds what precedes `name` wherever it occurs: wrappers such as `state_dict.module.`.
    pub fn prefixes(&self, name: &str) -> Vec<String> {
        let prefixes = self.tensors.keys().filter_map(|key| key.strip_suffix(name));
        prefixes.filter(|prefix| prefix.is_empty() || prefix.ends_with(['.', '/'])).map(str::to_owned).collect()
    }

    /// The prefix of a tensor that must occur once.
    pub fn only_prefix(&self, name: &str) -> Result<String> {
        let mut prefixes = self.prefixes(name);
        // Optax keeps its moments in trees of the same shape as the parameters.
        prefixes.retain(|prefix| !prefix.contains("opt_state"));
        prefixes.pop().filter(|_| prefixes.is_empty()).ok_or_else(|| self.unknown_layout())
    }

    pub fn take(&mut self, name: &str) -> Result<Tensor> {
        self.tensors.remove(name).ok_or_else(|| unsupported(format!("tensor `{name}` is missing")))
    }

    /// Takes a tensor of finite floats, and returns its shape and its values in C order.
    pub fn take_floats(&mut self, name: &str) -> Result<(Vec<usize>, Vec<f32>)> {
        let tensor = self.take(name)?;
        if !tensor.element.is_float() {
            let cause = format!("tensor `{name}` is not f16, bf16, f32 or f64");
            return Err(Error::input(cause, "save unquantised weights"));
        }
        let values = tensor.values().map_err(|error| error.at(format_args!("tensor `{name}`")))?;
        let values: Vec<_> = values.into_iter().map(|value| value as f32).collect();
        check_finite(name, &tensor.shape, &values).map(|()| (tensor.shape, values))
    }

    /// The same for a tensor of any size, whose shape the caller has checked.
    pub fn take_table(&mut self, name: &str) -> Result<Vec<f32>> {
        let tensor = self.take(name)?;
        let values =
            match tensor.flat(0..tensor.n_values()).map_err(|error| error.at(format_args!("tensor `{name}`")))? {
                Table::F32(values) => values,
                halves => halves.to_f32(),
            };
        check_finite(name, &tensor.shape, &values).map(|()| values)
    }

    /// The training step, if the file holds it.
    pub fn step(&self) -> Option<u64> {
        let is_step = |name: &str| matches!(name, "global_step" | "iter") || name.rsplit('/').next() == Some("step");
        self.values.iter().find(|(name, _)| is_step(name))?.1.as_f64().map(|step| step as u64)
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
