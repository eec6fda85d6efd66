//! mip-NeRF 360's way of drawing levels (Barron et al. 2022), which Zip-NeRF keeps.

use serde::{Deserialize, Serialize};

/// A ray holds the edges of its intervals as `s`, which runs from 0 at near to 1 at far and is even in the
/// [`Spacing`](super::Spacing). Each level draws the centres of its intervals from the weights of the level before.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Proposal {
    /// Before it is drawn from, each interval is widened at both ends by the bias, plus the multiplier over the product
    /// of the earlier levels' sample counts.
    pub dilation_bias: f32,
    pub dilation_multiplier: f32,
    /// No padded weight is less than this.
    pub min_weight: f32,
    /// The padded weights are raised to this power, which reaches 1 at the end of training.
    pub anneal: f32,
    /// Whether the last interval of every level absorbs all the light that reaches it.
    pub is_last_opaque: bool,
    /// Whether the median depth is that of the absorbed light. Otherwise the light that passes counts too, as if it
    /// were absorbed between the last interval and far.
    pub normalises_median: bool,
}

impl Proposal {
    /// Dilation takes several loops over three times as many intervals, so this limit is lower than other hierarchies'.
    pub const MAX_SAMPLES: u32 = 2048;

    pub(super) fn is_valid(&self) -> bool {
        let shares = [self.dilation_bias, self.min_weight];
        shares.iter().all(|it| (0.0..=1.0).contains(it))
            && [self.dilation_multiplier, self.anneal].iter().all(|it| (0.0..=1e3).contains(it))
    }

    /// The share of the weight that lies before centre `index` of `n`. The programs round it in just this way.
    pub fn quantile(index: usize, n: usize) -> f32 {
        let (first, share) = (0.5 / n as f32, index as f32 / (n - 1) as f32);
        first * (1.0 - share) + (1.0 - first - f32::EPSILON) * share
    }

    /// Fills `edges` from ascending centres, of which there is one fewer. An inner edge is halfway between two
    /// centres, and an outer one mirrors its neighbour. `shaders/samplers/spacing.wgsl` does the same.
    pub fn edges_around(mut centre: impl FnMut(usize) -> f32, edges: &mut [f32]) {
        let (n, first) = (edges.len() - 1, centre(0));
        let mut last = first;
        for (index, edge) in edges[..n].iter_mut().enumerate().skip(1) {
            // Rounding must not put a centre before the one before it.
            let next = centre(index).max(last);
            (*edge, last) = (0.5 * (last + next), next);
        }
        edges[0] = (2.0 * first - edges[1]).max(0.0);
        edges[n] = (2.0 * last - edges[n - 1]).min(1.0);
    }
}
