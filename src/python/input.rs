//! NumPy arrays on their way in.

use std::ops::Deref;

use ndarray::{Dimension, Ix1, Ix2};
use numpy::prelude::*;
use numpy::{Element, PyReadonlyArray};
use pyo3::prelude::*;

pub type Input1<'py, T> = Input<'py, T, Ix1>;
pub type Input2<'py, T> = Input<'py, T, Ix2>;

/// The caller's array, or a copy if that is not aligned, as one from a pickle's buffers may be.
pub struct Input<'py, T: Element, D: Dimension>(PyReadonlyArray<'py, T, D>);

impl<'py, T: Element + 'py, D: Dimension + 'py> FromPyObject<'_, 'py> for Input<'py, T, D> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array: PyReadonlyArray<T, D> = object.extract()?;
        Ok(Self(if array.is_aligned() { array } else { array.call_method0("copy")?.extract()? }))
    }
}

impl<'py, T: Element, D: Dimension> Deref for Input<'py, T, D> {
    type Target = PyReadonlyArray<'py, T, D>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
