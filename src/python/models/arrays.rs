//! Contiguous float arrays, on their way in.

use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::linear::Data;
use crate::python::input::{Input1, Input2};

pub fn require(holds: bool, message: &str) -> PyResult<()> {
    if holds { Ok(()) } else { Err(PyValueError::new_err(message.to_owned())) }
}

/// The values row after row, and the number of columns.
pub fn rows<'a>(array: &'a Input2<f64>) -> PyResult<(&'a [f64], usize)> {
    require(array.is_c_contiguous(), "expected a C-contiguous matrix")?;
    Ok((array.as_slice()?, array.shape()[1]))
}

/// The values of an optional array, which must have one for each row.
pub fn per_row<'a>(array: &'a Option<Input1<f64>>, rows: usize) -> PyResult<Option<&'a [f64]>> {
    let values = array.as_ref().map(|array| array.as_slice()).transpose()?;
    require(values.is_none_or(|values| values.len() == rows), "the arrays differ in length")?;
    Ok(values)
}

/// `x`, `y` and the weights.
#[derive(FromPyObject)]
pub struct DataArrays<'py>(Input2<'py, f64>, Input1<'py, f64>, Option<Input1<'py, f64>>);

impl DataArrays<'_> {
    pub fn data(&self) -> PyResult<Data<'_>> {
        let ((x, columns), y) = (rows(&self.0)?, self.1.as_slice()?);
        require(self.0.shape()[0] == y.len(), "the arrays differ in length")?;
        Ok(Data { x, columns, y, weights: per_row(&self.2, y.len())?, counts: None })
    }

    pub fn py(&self) -> Python<'_> {
        self.0.py()
    }
}
