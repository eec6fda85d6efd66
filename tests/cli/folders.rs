//! An output folder holds one run, and no run loses what an earlier one took long to make.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::support::*;

const EVAL: &str = "eval @project/scenes/spheres.toml --exact --samples 8 --device cpu --no-html";
const TRAIN: &str = "train --data @project/tests/fixtures/run-version-1/data --samples-per-step 512 --table-size 10 --device cpu --no-html";

fn names(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = sandbox.path(folder).read_dir().unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn a_second_process_is_kept_out_until_the_first_has_died() {
    let sandbox = Sandbox::new();
    let endless = "render @project/scenes/spheres.toml --exact --device cpu --path orbit --frames 100000";
    let mut first = sandbox.command(endless).stderr(Stdio::null()).spawn().unwrap();
    while !sandbox.path("out/rgb/0000.png").exists() {
        assert!(first.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(5));
    }
    let others = [EVAL, &format!("{EVAL} --shard 1/2"), &format!("{TRAIN} --steps 1"), endless];
    let outputs = others.map(|line| sandbox.command(line).output().unwrap());
    first.kill().unwrap();
    first.wait().unwrap();
    for output in outputs {
        assert!(
            output.status.code() == Some(2) && stderr(&output).contains("another run is writing to it"),
            "{output:?}"
        );
    }
    sandbox.json(EVAL);
    assert_eq!(names(&sandbox, "out"), [".raybatch.files", "report.json", "rgb", "scores.csv", "scores.md"]);
    assert_eq!(names(&sandbox, "out/rgb"), ["r_0.png", "r_1.png"]);
}

#[test]
fn a_journal_with_another_runs_line_is_not_resumed() {
    let sandbox = Sandbox::new();
    let mut head = sandbox.json(EVAL);
    let mut view = std::mem::replace(&mut head["views"], json!([]))[0].take();
    view["run"] = head["fingerprint"].clone();
    sandbox.write("out/progress.jsonl", format!("{head}\n{view}\n"));
    sandbox.fails(&format!("{EVAL} --resume"), 0, &["1 of 2 views were finished before"]);
    view["run"] = "another".into();
    sandbox.write("out/progress.jsonl", format!("{head}\n{view}\n"));
    sandbox.fails(&format!("{EVAL} --resume"), 1, &["another run wrote to it"]);
}

#[test]
fn a_second_run_leaves_a_folder_that_matches_its_report() {
    let sandbox = Sandbox::new();
    sandbox.json("eval @project/scenes/spheres.toml --exact --device cpu --outputs all,points --raw npy");
    sandbox.write("out/depth/notes.txt", "mine");
    sandbox
        .json("render @project/scenes/spheres.toml --exact --device cpu --path orbit --frames 2 --video gif --out out");
    sandbox.json(&format!("{EVAL} --views 1"));
    assert_eq!(names(&sandbox, "out"), [".raybatch.files", "depth", "report.json", "rgb", "scores.csv", "scores.md"]);
    assert_eq!([names(&sandbox, "out/rgb"), names(&sandbox, "out/depth")], [["r_1.png"], ["notes.txt"]]);
}

#[test]
fn a_trained_model_outlives_whatever_takes_its_place() {
    let sandbox = Sandbox::new();
    let read = |name: &str| fs::read(sandbox.path(name)).unwrap();
    sandbox.json(&format!("{TRAIN} --steps 3 --validate-every 2 --out run"));
    let first = read("run/model.safetensors");
    sandbox.json(&format!("{TRAIN} --steps 2 --overwrite --out run"));
    assert!(read("run/model.safetensors.previous") == first && !sandbox.path("run/validation").exists());

    let second = read("run/model.safetensors");
    for _ in 0..2 {
        sandbox.json("convert @tiny/models/mip-flax --no-grid --out run/model.safetensors");
    }
    assert!(read("run/model.safetensors.1") == second && !sandbox.path("run/model.safetensors.2").exists());
    sandbox.write("out/scene/model.safetensors", &second);
    sandbox.json("demo --downscale 16 --device cpu --no-html");
    assert!(read("out/scene/model.safetensors.1") == second);
}

#[test]
fn training_says_when_it_scored_a_subset_and_its_folder_can_be_scored() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json(&format!("{TRAIN} --steps 2 --validation-views 3 --out some"))["is_subset"], true);
    let whole = sandbox.json(&format!("{TRAIN} --steps 2 --out all"));
    assert_eq!(whole["is_subset"], false);
    assert_eq!(sandbox.json("eval all --device cpu")["mean"], whole["mean"]);
}
