//! Zip-NeRF: each level of sampling has a small MLP on a multisampled hash grid.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::network::{Inputs, Mlp, does_not_fit};
use super::refusals;
use super::run::{Parts, Run};
use crate::error::{Error, Result};
use crate::io::import::config::bindings::Bindings;
use crate::io::import::containers::Contents;
use crate::io::import::errors::{check_limit, unsupported};
use crate::io::import::families::Source;
use crate::model::{Encoding, Footprint, Grid, GridLevel, Hierarchy, Level, Model, Proposal, Table, Warp};

const FIRST_TENSOR: &str = "MLP_0/Dense_0/kernel";
const PRIMES: [u32; 3] = [1, 19_349_663, 83_492_791];

/// Without grids, its tensors have JaxNeRF's names. Only its gin file then tells the two apart.
pub(crate) fn recognises(source: &Source) -> bool {
    let (has, folder) = (|name| !source.contents.prefixes(name).is_empty(), source.folder());
    let has_grid = source.contents.names().any(|name| name.starts_with("grid_0/") || name.contains("/grid_0/"));
    has(FIRST_TENSOR)
        && (has_grid || (has("MLP_1/Dense_0/kernel") && folder.is_some_and(|it| it.join("config.gin").is_file())))
}

/// One `HashEncoding` of the program.
struct ForeignGrid {
    grid: Arc<Grid>,
    half_side: f32,
    /// The program multiplies its features by this.
    gain: f32,
    /// It multiplies each level's scale feature by that level's number here too. They are `None` without `append_scale`.
    magnitudes: Option<Vec<f32>>,
}

pub(crate) fn read(source: &mut Source) -> Result<Model> {
    let (prefix, run) = (source.contents.only_prefix(FIRST_TENSOR)?, Run::read(source, "Zip-NeRF")?);
    let (model, tensors) = (&run.model, &mut source.contents);
    model.require("ray_shape", "cone")?;
    let rounds = model.literal("sampling_strategy", "a list of (MLP, grid, samples), each with a grid", |value| {
        serde_json::from_value::<Vec<(usize, usize, u32)>>(value).ok().filter(|rounds| !rounds.is_empty())
    })?;
    let rounds = rounds.ok_or_else(|| unsupported("it is of Zip-NeRF's program but has no grid"))?;
    check_limit(rounds.len(), Hierarchy::MAX_LEVELS as usize, "levels")?;

    let (mut mlps, mut grids) = (BTreeMap::new(), BTreeMap::new());
    for &(mlp, grid, _) in &rounds {
        if let std::collections::btree_map::Entry::Vacant(slot) = mlps.entry(mlp) {
            let settings = settings_at(&run, "MLP", "mlp_params_per_level", mlp)?;
            slot.insert(Mlp::take(tensors, &prefix, &format!("MLP_{mlp}"), settings)?);
        }
        if let std::collections::btree_map::Entry::Vacant(slot) = grids.entry(grid) {
            let settings = settings_at(&run, "HashEncoding", "grid_params_per_level", grid)?;
            slot.insert(ForeignGrid::take(tensors, &format!("{prefix}grid_{grid}"), &settings)?);
        }
    }
    tensors.discard(&format!("{prefix}Embed_0/"));
    tensors.expect_all_taken(if prefix.is_empty() { "grid_" } else { &prefix })?;

    let (last, half_side) = (&mlps[&rounds[rounds.len() - 1].0], grids[&rounds[rounds.len() - 1].1].half_side);
    if grids.values().any(|grid| grid.half_side != half_side) {
        return Err(unsupported("its grids differ in their `bbox_scaling`"));
    }
    let n_glo_features = model.count("num_glo_features")?.unwrap_or(0) as usize;
    let (mut networks, mut levels) = (Vec::new(), Vec::new());
    for same in rounds.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (mlp, grid) = (&mlps[&same[0].0], &grids[&same[0].1]);
        mlp.expect_same(last, "unscented_scale_mult", sigma_scale)?;
        levels.extend(same.iter().map(|&(.., n_samples)| Level { network: networks.len(), n_samples }));
        let n_glo_features = (levels.len() == rounds.len()).then_some(n_glo_features);
        networks.push(mlp.network(grid.inputs(sigma_scale(mlp)? > 0.0), last, n_glo_features)?);
    }
    let cube = Warp::Box { centre: [0.0; 3], half_sides: [half_side; 3] };
    let parts = Parts {
        family: "zip-nerf",
        networks,
        levels,
        warp: if last.contracts()? { Warp::Spherical { half_side: Some(half_side) } } else { cube },
        activations: last.activations()?,
        footprint: Footprint::Hexagon { sigma_scale: sigma_scale(last)? },
        proposal: Proposal {
            dilation_bias: 0.0,
            dilation_multiplier: 0.0,
            min_weight: f32::MIN_POSITIVE,
            anneal: 1.0,
            is_last_opaque: false,
            normalises_median: true,
        },
        has_one_camera: false,
    };
    run.model(source, parts)
}

/// A configurable's bindings, overridden by entry `index` of one of the model's lists.
fn settings_at(run: &Run, configurable: &str, list: &str, index: usize) -> Result<Bindings> {
    let parse = |value| serde_json::from_value::<Vec<Map<String, Value>>>(value).ok()?.into_iter().nth(index);
    let own =
        run.model.literal(list, &format!("a list of at least {} dictionaries", index.saturating_add(1)), parse)?;
    // The program's default list is for one proposal MLP, without colour, and one other.
    let default = || Map::from_iter((configurable == "MLP").then(|| ("disable_rgb".into(), (index == 0).into())));
    Ok(run.gin.part(configurable).overridden(own.unwrap_or_else(default), &run.model, list))
}

