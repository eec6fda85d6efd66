//! What the renderer may assume of any model.

use std::borrow::Cow;
use std::fmt::Display;

use glam::{DMat3, DVec3, Vec3};

use super::{
    Dense, Encoding, Fill, Footprint, Frequencies, Hierarchy, Model, Network, Placement, Projected, Sampler, Spacing,
    Steps, Warp,
};
use crate::error::{Error, Result};

/// The most outputs that a layer may have.
pub(crate) const MAX_WIDTH: usize = 1024;
/// The most layers in a trunk, and the most before the RGB layer among the colour layers.
pub(crate) const MAX_DEPTH: usize = 32;
/// Higher octaves would encode only the rounding of an f32 position.
const MAX_OCTAVES: u32 = 24;

impl Model {
    /// Checks that the parts fit together, lie within the limits and hold finite numbers.
    pub fn validate(&self) -> Result<()> {
        for (index, network) in self.networks.iter().enumerate() {
            network.check_shapes().map_err(|error| error.at(format_args!("network {index}")))?;
        }
        self.check_sampler()?;
        self.check_space()?;
        for (name, grid) in self.named_grids() {
            let shape = [grid.n_entries(), grid.features as usize];
            require(grid.table.n_values() == shape[0] * shape[1], format_args!("`{name}` is not {shape:?} in shape"))?;
            check_pieces(&name, &shape, grid.table.pieces())?;
        }
        self.named_layers().try_for_each(|(name, layer)| {
            check_finite(&format!("{name}.weight"), &[layer.n_inputs(), layer.n_outputs()], &layer.weights)?;
            check_finite(&format!("{name}.bias"), &[layer.n_outputs()], &layer.bias)
        })
    }

    fn check_sampler(&self) -> Result<()> {
        let fits = match &self.sampler {
            Sampler::Hierarchical(hierarchy @ Hierarchy { resampling, levels, .. }) => {
                levels.last().is_some_and(|level| Some(level.network) == self.networks.len().checked_sub(1))
                    && levels.is_sorted_by_key(|level| level.network)
                    && levels.iter().all(|level| (3..=hierarchy.max_samples()).contains(&level.n_samples))
                    && (!resampling.keeps_earlier || (levels.len() <= 2 && (0.0..=1e3).contains(&resampling.padding)))
                    && proposal_fits(hierarchy)
            }
            Sampler::Cascades { cascades, occupancy } => {
                cascades.validate()?;
                self.networks.len() == 1
                    && occupancy.len() == cascades.n_cells() / 32
                    && self.warp == cascades.outer_box()
            }
            Sampler::Steps { steps, occupancy } => {
                steps.validate()?;
                self.networks.len() == 1
                    && occupancy.len() == steps.n_cascades as usize * Steps::WORDS_PER_CASCADE
                    && self.rays.is_unit
                    && self.placement != Placement::ByDataset
            }
        };
        let fits = fits && self.networks.iter().all(|network| self.can_encode_samples(&network.position));
        let has_last_sample = self.background.fill != Fill::LastSample || self.sampler.hierarchy().is_some();
        require(has_last_sample, "its background is a last sample, which its sampler does not have")?;
        require(fits, "its sampler does not fit its networks or its warp")?;
        require(!self.networks[self.networks.len() - 1].colour.is_empty(), "its last network gives no colour")
    }

    /// Whether the kernels can take this model's samples through its warp and into this encoding.
    fn can_encode_samples(&self, encoding: &Encoding) -> bool {
        let footprint = self.sampler.hierarchy().map(|hierarchy| hierarchy.footprint);
        let is_like_last =
            self.networks.last().is_some_and(|it| it.position.reads_footprints() == encoding.reads_footprints());
        is_like_last
            && match (footprint, encoding) {
                (Some(Footprint::Hexagon { sigma_scale }), Encoding::Grid(grid)) => {
                    let is_cube = matches!(self.warp, Warp::Box { half_sides: [x, y, z], .. } if x == y && y == z);
                    let is_round = is_cube || matches!(self.warp, Warp::Spherical { .. });
                    grid.is_multisampled && !grid.table.is_f16() && is_round && (0.0..=1e3).contains(&sigma_scale)
                }
                (Some(Footprint::Hexagon { .. }), _) => false,
                (Some(Footprint::Frustum { .. }), Encoding::Projected(_)) => !self.warp.is_bounded(),
                (Some(Footprint::Frustum { .. }), _) => self.warp == Warp::None,
                _ => !encoding.reads_footprints() && !matches!(self.warp, Warp::Spherical { .. }),
            }
    }

