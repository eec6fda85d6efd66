//! Estimates the mean PSNR of a set of views from a sample of their pixels, which grows in rounds.
//!
//! All views stop together, when the interval of their mean is narrow enough. If each stopped by its own interval, those
//! whose worst pixels had not been drawn would stop first, and that bias would not average out over the views.
//!
//! The interval reflects only the errors that were drawn. So an estimate also bounds how far a few very wrong pixels
//! outside the sample could lower the score, and a gate passes only if the score clears it by that much.

mod sample;
mod strata;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub(crate) use self::sample::ViewSample;
use self::strata::{LEAST_DENSITY, N_STRATA};
use super::Decibels;

/// A small relative change in the squared error changes the PSNR by this many dB for each unit.
const DB_PER_UNIT: f64 = 10.0 / std::f64::consts::LN_10;
/// The 95% interval's half-width, in standard deviations. A normal variable needs only 1.96, but the errors are skewed,
/// and sampling stops sooner when their variance happens to look small.
const Z_95: f64 = 2.1;
/// The chance that the pixels outside the sample lower the score by more than that bound.
const UNSEEN_RISK: f64 = 0.025;
/// The first round would be enough if a draw's coefficient of variation were this. Real scenes have more.
const FIRST_VARIATION: f64 = 2.0;
/// Squared errors have a long tail, so fewer draws than these give too low a variance too often.
const MIN_DRAWS: f64 = 16_384.0;
const MIN_DRAWS_PER_VIEW: f64 = 512.0;
/// A round aims for this many times the draws that seem to be needed, so that it is usually the last.
const SURPLUS: f64 = 1.1;
/// The least and the greatest factor between two rounds.
const GROWTH: [f64; 2] = [1.2, 4.0];

/// When an estimate is good enough, and which pixels it draws.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EstimateGoal {
    /// The greatest half-width of the mean's interval.
    pub margin_db: f64,
    pub seed: u64,
    /// The estimate must also be clear of this, on one side or the other.
    pub min_psnr: Option<f64>,
}

/// The 95% interval of a PSNR that was estimated.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Estimate {
    pub psnr_low: Decibels,
    pub psnr_high: Decibels,
    /// The interval's half-width. It is 0 if every pixel was rendered.
    pub margin_db: f64,
    /// How far below `psnr_low` the score may be, through wrong pixels that are too few to have been drawn.
    #[serde(default)]
    pub unseen_db: f64,
    /// How many of the `n_pixels` that are scored were rendered.
    pub n_rays: u64,
    pub n_pixels: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Round {
    pub index: u32,
    /// The number of pixels that each stratum of each view has given by the end of the round.
    n_per_stratum: u32,
    /// At least this many draws are spread evenly over the view, because faults are missed most where draws are sparse.
    n_even: f64,
    /// The interval's half-width, in standard deviations.
    z: f64,
    /// The accepted chance of missing more wrong pixels than `unseen_db` allows for.
    risk: f64,
}

impl Round {
    /// The most pixels that a view has given by the end of the round.
    pub fn n_per_view(self) -> u64 {
        (u64::from(self.n_per_stratum) * N_STRATA as u64).saturating_add(self.n_even as u64)
    }
}

impl EstimateGoal {
    pub fn first_round(&self, n_views: usize) -> Round {
        let n_draws = (Z_95 * DB_PER_UNIT * FIRST_VARIATION / self.margin_db).powi(2).max(MIN_DRAWS);
        self.round(0, (n_draws / n_views as f64).max(MIN_DRAWS_PER_VIEW) / N_STRATA as f64)
    }

    /// Returns `None` once the goal is met by the views' PSNRs and their intervals.
    pub fn next_round(&self, last: Round, views: &[(f64, Estimate)]) -> Option<Round> {
        // As in the gates, a view with no error at all is left out, because it would make the mean infinite.
        let (psnr, estimate) = Estimate::of_mean(views.iter().copied().filter(|(psnr, _)| psnr.is_finite()))?;
        let open_gate = self.min_psnr.filter(|&gate| estimate.may_be_either_side_of(gate));
        if estimate.margin_db <= self.margin_db && open_gate.is_none() {
            return None;
        }
        // The distance to the gate is itself uncertain, so the next round aims for half of it.
        let room = self.min_psnr.map_or(f64::INFINITY, |gate| 0.5 * (psnr - gate).abs());
        let for_margin = (estimate.margin_db / self.margin_db.min(room)).powi(2);
        let grown = |count: f64, factor: f64| count * (SURPLUS * factor).clamp(GROWTH[0], GROWTH[1]);
        // The number of wrong pixels that can be missed falls as the draws grow, and matters only if the gate would pass.
        let n_even = open_gate.filter(|&gate| psnr >= gate).map_or(last.n_even, |_| {
            let so_far = last.n_even.max(LEAST_DENSITY * f64::from(last.n_per_stratum) * N_STRATA as f64);
            grown(so_far, excess(estimate.unseen_db) / excess(room))
        });
        Some(Round { n_even, ..self.round(last.index + 1, grown(last.n_per_stratum.into(), for_margin)) })
    }

