//! Scores and pictures.

use pyo3::prelude::*;

use super::arrays::{Input, Output, array, image};
use super::call::{Interruptible, brief};

#[pyfunction]
pub(super) fn psnr(py: Python<'_>, a: Input<'_>, b: Input<'_>) -> PyResult<f64> {
    let (a, b) = (image(&a)?, image(&b)?);
    brief(py, || crate::psnr(&a, &b))
}

#[pyclass(module = "raybatch._native")]
pub(super) struct Metrics(Interruptible<crate::Metrics>);

#[pymethods]
impl Metrics {
    #[new]
    fn new(py: Python<'_>, device: String, memory: Option<String>) -> PyResult<Self> {
        Interruptible::new(py, device, memory, |options| crate::Metrics::new(&options)).map(Self)
    }

    fn ssim(&mut self, py: Python<'_>, a: Input<'_>, b: Input<'_>) -> PyResult<f64> {
        let (a, b) = (image(&a)?, image(&b)?);
        self.0.call(py, |metrics| metrics.ssim(&a, &b))
    }

    fn ssim_map<'py>(&mut self, py: Python<'py>, a: Input<'_>, b: Input<'_>) -> PyResult<Output<'py>> {
        let (a, b) = (image(&a)?, image(&b)?);
        array(py, self.0.call(py, |metrics| metrics.ssim_map(&a, &b))?)
    }

    fn depth_to_normals<'py>(&mut self, py: Python<'py>, depth: Input<'_>) -> PyResult<Output<'py>> {
        let depth = image(&depth)?;
        array(py, self.0.call(py, |metrics| metrics.depth_to_normals(&depth))?)
    }

    fn visualize_suite<'py>(
        &mut self,
        py: Python<'py>,
        depth: Input<'_>,
        acc: Input<'_>,
    ) -> PyResult<Vec<Output<'py>>> {
        let (depth, opacity) = (image(&depth)?, image(&acc)?);
        let pictures = self.0.call(py, |metrics| metrics.visualize_suite(&depth, &opacity))?;
        [pictures.depth, pictures.depth_mod, pictures.depth_normals].into_iter().map(|it| array(py, it)).collect()
    }
}
