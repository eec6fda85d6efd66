//! raybatch replaces or removes only what it can show that it wrote, and never loses a model.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

const SCENE: &str = "--model @tiny/models/mip-flax --data @tiny/spheres --exact --samples 4 --device cpu";
const TRAIN: &str = "train --data @project/tests/fixtures/run-version-1/data --samples-per-step 512 --table-size 10 \
    --aabb-scale 1 --validation-views 1 --validate-every 1 --device cpu";

/// Each writes into `out`. `SCENE` and `TRAIN` stand for those constants.
const COMMANDS: [&str; 14] = [
    "eval SCENE --outputs rgb,depth,points --raw npy --junit out/gates.xml",
    "eval SCENE --views 1 --no-html",
    "eval SCENE --resume",
    "eval SCENE --layout mipnerf",
    "eval SCENE --data damaged",
    "render SCENE --path orbit --frames 2 --video gif --out out",
    "compare @tiny/spheres/test --data @tiny/spheres --device cpu --outputs rgb --out out",
    "TRAIN --steps 2",
    "TRAIN --steps 2 --overwrite --seed 1",
    "TRAIN --steps 2 --overwrite --seed 2",
    "TRAIN --steps 3 --resume",
    "convert @tiny/models/nerf-tf --no-grid --out out/model.safetensors",
    "table finished --out out/scores.md",
    "figure finished --out out/rgb/r_0.png",
];

const NAMES: [&str; 18] = [
    "report.json",
    "report.html",
    "scores.csv",
    "scores.md",
    "progress.jsonl",
    "gates.xml",
    "points.ply",
    "rgb.gif",
    "rgb/r_0.png",
    "rgb/0001.png",
    "depth/r_1.npy",
    "test_preds/color_000.png",
    "log.jsonl",
    "curves.svg",
    "run.toml",
    "training.state",
    "model.safetensors.previous",
    "validation/000001/rgb/notes.txt",
];

