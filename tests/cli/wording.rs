//! An error names a setting as its reader would write it. `tests/python` checks Python's spelling.

use std::error::Error as _;
use std::io;

use raybatch::{Dataset, Error, Image, Metrics, Model, Options, Renderer, Settings};

use crate::support::*;

const EVAL: &str = "eval @project/scenes/spheres.toml --device cpu --exact --out out";

#[test]
fn the_command_line_names_only_the_flags_at_fault() {
    let sandbox = Sandbox::new();
    for (flags, code, phrases) in [
        ("--memory 1KiB", 1, &["use --memory ", "KiB or more"][..]),
        ("--downscale 99", 2, &["--downscale 99 leaves nothing"]),
        ("--precision f16", 1, &["suits --precision; it offers"]),
        ("--kernel fused-f16 --disable avx2,coop16", 1, &["suits --kernel and --disable;"]),
    ] {
        assert!(!sandbox.fails(&format!("{EVAL} {flags}"), code, phrases).contains('`'));
    }
}

#[test]
fn rust_names_its_own_api() {
    let (cpu, demo) = (Options::default().device("cpu"), project().join("assets/demo"));
    let dataset = || Dataset::open(&demo).unwrap();
    let renderer = |options: Options| Renderer::new(Model::open(&demo).unwrap(), &options).unwrap_err();
    for (error, phrase) in [
        (Metrics::new(&cpu.clone().memory("1KiB")).unwrap_err(), "use Options::memory(\""),
        (renderer(cpu.clone().memory("lots")), "Options::memory is not a size"),
        (renderer(cpu.clone().precision("F16")), "suits Options::precision;"),
        (renderer(cpu.clone().protocol("lpips")), "Options::protocol cannot be \"lpips\""),
        (dataset().views([9]).cameras().unwrap_err(), "Dataset::views within 0..4"),
        (dataset().downscale(0).cameras().unwrap_err(), "use Dataset::downscale(1) or more"),
        (dataset().split("Train").unwrap().cameras().unwrap_err(), "use Dataset::split(\"test\")"),
    ] {
        assert!(error.to_string().contains(phrase) && !error.to_string().contains("--"), "{error}");
    }
    let mut settings = Settings::default();
    settings.near = Some(7.0);
    let model = Model::open(project().join("tests/tiny/models/mip-flax")).unwrap().with_settings(settings);
    assert!(Renderer::new(model, &cpu).unwrap_err().to_string().contains("near < far"));
}

#[test]
fn the_source_is_the_underlying_error() {
    fn shareable(error: Error) -> impl std::error::Error + Clone + Send + Sync {
        error
    }
    let sandbox = Sandbox::new();
    let missing = Image::open(sandbox.path("absent.png")).unwrap_err();
    assert!(shareable(missing.clone()).source().unwrap().downcast_ref::<io::Error>().unwrap().raw_os_error().is_some());
    assert_eq!(io::Error::from(missing).kind(), io::ErrorKind::NotFound);

    sandbox.write("cut.png", &std::fs::read(project().join("assets/demo/test/r_0.png")).unwrap()[..200]);
    let damaged = Image::open(sandbox.path("cut.png")).unwrap_err();
    assert!(damaged.source().unwrap().is::<image::ImageError>(), "{damaged:?}");
    assert_eq!(io::Error::from(damaged).kind(), io::ErrorKind::Other);

    sandbox.write("transforms.json", "{,}");
    assert!(Dataset::open(sandbox.path("transforms.json")).unwrap_err().source().unwrap().is::<serde_json::Error>());
}

#[test]
fn a_scene_file_may_have_a_byte_order_mark() {
    let sandbox = Sandbox::new();
    let text = "\u{feff}downscael = 2";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        sandbox.write("scene.toml", bytes);
        sandbox.fails("eval scene.toml", 2, &["unknown key `downscael`"]);
    }
}
