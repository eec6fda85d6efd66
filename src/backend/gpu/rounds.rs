//! Decides which rounds of which rays go into each submission. It needs no device, and no result depends on it.
//!
//! A submission takes as many rounds as fit its time if every ray that may be live queues a full stride. The host learns
//! how many are live from submissions that have finished, and never waits to ask. When it learns that none is, it leaves
//! out the level's other rounds. Those that were submitted meanwhile run no thread.
//!
//! A small batch, such as the audit that checks a view under `--fast`, takes longer strides along its rays. It then
//! fills the device, in few rounds.

use std::collections::VecDeque;

use super::layout::Progress;
use super::pace::{Pace, Timing};
use super::query::ROWS_PER_NORMAL;
use crate::backend::{Narrowing, Skipping, ViewParams};
use crate::model::field::Field;

/// This many submissions keep a device busy even if some have little to do. An interrupt must wait for them.
pub(super) const MAX_IN_FLIGHT: usize = 3;
/// A ray in cascades could need thousands of rounds, but usually needs dozens. So few are submitted ahead.
const OPEN_ROUNDS_AHEAD: usize = 24;

pub(super) enum Action {
    /// Starts on a sub-batch. Sub-batches use two pairs of staging buffers in turn.
    Upload {
        turn: usize,
        view: Box<ViewParams>,
        pixels: Vec<[u32; 2]>,
    },
    Prepare {
        level: usize,
        n_rays: usize,
    },
    Round {
        level: usize,
    },
    /// This follows each round of the last level, if the view has asked for it.
    Normals,
    Download {
        turn: usize,
        n_rays: usize,
    },
}

/// What the host remembers of a submission until it has finished.
pub(super) struct Ticket {
    /// All the rays of a submission have the same.
    pub narrowing: Narrowing,
    /// The number of the sub-batch, and the level, in which it stopped.
    stopped_in: Option<(usize, usize)>,
    n_downloads: usize,
}

/// The rays that are on the device. They are a whole batch, unless one round of that would take too long.
struct SubBatch {
    number: usize,
    narrowing: Narrowing,
    merges: bool,
    with_normals: bool,
    n_rays: usize,
    /// The samples that a ray may queue in a round, at a level that merges none.
    stride: usize,
    level: usize,
    /// The level's rounds that have been submitted, or `None` before its samples are placed.
    n_rounds: Option<usize>,
    /// At most this many rays are live.
    n_live: usize,
}

pub(super) struct Rounds {
    /// For each level, the samples of a ray that skips nothing.
    n_samples: Vec<usize>,
    /// The rays of a full batch.
    capacity: usize,
    is_open_ended: bool,
    flops_per_sample: f64,
    pace: Pace,
    /// A software adapter is never reset, so it takes whole batches.
    splits_batches: bool,
    waiting: VecDeque<(Narrowing, ViewParams, Vec<[u32; 2]>)>,
    running: Option<SubBatch>,
    n_started: usize,
    n_read: usize,
}

impl Rounds {
    pub fn new(field: &Field, capacity: usize, pace: Pace, splits_batches: bool) -> Self {
        Self {
            n_samples: field.levels.iter().map(|level| level.n_samples as usize).collect(),
            capacity,
            is_open_ended: field.sampler.occupancy().is_some(),
            flops_per_sample: field.flops_per_sample() as f64,
            pace,
            splits_batches,
            waiting: VecDeque::new(),
            running: None,
            n_started: 0,
            n_read: 0,
        }
    }

    pub fn add(&mut self, view: &ViewParams, narrowing: Narrowing, pixels: &[[u32; 2]]) {
        self.waiting.extend((!pixels.is_empty()).then(|| (narrowing, *view, pixels.to_vec())));
    }

    /// Drops all rays. The tickets that were given out must be dropped too.
    pub fn clear(&mut self) {
        (self.waiting, self.running, self.n_read) = (VecDeque::new(), None, self.n_started);
    }

