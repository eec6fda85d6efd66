//! The scores that a run must reach, and whether it did.

use serde::Serialize;

use super::baseline::Losses;
use super::facts::listed;
use super::{Baseline, Metric, RunReport};
use crate::caveat::Caveat;
use crate::error::{Error, Result, Setting};
use crate::metrics::{Decibels, Estimate};
use crate::model::lpips::{Backbone, LpipsHashes};

const DEFAULT_MAX_LPIPS_RISE: f64 = 0.002;

#[derive(Default)]
pub(crate) struct Gates {
    /// The worst mean that is allowed of each of these metrics.
    pub limits: Vec<(Metric, f64)>,
    pub baseline: Option<Baseline>,
    /// How far a view's PSNR may fall below the baseline's.
    pub max_drop: f64,
    /// These two hold for each network that the run's LPIPS uses.
    pub max_lpips: Option<f64>,
    pub max_lpips_rise: Option<f64>,
    /// Whether views were left out on purpose, so that the baseline's other views are not missed.
    pub is_subset: bool,
    /// Whether LPIPS was turned off on purpose, so that the baseline's is not missed.
    pub is_without_lpips: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct Verdict {
    pub passed: bool,
    pub checks: Vec<GateCheck>,
}

#[derive(Debug, Serialize)]
pub(crate) struct GateCheck {
    /// The flag that set the limit, such as `min-psnr`.
    pub gate: &'static str,
    pub limit: f64,
    /// This is `None` if the run has no such score, which counts as a miss.
    pub value: Option<Decibels>,
    pub passed: bool,
    /// A sentence for each way in which the gate was missed, the worst first.
    pub misses: Vec<String>,
}

impl GateCheck {
    fn new(gate: &'static str, limit: f64, value: Option<f64>, misses: Vec<String>) -> Self {
        Self { gate, limit, value: value.map(Decibels), passed: misses.is_empty(), misses }
    }

    /// The value is the greatest loss, and each loss above the limit is a miss, after those in `misses`.
    fn of_losses(gate: &'static str, limit: f64, mut losses: Losses, mut misses: Vec<String>) -> Self {
        losses.sort_by(|a, b| b.0.total_cmp(&a.0));
        let worst = losses.first().map(|(loss, _)| *loss);
        misses.extend(losses.into_iter().filter(|(loss, _)| *loss > limit).map(|(_, sentence)| sentence));
        Self::new(gate, limit, worst, misses)
    }

    /// The gate's name, limit, value and verdict, for a table.
    pub fn cells(&self) -> [String; 4] {
        let value = self.value.map_or("-".into(), |value| format!("{value:.4}"));
        [self.gate.into(), self.limit.to_string(), value, if self.passed { "passed" } else { "missed" }.into()]
    }
}

impl Default for Verdict {
    fn default() -> Self {
        Self { passed: true, checks: Vec::new() }
    }
}

impl Verdict {
    pub fn sentence(&self) -> String {
        let missed = Vec::from_iter(self.checks.iter().filter(|check| !check.passed).map(|check| check.gate));
        match self.checks.len() {
            0 => "no gate was set".into(),
            _ if self.passed => "passed".into(),
            _ => format!("FAILED: missed {}", missed.join(" and ")),
        }
    }
}

impl Gates {
    pub fn is_any_set(&self) -> bool {
        !self.limits.is_empty() || self.max_lpips.is_some() || self.baseline.is_some()
    }

    /// Refuses, before the work, gates that cannot be checked with these networks.
    pub fn check_lpips(&self, hashes: &LpipsHashes) -> Result<()> {
        if hashes.is_empty() && self.max_lpips.or(self.max_lpips_rise).is_some() {
            let error = Error::usage("a gate on LPIPS needs a network", "score with `lpips=vgg`, or with `lpips=alex`");
            return Err(error.about([Setting::Lpips]));
        }
        self.baseline.as_ref().map_or(Ok(()), |baseline| baseline.check_lpips(hashes, self.is_without_lpips))
    }

    /// Adds the verdict to the report, and each view's change from the baseline.
    pub fn judge(&self, report: &mut RunReport) {
        // A shard is empty if there are more shards than views, and that misses no gate.
        if report.views.is_empty() && report.shard().is_some() {
            return;
        }
        // A mean over the other views says nothing of these, which may be the worst.
        let unscored = listed(&report.skipped).filter(|_| report.rendering.is_some() && report.training.is_none());
        let unscored = unscored.map(|names| {
            format!("these views were asked for, and could not be scored: {names}; restore their photographs, or choose the others with --views")
        });
        let metric = |backbone| if backbone == Backbone::Alex { Metric::LPIPS_ALEX } else { Metric::LPIPS_VGG };
        let of_lpips = report.backbones().filter_map(|backbone| Some((metric(backbone), self.max_lpips?)));
        let mut checks = Vec::from_iter(self.limits.iter().copied().chain(of_lpips).map(|(metric, limit)| {
            let value = metric.of(&report.finite_mean());
            let misses = miss_of_mean(metric, limit, value, report.estimate).into_iter().chain(unscored.clone());
            GateCheck::new(metric.gate, limit, value, misses.collect())
        }));
        if let Some(baseline) = &self.baseline {
            let [drops, rises] = baseline.compare(&mut report.views);
            report.warnings.extend(baseline.other_sampling(report).as_ref().map(Caveat::of));
            checks.push(GateCheck::of_losses(
                "max-drop",
                self.max_drop,
                drops,
                baseline.unscored(report, self.is_subset),
            ));
            if !rises.is_empty() || self.max_lpips_rise.is_some() {
                let lacking = rises.is_empty().then(|| "the baseline has no LPIPS by this run's network".into());
                let limit = self.max_lpips_rise.unwrap_or(DEFAULT_MAX_LPIPS_RISE);
                checks.push(GateCheck::of_losses("max-lpips-rise", limit, rises, Vec::from_iter(lacking)));
            }
        }
        report.gates = Verdict { passed: checks.iter().all(|check| check.passed), checks };
    }
}

fn miss_of_mean(metric: Metric, limit: f64, mean: Option<f64>, estimate: Option<Estimate>) -> Option<String> {
    if metric == Metric::PSNR && estimate.is_some_and(|estimate| estimate.may_be_either_side_of(limit)) {
        let remedy = "give that limit to each shard, so that it samples until the whole run is clear of it";
        return Some(format!("the estimate's interval holds the limit of {limit} dB; {remedy}"));
    }
    let source = if estimate.is_some() { "by its estimate, " } else { "" };
    let bound = if metric.is_higher_better { "" } else { "at most " };
    let text = mean.map_or("undefined".into(), |mean| format!("{mean:.4}"));
    let miss = format!("{source}the mean {} is {text}, and {bound}{limit} is required", metric.title);
    mean.is_none_or(|mean| metric.is_better(limit, mean)).then_some(miss)
}
