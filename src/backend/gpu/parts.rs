//! Describes each of a model's parts to the shaders, as the `override` constants that they declare.

use super::query::ROWS_PER_NORMAL;
use super::shader::{Overrides, overrides};
use super::tables::TablePart;
use crate::backend::Skipping;
use crate::model::field::{Field, Screen};
use crate::model::occupancy::{self, OccupancyGrid};
use crate::model::*;

/// The constants that hold for the level with this index.
pub(super) fn level(field: &Field, index: usize) -> Overrides {
    let (level, rays, (centre, extent)) = (field.levels[index], field.rays, OccupancyGrid::region(field));
    let (before, grid_at) = (field.levels[index.saturating_sub(1)], level.network * occupancy::N_WORDS);
    let mut all = overrides! {
        IS_NDC = rays.ndc,
        VIEW_IS_UNIT = rays.view_direction() == ViewDirection::Unit,
        VIEW_IS_IN_NDC = rays.view_direction() == ViewDirection::InNdc,
        RADIUS_BY_AREA = rays.radius == Radius::SameArea, RADIUS_BY_MEAN = rays.radius == Radius::MeanSpacing,
        FILLS_WITH_LAST = level.is_last && field.fill == Fill::LastSample,
        N_SAMPLES = level.n_samples, N_EDGES = level.n_edges, N_INTERVALS = level.n_edges.saturating_sub(1),
        KEEPS_WEIGHTS = level.keeps_weights, N_NEXT_WEIGHTS = if level.keeps_weights { level.n_samples } else { 0 },
        DILATION = level.dilation, N_BINS = level.n_bins, N_FOOTPRINT_VECTORS = field.n_footprint_vectors() as u32,
        SHARE_BEFORE_SAMPLE = field.sampler.share_before_sample(), UNIT_LENGTH = field.sampler.unit_length(),
        ROWS_PER_NORMAL = ROWS_PER_NORMAL as u32,
        HAS_GRID = field.sampler.needs_occupancy_grid(),
        N_WEIGHTS = before.n_samples, N_DRAWN = level.n_drawn, N_KEPT = level.n_edges - level.n_drawn,
        IS_LAST_LEVEL = level.is_last, FOLLOWS_OTHER = level.follows_other,
        REPEATS_LEVEL = field.repeats_level(index),
        LONG_STEP_WIDTHS = Skipping::LONG_STEP_WIDTHS, DENSE_WIDTHS = Skipping::DENSE_WIDTHS,
        MAX_STEPS_BACK = Skipping::MAX_STEPS_BACK,
        GRID_CELLS = occupancy::CELLS, GRID_BLOCK_SIDE = occupancy::BLOCK_SIDE,
        GRID_TABLE_AT = grid_at as u32, GRID_BITS_AT = (grid_at + occupancy::TABLE_WORDS) as u32,
        GRID_CENTRE = centre.x, GRID_HALF_X = extent.x, GRID_HALF_Y = extent.y, GRID_HALF_Z = extent.z,
    };
    all.extend(field.sampler.hierarchy().map(hierarchy).unwrap_or_default());
    all.extend(field.sampler.marcher().map(|(it, _)| marcher(&it)).unwrap_or_default());
    [all, warp(&field.warp), activations(&field.activations)].concat()
}

fn hierarchy(&Hierarchy { spacing, footprint, resampling, proposal, .. }: &Hierarchy) -> Overrides {
    let mut all = overrides! {
        IS_DISPARITY = spacing == Spacing::Disparity, IS_PIECEWISE = spacing == Spacing::Piecewise,
        IS_POINT = footprint == Footprint::Point, HAS_RADIUS = footprint.has_radius(),
        IS_CYLINDER = matches!(footprint, Footprint::Frustum { shape: RayShape::Cylinder, .. }),
        INTEGRATES = matches!(footprint, Footprint::Frustum { integrate: true, .. }),
        BLURS = resampling.blur, PADDING = resampling.padding, DRAWS_CENTRES = resampling.centres,
    };
    if let Spacing::PowerLadder { power, premultiplier } = spacing {
        all.extend(overrides! { IS_LADDER = true, LADDER_POWER = power, LADDER_PREMULTIPLIER = premultiplier });
    }
    if let Footprint::Hexagon { sigma_scale } = footprint {
        all.extend(overrides! { IS_HEXAGON = true, SIGMA_SCALE = sigma_scale });
    }
    if let Some(Proposal { min_weight, is_last_opaque, normalises_median, .. }) = proposal {
        all.extend(overrides! {
            IS_PROPOSAL = true, MIN_WEIGHT = min_weight, IS_LAST_OPAQUE = is_last_opaque,
            NORMALISES_MEDIAN = normalises_median,
        });
    }
    all
}

