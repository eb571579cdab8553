//! Samplers that know no family or loss: importance sampling for a small posterior, NUTS where
//! there is a gradient, and tempered SMC where not.

mod approximation;
mod convergence;
mod driver;
mod gaussian;
mod nuts;
mod report;
mod resample;
mod smc;
mod tail;

pub use approximation::Approximation;
pub use driver::{Run, sample_until};
pub use gaussian::Gaussian;
pub use nuts::{CHAINS, Density, LEAST_ESS, Nuts};
pub use report::{Algorithm, Report};
pub use resample::{resample, select_rows, systematic};
pub use smc::{Particles, Smc, Target};
pub use tail::pareto_shape;

use crate::numeric::elementary::exp;

/// Turns log weights into weights that sum to 1. Returns the log of their former sum, and their
/// effective number.
pub fn normalize(weights: &mut [f64]) -> (f64, f64) {
    let peak = weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    weights.iter_mut().for_each(|weight| *weight = exp(*weight - peak));
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    (peak + total.ln(), weights.iter().map(|weight| weight * weight).sum::<f64>().recip())
}
