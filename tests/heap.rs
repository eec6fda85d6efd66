//! Measures the memory that the `cpu` back end really holds, and compares it with the budget and with `peak_bytes`.
//!
//! `peak_bytes` is the sum of the sizes that the back end declares, so only a count of allocations can show that one
//! of those sizes is wrong. The count covers the whole process, so each case runs in a process of its own.
//!
//! The budget does not cover the host's copies (docs/memory.md). Each test names them and subtracts their exact size.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use raybatch::{Dataset, Image, Metrics, Model, Options, Renderer, Settings};
use serde_json::{Value, json};
use tracking_allocator::{AllocationGroupId, AllocationRegistry, AllocationTracker, Allocator};

const KIB: i64 = 1 << 10;
const MIB: i64 = 1 << 20;

/// The width and height of the views. Every budget below needs several batches and several tiles for such a view.
const VIEW: [u32; 2] = [397, 320];
const VIEW_PIXELS: i64 = (VIEW[0] * VIEW[1]) as i64;
/// A block whose size is a multiple of this holds rows of a view. The width is prime, so other blocks seldom do.
const BAND: usize = 32 * VIEW[0] as usize;
/// A view has colour, opacity, depth, median depth, distance, normals and a picture of the normals, all in float32.
const FRAME_BYTES: i64 = 4 * (3 + 1 + 1 + 1 + 1 + 3 + 3) * VIEW_PIXELS;
/// Building an occupancy grid takes two flags for each of its 256^3 cells, and 1 MiB of smaller lists, on the host.
const GRID_BUILD_BYTES: i64 = 2 * 256 * 256 * 256 + MIB;

/// Names, cameras, reports and the thread pool's queues are too small to be planned. They may take this much in all.
const SMALL_OBJECTS: i64 = 32 * KIB;

#[global_allocator]
static ALLOCATOR: Allocator<std::alloc::System> = Allocator::system();

/// The bytes of whole frames and photographs, which stay on the host.
static FRAMES: Gauge = Gauge::new();
/// The bytes of everything else on the heap.
static HEAP: Gauge = Gauge::new();

struct Gauge {
    held: AtomicI64,
    peak: AtomicI64,
}

impl Gauge {
    const fn new() -> Self {
        Self { held: AtomicI64::new(0), peak: AtomicI64::new(0) }
    }

    fn add(&self, bytes: i64) {
        self.peak.fetch_max(self.held.fetch_add(bytes, SeqCst) + bytes, SeqCst);
    }

    fn held(&self) -> i64 {
        self.held.load(SeqCst)
    }

    /// Returns the most that was held at once while `work` ran.
    fn peak_during(&self, work: impl FnOnce()) -> i64 {
        self.peak.store(self.held(), SeqCst);
        work();
        self.peak.load(SeqCst)
    }
}

struct Counter;

impl Counter {
    fn gauge(bytes: usize) -> &'static Gauge {
        if bytes.is_multiple_of(BAND) { &FRAMES } else { &HEAP }
    }
}

impl AllocationTracker for Counter {
    fn allocated(&self, _: usize, bytes: usize, _: usize, _: AllocationGroupId) {
        Self::gauge(bytes).add(bytes as i64);
    }

    fn deallocated(&self, _: usize, bytes: usize, _: usize, _: AllocationGroupId, _: AllocationGroupId) {
        Self::gauge(bytes).add(-(bytes as i64));
    }
}

