//! Advances each live ray by a stride of samples that are worth evaluating, and queues them. The sampler finds them.

use super::{LevelContext, Patch, QueuedSample, Ray};
use crate::backend::Skipping;
use crate::backend::cpu::field::BLOCK_ROWS;
use crate::backend::cpu::samplers::{Found, cascades, levels};

/// Fills the queue from the marching rays, starting with the one at `first`. Returns where it stopped.
pub(crate) fn run(patch: &mut Patch, context: &LevelContext<'_>, first: usize, stride: usize) -> usize {
    // With one loop for both samplers, a sample would be returned through memory, which stalls the processor.
    match (context.field.sampler.hierarchy(), &context.marcher) {
        (Some(it), _) => fill(patch, first, stride, |ray, t| levels::next_sample(ray, context, it.footprint, t)),
        (None, marcher) => fill(patch, first, stride, |ray, _| cascades::next_sample(ray, context, marcher.as_ref()?)),
    }
}

/// The samples that each of `n_live` rays may queue in a round.
pub(crate) fn stride(context: &LevelContext<'_>, n_live: usize) -> usize {
    match BLOCK_ROWS / n_live {
        // Merging is decided round by round, so there the stride must not depend on the other rays.
        _ if context.merges() => Skipping::STRIDE,
        // Where a ray may end early, a long stride would evaluate samples in vain.
        room if context.min_transmittance() > 0.0 => room.min(Skipping::STRIDE),
        room => room,
    }
}

fn fill(patch: &mut Patch, mut next: usize, stride: usize, find: impl Fn(&mut Ray, &[f32]) -> Found) -> usize {
    let Patch { rays, marching, t, n_edges, samples, entries, .. } = patch;
    samples.clear();
    entries.clear();
    while next < marching.len() && samples.len() + stride <= BLOCK_ROWS {
        let (ray, t) = (&mut rays[marching[next] as usize], &t[marching[next] as usize * *n_edges..]);
        for (range, sample) in std::iter::from_fn(|| find(ray, t)).take(stride) {
            entries.push(QueuedSample { ray: marching[next], range, row: samples.len() as u32, weight: 0.0 });
            samples.push(sample);
        }
        next += 1;
    }
    next
}
