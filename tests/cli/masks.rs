//! Masks decide which pixels are scored and trained on.

use serde_json::{Value, json};

use crate::support::*;

on_both_back_ends!(masked_scores_are_means_over_the_pixels_inside);

fn is_inside(x: u32, y: u32) -> bool {
    x + 2 * y > 20 && !x.is_multiple_of(11)
}

fn save(sandbox: &Sandbox, name: &str, [width, height]: [u32; 2], grey: impl Fn(u32, u32) -> u32) {
    sandbox.write(name, "");
    image::GrayImage::from_fn(width, height, |x, y| [grey(x, y) as u8].into()).save(sandbox.path(name)).unwrap();
}

fn masked_scores_are_means_over_the_pixels_inside(device: &str) {
    let (sandbox, size) = (Sandbox::new(), [90, 70]);
    let photo = |x: u32, y: u32| (7 * x + x * y) % 200;
    save(&sandbox, "photos/000007.png", size, photo);
    save(&sandbox, "near/000007.png", size, |x, y| photo(x, y) + 5);
    save(&sandbox, "spoilt/000007.png", size, |x, y| if is_inside(x, y) { photo(x, y) + 5 } else { 255 });
    save(&sandbox, "masks/007.png", size, |x, y| u32::from(is_inside(x, y)));
    save(&sandbox, "masks/008.png", size, |_, _| 0);
    save(&sandbox, "white.png", [9, 7], |_, _| 255);
    for (protocol, border) in [("mipnerf", 5), ("nerfstudio", 0), ("instant-ngp", 0)] {
        let mean = |renders: &str, flags: &str| {
            sandbox.json(&format!("compare {renders} photos --device {device} --protocol {protocol} {flags}"))["mean"]
                .take()
        };
        let masked = mean("near", "--masks masks --outputs ssim_map --raw npy");
        assert_eq!(mean("spoilt", "--masks masks --memory 256KiB"), masked);
        assert_eq!(mean("spoilt", "--masks white.png"), mean("spoilt", ""));
        assert!((number(&masked["psnr"]) - 20.0 * 51f64.log10()).abs() < 1e-4, "{masked}");

        let (shape, map) = read_npy(sandbox.path("out/ssim_map/000007.npy"));
        let at = |index: &u32| is_inside(index / 3 % shape[1] as u32 + border, index / 3 / shape[1] as u32 + border);
        let inside = Vec::from_iter((0..map.len() as u32).filter(at).map(|index| f64::from(map[index as usize])));
        assert!((number(&masked["ssim"]) - inside.iter().sum::<f64>() / inside.len() as f64).abs() < 1e-9);
    }
}

/// Copies the tiny spheres to `data`, with a mask for each view, and returns the size of their photographs.
fn masked_spheres(sandbox: &Sandbox) -> [u32; 2] {
    sandbox.copy("spheres", "data");
    let size = image::image_dimensions(sandbox.path("data/test/r_0.png")).unwrap().into();
    sandbox.edit_json("data/transforms_test.json", |top| {
        for (index, frame) in top["frames"].as_array_mut().unwrap().iter_mut().enumerate() {
            frame["mask_path"] = json!(format!("masks/{index}.png"));
            save(sandbox, &format!("data/masks/{index}.png"), size, |x, y| 255 * u32::from(x >= 4 && y < 12));
        }
    });
    size
}

#[test]
fn a_dataset_is_scored_inside_its_masks_or_says_that_it_is_not() {
    let sandbox = Sandbox::new();
    let size = masked_spheres(&sandbox);
    let eval = "eval --model @tiny/models/mip-flax --data data --exact --device cpu";
    let says_so = |report: &Value| report["warnings"].to_string().contains("--masked");
    assert!(says_so(&sandbox.json(&format!("{eval} --out whole"))));
    assert!(says_so(&sandbox.json("compare whole/rgb --data data --device cpu")));

    for step in [2, 1] {
        let masked = sandbox.json(&format!("{eval} --downscale {step} --masked --raw npy --out masked"));
        let crop = format!("{},0,{},{}", 4 / step, (size[0] - 4) / step, 12 / step);
        let cropped = sandbox.json(&format!("{eval} --downscale {step} --crop {crop}"));
        assert_eq!(masked["mean"]["psnr"], cropped["mean"]["psnr"]);
        assert!(!says_so(&masked) && masked["protocol"]["masked"] == true);
        let compare =
            format!("compare masked/rgb --data data --downscale {step} --masked --baseline masked --device cpu");
        assert_eq!(sandbox.json(&compare)["mean"], masked["mean"]);
    }
    sandbox.fails(&format!("{eval} --masked --baseline whole"), 2, &["masked"]);
    sandbox.fails(&format!("{eval} --masked --out whole --resume"), 1, &["masked"]);
    save(&sandbox, "data/masks/0.png", size, |_, _| 255);
    sandbox.fails(&format!("{eval} --masked --baseline masked"), 2, &["r_0", "another photograph or mask"]);
}

#[test]
fn masks_that_cannot_be_used_are_named() {
    let sandbox = Sandbox::new();
    let size = masked_spheres(&sandbox);
    let eval = "eval --model @tiny/models/mip-flax --masked --exact --device cpu";
    sandbox.fails(&format!("{eval} --data @tiny/spheres"), 1, &["r_0", "no mask", "--masked"]);
    save(&sandbox, "data/masks/0.png", size, |_, _| 0);
    assert_eq!(sandbox.json(&format!("{eval} --data data"))["skipped"], json!(["r_0"]));
    sandbox.fails(&format!("{eval} --data data --strict"), 1, &["0.png", "leaves no pixel"]);
    save(&sandbox, "data/masks/0.png", [size[0], 2 * size[1]], |_, _| 255);
    sandbox.fails(&format!("{eval} --data data"), 1, &["0.png", "the shape of its photograph"]);
    std::fs::remove_file(sandbox.path("data/masks/1.png")).unwrap();
    sandbox.fails(&format!("{eval} --data data --views 1"), 1, &["1.png", "its mask is missing"]);
    save(&sandbox, "others/other.png", size, |_, _| 255);
    sandbox.fails("compare out/rgb data/test --masks others", 1, &["no mask for", "r_1"]);
    sandbox.fails("compare out/rgb data/test --masked", 2, &["--masks"]);
}

#[test]
fn what_lies_outside_the_masks_does_not_change_a_model() {
    let sandbox = Sandbox::new();
    let size = masked_spheres(&sandbox);
    std::fs::rename(sandbox.path("data/transforms_test.json"), sandbox.path("data/transforms.json")).unwrap();
    let model = |inside: u32, outside: u32| {
        for name in ["data/test/r_0.png", "data/test/r_1.png"] {
            save(&sandbox, name, size, |x, y| if x >= 4 && y < 12 { inside } else { outside });
        }
        let report =
            sandbox.json("train --data data --steps 3 --samples-per-step 1024 --masked --overwrite --device cpu");
        json!([report["model_hash"], report["mean"]])
    };
    assert_eq!(model(100, 0), model(100, 255));
    assert_ne!(model(100, 0)[0], model(200, 0)[0]);
}