/// Runs `case` once for each budget, in a new process with an empty working folder. `test` is the calling test's name.
fn for_each_budget(test: &str, budgets: &[i64], case: impl Fn(i64)) {
    const BUDGET: &str = "RAYBATCH_TEST_BUDGET";
    if let Ok(budget) = std::env::var(BUDGET) {
        // The thread pool lives as long as the process, so it starts before the count does.
        rayon::broadcast(|_| ());
        AllocationRegistry::set_global_tracker(Counter).unwrap();
        AllocationRegistry::enable_tracking();
        return case(budget.parse().unwrap());
    }
    let mut failures = String::new();
    for budget in budgets {
        let folder = tempfile::tempdir().unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap());
        child
            .args([test, "--exact", "--include-ignored", "--nocapture"])
            .current_dir(&folder)
            .env(BUDGET, budget.to_string());
        // Each thread has scratch of its own. A fixed number makes the figures the same on every machine.
        child.env("RAYON_NUM_THREADS", "3").env("RAYBATCH_CACHE_DIR", folder.path().join("cache"));
        let output = child.output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        match stdout.lines().find(|line| line.contains("measured")) {
            Some(figures) if output.status.success() => println!("{test}: {figures}"),
            _ => failures += &format!("{stdout}{stderr}"),
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

/// Checks the measured peak of what the budget covers. `unused` is the part of the plan that the work did not need.
fn assert_measured(measured: i64, budget: i64, memory: &Value, unused: i64) {
    let reported = memory["peak_bytes"].as_i64().unwrap();
    println!("budget {budget}, reported {reported}, measured {measured} ({:+})", measured - reported);
    assert_eq!(memory["budget_bytes"], budget);
    assert!(measured <= budget + SMALL_OBJECTS, "the run exceeds its budget: {memory}");
    assert!(measured <= reported + SMALL_OBJECTS, "the run holds more than it reports: {memory}");
    assert!(measured >= reported - unused - SMALL_OBJECTS, "the run holds less than it reports: {memory}");
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs the command in another process, which the count does not see, and returns its report.
fn report_of(line: &str) -> Value {
    let output = Command::new(env!("CARGO_BIN_EXE_raybatch")).args(line.split(' ')).arg("--json").output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Writes a dataset of one grey photograph that has the size of [`VIEW`].
fn write_dataset() {
    image::RgbImage::from_pixel(VIEW[0], VIEW[1], [128; 3].into()).save("photo.png").unwrap();
    let tiny: Value =
        serde_json::from_slice(&fs::read(in_project("tests/tiny/spheres/transforms_test.json")).unwrap()).unwrap();
    let frame = json!({"file_path": "photo.png", "transform_matrix": tiny["frames"][0]["transform_matrix"]});
    let cameras = json!({"camera_angle_x": tiny["camera_angle_x"], "frames": [frame]});
    fs::write("transforms_test.json", cameras.to_string()).unwrap();
}

/// How a model's weights and occupancy are divided between the host and the back end.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The back end has its own copy of the weights. For fast sampling, both have a copy of the occupancy grid.
    Mlp,
    /// The back end reads the table and the occupancy grid where the model holds them, and the budget covers both.
    HashGrid,
}

/// The bytes of a hash grid's table and of its occupancy grid. The host holds both as the file does.
fn table_and_occupancy_bytes(file: &Path) -> i64 {
    let bytes = fs::read(file).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    ["networks.0.table", "occupancy"].map(|name| tensors.tensor(name).unwrap().data().len() as i64).iter().sum()
}

fn assert_rendering(path: &str, kind: Kind, sampling: &str, budget: i64) {
    write_dataset();
    let (path, dataset) = (in_project(path), Dataset::open(".").unwrap());
    let camera = dataset.cameras().unwrap().remove(0);
    let mut settings = Settings::default();
    if kind == Kind::Mlp {
        // Fewer samples make the test quick.
        (settings.samples, settings.fine_samples) = (Some(8), path.ends_with("nerf-tf").then_some(8));
    }
    let options =
        Options::default().device("cpu").memory(budget.to_string()).exact(sampling == "exact").fast(sampling == "fast");
    let mut renderer = Renderer::new(Model::open(&path).unwrap().with_settings(settings), &options).unwrap();
    // The renderer takes its memory at the first view, so what is held now is the host's model and dataset.
    let mut on_host = HEAP.held();
    if kind == Kind::HashGrid {
        on_host -= table_and_occupancy_bytes(&path);
    }

    let first_view = HEAP.peak_during(|| drop(renderer.render(&camera).unwrap()));
    // Scoring fills the tile buffers. Its own peak includes the PNG decoder, so the view after it is measured.
    let memory =
        serde_json::from_str::<Value>(&renderer.evaluate(&dataset).unwrap().to_json()).unwrap()["memory"].take();
    assert!(2 * memory["n_rays_per_batch"].as_i64().unwrap() <= VIEW_PIXELS, "{memory}");
    assert!(memory["tile_size"].as_u64().unwrap() <= VIEW[1].into(), "{memory}");
    let later_view = HEAP.peak_during(|| drop(renderer.render(&camera).unwrap()));

    let builds_grid = kind == Kind::Mlp && sampling == "fast";
    if builds_grid {
        on_host += memory["bytes_by_use"]["grid"].as_i64().unwrap();
    }
    assert_measured(later_view - on_host, budget, &memory, 0);
    let first_excess = first_view - later_view - if builds_grid { GRID_BUILD_BYTES } else { 0 };
    assert!(first_excess <= SMALL_OBJECTS, "the first view holds {first_excess} bytes more than a later one");
    assert!(FRAMES.peak.load(SeqCst) <= FRAME_BYTES, "the host holds more than one view");
}

macro_rules! rendering_tests {
    ($($name:ident: $path:literal, $kind:ident, $sampling:literal, $budgets:expr;)*) => {$(
        #[test]
        #[ignore = "slow"]
        fn $name() {
            let case = |budget| assert_rendering($path, Kind::$kind, $sampling, budget);
            for_each_budget(stringify!($name), &$budgets, case);
        }
    )*};
}

// The first budget of each allows one worker and a few rays. In the last, the batch is far larger.
rendering_tests! {
    exact_nerf: "tests/tiny/models/nerf-tf", Mlp, "exact", [400 * KIB, MIB, 4 * MIB];
    fast_nerf: "tests/tiny/models/nerf-tf", Mlp, "fast", [MIB, 4 * MIB];
    bounded_nerf: "tests/tiny/models/nerf-tf", Mlp, "bounded", [400 * KIB, 4 * MIB];
    exact_mip_nerf: "tests/tiny/models/mip-flax", Mlp, "exact", [400 * KIB, MIB, 4 * MIB];
    fast_mip_nerf: "tests/tiny/models/mip-flax", Mlp, "fast", [800 * KIB, 4 * MIB];
    bounded_mip_nerf_360: "tests/tiny/multinerf/models/m360-blender", Mlp, "bounded", [600 * KIB, 4 * MIB];
    exact_hash_grid: "assets/demo/model.safetensors", HashGrid, "exact", [4 * MIB, 7 * MIB];
    bounded_hash_grid: "assets/demo/model.safetensors", HashGrid, "bounded", [4 * MIB, 7 * MIB];
}

#[test]
fn ssim_tiles() {
    // The last budget is more than the largest tile needs.
    for_each_budget("ssim_tiles", &[100 * KIB, MIB, 8 * MIB, 64 * MIB], |budget| {
        image::GrayImage::new(600, 600).save("a.png").unwrap();
        let memory = report_of(&format!("compare a.png a.png --device cpu --memory {budget}"))["memory"].take();
        // A buffer that grew by doubling would overshoot on the second image, which fills the tile.
        let sides = [memory["tile_size"].as_u64().unwrap() as u32 * 9 / 10, 600];
        let images = sides.map(|side| Image::new([side; 2], 3, vec![0.5; (3 * side * side) as usize]).unwrap());
        let on_host = HEAP.held();
        let peak = HEAP.peak_during(|| {
            let mut metrics = Metrics::new(&Options::default().device("cpu").memory(budget.to_string())).unwrap();
            images.iter().for_each(|image| _ = metrics.ssim(image, image).unwrap());
        });
        assert_measured(peak - on_host, budget, &memory, 0);
    });
}

#[test]
fn lpips_strips() {
    for_each_budget("lpips_strips", &[3 * MIB, 4 * MIB], |budget| {
        image::GrayImage::new(1024, 256).save("a.png").unwrap();
        let files = ["narrow-vgg.pth", "narrow-vgg-linear.pth"];
        files.iter().for_each(|name| _ = fs::copy(in_project("tests/tiny/lpips").join(name), name).unwrap());
        let lpips = format!("--lpips vgg --lpips-weights {}", files.join(" --lpips-weights "));
        let memory = report_of(&format!("compare a.png a.png --device cpu --memory {budget} {lpips}"))["memory"].take();
        let options = Options::default().device("cpu").memory(budget.to_string()).lpips("vgg");
        let options = files.into_iter().fold(options, Options::lpips_weights);
        let image = Image::new([1500, 20], 3, vec![0.5; 3 * 1500 * 20]).unwrap();
        let on_host = HEAP.held();
        let peak = HEAP.peak_during(|| _ = Metrics::new(&options).unwrap().lpips(&image, &image).unwrap());
        // The plan has room for the widest strip, and these may be narrower.
        assert_measured(peak - on_host, budget, &memory, budget / 16);
    });
}

/// The trainer's arrays are anonymous maps, which no allocator sees. Only they ask for huge pages in this process.
#[cfg(target_os = "linux")]
fn mapped_bytes() -> i64 {
    let (mut total, mut kib) = (0, 0);
    for line in fs::read_to_string("/proc/self/smaps").unwrap().lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Size:", size, _] => kib = size.parse().unwrap(),
            ["VmFlags:", ref flags @ ..] if flags.contains(&"hg") => total += kib * KIB,
            _ => {}
        }
    }
    total
}

#[test]
#[cfg(target_os = "linux")]
fn training_steps() {
    if !Path::new("/sys/kernel/mm/transparent_hugepage").exists() {
        assert!(std::env::var_os("CI").is_none(), "this kernel has no huge pages, so the maps cannot be found");
        return eprintln!("skipped, because this kernel has no huge pages");
    }
    for_each_budget("training_steps", &[6 * MIB, 8 * MIB, 16 * MIB], |budget| {
        std::os::unix::fs::symlink(in_project("tests/fixtures/run-version-1/data"), "data").unwrap();
        let line = format!("train --data data --samples-per-step 2048 --table-size 12 --device cpu --memory {budget}");
        let memory = report_of(&format!("{line} --steps 1 --out one-step"))["memory"].take();

        let line = format!("raybatch {line} --steps 1000000 --validate-every 1000000 --out out");
        // The host holds eight photographs of 16 x 16 pixels. For validation it also holds the model's networks, which
        // take 37 KiB as they are trained and 53 KiB as they are rendered.
        let on_host = HEAP.held() + 8 * 16 * 16 * 4 + (37 + 53) * KIB;
        let run = std::thread::spawn(move || raybatch::cli::run(line.split(' ').map(Into::into).collect()));
        let log_length = || fs::metadata("out/log.jsonl").map_or(0, |file| file.len());
        let wait_for_log_entry = || {
            let before = log_length();
            while log_length() == before {
                assert!(!run.is_finished());
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        };
        // The run saves a checkpoint before its first step, and the host's copies for that are not measured.
        wait_for_log_entry();
        let peak = HEAP.peak_during(|| (0..2).for_each(|_| wait_for_log_entry()));
        let mapped = mapped_bytes();
        signal_hook::low_level::raise(signal_hook::consts::SIGINT).unwrap();
        assert_eq!(run.join().unwrap(), 130);
        // No validation runs in these steps, and a step seldom has the largest batch that the plan allows.
        let unused = memory["bytes_by_use"]["staging"].as_i64().unwrap();
        assert_measured(peak - on_host + mapped, budget, &memory, unused);
    });
}
