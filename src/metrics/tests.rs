//! Scores are compared with those of mip-NeRF and scikit-image, and must not depend on the tile size.

use glam::DMat4;

use super::*;
use crate::backend::device::{Device, SizeCaps, Workspace};
use crate::camera::Camera;
use crate::io::images::{Blend, Composited, DecodedImage, Raster, Storage};
use crate::model::field::Field;
use crate::model::{Model, Settings};
use crate::random::Random;
use crate::render::Target;
use crate::testing::{bits, on_both_back_ends, test_file};

on_both_back_ends!(
    scores_are_the_references,
    the_tile_size_changes_no_bit,
    haze_does_not_stretch_a_depth_picture,
    protocols_with_borders_follow_their_formulas,
    edge_cases_have_defined_scores
);

fn tiler(device: &Device, side: u32) -> Tiler {
    let caps = SizeCaps { max_tile: Some(side), ..SizeCaps::default() };
    let workspace = Workspace::for_tiles(device, caps, &[], [512, 512]).unwrap();
    assert_eq!(workspace.plan.tile.size, side);
    Tiler::new(device, &workspace, &Default::default()).unwrap()
}

fn noise(width: u32, height: u32, channels: usize, seed: u64) -> Raster {
    let values = Random::new(seed).signed((width * height) as usize * channels).iter().map(|x| x.abs()).collect();
    Raster { width, height, channels, values }
}

fn scores_are_the_references(device: &Device) {
    let (folder, mut tiler) = (test_file("tiny/metrics"), tiler(device, 32));
    let cases: Vec<serde_json::Value> =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    assert_eq!(cases.len(), 6);
    for case in cases {
        let open = |key: &str| DecodedImage::open(&folder.join(case[key].as_str().unwrap())).unwrap();
        let [a, b] = ["a", "b"].map(|key| Composited::new(open(key), Blend::Over([1.0; 3])).rgb.to_raster().unwrap());
        let (scores, _) = score(&mut tiler, [&a, &b], None, Scoring::Mipnerf, None, &|_| ()).unwrap();
        assert!((scores.psnr.0 - case["psnr"].as_f64().unwrap()).abs() < 2e-5, "{case}: {scores:?}");
        assert!((scores.ssim.unwrap() - case["ssim"].as_f64().unwrap()).abs() < 2e-6, "{case}: {scores:?}");
        let [skimage, jnerf] = [Scoring::Skimage, Scoring::Jnerf]
            .map(|scoring| score(&mut tiler, [&a, &b], None, scoring, None, &|_| ()).unwrap().0);
        assert!((skimage.ssim.unwrap() - case["ssim_skimage"].as_f64().unwrap()).abs() < 2e-6, "{case}: {skimage:?}");
        assert_eq!(jnerf, Scores { ssim: None, ..scores });
    }
}

fn the_tile_size_changes_no_bit(device: &Device) {
    let [a, b, depth, mut opacity] =
        [(3, 1), (3, 2), (1, 3), (1, 4)].map(|(channels, seed)| noise(37, 19, channels, seed));
    opacity.values[100..160].fill(0.0);
    let field =
        Field::new(&Model::nerf(vec![crate::testing::half_space([1.0; 3], 0.0)]), &Settings::default()).unwrap();
    let target = Target::new(Camera::pinhole([37, 19], 30.0, DMat4::from_rotation_y(0.4)), &field, None);
    let folder = tempfile::tempdir().unwrap();
    let [whole, others @ ..] = [512, 1, 7, 16].map(|side| {
        let storage = if side == 7 { Storage::Folder(folder.path()) } else { Storage::Memory };
        let depths = DepthMap { depth: &depth, opacity: &opacity, storage };
        let tiler = &mut tiler(device, side);
        let (scores, map) = score(tiler, [&a, &b], None, Scoring::Mipnerf, Some(storage), &|_| ()).unwrap();
        let mut planes = vec![map.unwrap(), depths.shaded(tiler).unwrap(), depths.bands(tiler).unwrap()];
        planes.push(depths.colours(tiler, DepthRange::AllPixels).unwrap());
        planes.extend(depths.normals(tiler, target.world_camera(), target.window).unwrap());
        (scores, planes.into_iter().map(|plane| bits(&plane.into_raster().unwrap().values)).collect::<Vec<_>>())
    });
    assert!(others.iter().all(|other| *other == whole));
}

fn edge_cases_have_defined_scores(device: &Device) {
    let tiler = &mut tiler(device, 8);
    let (same, small) = (noise(11, 11, 3, 1), noise(10, 40, 3, 1));
    let (scores, map) = score(tiler, [&same, &same], None, Scoring::Mipnerf, Some(Storage::Memory), &|_| ()).unwrap();
    assert!(scores.psnr.0 == f64::INFINITY && (scores.ssim.unwrap() - 1.0).abs() < 1e-6);
    assert_eq!(map.unwrap().into_raster().unwrap().values.len(), 3);
    assert_eq!(
        score(tiler, [&small, &small], None, Scoring::Mipnerf, Some(Storage::Memory), &|_| ()).unwrap().0.ssim,
        None
    );
    let huge = Raster { values: vec![1e30; 363], ..same };
    assert!(
        score(tiler, [&same, &huge], None, Scoring::Mipnerf, None, &|_| ())
            .unwrap_err()
            .to_string()
            .contains("overflow")
    );
}

