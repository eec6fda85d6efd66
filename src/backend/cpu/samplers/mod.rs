//! Each sampler finds a ray's next sample for the march stage, as the file of its name in `shaders/samplers` does.
//! `empty_space` has no shader: it only speeds up the processor's march.

pub(super) mod cascades;
pub(super) mod empty_space;
pub(super) mod footprints;
pub(super) mod levels;

use crate::backend::{Sample, SampleRange};

/// A range of samples that is worth evaluating, and the one sample that stands for it.
pub(super) type Found = Option<(SampleRange, Sample)>;
