//! Bayesian regression, and its projection onto plain coefficients.
//!
//! All work is done on standardised columns. With several classes there is one predictor for each
//! contrast between them, and the coefficients stand predictor after predictor.
//!
//! `fit` has `ridge` or `glm` find the posterior, `predictive` turn it into soft targets on the
//! future rows of `training`, and `likelihood` find the coefficients that fit those best.

mod basis;
pub mod check;
mod conditioning;
mod dispersion;
mod fit;
mod folds;
mod glm;
mod groups;
mod likelihood;
pub mod pooled;
mod predictive;
mod residuals;
pub mod response;
mod ridge;
mod scales;
mod scaling;
mod select;
mod shrinkage;
mod simulate;
mod training;
mod tuning;

pub use dispersion::Dispersion;
pub use fit::{Estimate, Fitted, fit, project};
pub use groups::fit_groups;
pub use predictive::{Coefficients, Predictive};
pub use ridge::ConjugateMixture;
pub use scaling::Scaling;
pub use select::{Selection, select};
pub use simulate::simulate;
pub use training::{Predictors, Training};

use std::ops::Range;

use basis::Basis;
use conditioning::{Conditioning, Reduced};
use likelihood::Likelihood;
use residuals::Residuals;
use response::{Facts, Response, Row};

#[derive(Clone, Debug)]
pub enum Prior {
    /// Standardised coefficients are normal, with a scale that is integrated out.
    Learned,
    Flat,
    /// The mean and sd of each raw coefficient of one predictor.
    Normal(Vec<f64>, Vec<f64>),
}

#[derive(Clone)]
pub struct Settings<'a> {
    pub response: &'a dyn Response,
    pub intercept: bool,
    pub prior: Prior,
    pub predictors: Predictors<'a>,
    /// The nats of D that sampling may lose; if infinite, nothing is checked or sampled. Without
    /// it, the loss is only kept small beside the error of estimation, which is far quicker.
    pub tol: Option<f64>,
    pub seed: u64,
    /// For each categorical column, the columns of the data that mark its levels. They are in
    /// order.
    pub factors: &'a [Range<usize>],
}

impl Settings<'_> {
    /// The number of terms among so many columns: all levels of a categorical column are one.
    fn terms(&self, columns: usize) -> usize {
        columns - self.factors.iter().map(|levels| levels.len() - 1).sum::<usize>()
    }
}
