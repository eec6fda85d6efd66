//! google-research/multinerf's mip-NeRF 360, and jonbarron/camp_zipnerf's Zip-NeRF, which grew out of it. Each has a
//! Flax `checkpoint_STEP` with a `config.gin` beside it.

mod basis;
mod colour;
pub(super) mod mipnerf_360;
mod network;
mod refusals;
mod run;
#[cfg(test)]
mod tests;
pub(super) mod zipnerf;
