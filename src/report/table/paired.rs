//! The mean difference between two methods' scores on the same views, and its interval by Student's t.

use distrs::StudentsT;

use crate::report::Metric;
use crate::report::stored::{StoredRun, StoredView};

#[derive(Clone, Copy)]
pub(super) struct Paired {
    pub mean: f64,
    /// The variance of that mean, and its degrees of freedom. There are none if there is only one view.
    variance: f64,
    freedom: f64,
}

impl Paired {
    /// Returns `None` if the runs have no view in common that both give a finite score.
    pub fn of_runs(metric: Metric, run: &StoredRun, against: &StoredRun) -> Option<Self> {
        let difference =
            |view: &StoredView| Some(metric.of(&view.scores)? - metric.of(&against.partner_of(view)?.scores)?);
        Self::of(&Vec::from_iter(run.views.iter().filter_map(difference).filter(|difference| difference.is_finite())))
    }

    fn of(differences: &[f64]) -> Option<Self> {
        let count = differences.len() as f64;
        let mean = differences.iter().copied().reduce(|a, b| a + b)? / count;
        let squares: f64 = differences.iter().map(|difference| (difference - mean).powi(2)).sum();
        Some(Self { mean, variance: squares / (count * (count - 1.0)).max(1.0), freedom: count - 1.0 })
    }

    /// The mean over scenes, whose degrees of freedom are Welch and Satterthwaite's.
    pub fn mean(scenes: &[Self]) -> Self {
        let sum = |term: fn(&Self) -> f64| scenes.iter().map(term).sum::<f64>();
        let (count, variance) = (scenes.len() as f64, sum(|scene| scene.variance));
        let least = scenes.iter().map(|scene| scene.freedom).fold(f64::INFINITY, f64::min);
        let freedom = match least > 0.0 && variance > 0.0 {
            true => (variance.powi(2) / sum(|scene| scene.variance.powi(2) / scene.freedom)).max(least),
            false => least,
        };
        Self { mean: sum(|scene| scene.mean) / count, variance: variance / count.powi(2), freedom }
    }

    /// Half the width of the 95% interval.
    pub fn margin(self) -> Option<f64> {
        // The crate's quantile is exact only for whole degrees of freedom, and rounding down widens the interval.
        (self.freedom > 0.0).then(|| StudentsT::ppf(0.975, (self.freedom + 1e-9).floor()) * self.variance.sqrt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_those_of_a_paired_t_test() {
        // Student's own data on two soporifics, whose 95% interval is from 0.7001 to 2.4599.
        let sleep = Paired::of(&[1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4]).unwrap();
        assert!((sleep.mean - 1.58).abs() < 1e-12 && (sleep.margin().unwrap() - 0.8799).abs() < 1e-4);

        // Two such scenes have 18 degrees of freedom, at which t is 2.1009 in place of 2.2622.
        let both = Paired::mean(&[sleep, sleep]);
        assert!((both.margin().unwrap() - 0.8799 * 2.1009 / 2.2622 / 2f64.sqrt()).abs() < 1e-4);

        let single = Paired::of(&[0.5]).unwrap();
        assert_eq!([single.margin(), Paired::mean(&[sleep, single]).margin()], [None, None]);
        assert_eq!(Paired::mean(&[Paired::of(&[0.0; 3]).unwrap()]).margin(), Some(0.0));
    }
}
