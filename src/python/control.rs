//! Runs work without the GIL, with Ctrl-C and progress, and turns its errors into exceptions.

use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use super::models::Refusal;
use crate::runtime::{Error, Job, Result};

pyo3::import_exception!(mpdfit._errors, EstimateError);

/// An exception in a user's function passes through the core and reaches the user unchanged.
impl From<PyErr> for Error {
    fn from(raised: PyErr) -> Self {
        Self::Callback(Box::new(raised))
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Interrupted => PyKeyboardInterrupt::new_err(message),
            Error::Invalid(_) => PyValueError::new_err(message),
            Error::Refused { status, column } => Refusal::new_err((<&str>::from(status), column)),
            Error::NoEstimate(_) => EstimateError::new_err(message),
            Error::Callback(error) => {
                error.downcast().map_or_else(|_| PyRuntimeError::new_err(message), |raised| *raised)
            }
            Error::OutOfMemory(_) => PyMemoryError::new_err(message),
            Error::Threads(_) => PyRuntimeError::new_err(message),
        }
    }
}

/// The number of threads, and a function that is told the finished share of the work.
pub struct Control<'py>(Python<'py>, (usize, Option<Py<PyAny>>));

impl<'py> FromPyObject<'_, 'py> for Control<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(object.py(), object.extract()?))
    }
}

impl<'py> Control<'py> {
    /// With all threads, and no progress.
    pub fn plain(py: Python<'py>) -> Self {
        Self(py, (0, None))
    }

    pub fn run<R: Send>(&self, work: impl FnOnce(&Job) -> Result<R> + Send) -> PyResult<R> {
        let Self(py, (threads, report)) = self;
        let raised = OnceLock::new();
        let watcher = |finished: f64| {
            // There is nothing to attach to once the interpreter shuts down.
            let outcome = Python::try_attach(|py| {
                py.check_signals()?;
                report.as_ref().map_or(Ok(()), |report| report.call1(py, (finished,)).map(drop))
            });
            outcome.is_none_or(|outcome| outcome.map_err(|error| raised.set(error)).is_ok())
        };
        let job = Job::new(*threads, &watcher);
        let result = py.detach(|| job.enter(|| work(&job)));
        raised.into_inner().map_or_else(|| Ok(result?), Err)
    }
}
