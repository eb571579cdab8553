use numpy::prelude::*;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::columns::RowArrays;
use super::control::Control;
use super::family::PyFamily;
use super::groups::PyGroups;
use super::summaries::{PySummaries, status};
use crate::batch::{Fit, Owners, Target};
use crate::distribution::Query;
use crate::family::{Method, Status};

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// Lets Python name the variants of an enum by words.
macro_rules! from_words {
    ($type:ty, $what:literal: $($word:literal => $variant:ident),*) => {
        impl FromPyObject<'_, '_> for $type {
            type Error = PyErr;

            fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
                match object.extract::<&str>() {
                    $(Ok($word) => Ok(Self::$variant),)*
                    _ => Err(PyValueError::new_err(format!("{} must be one of {:?}, not {}", $what, [$($word),*], object.repr()?))),
                }
            }
        }
    };
}

from_words!(Method, "method": "mpd" => Mpd, "mle" => Mle, "map" => Map);
from_words!(Target, "target": "estimate" => Estimate, "predictive" => Predictive);
from_words!(Query, "query": "logpdf" => LogDensity, "cdf" => Cdf, "sf" => Sf, "ppf" => Quantile);

#[pyclass(name = "Fit", module = "mpdfit._core", frozen)]
pub struct PyFit(Fit);

impl PyFit {
    fn per_group<'py, T: numpy::Element>(
        &self,
        py: Python<'py>,
        value: impl Fn(usize) -> T,
    ) -> Array<'py, T> {
        PyArray1::from_iter(py, (0..self.0.count()).map(value))
    }
}

#[pymethods]
impl PyFit {
    #[new]
    fn new(
        py: Python,
        family: &PyFamily,
        arrays: RowArrays,
        groups: &PyGroups,
        method: Method,
        control: Control,
    ) -> PyResult<Self> {
        let rows = arrays.rows();
        Ok(Self(control.run(py, |job| Fit::new(job, family.0.clone(), &rows, &groups.0, method))?))
    }

    #[staticmethod]
    fn from_summaries(
        py: Python,
        family: &PyFamily,
        summaries: &PySummaries,
        method: Method,
        control: Control,
    ) -> PyResult<Self> {
        Ok(Self(control.run(py, |job| {
            Fit::from_summaries(job, family.0.clone(), summaries.0.clone(), method)
        })?))
    }

    #[staticmethod]
    fn from_parts(
        family: &PyFamily,
        summaries: &PySummaries,
        estimates: PyReadonlyArray1<f64>,
        statuses: PyReadonlyArray1<u8>,
    ) -> PyResult<Self> {
        let statuses =
            statuses.as_array().iter().map(|&code| status(code)).collect::<PyResult<_>>()?;
        Ok(Self(Fit::from_parts(
            family.0.clone(),
            summaries.0.clone(),
            estimates.as_array().to_vec(),
            statuses,
        )?))
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    fn take(&self, group: usize) -> PyResult<Self> {
        Ok(Self(self.0.take(group)?))
    }

    fn summaries(&self) -> PySummaries {
        PySummaries(self.0.summaries().clone())
    }

    fn estimates<'py>(this: Bound<'py, Self>) -> Array<'py, f64> {
        let params = ndarray::aview1(this.get().0.estimates());
        // SAFETY: the class is frozen, so the values never move or change while it lives, and the
        // array keeps it alive. The array is made read-only before anyone sees it.
        let array = unsafe { PyArray1::borrow_from_array(&params, this.clone().into_any()) };
        array.readwrite().make_nonwriteable();
        array
    }

    /// The first group's parameters, without the cost of an array.
    fn row(&self) -> &[f64] {
        if self.0.count() > 0 { self.0.params(0) } else { &[] }
    }

    fn all_ok(&self) -> bool {
        Status::all_ok(self.0.statuses())
    }

    fn statuses<'py>(&self, py: Python<'py>) -> Array<'py, u8> {
        self.per_group(py, |group| self.0.statuses()[group] as u8)
    }

    fn default_sizes<'py>(&self, py: Python<'py>) -> Array<'py, f64> {
        self.per_group(py, |group| self.0.default_size(group))
    }

    fn score<'py>(
        &self,
        py: Python<'py>,
        question: (Target, Query),
        arrays: RowArrays,
        groups: &PyGroups,
        owners: Option<(PyReadonlyArray1<u32>, Option<Bound<Self>>)>,
        control: Control,
    ) -> PyResult<Array<'py, f64>> {
        let (target, query) = question;
        let rows = arrays.rows();
        let owners = match &owners {
            Some((fits, unseen)) => Some(Owners {
                fits: fits.as_slice()?,
                unseen: unseen.as_ref().map(|unseen| &unseen.get().0),
            }),
            None => None,
        };
        Ok(control
            .run(py, |job| self.0.score(job, target, query, &rows, &groups.0, owners))?
            .into_pyarray(py))
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        target: Target,
        count: usize,
        sizes: Option<PyReadonlyArray1<f64>>,
        seed: u64,
        control: Control,
    ) -> PyResult<Array<'py, f64>> {
        let sizes = sizes.as_ref().map(|sizes| sizes.as_slice()).transpose()?;
        Ok(control.run(py, |job| self.0.sample(job, target, count, sizes, seed))?.into_pyarray(py))
    }

    fn sample_posterior<'py>(
        &self,
        py: Python<'py>,
        count: usize,
        seed: u64,
        control: Control,
    ) -> PyResult<Array<'py, f64>> {
        Ok(control.run(py, |job| self.0.sample_posterior(job, count, seed))?.into_pyarray(py))
    }

    fn intervals<'py>(
        &self,
        py: Python<'py>,
        level: f64,
        control: Control,
    ) -> PyResult<Array<'py, f64>> {
        Ok(control.run(py, |job| self.0.intervals(job, level))?.into_pyarray(py))
    }

    fn discrepancies<'py>(&self, py: Python<'py>, control: Control) -> PyResult<Array<'py, f64>> {
        Ok(control.run(py, |job| self.0.discrepancies(job))?.into_pyarray(py))
    }
}