    fn check_space(&self) -> Result<()> {
        require(self.warp.is_bounded() || self.named_grids().count() == 0, "its hash grid has no warp to bound it")?;
        require((0.0..=1.0).contains(&self.rays.pixel_offset), "its rays miss their pixels")?;
        require(self.cameras.iter().all(|camera| camera.is_valid()), "a training camera is out of range")?;
        if let Warp::Box { centre, half_sides } = self.warp {
            let (centre, half_sides) = (Vec3::from(centre), Vec3::from(half_sides));
            require((centre + half_sides).is_finite() && half_sides.min_element() > 0.0, "its box has no volume")?;
        }
        if let Warp::Spherical { half_side: Some(half_side) } = self.warp {
            require((1e-6..=1e6).contains(&half_side), "its box has no volume")?;
        }
        require((0.0..=80.0).contains(&self.activations.max_exponent()), "its density can overflow")?;
        require(self.placement.is_valid(), "its placement is not a rigid transform and a scale")
    }
}

/// Only a proposal follows a power ladder, and it draws intervals that replace the earlier ones.
fn proposal_fits(Hierarchy { spacing, footprint, resampling, proposal, .. }: &Hierarchy) -> bool {
    match proposal {
        Some(it) => it.is_valid() && spacing.is_valid() && footprint.has_radius() && !resampling.keeps_earlier,
        None => !matches!(spacing, Spacing::PowerLadder { .. }),
    }
}

impl Placement {
    pub fn is_valid(&self) -> bool {
        let Self::Fixed { scale, rigid } = *self else { return true };
        let [x, y, z] = rigid.map(|row| DVec3::from_slice(&row));
        let axes = DMat3::from_cols(x, y, z);
        (axes.transpose() * axes).abs_diff_eq(DMat3::IDENTITY, 1e-3) && (1e-30..1e30).contains(&scale)
    }
}

impl Network {
    fn check_shapes(&self) -> Result<()> {
        let n_position = check_encoding(&self.position).map_err(|error| error.at("position encoding"))?;
        let n_direction =
            self.direction.as_ref().map_or(Ok(0), check_encoding).map_err(|e| e.at("direction encoding"))?;
        let is_misplaced = self.position == Encoding::Harmonics
            || matches!(self.direction, Some(Encoding::Grid(_) | Encoding::Projected(_)));
        require(!is_misplaced, "harmonics encode only directions, and grids and bases only positions")?;
        let depth = self.trunk.len().max(self.colour.len().saturating_sub(1));
        if depth > MAX_DEPTH {
            return Err(too_large(format!("it is {depth} layers deep and the limit is {MAX_DEPTH}")));
        }
        require(!self.trunk.is_empty() || self.colour.is_empty(), "it has no trunk")?;
        let n_entrances = self.colour.iter().filter(|layer| layer.n_direction > 0).count();
        require(n_entrances == usize::from(self.direction.is_some()), "the direction must enter one colour layer")?;

        // The first layer takes the position, and any other that reads the trunk may take it again.
        let position = |width: usize, layer: &Dense| if width == 0 || layer.n_position > 0 { n_position } else { 0 };
        let mut width = 0;
        for (index, layer) in self.trunk.iter().enumerate() {
            width = check_layer(&format!("trunk layer {index}"), layer, [width, position(width, layer), 0])?;
        }
        for (name, layer) in [("density layer", Some(&self.density)), ("bottleneck", self.bottleneck.as_ref())] {
            layer.map(|layer| check_layer(name, layer, [width, position(width, layer), 0])).transpose()?;
        }
        width = self.before_colour().map_or(width, Dense::n_outputs);
        for (index, layer) in self.colour.iter().enumerate() {
            let n_position = if index == 0 && self.before_colour().is_none() { position(width, layer) } else { 0 };
            let inputs = [width, n_position, if layer.n_direction > 0 { n_direction } else { 0 }];
            width = check_layer(&format!("colour layer {index}"), layer, inputs)?;
        }
        require(self.colour.is_empty() || width == 3, format_args!("it gives {width} colours, not 3"))
    }
}

