//! Samplers that know no family or loss: NUTS where there is a gradient, tempered SMC where not.

mod belief;
mod convergence;
mod gaussian;
mod nuts;
mod report;
mod smc;
mod tail;

pub use belief::Belief;
pub use gaussian::Gaussian;
pub use nuts::{CHAINS, Chains, Density, Nuts};
pub use report::Report;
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
