//! These tests run the `raybatch` command as users do.

mod caveats;
mod commands;
mod compare;
mod conformance;
mod estimate;
mod families;
mod faults;
mod folders;
mod inputs;
mod instant_ngp;
mod lpips;
mod many;
mod masks;
mod memory;
mod mesh;
mod misleading;
mod multinerf;
mod nerfstudio;
mod normals;
mod ownership;
mod paper;
mod paths;
mod pictures;
mod refusals;
mod sampling;
mod sharing;
mod support;
#[path = "../../examples/bricks/tracer/mod.rs"]
mod tracer;
mod training;
mod verdicts;
mod wording;