    /// Every round is another chance to clear a gate on the wrong side. So round `i` gets 1 / ((i + 1)(i + 2)) of the
    /// 5%, and those shares add up to 1. Its `z` comes from the bound exp(-z^2 / 2) on a normal variable's two tails,
    /// whose slack allows for the skew of the errors.
    fn round(&self, index: u32, n_per_stratum: f64) -> Round {
        let share = 0.05 / f64::from((index + 1) * (index + 2));
        let (z, risk) = if self.min_psnr.is_some() { ((-2.0 * share.ln()).sqrt(), share) } else { (Z_95, UNSEEN_RISK) };
        Round { index, n_per_stratum: n_per_stratum.ceil() as u32, n_even: 0.0, z, risk }
    }
}

impl Estimate {
    fn new(psnr: f64, margin_db: f64, n_rays: u64, n_pixels: u64) -> Self {
        let [psnr_low, psnr_high] = [psnr - margin_db, psnr + margin_db].map(Decibels);
        Self { psnr_low, psnr_high, margin_db, unseen_db: 0.0, n_rays, n_pixels }
    }

    /// The mean of the views' PSNRs and its interval. The views are sampled independently, so their variances add.
    pub fn of_mean(views: impl Iterator<Item = (f64, Self)>) -> Option<(f64, Self)> {
        let (mut n_views, mut sum, mut squares, mut n_rays, mut n_pixels) = (0.0, 0.0, 0.0, 0, 0);
        let mut unseen = Vec::new();
        for (psnr, view) in views {
            unseen.push(excess(view.unseen_db));
            (n_views, sum, squares) = (n_views + 1.0, sum + psnr, squares + view.margin_db * view.margin_db);
            (n_rays, n_pixels) = (view.n_rays.saturating_add(n_rays), view.n_pixels.saturating_add(n_pixels));
        }
        let (psnr, margin_db, unseen_db) = (sum / n_views, f64::sqrt(squares) / n_views, worst_loss(unseen) / n_views);
        (n_views > 0.0).then(|| (psnr, Self { unseen_db, ..Self::new(psnr, margin_db, n_rays, n_pixels) }))
    }

    /// The least that the PSNR may be, allowing for errors outside the sample.
    fn floor(&self) -> f64 {
        self.psnr_low.0 - self.unseen_db
    }

    /// Whether the estimate leaves it open if the PSNR reaches `limit`.
    pub fn may_be_either_side_of(&self, limit: f64) -> bool {
        self.floor() < limit && limit <= self.psnr_high.0
    }

    /// Describes the score, as in `35.93 ± 0.08 dB (estimated from 0.1% of the pixels; unseen floaters could make it 33.61)`.
    pub fn describe(&self, psnr: Decibels) -> String {
        let (margin, percent) = (self.margin_db, 100.0 * self.n_rays as f64 / self.n_pixels as f64);
        // A small number gets the decimals that show its first digit.
        let needed = |value: f64| if value > 0.0 { (-value.log10()).ceil().min(9.0) as usize } else { 0 };
        let (of_db, of_share) = (needed(margin).max(2), needed(percent).max(usize::from(percent < 100.0)));
        let unseen =
            (self.unseen_db > 0.0).then(|| format!("; unseen floaters could make it {:.of_db$}", self.floor()));
        let unseen = unseen.unwrap_or_default();
        format!("{psnr:.of_db$} ± {margin:.of_db$} dB (estimated from {percent:.of_share$}% of the pixels{unseen})")
    }

    /// What the reader of an estimate has to know.
    pub const CAVEAT: &str = "The interval is a 95% one. An estimate can miss a fault on a few pixels.";
}

/// The share that must be added to a squared error to lower its PSNR by this much.
fn excess(decibels: f64) -> f64 {
    (decibels / DB_PER_UNIT).exp_m1()
}

/// The most dB that unseen errors can take from all views together. Each view's error would grow by its share in
/// `excesses` if its sample missed as many wrong pixels as it may. The chances of missing them multiply, so the views
/// share one such allowance. The water-filling algorithm finds the division of it that loses the most.
fn worst_loss(excesses: Vec<f64>) -> f64 {
    let mut bottoms = Vec::from_iter(excesses.into_iter().filter(|&excess| excess > 0.0).map(f64::recip));
    bottoms.sort_by(f64::total_cmp);
    let (mut volume, mut level) = (1.0, f64::INFINITY);
    for (bottom, count) in bottoms.iter().zip(1u32..) {
        volume += bottom;
        level = level.min(volume / f64::from(count));
    }
    bottoms.iter().fold(0.0, |sum, bottom| sum + DB_PER_UNIT * (level / bottom).ln().max(0.0))
}
