use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};

use super::approximation::PyApproximation;
use super::arrays::{DataArrays, require, rows};
use super::user_loss::UserLoss;
use crate::gibbs::{self, Linear, LogLoss, Method, Objective, Part, Prior, Rule, Space, ZeroOne};
use crate::inference::rounds::Rounds;
use crate::inference::sampling::{Gaussian, Report};
use crate::inference::{Domain, ScalarPrior};
use crate::linear::Design;
use crate::linear::loss::{Logistic, Loss, Piecewise};
use crate::python::callbacks::Callback;
use crate::python::control::Control;
use crate::python::family::PyFamily;
use crate::python::fit::from_words;
use crate::python::input::Input2;
use crate::runtime::Job;

/// A loss with its data and prior, and the user's functions that it holds.
#[pyclass(name = "Gibbs", module = "mpdfit._core", frozen)]
pub struct PyGibbs(Box<dyn Objective>, Vec<Callback>);

/// What the choice of the rate, or a fit, hands on to the next fit.
#[pyclass(name = "Warm", module = "mpdfit._core", frozen)]
pub struct PyWarm {
    rounds: Option<Rounds>,
    rule_met: Option<bool>,
}

/// The means and sds of independent normal priors.
#[derive(FromPyObject)]
pub struct Normals(Vec<f64>, Vec<f64>);

impl Normals {
    pub fn of_size(&self, size: usize) -> PyResult<(Vec<f64>, Vec<f64>)> {
        require(self.0.len() == size && self.1.len() == size, "the prior has the wrong size")?;
        Ok((self.0.clone(), self.1.clone()))
    }
}

pub fn unknown(what: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("there is no {what} {name:?}"))
}

from_words!(Rule, "rate": "calibrate" => Calibrate, "information" => Information);
from_words!(Method, "method": "auto" => Auto, "rounds" => Rounds, "sample" => Sample);

#[pymethods]
impl PyGibbs {
    #[staticmethod]
    fn linear(
        loss: (String, f64),
        arrays: DataArrays,
        intercept: bool,
        prior: Option<Normals>,
        control: Control,
    ) -> PyResult<Self> {
        let data = arrays.data()?;
        let design = control.run(|job| Design::new(job, data, intercept))?;
        require(design.rows() > 0, "there are no rows")?;
        let prior = prior.map(|normals| normals.of_size(design.size)).transpose()?;
        let prior = prior.map(|(mean, sd)| Prior::new(Gaussian::independent(mean, &sd)));
        let (loss, classifies): (Arc<dyn Loss>, bool) = match loss.0.as_str() {
            "squared" => (Arc::new(Piecewise::squared()), false),
            "pinball" => (Arc::new(Piecewise::pinball(loss.1)), false),
            "huber" => (Arc::new(Piecewise::huber(loss.1)), false),
            "hinge" => (Arc::new(Piecewise::pinball(1.0)), true),
            "logistic" => (Arc::new(Logistic), true),
            "zero_one" => return Ok(Self(Box::new(ZeroOne::new(design, prior)), Vec::new())),
            other => return Err(unknown("loss", other)),
        };
        let model = control.run(|job| Linear::new(job, design, loss, prior, classifies))?;
        Ok(Self(Box::new(model), Vec::new()))
    }

    #[staticmethod]
    fn user(
        value: Callback,
        gradient: Option<Callback>,
        convex: bool,
        weights: Vec<f64>,
        priors: Vec<ScalarPrior>,
    ) -> PyResult<Self> {
        require(!weights.is_empty() && !priors.is_empty(), "there are no rows")?;
        let space = Space(priors.iter().map(|prior| Part::Scalar(prior.domain())).collect());
        let given: Vec<_> = priors.into_iter().map(Some).collect();
        let prior = Prior::independent(space, &given, vec![(0.0, 1.0); given.len()]);
        let held = gradient.iter().chain([&value]).cloned().collect();
        let loss = UserLoss { value, gradient, convex, weights, prior };
        // Ctrl-C arrives through the user's functions.
        gibbs::verify_gradient(&Job::default(), &loss, &loss.prior.gaussian, None)?;
        Ok(Self(Box::new(loss), held))
    }

