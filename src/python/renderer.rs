//! Datasets, cameras and the renderer.

use std::path::PathBuf;

use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{OutputArray, array};
use super::call::{Interruptible, LpipsArguments, without_gil};
use crate::{Camera, Dataset, Frame, Model, Options, Renderer, Settings};

/// Size, focal lengths, centre and pose.
type CameraFields = ([u32; 2], [f64; 2], [f64; 2], [[f64; 4]; 4]);

#[pyclass(module = "raybatch._native", name = "Camera", frozen)]
pub(super) struct PyCamera(Camera);

#[pymethods]
impl PyCamera {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn placement(&self) -> CameraFields {
        (self.0.size, self.0.focal, self.0.centre, self.0.world_from_camera)
    }
}

#[pyclass(module = "raybatch._native", name = "Dataset", frozen)]
pub(super) struct PyDataset(Dataset);

#[pymethods]
impl PyDataset {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        split: &str,
        downscale: Option<u32>,
        views: Option<Vec<u32>>,
    ) -> PyResult<Self> {
        let whole = without_gil(py, || Dataset::open(path)?.split(split))?;
        let whole = downscale.into_iter().fold(whole, Dataset::downscale);
        Ok(Self(views.into_iter().fold(whole, Dataset::views)))
    }

    fn cameras(&self, py: Python<'_>) -> PyResult<Vec<PyCamera>> {
        Ok(without_gil(py, || self.0.cameras())?.into_iter().map(PyCamera).collect())
    }
}

#[derive(FromPyObject)]
enum ModelSource<'py> {
    Path(PathBuf),
    Tensors(Vec<(String, PyReadonlyArrayDyn<'py, f32>)>),
}

#[pyclass(module = "raybatch._native", name = "Renderer")]
pub(super) struct PyRenderer(Interruptible<Renderer>);

#[pymethods]
impl PyRenderer {
    /// `settings` is JSON, and `how` holds the arguments `exact`, `fast`, `precision` and `protocol`.
    #[new]
    fn new(
        py: Python<'_>,
        model: ModelSource<'_>,
        settings: &str,
        device: String,
        memory: Option<String>,
        how: (bool, bool, String, String),
        lpips: LpipsArguments,
    ) -> PyResult<Self> {
        let settings: Settings = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(settings))
            .map_err(|error| {
                let message = error.inner().to_string();
                let cause = message.split(" at line ").next().unwrap_or_default();
                PyValueError::new_err(format!("setting `{}`: {cause}", error.path()))
            })?;
        let model = match model {
            ModelSource::Path(path) => without_gil(py, || Model::open(path))?,
            ModelSource::Tensors(arrays) => {
                let copy = |(name, it): (String, PyReadonlyArrayDyn<'_, f32>)| {
                    (name, it.shape().to_vec(), it.as_array().iter().copied().collect())
                };
                let tensors: Vec<_> = arrays.into_iter().map(copy).collect();
                without_gil(py, || Model::from_tensors(tensors))?
            }
        };
        let (exact, fast, precision, protocol) = how;
        let model = model.with_settings(settings);
        let make =
            |it: Options| Renderer::new(model, &it.exact(exact).fast(fast).precision(precision).protocol(protocol));
        Interruptible::new(py, device, memory, lpips, make).map(Self)
    }

    /// `origin` is the dataset's camera that this one was made from.
    fn render<'py>(
        &mut self,
        py: Python<'py>,
        name: String,
        placement: CameraFields,
        origin: Option<PyRef<'_, PyCamera>>,
    ) -> PyResult<Vec<OutputArray<'py>>> {
        let mut camera = origin.map_or_else(|| Camera::pinhole(placement.0, 1.0, placement.3), |it| it.0.clone());
        (camera.name, (camera.size, camera.focal, camera.centre, camera.world_from_camera)) = (name, placement);
        let Frame { rgb, opacity, depth, distance, normals, median_depth, .. } =
            self.0.call(py, |renderer| renderer.render(&camera))?;
        [rgb, opacity, depth, distance, normals, median_depth].into_iter().map(|image| array(py, image)).collect()
    }

    /// Returns the report as JSON.
    fn evaluate(
        &mut self,
        py: Python<'_>,
        dataset: &PyDataset,
        masked: bool,
        out: Option<PathBuf>,
    ) -> PyResult<String> {
        let dataset = dataset.0.clone().masked(masked);
        let report = self.0.call(py, |renderer| match out {
            Some(folder) => renderer.evaluate_into(&dataset, folder),
            None => renderer.evaluate(&dataset),
        });
        Ok(report?.to_json())
    }
}
