use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::columns::{KeyArrays, keys};
use super::control::Control;
use crate::batch::{Groups, Lookup};

type Array<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(name = "Groups", module = "mpdfit._core", frozen)]
pub struct PyGroups(pub Groups);

#[pymethods]
impl PyGroups {
    #[new]
    fn even(groups: usize, size: usize) -> PyResult<Self> {
        groups.checked_mul(size).ok_or_else(|| PyValueError::new_err("there are too many rows"))?;
        Ok(Self(Groups::Even { groups, size }))
    }

    #[staticmethod]
    fn by_keys<'py>(
        py: Python<'py>,
        columns: Vec<KeyArrays>,
        control: Control,
    ) -> PyResult<(Self, Option<Array<'py, i64>>)> {
        let keys = keys(&columns);
        let (groups, words) = control.run(py, |job| Groups::by_keys(job, &keys))?;
        Ok((Self(groups), words.map(|words| words.into_pyarray(py))))
    }

    #[getter]
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn first_rows<'py>(&self, py: Python<'py>) -> Array<'py, i64> {
        PyArray1::from_iter(py, self.0.first_rows().into_iter().map(|row| row as i64))
    }

    fn codes<'py>(&self, py: Python<'py>, control: Control) -> PyResult<Array<'py, u32>> {
        Ok(control.run(py, |job| self.0.codes(job))?.into_pyarray(py))
    }
}

#[pyclass(name = "Lookup", module = "mpdfit._core", frozen)]
pub struct PyLookup(Lookup);

#[pymethods]
impl PyLookup {
    #[new]
    fn new(py: Python, known: Vec<KeyArrays>, control: Control) -> PyResult<Self> {
        let known = keys(&known);
        Ok(Self(control.run(py, |job| Lookup::new(job, &known))?))
    }

    fn find<'py>(
        &self,
        py: Python<'py>,
        new: Vec<KeyArrays>,
        control: Control,
    ) -> PyResult<Array<'py, u32>> {
        let new = keys(&new);
        Ok(control.run(py, |job| self.0.find(job, &new))?.into_pyarray(py))
    }
}

#[pyfunction]
pub fn stable_hashes<'py>(
    py: Python<'py>,
    columns: Vec<KeyArrays>,
    control: Control,
) -> PyResult<Array<'py, u64>> {
    let keys = keys(&columns);
    Ok(control.run(py, |job| crate::batch::stable_hashes(job, &keys))?.into_pyarray(py))
}
