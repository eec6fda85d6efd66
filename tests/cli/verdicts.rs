//! Every form of a report says what was scored, and how the run ended.

use serde_json::json;

use crate::support::*;

const EVAL: &str = "eval --model @tiny/models/mip-flax --data @tiny/spheres --exact --samples 8 --device cpu";

#[test]
fn a_missed_gate_shows_in_every_file() {
    let sandbox = Sandbox::new();
    let printed = sandbox.prints(&format!("{EVAL} --views 1 --min-psnr 50 --min-ssim 0.1 --junit ci/gates.xml"), 3);
    let report = read_json(sandbox.path("out/report.json"));
    let check = |index: usize| ["gate", "limit", "value", "passed"].map(|key| &report["gates"]["checks"][index][key]);
    assert_eq!(json!(check(0)), json!(["min-psnr", 50.0, report["mean"]["psnr"], false]));
    assert_eq!(json!(check(1)), json!(["min-ssim", 0.1, report["mean"]["ssim"], true]));
    assert_eq!(
        json!([report["gates"]["passed"], report["label"], report["scene"]]),
        json!([false, "mip-flax", "spheres"])
    );

    let step = format!("step {}", report["step"]);
    for text in [printed, sandbox.text("out/scores.md"), sandbox.text("out/report.html")] {
        for phrase in
            ["mip-flax on spheres", &step, "1 of the test split (a subset)", "FAILED: missed min-psnr", "raybatch eval"]
        {
            assert!(text.contains(phrase), "{phrase}: {text}");
        }
    }
    // Nothing is escaped needlessly. On Windows, paths have backslashes of their own.
    let has_path = |line: &str| ["- model", "- data", "- command"].iter().any(|start| line.starts_with(start));
    assert!(sandbox.text("out/scores.md").lines().all(|line| cfg!(windows) && has_path(line) || !line.contains('\\')));
    assert_eq!(sandbox.text("ci/gates.xml").matches("<failure ").count(), 1);

    // A run that ends in an error must not leave the verdict of the one before.
    sandbox.fails(&format!("{EVAL} --views 9 --junit ci/gates.xml"), 2, &[]);
    assert!(!sandbox.path("ci/gates.xml").exists());
    sandbox.write("pom.xml", "<?xml version='1.0'?><project/>");
    for path in ["pom.xml", "new/report.json"] {
        sandbox.fails(&format!("{EVAL} --junit {path}"), 2, &["not a JUnit file"]);
    }
}

#[test]
fn a_watcher_keeps_its_baseline_and_says_when_it_stops_early() {
    let sandbox = Sandbox::new();
    sandbox.fails(&format!("{EVAL} --watch-until 2000 --watch-timeout 0.1"), 1, &["step 2000 was not reached"]);
    sandbox.fails(&format!("{EVAL} --watch-until 1 --baseline out/step_1500"), 2, &["its own baseline"]);
}

#[test]
#[cfg(unix)]
fn the_reports_command_repeats_the_run_and_has_no_absolute_path() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!("{EVAL} --out runs/first"));
    assert!(command.args(["--label", "/it's $(mine) & more"]).output().unwrap().status.success());
    let first = read_json(sandbox.path("runs/first/report.json"));
    assert!(
        !first.to_string().replace("/it's", "").contains("\"/") && !first["command"].as_str().unwrap().contains(" /"),
        "{first}"
    );
    assert!(
        sandbox
            .path("runs/first")
            .join(first["ran_in"].as_str().unwrap())
            .join(first["model"].as_str().unwrap())
            .is_file()
    );

    std::fs::remove_dir_all(sandbox.path("runs")).unwrap();
    sandbox.shell(first["command"].as_str().unwrap());
    let second = read_json(sandbox.path("runs/first/report.json"));
    assert_eq!([&second["label"], &second["mean"]], [&json!("/it's $(mine) & more"), &first["mean"]]);
}

#[test]
fn a_baseline_gives_each_views_change_with_the_worst_first() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("{EVAL} --out first"));
    sandbox.edit_json("first/report.json", |report| {
        for (view, gain) in report["views"].as_array_mut().unwrap().iter_mut().zip([-0.5, 2.0]) {
            view["psnr"] = (number(&view["psnr"]) + gain).into();
        }
    });
    let printed = sandbox.prints(&format!("{EVAL} --baseline first"), 3);
    let report = read_json(sandbox.path("out/report.json"));
    let values = [
        &report["views"][0]["psnr_change"],
        &report["views"][1]["psnr_change"],
        &report["gates"]["checks"][0]["value"],
    ];
    assert!(values.iter().zip([0.5, -2.0, 2.0]).all(|(value, want)| (number(value) - want).abs() < 1e-9), "{values:?}");
    for text in [printed, sandbox.text("out/scores.md")] {
        assert!(text.find("-2.00").unwrap() < text.find("+0.50").unwrap(), "{text}");
    }
}

#[test]
fn one_identical_pair_does_not_make_the_mean_infinite() {
    let sandbox = Sandbox::new();
    for (name, level) in [("a/r_2", 0), ("b/r_2", 0), ("a/r_10", 0), ("b/r_10", 51)] {
        sandbox.write(&format!("{name}.png"), "");
        image::GrayImage::from_pixel(12, 12, [level].into()).save(sandbox.path(&format!("{name}.png"))).unwrap();
    }
    let printed = sandbox.prints("compare a b --device cpu", 0);
    let line = |start: &str| printed.lines().position(|line| line.starts_with(start)).unwrap();
    assert!(line("r_2") < line("r_10") && printed.lines().nth(line("mean")).unwrap().contains("13.98"), "{printed}");
    assert!(printed.contains("leaves out the views that equal their photographs: r_2"));
}

#[test]
fn kernels_and_rare_flags_are_shown_only_when_asked_for() {
    let sandbox = Sandbox::new();
    let [quiet, verbose] = ["", "--verbose"].map(|flag| sandbox.prints(&format!("{EVAL} {flag}"), 0));
    assert!(!quiet.contains("kernel") && quiet.contains("peak ") && quiet.contains("report.html"), "{quiet}");
    assert!(verbose.contains("kernel") && verbose.contains("rays per batch"), "{verbose}");

    let n_flags = |help: &str| sandbox.prints(help, 0).lines().filter(|line| line.starts_with("      --")).count();
    assert!(n_flags("eval -h") == 10 && n_flags("eval --help") > 50);
    for command in
        "demo render view compare table figure train mesh inspect convert plan devices bench merge".split(' ')
    {
        assert!(n_flags(&format!("{command} -h")) <= 10, "{command}");
    }
}

#[test]
fn a_newcomer_is_told_the_next_step_and_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.copy("spheres/test", "photographs");
    for command in ["inspect", "train --data"] {
        sandbox.fails(&format!("{command} photographs"), 1, &["poses", "colmap", "ns-process-data"]);
    }
    sandbox.fails("convert @tiny/models/mip-flax --out model.OBJ", 2, &["raybatch mesh"]);
    assert!(sandbox.prints("inspect @project/assets/demo/transforms_test.json", 0).starts_with("dataset in the "));
    let output = sandbox.command("demo --downscale 8").env_remove("XDG_RUNTIME_DIR").output().unwrap();
    assert!(output.status.success() && !stderr(&output).contains("error"), "{}", stderr(&output));
}
