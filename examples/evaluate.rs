//! Scores a model, and renders a view that its dataset does not have.
//!
//!     cargo run --release --example evaluate -- assets/demo assets/demo out/example

use std::path::Path;
use std::process::ExitCode;

use raybatch::{Dataset, Model, Options, Renderer};

fn run(model: &Path, data: &Path, out: &Path) -> raybatch::Result<()> {
    let mut renderer = Renderer::new(Model::open(model)?, &Options::default().device("all").memory("64MiB"))?;
    let dataset = Dataset::open(data)?;
    let report = renderer.evaluate_into(&dataset, out)?;
    for (name, psnr, _) in report.views() {
        println!("{name}: {psnr:.2} dB");
    }
    println!("mean: {:.2} dB", report.psnr());

    let mut camera = dataset.cameras()?.remove(0);
    camera.focal = camera.focal.map(|focal| 2.0 * focal);
    renderer.render(&camera)?.rgb.save_png(out.join("close-up.png"))
}

fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(1).collect();
    let [model, data, out] = paths.as_slice() else {
        eprintln!("usage: evaluate MODEL DATA OUT");
        return ExitCode::from(2);
    };
    match run(model.as_ref(), data.as_ref(), out.as_ref()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
