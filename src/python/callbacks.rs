//! Users' functions. Their Python wrappers check the shapes, and return flat arrays of floats.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::input::Input1;
use crate::family::user::{CustomFunctions, Describe};
use crate::runtime::{Error, Result, checkpoint, collect};

/// A Python object that the core holds. All clones share one reference, so exactly one Python
/// object may show it to the garbage collector, and must outlive whatever uses the other clones.
#[derive(Clone)]
pub struct Callback(Arc<Py<PyAny>>);

impl FromPyObject<'_, '_> for Callback {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(object.to_owned().unbind())))
    }
}

impl Callback {
    /// Lends the object to `work`, on any thread. A daemon thread's work may outlast the
    /// interpreter, and attaching to that would crash.
    pub fn with<R>(&self, work: impl FnOnce(&Bound<PyAny>) -> PyResult<R>) -> Result<R> {
        checkpoint();
        let outcome = Python::try_attach(|py| work(self.0.bind(py)));
        Ok(outcome.ok_or_else(|| Error::invalid("Python is shutting down"))??)
    }

    pub fn traverse(&self, visit: &PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&*self.0)
    }
}

fn array<'py>(py: Python<'py>, values: &[f64]) -> PyResult<Bound<'py, PyArray1<f64>>> {
    Ok(PyArray1::from_vec(py, collect(values.iter().copied())?))
}

fn floats(result: Bound<PyAny>) -> PyResult<Vec<f64>> {
    Ok(collect(result.extract::<Input1<f64>>()?.as_slice()?.iter().copied())?)
}

pub fn describe(function: Callback) -> Box<Describe> {
    Box::new(move |x| function.with(|own| floats(own.call1((array(own.py(), x)?,))?)))
}

/// The log density and the sampler.
pub struct Functions(pub [Callback; 2]);

impl CustomFunctions for Functions {
    fn log_densities(&self, params: &[f64], x: &[f64]) -> Result<Vec<f64>> {
        self.0[0].with(|own| floats(own.call1((array(own.py(), params)?, array(own.py(), x)?))?))
    }

    fn sample(&self, params: &[f64], seed: u64) -> Result<Vec<f64>> {
        self.0[1].with(|own| floats(own.call1((array(own.py(), params)?, seed))?))
    }
}
