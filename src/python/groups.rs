use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::columns::{KeyArrays, keys};
use super::control::Control;
use super::output::Array;
use crate::batch::{Groups, Lookup};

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
    fn by_keys(columns: Vec<KeyArrays>, control: Control) -> PyResult<(Self, Option<Array<i64>>)> {
        let keys = keys(&columns);
        let (groups, words) = control.run(|job| Groups::by_keys(job, &keys))?;
        Ok((Self(groups), words.map(Array)))
    }

    #[getter]
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn first_rows(&self) -> Array<i64> {
        self.0.first_rows().into()
    }

    fn codes(&self, control: Control) -> PyResult<Array<u32>> {
        Ok(Array(control.run(|job| self.0.codes(job))?))
    }
}

#[pyclass(name = "Lookup", module = "mpdfit._core", frozen)]
pub struct PyLookup(Lookup);

#[pymethods]
impl PyLookup {
    #[new]
    fn new(known: Vec<KeyArrays>, control: Control) -> PyResult<Self> {
        let known = keys(&known);
        Ok(Self(control.run(|job| Lookup::new(job, &known))?))
    }

    fn find(&self, new: Vec<KeyArrays>, control: Control) -> PyResult<Array<u32>> {
        let new = keys(&new);
        Ok(Array(control.run(|job| self.0.find(job, &new))?))
    }
}

#[pyfunction]
pub fn stable_hashes(columns: Vec<KeyArrays>, control: Control) -> PyResult<Array<u64>> {
    let keys = keys(&columns);
    Ok(Array(control.run(|job| crate::batch::stable_hashes(job, &keys))?))
}
