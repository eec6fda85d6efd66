//! Renders against those of the programs that trained the models.

use std::path::Path;

use crate::support::*;

on_both_back_ends!(every_tiny_case_holds, the_three_pictures_are_mip_nerfs);

/// Agreement in dB, then the allowed drift of PSNR and of SSIM.
type Tolerance = [f64; 3];
const TINY: Tolerance = [95.0, 0.005, 1e-4];
const REAL: Tolerance = [80.0, 0.005, 1e-4];
const FAST: Tolerance = [48.0, 0.05, 5e-4];

fn agreement_db(want: &[f32], got: &[f32], n_outliers: usize) -> f64 {
    let mut errors: Vec<f64> = want.iter().zip(got).map(|(a, b)| f64::from(a - b).powi(2)).collect();
    errors.sort_by(f64::total_cmp);
    -10.0 * (errors.iter().rev().skip(n_outliers).sum::<f64>() / errors.len() as f64).log10()
}

fn assert_case(case: &Path, flags: &str, [least_db, psnr_drift, ssim_drift]: Tolerance) {
    let (spec, sandbox) = (read_json(case.join("case.json")), Sandbox::new());
    let text = |key: &str| spec[key].as_str().unwrap();
    let path = |key| format!("@real/{}", text(key)).replace("@real/golden/tiny", "@tiny");
    let (model, data, args) = (path("model"), path("data"), text("args"));
    let report = sandbox.json(&format!("eval --model {model} --data {data} {args} {flags} --outputs all --raw npy"));
    assert_eq!(report["views"][0]["sampling"], if flags.contains("--exact") { "exact" } else { "fast" });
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
    if case.join("depth.npy").exists() {
        let (want, got) = pair("depth");
        let errors: Vec<f32> =
            (0..want.len()).filter(|&i| opacity.0[i] > 0.5).map(|i| (want[i] - got[i]).abs()).collect();
        let allowed = if least_db == FAST[0] { 0.01 } else { 0.001 };
        assert!(errors.iter().sum::<f32>() <= allowed * errors.len() as f32, "{case:?}");
    }
}

fn every_tiny_case_holds(device: &str) {
    let cases: Vec<_> = project().join("tests/tiny/cases").read_dir().unwrap().collect();
    assert_eq!(cases.len(), 8);
    cases.into_iter().for_each(|case| assert_case(&case.unwrap().path(), &format!("--exact --device {device}"), TINY));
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
        assert!(100 * n_off <= want.pixels().len(), "{name}: {n_off} pixels");
    }
}

mod real_scenes {
    use super::*;

    #[test]
    #[ignore = "needs RAYBATCH_TEST_DATA"]
    fn exact_crops_hold_natively() {
        for case in ["lego-nerf-crop", "lego-mip-crop", "lego-mip-flax-crop", "fern-nerf-crop"] {
            assert_case(&real().join("golden").join(case), "--exact --device cpu", REAL);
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
    fn fast_sampling_keeps_the_references_scores() {
        for case in ["lego-nerf-80", "lego-mip-80"] {
            assert_case(&real().join("golden").join(case), "--device cpu", FAST);
        }
    }
}
