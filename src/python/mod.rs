//! The module `raybatch._native`. Users call `python/raybatch`, which converts their arguments and calls this.

mod arrays;
mod call;
mod metrics;
mod options;
mod renderer;

use std::ffi::OsString;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(metrics::psnr, module)?)?;
    module.add_class::<metrics::PyMetrics>()?;
    module.add_class::<renderer::PyCamera>()?;
    module.add_class::<renderer::PyDataset>()?;
    module.add_class::<renderer::PyRenderer>()
}

#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| crate::cli::run(arguments))
}
