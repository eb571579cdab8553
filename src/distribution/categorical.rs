use rand::RngExt;
use rand::distr::Open01;

use super::table::sample_counts;
use super::{Range, Univariate};
use crate::runtime::Stream;

/// The classes 0, 1, …, each with its own probability.
pub struct Categorical {
    masses: Vec<f64>,
    cumulative: Vec<f64>,
}

impl Categorical {
    pub fn new(masses: Vec<f64>) -> Self {
        let running = masses.iter().scan(0.0, |sum, mass| {
            *sum += mass;
            Some(*sum)
        });
        Self { cumulative: running.collect(), masses }
    }

    /// The mass of the classes before this one.
    pub fn below(&self, class: usize) -> f64 {
        class.checked_sub(1).map_or(0.0, |last| self.cumulative[last])
    }

    pub fn masses(&self) -> &[f64] {
        &self.masses
    }
}

impl Univariate for Categorical {
    fn range(&self) -> Range {
        Range::up_to(self.masses.len() as f64 - 1.0)
    }

    fn bulk(&self) -> (f64, f64) {
        (self.quantile(0.5), self.masses.len() as f64)
    }

    fn log_density(&self, class: f64) -> f64 {
        self.masses[class as usize].ln()
    }

    fn tails(&self, class: f64) -> (f64, f64) {
        (self.cumulative[class as usize].min(1.0), self.masses[class as usize + 1..].iter().sum())
    }

    fn quantile(&self, p: f64) -> f64 {
        // The masses may sum to a little under one.
        let p = p.min(self.cumulative[self.masses.len() - 1]);
        self.cumulative.partition_point(|&sum| sum < p) as f64
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        sample_counts(self, rng, out, |rng| self.quantile(rng.sample(Open01)));
    }
}
