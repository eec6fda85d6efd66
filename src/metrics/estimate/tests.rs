//! The estimate is tested on stored images, whose whole PSNR is known.

use std::path::Path;
use std::sync::Arc;

use super::*;
use crate::io::dataset::Photo;
use crate::io::images::{Blend, Composited, Mask, Raster};
use crate::metrics::Scoring;
use crate::random::Random;

struct Pair {
    render: Raster,
    photo: Composited,
}

impl Pair {
    fn new(render: Raster, photo: Raster) -> Self {
        let rgb = Arc::new(photo);
        Self { render, photo: Composited { opacity: rgb.clone(), rgb, mask: None } }
    }

    fn psnr(&self) -> f64 {
        let photo = self.photo.rgb.to_raster().unwrap();
        let pixels = self.render.values.chunks(3).zip(photo.values.chunks(3)).enumerate();
        let inside = pixels.filter(|(index, _)| self.photo.mask.as_ref().is_none_or(|mask| mask.is_inside[*index]));
        let errors =
            Vec::from_iter(inside.flat_map(|(_, (a, b))| a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2))));
        Decibels::of_error(errors.iter().sum::<f64>() / errors.len() as f64).0
    }
}

/// A textured disc on white. Like a real model's, the render's errors are on the object and have a long tail.
fn disc(side: u32, seed: u64) -> Pair {
    let (mut random, mut photo) = (Random::new(seed), Raster::zeros(side, side, 3));
    let mut render = photo.clone();
    for (x, y) in (0..side * side).map(|index| (index % side, index / side)) {
        let is_object = (x as f32 / side as f32 - 0.5).hypot(y as f32 / side as f32 - 0.5) < 0.3;
        let colour = if is_object { 0.3 + 0.1 * ((x / 4 + y / 4) % 3) as f32 } else { 1.0 };
        let error = if is_object { 0.01 * (random.unit() + 1e-4).ln() } else { 1e-4 };
        photo.set_row(x, y, &[colour; 3]);
        render.set_row(x, y, &[colour + error; 3]);
    }
    Pair::new(render, photo)
}

fn estimate(pairs: &[&Pair], goal: EstimateGoal) -> (f64, Estimate) {
    let mut samples = Vec::from_iter((0..pairs.len()).map(|index| ViewSample::new(goal.seed, index, Scoring::Mipnerf)));
    let mut round = goal.first_round(pairs.len());
    loop {
        for (sample, Pair { render, photo }) in samples.iter_mut().zip(pairs) {
            sample.begin(round);
            while sample.is_behind() {
                if sample.needs_photo() {
                    sample.draw(photo, pairs.len()).unwrap();
                }
                let colours =
                    Vec::from_iter(sample.pixels().map(|[x, y]| *render.values_from(x, y).first_chunk().unwrap()));
                sample.record(&colours).unwrap();
            }
        }
        let views = Vec::from_iter(samples.iter().map(|sample| sample.result(round)));
        let Some(next) = goal.next_round(round, &views) else { return Estimate::of_mean(views.into_iter()).unwrap() };
        round = next;
    }
}

fn goal(margin_db: f64, seed: u64) -> EstimateGoal {
    EstimateGoal { margin_db, seed, min_psnr: None }
}

/// Returns how often the interval held the whole PSNR, and the mean error in dB.
fn study(name: &str, pairs: &[&Pair], margin_db: f64, n_seeds: u64) -> (f64, f64) {
    let whole = pairs.iter().map(|pair| pair.psnr()).sum::<f64>() / pairs.len() as f64;
    let results = Vec::from_iter((0..n_seeds).map(|seed| estimate(pairs, goal(margin_db, seed))));
    assert!(results.iter().all(|(_, it)| it.margin_db <= margin_db && it.n_rays < it.n_pixels));
    let mean = |of: &dyn Fn(&(f64, Estimate)) -> f64| results.iter().map(of).sum::<f64>() / n_seeds as f64;
    let coverage = mean(&|(_, it)| (it.psnr_low.0..=it.psnr_high.0).contains(&whole).into());
    let [bias, margin, n_rays] = [mean(&|it| it.0 - whole), mean(&|it| it.1.margin_db), mean(&|it| it.1.n_rays as f64)];
    let n_views = pairs.len();
    println!(
        "{name}, {n_views} views, {whole:.2} dB: held {coverage:.3}, bias {bias:+.4}, ± {margin:.3}, {n_rays:.0} rays"
    );
    (coverage, bias)
}

