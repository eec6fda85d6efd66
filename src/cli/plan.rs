//! `plan`: prints every limit, the bytes for each use, and which limit decided the batch and tile sizes.

use serde::Serialize;

use super::DONE;
use super::args::{PlanArgs, RenderArgs};
use super::columns::{name_of, table};
use super::commands::open_frames;
use super::flags::required;
use super::terminal::print;
use crate::backend::Kernel;
use crate::backend::device::{Device, DeviceInfo, DeviceKind, Recovery, Workspace, skip_failed_devices};
use crate::error::Result;
use crate::memory::{Bound, Bytes, Limit, Limits, PlannedBuffer};
use crate::metrics::Scoring;
use crate::model::field::Field;
use crate::render::{RenderOptions, Sampling};
use crate::report::{Destination, MemoryReport, Output, Reporting, Video};
use crate::run::scene::LoadedModel;
use crate::run::{HostDemand, Task};

/// The size of NeRF's synthetic scenes, which is assumed when neither a dataset nor a size is given.
const DEFAULT_FRAME: [u32; 2] = [800, 800];

#[derive(Serialize)]
struct Explanation {
    device: DeviceInfo,
    kernel: Kernel,
    sampling: Sampling,
    frame: [u32; 2],
    memory: MemoryReport,
    /// What the frames take in temporary files, if they are too large to keep in memory.
    disk_bytes: u64,
    budget_source: String,
    least_bytes: u64,
    device_limits: Limits,
    batch_bounds: Vec<Bound>,
    tile_bounds: Vec<Bound>,
    tile_limited_by: Limit,
    /// The columns of a strip of LPIPS, and the limit that decided them.
    #[serde(skip_serializing_if = "Option::is_none")]
    lpips_strip: Option<Bound>,
    buffers: Vec<PlannedBuffer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_devices: Vec<Explanation>,
}

/// Takes the flags of `render`, so that a command line can be planned by changing one word.
pub(super) fn run(PlanArgs { render: args, lpips }: &PlanArgs, json: bool) -> Result<u8> {
    let all @ RenderArgs { scene: args, size, path, .. } = args;
    let request = path.request()?;
    // A dataset's views are planned as `eval` would run them, which takes more of the host than `render` does.
    let is_scored = args.data.is_some() && request.is_none() && size.size.is_none();
    let destination = all.output.destination("plan", &[Output::Rgb], |_| true)?;
    let destination =
        Destination { shown: if is_scored { destination.shown.clone() } else { Vec::new() }, ..destination };
    let videos = request.as_ref().map(|_| Video::choose(&path.video.formats)).transpose()?.unwrap_or_default();
    let (scoring, reporting) = (is_scored.then(Scoring::default), Reporting::default());
    let task = Task { scoring, videos: &videos, ..Task::new(&destination, None, &reporting) };
    let (frame, demand, trained) = if args.data.is_some() || request.is_some() {
        let (trained, scene) = open_frames(all)?;
        (scene.frame(), HostDemand::of_views(&scene, &task, 1)?, trained)
    } else {
        let (trained, _) = LoadedModel::open(required(&args.model, "model")?, &args.settings.settings(), None)?;
        let frame = size.size.unwrap_or(DEFAULT_FRAME);
        (frame, HostDemand::of_frames(frame, &task, 1), trained)
    };
    let lpips = lpips.load(&mut Reporting::default(), None, Some(&trained.checkpoint), Some(frame), &destination)?;
    let (devices, options) = (args.device.device.open_all()?, RenderOptions { lpips, ..args.options() });
    let demand = HostDemand { n_devices: devices.len(), ..demand };
    let explain = |it: &mut Recovery| explain(&it.device, &options, &trained.field, frame, &demand);
    let plans = devices.iter().map(|device| device.with_recovery(explain));
    let mut plans = skip_failed_devices(plans.collect())?;
    let text = plans.iter().map(describe).collect::<Vec<_>>().join("\n\n");
    let first = plans.remove(0);
    print(&Explanation { other_devices: plans, ..first }, json, |_| text).map(|()| DONE)
}

