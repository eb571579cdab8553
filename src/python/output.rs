//! NumPy arrays on their way out.

use faer::MatRef;
use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray2};
use pyo3::prelude::*;

/// Numbers that Python gets as a flat array, without a copy.
pub struct Array<T = f64>(pub Vec<T>);

impl<'py, T: Element> IntoPyObject<'py> for Array<T> {
    type Target = PyArray1<T>;
    type Output = Bound<'py, PyArray1<T>>;
    type Error = std::convert::Infallible;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Self::Error> {
        Ok(self.0.into_pyarray(py))
    }
}

/// Row or group numbers, as NumPy indexes by them.
impl From<Vec<usize>> for Array<i64> {
    fn from(numbers: Vec<usize>) -> Self {
        Self(numbers.into_iter().map(|number| number as i64).collect())
    }
}

/// Numbers row after row, and the number of columns.
pub struct Matrix(pub Vec<f64>, pub usize);

impl<'py> IntoPyObject<'py> for Matrix {
    type Target = PyArray2<f64>;
    type Output = Bound<'py, PyArray2<f64>>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let rows = self.0.len() / self.1.max(1);
        self.0.into_pyarray(py).reshape([rows, self.1])
    }
}

impl From<MatRef<'_, f64>> for Matrix {
    fn from(values: MatRef<f64>) -> Self {
        Self(values.row_iter().flat_map(|row| row.iter().copied()).collect(), values.ncols())
    }
}