#[derive(Clone, Debug)]
enum Step {
    /// The command is killed after this many milliseconds, if they are given.
    Run(usize, Option<u64>),
    /// Someone else writes a file of this name, or takes it away again.
    Toggle(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let run = (0..COMMANDS.len(), proptest::option::weighted(0.3, 5..150u64));
    prop_oneof![3 => run.prop_map(|(command, delay)| Step::Run(command, delay)), 1 => (0..NAMES.len()).prop_map(Step::Toggle)]
}

fn with_damaged_photograph(sandbox: &Sandbox) {
    sandbox.copy("spheres", "damaged");
    let bytes = fs::read(sandbox.path("damaged/test/r_0.png")).unwrap();
    sandbox.write("damaged/test/r_0.png", &bytes[..bytes.len() / 2]);
}

fn models(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    let files = sandbox.path("out").read_dir().into_iter().flatten().map(|entry| entry.unwrap());
    let models = files.filter(|file| file.file_name().to_string_lossy().starts_with("model.safetensors"));
    models.map(|file| fs::read(file.path()).unwrap()).filter(|bytes| bytes.len() > 100).collect()
}

proptest! {
    #![proptest_config(Config { cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 20, ..Config::default() })]

    #[test]
    fn no_sequence_of_commands_changes_a_foreign_byte_or_loses_a_model(steps in proptest::collection::vec(step(), 14)) {
        let (sandbox, mut foreign) = (Sandbox::new(), BTreeMap::new());
        with_damaged_photograph(&sandbox);
        sandbox.json(&format!("eval {SCENE} --views 0 --out finished"));
        for (number, step) in steps.into_iter().enumerate() {
            let (command, delay) = match step {
                Step::Run(command, delay) => (COMMANDS[command].replace("SCENE", SCENE).replace("TRAIN", TRAIN), delay),
                Step::Toggle(name) => {
                    let (name, text) = (format!("out/{}", NAMES[name]), format!("someone's own, {number}"));
                    if foreign.remove(&name).is_some() {
                        fs::remove_file(sandbox.path(&name)).unwrap();
                    } else {
                        sandbox.write(&name, &text);
                        foreign.insert(name, text);
                    }
                    continue;
                }
            };
            let before = models(&sandbox);
            let mut child = sandbox.command(&command).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            if let Some(delay) = delay {
                std::thread::sleep(Duration::from_millis(delay));
                child.kill().unwrap();
            }
            prop_assert_ne!(child.wait().unwrap().code(), Some(101), "{}", command);
            for (name, text) in &foreign {
                prop_assert_eq!(&fs::read_to_string(sandbox.path(name)).unwrap_or_default(), text, "{}: {}", command, name);
            }
            // A resumed training replaces its model by a later step of the same.
            let (after, n_replaced) = (models(&sandbox), usize::from(command.contains("3 --resume")));
            prop_assert!(before.iter().filter(|model| !after.contains(model)).count() <= n_replaced, "{}", command);
        }
    }
}

#[test]
fn a_file_that_was_changed_is_refused_by_name_and_a_replacement_is_told() {
    let sandbox = Sandbox::new();
    let eval = format!("eval {SCENE} --label first");
    assert!(!sandbox.fails(&eval, 0, &[]).contains("replacing"));
    sandbox.fails(&eval, 0, &["files of an earlier run (first on spheres) in out"]);
    sandbox.fails(&format!("render {SCENE}"), 2, &["an earlier run's scores", "--out"]);
    sandbox.write("out/scores.md", sandbox.text("out/scores.md") + "\nMy notes.\n");
    let before = sandbox.text("out/report.json");
    sandbox.fails(&eval, 2, &["scores.md: it is in the way", "move it"]);
    assert!(sandbox.text("out/scores.md").ends_with("My notes.\n") && sandbox.text("out/report.json") == before);
}

#[test]
fn a_folder_without_its_manifest_is_known_by_its_report() {
    let sandbox = Sandbox::new();
    for (first, second) in [
        (format!("eval {SCENE} --outputs depth,points --raw npy"), format!("eval {SCENE} --layout mipnerf")),
        (format!("eval {SCENE} --layout mipnerf"), format!("eval {SCENE} --layout mipnerf")),
        (format!("{TRAIN} --steps 2"), format!("{TRAIN} --steps 2 --overwrite")),
    ] {
        sandbox.json(&first);
        fs::remove_file(sandbox.path("out/.raybatch.files")).unwrap();
        sandbox.json(&second);
        assert!(!sandbox.path("out/points.ply").exists());
    }
}

#[test]
fn training_keeps_every_earlier_model_and_no_depth_map_is_written_over() {
    let sandbox = Sandbox::new();
    let trained = [1, 2, 3].map(|seed| {
        sandbox.json(&format!("{TRAIN} --steps 1 --overwrite --seed {seed}"));
        fs::read(sandbox.path("out/model.safetensors")).unwrap()
    });
    assert!(trained.iter().all(|model| models(&sandbox).contains(model)));
    let view = read_json(sandbox.path("out/report.json"))["views"][0]["name"].take();
    let measured = format!("data/depth/{}.png", view.as_str().unwrap());
    sandbox.write(&measured, "measured");
    sandbox.fails(&format!("{TRAIN} --steps 1 --out data"), 2, &["depth", "in the way"]);
    assert_eq!((sandbox.text(&measured), sandbox.path("data").read_dir().unwrap().count()), ("measured".into(), 1));
    sandbox.fails(&format!("convert @tiny/models/nerf-tf --no-grid --out {measured}"), 2, &["in the way"]);
}

#[test]
fn a_watcher_and_a_resumed_training_have_the_lock_before_anything_else() {
    let sandbox = Sandbox::new();
    let mut watcher =
        sandbox.command(&format!("eval {SCENE} --watch")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !sandbox.path("out/curves.svg").exists() {
        assert!(watcher.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(20));
    }
    // Reading this would be another error.
    sandbox.write("out/training.state", "raybatch-training");
    let outputs =
        [format!("eval {SCENE}"), format!("{TRAIN} --resume")].map(|line| sandbox.command(&line).output().unwrap());
    watcher.kill().unwrap();
    watcher.wait().unwrap();
    assert!(outputs.iter().all(|output| stderr(output).contains("another run is writing to it")), "{outputs:?}");
}

#[test]
#[cfg(unix)]
fn a_link_is_written_through_and_a_pipe_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("out/notes.txt", "");
    for (link, target) in [("out/scores.csv", "../shared.csv"), ("table.md", "paper.md"), ("gates.xml", "ci.xml")] {
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
    }
    for _ in 0..2 {
        sandbox.json(&format!("eval {SCENE} --junit gates.xml"));
        sandbox.json("table out --out table.md");
    }
    assert!(["out/scores.csv", "table.md", "gates.xml"].iter().all(|link| sandbox.path(link).is_symlink()));
    assert!(["shared.csv", "paper.md", "ci.xml"].iter().all(|target| sandbox.text(target).len() > 20));

    sandbox.write("piped/notes.txt", "");
    assert!(std::process::Command::new("mkfifo").arg(sandbox.path("piped/report.json")).status().unwrap().success());
    for line in [
        &format!("eval {SCENE} --resume --out piped"),
        &format!("eval {SCENE} --junit piped/report.json"),
        "table out --out piped/report.json",
        "convert @tiny/models/nerf-tf --no-grid --out piped/report.json",
    ] {
        sandbox.fails(line, 2, &["report.json"]);
    }
}

#[test]
fn a_table_or_a_figure_replaces_only_its_own_kind() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("eval {SCENE}"));
    for (command, name) in
        [("table", "a.md"), ("table", "a.tex"), ("table", "a.csv"), ("figure", "a.png"), ("figure", "a.svg")]
    {
        (0..2).for_each(|_| _ = sandbox.json(&format!("{command} out --out {name}")));
        sandbox.write(name, fs::read(sandbox.path("out/rgb/r_0.png")).unwrap());
        sandbox.fails(&format!("{command} out --out {name}"), 2, &[name, "in the way"]);
    }
}