fn haze_does_not_stretch_a_depth_picture(device: &Device) {
    let row = |values: &[f32]| Raster { width: values.len() as u32, height: 1, channels: 1, values: values.into() };
    let mut tiler = tiler(device, 8);
    let mut solid_colours = |depth: &[f32], opacity: &[f32], range| {
        let depths = DepthMap { depth: &row(depth), opacity: &row(opacity), storage: Storage::Memory };
        depths.colours(&mut tiler, range).unwrap().into_raster().unwrap().values[..9].to_vec()
    };
    let clear = solid_colours(&[3.0, 3.5, 4.0], &[1.0; 3], DepthRange::AllPixels);
    let (depth, opacity) = ([3.0, 3.5, 4.0, 0.5, 40.0], [1.0, 1.0, 1.0, 0.002, 0.01]);
    assert_eq!(solid_colours(&depth, &opacity, DepthRange::WithoutHaze), clear);
    assert_ne!(solid_colours(&depth, &opacity, DepthRange::AllPixels), clear);
}

/// The textbook SSIM of every pixel in f64. `source` gives the index that a position outside the image stands for.
fn naive_ssim(images: &[Raster; 2], weights: &[f64], range: f64, source: fn(i32, i32) -> Option<i32>) -> f64 {
    let (width, height, radius) = (images[0].width as i32, images[0].height as i32, weights.len() as i32 / 2);
    let at_value = |index: i32| {
        let (channel, x, y, mut sums) = (index % 3, index / 3 % width, index / 3 / width, [0.0; 5]);
        for (i, j) in (0..weights.len()).flat_map(|i| (0..weights.len()).map(move |j| (i, j))) {
            let from = source(x + i as i32 - radius, width).zip(source(y + j as i32 - radius, height));
            let value =
                |it: &Raster| from.map_or(0.0, |(x, y)| it.values[(3 * (y * width + x) + channel) as usize].into());
            let [a, b]: [f64; 2] = images.each_ref().map(value);
            sums.iter_mut().zip([a, b, a * a, b * b, a * b]).for_each(|(sum, it)| *sum += weights[i] * weights[j] * it);
        }
        let ([a, b, aa, bb, ab], [c1, c2]) = (sums, [0.01, 0.03].map(|k| (k * range).powi(2)));
        (2.0 * a * b + c1) * (2.0 * (ab - a * b) + c2) / ((a * a + b * b + c1) * (aa - a * a + bb - b * b + c2))
    };
    (0..3 * width * height).map(at_value).sum::<f64>() / f64::from(3 * width * height)
}

fn protocols_with_borders_follow_their_formulas(device: &Device) {
    let changed = |image: &Raster, change: &dyn Fn(&[f32], usize) -> f32| Raster {
        values: Vec::from_iter((0..image.values.len()).map(|at| change(&image.values[at - at % 3..], at % 3))),
        ..*image
    };
    // The images are faint, so that the range and the rounding both matter.
    let images = [1, 2].map(|seed| changed(&noise(17, 9, 3, seed), &|rgb, channel| 0.3 + 0.05 * rgb[channel]));
    let gaussian = Vec::from_iter((-5..=5).map(|it| (-f64::from(it * it) / 4.5).exp()));
    let gaussian = Vec::from_iter(gaussian.iter().map(|it| it / gaussian.iter().sum::<f64>()));
    let span =
        |it: &Raster| it.values.iter().copied().fold(0.0, f32::max) - it.values.iter().copied().fold(1.0, f32::min);
    let rounded = images.each_ref().map(|it| changed(it, &|rgb, channel| (255.0 * rgb[channel]).round() / 255.0));
    let grey = images.each_ref().map(|it| changed(it, &|rgb, _| 0.2126 * rgb[0] + 0.7152 * rgb[1] + 0.0722 * rgb[2]));
    let (range, five) = (span(&images[0]).max(span(&images[1])), [0.120078, 0.233881, 0.292082, 0.233881, 0.120078]);
    for (scoring, scored, want) in [
        (
            Scoring::Nerfstudio,
            &images,
            naive_ssim(&images, &gaussian, range.into(), |i, n| Some(i.abs().min(2 * n - 2 - i))),
        ),
        (Scoring::InstantNgp, &images, naive_ssim(&grey, &five, 1.0, |i, n| Some(i.max(-1 - i).min(2 * n - 1 - i)))),
        (
            Scoring::GaussianSplatting,
            &rounded,
            naive_ssim(&rounded, &gaussian, 1.0, |i, n| (0..n).contains(&i).then_some(i)),
        ),
    ] {
        let run = |side, [a, b]: &[Raster; 2], scoring| {
            score(&mut tiler(device, side), [a, b], None, scoring, None, &|_| ()).unwrap().0
        };
        let got = run(64, &images, scoring);
        assert!((got.ssim.unwrap() - want).abs() < 1e-5, "{scoring}: {got:?}, not {want}");
        assert_eq!((got.psnr, got), (run(64, scored, Scoring::Jnerf).psnr, run(4, &images, scoring)), "{scoring}");
    }
}
