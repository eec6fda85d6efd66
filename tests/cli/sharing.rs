//! These tests share one run's views between devices, and between machines.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const EVAL: &str = "eval --model @project/assets/demo --data @project/assets/demo --downscale 10 --device cpu";

/// Removes the fields of a report that depend on the machine, on timing or on the command line.
fn timeless(mut report: Value) -> Value {
    let fields = report.as_object_mut().unwrap();
    ["rays_per_second", "startup", "memory", "devices", "command"]
        .iter()
        .for_each(|key| _ = fields.remove(*key).unwrap());
    for view in report["views"].as_array_mut().unwrap() {
        ["seconds", "device"].iter().for_each(|key| _ = view.as_object_mut().unwrap().remove(*key).unwrap());
    }
    report
}

/// Runs every shard of `line`, and returns the names of their folders in reverse order.
fn shards(sandbox: &Sandbox, line: &str, count: usize) -> String {
    (0..count).for_each(|index| _ = sandbox.json(&format!("{line} --shard {index}/{count} --out s{{shard}}")));
    Vec::from_iter((0..count).rev().map(|index| format!("s{index}"))).join(" ")
}

fn names(report: &Value) -> Vec<&str> {
    report["views"].as_array().unwrap().iter().map(|view| view["name"].as_str().unwrap()).collect()
}

#[test]
fn merged_shards_give_the_files_and_scores_of_one_run() {
    let render = EVAL.replace("eval", "render");
    // The third case has more shards than views.
    for (line, count, wholes) in [
        (format!("{EVAL} --outputs all,points,depth16 --raw npy,exr"), 3, &["scores.md", "points.ply"][..]),
        (format!("{EVAL} --layout mipnerf --no-html"), 3, &["scores.md"]),
        (format!("{EVAL} --views 3,1 --min-psnr 5"), 3, &["scores.md"]),
        (format!("{render} --path orbit --frames 5 --fps 7 --outputs rgb,depth"), 2, &["rgb.gif", "depth.gif"]),
    ] {
        // `scores.md` states the budget, and the default one changes with the machine's free memory.
        let (sandbox, line) = (Sandbox::new(), line.replacen(' ', " --memory 256MiB ", 1));
        let one = sandbox.json(&format!("{line} --out one"));
        let gate = line.find("--min-psnr").map_or("", |start| &line[start..]);
        let merged = sandbox.json(&format!("merge {} --out merged {gate}", shards(&sandbox, &line, count)));
        assert_eq!(merged, read_json(sandbox.path("merged/report.json")));
        assert_eq!(timeless(merged), timeless(one), "{line}");
        assert!(sandbox.outputs("merged") == sandbox.outputs("one"), "{line}");
        let list =
            |run: &str| BTreeSet::from_iter(sandbox.path(run).read_dir().unwrap().map(|it| it.unwrap().file_name()));
        assert_eq!(list("merged"), list("one"));
        for name in wholes {
            let [merged, one] = ["merged", "one"].map(|run| {
                let bytes = fs::read(sandbox.path(run).join(name)).unwrap();
                let is_shared = |line: &&[u8]| !line.starts_with(b"- command:") && !line.starts_with(b"- device:");
                Vec::from_iter(bytes.split(|&byte| byte == b'\n').filter(is_shared).map(<[u8]>::to_vec))
            });
            assert!(merged == one, "{name}");
        }
    }
}

#[test]
fn merge_refuses_missing_doubled_and_mismatched_shards() {
    let sandbox = Sandbox::new();
    shards(&sandbox, EVAL, 3);
    let refuses = |folders: &str, phrases: &[&str]| {
        sandbox.fails(&format!("merge {folders} --out merged"), 1, phrases);
        assert!(!sandbox.path("merged").exists());
    };
    refuses("s0 s2", &["missing: 1/3"]);
    refuses("s0 s1 s2 s1", &["shard 1/3 is given twice"]);
    for (flags, phrase) in [
        ("--shard 2/4", "number of shards is 4, not 3"),
        ("--shard 2/3 --background black", "background"),
        ("--shard 2/3 --exact", "sampling"),
        ("--shard 2/3 --model @tiny/models/mip-flax --exact", "its model"),
        ("--shard 2/3 --outputs depth", "list of files"),
        ("--shard 2/3 --views 3,2,1,0", "views and cameras"),
        ("", "not a shard"),
    ] {
        sandbox.json(&format!("{EVAL} {flags} --out other"));
        refuses("s0 s1 other", &["other", phrase]);
    }
    sandbox.fails("merge s0 s1 s2 --out s1", 2, &["one of the shards"]);
    sandbox.fails("merge s0 s1 s2 --out gated --min-psnr 90", 3, &["90 is required"]);

    let report = read_json(sandbox.path("s1/report.json"));
    for (pointer, value, phrase) in [
        ("/views/0/name", json!("../../r_1"), "not the name of a view"),
        ("/files/0", json!("../*.png"), "does not write"),
        ("/views", json!([]), "should have 1"),
        ("/shard/count", json!(0), "not a shard"),
        ("/format", json!(2), "its format is 2"),
    ] {
        let mut changed = report.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        sandbox.write("s1/report.json", changed.to_string());
        refuses("s0 s1 s2", &["s1", phrase]);
    }
    sandbox.write("s1/report.json", report.to_string());
    fs::remove_file(sandbox.path("s1/rgb/r_1.png")).unwrap();
    refuses("s0 s1 s2", &["r_1.png", "missing", "--resume"]);
    sandbox.write("s1/progress.jsonl", "");
    refuses("s0 s1 s2", &["s1", "unfinished"]);
}

