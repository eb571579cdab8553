//! The posterior of a linear model: a mixture of normal-inverse-chi-squared distributions.

use faer::{Mat, RowRef};
use rand::RngExt;
use rand_distr::{ChiSquared, StandardNormal};

use crate::distribution::{
    Categorical, Distribution, Mixture, Normal, Query, StudentT, Univariate,
};
use crate::inference::Posterior;
use crate::linear::dot;
use crate::runtime::Stream;

/// A mixture in which the coefficients are `origin + basis·u`, and given σ the entries of u are
/// independent and normal. Its draws are the coefficients, followed by σ.
#[derive(Clone, Debug)]
pub struct ConjugateMixture {
    pub origin: Vec<f64>,
    pub basis: Mat<f64>,
    /// For each node: its weight, the mean of σ², the means of u, and the variances of u over σ².
    pub nodes: Vec<f64>,
    /// Those of the inverse chi-squared distribution of σ² at a node, or infinite.
    pub freedom: f64,
}

impl ConjugateMixture {
    /// Each node's weight, mean of σ², means and variances.
    fn nodes(&self) -> impl Iterator<Item = (f64, f64, &[f64], &[f64])> + Clone {
        let size = self.origin.len();
        let nodes = self.nodes.chunks(2 + 2 * size);
        nodes.map(move |node| (node[0], node[1], &node[2..2 + size], &node[2 + size..]))
    }

    /// Each node's weight, and the mean and variance of `along`·u, with or without the noise.
    fn parts(&self, along: RowRef<f64>, noisy: bool) -> Vec<(f64, f64, f64)> {
        let along: Vec<f64> = along.iter().copied().collect();
        let squares: Vec<f64> = along.iter().map(|x| x * x).collect();
        let part = |(weight, noise, means, variances)| {
            (weight, dot(&along, means), noise * (f64::from(noisy) + dot(&squares, variances)))
        };
        self.nodes().map(part).collect()
    }

    /// The mean and variance of `along`·u, with or without the noise.
    pub fn moments(&self, along: RowRef<f64>, noisy: bool) -> (f64, f64) {
        let parts = self.parts(along, noisy);
        let mean: f64 = parts.iter().map(|(weight, mean, _)| weight * mean).sum();
        let squares =
            parts.iter().map(|(weight, own, variance)| weight * (variance + (own - mean).powi(2)));
        (mean, squares.sum())
    }

    /// The predictive variance at a fitted row of this weight, were one case of it left out: its
    /// leverage h would then be h/(1 − h).
    pub fn left_out_variance(&self, along: RowRef<f64>, weight: f64) -> f64 {
        let squares: Vec<f64> = along.iter().map(|x| x * x).collect();
        let part = |(share, noise, _, variances): (f64, f64, &[f64], &[f64])| {
            let leverage = dot(&squares, variances);
            share * noise * (1.0 + leverage / (1.0 - weight.min(1.0) * leverage).max(f64::EPSILON))
        };
        self.nodes().map(part).sum()
    }

    /// The distribution of `level` + `along`·u, with or without the noise.
    pub fn marginal(&self, level: f64, along: RowRef<f64>, noisy: bool) -> Box<dyn Distribution> {
        let (parts, df) = (self.parts(along, noisy).into_iter(), self.freedom);
        let parts = parts.map(|(weight, mean, variance)| (weight, level + mean, variance));
        let student =
            |mean, variance: f64| StudentT::new(mean, (variance * (df - 2.0) / df).sqrt(), df);
        if df.is_finite() {
            Box::new(Mixture::new(parts.map(|(weight, mean, v)| (weight, student(mean, v)))))
        } else {
            Box::new(Mixture::new(
                parts.map(|(weight, mean, v)| (weight, Normal::new(mean, v.sqrt()))),
            ))
        }
    }
}

impl Posterior for ConjugateMixture {
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        let (size, nodes) = (self.origin.len(), self.nodes().collect::<Vec<_>>());
        // With so many degrees of freedom, σ² is fixed to nine digits.
        let (mut picks, df) = (vec![0.0; out.len() / (size + 1)], self.freedom.min(1e18));
        let squares = ChiSquared::new(df).ok();
        Categorical::new(nodes.iter().map(|node| node.0).collect()).sample(rng, &mut picks);
        for (row, pick) in out.chunks_mut(size + 1).zip(picks) {
            let (_, noise, means, variances) = nodes[pick as usize];
            let sd =
                (noise * squares.map_or(1.0, |squares| (df - 2.0) / rng.sample(squares))).sqrt();
            row[..size].copy_from_slice(&self.origin);
            row[size] = sd;
            for (j, (mean, variance)) in means.iter().zip(variances).enumerate() {
                let along = mean + sd * variance.sqrt() * rng.sample::<f64, _>(StandardNormal);
                let axis = self.basis.col_as_slice(j);
                row.iter_mut().zip(axis).for_each(|(x, step)| *x += along * step);
            }
        }
    }

    /// Those of the coefficients alone.
    fn intervals(&self, tail: f64, out: &mut [f64]) {
        let rows = self.origin.iter().zip(self.basis.row_iter());
        for (ends, (&level, along)) in out.chunks_mut(2).zip(rows) {
            self.marginal(level, along, false).score(Query::Quantile, &[tail, 1.0 - tail], ends);
        }
    }
}
