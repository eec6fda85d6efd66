//! Faults injected at the ledger and at the submit.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::dataset::Split;
use crate::device::Device;
use crate::model::Settings;
use crate::render::{RenderOptions, Sampling, Sizing};
use crate::report::{Destination, Layout, Output, Report};
use crate::testing::faults::{FREE_BYTES, LOSSES, N_SUBMISSIONS};
use crate::testing::{gpu, on_both_back_ends, test_file};

on_both_back_ends!(a_plan_shrinks_to_the_memory_that_is_left_with_the_same_pixels);

struct Counter(AtomicUsize);

impl Observer for Counter {
    fn advance(&self, n_units: usize) {
        self.0.fetch_add(n_units, Ordering::Relaxed);
    }

    fn is_interrupted(&self) -> bool {
        false
    }
}

/// The files' bytes, and the scores.
type Results = (Vec<Vec<u8>>, Option<Scores>);

/// No ray may be rendered twice.
fn run(device: &Device, max_rays: Option<u32>) -> Result<(Report, Results)> {
    let settings = Settings { samples: Some(8), ..Settings::default() };
    let scene = Scene::open(
        &test_file("tiny/models/mip-flax"),
        &test_file("tiny/spheres"),
        &settings,
        Selection::whole(Split::Test, 2),
    )?;
    let folder = tempfile::tempdir().unwrap();
    let outputs = vec![Output::Rgb, Output::Normals];
    let destination = Destination {
        folder: folder.path().into(),
        outputs,
        raw: vec![crate::raster::RawFormat::Npy],
        layout: Layout::Raybatch,
        shown: vec![],
        depth_scale: 1.0,
    };
    let options =
        RenderOptions { sizing: Sizing { max_rays, ..Sizing::default() }, ..RenderOptions::new(Sampling::Exact) };
    let (task, counter) =
        (Task { destination: &destination, scoring: Some(Scoring::Mipnerf), resume: false }, Counter(0.into()));
    let report = evaluate(&scene, device, &options, task, &counter)?;
    assert_eq!(
        counter.0.into_inner(),
        report.views.iter().map(|view| (view.width * view.height) as usize).sum::<usize>()
    );
    let files = ["rgb/r_0.npy", "rgb/r_1.npy", "normals/r_0.npy", "normals/r_1.npy"];
    let results = (files.map(|name| fs::read(folder.path().join(name)).unwrap()).to_vec(), report.mean);
    Ok((report, results))
}

fn a_plan_shrinks_to_the_memory_that_is_left_with_the_same_pixels(device: &Device) {
    let (whole, want) = run(device, None).unwrap();
    FREE_BYTES.set(whole.memory.peak_bytes * 7 / 10);
    let (shrunk, got) = run(device, None).unwrap();
    assert!(got == want && shrunk.memory.peak_bytes <= FREE_BYTES.get());
    assert!(shrunk.memory.n_rays_per_batch < whole.memory.n_rays_per_batch);

    FREE_BYTES.set(1000);
    assert!(run(device, None).unwrap_err().to_string().contains("even the least plan does not fit"));
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_a_lost_device_is_made_again_a_bounded_number_of_times() {
    let lose_at = |losses: Vec<usize>| {
        N_SUBMISSIONS.set(0);
        LOSSES.set(losses);
        run(&gpu(), Some(50))
    };
    let (whole, want) = lose_at(vec![]).unwrap();
    let total = N_SUBMISSIONS.get();
    // While starting, in a view's batches, in its filters, and once more while starting again.
    for losses in [vec![0], vec![total - 4], vec![total - 1], vec![total - 5, total - 3]] {
        let (report, got) = lose_at(losses.clone()).unwrap();
        assert!(got == want && report.memory.peak_bytes < whole.memory.peak_bytes, "{losses:?}");
    }
    assert!(lose_at((total - 4..10 * total).collect()).unwrap_err().to_string().contains("after 3 fresh starts"));
}
