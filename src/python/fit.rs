use std::sync::Arc;

use numpy::PyArray1;
use numpy::prelude::*;
use once_cell::race::OnceBox;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::check::PyScored;
use super::columns::RowArrays;
use super::control::Control;
use super::family::PyFamily;
use super::groups::PyGroups;
use super::input::Input1;
use super::output::Array;
use super::structure::Priors;
use super::summaries::{PySummaries, status};
use crate::batch::{Fit, Owners, Target};
use crate::distribution::Query;
use crate::family::Method;
use crate::pooling::check::score_new_rows;
use crate::runtime::{Job, Status, collect, concat};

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
pub(super) use from_words;

from_words!(Method, "method": "mpd" => Mpd, "mle" => Mle, "map" => Map);
from_words!(Query, "query": "logpdf" => LogDensity, "cdf" => Cdf, "sf" => Sf, "ppf" => Quantile);

/// A word; the numbers of a calibration; or for a total, its terms and any such numbers.
impl FromPyObject<'_, '_> for Target {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        if let Ok((terms, calibration)) = object.extract::<(Input1<u32>, Bound<PyAny>)>() {
            return Ok(Self::sum(terms.as_slice()?.to_vec(), calibration.extract()?)?);
        }
        Ok(match object.extract::<&str>() {
            Ok("estimate") => Self::Estimate,
            Ok("predictive") => Self::Predictive,
            _ => Self::Calibrated(Box::new(object.extract()?)),
        })
    }
}

/// Each group's place in the fit, and the fit of a key that has none.
#[derive(FromPyObject)]
struct OwnerArrays<'py>(Input1<'py, u32>, Option<Bound<'py, PyFit>>);

impl OwnerArrays<'_> {
    fn owners(&self) -> PyResult<Owners<'_>> {
        Ok(Owners { fits: self.0.as_slice()?, unseen: self.1.as_ref().map(|fit| &fit.get().0) })
    }
}

/// The owner of an array's values. Arrays hide their owner from the garbage collector, so it must
/// not be the fit, which may be part of a cycle.
#[pyclass(name = "Table", module = "mpdfit._core", frozen)]
struct Table(Arc<Vec<f64>>);

/// A read-only array that shares these values.
fn share<'py>(py: Python<'py>, values: &Arc<Vec<f64>>) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let owner = Bound::new(py, Table(values.clone()))?;
    let view = ndarray::aview1(&owner.get().0);
    // SAFETY: the owner is frozen, so the values never move or change while it lives, and the array
    // keeps it alive. The array is made read-only before anyone sees it.
    let array = unsafe { PyArray1::borrow_from_array(&view, owner.clone().into_any()) };
    // Borrows are counted by owner, and this one is new, so no other thread has one.
    array.readwrite().make_nonwriteable();
    Ok(array)
}

/// With the fit come its family, for the garbage collector, and any implicit parameters that were
/// written out.
#[pyclass(name = "Fit", module = "mpdfit._core", frozen)]
pub struct PyFit(Fit, Py<PyFamily>, OnceBox<Arc<Vec<f64>>>);

impl PyFit {
    fn of(fit: Fit, family: Bound<PyFamily>) -> Self {
        Self(fit, family.unbind(), OnceBox::new())
    }

    fn per_group<T: numpy::Element>(&self, value: impl Fn(usize) -> T) -> PyResult<Array<T>> {
        Ok(Array(collect((0..self.0.count()).map(value))?))
    }
}

#[pymethods]
impl PyFit {
    #[new]
    fn new(
        family: Bound<PyFamily>,
        arrays: RowArrays,
        groups: &PyGroups,
        method: Method,
        control: Control,
    ) -> PyResult<Self> {
        let (rows, own) = (arrays.rows(), family.get().0.clone());
        let fit = control.run(|job| Fit::new(job, own, &rows, &groups.0, method))?;
        Ok(Self::of(fit, family))
    }

    #[staticmethod]
    fn from_summaries(
        family: Bound<PyFamily>,
        summaries: &PySummaries,
        priors: Option<Priors>,
        method: Method,
        control: Control,
    ) -> PyResult<Self> {
        let (own, summaries) = (family.get().0.clone(), summaries.0.clone());
        let priors = priors.as_ref().map_or(Ok(Vec::new()), Priors::each)?;
        let fit = control.run(|job| Fit::from_summaries(job, own, summaries, priors, method))?;
        Ok(Self::of(fit, family))
    }

