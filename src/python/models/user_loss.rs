//! A loss that is written in Python.

use pyo3::prelude::*;

use super::arrays::{require, rows};
use crate::gibbs::{Facts, Objective, Part, Prior, Shape};
use crate::python::callbacks::Callback;
use crate::python::input::Input2;
use crate::python::output::Matrix;
use crate::runtime::{Job, Result};

pub struct UserLoss {
    /// Maps m × p points to m × n losses.
    pub value: Callback,
    /// Maps m × p points to the m × p gradients of the weighted total.
    pub gradient: Option<Callback>,
    pub convex: bool,
    pub weights: Vec<f64>,
    pub prior: Prior,
}

impl UserLoss {
    fn call(&self, function: &Callback, points: &[f64], width: usize) -> Result<Vec<f64>> {
        let size = self.prior.size();
        function.with(|function| {
            let returned = function.call1((Matrix(self.prior.constrain(points), size),))?;
            let returned: Input2<f64> = returned.extract()?;
            let values = rows(&returned)?.0;
            require(values.len() == points.len() / size * width, "the loss has the wrong shape")?;
            Ok(values.to_vec())
        })
    }
}

impl Objective for UserLoss {
    fn facts(&self) -> Facts<'_> {
        let shape = if self.convex { Shape::Convex } else { Shape::Smooth };
        let shape = if self.gradient.is_some() { shape } else { Shape::GradientFree };
        Facts { foreign: true, ..Facts::new(&self.prior, &self.weights, shape) }
    }

    fn losses(&self, points: &[f64]) -> Result<Vec<f64>> {
        self.call(&self.value, points, self.weights.len())
    }

    fn gradients(&self, job: &Job, points: &[f64]) -> Result<Vec<f64>> {
        job.check(0.0)?;
        let gradient =
            self.gradient.as_ref().expect("a loss without a gradient is not asked for one");
        let mut gradients = self.call(gradient, points, self.prior.size())?;
        if let Some(space) = &self.prior.space {
            // The chain rule, from parameters to free coordinates.
            let parts = points.iter().zip(space.0.iter().cycle());
            for (slope, (&free, part)) in gradients.iter_mut().zip(parts) {
                if let Part::Scalar(domain) = part {
                    *slope *= domain.log_slope(free).exp();
                }
            }
        }
        Ok(gradients)
    }
}
