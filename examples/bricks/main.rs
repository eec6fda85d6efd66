//! Ray-traces the demo scene, a toy locomotive of studded bricks, as a dataset in Blender's layout, with its
//! true geometry beside it.
//!
//! `cargo run --release --example bricks -- DIR [SIZE [TRAIN_VIEWS]]`

mod tracer;
mod truth;

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let folder = arguments.first().ok_or("usage: bricks DIR [SIZE [TRAIN_VIEWS]]")?;
    let number = |index: usize, default: u32| arguments.get(index).map_or(Ok(default), |text| text.parse());
    tracer::write_dataset(Path::new(folder), number(1, 400)?, number(2, 80)?)?;
    Ok(truth::write(Path::new(folder), number(1, 400)?)?)
}
