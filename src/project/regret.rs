//! What an estimate from finitely many draws loses, judged from how their batches disagree.

use crate::inference::sampling::pareto_shape;
use crate::inference::{BATCHES, Draws};
use crate::numeric::matrix;

/// A mean of terms whose Pareto shape is above this does not settle.
pub const HEAVY_TAIL: f64 = 0.7;
/// The square of Student's 97.5% point for the batches: the regret's 95% bound over its mean, in
/// the worst case, where it all lies in one direction.
const MARGIN: f64 = 4.54;

/// The Monte Carlo error of a projection of draws.
#[derive(Clone, Copy, Debug)]
pub struct SamplingError {
    /// With 95% confidence, the nats of D that are lost against infinitely many draws.
    pub error: f64,
    /// The Pareto shape of the terms that were averaged.
    pub tail: f64,
}

impl SamplingError {
    /// `scores` has, for each draw, the gradient of its term of D up to a constant, and
    /// `curvature` is minus D's Hessian. The regret is gᵀH⁻¹g/2 for the error g of their mean.
    pub fn of(scores: &Draws, curvature: &[f64]) -> Self {
        let (mean, size) = (scores.mean(), scores.size);
        let loss = |batch: &Draws| {
            let errors: Vec<f64> =
                batch.mean().iter().zip(&mean).map(|(own, mean)| own - mean).collect();
            let mut step = errors.clone();
            if matrix::solve(curvature, &mut step) {
                0.5 * errors.iter().zip(&step).map(|(g, s)| g * s).sum::<f64>()
            } else {
                f64::NAN
            }
        };
        let length = |row: &[f64]| {
            (0..size)
                .map(|i| (row[i] - mean[i]).powi(2) / curvature[i * size + i])
                .sum::<f64>()
                .sqrt()
        };
        Self::from_losses(scores, loss, length)
    }

    /// `loss` is the regret of a batch's own estimate, and `length` the size of a draw's term.
    pub fn from_losses(
        draws: &Draws,
        loss: impl Fn(&Draws) -> f64,
        length: impl Fn(&[f64]) -> f64,
    ) -> Self {
        let regret: f64 = draws.batches().map(|(share, batch)| share * share * loss(&batch)).sum();
        let terms: Vec<f64> = draws
            .rows()
            .map(|(weight, row)| if weight > 0.0 { weight * length(row) } else { 0.0 })
            .collect();
        Self {
            error: MARGIN * regret * BATCHES as f64 / (BATCHES - 1) as f64,
            tail: pareto_shape(&terms),
        }
    }
}
