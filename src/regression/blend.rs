//! The posterior of a linear model.

use faer::{Mat, RowRef};
use rand::RngExt;
use rand_distr::{ChiSquared, StandardNormal};

use crate::distribution::{
    Categorical, Distribution, Mixture, Normal, Query, StudentT, Univariate,
};
use crate::inference::Posterior;
use crate::runtime::Stream;

/// A mixture in which the coefficients are `origin + basis·u`, and given σ the entries of u are
/// independent and normal. Its draws are the coefficients, followed by σ.
#[derive(Clone, Debug)]
pub struct Blend {
    pub origin: Vec<f64>,
    pub basis: Mat<f64>,
    /// For each node: its weight, the mean of σ², the means of u, and the variances of u over σ².
    pub nodes: Vec<f64>,
    /// Those of the inverse chi-squared distribution of σ² at a node, or infinite.
    pub freedom: f64,
}

impl Blend {
    /// Each node's weight, mean of σ², means and variances.
    fn nodes(&self) -> impl Iterator<Item = (f64, f64, &[f64], &[f64])> + Clone {
        let size = self.origin.len();
        self.nodes
            .chunks(2 + 2 * size)
            .map(move |node| (node[0], node[1], &node[2..2 + size], &node[2 + size..]))
    }

    /// Each node's weight, and the mean and variance of `along`·u, with or without the noise.
    fn parts(&self, along: RowRef<f64>, noisy: bool) -> Vec<(f64, f64, f64)> {
        let along: Vec<f64> = along.iter().copied().collect();
        let squares: Vec<f64> = along.iter().map(|x| x * x).collect();
        let dot = crate::linear::kernels::dot;
        let part = |(weight, noise, means, variances)| {
            (weight, dot(&along, means), noise * (f64::from(noisy) + dot(&squares, variances)))
        };
        self.nodes().map(part).collect()
    }

    /// The mean and variance of `along`·u, with or without the noise.
    pub fn moments(&self, along: RowRef<f64>, noisy: bool) -> (f64, f64) {
        let parts = self.parts(along, noisy);
        let mean: f64 = parts.iter().map(|(weight, mean, _)| weight * mean).sum();
        (
            mean,
            parts
                .iter()
                .map(|(weight, own, variance)| weight * (variance + (own - mean).powi(2)))
                .sum(),
        )
    }

    /// The distribution of `level` + `along`·u, with or without the noise.
    pub fn marginal(&self, level: f64, along: RowRef<f64>, noisy: bool) -> Box<dyn Distribution> {
        let (parts, df) = (self.parts(along, noisy).into_iter(), self.freedom);
        if df.is_finite() {
            let student = |mean: f64, variance: f64| {
                StudentT::new(level + mean, (variance * (df - 2.0) / df).sqrt(), df)
            };
            Box::new(Mixture::new(
                parts.map(|(weight, mean, variance)| (weight, student(mean, variance))),
            ))
        } else {
            Box::new(Mixture::new(parts.map(|(weight, mean, variance)| {
                (weight, Normal::new(level + mean, variance.sqrt()))
            })))
        }
    }
}

impl Posterior for Blend {
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        let (size, nodes) = (self.origin.len(), self.nodes().collect::<Vec<_>>());
        let (mut picks, squares) =
            (vec![0.0; out.len() / (size + 1)], ChiSquared::new(self.freedom.min(1e18)).ok());
        Categorical::new(nodes.iter().map(|node| node.0).collect()).sample(rng, &mut picks);
        for (row, pick) in out.chunks_mut(size + 1).zip(picks) {
            let (_, noise, means, variances) = nodes[pick as usize];
            let sd = (noise
                * squares
                    .map_or(1.0, |squares| (self.freedom.min(1e18) - 2.0) / rng.sample(squares)))
            .sqrt();
            row[..size].copy_from_slice(&self.origin);
            row[size] = sd;
            for (j, (mean, variance)) in means.iter().zip(variances).enumerate() {
                let along = mean + sd * variance.sqrt() * rng.sample::<f64, _>(StandardNormal);
                row.iter_mut()
                    .zip(self.basis.col_as_slice(j))
                    .for_each(|(x, step)| *x += along * step);
            }
        }
    }

    /// Those of the coefficients alone.
    fn intervals(&self, tail: f64, out: &mut [f64]) {
        for ((ends, &level), along) in
            out.chunks_mut(2).zip(&self.origin).zip(self.basis.row_iter())
        {
            self.marginal(level, along, false).score(Query::Quantile, &[tail, 1.0 - tail], ends);
        }
    }
}
