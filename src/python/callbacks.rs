//! Users' functions. Their Python wrappers check the shapes, and return flat arrays of floats.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::family::user::{CustomFunctions, Describe};
use crate::runtime::Result;

fn floats(result: Bound<PyAny>) -> PyResult<Vec<f64>> {
    Ok(result.extract::<PyReadonlyArray1<f64>>()?.as_array().to_vec())
}

pub fn describe(function: Py<PyAny>) -> Box<Describe> {
    Box::new(move |x| {
        Ok(Python::attach(|py| floats(function.bind(py).call1((PyArray1::from_slice(py, x),))?))?)
    })
}

#[derive(FromPyObject)]
pub struct Functions(Py<PyAny>, Py<PyAny>);

impl CustomFunctions for Functions {
    fn log_densities(&self, params: &[f64], x: &[f64]) -> Result<Vec<f64>> {
        Ok(Python::attach(|py| {
            floats(
                self.0
                    .bind(py)
                    .call1((PyArray1::from_slice(py, params), PyArray1::from_slice(py, x)))?,
            )
        })?)
    }

    fn sample(&self, params: &[f64], seed: u64) -> Result<Vec<f64>> {
        Ok(Python::attach(|py| {
            floats(self.1.bind(py).call1((PyArray1::from_slice(py, params), seed))?)
        })?)
    }
}
