//! One view's sample. Each stratum's pixels are drawn without replacement, in an order that the seed fixes.

use super::strata::{N_STRATA, Strata};
use super::{DB_PER_UNIT, Estimate, Round};
use crate::error::{Error, Result};
use crate::io::images::Composited;
use crate::metrics::{Decibels, Scoring};
use crate::random::Random;

/// A view holds at most about this many draws at once.
const MAX_DRAWS: usize = 1 << 19;
/// Pixels are drawn ahead of need, so that a later round need not decode the photograph again. These limit how far:
/// as a multiple of the need, and as a number for all views together.
const AHEAD_FACTOR: u32 = 8;
const MAX_DRAWS_AHEAD: usize = 1 << 18;

pub(crate) struct ViewSample {
    seed: u64,
    view_index: usize,
    scoring: Scoring,
    /// This is empty until the photograph has been seen.
    strata: Vec<Stratum>,
    /// How many pixels each stratum is to have given at least, if it has that many.
    n_wanted: u32,
    /// The pixels that are drawn but not rendered, in order of their turn.
    waiting: Vec<Draw>,
}

/// The squared errors that a stratum has given, by Welford's running sums.
#[derive(Clone, Copy, Default)]
struct Stratum {
    size: u32,
    /// Its share of the draws that are spread evenly over the view.
    n_even: u32,
    n_scored: u32,
    mean: f64,
    squared_deviations: f64,
}

struct Draw {
    pixel: [u32; 2],
    stratum: u32,
    /// How many pixels its stratum gave before it.
    turn: u32,
    truth: [f32; 3],
}

impl ViewSample {
    pub fn new(seed: u64, view_index: usize, scoring: Scoring) -> Self {
        Self { seed, view_index, scoring, strata: Vec::new(), n_wanted: 0, waiting: Vec::new() }
    }

    /// The most that drawing from a view and rendering its draws takes on the host, beside its photograph.
    pub fn host_bytes(n_pixels: usize) -> u64 {
        (Strata::BYTES_PER_PIXEL * n_pixels + size_of::<Draw>() * (2 * MAX_DRAWS.min(n_pixels) + MAX_DRAWS_AHEAD))
            as u64
    }

    pub fn begin(&mut self, round: Round) {
        self.n_wanted = self.n_wanted.max(round.n_per_stratum);
        let n_pixels: f64 = self.strata.iter().map(|it| f64::from(it.size)).sum();
        self.strata.iter_mut().for_each(|it| it.n_even = (round.n_even * f64::from(it.size) / n_pixels) as u32);
    }

    /// How many pixels the stratum is to have given by the end of the round.
    fn quota(&self, stratum: &Stratum) -> u32 {
        self.n_wanted.max(stratum.n_even).min(stratum.size)
    }

    /// Whether the round needs more of this view's pixels.
    pub fn is_behind(&self) -> bool {
        self.strata.is_empty() || self.strata.iter().any(|it| it.n_scored < self.quota(it))
    }

    pub fn needs_photo(&self) -> bool {
        self.is_behind() && self.pixels().next().is_none()
    }

    /// Draws the next pixels. The view is one of `n_views`.
    pub fn draw(&mut self, photo: &Composited, n_views: usize) -> Result<()> {
        let Strata { mut pixels, sizes } = Strata::of(photo)?;
        if self.strata.is_empty() {
            self.strata = sizes.iter().map(|&size| Stratum { size, ..Stratum::default() }).collect();
        }
        if sizes.is_empty() || !self.strata.iter().map(|it| &it.size).eq(&sizes) {
            return Err(Error::input("it or its mask changed during the run", "run again"));
        }
        let mut rest = &mut pixels[..];
        let key = |stratum: usize| [self.seed, self.view_index as u64, stratum as u64];
        let members = sizes.iter().filter_map(|&size| rest.split_off_mut(..size as usize)).enumerate();
        let mut members = Vec::from_iter(members.map(|(stratum, pixels)| (pixels, Random::keyed(key(stratum)))));

        let ahead = self.n_wanted.saturating_mul(AHEAD_FACTOR).min((MAX_DRAWS_AHEAD / N_STRATA / n_views) as u32);
        let ends = Vec::from_iter(self.strata.iter().map(|it| self.quota(it).max(ahead).min(it.size)));
        let width = photo.rgb.size()[0];
        self.waiting.clear();
        // This is Fisher and Yates's shuffle, which is replayed from its start and stops where the draws do.
        for turn in 0..ends.iter().copied().max().unwrap_or(0) {
            for (stratum, (pixels, random)) in members.iter_mut().enumerate().filter(|it| turn < ends[it.0]) {
                let left = &mut pixels[turn as usize..];
                left.swap(0, random.below(left.len()));
                if turn >= self.strata[stratum].n_scored {
                    let (pixel, mut truth) = ([left[0] % width, left[0] / width], [0.0; 3]);
                    photo.rgb.read(pixel[0], pixel[1], &mut truth)?;
                    self.scoring.prepare(&mut truth);
                    self.waiting.push(Draw { pixel, stratum: stratum as u32, turn, truth });
                }
            }
            if self.waiting.len() >= MAX_DRAWS {
                break;
            }
        }
        Ok(())
    }