#[test]
fn merge_gates_a_subset_as_one_run_does() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("{EVAL} --out whole"));
    let folders = shards(&sandbox, &format!("{EVAL} --every 2"), 2);
    assert_eq!(names(&sandbox.json(&format!("merge {folders} --out merged --baseline whole"))), ["r_0", "r_2"]);
}

#[test]
fn a_shard_comes_from_the_scheduler_and_keeps_out_of_anothers_folder() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!("{EVAL} --shard auto --out s{{shard}}"));
    command.envs([("SLURM_ARRAY_TASK_ID", "1"), ("SLURM_ARRAY_TASK_MIN", "1"), ("SLURM_ARRAY_TASK_COUNT", "3")]);
    assert!(command.output().unwrap().status.success());
    let report = read_json(sandbox.path("s0/report.json"));
    assert_eq!((names(&report), &report["shard"]), (vec!["r_0", "r_3"], &json!({"index": 0, "count": 3})));

    sandbox.fails(&format!("{EVAL} --shard 1/3 --out s0"), 2, &["holds shard 0/3", "{shard}"]);
    sandbox.fails(&format!("{EVAL} --shard 0/1 --resume --out s0"), 2, &["holds shard 0/3", "auto/3"]);
    sandbox.fails(&format!("{EVAL} --resume --out s0"), 1, &["another --shard"]);
    let mut resumed = sandbox.json(&format!("{EVAL} --shard 0/3 --resume --out s0"));
    resumed["command"] = report["command"].clone();
    assert_eq!(resumed, report);
    sandbox.fails(&format!("{EVAL} --shard 3/3"), 2, &["I/N"]);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_each_device_makes_its_views_as_it_would_alone() {
    let sandbox = Sandbox::new();
    let line = format!("{EVAL} --raw npy --memory 12MiB --precision f32");
    let alone = ["0", "cpu"].map(|device| sandbox.json(&format!("{line} --device {device} --out {device}")));
    for list in ["0,0", "0,cpu"] {
        let shared = sandbox.json(&format!("{line} --device {list}"));
        let devices = shared["devices"].as_array().unwrap();
        assert!(devices.len() == 2 && devices[0]["label"] != devices[1]["label"] && names(&shared) == names(&alone[0]));
        for (device, choice) in devices.iter().zip(list.split(',')) {
            let own =
                Vec::from_iter(shared["views"].as_array().unwrap().iter().filter(|it| it["device"] == device["label"]));
            assert!(!own.is_empty() && device["n_views"] == own.len());
            assert_eq!(device["memory"]["budget_bytes"], 12 << 20, "each device has the whole budget");
            for view in own {
                let values =
                    |run: &str| fs::read(sandbox.path(&format!("{run}/rgb/{}.npy", view["name"].as_str().unwrap())));
                assert!(values("out").unwrap() == values(choice).unwrap());
            }
        }
    }
    fs::remove_file(sandbox.path("0/rgb/r_2.png")).unwrap();
    let resumed = sandbox.json(&format!("{line} --resume --out 0"));
    let made = |index: usize| json!([resumed["devices"][index]["label"], resumed["devices"][index]["n_views"]]);
    assert_eq!([made(0), made(1)], [json!([alone[1]["device"]["name"], 1]), json!([alone[0]["device"]["name"], 3])]);

    let plan = sandbox.json(&format!("{} --device 0,cpu", EVAL.replace("eval", "plan")));
    assert_eq!(plan["other_devices"][0]["device"]["kind"], "cpu");
    assert_eq!(names(&sandbox.json(&format!("{EVAL} --device all"))).len(), 4);
    sandbox.fails(&format!("{EVAL} --device cpu,99"), 1, &["no adapter matches"]);
}
