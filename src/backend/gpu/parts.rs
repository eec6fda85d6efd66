//! Describes each of a model's parts to the shaders, as the `override` constants that they declare.

use super::shader::{Overrides, overrides};
use crate::backend::Skipping;
use crate::model::field::Field;
use crate::model::occupancy::{self, OccupancyGrid};
use crate::model::*;

/// The constants that hold for the level with this index.
pub(super) fn level(field: &Field, index: usize) -> Overrides {
    let (level, rays, (centre, extent)) = (field.levels[index], field.rays, OccupancyGrid::region(field));
    let (before, grid_at) = (field.levels[index.saturating_sub(1)], level.network * occupancy::N_WORDS);
    let mut all = overrides! {
        IS_UNIT = rays.is_unit, IS_NDC = rays.ndc,
        VIEW_IS_UNIT = rays.view_direction() == ViewDirection::Unit,
        VIEW_IS_IN_NDC = rays.view_direction() == ViewDirection::InNdc,
        N_SAMPLES = level.n_samples, N_EDGES = level.n_edges, N_INTERVALS = level.n_edges.saturating_sub(1),
        N_WEIGHTS = before.n_samples, N_DRAWN = level.n_drawn, N_KEPT = level.n_edges - level.n_drawn,
        IS_LAST_LEVEL = level.is_last, FOLLOWS_OTHER = level.follows_other,
        LONG_STEP_SPANS = Skipping::LONG_STEP_SPANS, DENSE_SPANS = Skipping::DENSE_SPANS,
        MAX_STEPS_BACK = Skipping::MAX_STEPS_BACK,
        GRID_CELLS = occupancy::CELLS, GRID_BLOCK_SIDE = occupancy::BLOCK_SIDE,
        GRID_TABLE_AT = grid_at as u32, GRID_BITS_AT = (grid_at + occupancy::TABLE_WORDS) as u32,
        GRID_CENTRE = centre.x, GRID_HALF_X = extent.x, GRID_HALF_Y = extent.y, GRID_HALF_Z = extent.z,
    };
    all.extend(field.sampler.hierarchy().map(hierarchy).unwrap_or_default());
    all.extend(field.sampler.cascades().map(|(it, _)| cascades(it)).unwrap_or_default());
    [all, warp(&field.warp), activations(&field.activations)].concat()
}

fn hierarchy(Hierarchy { spacing, footprint, resampling, .. }: &Hierarchy) -> Overrides {
    overrides! {
        IS_DISPARITY = *spacing == Spacing::Disparity,
        IS_POINT = *footprint == Footprint::Point,
        IS_CYLINDER = matches!(footprint, Footprint::Frustum { shape: RayShape::Cylinder, .. }),
        INTEGRATES = matches!(footprint, Footprint::Frustum { integrate: true, .. }),
        BLURS = resampling.blur, PADDING = resampling.padding,
    }
}

pub(super) fn cascades(&Cascades { centre: [x, y, z], half_side, count, cells, step }: &Cascades) -> Overrides {
    let place = overrides! { CENTRE_X = x, CENTRE_Y = y, CENTRE_Z = z, HALF_SIDE = half_side };
    [place, overrides! { N_CASCADES = count, CELLS = cells, STEP = step }].concat()
}

fn warp(warp: &Warp) -> Overrides {
    let (centre, half) =
        if let Warp::Box { centre, half_sides } = *warp { (centre, half_sides) } else { ([0.0; 3], [1.0; 3]) };
    overrides! {
        WARPS_BOX = matches!(warp, Warp::Box { .. }), WARPS_CONTRACT = *warp == Warp::Contract,
        BOX_X = centre[0], BOX_Y = centre[1], BOX_Z = centre[2],
        BOX_HALF_X = half[0], BOX_HALF_Y = half[1], BOX_HALF_Z = half[2],
    }
}

pub(super) fn activations(&Activations { density, density_bias, rgb_padding }: &Activations) -> Overrides {
    overrides! {
        DENSITY_IS_RELU = density == Activation::Relu, DENSITY_IS_EXP = density == Activation::Exp,
        DENSITY_BIAS = density_bias, MAX_EXPONENT = Activations::MAX_EXPONENT, RGB_PADDING = rgb_padding,
    }
}

pub(super) fn encoding(encoding: &Encoding) -> Overrides {
    if let Some(grid) = encoding.grid() {
        let (n_levels, size) = (grid.levels.len() as u32, piece_size(grid));
        return overrides! { N_LEVELS = n_levels, PIECE_FEATURES = size, N_PIECES = grid.features / size };
    }
    let (octaves, n_features) = (encoding.octaves(), encoding.n_features() as u32);
    overrides! { N_RAW_FEATURES = n_features % 6, N_WAVES = 6 * octaves.len() as u32, MIN_OCTAVE = octaves.start }
}

/// A shader reads a grid's entry in pieces of this many features.
pub(super) fn piece_size(grid: &Grid) -> u32 {
    1 << grid.features.trailing_zeros().min(2)
}