    /// Returns `None` if there is nothing to submit, or if an earlier submission must be read first.
    pub fn next_submission(&mut self) -> Option<(Vec<Action>, Ticket)> {
        let narrowing = self.next_narrowing()?;
        let allowed = self.pace.flops_per_submission();
        let (mut actions, mut flops, mut n_rounds) = (Vec::new(), 0.0, 0);
        let (n_levels, mut n_downloads) = (self.n_samples.len(), 0);
        while self.next_narrowing() == Some(narrowing) {
            let Some(running) = &mut self.running else {
                actions.push(self.start_sub_batch(allowed));
                continue;
            };
            let SubBatch { level, n_rays, .. } = *running;
            let merges = level + 1 == n_levels && running.merges;
            let (stride, n_steps_back) =
                if merges { (Skipping::STRIDE, Skipping::MAX_STEPS_BACK) } else { (running.stride, 0) };
            let most = self.n_samples[level].div_ceil(stride) + n_steps_back as usize;
            match running.n_rounds {
                None => {
                    actions.push(Action::Prepare { level, n_rays });
                    (running.n_rounds, running.n_live) = (Some(0), n_rays);
                }
                Some(done) if done < most && running.n_live > 0 => {
                    flops += (running.n_live * stride) as f64 * self.flops_per_sample;
                    let is_far_ahead = self.is_open_ended && n_rounds == OPEN_ROUNDS_AHEAD / MAX_IN_FLIGHT;
                    if n_rounds > 0 && (flops > allowed || is_far_ahead) {
                        break;
                    }
                    actions.push(Action::Round { level });
                    actions.extend((running.with_normals && level + 1 == n_levels).then_some(Action::Normals));
                    (running.n_rounds, n_rounds) = (Some(done + 1), n_rounds + 1);
                }
                Some(_) if level + 1 < n_levels => (running.level, running.n_rounds) = (level + 1, None),
                Some(_) => {
                    actions.push(Action::Download { turn: running.number % 2, n_rays });
                    (self.running, n_downloads) = (None, n_downloads + 1);
                }
            }
        }
        let stopped_in = self.running.as_ref().map(|running| (running.number, running.level));
        Some((actions, Ticket { narrowing, stopped_in, n_downloads }))
    }

    /// Submissions finish in their order.
    pub fn finished(&mut self, ticket: &Ticket, progress: Progress, timing: &Timing) {
        self.n_read += ticket.n_downloads;
        if let Some(running) =
            self.running.as_mut().filter(|running| ticket.stopped_in == Some((running.number, running.level)))
        {
            running.n_live = progress.n_live_rays as usize;
        }
        self.pace.record(timing);
    }

    /// The narrowing of the rays that are to be worked on next, if there are any and they have staging buffers.
    fn next_narrowing(&self) -> Option<Narrowing> {
        let waiting = self.waiting.front().filter(|_| self.n_started < self.n_read + 2);
        self.running.as_ref().map(|running| running.narrowing).or(waiting.map(|&(narrowing, ..)| narrowing))
    }

    fn start_sub_batch(&mut self, allowed_flops: f64) -> Action {
        let (narrowing, view, ref mut rest) = self.waiting[0];
        let in_time = if self.splits_batches { (allowed_flops / self.flops_per_sample) as usize } else { usize::MAX };
        let with_normals = view.with_normals != 0;
        let rows_per_sample = if with_normals { ROWS_PER_NORMAL } else { 1 };
        let room = (in_time.min(Skipping::STRIDE * self.capacity) / rows_per_sample).max(Skipping::STRIDE);
        // Sub-batches of equal size leave no remainder that is too small to fill the device.
        let n_rays = rest.len().div_ceil(rest.len().div_ceil(room / Skipping::STRIDE));
        let n_strides = if self.is_open_ended { 1 } else { room / Skipping::STRIDE / n_rays };
        let longest = self.n_samples.iter().fold(1, |longest, &n_samples| n_samples.max(longest));
        let stride = Skipping::STRIDE * n_strides.min(longest.div_ceil(Skipping::STRIDE));
        let pixels = rest.drain(..n_rays).collect();
        let view = ViewParams { n_rays: n_rays as u32, stride: stride as u32, ..view };
        self.waiting.retain(|(.., rest)| !rest.is_empty());
        let (number, merges) = (self.n_started, view.skipping.merge_width > 0.0);
        self.n_started += 1;
        let (level, n_rounds, n_live) = (0, None, n_rays);
        self.running =
            Some(SubBatch { number, narrowing, merges, with_normals, n_rays, stride, level, n_rounds, n_live });
        Action::Upload { turn: number % 2, view: Box::new(view), pixels }
    }
}

/// The operations that one ray of a full batch causes in one round.
pub(super) fn flops_per_round(field: &Field) -> u64 {
    (Skipping::STRIDE * field.flops_per_sample()) as u64
}
