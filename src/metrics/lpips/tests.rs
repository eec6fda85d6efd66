//! LPIPS is compared with the `lpips` package's values, and must not depend on how an image is cut.

use super::*;
use crate::backend::device::SizeCaps;
use crate::io::images::{Blend, Composited, DecodedImage, Raster};
use crate::io::images::{Mask, Storage};
use crate::io::import::LpipsRequest;
use crate::memory::Memory;
use crate::model::lpips::Backbone;
use crate::random::Random;
use crate::testing::{bits, faults, gpu, max_difference, on_both_back_ends, test_file};

on_both_back_ends!(
    scores_are_the_references,
    strips_and_bands_change_no_bit,
    equal_images_score_zero_and_huge_ones_fail
);

/// AlexNet and then VGG, with few channels. The nerfstudio checkpoint holds the first.
fn narrow() -> Vec<Arc<LpipsNetwork>> {
    let files =
        ["nerfstudio/run/nerfstudio_models/step-000000249.ckpt", "lpips/narrow-vgg.pth", "lpips/narrow-vgg-linear.pth"];
    let files = files.map(|name| test_file("tiny").join(name)).into();
    LpipsRequest { chosen: "vgg,alex".parse().ok(), files }.load(None, None, None).unwrap()
}

fn start(device: &Device, networks: &Networks, caps: SizeCaps, kernel: Option<Kernel>) -> Result<Lpips> {
    let workspace = Workspace::for_tiles(device, caps, networks, [2048, 64])?;
    Lpips::new(device, &workspace, networks, kernel, &Default::default()).map(Option::unwrap)
}

fn strips_of(n_columns: u32) -> SizeCaps {
    SizeCaps { max_tile: Some(n_columns), ..SizeCaps::default() }
}

fn noise([width, height]: [u32; 2]) -> [Raster; 2] {
    let values = |seed| Random::new(seed).signed((3 * width * height) as usize).iter().map(|it| it.abs()).collect();
    [1, 2].map(|seed| Raster { width, height, channels: 3, values: values(seed) })
}

fn pair([a, b]: &[Raster; 2]) -> ScoredPair<'_> {
    ScoredPair { images: [a, b], mask: None, scoring: Scoring::Mipnerf, map_storage: Some(Storage::Memory) }
}

fn score_and_map(lpips: &mut Lpips, index: usize, pair: ScoredPair<'_>) -> (f64, Vec<f32>) {
    let distance = lpips.distance(index, pair).unwrap();
    (distance.mean, distance.map.unwrap().to_raster().unwrap().values)
}

fn mean<'a>(values: impl Iterator<Item = &'a f32> + Clone) -> f64 {
    values.clone().map(|&value| f64::from(value)).sum::<f64>() / values.count() as f64
}

fn scores_are_the_references(device: &Device) {
    let mut lpips = start(device, &narrow(), SizeCaps::default(), None).unwrap();
    let expected = crate::io::dataset::read_json(&test_file("tiny/lpips/expected.json")).unwrap();
    assert_eq!(expected["cases"].as_array().unwrap().len(), 20);
    for case in expected["cases"].as_array().unwrap() {
        let open =
            |side| DecodedImage::open(&test_file(&format!("tiny/{}_{side}.png", case["pair"].as_str().unwrap())));
        let images = ["a", "b"].map(|side| Composited::new(open(side).unwrap(), Blend::Over([1.0; 3])));
        let (images, index) = (images.map(|it| it.rgb.to_raster().unwrap()), usize::from(case["network"] == "vgg"));
        let Some(want) = case["lpips"].as_f64() else {
            assert!(
                lpips.distance(index, pair(&images)).is_err_and(|it| it.to_string().contains("too small")),
                "{case}"
            );
            continue;
        };
        let (score, map) = score_and_map(&mut lpips, index, pair(&images));
        assert!((score - want).abs() < 1e-5 && (mean(map.iter()) - score).abs() < 1e-6, "{case}: {score}");
        let unmapped = lpips.distance(index, ScoredPair { scoring: Scoring::GaussianSplatting, ..pair(&images) });
        assert!((unmapped.unwrap().mean - case["unit_range"].as_f64().unwrap()).abs() < 1e-5, "{case}");
    }
}

fn strips_and_bands_change_no_bit(device: &Device) {
    let (networks, images) = (narrow(), noise([229, 43]));
    let results = [16, 100, 240, 720].map(|n_columns| {
        let mut lpips = start(device, &networks, strips_of(n_columns), None).unwrap();
        [0, 1].map(|index| score_and_map(&mut lpips, index, pair(&images))).map(|(score, map)| (score, bits(&map)))
    });
    assert!(results.iter().all(|result| *result == results[0]));
}

