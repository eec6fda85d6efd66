//! The scores that a run must reach, and whether it did.

use serde::{Serialize, Serializer};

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
    #[serde(serialize_with = "with_infinity")]
    pub value: Option<f64>,
    pub passed: bool,
    /// A sentence for each way in which the gate was missed, the worst first.
    pub misses: Vec<String>,
}

fn with_infinity<S: Serializer>(value: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    value.map(Decibels).serialize(serializer)
}

impl GateCheck {
    fn new(gate: &'static str, limit: f64, value: Option<f64>, misses: Vec<String>) -> Self {
        Self { gate, limit, value, passed: misses.is_empty(), misses }
    }

    /// The gate's name, limit, value and verdict, for a table.
    pub fn cells(&self) -> [String; 4] {
        let verdict = if self.passed { "passed" } else { "missed" };
        [
            self.gate.into(),
            self.limit.to_string(),
            self.value.map_or("-".into(), |it| format!("{it:.4}")),
            verdict.into(),
        ]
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

    /// Refuses, before the work, gates that a run with these networks could not be held to.
    pub fn check_lpips(&self, hashes: &LpipsHashes) -> Result<()> {
        if hashes.is_empty() && self.max_lpips.or(self.max_lpips_rise).is_some() {
            return Err(Error::usage(
                "a gate on LPIPS needs a network",
                "score with `lpips=vgg`, or with `lpips=alex`",
            )
            .about([Setting::Lpips]));
        }
        self.baseline.as_ref().map_or(Ok(()), |baseline| baseline.check_lpips(hashes, self.is_without_lpips))
    }

    /// Adds the verdict to the report, and each view's change from the baseline.
    pub(super) fn judge(&self, report: &mut RunReport) {
        // A shard is empty if there are more shards than views, and that misses no gate.
        if report.views.is_empty() && report.shard().is_some() {
            return;
        }
        // A mean over the other views says nothing of these, which may be the worst.
        let unscored = listed(&report.skipped).filter(|_| report.rendering.is_some() && report.training.is_none());
        let unscored = unscored.map(|names| {
            format!("these views were asked for, and could not be scored: {names}; restore their photographs, or choose the others with --views")
        });
        let check = |&(metric, limit): &(Metric, f64)| {
            let value = report.finite_mean().and_then(|mean| metric.of(&mean));
            let miss = value.is_none_or(|value| metric.is_better(limit, value)).then(|| {
                let mean = value.map_or("undefined".into(), |mean| format!("{mean:.4}"));
                let bound = if metric.is_higher_better { "" } else { "at most " };
                format!("the mean {} is {mean}, and {bound}{limit} is required", metric.title)
            });
            let holds = |it: &Estimate| metric == Metric::PSNR && it.may_be_either_side_of(limit);
            let miss = match report.estimate.filter(holds) {
                Some(_) => Some(format!(
                    "the estimate's interval holds the limit of {limit} dB; give that limit to each shard, so that it \
                     samples until the whole run is clear of it"
                )),
                None if report.estimate.is_some() => miss.map(|miss| format!("by its estimate, {miss}")),
                None => miss,
            };
            GateCheck::new(metric.gate, limit, value, miss.into_iter().chain(unscored.clone()).collect())
        };
        let mut checks = Vec::from_iter(self.limits.iter().map(check));
        let metric = |backbone| if backbone == Backbone::Alex { Metric::LPIPS_ALEX } else { Metric::LPIPS_VGG };
        checks.extend(report.backbones().filter_map(|backbone| Some(check(&(metric(backbone), self.max_lpips?)))));
        if let Some(baseline) = &self.baseline {
            baseline.add_changes(&mut report.views);
            report.warnings.extend(baseline.other_sampling(report).as_ref().map(Caveat::of));
            let drops = report.views.iter().filter_map(|view| Some(0.0 - view.psnr_change?.0));
            let misses = baseline.regressions(report, self.max_drop, self.is_subset);
            checks.push(GateCheck::new("max-drop", self.max_drop, drops.reduce(f64::max), misses));
            let (rises, limit) = (baseline.lpips_rises(report), self.max_lpips_rise.unwrap_or(DEFAULT_MAX_LPIPS_RISE));
            if let Some(&(worst, _)) = rises.first() {
                let misses = rises.into_iter().filter(|(rise, _)| *rise > limit).map(|(_, line)| line).collect();
                checks.push(GateCheck::new("max-lpips-rise", limit, Some(worst), misses));
            } else if self.max_lpips_rise.is_some() {
                let miss = "the baseline has no LPIPS by this run's network".into();
                checks.push(GateCheck::new("max-lpips-rise", limit, None, vec![miss]));
            }
        }
        report.gates = Verdict { passed: checks.iter().all(|check| check.passed), checks };
    }
}
