//! nerfacto: small hash grids propose the samples at which a large one is evaluated.

use super::grids::GridSizes;
use super::layouts::{self, MlpSizes};
use super::section::Section;
use super::{harmonics, parts};
use crate::error::{Error, Result};
use crate::io::import::families::{Contents, ForeignLayer, expect_count, unsupported};
use crate::model::{
    Activation, Activations, Dense, Encoding, Grid, Hierarchy, MAX_DEPTH, MAX_WIDTH, Model, N_HARMONICS, Network,
    Spacing, Warp,
};

/// The colour layers read this many of the density network's outputs, which follow the density itself.
const N_GEOMETRY: usize = 15;
/// These modules are empty, are other names for modules that are read, or serve only a loss.
const UNUSED: [&str; 6] = [
    "direction_encoding.",
    "position_encoding.",
    "mlp_base_grid.",
    "mlp_base_mlp.",
    "mlp_pred_normals.",
    "field_head_pred_normals.",
];
const PROPOSAL_KEYS: &str =
    "hidden_dim num_layers use_linear num_levels base_res max_res log2_hashmap_size features_per_level";

/// Also returns the number of training views, if the tensors show it.
pub(super) fn read(tensors: &mut Contents, prefix: &str, settings: &Section<'_>) -> Result<(Model, Option<usize>)> {
    let n_rounds = settings.count("num_proposal_iterations", Some(2), 1..=Hierarchy::MAX_LEVELS as usize - 1)?;
    let n_proposals = if settings.flag("use_same_proposal_network", false)? { 1 } else { n_rounds };
    let (arguments, counts) = (settings.part("proposal_net_args_list"), settings.part("num_proposal_samples_per_ray"));
    let last = arguments.n_items().checked_sub(1).ok_or_else(|| settings.refuse("proposal_net_args_list", "a list"))?;
    let (mut networks, mut levels) = (Vec::new(), Vec::new());
    for index in 0..n_proposals {
        let arguments = arguments.part(&index.min(last).to_string());
        networks.push(proposal(tensors, &format!("{prefix}proposal_networks.{index}."), &arguments)?);
    }
    for round in 0..n_rounds {
        levels.push(parts::level(round.min(n_proposals - 1), &counts, &round.to_string())?);
    }
    levels.push(parts::level(n_proposals, settings, "num_nerf_samples_per_ray")?);

    let module = format!("{prefix}field.");
    let warp = warp(tensors, &module, settings)?;
    let (appearance, n_train_views) = appearance(tensors, &module, settings)?;
    networks.push(field(tensors, &module, settings, &appearance)?);
    let is_uniform = settings.choice("proposal_initial_sampler", &["piecewise", "uniform"])? == "uniform";
    let hierarchy = parts::midpoints(if is_uniform { Spacing::Linear } else { Spacing::Piecewise }, levels);
    let density_bias = settings.positive("average_init_density", Some(1.0))?.ln() as f32;
    let activations = Activations { density: Activation::Exp, density_bias, rgb_padding: 0.0, max_exponent: None };
    let model = parts::model("nerfacto", networks, hierarchy, settings.positive("far_plane", Some(1000.0))?);
    Ok((Model { warp, activations, ..model }, n_train_views))
}

fn warp(tensors: &mut Contents, module: &str, settings: &Section<'_>) -> Result<Warp> {
    let name = format!("{module}aabb");
    let (_, corners) = tensors.take_floats(&name)?;
    expect_count(&name, corners.len(), 6)?;
    let centre = [0, 1, 2].map(|axis| 0.5 * (corners[axis + 3] + corners[axis]));
    let half_sides = [0, 1, 2].map(|axis| 0.5 * (corners[axis + 3] - corners[axis]));
    Ok(if settings.flag("disable_scene_contraction", false)? {
        Warp::Box { centre, half_sides }
    } else {
        Warp::Contract
    })
}

/// Returns the appearance that is used at evaluation, and the number of views that have their own.
fn appearance(tensors: &mut Contents, module: &str, settings: &Section<'_>) -> Result<(Vec<f32>, Option<usize>)> {
    let width = settings.count("appearance_embed_dim", Some(32), 0..=MAX_WIDTH)?;
    let name = format!("{module}embedding_appearance.embedding.weight");
    if width == 0 || !settings.flag("use_appearance_embedding", true)? {
        return Ok((Vec::new(), None));
    }
    let (shape, values) = tensors.take_floats(&name)?;
    let n_views = shape.first().copied().unwrap_or(0).max(1);
    expect_count(&name, values.len(), n_views.saturating_mul(width))?;
    let sum = |feature| values.iter().skip(feature).step_by(width).map(|&value| f64::from(value)).sum::<f64>();
    let is_mean = settings.flag("use_average_appearance_embedding", true)?;
    let feature = |feature| if is_mean { (sum(feature) / n_views as f64) as f32 } else { 0.0 };
    Ok(((0..width).map(feature).collect(), Some(n_views)))
}

