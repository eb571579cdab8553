use super::sampling::{select_rows, systematic};
use super::{BATCHES, Posterior};
use crate::distribution::{Categorical, Univariate};
use crate::runtime::Stream;

/// A posterior as weighted rows of parameters.
#[derive(Clone)]
pub struct Draws {
    pub size: usize,
    pub values: Vec<f64>,
    /// They sum to one.
    pub weights: Vec<f64>,
}

impl Draws {
    /// The weights need not sum to one.
    pub fn new(size: usize, values: Vec<f64>, mut weights: Vec<f64>) -> Self {
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Self { size, values, weights }
    }

    pub fn rows(&self) -> impl Iterator<Item = (f64, &[f64])> + Clone {
        self.weights.iter().copied().zip(self.values.chunks(self.size))
    }

    pub fn mean(&self) -> Vec<f64> {
        let mut mean = vec![0.0; self.size];
        for (weight, row) in self.rows().filter(|&(weight, _)| weight > 0.0) {
            mean.iter_mut().zip(row).for_each(|(mean, value)| *mean += weight * value);
        }
        mean
    }

    /// The batches that have any weight, each with its share.
    pub fn batches(&self) -> impl Iterator<Item = (f64, Self)> {
        let length = self.weights.len().div_ceil(BATCHES);
        let batches = self.weights.chunks(length).zip(self.values.chunks(length * self.size));
        let batches = batches.map(|(weights, values)| {
            (weights.iter().sum(), Self::new(self.size, values.to_vec(), weights.to_vec()))
        });
        batches.filter(|(share, _)| *share > 0.0)
    }

    /// The smallest effective sample size of a parameter's mean, and the largest R-hat, from how
    /// the batches differ.
    pub fn mixing(&self) -> (f64, f64) {
        let (mean, mut between, mut variance) =
            (self.mean(), vec![0.0; self.size], vec![0.0; self.size]);
        // Relative distances, whose squares stay in range.
        let distance =
            |row: &[f64], i: usize| (row[i] - mean[i]) / (mean[i].abs() + self.values[i].abs());
        let add = |sums: &mut [f64], weight: f64, row: &[f64]| {
            (0..self.size).for_each(|i| sums[i] += weight * distance(row, i).powi(2))
        };
        self.batches().for_each(|(share, batch)| add(&mut between, share, &batch.mean()));
        self.rows()
            .filter(|&(weight, _)| weight > 0.0)
            .for_each(|(weight, row)| add(&mut variance, weight, row));
        let worst = between
            .iter()
            .zip(variance)
            .map(|(between, variance)| between / variance)
            .fold(0.0, f64::max);
        ((BATCHES - 1) as f64 / worst, (1.0 - worst).recip().sqrt())
    }

    /// At most `count` equally weighted draws, evenly spaced in weight.
    pub fn thinned(&self, count: usize) -> Self {
        if self.weights.len() <= count {
            return self.clone();
        }
        let picks = systematic(&self.weights, count, 0.5);
        Self::new(self.size, select_rows(&self.values, self.size, &picks), vec![1.0; count])
    }
}

impl Posterior for Draws {
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        let mut picks = vec![0.0; out.len() / self.size];
        Categorical::new(self.weights.clone()).sample(rng, &mut picks);
        for (out, pick) in out.chunks_mut(self.size).zip(picks) {
            out.copy_from_slice(&self.values[pick as usize * self.size..][..self.size]);
        }
    }

    fn intervals(&self, tail: f64, out: &mut [f64]) {
        for (index, ends) in out.chunks_mut(2).enumerate() {
            let mut column: Vec<(f64, f64)> =
                self.rows().map(|(weight, row)| (row[index], weight)).collect();
            column.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let ranks = Categorical::new(column.iter().map(|&(_, weight)| weight).collect());
            ends.copy_from_slice(&[tail, 1.0 - tail].map(|p| column[ranks.quantile(p) as usize].0));
        }
    }
}
