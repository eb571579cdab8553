//! A loss that is written in Python.

use pyo3::prelude::*;

use super::arrays::{require, rows, table};
use crate::gibbs::{Objective, Part, Prior, Shape};
use crate::python::callbacks::Callback;
use crate::python::input::Input2;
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
            let returned =
                function.call1((table(function.py(), self.prior.constrain(points), size)?,))?;
            let returned: Input2<f64> = returned.extract()?;
            let values = rows(&returned)?.0;
            require(values.len() == points.len() / size * width, "the loss has the wrong shape")?;
            Ok(values.to_vec())
        })
    }
}

impl Objective for UserLoss {
    fn prior(&self) -> &Prior {
        &self.prior
    }

    fn weights(&self) -> &[f64] {
        &self.weights
    }

    fn shape(&self) -> Shape {
        match self.gradient {
            None => Shape::Rough,
            Some(_) if self.convex => Shape::Convex,
            Some(_) => Shape::Smooth,
        }
    }

    fn losses(&self, points: &[f64]) -> Result<Vec<f64>> {
        self.call(&self.value, points, self.weights.len())
    }

    fn gradients(&self, job: &Job, points: &[f64]) -> Result<Vec<f64>> {
        job.check(0.0)?;
        let gradient = self.gradient.as_ref().expect("a rough loss is not asked for gradients");
        let mut gradients = self.call(gradient, points, self.prior.size())?;
        if let Some(space) = &self.prior.space {
            for ((slope, &free), part) in
                gradients.iter_mut().zip(points).zip(space.0.iter().cycle())
            {
                if let Part::Scalar(domain) = part {
                    *slope *= domain.log_slope(free).exp();
                }
            }
        }
        Ok(gradients)
    }

    fn has_given_gradient(&self) -> bool {
        self.gradient.is_some()
    }

    fn parallel(&self) -> bool {
        false
    }
}
