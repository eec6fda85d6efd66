//! These tests run the `raybatch` command as users do.

mod commands;
mod conformance;
mod families;
mod faults;
mod memory;
mod nerfstudio;
mod normals;
mod refusals;
mod sharing;
mod support;
#[path = "../../examples/bricks/tracer/mod.rs"]
mod tracer;
mod training;
mod wording;
