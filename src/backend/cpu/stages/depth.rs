//! Gives the rays of a [`Proposal`] the depths that its programs do, from the weights of the last level.

use super::{LevelContext, Patch};
use crate::model::Proposal;

/// The mean is geometric, because the last interval reaches so far that it would swamp an arithmetic one.
pub(crate) fn run(patch: &mut Patch, context: &LevelContext<'_>, proposal: &Proposal) {
    let (n_samples, Patch { rays, t, weights, n_edges, .. }) = (context.level.n_samples as usize, patch);
    for ((ray, edges), weights) in rays.iter_mut().zip(t.chunks(*n_edges)).zip(weights.chunks(*n_edges)) {
        let (sum, first) = (&mut ray.sum, context.edge(edges, 0));
        let half = if proposal.normalises_median { 0.5 * sum.opacity } else { 0.5 };
        let (mut start, mut absorbed, mut logarithms) = (first, 0.0, 0.0);
        for (index, &weight) in weights[..n_samples].iter().enumerate() {
            let end = context.edge(edges, index + 1);
            if absorbed < half && weight > 0.0 {
                sum.median_t = start + ((half - absorbed) / weight).min(1.0) * (end - start);
            }
            logarithms += weight * (0.5 * (start + end)).max(1e-30).ln();
            (start, absorbed) = (end, absorbed + weight);
        }
        if absorbed < half {
            sum.median_t = start + (half - absorbed) / (1.0 - absorbed) * (context.view.far - start);
        }
        sum.weighted_t = sum.opacity * (logarithms / sum.opacity.max(f32::EPSILON)).exp().max(first).min(start);
    }
}
