//! Datasets, cameras and the renderer.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{OutputArray, array};
use super::call::{Interruptible, without_gil};
use crate::{Camera, Dataset, FieldValues, Frame, Model, Renderer};

/// A camera's name, size, focal lengths, centre and pose.
type CameraFields = (String, [u32; 2], [f64; 2], [f64; 2], [[f64; 4]; 4]);

#[pyclass(module = "raybatch._native", name = "Camera", frozen)]
pub(super) struct PyCamera(Camera);

#[pymethods]
impl PyCamera {
    fn fields(&self) -> CameraFields {
        (self.0.name.clone(), self.0.size, self.0.focal, self.0.centre, self.0.world_from_camera)
    }
}

#[pyclass(module = "raybatch._native", name = "Dataset", frozen)]
pub(super) struct PyDataset(Dataset);

#[pymethods]
impl PyDataset {
    #[new]
    fn new(path: PathBuf, split: &str, downscale: Option<u32>, views: Option<Vec<u32>>) -> PyResult<Self> {
        let whole = without_gil(|| Dataset::open(path)?.split(split))?;
        let whole = downscale.into_iter().fold(whole, Dataset::downscale);
        Ok(Self(views.into_iter().fold(whole, Dataset::views)))
    }

    fn cameras(&self) -> PyResult<Vec<PyCamera>> {
        Ok(without_gil(|| self.0.cameras())?.into_iter().map(PyCamera).collect())
    }
}

#[derive(FromPyObject)]
enum ModelSource<'py> {
    Path(PathBuf),
    Tensors(Vec<(String, PyReadonlyArrayDyn<'py, f32>)>),
}

impl ModelSource<'_> {
    /// `settings` is JSON.
    fn read(self, config: Option<PathBuf>, settings: &str) -> PyResult<Model> {
        let settings = super::options::settings(settings)?;
        let model = match self {
            Self::Path(path) => without_gil(|| Model::open(path))?,
            Self::Tensors(arrays) => {
                let values = |array: &PyReadonlyArrayDyn<'_, f32>| array.as_array().iter().copied().collect();
                let tensors = arrays.into_iter().map(|(name, array)| (name, array.shape().to_vec(), values(&array)));
                let tensors = Vec::from_iter(tensors);
                without_gil(|| match config {
                    Some(config) => Model::from_tensors_with_config(tensors, config),
                    None => Model::from_tensors(tensors),
                })?
            }
        };
        Ok(model.with_settings(settings))
    }
}

#[pyclass(module = "raybatch._native", name = "Renderer")]
pub(super) struct PyRenderer(Interruptible<Renderer>);

#[pymethods]
impl PyRenderer {
    #[new]
    fn new(
        model: ModelSource<'_>,
        config: Option<PathBuf>,
        settings: &str,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let model = model.read(config, settings)?;
        Interruptible::new(options, |options| Renderer::new(model, options)).map(Self)
    }

    fn load(&mut self, model: ModelSource<'_>, config: Option<PathBuf>, settings: &str) -> PyResult<()> {
        let model = model.read(config, settings)?;
        self.0.call(|renderer| renderer.load(model))
    }

    /// `origin` is the dataset's camera that this one was made from.
    fn render(
        &mut self,
        fields: CameraFields,
        origin: Option<&PyCamera>,
        with_density_normals: bool,
    ) -> PyResult<Vec<OutputArray>> {
        let mut camera = origin.map_or_else(|| Camera::pinhole(fields.1, 1.0, fields.4), |it| it.0.clone());
        (camera.name, camera.size, camera.focal, camera.centre, camera.world_from_camera) = fields;
        let render = if with_density_normals { Renderer::render_with_density_normals } else { Renderer::render };
        let Frame { rgb, opacity, depth, distance, normals, median_depth, density_normals, .. } =
            self.0.call(|renderer| render(renderer, &camera))?;
        [rgb, opacity, depth, distance, normals, median_depth].into_iter().chain(density_normals).map(array).collect()
    }

    /// Takes and gives flat arrays. Returns the densities, the gradients and, with directions, the colours.
    fn query<'py>(
        &mut self,
        points: PyReadonlyArray1<'py, f32>,
        directions: Option<PyReadonlyArray1<'py, f32>>,
    ) -> PyResult<Vec<Bound<'py, PyArray1<f32>>>> {
        let (py, points) = (points.py(), points.as_slice()?.as_chunks().0);
        let directions = directions.as_ref().map(|it| it.as_slice()).transpose()?.map(|it| it.as_chunks().0);
        let FieldValues { density, gradient, rgb } = self.0.call(|renderer| renderer.query(points, directions))?;
        let vectors = [gradient].into_iter().chain(rgb).map(Vec::into_flattened);
        Ok([density].into_iter().chain(vectors).map(|values| values.into_pyarray(py)).collect())
    }

    /// Returns the report as JSON.
    fn evaluate(&mut self, dataset: &PyDataset, masked: bool, out: Option<PathBuf>) -> PyResult<String> {
        let dataset = dataset.0.clone().masked(masked);
        let report = self.0.call(|renderer| match out {
            Some(folder) => renderer.evaluate_into(&dataset, folder),
            None => renderer.evaluate(&dataset),
        });
        Ok(report?.to_json())
    }
}
