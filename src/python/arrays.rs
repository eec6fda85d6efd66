//! numpy arrays as images and back, without a copy either way.

use numpy::{IntoPyArray, PyArray3, PyArrayMethods, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::Image;

/// Arrays are float32 in C order, with the shape `(height, width, channels)`.
pub(super) type Array<'py> = PyReadonlyArray3<'py, f32>;

pub(super) fn image<'a>(array: &'a Array<'_>) -> PyResult<Image<'a>> {
    if !array.is_c_contiguous() {
        return Err(PyValueError::new_err("the array is not in C order"));
    }
    let (shape, side) = (array.shape(), |length: usize| u32::try_from(length).unwrap_or(u32::MAX));
    Ok(Image::new([side(shape[1]), side(shape[0])], shape[2], array.as_slice()?)?)
}

pub(super) type OutputArray = Py<PyArray3<f32>>;

pub(super) fn array(image: Image<'_>) -> PyResult<OutputArray> {
    let ([width, height], channels) = (image.size(), image.channels());
    let shape = [height as usize, width as usize, channels];
    Python::attach(|py| Ok(image.into_values().into_pyarray(py).reshape(shape)?.unbind()))
}
