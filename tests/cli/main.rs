//! The command line, run as users run it.

mod commands;
mod conformance;
mod faults;
mod memory;
mod refusals;
mod sharing;
mod support;
#[path = "../../examples/bricks/tracer/mod.rs"]
mod tracer;
mod training;
mod wording;
