//! `eval` and `compare` on patterns that stand for many runs.

use serde_json::{Value, json};

use crate::support::*;

const EVAL: &str =
    "eval --model runs/{label}/{scene} --data data/{scene} --out results --exact --samples 8 --device cpu";

fn with_runs(labels: &[&str], scenes: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    for scene in scenes {
        sandbox.copy("spheres", &format!("data/{scene}"));
        for (label, model) in labels.iter().zip(["mip-flax", "nerf-tf"].iter().cycle()) {
            sandbox.copy(&format!("models/{model}"), &format!("runs/{label}/{scene}"));
        }
    }
    sandbox
}

/// Checks the exit code, and gives each run as `label/scene status`.
fn statuses(sandbox: &Sandbox, line: &str, code: i32) -> Vec<String> {
    let printed: Value = sandbox.prints(&format!("{line} --json"), code).parse().unwrap();
    let words = |run: &Value| ["label", "scene", "status"].map(|key| run[key].as_str().unwrap().to_owned());
    printed["runs"].as_array().unwrap().iter().map(words).map(|[a, b, c]| format!("{a}/{b} {c}")).collect()
}

#[test]
fn every_match_is_scored_once_and_a_broken_run_stops_no_other() {
    let sandbox = with_runs(&["a", "b"], &["x", "y"]);
    sandbox.write("runs/a/y/checkpoint_1500", "broken");
    sandbox.write("runs/a/notes.txt", "not a run");
    assert_eq!(statuses(&sandbox, EVAL, 1), ["a/x scored", "a/y failed", "b/x scored", "b/y scored"]);
    let alone = sandbox.json("eval --model runs/b/y --data data/y --exact --samples 8 --device cpu");
    let report = read_json(sandbox.path("results/b/y/report.json"));
    assert_eq!(json!([report["mean"], report["label"], report["scene"]]), json!([alone["mean"], alone["label"], "y"]));
    let index = sandbox.text("results/index.html");
    assert!(
        index.contains("checkpoint_1500") && index.contains(">failed") && index.matches("<a href").count() == 6,
        "{index}"
    );

    let modified = || sandbox.path("results/b/y/report.json").metadata().unwrap().modified().unwrap();
    let before = modified();
    assert_eq!(statuses(&sandbox, EVAL, 1), ["a/x current", "a/y failed", "b/x current", "b/y current"]);
    assert!(sandbox.prints(EVAL, 1).contains("a on y failed") && modified() == before);

    // A mended model, another model, a lost picture, another photograph and another flag each need work again.
    sandbox.copy("models/mip-flax", "runs/a/y");
    sandbox.copy("models/mip-flax-relu", "runs/a/x");
    std::fs::remove_file(sandbox.path("results/b/x/rgb/r_0.png")).unwrap();
    assert_eq!(statuses(&sandbox, EVAL, 0), ["a/x scored", "a/y scored", "b/x scored", "b/y current"]);
    let photograph = sandbox.path("data/y/test/r_1.png");
    image::open(&photograph).unwrap().fliph().save(&photograph).unwrap();
    assert_eq!(statuses(&sandbox, EVAL, 0), ["a/x current", "a/y scored", "b/x current", "b/y scored"]);
    assert!(statuses(&sandbox, &format!("{EVAL} --downscale 2"), 0).iter().all(|it| it.ends_with("scored")));
    assert!(
        sandbox.prints(&format!("{EVAL} --views 0"), 0).contains("subset of the views is scored: 1 of each scene.")
    );
    for status in ["scored", "current"] {
        assert!(statuses(&sandbox, &format!("{EVAL} --estimate 1"), 0).iter().all(|it| it.ends_with(status)));
    }
}

