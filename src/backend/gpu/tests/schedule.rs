//! Plays a view of 800 x 800 on a fast GPU that exists only as a clock.

use std::collections::VecDeque;

use bytemuck::Zeroable;

use super::super::pace::{NARROW_FLOP, Pace, Timing};
use super::super::rounds::{Action, MAX_IN_FLIGHT, Rounds, Ticket};
use super::*;
use crate::backend::Narrowing::{LastLevel, Nothing};

struct Played {
    rounds: Rounds,
    flops_per_second: f64,
    flops_per_sample: f64,
    /// The share of a batch's rays that is live in a level's round, for fast and for exact rays.
    live_share: fn(bool, usize) -> f64,
    /// The host's clock, and the time at which the device will have finished.
    now: f64,
    busy_until: f64,
    busy: (f64, f64),
    /// The rays of the part that is on the device, and its rounds so far in this level.
    part: (usize, usize),
    stride: usize,
    in_flight: VecDeque<(Ticket, Progress, f64, usize)>,
    counts: QueueCounts,
    longest: f64,
}

impl Played {
    /// The host records a dispatch in this time, and the device needs as long for one that has no threads.
    const DISPATCH_SECONDS: f64 = 5e-6;

    fn new(flops_per_second: f64, live_share: fn(bool, usize) -> f64) -> Self {
        let model = Model::mip_nerf(vec![synthetic::network(NetworkShape::PAPER, 1)]);
        let field = Field::new(&model, &model.stated).unwrap();
        Self {
            rounds: Rounds::new(&field, FULL_BATCH, Pace(1e12), true),
            flops_per_second,
            flops_per_sample: field.flops_per_sample() as f64,
            live_share,
            now: 0.0,
            busy_until: 0.0,
            busy: (0.0, 0.0),
            part: (0, 0),
            stride: 0,
            in_flight: VecDeque::new(),
            counts: QueueCounts::default(),
            longest: 0.0,
        }
    }

    fn top_up(&mut self) {
        while self.in_flight.len() < MAX_IN_FLIGHT
            && let Some((actions, ticket)) = self.rounds.next_submission()
        {
            let (mut n_dispatches, mut flops, mut n_live, mut n_read) = (1, 0.0, 0.0, 0);
            let (is_fast, mut counted) = (ticket.narrowing == LastLevel, 0.0);
            for action in actions {
                match action {
                    Action::Upload { view, .. } => {
                        (self.stride, n_dispatches) = (view.stride as usize, n_dispatches + 1)
                    }
                    Action::Normals => unreachable!("these views ask for no normals"),
                    Action::Prepare { n_rays, .. } => {
                        (self.part, n_live) = ((n_rays, 0), n_rays as f64);
                        n_dispatches += 2;
                    }
                    Action::Round { level } => {
                        n_live = (self.part.0 as f64 * (self.live_share)(is_fast, self.part.1)).ceil();
                        let stride = if level == 1 && is_fast { Skipping::STRIDE } else { self.stride };
                        let of_round = n_live * stride as f64 * self.flops_per_sample;
                        flops += of_round;
                        counted += of_round as f32 * if level == 1 && is_fast { NARROW_FLOP } else { 1.0 };
                        n_dispatches += FUSED_ROUNDS[level];
                        self.part.1 += 1;
                    }
                    Action::Download { n_rays, .. } => n_read += n_rays,
                }
            }
            let overhead = n_dispatches as f64 * Self::DISPATCH_SECONDS;
            self.now += overhead;
            self.counts.submissions += 1;
            self.counts.dispatches += n_dispatches as u64;
            self.counts.idle_waits += u64::from(self.busy_until < self.now);
            if self.in_flight.is_empty() {
                self.busy = (0.0, self.now);
            }
            self.longest = self.longest.max(flops / self.flops_per_second);
            self.busy_until = self.busy_until.max(self.now) + overhead + flops / self.flops_per_second;
            let progress = Progress { n_live_rays: n_live as u32, flops: counted };
            self.in_flight.push_back((ticket, progress, self.busy_until, n_read));
        }
    }

    /// A batch is whether it is fast, and its size.
    fn trace(&mut self, batches: &[(bool, usize)]) {
        for &(is_fast, n_rays) in batches {
            let skipping = Skipping { is_fast: is_fast.into(), merge_width: f32::from(is_fast), ..Skipping::NONE };
            self.rounds.add(
                &ViewParams { skipping, ..Zeroable::zeroed() },
                if is_fast { LastLevel } else { Nothing },
                &vec![[0; 2]; n_rays],
            );
            self.top_up();
        }
        let mut n_done = 0;
        while let Some((ticket, progress, end, n_read)) = self.in_flight.pop_front() {
            let seconds_waited = (end - self.now).max(0.0);
            self.now += seconds_waited;
            self.busy.0 += f64::from(progress.flops);
            let timing = Timing { flops: self.busy.0, seconds: self.now - self.busy.1, seconds_waited };
            self.rounds.finished(&ticket, progress, &timing);
            self.top_up();
            // The host stores the pixels of a batch that has arrived.
            self.now += 5e-8 * n_read as f64;
            n_done += n_read;
        }
        assert_eq!(n_done, batches.iter().map(|batch| batch.1).sum::<usize>());
    }