pub(super) fn marcher(marcher: &Marcher) -> Overrides {
    let rule = match marcher {
        &Marcher::Doubling(Cascades { centre: [x, y, z], half_side, step, .. }) => {
            overrides! { IS_DOUBLING = true, CENTRE_X = x, CENTRE_Y = y, CENTRE_Z = z, HALF_SIDE = half_side, STEP = step }
        }
        Marcher::Lattice(steps, _) | Marcher::Summed(steps) => {
            let Lattice { min_step, max_step, rate, first, last } = Lattice::of(steps);
            overrides! {
                IS_SUMMED = steps.stepping == Stepping::Summed, MIN_STEP = min_step, MAX_STEP = max_step,
                GROWTH = steps.growth, LATTICE_RATE = rate, LATTICE_FIRST = first, LATTICE_LAST = last,
            }
        }
    };
    let (n_cascades, cells) = marcher.shape();
    [rule, overrides! { N_CASCADES = n_cascades, CELLS = cells, MAX_MARCHED = marcher.max_samples() }].concat()
}

/// Declares the marcher's crop box as constants, because an override cannot be a vector.
pub(super) fn crop(marcher: &Marcher) -> String {
    let Crop { rows, min, max } = &marcher.crop().unwrap_or(Crop::cube(1.0));
    let [x, y, z, min, max] =
        [rows[0], rows[1], rows[2], *min, *max].map(|[x, y, z]| format!("vec3f({x:e}, {y:e}, {z:e})"));
    format!("const CROP_ROWS = mat3x3f({x}, {y}, {z}); const CROP_MIN = {min}; const CROP_MAX = {max};")
}

fn warp(warp: &Warp) -> Overrides {
    let to_cube = match *warp {
        Warp::Box { centre, half_sides } => Some((centre, half_sides)),
        Warp::Spherical { half_side } => half_side.map(|half_side| ([0.0; 3], [half_side; 3])),
        Warp::None | Warp::Contract => None,
    };
    let (centre, half) = to_cube.unwrap_or(([0.0; 3], [1.0; 3]));
    overrides! {
        WARPS_BOX = to_cube.is_some(), WARPS_CONTRACT = *warp == Warp::Contract,
        WARPS_SPHERICAL = matches!(warp, Warp::Spherical { .. }),
        BOX_X = centre[0], BOX_Y = centre[1], BOX_Z = centre[2],
        BOX_HALF_X = half[0], BOX_HALF_Y = half[1], BOX_HALF_Z = half[2],
    }
}

pub(super) fn activations(all @ &Activations { density, density_bias, rgb_padding, .. }: &Activations) -> Overrides {
    overrides! {
        DENSITY_IS_RELU = density == Activation::Relu, DENSITY_IS_EXP = density == Activation::Exp,
        DENSITY_BIAS = density_bias, MAX_EXPONENT = all.max_exponent(), RGB_PADDING = rgb_padding,
    }
}

pub(super) fn screen(network: usize, Screen { centre, extent, .. }: Screen) -> Overrides {
    overrides! {
        NETWORK = network as u32, EMPTY_OPTICAL_DEPTH = Screen::EMPTY_OPTICAL_DEPTH, MEASURED_CENTRE = centre.x,
        MEASURED_HALF_X = extent.x, MEASURED_HALF_Y = extent.y, MEASURED_HALF_Z = extent.z,
    }
}

pub(super) fn encoding(encoding: &Encoding) -> Overrides {
    if let Some(grid) = encoding.grid() {
        let (n_levels, size) = (grid.levels.len() as u32, piece_size(grid));
        let is_masked = grid.levels.iter().all(|level| level.side.is_some() || level.n_entries.is_power_of_two());
        return overrides! {
            N_LEVELS = n_levels, PIECE_FEATURES = size, N_PIECES = grid.features / size, HAS_POWER_OF_TWO_TABLES = is_masked,
        };
    }
    let (octaves, n_features) = (encoding.octaves(), encoding.n_features() as u32);
    let per_wave = if let Encoding::Frequency(it) = encoding { it.octaves_per_wave() } else { None };
    overrides! {
        N_RAW_FEATURES = n_features % 6, N_WAVES = 6 * octaves.len() as u32, MIN_OCTAVE = octaves.start,
        N_OCTAVES = octaves.len() as u32, N_BASIS_VECTORS = n_features / (2 * octaves.len() as u32).max(1),
        COUNTS_TURNS = per_wave.is_some(), OCTAVES_PER_WAVE = per_wave.unwrap_or(1.0),
    }
}

pub(super) fn table(TablePart { levels, first_entry, .. }: &TablePart) -> Overrides {
    overrides! { FIRST_LEVEL = levels.start, END_LEVEL = levels.end, FIRST_ENTRY = *first_entry }
}

/// Declares the type in which a shader reads a grid's features.
pub(super) fn piece(grid: &Grid) -> String {
    let forms = [("f32", "x", "vec4f(piece)"), ("vec2f", "xy", "piece.xyxy"), ("vec4f", "xyzw", "piece")];
    let (name, components, repeated) = forms[piece_size(grid) as usize / 2];
    format!(
        "alias Piece = {name}; fn to_piece(all: vec4f) -> Piece {{ return all.{components}; }} \
         fn repeated(piece: Piece) -> vec4f {{ return {repeated}; }}"
    )
}

/// A shader reads a grid's entry in pieces of this many features.
fn piece_size(grid: &Grid) -> u32 {
    1 << grid.features.trailing_zeros().min(2)
}