#[test]
fn shards_devices_and_gates_apply_to_many_runs() {
    let sandbox = with_runs(&["a"], &["x", "y", "z"]);
    assert_eq!(statuses(&sandbox, &format!("{EVAL} --shard 1/2"), 0), ["a/y scored"]);
    assert_eq!(statuses(&sandbox, &format!("{EVAL} --shard 0/2 --device cpu,cpu"), 0), ["a/x scored", "a/z scored"]);
    assert_eq!(statuses(&sandbox, EVAL, 0), ["a/x current", "a/y current", "a/z current"]);
    for _ in 0..2 {
        sandbox.fails(&format!("{EVAL} --min-psnr 60 --junit gates.xml"), 3, &["a on z: the mean PSNR"]);
        assert!(sandbox.text("gates.xml").contains(r#"tests="3" failures="3" errors="0""#));
    }
    sandbox.copy("models/mip-flax-relu", "runs/a/y");
    std::fs::remove_dir_all(sandbox.path("data/z")).unwrap();
    sandbox.fails(
        &format!("{EVAL} --baseline results --max-drop=-0.001 --out new --junit gates.xml"),
        1,
        &["a on x: view", "data/z"],
    );
    assert!(sandbox.text("gates.xml").contains(r#"errors="1""#));
    sandbox.fails(&format!("{EVAL} --label mine"), 2, &["--label"]);
    sandbox.fails(&format!("{EVAL} --model absent/{{scene}}"), 1, &["absent/{scene}", "nothing matches"]);
    sandbox.write("results/index.html", "my own page");
    sandbox.fails(EVAL, 2, &["index.html", "in the way"]);
}

#[test]
fn names_within_one_folder_are_told_apart_by_their_data_and_stay_text() {
    let sandbox = with_runs(&[], &["hot_dog", "{label}"]);
    for run in ["mip_nerf_hot_dog/2025-01-01", "mip_nerf_hot_dog/2025-02-02", "{scene}&<b>_{label}/2025-01-01"] {
        sandbox.copy(if run.ends_with("02") { "models/nerf-tf" } else { "models/mip-flax" }, &format!("runs/{run}"));
    }
    let line = format!("{EVAL} --model runs/{{label}}_{{scene}}/*");
    assert_eq!(statuses(&sandbox, &line, 0), ["mip_nerf/hot_dog scored", "{scene}&<b>/{label} scored"]);
    assert!(sandbox.text("results/mip_nerf/hot_dog/report.json").contains("2025-02-02"));
    assert!(!sandbox.text("results/index.html").contains("<b>"));
    sandbox.copy("spheres", "data/dog");
    sandbox.fails(&line, 1, &["it could be mip_nerf on hot_dog, or mip_nerf_hot on dog"]);
}

#[test]
fn a_star_takes_the_greatest_number_and_never_chooses_among_methods() {
    let sandbox = with_runs(&["a", "b"], &["x"]);
    sandbox.fails(&format!("{EVAL} --model runs/*/{{scene}}"), 1, &["runs/a/x and runs/b/x", "write {label}"]);
    sandbox.fails(&format!("{EVAL} --model runs/{{label}}/x"), 2, &["has {scene}", "--scene-name"]);
    for version in [9, 10] {
        sandbox.copy("models/mip-flax", &format!("logs/x_extra/version_{version}"));
    }
    assert_eq!(statuses(&sandbox, &format!("{EVAL} --model logs/{{scene}}_extra/version_*"), 0), ["extra/x scored"]);
    assert!(sandbox.text("results/extra/x/report.json").contains("version_10"));
    assert_eq!(statuses(&sandbox, &format!("{EVAL} --model runs/a/{{scene}}/checkpoint_1500"), 0), ["a/x scored"]);
}

#[test]
fn a_failed_runs_earlier_scores_stay_out_of_tables_and_lost_reports_are_written_again() {
    let sandbox = with_runs(&["a", "b"], &["x"]);
    let n_rows = |runs: &str| sandbox.json(&format!("table {runs}"))["blocks"][0]["rows"].as_array().unwrap().len();
    sandbox.json(EVAL);
    for mend in [EVAL, "eval --model runs/a/x --data data/x --exact --samples 4 --device cpu --out results/a/x"] {
        sandbox.write("runs/a/x/checkpoint_3000", "broken");
        assert_eq!(statuses(&sandbox, EVAL, 1), ["a/x failed", "b/x current"]);
        sandbox.fails("table results", 0, &["left out", "results/a/x", "checkpoint_3000"]);
        assert_eq!([n_rows("results"), n_rows("results/a/x/report.json results/b")], [1, 2]);
        std::fs::remove_file(sandbox.path("runs/a/x/checkpoint_3000")).unwrap();
        sandbox.json(mend);
        assert_eq!(n_rows("results"), 2);
    }
    std::fs::remove_file(sandbox.path("results/b/x/report.html")).unwrap();
    for (flag, name) in [("", "report.html"), ("--tensorboard", "tensorboard")] {
        assert_eq!(statuses(&sandbox, &format!("{EVAL} {flag}"), 0)[1], "b/x scored");
        assert!(sandbox.path(&format!("results/b/x/{name}")).exists());
    }
    assert_eq!(statuses(&sandbox, &format!("{EVAL} --tensorboard"), 0), ["a/x current", "b/x current"]);
}

#[test]
fn a_figure_keeps_a_scene_that_lacks_the_view_and_says_what_was_not_saved() {
    let sandbox = with_runs(&["a"], &["x", "y"]);
    sandbox.json(EVAL);
    sandbox.json("eval --model runs/a/x --data data/x --exact --samples 8 --device cpu --views 0 --out results/a/x");
    let line = "figure results --view r_1 --rows density_normals --out figure.png";
    sandbox.fails(line, 0, &["x has none of those views", "--outputs rgb,density_normals"]);
    let views = &sandbox.json(line)["views"];
    assert_eq!(json!([views[0]["name"], views[1]["name"]]), json!(["r_0", "r_1"]));
}

#[test]
fn compare_takes_the_same_patterns() {
    let sandbox = with_runs(&["a", "b"], &["x"]);
    sandbox.json(EVAL);
    let line = "compare results/{label}/{scene}/rgb --data data/{scene} --device cpu --out compared";
    assert_eq!(statuses(&sandbox, line, 0), ["a/x scored", "b/x scored"]);
    let [rendered, compared] = ["results", "compared"]
        .map(|it| number(&read_json(sandbox.path(&format!("{it}/b/x/report.json")))["mean"]["psnr"]));
    assert!((rendered - compared).abs() < 0.1);
    assert_eq!(statuses(&sandbox, "compare results/a/{scene}/rgb data/{scene}/test --device cpu", 0), ["a/x scored"]);
}
