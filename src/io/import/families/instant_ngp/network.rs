//! A snapshot's encodings and networks, from the training configuration that it repeats.

use serde::Deserialize;
use serde_json::Value;

use super::{FIRST_TENSOR, section};
use crate::error::{Error, Result};
use crate::io::import::families::tiny_cuda_nn::{self, matrices, n_weights};
use crate::io::import::families::{Contents, Tensor, expect_count, rounded};
use crate::model::{Grid, GridSpec, N_HARMONICS, Network};

/// The density network gives this many values, and the colour network takes them all.
const N_DENSITY_OUTPUTS: usize = 16;

#[derive(Deserialize)]
struct GridConfig {
    n_levels: Option<u32>,
    n_features: Option<u32>,
    n_features_per_level: Option<u32>,
    log2_hashmap_size: Option<u32>,
    base_resolution: Option<u32>,
    per_level_scale: Option<f32>,
}

#[derive(Deserialize)]
struct NetworkConfig {
    otype: Option<String>,
    n_neurons: Option<usize>,
    n_hidden_layers: Option<usize>,
}

/// The parameters are the density network, the colour network, and then the table.
pub(super) fn read(contents: &Contents, parameters: &Tensor, n_params: usize, aabb_scale: u32) -> Result<Network> {
    check_variant(contents)?;
    let grid = section::<GridConfig>(contents, "encoding")?.grid(aabb_scale)?;
    let (n_encoded, n_colour_inputs) = (grid.levels.len() * grid.features as usize, N_DENSITY_OUTPUTS + N_HARMONICS);
    let density = section::<NetworkConfig>(contents, "network")?.widths(n_encoded, N_DENSITY_OUTPUTS)?;
    if density.len() < 3 {
        return Err(Error::input(
            "its `network` has no hidden layer, which raybatch does not render",
            "train it with one",
        ));
    }
    let colour = section::<NetworkConfig>(contents, "rgb_network")?.widths(n_colour_inputs, 3)?;
    let (colour_at, table_at) = (n_weights(&density), n_weights(&density) + n_weights(&colour));
    let expected = table_at + grid.n_entries() * grid.features as usize;
    expect_count(FIRST_TENSOR, parameters.n_values(), expected)?;
    expect_count("snapshot/n_params", n_params, expected)?;

    let (weights, table) = (parameters.flat(0..table_at)?.to_f32(), parameters.flat(table_at..expected)?);
    let density = matrices(&weights[..colour_at], &density, [n_encoded, N_DENSITY_OUTPUTS]);
    Ok(Network::on_grid(
        Grid { table, ..grid },
        density,
        matrices(&weights[colour_at..], &colour, [n_colour_inputs, 3]),
    ))
}

impl GridConfig {
    fn grid(&self, aabb_scale: u32) -> Result<Grid> {
        let features = self.n_features_per_level.unwrap_or(2);
        let n_levels = self.n_features.filter(|&n| n > 0).and_then(|n| n.checked_div(features));
        let n_levels = n_levels.or(self.n_levels).unwrap_or(16);
        let by_table = 1 << (self.log2_hashmap_size.unwrap_or(15) / 3).min(30);
        let base = self.base_resolution.filter(|&base| base > 0).unwrap_or(by_table) as f32;
        // Unless the user set the growth, the finest level has 2,048 cells along a side of the unit cube.
        let span = rounded(f64::ln, 2048.0 * aabb_scale as f32 / base);
        let growth = self
            .per_level_scale
            .filter(|&it| it > 0.0)
            .unwrap_or(rounded(f64::exp, span / (n_levels.max(2) - 1) as f32));
        let (scales, log2_table_size) =
            (tiny_cuda_nn::scales(n_levels as usize, base, growth), self.log2_hashmap_size.unwrap_or(19));
        tiny_cuda_nn::grid(GridSpec { scales, features, log2_table_size, primes: GridSpec::PAPER_PRIMES })
    }
}

impl NetworkConfig {
    fn widths(&self, n_inputs: usize, n_outputs: usize) -> Result<Vec<usize>> {
        let is_fused =
            |otype: &String| ["FullyFusedMLP", "MegakernelMLP"].iter().any(|it| it.eq_ignore_ascii_case(otype));
        let n_inputs = n_inputs.next_multiple_of(if self.otype.as_ref().is_some_and(is_fused) { 16 } else { 8 });
        tiny_cuda_nn::widths(n_inputs, self.n_neurons.unwrap_or(128), self.n_hidden_layers.unwrap_or(5), n_outputs)
    }
}

/// Refuses any choice in the configuration that would change the picture in a way that we do not render.
fn check_variant(contents: &Contents) -> Result<()> {
    let entry = |key: &str| contents.values.get(key).unwrap_or(&Value::Null);
    let expect = |place: &str, section: &Value, key: &str, allowed: &[&str]| {
        let found = section[key].as_str().map_or_else(|| section[key].to_string(), str::to_owned);
        if allowed.iter().any(|it| it.eq_ignore_ascii_case(&found)) {
            return Ok(());
        }
        let cause = format!("its `{place}` has the {key} `{found:.40}`, which raybatch does not render");
        Err(Error::input(cause, format!("train it with `{}`, or render it with instant-ngp", allowed[0])))
    };
    // An absent key reads as `null`, which is allowed wherever the program's default is.
    let grid: [(_, &[_]); 4] = [
        ("otype", &["HashGrid", "Grid"]),
        ("type", &["Hash", "null"]),
        ("hash", &["CoherentPrime", "null"]),
        ("interpolation", &["Linear", "null"]),
    ];
    grid.iter().try_for_each(|(key, allowed)| expect("encoding", entry("encoding"), key, allowed))?;
    for place in ["network", "rgb_network"] {
        expect(place, entry(place), "otype", &["FullyFusedMLP", "CutlassMLP", "MegakernelMLP", "MLP", "null"])?;
        expect(place, entry(place), "activation", &["ReLU", "null"])?;
        expect(place, entry(place), "output_activation", &["None", "null"])?;
    }
    expect("network", entry("network"), "n_output_dims", &["16", "null"])?;
    // In a composite, the parts after the first encode latent codes, of which there are none.
    let direction = entry("dir_encoding");
    let harmonics = direction["nested"].get(0).unwrap_or(direction);
    expect("dir_encoding", harmonics, "otype", &["SphericalHarmonics"])?;
    expect("dir_encoding", harmonics, "degree", &["4", "null"])
}
