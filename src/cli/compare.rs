//! `compare`: scores one set of renders, or each one that matches a pattern.

use super::args::CompareArgs;
use super::flags::required;
use super::invocation::Invocation;
use super::many::{ManyRuns, OneRun};
use super::progress::Progress;
use super::signals;
use crate::backend::device::Device;
use crate::error::{Error, Result};
use crate::io::images::is_image_path;
use crate::model::lpips::LpipsNetwork;
use crate::render::RenderOptions;
use crate::report::index::Status;
use crate::report::{ComparisonProtocol, Destination, Output, RunReport};
use crate::run::pattern::Pattern;
use crate::run::scene::Selection;
use crate::run::{self, Comparison, Observer, Renders};

pub(super) fn run(args: &CompareArgs, invocation: &Invocation) -> Result<u8> {
    let Some(sources) = Pattern::of(&args.predicted) else {
        let (report, destination) = score(args, &|| args.device.device.open_first(), invocation, &Progress::new())?;
        return invocation.conclude(&report, destination.as_ref());
    };
    let (device, folder) =
        (args.device.device.open_first()?, args.output.destination("compare", &[], |_| true)?.folder);
    let (data, output, gates) = (args.truth.as_deref().or(args.data.as_deref()), &args.output, &args.gates);
    let many = ManyRuns { sources, takes_file: is_image_path, data, output, gates, shard: None, folder };
    // Nothing records which renders were scored, so no run can be known to be current.
    many.run(invocation, |OneRun { source, data, output, gates, .. }, observer| {
        let names = [&output.names.label, &output.names.scene_name].map(|name| name.as_deref().unwrap_or_default());
        let masks = args.masks.as_deref().map(|path| Pattern::of(path).map_or(path.into(), |it| it.filled(names)));
        let (truth, data) = if args.truth.is_some() { (data, None) } else { (None, data) };
        let args = CompareArgs { predicted: source, truth, data, masks, output, gates, ..args.clone() };
        score(&args, &|| Ok(device.clone()), invocation, observer).map(|(report, _)| (report, Status::Scored))
    })
}

fn score(
    args: &CompareArgs,
    device: &dyn Fn() -> Result<Device>,
    invocation: &Invocation,
    observer: &dyn Observer,
) -> Result<(RunReport, Option<Destination>)> {
    let asked = args.output.destination("compare", &[], |output| output == Output::Rgb || output.needs_photo())?;
    let destination = Some(&asked).filter(|_| args.output.out.is_some() || args.output.outputs.is_some());
    let selection = Selection { masked: args.masked && args.masks.is_none(), ..args.views.selection() };
    let renders = Renders { path: &args.predicted, only: args.only.as_deref(), panel: args.panel };
    let mut comparison = match &args.truth {
        Some(_) if selection.masked => {
            return Err(Error::usage("--masked needs a dataset's masks", "pass --data PATH, or pass --masks DIR"));
        }
        Some(truth) => Comparison::of_files(renders, truth, selection.factor())?,
        None => Comparison::with_dataset(renders, required(&args.data, "data")?, &selection, args.masks.is_some())?,
    };
    if let Some(masks) = &args.masks {
        comparison = comparison.with_masks(masks)?;
    }
    comparison.check_paired(args.gates.strict)?;
    let reporting =
        &mut args.gates.open(args.output.names.reporting(invocation), destination, selection.is_subset())?;
    reporting.gates.is_any_set().then(|| comparison.check_for_gates()).transpose()?;
    let lpips = args.lpips.load(reporting, args.protocol.backbone(), None, Some(comparison.frame()), &asked)?;
    let protocol = ComparisonProtocol {
        lpips: LpipsNetwork::hashes(&lpips),
        name: args.protocol,
        background: args.background.or(args.protocol.background()).unwrap_or([1.0; 3]),
        masked: args.masked || args.masks.is_some(),
        split: args.data.as_ref().map(|_| selection.split),
        downscale: selection.downscale.or(args.data.as_ref().map(|_| 1)),
    };
    let options = RenderOptions { lpips, ..args.device.options(None, signals::RERUN) };
    let report = run::compare(&comparison, &device()?, options, protocol, destination, reporting, observer)?;
    Ok((report, destination.cloned()))
}
