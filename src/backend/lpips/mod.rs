//! What LPIPS asks of a back end, and the order in which it asks.
//!
//! Two images go through a network from top to bottom, a band of rows at a time. Each layer keeps only the rows that
//! the next still needs, so no row is computed twice. Images too wide for that are cut into strips, and the columns
//! that neighbouring strips share are computed in both.

mod layout;
mod schedule;

use std::sync::Arc;

pub(crate) use self::layout::{BAND_ROWS, Capacity, STRIP_STEP, demand};
pub(crate) use self::schedule::{TapRow, run};
use super::Kernel;
use crate::error::{Error, Result, Setting};
use crate::model::lpips::LpipsNetwork;
use crate::random::Random;

/// The networks of a run. They take turns in the same memory.
pub(crate) type Networks = [Arc<LpipsNetwork>];

/// Holds the networks' weights and one array of features, and runs steps on that array.
pub(crate) trait Convolver: Send {
    /// Copies the batch's pixels in, runs its steps in order, and returns the distances that they gave.
    fn run(&mut self, network: usize, batch: &Batch) -> Result<Vec<f32>>;
}

/// No layer has more than one band in a batch.
#[derive(Default)]
pub(crate) struct Batch {
    pub pixels: Vec<f32>,
    /// The index in the features at which the pixels go.
    pub pixels_at: usize,
    pub steps: Vec<Step>,
    pub n_distances: usize,
}

/// A place in the features, which are `[row][image][column][channel]`. Padding is stored there as zeros.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub start: usize,
    /// The floats from a row of one image to the same row of the other, which is half the distance between rows.
    pub pitch: usize,
}

/// The positions that a step computes, in both images.
#[derive(Clone, Copy)]
pub(crate) struct Band {
    pub layer: usize,
    pub width: usize,
    pub height: usize,
}

/// All indices and counts are of floats, and are multiples of four.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    /// Runs a convolution or a pool. `from` is the first input of the first output's stencil.
    ///
    /// A kernel may compute [`BAND_ROWS`] rows together, in a way that rounds each differently. Those groups must not
    /// move with the budget, so `phase` gives the first row's place in its group.
    Apply {
        band: Band,
        from: Block,
        to: Block,
        phase: usize,
    },
    /// Gives a tap's distance at each position, in rows, from this index of the batch's distances on.
    Compare {
        band: Band,
        from: Block,
        to: usize,
    },
    /// Moves the rows that a layer still needs to the top of its input. The two ranges may overlap.
    Move {
        layer: usize,
        from: usize,
        to: usize,
        count: usize,
    },
    Clear {
        start: usize,
        count: usize,
    },
}

/// Runs two random images through each network on both, and compares the distances at every position of every tap.
/// Each tap's root-mean-square error is taken relative to the size of its distances.
pub(crate) fn check_known_answers(
    (convolver, kernel): (&mut dyn Convolver, Kernel),
    reference: &mut dyn Convolver,
    networks: &Networks,
    capacity: Capacity,
) -> Result<()> {
    const TOLERANCE: f64 = 1e-3;
    let mut worst: f64 = 0.0;
    for (index, network) in networks.iter().enumerate() {
        // The last tap then has 2 x 2 positions, so that every weight is used.
        let size = [network.backbone.least_side() as usize + STRIP_STEP; 2];
        let read = |image: usize, [x, y]: [usize; 2], out: &mut [f32]| {
            let row = Random::keyed([0, image as u64, y as u64]).signed(3 * size[0]);
            out.copy_from_slice(&row[3 * x..][..out.len()]);
            Ok(())
        };
        let distances = |convolver: &mut dyn Convolver| {
            let mut taps = <[Vec<f64>; crate::model::lpips::N_TAPS]>::default();
            let mut keep = |row: TapRow<'_>| {
                taps[row.tap].extend(row.distances.iter().map(|&distance| f64::from(distance)));
                Ok(())
            };
            run(convolver, (index, network), capacity, size, &read, &mut keep).map(|()| taps)
        };
        let (want, got) = (distances(reference)?, distances(convolver)?);
        if !want.iter().flatten().all(|distance| distance.is_finite()) {
            let cause = format!("the weights of {} are so large that it overflows", network.backbone.title());
            return Err(Error::input(cause, "download them again"));
        }
        #[cfg(test)]
        let got = crate::testing::faults::at_lpips_answers(kernel, got);
        for (want, got) in want.iter().zip(&got) {
            let error: f64 = want.iter().zip(got).map(|(want, got)| (want - got).powi(2)).sum();
            let size: f64 = want.iter().map(|want| want.powi(2) + 1e-8).sum();
            worst = worst.max(if error.is_finite() { (error / size).sqrt() } else { f64::INFINITY });
        }
    }
    if worst > TOLERANCE {
        let cause = format!("LPIPS with kernel {kernel} is off by {worst:.1e}, where {TOLERANCE:.0e} is allowed");
        return Err(Error::device(cause, "update the driver, or choose another `device`").about([Setting::Device]));
    }
    Ok(())
}