fn proposal(tensors: &mut Contents, module: &str, arguments: &Section<'_>) -> Result<Network> {
    let mut keys = arguments.value.as_object().into_iter().flat_map(|map| map.keys());
    if let Some(key) = keys.find(|key| PROPOSAL_KEYS.split(' ').all(|known| known != *key)) {
        return Err(arguments.refuse(key, "absent"));
    }
    let grid_sizes = grid_sizes(tensors, module, arguments, GridSizes::PROPOSAL)?;
    let n_inputs = grid_sizes.n_levels * grid_sizes.features;
    let (grid, layers) = if arguments.flag("use_linear", false)? {
        let grid = layouts::grid(tensors, &format!("{module}encoding."), grid_sizes)?;
        (grid, vec![layouts::linear(tensors, &format!("{module}linear"), [n_inputs, 1])?])
    } else {
        let n_neurons = arguments.count("hidden_dim", Some(64), 1..=MAX_WIDTH)?;
        let n_hidden = arguments.count("num_layers", Some(2), 1..=MAX_DEPTH)? - 1;
        let sizes = MlpSizes { n_inputs, n_neurons, n_hidden, n_outputs: 1 };
        layouts::grid_and_mlp(tensors, &format!("{module}mlp_base."), grid_sizes, sizes)?
    };
    ["aabb", "encoding."].iter().for_each(|name| tensors.discard(&format!("{module}{name}")));
    density_network(grid, layers)
}

fn field(tensors: &mut Contents, module: &str, settings: &Section<'_>, appearance: &[f32]) -> Result<Network> {
    UNUSED.iter().for_each(|name| tensors.discard(&format!("{module}{name}")));
    let grid_sizes = grid_sizes(tensors, module, settings, GridSizes::FIELD)?;
    let (n_inputs, n_neurons) =
        (grid_sizes.n_levels * grid_sizes.features, settings.count("hidden_dim", Some(64), 1..=MAX_WIDTH)?);
    let sizes = MlpSizes { n_inputs, n_neurons, n_hidden: 1, n_outputs: 1 + N_GEOMETRY };
    let (grid, layers) = layouts::grid_and_mlp(tensors, &format!("{module}mlp_base."), grid_sizes, sizes)?;

    let (head, n_inputs) = (format!("{module}mlp_head."), N_HARMONICS + N_GEOMETRY + appearance.len());
    let n_neurons = settings.count("hidden_dim_color", Some(64), 1..=MAX_WIDTH)?;
    let is_torch = layouts::flat_name(tensors, &head).is_none();
    let mut head = layouts::mlp(tensors, &head, MlpSizes { n_inputs, n_neurons, n_hidden: 2, n_outputs: 3 })?;
    let mut first = head.remove(0);
    layouts::fold_last_inputs(&mut first, appearance);
    let (of_direction, of_geometry) = first.weights.split_at(N_HARMONICS * n_neurons);
    let of_direction = if is_torch { for_our_harmonics(of_direction) } else { of_direction.to_vec() };
    // Our colour layers read every output of the density layer, so the density itself gets a row of zeros.
    let weights = [&vec![0.0; n_neurons], of_geometry, &of_direction].concat();
    let first = Dense::new([1 + N_GEOMETRY, 0, N_HARMONICS], weights, first.bias);
    let colour =
        [first].into_iter().chain(head.into_iter().map(|it| Dense::new([n_neurons, 0, 0], it.weights, it.bias)));
    Ok(Network { direction: Some(Encoding::Harmonics), colour: colour.collect(), ..density_network(grid, layers)? })
}

fn for_our_harmonics(rows: &[f32]) -> Vec<f32> {
    let width = rows.len() / N_HARMONICS;
    let weight = |shares: [f64; N_HARMONICS], output: usize| {
        rows.chunks(width).zip(shares).map(|(row, share)| share * f64::from(row[output])).sum::<f64>() as f32
    };
    let matrix = harmonics::torch_in_ours();
    (0..rows.len()).map(|index| weight(matrix[index / width], index % width)).collect()
}

/// A field saves three of its grid's sizes as tensors. A wrong `max_res` would not show in the length of a table.
fn grid_sizes(tensors: &mut Contents, module: &str, settings: &Section<'_>, defaults: GridSizes) -> Result<GridSizes> {
    let sizes = GridSizes::read(settings, defaults)?;
    let stated = [
        ("max_res", sizes.max_resolution),
        ("num_levels", sizes.n_levels),
        ("log2_hashmap_size", sizes.log2_table_size),
    ];
    for (key, stated) in stated {
        let Ok(tensor) = tensors.take(&format!("{module}{key}")) else { continue };
        let found = tensor.values()?.first().copied().unwrap_or_default();
        if found != stated as f64 {
            let cause = format!("`{module}{key}` is {found}, where its config.yml gives {stated}");
            return Err(Error::input(cause, "use the config.yml that it was trained with"));
        }
    }
    Ok(sizes)
}

fn density_network(grid: Grid, layers: Vec<ForeignLayer>) -> Result<Network> {
    let dense = |(index, layer): (usize, ForeignLayer)| {
        let inputs = if index == 0 { [0, layer.n_inputs(), 0] } else { [layer.n_inputs(), 0, 0] };
        Dense::new(inputs, layer.weights, layer.bias)
    };
    let mut trunk: Vec<_> = layers.into_iter().enumerate().map(dense).collect();
    let density = trunk.pop().ok_or_else(|| unsupported("its network has no layers"))?;
    Ok(Network {
        position: Encoding::Grid(grid.into()),
        direction: None,
        trunk,
        density,
        bottleneck: None,
        colour: Vec::new(),
    })
}
