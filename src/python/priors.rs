//! Priors arrive as a name and a list of numbers.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::family::{NormalGamma, Prior};
use crate::inference::{JointNormal, ScalarPrior};

fn unknown(name: &str) -> PyErr {
    PyValueError::new_err(format!("the prior {name} does not apply here"))
}

impl FromPyObject<'_, '_> for ScalarPrior {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let (name, numbers): (String, Vec<f64>) = object.extract()?;
        Ok(match (name.as_str(), &numbers[..]) {
            ("Normal", &[mean, sd]) => Self::Normal { mean, sd },
            ("HalfNormal", &[sd]) => Self::HalfNormal { sd },
            ("LogNormal", &[mu, sigma]) => Self::LogNormal { mu, sigma },
            ("Gamma", &[shape, rate]) => Self::Gamma { shape, rate },
            ("InverseGamma", &[shape, scale]) => Self::InverseGamma { shape, scale },
            ("Beta", &[a, b]) => Self::Beta { a, b },
            ("Uniform", &[low, high]) => Self::Uniform { low, high },
            ("VonMises", &[mu, kappa]) => Self::VonMises { mu, kappa },
            _ => return Err(unknown(&name)),
        })
    }
}

/// The means, the standard deviations and the flat correlation matrix.
impl FromPyObject<'_, '_> for JointNormal {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        object.extract().map(|(mean, sd, correlation)| Self { mean, sd, correlation })
    }
}

/// Either a prior on all parameters together, or a list with one or `None` for each.
impl FromPyObject<'_, '_> for Prior {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<pyo3::types::PyList>() {
            let each: Vec<Option<ScalarPrior>> = object.extract()?;
            return Ok(Self::Each([0, 1].map(|index| each.get(index).copied().flatten())));
        }
        if object.len()? == 3 {
            return Ok(Self::Joint((&object.extract::<JointNormal>()?).into()));
        }
        let (name, numbers): (String, Vec<f64>) = object.extract()?;
        match (name.as_str(), &numbers[..]) {
            ("NormalGamma", &[mean, count, shape, rate]) => {
                Ok(Self::NormalGamma(NormalGamma { mean, count, shape, rate }))
            }
            _ => Err(unknown(&name)),
        }
    }
}