    #[staticmethod]
    fn from_parts(
        family: Bound<PyFamily>,
        summaries: &PySummaries,
        priors: Option<Priors>,
        rows: Input1<f64>,
        statuses: Input1<u8>,
    ) -> PyResult<Self> {
        let statuses =
            statuses.as_array().iter().map(|&code| status(code)).collect::<PyResult<_>>()?;
        let rows = collect(rows.as_slice()?.iter().copied())?;
        let fit = Fit::from_parts(family.get().0.clone(), summaries.0.clone(), rows, statuses)?;
        Ok(Self::of(
            fit.with_priors(priors.as_ref().map_or(Ok(Vec::new()), Priors::each)?)?,
            family,
        ))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.1)
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    fn take(&self, py: Python, group: usize) -> PyResult<Self> {
        Ok(Self::of(self.0.take(group)?, self.1.bind(py).clone()))
    }

    fn summaries(&self) -> PySummaries {
        PySummaries(self.0.summaries().clone())
    }

    /// Each group's parameters, and then its notes.
    fn estimates<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        if !self.0.is_implicit() {
            return self.rows(py);
        }
        let write = || Control::plain(py).run(|job| self.0.explicit(job));
        share(py, self.2.get_or_try_init(|| write().map(|table| Box::new(Arc::new(table))))?)
    }

    /// The estimates as they are kept.
    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        share(py, self.0.estimates())
    }

    fn notes(&self) -> PyResult<Array> {
        Ok(Array(concat((0..self.0.count()).map(|group| self.0.notes(group)))?))
    }

    /// The summaries that the estimates need when they are kept without their posteriors.
    fn bare_summaries(&self) -> PyResult<Array> {
        if self.0.is_implicit() {
            return self.summaries().values();
        }
        let pair = |group: usize| [self.0.summary(group)[0], self.0.default_size(group)];
        Ok(Array(collect((0..self.0.count()).map(pair))?.into_flattened()))
    }

    /// The first group's parameters as they are kept, without the cost of an array.
    fn row(&self) -> &[f64] {
        if self.0.count() > 0 { self.0.params(0) } else { &[] }
    }

    fn is_trimmed(&self) -> bool {
        self.1.get().0.is_trimmed()
    }

    fn all_ok(&self) -> bool {
        Status::all_ok(self.0.statuses())
    }

    fn statuses(&self) -> PyResult<Array<u8>> {
        self.per_group(|group| self.0.statuses()[group] as u8)
    }

    fn default_sizes(&self) -> PyResult<Array> {
        self.per_group(|group| self.0.default_size(group))
    }

    fn score(
        &self,
        question: (Target, Query),
        arrays: RowArrays,
        groups: &PyGroups,
        owners: Option<OwnerArrays>,
        control: Control,
    ) -> PyResult<Array> {
        let (target, query) = question;
        let rows = arrays.rows();
        let owners = owners.as_ref().map(OwnerArrays::owners).transpose()?;
        Ok(Array(control.run(|job| self.0.score(job, &target, query, &rows, &groups.0, owners))?))
    }

    fn check(
        &self,
        arrays: RowArrays,
        groups: &PyGroups,
        owners: Option<OwnerArrays>,
        has_tails: bool,
        control: Control,
    ) -> PyResult<PyScored> {
        let (rows, owners) = (arrays.rows(), owners.as_ref().map(OwnerArrays::owners).transpose()?);
        let score = |job: &Job| score_new_rows(job, &self.0, (&rows, &groups.0), owners, has_tails);
        Ok(PyScored(control.run(score)?))
    }

    fn sample(
        &self,
        target: Target,
        count: usize,
        sizes: Option<Input1<f64>>,
        seed: u64,
        control: Control,
    ) -> PyResult<Array> {
        let sizes = sizes.as_ref().map(|sizes| sizes.as_slice()).transpose()?;
        Ok(Array(control.run(|job| self.0.sample(job, &target, count, sizes, seed))?))
    }

    fn moments(&self, target: Target, control: Control) -> PyResult<Array> {
        Ok(Array(control.run(|job| self.0.moments(job, &target))?))
    }

    fn sample_posterior(&self, count: usize, seed: u64, control: Control) -> PyResult<Array> {
        Ok(Array(control.run(|job| self.0.sample_posterior(job, count, seed))?))
    }

    fn intervals(&self, level: f64, control: Control) -> PyResult<Array> {
        Ok(Array(control.run(|job| self.0.intervals(job, level))?))
    }

    fn discrepancies(&self, control: Control) -> PyResult<Array> {
        Ok(Array(control.run(|job| self.0.discrepancies(job))?))
    }
}
