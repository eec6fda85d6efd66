//! `eval` and `compare` on a pattern, which scores every run that matches it into `DIR/LABEL/SCENE`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::flags::{GateArgs, OutputArgs};
use super::invocation::Invocation;
use super::progress::RunsProgress;
use super::terminal::{print, say};
use super::{DONE, FAILED, THRESHOLD_MISSED};
use crate::error::{Error, ErrorKind, Result};
use crate::logging;
use crate::report::index::{self, Outcome, Status};
use crate::report::junit::{self, Suite};
use crate::report::{
    Failure, Metric, Naming, OutputLock, RunReport, Shard, StoredRun, Table, TableFormat, TableOptions, folder_name,
    method_name,
};
use crate::run::Observer;
use crate::run::pattern::{Match, Names, PLACEHOLDERS, Pattern};

pub(super) struct ManyRuns<'a> {
    /// The models, or the renders.
    pub sources: Pattern<'a>,
    /// Whether a match that is a file can be a source. Any folder can.
    pub takes_file: fn(&Path) -> bool,
    /// The dataset or the photographs, which may be a pattern too.
    pub data: Option<&'a Path>,
    pub output: &'a OutputArgs,
    pub gates: &'a GateArgs,
    /// A shard takes whole runs, so all shards can write into one folder and nothing needs merging.
    pub shard: Option<Shard>,
    pub folder: PathBuf,
}

/// One match, and the flags that differ for it.
pub(super) struct OneRun {
    pub source: PathBuf,
    pub data: Option<PathBuf>,
    pub output: OutputArgs,
    pub gates: GateArgs,
    /// Its folder, within that of all the runs.
    pub subfolder: PathBuf,
}