    /// The pixels of the photograph that are to be rendered now.
    pub fn pixels(&self) -> impl Iterator<Item = [u32; 2]> {
        self.waiting
            .iter()
            .filter(|draw| draw.turn < self.quota(&self.strata[draw.stratum as usize]))
            .map(|draw| draw.pixel)
    }

    /// Takes the rendered colours of [`pixels`](Self::pixels).
    pub fn record(&mut self, colours: &[[f32; 3]]) -> Result<()> {
        let quotas = Vec::from_iter(self.strata.iter().map(|stratum| self.quota(stratum)));
        let due = self.waiting.extract_if(.., |draw| draw.turn < quotas[draw.stratum as usize]);
        for (Draw { stratum, truth, .. }, mut colour) in due.zip(colours.iter().copied()) {
            self.scoring.prepare(&mut colour);
            if self.scoring == Scoring::Multinerf {
                crate::metrics::multinerf::round(&mut colour);
            }
            let error = colour.iter().zip(truth).map(|(a, b)| f64::from((a - b) * (a - b))).sum::<f64>() / 3.0;
            if !error.is_finite() {
                return Err(crate::metrics::sum::overflow());
            }
            let stratum = &mut self.strata[stratum as usize];
            let deviation = error - stratum.mean;
            stratum.n_scored += 1;
            stratum.mean += deviation / f64::from(stratum.n_scored);
            stratum.squared_deviations += deviation * (error - stratum.mean);
        }
        self.waiting.shrink_to_fit();
        // A sample without any error says nothing of how large the error is, so the view is then scored whole.
        if !self.is_behind() && self.strata.iter().all(|stratum| stratum.mean == 0.0) {
            self.n_wanted = u32::MAX;
        }
        Ok(())
    }

    /// The view's PSNR and its interval, once the round needs no more of its pixels.
    pub fn result(&self, round: Round) -> (f64, Estimate) {
        let (mut total, mut variance, mut n_rays, mut n_pixels) = (0.0, 0.0, 0, 0);
        let mut n_missed = 0.0f64;
        for stratum in &self.strata {
            let [size, n] = [stratum.size, stratum.n_scored].map(f64::from);
            // The draws miss all of k pixels with a chance of at most (1 - n / size)^k. The worst case is one stratum.
            n_missed = n_missed.max(round.risk.ln() / (-n / size).ln_1p());
            total += size * stratum.mean;
            variance += size * (size - n) / n * stratum.squared_deviations / (n - 1.0).max(1.0);
            (n_rays, n_pixels) = (n_rays + u64::from(stratum.n_scored), n_pixels + u64::from(stratum.size));
        }
        let relative_variance = if variance > 0.0 { variance / (total * total) } else { 0.0 };
        // The logarithm of an unbiased estimate is too low by half of its relative variance, on average.
        let psnr = Decibels::of_error(total / n_pixels as f64).0 - 0.5 * DB_PER_UNIT * relative_variance;
        // Each missed pixel has a squared error of at most 1, which is that of black for white.
        let unseen_db = if n_missed > 0.0 { DB_PER_UNIT * (n_missed / total).ln_1p() } else { 0.0 };
        let margin_db = round.z * DB_PER_UNIT * relative_variance.sqrt();
        (psnr, Estimate { unseen_db, ..Estimate::new(psnr, margin_db, n_rays, n_pixels) })
    }
}
