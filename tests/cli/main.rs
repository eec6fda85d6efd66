//! The command line, run as users run it.

mod commands;
mod conformance;
mod memory;
mod refusals;
mod support;
