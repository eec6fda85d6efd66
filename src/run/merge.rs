//! `merge`: the shards of one run, joined as if one machine had made them all.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::error::{Error, Result, Setting};
use crate::interrupt::Interrupt;
use crate::io::dataset::is_safe_name;
use crate::render::Sampling;
use crate::report::{
    Destination, DeviceReport, JOURNAL, OutputLock, PAGE, REPORT, Rendering, Reporting, Results, RunIdentity,
    RunReport, Shard, Video, ViewReport, differing,
};

/// How many missing shards an error lists.
const N_LISTED: usize = 20;

/// Every shard of one run, in order, each with all its files.
pub(crate) struct Shards(Vec<FinishedShard>);

struct FinishedShard {
    source: Destination,
    shard: Shard,
    report: RunReport,
    rendering: Rendering,
}

impl Shards {
    pub fn open(folders: &[PathBuf]) -> Result<Self> {
        let mut parts: BTreeMap<usize, FinishedShard> = BTreeMap::new();
        for folder in folders {
            let part = FinishedShard::open(folder).map_err(|error| error.in_file(folder))?;
            if let Some(first) = parts.values().next()
                && let Some(what) = first.difference(&part)
            {
                let cause = format!("it does not match {}: {what}", first.source.folder.display());
                let (error, runs) = (Error::input(cause, "merge the shards of one command line"), [first, &part]);
                // The advice is for the shard that has the default sampling and rays, because flags can give it the other's.
                let [by_default, other] = match runs.map(|shard| &shard.rendering.run) {
                    [a, b] if a.protocol.sampling == Sampling::Fast || b.protocol.trained_downscale.is_some() => [b, a],
                    runs => runs,
                };
                return Err(by_default.advise_to_match(other, error).in_file(folder));
            }
            let shard = part.shard;
            if let Some(other) = parts.insert(shard.index, part) {
                let cause = format!("shard {shard} is given twice: {} holds it too", other.source.folder.display());
                return Err(Error::input(cause, "give each shard once").in_file(folder));
            }
        }
        let first = parts.values().next().ok_or_else(|| Error::usage("no shard is named", "give their folders"))?;
        let count = first.shard.count;
        let missing = (0..count).filter(|index| !parts.contains_key(index)).take(N_LISTED);
        let missing: Vec<String> = missing.map(|index| Shard { index, count }.to_string()).collect();
        if !missing.is_empty() {
            let n_missing = count - parts.len();
            let more = if n_missing > N_LISTED { " and more" } else { "" };
            let cause = format!("{n_missing} of {count} shards missing: {}{more}", missing.join(", "));
            return Err(Error::input(cause, "run each with its `shard`, and give every folder").about([Setting::Shard]));
        }
        Ok(Self(parts.into_values().collect()))
    }

    pub fn is_subset(&self) -> bool {
        self.0[0].rendering.run.is_subset
    }

    /// Returns a destination that has the same files as the shards, but in `folder`.
    pub fn destination(&self, folder: &Path) -> Result<Destination> {
        let is_source = |part: &FinishedShard| part.source.folder.canonicalize().ok() == folder.canonicalize().ok();
        if self.0.iter().any(is_source) {
            return Err(Error::would_overwrite(folder, "it is one of the shards"));
        }
        Ok(Destination { folder: folder.to_owned(), ..self.0[0].source.clone() })
    }

