//! Scores are compared with those of mip-NeRF and scikit-image, and must not depend on the tile size.

use glam::DMat4;

use super::*;
use crate::backend::device::{Device, SizeCaps, Workspace};
use crate::camera::Camera;
use crate::io::images::{Composited, DecodedImage, Raster, Storage};
use crate::model::field::Field;
use crate::model::{Model, Settings};
use crate::random::Random;
use crate::render::Target;
use crate::testing::{bits, on_both_back_ends, test_file};

on_both_back_ends!(
    scores_are_the_references,
    the_tile_size_changes_no_bit,
    haze_does_not_stretch_a_depth_picture,
    edge_cases_have_defined_scores
);

fn tiler(device: &Device, side: u32) -> Tiler {
    let caps = SizeCaps { max_tile: Some(side), ..SizeCaps::default() };
    let workspace = Workspace::for_tiles(device, caps, [512, 512]).unwrap();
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
        let [a, b] = ["a", "b"].map(|key| Composited::new(open(key), Some([1.0; 3])).rgb.to_raster().unwrap());
        let (scores, _) = score(&mut tiler, [&a, &b], Scoring::Mipnerf, None, &|_| ()).unwrap();
        assert!((scores.psnr.0 - case["psnr"].as_f64().unwrap()).abs() < 2e-5, "{case}: {scores:?}");
        assert!((scores.ssim.unwrap() - case["ssim"].as_f64().unwrap()).abs() < 2e-6, "{case}: {scores:?}");
        let [skimage, jnerf] = [Scoring::Skimage, Scoring::Jnerf]
            .map(|scoring| score(&mut tiler, [&a, &b], scoring, None, &|_| ()).unwrap().0);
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
        let (scores, map) = score(tiler, [&a, &b], Scoring::Mipnerf, Some(storage), &|_| ()).unwrap();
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
    let (scores, map) = score(tiler, [&same, &same], Scoring::Mipnerf, Some(Storage::Memory), &|_| ()).unwrap();
    assert!(scores.psnr.0 == f64::INFINITY && (scores.ssim.unwrap() - 1.0).abs() < 1e-6);
    assert_eq!(map.unwrap().into_raster().unwrap().values.len(), 3);
    assert_eq!(score(tiler, [&small, &small], Scoring::Mipnerf, Some(Storage::Memory), &|_| ()).unwrap().0.ssim, None);
    let huge = Raster { values: vec![1e30; 363], ..same };
    assert!(
        score(tiler, [&same, &huge], Scoring::Mipnerf, None, &|_| ()).unwrap_err().to_string().contains("overflow")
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