impl ManyRuns<'_> {
    /// `score` gives a run's report. A run that fails does not stop the others.
    pub fn run(
        &self,
        invocation: &Invocation,
        mut score: impl FnMut(OneRun, &dyn Observer) -> Result<(RunReport, Status)>,
    ) -> Result<u8> {
        let matches = self.matches()?;
        self.gates.prepare()?;
        // Only the index needs this lock, and a shard writes none.
        let _lock = self
            .shard
            .is_none()
            .then(|| index::check_replaceable(&self.folder).and_then(|()| OutputLock::take(&self.folder)))
            .transpose()?;
        let own = Vec::from_iter(self.shard.unwrap_or(Shard::WHOLE).positions(matches.len()).map(|at| &matches[at]));
        let (progress, mut outcomes, mut suites) = (RunsProgress::new(own.len()), Vec::new(), Vec::new());
        for (found, number) in own.iter().zip(1..) {
            let [label, scene] = self.names(found);
            let (title, subfolder) = (format!("{label} on {scene}"), subfolder([&label, &scene]));
            progress.begin_run(format!("{number}/{} runs, {title}", own.len()));
            let scored = self.one(found, [&label, &scene]).and_then(|run| score(run, &progress));
            progress.end_run();
            let folder = self.folder.join(subfolder);
            let (status, mean, problems) = match scored {
                Ok((report, status)) => {
                    Failure::clear(&folder);
                    suites.extend(self.gates.junit.as_ref().map(|_| Suite::of(&report)));
                    (status, report.mean, report.gates.checks.into_iter().flat_map(|check| check.misses).collect())
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    return Err(error.with_remedy("run the same command again, which keeps what is finished"));
                }
                Err(error) => {
                    let earlier = match Failure::record(&folder, error.without_remedy().to_string()) {
                        Ok(false) => None,
                        Ok(true) => Some(format!("tables now leave out the earlier scores in {}", folder.display())),
                        Err(error) => Some(logging::worded(&error)),
                    };
                    suites.push(Suite::of_failure(&title, &logging::worded(&error)));
                    (Status::Failed, None, [logging::worded(&error)].into_iter().chain(earlier).collect::<Vec<_>>())
                }
            };
            let scores =
                Metric::phrases(&mean).into_iter().chain((status != Status::Scored).then(|| status.to_string()));
            say(&format!("[{number}/{}] {title}: {}", own.len(), Vec::from_iter(scores).join(", ")));
            problems.iter().for_each(|problem| log::error!("{title}: {problem}"));
            outcomes.push(Outcome { label, scene, folder, status, mean, problems });
        }
        drop(progress);
        self.gates.junit.as_deref().map(|path| junit::write(path, &suites)).transpose()?;
        self.conclude(&outcomes, invocation)
    }

    fn matches(&self) -> Result<Vec<Match>> {
        let given = [("--label", &self.output.names.label), ("--scene-name", &self.output.names.scene_name)];
        if let Some(((flag, _), _)) =
            given.iter().zip(self.sources.placeholders()).find(|((_, name), has)| *has && name.is_some())
        {
            return Err(Error::usage(
                format!("the pattern gives the name that {flag} would"),
                format!("leave out {flag}"),
            ));
        }
        let of_data = self.data.and_then(Pattern::of).map_or([false; 2], Pattern::placeholders);
        let is_unknown = |at: usize| of_data[at] && !self.sources.placeholders()[at] && given[at].1.is_none();
        if let Some(at) = (0..2).find(|&at| is_unknown(at)) {
            let cause = format!("the data's pattern has {}, and the runs' pattern does not", PLACEHOLDERS[at]);
            return Err(Error::usage(cause, format!("put it in both, or pass {}", given[at].0)));
        }
        let has_data = |[label, scene]: &Names| {
            let names = [label, scene].map(|name| name.as_deref().unwrap_or_default());
            self.data.and_then(Pattern::of).is_some_and(|data| data.filled(names).exists())
        };
        // The results may lie among the runs, and are none of them.
        let starts_in = self.sources.filled([""; 2]).ancestors().find_map(|it| it.canonicalize().ok());
        let results =
            self.folder.canonicalize().ok().filter(|it| !starts_in.is_some_and(|start| start.starts_with(it)));
        let is_result = |path: &Path| {
            results.as_ref().is_some_and(|results| path.canonicalize().is_ok_and(|it| it.starts_with(results)))
        };
        let matches =
            self.sources.matches(|path| (path.is_dir() || (self.takes_file)(path)) && !is_result(path), has_data);
        let none = || {
            Error::input(
                "nothing matches it",
                "check the pattern, in which {label} and {scene} are each part of one name",
            )
        };
        if matches.is_empty() { Err(none().in_file(&self.sources.filled(["{label}", "{scene}"]))) } else { Ok(matches) }
    }

    /// A name that the pattern lacks comes from its flag, or from the paths.
    fn names(&self, Match { names: [label, scene], paths, .. }: &Match) -> [String; 2] {
        let (flags, path) = (&self.output.names, &paths[0]);
        let scene = scene.clone().or(flags.scene_name.clone()).or(self.data.map(folder_name)).unwrap_or("scene".into());
        let fixed_part = || method_name(&Path::new(".").join(self.sources.fixed_text(path.is_file())), "");
        [label.clone().or(flags.label.clone()).or_else(fixed_part).unwrap_or("method".into()), scene]
    }

    fn one(&self, found: &Match, names @ [label, scene]: [&str; 2]) -> Result<OneRun> {
        let filled = |path: &Path| Pattern::of(path).map(|pattern| pattern.filled(names));
        let (mut output, mut gates, subfolder) = (self.output.clone(), self.gates.clone(), subfolder(names));
        output.out = Some(self.folder.join(&subfolder));
        (output.names.label, output.names.scene_name) = (Some(label.into()), Some(scene.into()));
        gates.baseline = gates.baseline.map(|path| {
            filled(&path).unwrap_or(if path.is_dir() && !OutputLock::holds_scores(&path) {
                path.join(&subfolder)
            } else {
                path
            })
        });
        gates.junit = None;
        let data = self.data.map(|path| filled(path).unwrap_or(path.into()));
        Ok(OneRun { source: found.path()?.into(), data, output, gates, subfolder })
    }

    /// Prints the table and writes the index. A shard has only some of the runs, so it does neither.
    fn conclude(&self, outcomes: &[Outcome], invocation: &Invocation) -> Result<u8> {
        let count = |status: Status| outcomes.iter().filter(|it| it.status == status).count();
        let n_missed = outcomes.iter().filter(|it| it.status != Status::Failed && !it.problems.is_empty()).count();
        let (n_scored, n_current, n_failed) = (count(Status::Scored), count(Status::Current), count(Status::Failed));
        let mut summary =
            format!("{n_scored} runs scored, {n_current} current, {n_failed} failed, {n_missed} missed a gate; ");
        let table = (self.shard.is_none() && n_failed < outcomes.len()).then(|| table_of(outcomes)).transpose()?;
        if self.shard.is_some() {
            summary += "when all shards are done, the same command without --shard gives the table and the index";
        } else {
            index::write(&self.folder, outcomes, table.as_ref())?;
            summary += &format!("open {}", index::path_in(&self.folder).display());
        }
        let text = table.as_ref().map(|table| table.text(TableFormat::Md) + "\n").unwrap_or_default() + &summary;
        print(&json!({"runs": outcomes, "table": table}), invocation.json, |_| text)?;
        Ok(if n_failed > 0 {
            FAILED
        } else if n_missed > 0 {
            THRESHOLD_MISSED
        } else {
            DONE
        })
    }
}

fn table_of(outcomes: &[Outcome]) -> Result<Table> {
    let (failed, scored): (Vec<_>, Vec<_>) = outcomes.iter().partition(|it| it.status == Status::Failed);
    let mut runs = StoredRun::read_quietly(&Vec::from_iter(scored.iter().map(|it| it.folder.clone())))?;
    let labels = Naming::default().apply(&mut runs, &[])?;
    let mut table = Table::new(&runs, &TableOptions { labels, allows_mixed: true, ..TableOptions::default() })?;
    table.notes.extend(failed.iter().map(|it| format!("{} on {} failed, and has no score.", it.label, it.scene)));
    Ok(table)
}

/// A name that was given by a flag may have a slash, or be a pair of dots.
fn subfolder(names: [&str; 2]) -> PathBuf {
    let safe = |name: &str| {
        if name.chars().all(|it| it == '.') { format!("_{name}") } else { name.replace(std::path::is_separator, "_") }
    };
    names.map(safe).iter().collect()
}
