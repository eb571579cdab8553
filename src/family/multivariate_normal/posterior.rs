use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, Par};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::NormalInverseWishart;
use crate::distribution::{Elliptical, LogGamma, StudentT, Univariate, draw_gamma};
use crate::inference::Posterior;
use crate::numeric::matrix::{view, view_mut};
use crate::numeric::order::quantile;
use crate::runtime::{Stream, checkpoint, stream};

/// The off-diagonal covariances have no named marginal, and take their intervals from draws.
const INTERVAL_DRAWS: usize = 20_000;

/// A posterior with the Cholesky factor of its scale.
pub struct Factored {
    pub updated: NormalInverseWishart,
    pub factor: Mat<f64>,
}

impl Posterior for Factored {
    /// By Bartlett's decomposition: with A·Aᵀ standard Wishart, the covariance is RᵀR for R =
    /// A⁻¹Lᵀ.
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        let (updated, size) = (&self.updated, self.updated.mean.len());
        for params in out.chunks_mut(size * (size + 1)) {
            let bartlett = Mat::from_fn(size, size, |i, j| match i.cmp(&j) {
                std::cmp::Ordering::Less => 0.0,
                std::cmp::Ordering::Equal => {
                    (2.0 * draw_gamma(0.5 * (updated.df - i as f64), rng)).sqrt()
                }
                std::cmp::Ordering::Greater => rng.sample(StandardNormal),
            });
            let mut root = self.factor.transpose().to_owned();
            for run in Elliptical::runs(size, size) {
                let columns = root.subcols_mut(run.start, run.len());
                solve_lower_triangular_in_place(bartlett.as_ref(), columns, Par::Seq);
            }
            let (mean, cov) = params.split_at_mut(size);
            for run in Elliptical::runs(size, size) {
                let (from, count) = (run.start, run.len());
                let (out, columns) = (view_mut(cov, size), root.subcols(from, count));
                let out = out.subcols_mut(from, count);
                matmul(out, Accum::Replace, root.transpose(), columns, 1.0, Par::Seq);
            }
            mean.copy_from_slice(&updated.mean);
            for direction in root.row_iter() {
                let length = rng.sample::<f64, _>(StandardNormal) / updated.count.sqrt();
                mean.iter_mut().zip(direction.iter()).for_each(|(mean, r)| *mean += length * r);
            }
        }
    }

    fn intervals(&self, tail: f64, out: &mut [f64]) {
        let (updated, size) = (&self.updated, self.updated.mean.len());
        let (df, scale) = (updated.marginal_df(), view(&updated.scale, size));
        let (means, covs) = out.as_chunks_mut::<2>().0.split_at_mut(size);
        let log_precision = LogGamma::new(0.5 * df, 0.0);
        let variance_ends = [1.0 - tail, tail].map(|p| (-log_precision.quantile(p)).exp() / df);
        // Any 2 × 2 block is inverse Wishart, and cov_ij is variance_i times a regression slope
        // that is normal given the residual variance. So one set of draws serves every pair.
        let mut rng = stream(0, 0);
        let mut chi_squared = |df: f64| 2.0 * draw_gamma(0.5 * df, &mut rng);
        let draws: Vec<[f64; 2]> =
            (0..INTERVAL_DRAWS).map(|_| [chi_squared(df), chi_squared(df + 1.0)]).collect();
        let draws: Vec<[f64; 2]> = draws
            .iter()
            .map(|[own, rest]| {
                [1.0 / own, rng.sample::<f64, _>(StandardNormal) / (own * rest.sqrt())]
            })
            .collect();
        for i in 0..size {
            StudentT::new(updated.mean[i], (scale[(i, i)] / (updated.count * df)).sqrt(), df)
                .intervals(tail, &mut means[i]);
            covs[i * size + i] = variance_ends.map(|end| end * scale[(i, i)]);
            for j in 0..i {
                checkpoint();
                let unit = scale[(i, i)].sqrt() * scale[(j, j)].sqrt();
                let residual = unit * (1.0 - (scale[(i, j)] / unit).powi(2)).sqrt();
                let mut values: Vec<f64> =
                    draws.iter().map(|[a, b]| a * scale[(i, j)] + b * residual).collect();
                covs[i * size + j] = [tail, 1.0 - tail].map(|p| quantile(&mut values, p));
                covs[j * size + i] = covs[i * size + j];
            }
        }
    }
}
