//! Reads version 1 of the model file, which names one of three families in place of describing parts.

use safetensors::Dtype;
use serde::Deserialize;

use crate::error::Result;
use crate::io::tensor_file::{TensorFile, damaged};
use crate::model::{Cascades, Encoding, Frequencies, Grid, GridSpec, Model, Network, Provenance, Settings};

#[derive(Deserialize)]
struct HeaderV1 {
    settings: Settings,
    field: FieldV1,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
enum FieldV1 {
    Mlp { method: String, coarse: Box<NetworkV1>, fine: Option<Box<NetworkV1>> },
    HashGrid { grid: GridSpec, cascades: Cascades, density_layers: u8, colour_layers: u8, training: Provenance },
}

/// Each triple counts a layer's inputs: hidden units, position features and direction features.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NetworkV1 {
    position: Frequencies,
    direction: Option<Frequencies>,
    trunk: Vec<[usize; 3]>,
    density: [usize; 3],
    bottleneck: Option<[usize; 3]>,
    view: Vec<[usize; 3]>,
    rgb: [usize; 3],
}

pub(super) fn read(file: &TensorFile<'_>) -> Result<Model> {
    let HeaderV1 { settings: stated, field } = file.header()?;
    match field {
        FieldV1::Mlp { method, coarse, fine } => {
            let networks = ["coarse", "fine"].into_iter().zip([coarse].into_iter().chain(fine));
            let networks: Vec<_> = networks.map(|(level, it)| it.fill(level, file)).collect::<Result<_>>()?;
            let mut presets = [Model::nerf, Model::mip_nerf].into_iter().map(|preset| preset(networks.clone()));
            let model =
                presets.find(|it| it.family == method).ok_or_else(|| damaged(format!("its method is `{method}`")))?;
            Ok(Model { stated, ..model })
        }
        FieldV1::HashGrid { grid, cascades, density_layers, colour_layers, training } => {
            let matrices = |network: &str, count: u8| -> Result<Vec<_>> {
                (0..count.max(1))
                    .map(|index| file.get(&format!("{network}.{index}.weight"), Dtype::F32, [None; 2]))
                    .collect()
            };
            let grid = Grid { table: file.table("table", grid.features)?, ..grid.lay_out() };
            let network =
                Network::on_grid(grid, matrices("density", density_layers)?, matrices("colour", colour_layers)?);
            let (_, occupancy) = file.get::<u32, 1>("occupancy", Dtype::U32, [None])?;
            Ok(Model { stated, provenance: Some(training), ..Model::hash_grid(network, cascades, occupancy.into()) })
        }
    }
}

impl NetworkV1 {
    fn fill(self, level: &str, file: &TensorFile<'_>) -> Result<Network> {
        let layer = |name: &str, inputs| file.layer(&format!("{level}.{name}"), inputs);
        let stack = |name: &str, inputs: &[[usize; 3]]| -> Result<Vec<_>> {
            inputs.iter().enumerate().map(|(index, &inputs)| layer(&format!("{name}.{index}"), inputs)).collect()
        };
        Ok(Network {
            position: Encoding::Frequency(self.position),
            direction: self.direction.map(Encoding::Frequency),
            trunk: stack("trunk", &self.trunk)?,
            density: layer("density", self.density)?,
            bottleneck: self.bottleneck.map(|inputs| layer("bottleneck", inputs)).transpose()?,
            colour: [stack("view", &self.view)?, vec![layer("rgb", self.rgb)?]].concat(),
        })
    }
}