fn explain(
    device: &Device,
    options: &RenderOptions,
    field: &Field,
    frame: [u32; 2],
    demand: &HostDemand<'_>,
) -> Result<Explanation> {
    let (kernel, workspace) = options.plan(device, field, frame)?;
    let host = demand.plan(workspace.budget.bytes);
    let memory = MemoryReport { peak_bytes: workspace.plan.total_bytes(), ..MemoryReport::of(&workspace, host.bytes) };
    let Workspace { budget, plan, .. } = workspace;
    Ok(Explanation {
        device: device.info(),
        kernel,
        sampling: options.sampling,
        frame,
        memory,
        disk_bytes: host.on_disk.map_or(0, |(_, bytes)| bytes),
        budget_source: budget.source,
        least_bytes: plan.least_bytes,
        device_limits: device.limits(),
        batch_bounds: plan.batch.map(|batch| batch.bounds).unwrap_or_default(),
        tile_bounds: plan.tile.bounds,
        tile_limited_by: plan.tile.limited_by,
        lpips_strip: plan.lpips.map(|columns| Bound { limit: columns.limited_by, allows: columns.size }),
        buffers: plan.buffers,
        other_devices: Vec::new(),
    })
}

fn describe(plan: &Explanation) -> String {
    let Explanation { device, kernel, sampling, frame: [width, height], memory, device_limits: limits, .. } = plan;
    let mut bounds = vec![["limit", "", "rays per batch", "tile side"].map(String::from)];
    for (limit, value) in [
        (Limit::Request, "--rays-per-batch, --tile".to_owned()),
        (Limit::Frame, format!("{width} x {height}")),
        (Limit::Budget, format!("{}, {}", Bytes(memory.budget_bytes), plan.budget_source)),
        (Limit::Binding, Bytes(limits.max_binding_bytes).to_string()),
        (Limit::Buffer, Bytes(limits.max_buffer_bytes).to_string()),
        (Limit::Dispatch, format!("{} workgroups", limits.max_workgroups)),
        (Limit::Time, format!("{} GFLOP a submission", limits.max_flops_per_submission / 1_000_000_000)),
    ] {
        let allows = |bounds: &[Bound]| {
            bounds.iter().find(|bound| bound.limit == limit).map_or("-".into(), |bound| bound.allows.to_string())
        };
        if device.kind != DeviceKind::Cpu || !matches!(limit, Limit::Binding | Limit::Buffer | Limit::Dispatch) {
            bounds.push([name_of(limit), value, allows(&plan.batch_bounds), allows(&plan.tile_bounds)]);
        }
    }

    let mut uses = vec![["use", "bytes", ""].map(String::from)];
    let row = |name: String, bytes: u64| [name, bytes.to_string(), Bytes(bytes).to_string()];
    uses.extend(memory.bytes_by_use.iter().map(|(purpose, &bytes)| row(name_of(purpose), bytes)));
    uses.extend([row("total".into(), memory.peak_bytes), row("least that would do".into(), plan.least_bytes)]);
    uses.extend([
        row("on the host, beside the budget".into(), memory.host_bytes),
        row("in temporary files".into(), plan.disk_bytes),
    ]);
    let batch = format!("n_rays_per_batch {}, limited by {}", memory.n_rays_per_batch, name_of(memory.limited_by));
    let tile = format!("tile side {}, limited by {}", memory.tile_size, name_of(plan.tile_limited_by));
    let strip =
        plan.lpips_strip.map(|it| format!("\nLPIPS strip {} columns, limited by {}", it.allows, name_of(it.limit)));
    let tile = tile + &strip.unwrap_or_default();
    let (bounds, uses) = (table(2, bounds), table(1, uses));
    format!("{device}, kernel {kernel}, {sampling} sampling\n\n{bounds}\n{uses}\n{batch}\n{tile}")
}