    /// These are the batches of `eval --fast` with an f16 kernel: the audit, and the view.
    fn audited_view(mut self) -> Self {
        self.trace(&[(false, 1024), (true, 1024)]);
        self.trace(&[(true, FULL_BATCH), (true, 800 * 800 - FULL_BATCH)]);
        self
    }
}

/// This is the largest batch that a binding of 2 GiB holds.
const FULL_BATCH: usize = 377_016;
/// The dispatches of a fused kernel's round, at a level that only places samples and at the last.
const FUSED_ROUNDS: [usize; 2] = [4, 6];

/// As in lego, a third of the rays meet the object, and a ray has 20 samples on average. Here one ray never ends early.
fn like_lego(is_fast: bool, round: usize) -> f64 {
    if is_fast { 0.36 * 0.86f64.powi(round as i32) } else { 1.0 }
}

#[test]
fn a_fast_gpu_gets_few_submissions_and_is_kept_busy() {
    let counts = Played::new(2e13, like_lego).audited_view().counts.since(QueueCounts::default());
    assert!(counts.submissions <= 60 && counts.dispatches <= 1500 && counts.idle_waits <= 2, "{counts:?}");
    println!("{counts:?}");
}

#[test]
fn a_slow_gpu_is_never_given_work_that_would_reset_it() {
    for flops_per_second in [3e11, 2e12, 2e14] {
        let longest = Played::new(flops_per_second, |_, _| 1.0).audited_view().longest;
        assert!((0.1..1.0).contains(&longest), "{flops_per_second}: {longest}");
    }
}

#[test]
fn a_level_ends_soon_after_its_last_ray() {
    let dispatches = |live_share| {
        let mut played = Played::new(1e12, live_share);
        played.trace(&[(true, 50_000)]);
        played.counts.dispatches
    };
    let (early, late) = (dispatches(|_, round| f64::from(round < 3)), dispatches(|_, _| 1.0));
    assert!(4 * early < late, "{early} and {late}");
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_a_small_batch_takes_a_level_in_one_round_and_gives_the_same_sums() {
    use crate::render::Target;
    let model = Model::mip_nerf(vec![synthetic::network(NetworkShape::ODD[3], 1)]);
    let field = Arc::new(Field::new(&model, &model.stated).unwrap());
    let skipping =
        Skipping { min_transmittance: 0.5, min_placing_transmittance: 0.5, min_weight: 0.01, ..Skipping::NONE };
    let (device, view) = (crate::testing::gpu(), Target::overview(&field, 2, 0.0).view_params(&field, skipping));
    let [(short, n_short), (long, n_long)] = [4, 4 * 32].map(|capacity| {
        let mut tracer =
            device.tracer(&field, Kernel::Fused, Sampling::Exact, capacity, &Ledger::new(u64::MAX)).unwrap();
        let (before, interrupt) = (device.queue_counts().unwrap(), Default::default());
        tracer.start(&view, Nothing, &[[0, 0], [1, 0], [0, 1], [1, 1]], &interrupt).unwrap();
        (tracer.finish(&interrupt).unwrap(), device.queue_counts().unwrap().since(before).dispatches)
    });
    assert!(short.iter().all(|sum| sum.n_colour_evaluations > 1 && sum.n_density_evaluations < 256), "{short:?}");
    assert_eq!(format!("{long:?}"), format!("{short:?}"));
    // These are the dispatches that are played above. Each level has two to prepare, and one is the stamp.
    assert_eq!(
        [n_short, n_long],
        [32, 1].map(|n_rounds| 2 * 2 + n_rounds * FUSED_ROUNDS.iter().sum::<usize>() as u64 + 1)
    );
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_the_last_rays_in_cascades_take_long_strides_and_give_the_same_sums() {
    use crate::render::Target;
    let model = crate::io::import::load(&crate::testing::test_file("../assets/demo")).unwrap().model;
    let field = Arc::new(Field::new(&model, &model.stated).unwrap());
    // The steps are short, and no ray ends early, so each ray has hundreds of samples.
    let view = ViewParams { step: 1e-3, ..Target::overview(&field, 64, 0.7).view_params(&field, Skipping::NONE) };
    let (device, pixels) = (crate::testing::gpu(), Vec::from_iter((28..36).map(|x| [x, 34])));
    let [(short, n_short), (long, n_long)] = [8, 128].map(|capacity| {
        let mut tracer =
            device.tracer(&field, Kernel::Direct, Sampling::Exact, capacity, &Ledger::new(u64::MAX)).unwrap();
        let (before, interrupt) = (device.queue_counts().unwrap(), Default::default());
        tracer.start(&view, Nothing, &pixels, &interrupt).unwrap();
        (tracer.finish(&interrupt).unwrap(), device.queue_counts().unwrap().since(before).dispatches)
    });
    assert!(short.iter().all(|sum| sum.n_density_evaluations > 200), "{short:?}");
    assert_eq!(format!("{long:?}"), format!("{short:?}"));
    assert!(2 * n_long < n_short, "{n_long} and {n_short}");
}
