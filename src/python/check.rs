//! Checks, and what is learned from left-out rows.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::columns::RowArrays;
use super::control::Control;
use super::family::PyFamily;
use super::groups::PyGroups;
use super::input::Input1;
use super::output::Array;
use super::structure::Priors;
use crate::distribution::{Calibration, Curve};
use crate::family::Method;
use crate::pooling;
use crate::pooling::check::{
    Forecasts, Mean, RowSample, Rule, Scored, Trials, mean_loss, tail_shares,
};
use crate::runtime::Job;

impl FromPyObject<'_, '_> for Calibration {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let numbers: Vec<f64> = object.extract()?;
        match numbers.as_chunks::<{ Curve::SIZE }>() {
            (&[none, one, many], &[worth]) if worth > 0.0 => {
                Ok(Self { curves: [none, one, many], worth })
            }
            _ => Err(PyValueError::new_err("this is not a calibration that mpdfit has learned")),
        }
    }
}

#[pyclass(name = "RowSample", module = "mpdfit._core", frozen)]
pub struct PyRowSample(RowSample);

#[pymethods]
impl PyRowSample {
    #[new]
    fn new(
        family: &PyFamily,
        arrays: RowArrays,
        groups: &PyGroups,
        chosen: Option<Input1<i64>>,
    ) -> PyResult<Self> {
        let chosen: Option<Vec<usize>> =
            chosen.map(|chosen| chosen.as_array().iter().map(|&group| group as usize).collect());
        if chosen.iter().flatten().any(|&group| group >= groups.0.count()) {
            return Err(PyValueError::new_err("there is no such group"));
        }
        Ok(Self(RowSample::new(&*family.0, &arrays.rows(), &groups.0, chosen.as_deref())?))
    }

    fn above_zero(&self) -> Self {
        Self(self.0.above_zero())
    }

    fn left_out(
        &self,
        family: &PyFamily,
        priors: Option<Priors>,
        method: Method,
        has_tails: bool,
        control: Control,
    ) -> PyResult<PyScored> {
        let priors = priors.as_ref().map_or(Ok(Vec::new()), Priors::each)?;
        let rule = Rule { engine: &*family.0, priors: &priors, row_weight: 1.0, method };
        let score = |job: &Job| {
            Trials::left_out(job, rule, &self.0.groups(), 0, Forecasts::ALL)?
                .score(job, rule, has_tails)
        };
        Ok(PyScored(control.run(score)?))
    }

    /// The shift of the prior's mean, and the row weight.
    fn weigh(
        &self,
        family: &PyFamily,
        priors: Priors,
        control: Control,
    ) -> PyResult<([f64; 2], f64)> {
        let rule = Rule {
            engine: &*family.0,
            priors: &priors.each()?,
            row_weight: 1.0,
            method: Method::Mpd,
        };
        control.run(|job| pooling::weigh(job, rule, &self.0))
    }

    /// In the units of the rows' ages.
    fn half_life(&self, family: &PyFamily, control: Control) -> PyResult<f64> {
        let rule = Rule { engine: &*family.0, priors: &[], row_weight: 1.0, method: Method::Mpd };
        control.run(|job| pooling::half_life::learn(job, rule, &self.0.groups()))
    }

    fn calibrate(
        &self,
        family: &PyFamily,
        priors: Priors,
        row_weight: f64,
        control: Control,
    ) -> PyResult<(Vec<f64>, PyScored)> {
        let rule = Rule {
            engine: &*family.0,
            priors: &priors.each()?,
            row_weight: 1.0,
            method: Method::Mpd,
        };
        let (Calibration { curves, worth }, scored) =
            control.run(|job| pooling::calibrate(job, rule, &self.0, row_weight))?;
        Ok(([curves.as_flattened(), &[worth]].concat(), PyScored(scored)))
    }
}

#[pyclass(name = "Scored", module = "mpdfit._core", frozen)]
pub struct PyScored(pub Vec<Scored>);

#[pymethods]
impl PyScored {
    /// The mean, its standard error and the rows' weight.
    fn loss(&self, baseline: Option<&Self>) -> (f64, f64, f64) {
        let Mean { value, error, weight } = mean_loss(&self.0, baseline.map(|own| &*own.0));
        (value, error, weight)
    }

    /// The weight of all rows, with or without a score.
    fn weight(&self) -> f64 {
        self.0.iter().map(|row| row.weight).sum()
    }

    /// For each level and each distribution, the share that was seen and its standard error.
    fn tails(&self, py: Python, calibration: Option<Calibration>, levels: Vec<f64>) -> Array {
        let shares = py.detach(|| tail_shares(&self.0, calibration.as_ref(), &levels));
        Array(shares.into_iter().flatten().flat_map(|mean| [mean.value, mean.error]).collect())
    }
}
