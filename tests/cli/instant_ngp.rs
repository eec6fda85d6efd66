//! An instant-ngp snapshot is scored in the test set's box, and rendered in its own.

use serde_json::json;

use crate::support::*;

#[test]
fn scoring_takes_the_test_sets_box_and_rendering_does_not() {
    let (sandbox, model) = (Sandbox::new(), project().join("tests/tiny/ngp/base.ingp"));
    sandbox.copy("ngp/blobs", "data");
    std::fs::copy(&model, sandbox.path("base.ingp")).unwrap();
    let flags = "--model base.ingp --data data --views 0 --device cpu --exact";
    let set_box = |corners| sandbox.edit_json("data/transforms_test.json", |top| top["render_aabb"] = corners);
    let eval = |out: &str| sandbox.json(&format!("eval {flags} --no-html --out {out}"));
    let whole = eval("whole");
    set_box(json!([[-9, -9, -9], [0.5, 9, 9]]));
    let half = eval("half");
    assert!(number(&half["mean"]["psnr"]) < number(&whole["mean"]["psnr"]) - 1.0);
    assert_eq!(half["protocol"]["model_hash"], whole["protocol"]["model_hash"]);
    sandbox.json(&format!("render {flags} --out rendered"));
    let picture = |out: &str| std::fs::read(sandbox.path(out).join("rgb/r_0.png")).unwrap();
    assert!(picture("rendered") == picture("whole") && picture("half") != picture("whole"));

    let options = raybatch::Options::default().device("cpu").exact(true);
    let mut renderer = raybatch::Renderer::new(raybatch::Model::open(model).unwrap(), &options).unwrap();
    let mut psnr =
        || renderer.evaluate(&raybatch::Dataset::open(sandbox.path("data")).unwrap().views([0])).unwrap().psnr();
    assert!((psnr() - number(&half["mean"]["psnr"])).abs() < 1e-6);
    set_box(json!(null));
    assert!((psnr() - number(&whole["mean"]["psnr"])).abs() < 1e-6);

    sandbox.fails(&format!("eval {flags} --no-html"), 0, &["--protocol instant-ngp ", "--protocol instant-ngp-srgb"]);
    set_box(json!([[20, 20, 20], [21, 21, 21]]));
    sandbox.fails(&format!("eval {flags} --out outside"), 1, &["render_aabb", "no part of the model"]);
}
