//! Scores and pictures.

use pyo3::prelude::*;

use super::arrays::{InputArray, OutputArray, array, image};
use super::call::{Interruptible, LpipsArguments, without_gil};

#[pyfunction]
pub(super) fn psnr(py: Python<'_>, a: InputArray<'_>, b: InputArray<'_>) -> PyResult<f64> {
    let (a, b) = (image(&a)?, image(&b)?);
    without_gil(py, || crate::psnr(&a, &b))
}

#[pyclass(module = "raybatch._native", name = "Metrics")]
pub(super) struct PyMetrics(Interruptible<crate::Metrics>);

#[pymethods]
impl PyMetrics {
    #[new]
    fn new(py: Python<'_>, device: String, memory: Option<String>, lpips: LpipsArguments) -> PyResult<Self> {
        Interruptible::new(py, device, memory, lpips, |options| crate::Metrics::new(&options)).map(Self)
    }

    fn ssim(&mut self, py: Python<'_>, a: InputArray<'_>, b: InputArray<'_>) -> PyResult<f64> {
        let (a, b) = (image(&a)?, image(&b)?);
        self.0.call(py, |metrics| metrics.ssim(&a, &b))
    }

    fn ssim_map<'py>(&mut self, py: Python<'py>, a: InputArray<'_>, b: InputArray<'_>) -> PyResult<OutputArray<'py>> {
        let (a, b) = (image(&a)?, image(&b)?);
        array(py, self.0.call(py, |metrics| metrics.ssim_map(&a, &b))?)
    }

    fn lpips(&mut self, py: Python<'_>, a: InputArray<'_>, b: InputArray<'_>) -> PyResult<f64> {
        let (a, b) = (image(&a)?, image(&b)?);
        self.0.call(py, |metrics| metrics.lpips(&a, &b))
    }

    fn lpips_map<'py>(&mut self, py: Python<'py>, a: InputArray<'_>, b: InputArray<'_>) -> PyResult<OutputArray<'py>> {
        let (a, b) = (image(&a)?, image(&b)?);
        array(py, self.0.call(py, |metrics| metrics.lpips_map(&a, &b))?)
    }

    fn depth_to_normals<'py>(&mut self, py: Python<'py>, depth: InputArray<'_>) -> PyResult<OutputArray<'py>> {
        let depth = image(&depth)?;
        array(py, self.0.call(py, |metrics| metrics.depth_to_normals(&depth))?)
    }

    fn visualize_suite<'py>(
        &mut self,
        py: Python<'py>,
        depth: InputArray<'_>,
        acc: InputArray<'_>,
    ) -> PyResult<Vec<OutputArray<'py>>> {
        let (depth, opacity) = (image(&depth)?, image(&acc)?);
        let pictures = self.0.call(py, |metrics| metrics.visualize_suite(&depth, &opacity))?;
        [pictures.depth, pictures.depth_mod, pictures.depth_normals].into_iter().map(|it| array(py, it)).collect()
    }
}
