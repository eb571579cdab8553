//! Posteriors, and ways to get one that know no family.

mod domain;
mod draws;
mod importance;
mod line;
mod log_rate;
mod marginal;
mod mode;
mod plane;
mod prior;
pub mod rounds;
pub mod sampling;
mod scores;
mod trimmed;
mod warp;

pub use domain::Domain;
pub use draws::Draws;
pub use importance::{BATCHES, Explorer};
pub use line::{Line, Precision};
pub use log_rate::{LogRate, WIDEST};
pub use mode::{Peak, find_mode, find_peak, find_peaks};
pub use plane::{Nodes, Plane, heights, integrate};
pub use prior::{JointNormal, ScalarPrior};
pub use scores::ScoreTable;
pub use trimmed::{Region, trimmed_line};
pub use warp::{Centre, thinned};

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
