//! A hash grid in our model file.

use half::f16;
use half::slice::HalfFloatSliceExt;
use half::vec::HalfFloatVecExt;
use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::io::tensor_file::{NamedTensor, TensorFile};
use crate::model::{Cascades, HashGrid, HashModel, Provenance, Settings};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Description {
    grid: HashGrid,
    cascades: Cascades,
    density_layers: u8,
    colour_layers: u8,
    training: Provenance,
}

pub(super) fn describe(model: &HashModel) -> (Description, Vec<NamedTensor<'_>>) {
    let table = NamedTensor {
        name: "table".into(),
        dtype: Dtype::F16,
        shape: vec![model.grid.n_entries(), model.grid.features as usize],
        bytes: bytemuck::cast_slice(&Vec::<f16>::from_f32_slice(&model.table)).to_vec().into(),
    };
    let mut tensors =
        vec![table, NamedTensor::new("occupancy", Dtype::U32, &[model.occupancy.len()], &model.occupancy)];
    for (name, layer) in model.named_layers() {
        tensors.push(NamedTensor::new(name, Dtype::F32, &[layer.n_inputs(), layer.n_outputs()], &layer.weights));
    }
    let description = Description {
        grid: model.grid.clone(),
        cascades: model.cascades,
        density_layers: model.density.len() as u8,
        colour_layers: model.colour.len() as u8,
        training: model.provenance.clone(),
    };
    (description, tensors)
}

impl Description {
    /// The model, which is yet to be validated, and how many tensors it took.
    pub fn fill(self, file: &TensorFile<'_>, settings: Settings) -> Result<(HashModel, usize)> {
        let Self { grid, cascades, density_layers, colour_layers, training: provenance } = self;
        let names = [("density", density_layers), ("colour", colour_layers)]
            .into_iter()
            .flat_map(|(network, count)| (0..count).map(move |index| format!("{network}.{index}.weight")));
        let matrices = names.map(|name| file.get(&name, Dtype::F32, [None; 2])).collect::<Result<Vec<_>>>()?;
        let n_tensors = matrices.len() + 2;
        let [density, colour] = HashModel::networks(matrices, density_layers.into());
        let table = file.get::<f16, 2>("table", Dtype::F16, [None, Some(grid.features as usize)])?.1.to_f32_vec();
        let (_, occupancy) = file.get("occupancy", Dtype::U32, [None])?;
        Ok((HashModel { grid, table, density, colour, cascades, occupancy, settings, provenance }, n_tensors))
    }
}