#[test]
fn what_is_shared_holds_no_absolute_path_and_works_when_moved() {
    let sandbox = Sandbox::new();
    sandbox.copy("nerfstudio", "first/nerfstudio");
    let root = sandbox.path("first").display().to_string();
    let data = format!("{root}/nerfstudio/tiny-room");
    sandbox.json(&format!("{TRAIN} --steps 1 --data {data} --out {root}/run"));
    sandbox.json(&format!("convert {root}/nerfstudio/run --no-grid --out {root}/ours.safetensors"));
    for name in ["run/run.toml", "run/report.json", "run/model.safetensors", "run/.raybatch.files", "ours.safetensors"]
    {
        let text = String::from_utf8_lossy(&fs::read(sandbox.path("first").join(name)).unwrap()).into_owned();
        assert!(!text.contains(&root), "{name}");
    }
    fs::rename(sandbox.path("first"), sandbox.path("second")).unwrap();
    for model in ["second/run", "second/ours.safetensors"] {
        sandbox.json(&format!("eval {model} --views 0 --device cpu --no-html"));
    }
    fs::rename(sandbox.path("second/run"), sandbox.path("alone")).unwrap();
    sandbox.json("render alone --path orbit --frames 1 --size 8x8 --video none --device cpu --out frames");
}

#[test]
fn resuming_keeps_a_model_that_the_state_does_not_continue() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("{TRAIN} --steps 1"));
    let backup = fs::read(sandbox.path("out/training.state")).unwrap();
    sandbox.json(&format!("{TRAIN} --steps 3 --resume"));
    let further = models(&sandbox);
    assert_eq!(further.len(), 1);
    sandbox.write("out/training.state", backup);
    sandbox.json(&format!("{TRAIN} --steps 2 --resume"));
    assert!(models(&sandbox).contains(&further[0]));
    sandbox.fails(&format!("{TRAIN} --steps 1 --out new --junit new/model.safetensors"), 2, &["--junit"]);
}

