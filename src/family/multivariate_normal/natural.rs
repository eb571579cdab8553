use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};

use super::MultivariateNormal;
use crate::inference::Draws;
use crate::numeric::special::LN_SQRT_TAU;
use crate::project::{NaturalForm, SamplingError};

impl MultivariateNormal {
    /// Writes the mean and the covariance of the draws' predictive, if that has full rank.
    pub(super) fn match_draws(&self, draws: &Draws, params: &mut [f64]) -> Option<SamplingError> {
        let size = self.size;
        let moments = |draws: &Draws| {
            let mut moments = draws.mean();
            let (mean, cov) = moments.split_at_mut(size);
            for (weight, row) in draws.rows() {
                let spread = |at: usize| {
                    (row[at / size] - mean[at / size]) * (row[at % size] - mean[at % size])
                };
                cov.iter_mut().enumerate().for_each(|(at, entry)| *entry += weight * spread(at));
            }
            moments
        };
        params.copy_from_slice(&moments(draws));
        let estimate = self.normal(params)?;
        let loss = |batch: &Draws| {
            let Some(mut own) = self.normal(&moments(batch)) else { return f64::NAN };
            let mut shift = Mat::from_fn(size, 1, |i, _| own.centre[i] - estimate.centre[i]);
            estimate.whiten(shift.as_mut());
            estimate.whiten(own.factor.as_mut());
            let log_det: f64 = (0..size).map(|i| own.factor[(i, i)].ln()).sum();
            0.5 * (own.factor.squared_norm_l2() + shift.squared_norm_l2() - size as f64) - log_det
        };
        let variance = |row: &[f64], i: usize| row[size + i * (size + 1)];
        let length = |row: &[f64]| {
            (0..size)
                .map(|i| (variance(row, i) + (row[i] - params[i]).powi(2)) / variance(params, i))
                .sum()
        };
        Some(SamplingError::from_losses(draws, loss, length))
    }

    /// The statistics as products of two components, where the index `size` stands for 1.
    fn products(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        let size = self.size;
        (0..size)
            .flat_map(move |i| (i..size).map(move |j| (i, j)))
            .chain((0..size).map(move |i| (i, size)))
    }

    /// The symmetric matrix, with one more row and column than components, that holds a value
    /// for each statistic.
    fn unpack(&self, values: &[f64], corner: f64) -> Mat<f64> {
        let mut matrix = Mat::full(self.size + 1, self.size + 1, corner);
        for ((i, j), &value) in self.products().zip(values) {
            (matrix[(i, j)], matrix[(j, i)]) = (value, value);
        }
        matrix
    }
}

/// The statistics are xᵢxⱼ for i ≤ j, and then x. With the precision Λ, θ holds Λᵢᵢ/2, Λᵢⱼ and
/// −Λ·mean.
impl NaturalForm for MultivariateNormal {
    fn dimension(&self) -> usize {
        self.size * (self.size + 3) / 2
    }

    fn cumulants(&self, theta: &[f64], moments: &mut [f64], covariance: &mut [f64]) -> f64 {
        let (size, theta) = (self.size, self.unpack(theta, 0.0));
        let precision =
            Mat::from_fn(size, size, |i, j| theta[(i, j)] * if i == j { 2.0 } else { 1.0 });
        let Ok(factor) = precision.llt(Side::Lower) else { return f64::NAN };
        let (cov, linear) = (factor.inverse(), theta.col(size).subrows(0, size));
        let mean = -(&cov * linear);
        let m = |i: usize| if i < size { mean[i] } else { 1.0 };
        let c = |i: usize, j: usize| if i.max(j) < size { cov[(i, j)] } else { 0.0 };
        for (((i, j), moment), row) in
            self.products().zip(moments).zip(covariance.chunks_mut(self.dimension()))
        {
            *moment = c(i, j) + m(i) * m(j);
            for ((k, l), entry) in self.products().zip(row) {
                // Isserlis's theorem.
                let pairing =
                    |k, l| c(i, k) * c(j, l) + m(i) * m(k) * c(j, l) + m(j) * m(l) * c(i, k);
                *entry = pairing(k, l) + pairing(l, k);
            }
        }
        (0..size).map(|i| LN_SQRT_TAU - factor.L()[(i, i)].ln() - 0.5 * mean[i] * linear[i]).sum()
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        let second = self.unpack(moments, 1.0);
        second.llt(Side::Lower).ok()?;
        Some(
            self.products().map(|(i, j)| if i == j { 0.5 / second[(i, i)] } else { 0.0 }).collect(),
        )
    }
}
