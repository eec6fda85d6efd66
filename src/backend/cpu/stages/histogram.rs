//! Turns a level's weights into the histogram from which a [`Proposal`] draws the next level: it dilates and anneals them.

use crate::model::{LevelPlan, Proposal};

/// The bins' edges in `s`, and their weights, which need not add up to 1.
pub(crate) struct Histogram {
    pub edges: Vec<f32>,
    pub weights: Vec<f32>,
}

impl Histogram {
    /// `max_bins` is the field's.
    pub fn new(max_bins: usize) -> Self {
        Self { edges: Vec::with_capacity(max_bins + 3), weights: Vec::with_capacity(max_bins + 3) }
    }

    pub fn bytes(max_bins: usize) -> usize {
        8 * (max_bins + 3)
    }

    /// `edges` and `weights` are those of the level before `next`. It overwrites `weights`.
    pub fn fill(&mut self, proposal: &Proposal, padding: f32, next: &LevelPlan, edges: &[f32], weights: &mut [f32]) {
        self.edges.clear();
        self.weights.clear();
        if next.dilation > 0.0 {
            self.merge_edges(edges, next.dilation);
            self.spread_weights(edges, weights, next.dilation);
        } else {
            self.edges.extend(edges);
            self.weights.extend(&*weights);
        }
        for (weight, &[start, end]) in self.weights.iter_mut().zip(self.edges.array_windows()) {
            let padded = if end > start { (*weight + padding).max(proposal.min_weight) } else { 0.0 };
            *weight = if padded > 0.0 && proposal.anneal != 1.0 { padded.powf(proposal.anneal) } else { padded };
        }
    }

    /// Sorts the edges together with the starts and the ends of the widened intervals.
    fn merge_edges(&mut self, edges: &[f32], dilation: f32) {
        let mut lists = [(edges, 0.0), (&edges[..edges.len() - 1], -dilation), (&edges[1..], dilation)];
        let next = |(list, offset): &(&[f32], f32)| list.first().map_or(f32::INFINITY, |edge| edge + offset);
        while let Some(least) = lists.iter_mut().min_by(|a, b| next(a).total_cmp(&next(b)))
            && let Some(edge) = least.0.split_off_first()
        {
            self.edges.push((edge + least.1).clamp(0.0, 1.0));
        }
    }

    /// Gives each bin the greatest weight per width among the widened intervals that cover it. The first and the last bin
    /// count in the sum by which the weights are divided, and are then dropped.
    fn spread_weights(&mut self, edges: &[f32], densities: &mut [f32], dilation: f32) {
        for (density, [start, end]) in densities.iter_mut().zip(edges.array_windows()) {
            *density /= (end - start).max(f32::EPSILON * f32::EPSILON);
        }
        // The intervals `first..end` cover the bin. Each before `split` holds the greatest density from itself up to
        // `split`, and `newer` is the greatest of the others. So a bin needs no search.
        let (mut first, mut split, mut end, mut newer) = (0, 0, 0, 0.0f32);
        for &[at, next] in self.edges.array_windows() {
            while end < densities.len() && edges[end] - dilation <= at {
                (newer, end) = (newer.max(densities[end]), end + 1);
            }
            while first < end && edges[first + 1] + dilation <= at {
                first += 1;
            }
            if first >= split {
                (first + 1..end).rev().for_each(|i| densities[i - 1] = densities[i - 1].max(densities[i]));
                (split, newer) = (end, 0.0);
            }
            self.weights.push(if first < end { newer.max(densities[first]) * (next - at) } else { 0.0 });
        }
        let total = self.weights.iter().sum::<f32>().max(f32::EPSILON * f32::EPSILON);
        self.weights.iter_mut().for_each(|weight| *weight /= total);
        for list in [&mut self.edges, &mut self.weights] {
            list.pop();
            list.remove(0);
        }
    }
}
