//! These tests compare our renders with those of the programs that trained the models.

use std::path::Path;

use crate::support::*;

on_both_back_ends!(every_tiny_case_holds, mip_nerf_360_and_zip_nerf_hold, the_three_pictures_are_mip_nerfs);

/// How far a render may be from the reference's. Each bound leaves room for another adapter's rounding.
#[derive(Clone, Copy)]
struct Tolerance {
    /// The least PSNR of our colours against the reference's colours. Opacity may be 10 dB lower.
    least_db: f64,
    /// How far our scores against the photograph may be from the reference's scores.
    psnr_drift: f64,
    ssim_drift: f64,
    /// The greatest mean error of depth, over the pixels that are more than half opaque.
    depth_error: f32,
}

/// The worst case measures 119 dB, 4e-5, 8e-7 and 1e-6.
const TINY: Tolerance = Tolerance { least_db: 105.0, psnr_drift: 5e-4, ssim_drift: 1e-5, depth_error: 3e-5 };
/// The worst case measures 94 dB, 7e-4, 1e-6 and 3e-6.
const REAL: Tolerance = Tolerance { least_db: 88.0, psnr_drift: 0.003, ssim_drift: 2e-5, depth_error: 5e-5 };
/// These are the bounds that the cases of instant-ngp and JNeRF state.
const GRIDS: Tolerance = Tolerance { least_db: 80.0, psnr_drift: 0.005, ssim_drift: 1e-4, depth_error: 0.001 };
/// The default sampling is promised 60 dB, 0.02, 2e-4 and 0.01. It is held closer than that.
const BOUNDED: Tolerance = Tolerance { least_db: 80.0, psnr_drift: 0.005, ssim_drift: 1e-4, depth_error: 0.001 };
/// The worst case measures 66 dB, 0.01, 2e-4 and 5e-4.
const FAST: Tolerance = Tolerance { least_db: 60.0, psnr_drift: 0.025, ssim_drift: 4e-4, depth_error: 0.002 };

/// The PSNR of `got` against `want`, without the `n_outliers` largest errors.
fn agreement_db(want: &[f32], got: &[f32], n_outliers: usize) -> f64 {
    let mut errors: Vec<f64> = want.iter().zip(got).map(|(a, b)| f64::from(a - b).powi(2)).collect();
    assert!(errors.iter().all(|error| error.is_finite()));
    errors.sort_by(f64::total_cmp);
    -10.0 * (errors.iter().rev().skip(n_outliers).sum::<f64>() / errors.len() as f64).log10()
}

fn assert_case(case: &Path, flags: &str, Tolerance { least_db, psnr_drift, ssim_drift, depth_error }: Tolerance) {
    let (spec, sandbox) = (read_json(case.join("case.json")), Sandbox::new());
    let text = |key: &str| spec[key].as_str().unwrap();
    // The project has copies of the tiny cases, and of some of multinerf's.
    let copy = if case.starts_with(project().join("tests")) { "@tiny/multinerf" } else { "@real/golden/multinerf" };
    let path = |key| {
        format!("@real/{}", text(key)).replace("@real/golden/tiny", "@tiny").replace("@real/golden/multinerf", copy)
    };
    let (model, data, mut args) = (path("model"), path("data"), text("args").to_owned());
    // Such a case has the reference's own rays at a size that the model was not trained at.
    args.extend(spec.get("trained_downscale").map(|factor| format!(" --trained-downscale {factor}")));
    let report = sandbox
        .json(&format!("eval --model {model} --data {data} {args} {flags} --outputs all,median_depth --raw npy"));
    assert_eq!(
        report["views"][0]["sampling"],
        ["exact", "fast"].into_iter().find(|it| flags.contains(it)).unwrap_or("bounded")
    );
    let pair = |output: &str| {
        let want = read_npy(case.join(format!("{output}.npy")));
        let got = read_npy(sandbox.path(&format!("out/{output}/{}.npy", text("view"))));
        assert_eq!(want.0, got.0);
        (want.1, got.1)
    };
    let (rgb, opacity) = (pair("rgb"), pair("opacity"));
    let rgb_db = agreement_db(&rgb.0, &rgb.1, 0);
    // Rounding at the end of NeRF's CDF moves a rare ray's last sample by a whole bin.
    let opacity_db = agreement_db(&opacity.0, &opacity.1, 1 + opacity.0.len() / 1000);
    assert!(rgb_db >= least_db && opacity_db >= least_db - 10.0, "{case:?}: {rgb_db} and {opacity_db} dB");
    for (score, drift) in [("psnr", psnr_drift), ("ssim", ssim_drift)] {
        assert!((number(&report["mean"][score]) - number(&spec[score])).abs() <= drift, "{case:?}: {}", report["mean"]);
    }
    // The forward-facing cases have no depth, because the references give theirs in NDC.
    if !["llff", "fern"].iter().any(|name| text("data").contains(name)) {
        let (want, got) = pair("depth");
        let errors: Vec<f32> =
            (0..want.len()).filter(|&i| opacity.0[i] > 0.5).map(|i| (want[i] - got[i]).abs()).collect();
        let mean = errors.iter().sum::<f32>() / errors.len() as f32;
        assert!(errors.len() > 50 && mean <= depth_error, "{case:?}: {mean} over {} pixels", errors.len());
    }
    if case.join("depth_median.npy").exists() {
        let want = read_npy(case.join("depth_median.npy")).1;
        let got = read_npy(sandbox.path(&format!("out/median_depth/{}.npy", text("view")))).1;
        // A ray without weight has no median, and rounding decides whether a nearly empty one has any.
        let compared = Vec::from_iter((0..want.len()).filter(|&i| opacity.0[i].min(opacity.1[i]) > 0.0));
        let n_off = compared.iter().filter(|&&i| (got[i] / want[i] - 1.0).abs() > 1e-3).count();
        // Rounding may also move a rare ray's median by a whole sample.
        assert!(compared.len() > 50 && n_off <= compared.len() / 500, "{case:?}: {n_off} medians");
    }
    if let Some(printed) = spec["eval_py"].as_object() {
        let report = sandbox.json(&format!("eval --model {model} --data {data} {args} {flags} --protocol multinerf"));
        for (score, want) in printed {
            let drift = if score.starts_with("psnr") { 0.005 } else { 1e-4 };
            assert!((number(&report["mean"][score]) - number(want)).abs() <= drift, "{case:?}: {}", report["mean"]);
        }
    }
}