    /// Copies the shards' files, and leaves the shards unchanged.
    pub fn merge(
        &self,
        destination: &Destination,
        reporting: &Reporting,
        videos: &[Video],
        interrupt: &Interrupt,
    ) -> Result<RunReport> {
        let FinishedShard { report: first, rendering, .. } = &self.0[0];
        reporting.gates.check_lpips(&rendering.run.protocol.lpips)?;
        if let Some(baseline) = &reporting.gates.baseline {
            baseline.check(&rendering.run.protocol, self.0.iter().flat_map(|part| &part.report.views))?;
        }
        let mut run = RunIdentity { shard: None, ..rendering.run.clone() };
        if self.0.iter().any(|part| part.rendering.run.protocol.precision != run.protocol.precision) {
            run.protocol.precision = "mixed".into();
        }
        let (mut views, mut names) = (BTreeMap::new(), HashSet::new());
        for part in &self.0 {
            for (position, view) in part.shard.positions(run.n_views).zip(&part.report.views) {
                if !names.insert(&view.name) {
                    let cause = format!("its view {} appears twice", view.name);
                    return Err(Error::input(cause, "run the shard again").in_file(&part.source.folder));
                }
                let device = view.device.as_ref().map(|label| part.label(label));
                views.insert(position, (part, ViewReport { device, ..view.clone() }));
            }
        }

        let lock = &OutputLock::take(&destination.folder)?;
        let files =
            destination.planned(views.values().map(|(_, it)| (&*it.name, it.index)), rendering.step.unwrap_or(0));
        let of_videos = videos.iter().filter(|_| rendering.fps.is_some()).flat_map(|video| video.paths(destination));
        lock.plan(destination, files.into_iter().chain(of_videos), [])?;
        views.values().try_for_each(|(part, view)| destination.copy(lock, view, &part.source))?;
        let devices = self.0.iter().flat_map(|part| {
            part.rendering.devices.iter().map(|it| DeviceReport { label: part.label(&it.label), ..it.clone() })
        });
        let (rays_per_second, views) = (self.rays_per_second(), views.into_values().map(|(_, view)| view).collect());
        // The caveats that a shard's views imply are left out, because the merged report derives them from all the views.
        let caveats = Vec::from_iter(self.0.iter().flat_map(|FinishedShard { report, .. }| {
            let implied = report.implied_caveats();
            report.warnings.iter().filter(move |caveat| !implied.contains(caveat)).cloned()
        }));
        let results = Results {
            version: first.version.clone(),
            about: first.about.clone(),
            views,
            skipped: first.skipped.clone(),
            caveats: caveats.clone(),
            memory: first.memory.clone(),
            device: first.device.clone(),
            rendering: Some(Rendering { devices: devices.collect(), rays_per_second, run, ..rendering.clone() }),
            comparison: None,
            training: None,
        };
        let report = reporting.build(results, Some(lock));
        let of_shards = [caveats, report.implied_caveats()].concat();
        report.warnings.iter().filter(|caveat| of_shards.contains(caveat)).for_each(|caveat| log::warn!("{caveat}"));
        reporting.write(&report, Some((lock, destination)), &[])?;
        videos.iter().try_for_each(|video| video.write(lock, &report, destination, interrupt)).map(|()| report)
    }

    /// The rate is computed as if the shards had run one after another.
    fn rays_per_second(&self) -> f64 {
        let timed = self.0.iter().filter(|part| part.rendering.rays_per_second > 0.0);
        let (n_pixels, seconds) = timed.fold((0.0, 0.0), |(n_pixels, seconds), part| {
            let own: f64 = part.report.views.iter().map(|view| f64::from(view.width) * f64::from(view.height)).sum();
            (n_pixels + own, seconds + own / part.rendering.rays_per_second)
        });
        n_pixels / f64::max(seconds, 1e-9)
    }
}

impl FinishedShard {
    fn open(folder: &Path) -> Result<Self> {
        let refuse = |cause: String| Error::input(cause, "run the shard again, with `resume`").about([Setting::Resume]);
        if folder.is_file() {
            return Err(Error::usage("it is a file", "give the folder that the shard wrote"));
        }
        if folder.join(JOURNAL).exists() {
            let remedy = "wait for it, or run it again with `resume`";
            return Err(Error::input("its run is unfinished", remedy).about([Setting::Resume]));
        }
        let (report, rendering) = RunReport::read(&folder.join(REPORT))?;
        let RunIdentity { files, n_views, shard, .. } = &rendering.run;
        let not_a_shard = Error::input("it is not a shard", "give folders that were made with `shard`");
        let shard = shard.filter(|shard| shard.index < shard.count).ok_or(not_a_shard.about([Setting::Shard]))?;
        let n_own = shard.positions(*n_views).len();
        if report.views.len() != n_own {
            return Err(refuse(format!("it has {} views, and shard {shard} should have {n_own}", report.views.len())));
        }
        // Paths are made from our own patterns and from safe names, so that a report cannot choose them.
        let source = Destination::of_files(folder, files, folder.join(PAGE).exists())
            .ok_or_else(|| refuse("it lists files that this version does not write".into()))?;
        for view in &report.views {
            if !is_safe_name(&view.name) {
                return Err(refuse(format!("`{}` is not the name of a view", view.name)));
            }
            if let Some(path) = source.missing_file_of(view) {
                return Err(refuse("it is missing".into()).in_file(&path));
            }
        }
        Ok(Self { source, shard, report, rendering })
    }

    fn label(&self, device: &str) -> String {
        format!("shard {}: {device}", self.shard.index)
    }

    /// Describes the first difference that shows `other` to be part of another run.
    fn difference(&self, other: &Self) -> Option<String> {
        let facts = |Self { report, rendering, shard, .. }: &Self| {
            [
                ("version", json!(report.version)),
                ("number of shards", json!(shard.count)),
                ("number of views", json!(rendering.run.n_views)),
                ("list of files", json!(rendering.run.files)),
                ("frame rate", json!(rendering.fps)),
            ]
        };
        self.rendering.run.difference(&other.rendering.run).or_else(|| {
            facts(self).iter().zip(facts(other)).find_map(|((what, ours), (_, theirs))| differing(what, &theirs, ours))
        })
    }
}