fn sigma_scale(Mlp { settings, name, .. }: &Mlp) -> Result<f32> {
    if settings.choice("unscented_mip_basis", &[("hexify", ())])?.is_none() {
        let cause = format!("`{name}` is not multisampled: its `unscented_mip_basis` is not 'hexify'");
        return Err(Error::input(cause, "check that the config.gin is this run's, or use the program's own eval.py"));
    }
    Ok(settings.number("unscented_scale_mult")?.unwrap_or(0.0))
}

impl ForeignGrid {
    fn take(tensors: &mut Contents, name: &str, settings: &Bindings) -> Result<Self> {
        refusals::check(settings, refusals::GRID)?;
        settings.require("feature_aggregator", "concatenate")?;
        let count = |key, default| settings.count(key).map(|count| count.unwrap_or(default));
        let (table_size, features, sides) =
            (count("hash_map_size", 1 << 19)?, count("num_features", 2)?, sides(settings)?);
        let level = |&side: &u32| match side.checked_pow(3).filter(|&n_entries| n_entries <= table_size) {
            Some(n_entries) => GridLevel { scale: side as f32, side: Some(side), n_entries },
            None => GridLevel { scale: side as f32, side: None, n_entries: table_size },
        };
        let log2_table_size = table_size.checked_next_power_of_two().map_or(32, u32::ilog2);
        let (levels, table) = (sides.iter().map(level).collect(), Table::default());
        let grid =
            Grid { features, log2_table_size, primes: PRIMES, shift: -0.5, levels, is_multisampled: true, table };
        grid.validate()?;

        // Every shape is checked first, so that the table is no larger than the tensors that the file really has.
        let n_digits = sides[sides.len() - 1].to_string().len();
        let find = |level: &GridLevel| {
            let (kind, shape) = level.side.map_or(("hash", vec![table_size]), |side| ("grid", vec![side; 3]));
            let name = format!("{name}/{kind}_{:0n_digits$}", level.scale as u32);
            let shape = Vec::from_iter(shape.into_iter().chain([features]).map(|length| length as usize));
            match tensors.shape(&name) {
                own if own == shape => Ok(name),
                [] => Err(does_not_fit(format!("the settings give a tensor `{name}` {shape:?}, which is missing"))),
                own => Err(does_not_fit(format!("`{name}` is {own:?} in shape, and the settings give {shape:?}"))),
            }
        };
        let names = grid.levels.iter().map(find).collect::<Result<Vec<_>>>()?;
        let gain = settings.number("precondition_scaling")?.unwrap_or(10.0);
        let least = f64::from(settings.number("hash_init_range")?.unwrap_or(1e-4) / gain);
        let (mut table, mut magnitudes) = (Vec::new(), Vec::new());
        for (name, level) in names.iter().zip(&grid.levels) {
            let values = tensors.take_table(name)?;
            let mean_square = values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>() / values.len() as f64;
            magnitudes.push((least * least + mean_square).sqrt() as f32);
            table.reserve_exact(values.len());
            match level.side {
                Some(side) => table.extend(with_x_fastest(&values, side as usize)),
                None => table.extend(values),
            }
        }
        Ok(Self {
            grid: Arc::new(Grid { table: Table::F32(table), ..grid }),
            half_side: settings.number("bbox_scaling")?.unwrap_or(2.0),
            gain,
            magnitudes: (settings.flag("append_scale")? != Some(false)).then_some(magnitudes),
        })
    }

    /// The program puts each level's scale feature right after that level's other features. Points have none.
    fn inputs(&self, has_extent: bool) -> Inputs {
        let (n_levels, features) = (self.grid.levels.len(), self.grid.features as usize);
        let magnitudes = self.magnitudes.as_ref().filter(|_| has_extent);
        let per_level = features + usize::from(magnitudes.is_some());
        let blended = (0..n_levels * features).map(|at| Some((at / features * per_level + at % features, self.gain)));
        let scales = (0..n_levels).map(|level| Some((level * per_level + features, self.gain * magnitudes?[level])));
        Inputs { encoding: Encoding::Grid(self.grid.clone()), places: blended.chain(scales).collect() }
    }
}

/// The number of cells along each level, which grows by equal ratios.
fn sides(settings: &Bindings) -> Result<Vec<u32>> {
    let least = f64::from(settings.count("min_grid_size")?.unwrap_or(16).max(1));
    let n_octaves = (f64::from(settings.count("max_grid_size")?.unwrap_or(2048)) / least).log2().max(0.0);
    let n_ratios = (f64::from(settings.number("scale_supersample")?.unwrap_or(2.0)) * n_octaves).round() as u32;
    check_limit(n_ratios as usize, Grid::MAX_LEVELS - 1, "levels after a grid's first")?;
    let side = |level: u32| least * (n_octaves * f64::from(level) / f64::from(n_ratios.max(1))).exp2();
    Ok((0..=n_ratios).map(|level| side(level).round_ties_even() as u32).collect())
}

/// The program's dense level is `[x, y, z, features]`, and ours is `[z, y, x, features]`.
fn with_x_fastest(values: &[f32], side: usize) -> impl Iterator<Item = f32> {
    let features = values.len() / side.pow(3);
    let theirs = move |ours: usize| (ours % side * side + ours / side % side) * side + ours / (side * side);
    (0..side.pow(3)).flat_map(move |ours| values[theirs(ours) * features..][..features].iter().copied())
}
