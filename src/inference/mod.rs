//! From a log density to a posterior, knowing no family.

mod domain;
mod draws;
mod importance;
mod prior;
mod quadrature;
pub mod rounds;
pub mod sampling;

pub use domain::Domain;
pub use draws::Draws;
pub use importance::{BATCHES, Explorer};
pub use prior::{JointNormal, ScalarPrior};
pub use quadrature::*;

use crate::distribution::Univariate;
use crate::runtime::Stream;

/// What users can ask of one group's posterior.
pub trait Posterior: Send + Sync {
    /// Fills `out` with independent rows of parameters.
    fn draw(&self, rng: &mut Stream, out: &mut [f64]);

    /// Writes each parameter's quantiles at `tail` and `1 − tail`, pair after pair.
    fn intervals(&self, tail: f64, out: &mut [f64]);
}

impl<U: Univariate> Posterior for U {
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        self.sample(rng, out);
    }

    fn intervals(&self, tail: f64, out: &mut [f64]) {
        out.copy_from_slice(&[self.quantile(tail), self.quantile(1.0 - tail)]);
    }
}
