//! Scores and pictures.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Array, OutputArray, array, image};
use super::call::{Interruptible, without_gil};
use crate::Metrics;

#[pyfunction]
pub(super) fn psnr(a: Array<'_>, b: Array<'_>) -> PyResult<f64> {
    let (a, b) = (image(&a)?, image(&b)?);
    without_gil(|| crate::psnr(&a, &b))
}

#[pyclass(module = "raybatch._native", name = "Metrics")]
pub(super) struct PyMetrics(Interruptible<Metrics>);

#[pymethods]
impl PyMetrics {
    #[new]
    fn new(options: &Bound<'_, PyDict>) -> PyResult<Self> {
        Interruptible::new(options, Metrics::new).map(Self)
    }

    /// `name` is `ssim` or `lpips`.
    fn score(&mut self, name: &str, a: Array<'_>, b: Array<'_>) -> PyResult<f64> {
        let (a, b) = (image(&a)?, image(&b)?);
        self.0.call(|metrics| if name == "ssim" { metrics.ssim(&a, &b) } else { metrics.lpips(&a, &b) })
    }

    fn map(&mut self, name: &str, a: Array<'_>, b: Array<'_>) -> PyResult<OutputArray> {
        let (a, b) = (image(&a)?, image(&b)?);
        array(self.0.call(|metrics| if name == "ssim" { metrics.ssim_map(&a, &b) } else { metrics.lpips_map(&a, &b) })?)
    }

    fn depth_to_normals(&mut self, depth: Array<'_>) -> PyResult<OutputArray> {
        let depth = image(&depth)?;
        array(self.0.call(|metrics| metrics.depth_to_normals(&depth))?)
    }

    fn visualize_suite(&mut self, depth: Array<'_>, acc: Array<'_>) -> PyResult<Vec<OutputArray>> {
        let (depth, opacity) = (image(&depth)?, image(&acc)?);
        let pictures = self.0.call(|metrics| metrics.visualize_suite(&depth, &opacity))?;
        [pictures.depth, pictures.depth_mod, pictures.depth_normals].into_iter().map(array).collect()
    }
}
