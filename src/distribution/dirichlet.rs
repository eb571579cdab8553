use super::{Distribution, Moments, Query, beta, draw_log_gamma};
use crate::distribution::Univariate;
use crate::numeric::elementary::{ln_gap, log_sum_exp};
use crate::numeric::special::ln_gamma_peak;
use crate::runtime::Stream;

/// Shares may miss a sum of one by this much, which allows for single precision.
const SUM_TOLERANCE: f64 = 1e-5;

pub struct Dirichlet {
    shapes: Vec<f64>,
    total: f64,
    log_peak: f64,
}

impl Dirichlet {
    pub fn new(shapes: Vec<f64>) -> Self {
        let total = shapes.iter().sum();
        Self {
            log_peak: shapes.iter().map(|&shape| ln_gamma_peak(shape)).sum::<f64>()
                - ln_gamma_peak(total),
            shapes,
            total,
        }
    }

    pub fn sums_to_one(shares: &[f64]) -> bool {
        (shares.iter().sum::<f64>() - 1.0).abs() <= SUM_TOLERANCE
    }

    /// Writes each share's quantiles at `tail` and `1 − tail`.
    pub fn intervals(&self, tail: f64, out: &mut [f64]) {
        for (ends, &shape) in out.chunks_mut(2).zip(&self.shapes) {
            let quantile = |p| {
                if self.total > shape { beta(shape, self.total - shape).quantile(p) } else { 1.0 }
            };
            ends.copy_from_slice(&[tail, 1.0 - tail].map(quantile));
        }
    }
}

impl Distribution for Dirichlet {
    fn score(&self, _: Query, x: &[f64], out: &mut [f64]) {
        for (shares, out) in x.chunks(self.shapes.len()).zip(out) {
            let sum: f64 = shares.iter().sum();
            let term = |(&share, &shape): (&f64, &f64)| {
                shape * ln_gap(share / sum, shape / self.total) + share.ln()
            };
            *out = match sum {
                _ if sum.is_nan() && shares.iter().any(|share| share.is_nan()) => f64::NAN,
                _ if !Self::sums_to_one(shares) || shares.iter().any(|&share| share <= 0.0) => {
                    f64::NEG_INFINITY
                }
                _ => self.log_peak - shares.iter().zip(&self.shapes).map(term).sum::<f64>(),
            };
        }
    }

    fn each_moments(&self) -> Option<Vec<Moments>> {
        Some(self.shapes.iter().map(|&own| Moments::of_share(own, self.total - own)).collect())
    }

    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        for shares in out.chunks_mut(self.shapes.len()) {
            for (share, &shape) in shares.iter_mut().zip(&self.shapes) {
                *share = shape.ln() + draw_log_gamma(shape, rng);
            }
            let log_total = log_sum_exp(shares.iter().copied());
            shares.iter_mut().for_each(|share| *share = (*share - log_total).exp());
        }
    }
}