    /// `draws` are of the ordinary posterior, from which the default prior takes its units.
    #[staticmethod]
    fn log_loss(
        family: &PyFamily,
        parts: Vec<(String, usize)>,
        arrays: DataArrays,
        draws: Input2<f64>,
        priors: Vec<Option<ScalarPrior>>,
    ) -> PyResult<Self> {
        let part = |(kind, size): &(String, usize)| match kind.as_str() {
            "real" => Ok(vec![Part::Scalar(Domain::Real); *size]),
            "positive" => Ok(vec![Part::Scalar(Domain::Positive); *size]),
            "angle" => Ok(vec![Part::Scalar(Domain::Angle); *size]),
            "unit" => Ok(vec![Part::Scalar(Domain::UNIT); *size]),
            "simplex" if *size > 1 => Ok(vec![Part::Simplex(*size)]),
            "covariance" => Ok(vec![Part::Covariance(size.isqrt())]),
            other => Err(unknown("free parameter of the kind", other)),
        };
        let space = Space(parts.iter().map(part).collect::<PyResult<Vec<_>>>()?.concat());
        let (data, (draws, size), layout) = (arrays.data()?, rows(&draws)?, family.0.layout());
        let fits =
            size == layout.params && size == space.sizes().1 && data.columns == layout.components;
        require(fits && !data.y.is_empty(), "the data or the draws do not fit the family")?;
        let count = (0..data.y.len()).map(|i| data.weight(i)).sum();
        let weak = LogLoss::weak_prior(&space, draws, count);
        let prior = Prior::independent(space, &priors, weak);
        Ok(Self(Box::new(LogLoss::new(family.0.clone(), prior, data)), Vec::new()))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.1.iter().try_for_each(|function| function.traverse(&visit))
    }

    fn choose(&self, rule: Rule, seed: u64, control: Control) -> PyResult<(f64, PyWarm)> {
        let choice = control.run(|job| gibbs::choose(job, &*self.0, rule, seed))?;
        Ok((choice.rate, PyWarm { rounds: choice.rounds, rule_met: Some(choice.met) }))
    }

    fn fit<'py>(
        &self,
        py: Python<'py>,
        rate: f64,
        method: Method,
        warm: Option<&PyWarm>,
        seed: u64,
        control: Control,
    ) -> PyResult<(PyApproximation, f64, Bound<'py, PyDict>, PyWarm)> {
        let rule_met = warm.and_then(|warm| warm.rule_met);
        let warm = warm.and_then(|warm| warm.rounds.clone());
        let warm = warm.filter(|rounds| rounds.gaussian.size() == self.0.prior().size());
        let fit = control.run(|job| gibbs::fit(job, &*self.0, rate, method, warm, seed))?;
        let report = describe(py, fit.report)?;
        report.set_item("rule_met", rule_met)?;
        let warm = PyWarm { rounds: fit.rounds, rule_met };
        Ok((PyApproximation(fit.approximation), fit.risk, report, warm))
    }
}

/// A likely value under each prior.
#[pyfunction]
pub fn likely_values(priors: Vec<ScalarPrior>) -> Vec<f64> {
    priors.iter().map(|prior| prior.domain().constrain(prior.centre(prior.domain()))).collect()
}

pub fn describe(py: Python<'_>, report: Report) -> PyResult<Bound<'_, PyDict>> {
    let entries = PyDict::new(py);
    entries.set_item("method", <&str>::from(report.algorithm))?;
    entries.set_item("reason", report.reason)?;
    entries.set_item("passes", report.passes)?;
    entries.set_item("efficiency", report.efficiency)?;
    entries.set_item("ess", report.ess)?;
    entries.set_item("r_hat", report.r_hat)?;
    entries.set_item("divergences", report.divergences)?;
    entries.set_item("stages", report.stages)?;
    Ok(entries)
}
