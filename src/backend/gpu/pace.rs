//! How much work goes into one submission, from the time that earlier ones took. No result depends on it.

/// This is an eighth of the two seconds after which Windows resets a GPU.
pub(super) const SECONDS_PER_SUBMISSION: f64 = 0.25;
/// One slow submission may have met another job or a compilation, so it lowers the rate by at most this factor.
const MAX_SLOWDOWN: f64 = 8.0;

/// An operation in f16 counts as this much of one in f32. So a pace that was learnt in empty space is not far too high
/// for the rounds that meet density, even if the narrow kernel is sixteen times as fast.
pub(super) const NARROW_FLOP: f32 = 0.25;

/// The operations a second that a device is known to reach.
#[derive(Clone, Copy)]
pub(super) struct Pace(pub f64);

/// What the host saw of one submission.
pub(super) struct Timing {
    /// The operations since the queue was last empty, and the time since then. The device is at least that fast.
    pub flops: f64,
    pub seconds: f64,
    /// The time that the host waited for it, after all earlier ones were done. The device took this long at least.
    pub seconds_waited: f64,
}

impl Pace {
    pub fn flops_per_submission(self) -> f64 {
        SECONDS_PER_SUBMISSION * self.0
    }

    /// A submission that had little to do says nothing about the device, so only one that took too long lowers the rate.
    pub fn record(&mut self, Timing { flops, seconds, seconds_waited }: &Timing) {
        if *seconds_waited > 2.0 * SECONDS_PER_SUBMISSION {
            self.0 /= (seconds_waited / SECONDS_PER_SUBMISSION).min(MAX_SLOWDOWN);
        }
        self.0 = self.0.max(flops / seconds.max(1e-6)).max(1.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fills a share of each submission on a device of this speed and a millisecond of latency. Returns the last time.
    fn settle(pace: &mut Pace, speed: f64, share: f64) -> f64 {
        for _ in 0..6 {
            let flops = share * pace.flops_per_submission();
            let seconds = 1e-3 + flops / speed;
            pace.record(&Timing { flops, seconds, seconds_waited: seconds });
        }
        pace.flops_per_submission() / speed
    }

    #[test]
    fn submissions_settle_near_their_time_on_any_device() {
        let mut pace = Pace(1e12);
        for (speed, share) in [(2e14, 0.1), (3e10, 1.0), (2e13, 1.0)] {
            let seconds = settle(&mut pace, speed, share);
            assert!((0.2..=0.5).contains(&seconds), "{speed}: {seconds}");
        }
    }

    #[test]
    fn empty_space_does_not_change_the_pace() {
        let mut pace = Pace(1e12);
        settle(&mut pace, 1e12, 0.0);
        assert_eq!(pace.0, 1e12);
    }
}