/// Returns the number of features.
fn check_encoding(encoding: &Encoding) -> Result<usize> {
    encoding.grid().map(|grid| grid.validate()).transpose()?;
    let end = encoding.octaves().end;
    if let Encoding::Frequency(Frequencies { top_octave: Some(top), min_octave, .. }) = *encoding {
        require((0.0..=MAX_OCTAVES as f32).contains(&top) && min_octave == 0, "its frequencies are out of range")?;
    }
    if let Encoding::Projected(projected @ Projected { basis, .. }) = encoding {
        require(basis.iter().all(|&vector| Vec3::from(vector).is_normalized()), "its basis is not of unit vectors")?;
        let (most_vectors, most_features) = (Projected::MAX_VECTORS, Projected::MAX_FEATURES);
        if basis.len() > most_vectors || projected.n_features() > most_features {
            return Err(too_large(format!(
                "it passes the limit of {most_vectors} vectors or {most_features} features"
            )));
        }
    }
    if end > MAX_OCTAVES {
        return Err(too_large(format!("it reaches {end} octaves and the limit is {MAX_OCTAVES}")));
    }
    require(encoding.n_features() > 0, "it has no features").map(|()| encoding.n_features())
}

/// Returns the number of outputs.
fn check_layer(name: &str, layer: &Dense, expected: [usize; 3]) -> Result<usize> {
    let (inputs, width) = ([layer.n_hidden, layer.n_position, layer.n_direction], layer.n_outputs());
    require(
        inputs == expected,
        format_args!("{name} takes {inputs:?} hidden, position and direction inputs, not {expected:?}"),
    )?;
    if width > MAX_WIDTH {
        return Err(too_large(format!("{name} is {width} wide and the limit is {MAX_WIDTH}")));
    }
    let is_whole = width > 0 && layer.weights.len() == layer.n_inputs() * width;
    require(is_whole, format_args!("{name} has {} weights for {width} outputs", layer.weights.len())).map(|()| width)
}

/// Refuses the first NaN or infinity in a C-order tensor, and gives its index.
pub(crate) fn check_finite(name: &str, shape: &[usize], values: &[f32]) -> Result<()> {
    check_pieces(name, shape, [Cow::from(values)].into_iter())
}

fn check_pieces<'a>(name: &str, shape: &[usize], mut pieces: impl Iterator<Item = Cow<'a, [f32]>>) -> Result<()> {
    let mut first = 0;
    let find = |piece: Cow<'_, [f32]>| {
        let at = piece.iter().position(|value| !value.is_finite());
        first += at.unwrap_or(piece.len());
        at.map(|at| piece[at])
    };
    let Some(value) = pieces.find_map(find) else { return Ok(()) };
    let index: Vec<_> =
        (0..shape.len()).map(|axis| first / shape[axis + 1..].iter().product::<usize>() % shape[axis]).collect();
    Err(Error::input(
        format!("tensor `{name}` holds {value} at index {index:?}"),
        "training diverged or the file is damaged, so use an earlier checkpoint",
    )
    .caused_by(NotFinite))
}

/// The cause of an error about a NaN or an infinity in the weights. Unlike a file that is cut short, it will not pass.
#[derive(Debug)]
pub(crate) struct NotFinite;

impl Display for NotFinite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a weight is not finite")
    }
}

impl std::error::Error for NotFinite {}

fn require(holds: bool, otherwise: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::input(otherwise, "use a checkpoint that an unmodified program wrote")) }
}

fn too_large(cause: String) -> Error {
    Error::input(cause, "use a smaller network")
}