fn every_tiny_case_holds(device: &str) {
    let cases: Vec<_> = project().join("tests/tiny/cases").read_dir().unwrap().collect();
    assert_eq!(cases.len(), 8);
    for case in cases.into_iter().map(|case| case.unwrap().path()) {
        assert_case(&case, &format!("--exact --device {device}"), TINY);
        assert_case(&case, &format!("--device {device}"), BOUNDED);
    }
}

fn mip_nerf_360_and_zip_nerf_hold(device: &str) {
    for case in
        ["m360-glo-orbax", "zipnerf-blender-aglo"].map(|name| project().join("tests/tiny/multinerf/cases").join(name))
    {
        assert_case(&case, &format!("--exact --device {device}"), TINY);
        assert_case(&case, &format!("--device {device}"), BOUNDED);
    }
}

fn the_three_pictures_are_mip_nerfs(device: &str) {
    let sandbox = Sandbox::new();
    sandbox.json(&format!(
        "render @project/scenes/spheres.toml --views 1 --exact --outputs all --out out --device {device}"
    ));
    for name in ["depth", "depth_mod", "depth_normals"] {
        let paths = [
            project().join(format!("tests/tiny/cases/mip-flax/{name}.png")),
            sandbox.path(&format!("out/{name}/r_1.png")),
        ];
        let [want, got] = paths.map(|path| image::open(path).unwrap().into_rgb8());
        assert_eq!(want.dimensions(), got.dimensions());
        let is_off = |(a, b): &(&image::Rgb<u8>, &image::Rgb<u8>)| (0..3).any(|c| a[c].abs_diff(b[c]) > 2);
        let n_off = want.pixels().zip(got.pixels()).filter(is_off).count();
        assert!(n_off <= 1, "{name}: {n_off} pixels");
    }
}

mod real_scenes {
    use super::*;

    #[test]
    #[ignore = "needs RAYBATCH_TEST_DATA"]
    fn crops_hold_natively() {
        for case in ["lego-nerf-crop", "lego-mip-crop", "lego-mip-flax-crop", "fern-nerf-crop"] {
            assert_case(&real().join("golden").join(case), "--exact --device cpu", REAL);
            assert_case(&real().join("golden").join(case), "--device cpu", BOUNDED);
        }
    }

    #[test]
    #[ignore = "needs RAYBATCH_TEST_DATA and a wgpu adapter"]
    fn exact_crops_hold_on_adapter() {
        for case in ["lego-mip-crop", "fern-nerf-crop"] {
            assert_case(&real().join("golden").join(case), "--exact --device 0 --memory 16MiB", REAL);
        }
    }

    #[test]
    #[ignore = "needs RAYBATCH_TEST_DATA"]
    fn the_ports_give_their_own_programs_scores() {
        for port in ["nerf-pl", "mipnerf-pl", "jaxnerf", "krrish94-lego"] {
            let case = read_json(real().join(format!("inputs/checkpoint-{port}/case.json")));
            let line = case["command"].as_str().unwrap().replace("{shared}", "@real").replace("--json --out {out}", "");
            let report =
                Sandbox::new().json(&line.replace("--model ", &format!("--model @real/inputs/checkpoint-{port}/")));
            let [want, tolerance] = [0, 1].map(|index| number(&case["expect"]["json"]["mean.psnr"][index]));
            assert!((number(&report["mean"]["psnr"]) - want).abs() <= tolerance, "{port}: {}", report["mean"]);
        }
    }

    fn assert_gpu_programs_cases(device: &str) {
        let list = |program: &str| real().join("golden").join(program).join("cases").read_dir().unwrap();
        let cases = Vec::from_iter(
            ["ngp", "nerfstudio", "multinerf"].into_iter().flat_map(list).map(|case| case.unwrap().path()),
        );
        assert!(cases.len() >= 17);
        for case in &cases {
            assert_case(case, &format!("--exact --device {device}"), GRIDS);
            assert_case(case, &format!("--device {device}"), BOUNDED);
        }
    }

    #[test]
    #[ignore = "needs RAYBATCH_TEST_DATA"]
    fn the_later_programs_cases_hold_natively() {
        assert_gpu_programs_cases("cpu");
    }

    #[test]
    #[ignore = "needs RAYBATCH_TEST_DATA and a wgpu adapter"]
    fn the_later_programs_cases_hold_on_adapter() {
        assert_gpu_programs_cases("0");
    }

    #[test]
    #[ignore = "needs RAYBATCH_TEST_DATA"]
    fn fast_sampling_keeps_the_references_scores() {
        for case in ["lego-nerf-80", "lego-mip-80"] {
            assert_case(&real().join("golden").join(case), "--fast --device cpu", FAST);
        }
    }
}
