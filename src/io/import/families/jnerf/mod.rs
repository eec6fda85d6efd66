//! Jittor/JNeRF's Instant-NGP: `params.pkl`, with its settings in a Python config that the user copies beside it.

mod config;
mod grid;

use std::sync::Arc;

use self::config::Config;
use super::{Contents, Source, tiny_cuda_nn, unsupported};
use crate::caveat;
use crate::error::{Error, Result};
use crate::model::{Crop, DatasetRules, Downscale, Matrix, Model, Network, Sampler, Stepping, Steps};

pub(super) const TABLE: &str = "pos_encoder.m_grid";
pub(super) const BITFIELD: &str = "density_grid_bitfield";

pub(super) fn read(source: &mut Source) -> Result<Model> {
    let file = source.files.first().cloned();
    let guess = |cause: String, remedy: &str| {
        caveat::raise(&file.iter().fold(Error::input(cause, remedy), |error, file| error.in_file(file)));
    };
    let (config, files) = source.folder().map(Config::find).transpose()?.flatten().unzip();
    source.files.extend(files.into_iter().flatten());
    let tensors = &mut source.contents;
    // The sampler holds the model again, under a longer prefix.
    let prefix = tensors.prefixes(TABLE).into_iter().min_by_key(String::len);
    let prefix =
        prefix.ok_or_else(|| unsupported("it is a JNeRF model without a hash grid, which raybatch does not render"))?;
    let (occupancy, name) = (occupancy(tensors)?, format!("{prefix}{TABLE}"));
    let table = tensors.take(&name)?;
    let is_fused = tensors.contains(&format!("{prefix}density_mlp.con_weights"));
    let density = matrices(tensors, &format!("{prefix}density_mlp"), &[32, 64, 16], is_fused)?;
    let colour = matrices(tensors, &format!("{prefix}rgb_mlp"), &[32, 64, 64, 3], is_fused)?;
    tensors.discard("sampler.");
    tensors.expect_all_taken(&prefix)?;

    let aabb_scale = match config.as_ref().and_then(|config| config.aabb_scale) {
        Some(stated) => stated,
        None => {
            let (side, is_certain) = grid::infer_aabb_scale(&name, table.n_values(), &occupancy)?;
            if !is_certain {
                let cause =
                    format!("its table does not tell its aabb_scale, so {side} is taken from its occupied cells");
                guess(cause, "if that is wrong, state it under `dataset.train` in its config");
            }
            side
        }
    };
    let config = config.unwrap_or_else(|| {
        let is_fox = aabb_scale > 1.0 && (is_fused || table.element.size() == 2);
        let (file, steps) = if is_fox { ("ngp_fox.py", "growing") } else { ("ngp_base.py", "constant") };
        let cause = format!(
            "no config lies beside it, so the settings of JNeRF's {file} are taken, with {steps} steps and aabb_scale \
             {aabb_scale}"
        );
        guess(cause, "if it was trained with others, copy its .py config into its folder");
        if is_fox { Config::FOX } else { Config::BASE }
    });
    let mut grid = grid::fitting(&name, table.n_values(), aabb_scale, config.primes)?;
    grid.table = table.flat(0..table.n_values()).map_err(|error| error.at(format_args!("tensor `{name}`")))?;

    let sampler = Sampler::Steps { steps: steps(&config, aabb_scale as f32, &occupancy), occupancy };
    let (network, poses) = (Network::on_grid(grid, density, colour), config.poses);
    let mut model = Model::instant_ngp(network, (poses.scale, poses.offset), aabb_scale as f32, sampler);
    (model.family, model.background.colour) = ("jnerf".into(), config.background);
    (model.rays.near, model.rays.follows_lens, model.rays.flips_axes) = (config.near, false, poses.flips_axes);
    model.loader.llff_hold = poses.llff.map(|llff| llff.hold);
    model.dataset = poses.llff.map(|llff| DatasetRules {
        cameras: Some("poses_bounds.npy".into()),
        downscale: Downscale::By(llff.factor),
        recentres_llff: true,
        ..DatasetRules::default()
    });
    Ok(model)
}

fn steps(config: &Config, aabb_scale: f32, occupancy: &[u32]) -> Steps {
    let n_cascades = (occupancy.len() / Steps::WORDS_PER_CASCADE) as u32;
    let (min_step, max_step) = match config.cone_angle {
        None => (Steps::PAPER_STEP / 2.0, Steps::PAPER_STEP / 2.0),
        Some(_) => (Steps::PAPER_STEP, Steps::PAPER_STEP * (4 << n_cascades) as f32),
    };
    Steps {
        n_cascades,
        crop: Crop::cube(aabb_scale),
        stepping: Stepping::Summed,
        min_step,
        max_step,
        growth: config.cone_angle.unwrap_or(0.0),
        max_samples: Some(1024),
        min_transmittance: 0.0,
    }
}

fn occupancy(tensors: &mut Contents) -> Result<Arc<[u32]>> {
    const BYTES_PER_CASCADE: usize = 4 * Steps::WORDS_PER_CASCADE;
    let name = tensors.prefixes(BITFIELD).into_iter().next().unwrap_or("sampler.".into()) + BITFIELD;
    let bitfield = tensors.take(&name)?;
    let n_cascades = (bitfield.n_values() / BYTES_PER_CASCADE).clamp(5, 8);
    tiny_cuda_nn::expect_count(&name, bitfield.n_values(), n_cascades * BYTES_PER_CASCADE)?;
    // Tensors from memory are all floats, so the bytes are read by value.
    let bytes = bitfield.values().map_err(|error| error.at(format_args!("tensor `{name}`")))?;
    if bytes.iter().any(|&byte| f64::from(byte as u8) != byte) {
        return Err(unsupported(format!("`{name}` holds values that are not bytes")));
    }
    Ok(bytes.as_chunks().0.iter().map(|word: &[f64; 4]| u32::from_le_bytes(word.map(|byte| byte as u8))).collect())
}

/// A fused network is one flat tensor whose output is padded. Any other is a `Sequential` of layers without biases.
fn matrices(tensors: &mut Contents, name: &str, widths: &[usize], is_fused: bool) -> Result<Vec<Matrix>> {
    let (mut stored, mut values) = (widths.to_vec(), Vec::new());
    if is_fused {
        stored[widths.len() - 1] = 16;
        let name = format!("{name}.con_weights");
        values = tensors.take_floats(&name)?.1;
        tiny_cuda_nn::expect_count(&name, values.len(), tiny_cuda_nn::n_weights(&stored))?;
    } else {
        for (index, pair) in widths.windows(2).enumerate() {
            let (name, expected) = (format!("{name}.{}.weight", 2 * index), [pair[1], pair[0]]);
            let (shape, weights) = tensors.take_floats(&name)?;
            if shape != expected {
                return Err(unsupported(format!("`{name}` is {shape:?}, where JNeRF's network has {expected:?}")));
            }
            values.extend(weights);
        }
    }
    Ok(tiny_cuda_nn::matrices(&values, &stored, [widths[0], widths[widths.len() - 1]]))
}