#[test]
fn the_interval_holds_the_whole_psnr() {
    let (coverage, _) = study("discs", &[&disc(160, 0), &disc(144, 1), &disc(176, 2)], 0.12, 200);
    assert!((0.92..0.99).contains(&coverage), "{coverage}");
}

#[test]
fn the_logarithm_is_not_biased_by_few_draws_from_many_views() {
    // Without the correction the bias is 0.037 dB, and the mean of these 8,000 views has a standard deviation of 0.006.
    let (_, bias) = study("small discs", &[&disc(64, 0); 400], 1.0, 20);
    assert!(bias.abs() < 0.018, "{bias}");
}

#[test]
fn a_gate_is_seldom_cleared_on_the_wrong_side_however_near_it_is() {
    let pair = disc(256, 0);
    let whole = pair.psnr();
    let against = |gate: f64, seed| estimate(&[&pair], EstimateGoal { min_psnr: Some(gate), ..goal(0.5, seed) }).1;
    let near = Vec::from_iter((0..100).map(|seed| against(whole + 1e-6, seed)));
    assert!(near.iter().all(|it| it.psnr_low.0 >= whole + 1e-6 || it.psnr_high.0 < whole + 1e-6));
    assert!(near.iter().filter(|it| it.psnr_low.0 > whole + 1e-6).count() <= 3);
    // The backdrop's error is the same everywhere, so the score is exact once the whole disc has been rendered.
    assert!(near.iter().filter(|it| (it.psnr_low.0 - whole).abs() < 1e-6 && it.margin_db < 1e-6).count() >= 90);
    // One black pixel would take 1 dB from this view, so only a miss can be decided early.
    let far = against(whole + 1.0, 0);
    assert!(far.n_rays < far.n_pixels / 3 && far.psnr_high.0 < whole + 1.0, "{far:?}");
}

/// A render that is 0.04 off everywhere, which is 28 dB, and that may have a black floater of 9 x 6 on the backdrop.
fn hazy(has_floater: bool) -> Pair {
    let photo = disc(400, 0).photo.rgb.to_raster().unwrap();
    let mut render = Raster { values: photo.values.iter().map(|value| value - 0.04).collect(), ..photo };
    (20..26).filter(|_| has_floater).for_each(|y| render.set_row(30, y, &[0.0; 27]));
    Pair::new(render, photo)
}

#[test]
fn a_floater_that_the_sample_misses_is_allowed_for() {
    let (clean, spoilt) = (hazy(false), hazy(true));
    let (whole, gate) = (spoilt.psnr(), 0.5 * (clean.psnr() + spoilt.psnr()));
    let gated = |pair, seed| estimate(&[pair], EstimateGoal { min_psnr: Some(gate), ..goal(0.5, seed) });
    let ungated = Vec::from_iter((0..30).map(|seed| estimate(&[&spoilt], goal(0.5, seed)).1));
    assert!(ungated.iter().filter(|it| it.psnr_low.0 > gate).count() >= 3, "the floater is too easy to find");
    assert!(ungated.iter().all(|it| it.floor() <= whole));
    // Without a gate, the allowance costs no rays.
    assert!(estimate(&[&clean], goal(0.5, 0)).1.n_rays as f64 <= MIN_DRAWS);
    assert_eq!((0..30).filter(|&seed| gated(&spoilt, seed).0 >= gate).count(), 0);

    let (_, passed) = gated(&clean, 0);
    assert!(passed.floor() >= gate && passed.n_rays < passed.n_pixels, "{passed:?}");
}

