//! A run that is killed, is interrupted or cannot write must lose no finished work.

#![cfg(unix)]

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const EVAL: &str = "eval --model @tiny/models/mip-flax --data . --exact --outputs rgb,depth --raw npy --device cpu";
const N_VIEWS: usize = 12;

fn with_views() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut cameras = read_json(project().join("tests/tiny/spheres/transforms_test.json"));
    let frame = |view: usize| {
        sandbox.write(
            &format!("v{view}.png"),
            fs::read(project().join(format!("tests/tiny/spheres/test/r_{}.png", view % 2))).unwrap(),
        );
        json!({"file_path": format!("v{view}"), "transform_matrix": cameras["frames"][view % 2]["transform_matrix"]})
    };
    cameras["frames"] = (0..N_VIEWS).map(frame).collect();
    sandbox.write("transforms_test.json", cameras.to_string());
    sandbox
}

/// Starts a run, sends it the signal when it has reported `n_views` views, and returns its exit code.
fn stop_after(sandbox: &Sandbox, flags: &str, n_views: usize, signal: &str) -> Option<i32> {
    let mut child = sandbox.command(&format!("{EVAL} {flags}")).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().starts_with(&format!("[{n_views}/"))).unwrap().unwrap();
    Command::new("sh").args(["-c", &format!("kill -s {signal} {}", child.id())]).status().unwrap();
    child.wait().unwrap().code()
}

fn scores(report: &Value) -> Value {
    report["views"]
        .as_array()
        .unwrap()
        .iter()
        .map(|view| json!([view["name"], view["psnr"], view["ssim"], report["mean"]]))
        .collect()
}

#[test]
#[ignore = "slow"]
fn a_run_that_is_killed_and_interrupted_resumes_to_the_same_files_and_scores() {
    let sandbox = with_views();
    let unbroken = sandbox.json(&format!("{EVAL} --out unbroken"));
    assert_eq!(scores(&unbroken).as_array().unwrap().len(), N_VIEWS);
    assert_eq!(stop_after(&sandbox, "", 2, "KILL"), None);
    assert!(!sandbox.path("out/report.json").exists());
    let written = || fs::metadata(sandbox.path("out/rgb/v1.npy")).unwrap().modified().unwrap();
    let first_written = written();

    // These files are what a run leaves if it dies while it writes a picture or a line of its progress.
    sandbox.write("out/rgb/.raybatch-x.partial", "half");
    sandbox.write(
        "out/progress.jsonl",
        fs::read_to_string(sandbox.path("out/progress.jsonl")).unwrap() + r#"{"name": "v9", "ps"#,
    );
    fs::remove_file(sandbox.path("out/depth/v0.png")).unwrap();
    assert_eq!(stop_after(&sandbox, "--resume", 2, "INT"), Some(130));
    for _ in 0..2 {
        assert_eq!(scores(&sandbox.json(&format!("{EVAL} --resume --memory 1MiB"))), scores(&unbroken));
        assert!(sandbox.outputs("out") == sandbox.outputs("unbroken") && !sandbox.path("out/progress.jsonl").exists());
        assert_eq!(written(), first_written);
    }
}

#[test]
fn resume_refuses_another_model_protocol_or_photograph() {
    let sandbox = with_views();
    let line = format!("{EVAL} --views 0,1 --resume");
    sandbox.json(&line);
    let before = sandbox.outputs("out");
    for flags in ["--model @tiny/models/nerf-tf", "--background black", "--downscale 2", "--views 1,2"] {
        sandbox.fails(&format!("{line} {flags}"), 1, &["report.json", "another model", "another --out"]);
    }
    fs::copy(sandbox.path("v0.png"), sandbox.path("v1.png")).unwrap();
    sandbox.fails(&line, 1, &["view v1", "another photograph"]);
    assert!(sandbox.outputs("out") == before);
}

#[test]
fn a_disk_without_room_is_found_before_rendering() {
    let sandbox = with_views();
    let inner = sandbox.command(EVAL);
    let mut limited = Command::new("sh");
    limited
        .args(["-c", r#"trap '' XFSZ; ulimit -f 4; exec "$@""#, "sh"])
        .arg(inner.get_program())
        .args(inner.get_args());
    let output = limited.current_dir(sandbox.path("")).output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).starts_with("error: out: cannot write"), "{output:?}");
}

#[test]
fn a_closed_stdout_is_no_failure() {
    let sandbox = with_views();
    let mut child =
        sandbox.command(&format!("{EVAL} --views 0")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert!(child.wait().unwrap().success() && sandbox.path("out/report.json").exists());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_verbose_shows_why_a_driver_does_not_load() {
    let sandbox = Sandbox::new();
    let driver = r#"{"library_path": "libabsent-driver.so", "api_version": "1.3.0"}"#;
    sandbox.write("driver.json", format!(r#"{{"file_format_version": "1.0.0", "ICD": {driver}}}"#));
    let [quiet, verbose] = ["", "--verbose"].map(|flag| {
        let mut command = sandbox.command(&format!("bench --device gpu {flag}"));
        stderr(&command.env("VK_ICD_FILENAMES", sandbox.path("driver.json")).output().unwrap())
    });
    assert!(quiet.contains("use --verbose") && !quiet.contains("wgpu:"), "{quiet}");
    assert!(verbose.contains("libabsent-driver.so"), "{verbose}");
}
