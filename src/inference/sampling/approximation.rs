use std::borrow::Cow;

use faer::Mat;
use rand::seq::SliceRandom;

use super::Gaussian;
use crate::distribution::{Normal, Univariate};
use crate::inference::Posterior;
use crate::numeric::order::quantile;
use crate::runtime::{Stream, stream};

/// A posterior as the rounds or a sampler leave it.
#[derive(Clone, Debug)]
pub enum Approximation {
    Gaussian(Gaussian),
    /// Equally weighted rows of so many values.
    Draws(Vec<f64>, usize),
}

impl Approximation {
    pub fn size(&self) -> usize {
        match self {
            Self::Gaussian(gaussian) => gaussian.size(),
            Self::Draws(_, size) => *size,
        }
    }

    pub fn mean(&self) -> Vec<f64> {
        match self {
            Self::Gaussian(gaussian) => gaussian.mean.clone(),
            Self::Draws(rows, size) => {
                let count = (rows.len() / size) as f64;
                let excess =
                    |j: usize| rows[j..].iter().step_by(*size).map(|x| x - rows[j]).sum::<f64>();
                (0..*size).map(|j| rows[j] + excess(j) / count).collect()
            }
        }
    }

    /// Its image under a linear map, which takes any number of rows.
    pub fn map(&self, linear: impl Fn(&[f64]) -> Vec<f64>) -> Self {
        let size = linear(&vec![0.0; self.size()]).len();
        match self {
            Self::Draws(rows, _) => Self::Draws(linear(rows), size),
            Self::Gaussian(Gaussian { mean, factor }) => {
                let columns: Vec<_> =
                    (0..factor.ncols()).map(|j| linear(factor.col_as_slice(j))).collect();
                let entry = |i: usize, j: usize| columns.get(j).map_or(0.0, |column| column[i]);
                Self::Gaussian(Gaussian {
                    mean: linear(mean),
                    factor: Mat::from_fn(size, size, entry),
                })
            }
        }
    }

    /// Any R with the covariance Rᵀ·R.
    fn root(&self) -> Mat<f64> {
        match self {
            Self::Gaussian(gaussian) => gaussian.factor.transpose().to_owned(),
            Self::Draws(rows, size) => {
                let (mean, count) = (self.mean(), rows.len() / size);
                let unit = (count as f64).sqrt().recip();
                Mat::from_fn(count, *size, |i, j| unit * (rows[i * size + j] - mean[j]))
            }
        }
    }

    /// The standard deviations, also where their squares would underflow. The library's norm
    /// guards against that only in a contiguous column.
    pub fn sds(&self) -> Vec<f64> {
        self.root().col_iter().map(|column| column.norm_l2()).collect()
    }

    pub fn covariance(&self) -> Mat<f64> {
        let root = self.root();
        root.transpose() * &root
    }

    /// Its own draws, or so many of the Gaussian.
    pub fn draws(&self, count: usize, seed: u64) -> Cow<'_, [f64]> {
        match self {
            Self::Gaussian(gaussian) => gaussian.sample(&mut stream(seed, 0), count).into(),
            Self::Draws(rows, _) => rows.into(),
        }
    }
}

impl Posterior for Approximation {
    /// No stored draw is used twice until all are used.
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        match self {
            Self::Gaussian(gaussian) => {
                out.copy_from_slice(&gaussian.sample(rng, out.len() / self.size()))
            }
            Self::Draws(rows, size) => {
                let mut deck: Vec<&[f64]> = rows.chunks(*size).collect();
                for hand in out.chunks_mut(rows.len()) {
                    deck.shuffle(rng);
                    hand.chunks_mut(*size)
                        .zip(&deck)
                        .for_each(|(out, row)| out.copy_from_slice(row));
                }
            }
        }
    }

    fn intervals(&self, tail: f64, out: &mut [f64]) {
        let sds = self.sds();
        for (j, ends) in out.chunks_mut(2).enumerate() {
            match self {
                Self::Gaussian(Gaussian { mean, .. }) => {
                    let margin = Normal::new(0.0, 1.0).quantile(tail) * sds[j];
                    ends.copy_from_slice(&[mean[j] + margin, mean[j] - margin]);
                }
                Self::Draws(rows, size) => {
                    let mut column: Vec<f64> = rows[j..].iter().step_by(*size).copied().collect();
                    ends.copy_from_slice(&[tail, 1.0 - tail].map(|p| quantile(&mut column, p)));
                }
            }
        }
    }
}