fn equal_images_score_zero_and_huge_ones_fail(device: &Device) {
    let (mut lpips, [a, b]) = (start(device, &narrow(), SizeCaps::default(), None).unwrap(), noise([33, 32]));
    let huge = Raster { values: b.values.iter().map(|value| 1e30 * value).collect(), ..b };
    for index in [0, 1] {
        assert_eq!(lpips.distance(index, pair(&[a.clone(), a.clone()])).unwrap().mean, 0.0);
        let result = lpips.distance(index, pair(&[a.clone(), huge.clone()]));
        assert!(result.is_err_and(|error| error.to_string().contains("overflows")));
    }
}

/// Each remainder of the width and of the height ends the planes differently.
#[test]
fn every_size_gives_the_same_bits_in_the_least_memory_and_in_tall_bands() {
    let networks = narrow();
    let least = Workspace::for_tiles(&Device::Cpu, strips_of(1), &networks, [2048, 64]).unwrap().plan.least_bytes;
    let tight = SizeCaps { memory: Some(Memory::Bytes(least)), ..SizeCaps::default() };
    let mut both = [tight, SizeCaps::default()].map(|caps| start(&Device::Cpu, &networks, caps, None).unwrap());
    for extra in 0..34 {
        let images = noise([31 + 7 * extra, 31 + extra]);
        for index in [0, 1] {
            let [tight, roomy] = both.each_mut().map(|lpips| score_and_map(lpips, index, pair(&images)));
            assert!(tight == roomy && tight.0 > 0.0, "{extra} with network {index}");
        }
    }
}

#[test]
fn a_masked_score_is_the_mean_of_the_map_inside_the_mask() {
    let (mut lpips, mut images) = (start(&Device::Cpu, &narrow(), strips_of(32), None).unwrap(), noise([75, 41]));
    let mask =
        |is_inside: fn(usize) -> bool| Arc::new(Mask { width: 75, is_inside: (0..75 * 41).map(is_inside).collect() });
    let (whole, part) = (mask(|_| true), mask(|index| index % 75 + index / 75 < 50));
    for index in [0, 1] {
        let mut masked = |images: &_, mask| score_and_map(&mut lpips, index, ScoredPair { mask, ..pair(images) });
        assert_eq!(masked(&images, Some(&whole)), masked(&images, None));
        let (score, map) = masked(&images, Some(&part));
        assert!((mean(map.iter().zip(&part.is_inside).filter(|it| *it.1).map(|it| it.0)) - score).abs() < 1e-6);
        images[0].values[3 * 50] += 0.5;
        assert_eq!(masked(&images, Some(&part)).0, score);
    }
}

/// Every kernel is held to the scalar one, in layers whose widths are not multiples of a kernel's block.
fn assert_kernels_agree(device: &Device, kernels: &[Kernel]) {
    let (networks, images) = ([Arc::new(LpipsNetwork::random(Backbone::Alex, 3))], noise([150, 47]));
    let map = |device, kernel| {
        let mut lpips = start(device, &networks, SizeCaps::default(), Some(kernel)).unwrap();
        assert_eq!(lpips.kernel, kernel);
        score_and_map(&mut lpips, 0, pair(&images)).1
    };
    let want = map(&Device::Cpu, Kernel::Scalar);
    kernels.iter().for_each(|&kernel| assert!(max_difference(&map(device, kernel), &want) < 1e-5, "{kernel}"));
}

#[test]
fn the_native_kernels_agree() {
    assert_kernels_agree(&Device::Cpu, &Vec::from_iter(crate::backend::cpu::float_kernels()));
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn the_baseline_kernels_agree_on_adapter() {
    assert_kernels_agree(&gpu(), &[Kernel::Tiled, Kernel::Direct]);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_kernel_with_wrong_answers_is_not_used_on_adapter() {
    let (device, networks) = (gpu(), &narrow()[..1]);
    faults::MISCOMPILED.set(Some(device.baseline()));
    let started = start(&device, networks, SizeCaps::default(), None);
    assert!(started.is_err_and(|error| error.to_string().contains("is off by")));
}

#[test]
fn vgg_takes_few_strips_in_96_mib() {
    let networks = [Arc::new(LpipsNetwork::random(Backbone::Vgg, 1))];
    let caps = SizeCaps { memory: Some(Memory::Bytes(96 << 20)), ..SizeCaps::default() };
    let on_two_threads = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let plan = on_two_threads.install(|| Workspace::for_tiles(&Device::Cpu, caps, &networks, [2500; 2])).unwrap().plan;
    assert!(3 * plan.lpips.unwrap().size >= 2500 && plan.buffers.iter().any(|buffer| buffer.bytes >= 56 << 20));
}
