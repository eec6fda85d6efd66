//! Scores, normals and pictures of depth. All are computed in tiles, so that they fit the budget at any image size.

mod border;
mod colour_correction;
mod estimate;
mod lpips;
mod mismatch;
mod multinerf;
mod pictures;
mod score;
mod scoring;
mod shift;
mod sum;
#[cfg(test)]
mod tests;
mod tiler;

pub(crate) use estimate::{Estimate, EstimateGoal, Round, ViewSample};
pub(crate) use lpips::Lpips;
pub(crate) use mismatch::{GOOD_DB, mismatch};
pub(crate) use multinerf::Prepared;
pub(crate) use pictures::{DepthMap, DepthRange, SOLID_OPACITY, depth_at, height_normals, share_of_range, turbo};
pub(crate) use score::{Decibels, ScoredPair, Scores, score};
pub(crate) use scoring::Scoring;
pub(crate) use shift::{grid_of_pixels, shift};
pub(crate) use sum::ExactSum;
pub(crate) use tiler::Tiler;
