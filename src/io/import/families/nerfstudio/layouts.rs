//! Takes nerfacto's grids and perceptrons from the tensors in which each version and implementation stores them.
//! The tensors' names decide, because nerfstudio falls back to torch without changing its `implementation` setting.

use super::grids::GridSizes;
use crate::error::Result;
use crate::io::import::families::{Contents, ForeignLayer, expect_count, tiny_cuda_nn};
use crate::model::Grid;

#[derive(Clone, Copy)]
pub(super) struct MlpSizes {
    pub n_inputs: usize,
    pub n_neurons: usize,
    pub n_hidden: usize,
    pub n_outputs: usize,
}

impl MlpSizes {
    fn stored_widths(self) -> Result<Vec<usize>> {
        tiny_cuda_nn::widths(self.n_inputs.next_multiple_of(16), self.n_neurons, self.n_hidden, self.n_outputs)
    }

    /// tiny-cuda-nn has no biases, but the inputs that it pads with `padding` act as one.
    fn layers(self, name: &str, values: &[f32], padding: f32) -> Result<Vec<ForeignLayer>> {
        let widths = self.stored_widths()?;
        let matrices = tiny_cuda_nn::matrices(values, &widths, [widths[0], self.n_outputs]);
        let layer = |([_, width], weights): ([usize; 2], _)| ForeignLayer {
            name: name.into(),
            weights,
            bias: vec![0.0; width],
        };
        let mut layers: Vec<_> = matrices.into_iter().map(layer).collect();
        fold_last_inputs(&mut layers[0], &vec![padding; widths[0] - self.n_inputs]);
        Ok(layers)
    }
}

/// Moves a layer's last inputs, which always have these values, into its bias.
pub(super) fn fold_last_inputs(layer: &mut ForeignLayer, values: &[f32]) {
    let width = layer.n_outputs();
    let rows = layer.weights.split_off(layer.weights.len() - values.len() * width);
    for (output, bias) in layer.bias.iter_mut().enumerate() {
        let terms = rows.chunks(width).zip(values).map(|(row, &value)| f64::from(row[output]) * f64::from(value));
        *bias = (f64::from(*bias) + terms.sum::<f64>()) as f32;
    }
}

/// Takes a grid and the perceptron that reads it.
pub(super) fn grid_and_mlp(
    tensors: &mut Contents,
    module: &str,
    grid_sizes: GridSizes,
    sizes: MlpSizes,
) -> Result<(Grid, Vec<ForeignLayer>)> {
    if let Some(name) = first_present(tensors, module, &["model.params", "params"]) {
        let (mut grid, tensor) = (grid_sizes.tiny_cuda_nn()?, tensors.take(&name)?);
        let n_weights = tiny_cuda_nn::n_weights(&sizes.stored_widths()?);
        let end = n_weights + grid.n_entries() * grid_sizes.features;
        expect_count(&name, tensor.n_values(), end)?;
        grid.table = tensor.flat(n_weights..end)?;
        return Ok((grid, sizes.layers(&name, &tensor.flat(0..n_weights)?.to_f32(), 0.0)?));
    }
    let is_wrapped = tensors.contains(&format!("{module}model.0.hash_table"));
    let module = format!("{module}{}", if is_wrapped { "model." } else { "" });
    Ok((grid(tensors, &format!("{module}0."), grid_sizes)?, mlp(tensors, &format!("{module}1."), sizes)?))
}

pub(super) fn grid(tensors: &mut Contents, module: &str, sizes: GridSizes) -> Result<Grid> {
    let (name, mut grid) = match flat_name(tensors, module) {
        Some(name) => (name, sizes.tiny_cuda_nn()?),
        None => (format!("{module}hash_table"), sizes.torch()?),
    };
    let (tensor, count) = (tensors.take(&name)?, grid.n_entries() * sizes.features);
    expect_count(&name, tensor.n_values(), count)?;
    grid.table = tensor.flat(0..count)?;
    Ok(grid)
}

/// Takes a perceptron that has no grid joined to it. The layers that it returns have exactly these sizes.
pub(super) fn mlp(tensors: &mut Contents, module: &str, sizes: MlpSizes) -> Result<Vec<ForeignLayer>> {
    if let Some(name) = flat_name(tensors, module) {
        let (tensor, count) = (tensors.take(&name)?, tiny_cuda_nn::n_weights(&sizes.stored_widths()?));
        expect_count(&name, tensor.n_values(), count)?;
        return sizes.layers(&name, &tensor.flat(0..count)?.to_f32(), 1.0);
    }
    let widths = [vec![sizes.n_inputs], vec![sizes.n_neurons; sizes.n_hidden], vec![sizes.n_outputs]].concat();
    let layer =
        |(index, pair): (usize, &[usize])| linear(tensors, &format!("{module}layers.{index}"), [pair[0], pair[1]]);
    widths.windows(2).enumerate().map(layer).collect()
}

pub(super) fn linear(tensors: &mut Contents, name: &str, [n_inputs, n_outputs]: [usize; 2]) -> Result<ForeignLayer> {
    let layer = tensors.linear(name)?;
    expect_count(&layer.name, layer.weights.len(), n_inputs * n_outputs)?;
    expect_count(&format!("{name}.bias"), layer.n_outputs(), n_outputs).map(|()| layer)
}

/// The name of a module's one tensor, if the module is tiny-cuda-nn's.
pub(super) fn flat_name(tensors: &Contents, module: &str) -> Option<String> {
    first_present(tensors, module, &["tcnn_encoding.params", "params"])
}

fn first_present(tensors: &Contents, module: &str, names: &[&str]) -> Option<String> {
    names.iter().map(|name| format!("{module}{name}")).find(|name| tensors.contains(name))
}