#[test]
fn without_a_manifest_a_name_in_the_report_is_not_enough() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("eval {SCENE} --outputs rgb,depth,opacity"));
    fs::remove_file(sandbox.path("out/.raybatch.files")).unwrap();
    sandbox.write("out/depth/r_0.png", "notes");
    sandbox.write("out/.raybatch-notes", "notes");
    image::ImageBuffer::from_pixel(4, 4, image::Luma([900u16])).save(sandbox.path("out/depth/r_1.png")).unwrap();
    let edited = fs::File::options().append(true).open(sandbox.path("out/opacity/r_0.png")).unwrap();
    edited.set_modified(SystemTime::now() + Duration::from_secs(3600)).unwrap();
    sandbox.fails(&format!("eval {SCENE} --outputs depth"), 2, &["in the way"]);
    sandbox.json(&format!("eval {SCENE}"));
    let names = ["depth/r_0.png", "depth/r_1.png", ".raybatch-notes", "opacity/r_0.png", "opacity/r_1.png"];
    assert_eq!(names.map(|name| sandbox.path("out").join(name).exists()), [true, true, true, true, false]);
}

#[test]
fn an_unfinished_training_without_a_manifest_goes_on_or_starts_again() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("{TRAIN} --steps 2"));
    for flags in ["--steps 3 --resume", "--steps 2 --overwrite"] {
        fs::remove_file(sandbox.path("out/.raybatch.files")).unwrap();
        fs::remove_file(sandbox.path("out/report.json")).unwrap();
        for entry in sandbox.path("out").read_dir().unwrap().flatten() {
            if !["validation", "training.state", "model.safetensors"].iter().any(|name| entry.file_name() == *name) {
                fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path())).unwrap();
            }
        }
        assert!(sandbox.path("out/validation/000001/rgb").exists());
        sandbox.json(&format!("{TRAIN} {flags}"));
    }
}

#[test]
fn edits_to_a_table_a_figure_or_a_runs_scene_file_are_kept() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("{TRAIN} --steps 1"));
    for (command, name) in [("table", "a.md"), ("table", "a.tex"), ("figure", "a.svg")] {
        let command = format!("{command} out --out {name}");
        sandbox.json(&command);
        sandbox.write(name, sandbox.text(name).replace('\n', "\r\n"));
        sandbox.json(&command);
        let written = sandbox.text(name);
        for edited in [written.clone() + "My caption\n", written.replacen("\n\n", "\nMy caption\n", 1)] {
            sandbox.write(name, edited);
            sandbox.fails(&command, 2, &[name, "has been changed"]);
        }
    }
    sandbox.write("mine.csv", "metric,method,value\npsnr,mine,31\n");
    sandbox.fails("table out --out mine.csv", 2, &["in the way"]);
    let edited = sandbox.text("out/run.toml").replace("downscale = 1", "downscale = 2");
    sandbox.write("out/run.toml", &edited);
    sandbox.json(&format!("{TRAIN} --steps 2 --resume"));
    assert!(edited.contains("downscale = 2") && sandbox.text("out/run.toml") == edited);
}

#[cfg(unix)]
#[test]
fn a_project_moves_with_its_link_to_a_dataset() {
    let sandbox = Sandbox::new();
    sandbox.write("project/notes", "");
    let data = project().join("tests/fixtures/run-version-1/data");
    std::os::unix::fs::symlink(data, sandbox.path("project/data")).unwrap();
    sandbox.json(&format!("{TRAIN} --steps 1 --data project/data --out project/run"));
    assert!(sandbox.text("project/run/run.toml").contains("\"./../data\""));
}