#[test]
fn the_views_share_one_allowance_for_unseen_errors() {
    let loss = |excesses: &[f64]| 10f64.powf(worst_loss(excesses.to_vec()) / 10.0);
    for (excesses, factor) in [(&[3.0][..], 4.0), (&[2.0, 2.0], 2.0 * 2.0), (&[0.1, 0.0, 3.0], 4.0), (&[0.0], 1.0)] {
        assert!((loss(excesses) - factor).abs() < 1e-12, "{excesses:?}");
    }
}

#[test]
fn every_pixel_gives_the_whole_psnr() {
    let mut masked = disc(40, 1);
    masked.photo = masked.photo.within(Mask { width: 40, is_inside: (0..1600).map(|index| index % 7 < 3).collect() });
    // The largest has more pixels than are drawn at once.
    for (pair, n_pixels) in [(disc(1, 0), 1), (disc(5, 0), 25), (masked, 687), (disc(750, 0), 750 * 750)] {
        let (psnr, found) = estimate(&[&pair], goal(1e-9, 0));
        assert!((psnr - pair.psnr()).abs() < 1e-6, "{psnr} != {}", pair.psnr());
        assert_eq!((found.margin_db, found.n_rays, found.n_pixels), (0.0, n_pixels, n_pixels));
    }
}

#[test]
fn a_sample_without_error_is_not_taken_for_a_perfect_view() {
    let photo = disc(400, 0).photo.rgb.to_raster().unwrap();
    let mut pair = Pair::new(photo.clone(), photo);
    assert_eq!(estimate(&[&pair], goal(1.0, 0)).0, f64::INFINITY);
    pair.render.set_row(3, 3, &[0.0; 3]);
    assert!((estimate(&[&pair], goal(1.0, 0)).0 - 10.0 * 160_000f64.log10()).abs() < 1e-6);
}

#[test]
fn an_estimate_says_what_it_is() {
    let text = |n_rays| Estimate::new(35.934, 0.081, n_rays, 100_000).describe(Decibels(35.934));
    assert_eq!(text(100), "35.93 ± 0.08 dB (estimated from 0.1% of the pixels)");
    let unsure = Estimate { unseen_db: 2.0, ..Estimate::new(35.934, 0.081, 1, 10) }.describe(Decibels(35.934));
    assert!(unsure.ends_with("of the pixels; unseen floaters could make it 33.85)"), "{unsure}");
    assert!(text(6).contains(" 0.006% ") && text(2_540).contains(" 2.5% ") && text(100_000).contains(" 100% "));
}

/// `RAYBATCH_STORED_RENDERS` may list folders that `eval --outputs rgb,truth --raw npy` wrote, to be studied as well.
#[test]
#[ignore = "needs the real scenes"]
fn real_scenes_are_held_by_their_intervals() {
    let read = |path: &Path, downscale| {
        let photo = Photo::of_file(path, downscale).unwrap();
        photo.composited(photo.whole(), Blend::Over([1.0; 3])).unwrap().rgb.to_raster().unwrap()
    };
    let real = std::path::PathBuf::from(std::env::var_os("RAYBATCH_TEST_DATA").expect("RAYBATCH_TEST_DATA is not set"));
    let photo = read(&real.join("data/lego/test/r_0.png"), 2);
    let golden = |name: &str| vec![Pair::new(read(&real.join("golden").join(name).join("rgb.npy"), 1), photo.clone())];
    let mut sets = Vec::from(["lego-nerf-400", "lego-mip-400"].map(|name| (name.to_owned(), golden(name))));
    for folder in std::env::var_os("RAYBATCH_STORED_RENDERS").iter().flat_map(std::env::split_paths) {
        let mut names = Vec::from_iter(folder.join("rgb").read_dir().unwrap().map(|entry| entry.unwrap().file_name()));
        names.retain(|name| name.to_string_lossy().ends_with(".npy"));
        names.sort();
        let pair = |name| Pair::new(read(&folder.join("rgb").join(name), 1), read(&folder.join("truth").join(name), 1));
        sets.push((folder.display().to_string(), names.iter().map(pair).collect()));
    }
    let coverages = Vec::from_iter(sets.iter().map(|(name, pairs)| study(name, &Vec::from_iter(pairs), 0.1, 200).0));
    assert!(coverages.iter().all(|&coverage| coverage >= 0.92), "{coverages:?}");
}
