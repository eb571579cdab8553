use super::direct::Direct;
use super::{Block, Layout, Learning, Method, Status, Summarizer};
use crate::distribution::{self, Dirichlet, Distribution, Range};
use crate::numeric::elementary::{ln_gap, log_sum_exp};
use crate::posterior::{Draws, Posterior};
use crate::project::NaturalForm;
use crate::runtime::Stream;

/// Rows are class numbers. The summary is `n` and then each class's count.
pub struct Categorical {
    /// The shapes of a Dirichlet, one for each class. Jeffreys's are all ½.
    pub prior: Vec<f64>,
}

struct Shares(Dirichlet);

impl Categorical {
    fn belief(&self, summary: &[f64]) -> impl Iterator<Item = f64> {
        self.prior.iter().zip(&summary[1..]).map(|(shape, count)| shape + count)
    }

    fn expected(&self, summary: &[f64]) -> Vec<f64> {
        let total: f64 = self.belief(summary).sum();
        self.belief(summary).map(|shape| shape / total).collect()
    }
}

impl Summarizer for Categorical {
    fn layout(&self) -> Layout {
        let classes = self.prior.len();
        Layout::scalar(Range::up_to(classes as f64 - 1.0), 1 + classes, classes)
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let summaries = summaries.chunks_mut(1 + self.prior.len());
        for ((summary, rows), n) in summaries.zip(block.groups()).zip(block.counts()) {
            summary[0] = n;
            rows.for_each(|row| summary[1 + block.x[row] as usize] += block.weight(row));
        }
    }
}

impl Direct for Categorical {
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        for ((p, shape), &count) in params.iter_mut().zip(self.belief(summary)).zip(&summary[1..]) {
            *p = match method {
                Method::Mpd => shape,
                Method::Map => (shape - 1.0).max(0.0),
                Method::Mle => count,
            };
        }
        let total: f64 = params.iter().sum();
        params.iter_mut().for_each(|p| *p /= total);
        Status::Ok
            .unless(total == 0.0, Status::TooFew)
            .unless(total.is_infinite(), Status::OutOfRange)
    }

    fn distribution(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::Categorical::new(params.to_vec())))
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        Some(Box::new(Shares(Dirichlet::new(self.belief(summary).collect()))))
    }

    fn predictive(&self, summary: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        self.distribution(&self.expected(summary), size)
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        Some(self.expected(summary).iter().zip(params).map(|(&h, &f)| h * ln_gap(f, h)).sum())
    }

    fn project(&self, draws: &Draws, params: &mut [f64]) -> Status {
        params.copy_from_slice(&draws.mean());
        Status::Ok
    }

    fn learning(&self) -> Option<Learning<'_>> {
        Some(Learning::Categorical)
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
    }
}

impl Posterior for Shares {
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        self.0.draw(rng, out);
    }

    fn intervals(&self, tail: f64, out: &mut [f64]) {
        self.0.intervals(tail, out);
    }
}

/// The statistics indicate each class but the last, and θ is ln(last p/p).
impl NaturalForm for Categorical {
    fn dimension(&self) -> usize {
        self.prior.len() - 1
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        let log_partition = log_sum_exp(theta.iter().map(|theta| -theta).chain([0.0]));
        mean.iter_mut().zip(theta).for_each(|(p, theta)| *p = (-theta - log_partition).exp());
        for (at, entry) in covariance.iter_mut().enumerate() {
            let (i, j) = (at / theta.len(), at % theta.len());
            *entry = mean[i] * (f64::from(i == j) - mean[j]);
        }
        log_partition
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        let inside = moments.iter().all(|&p| p > 0.0) && moments.iter().sum::<f64>() < 1.0;
        inside.then(|| vec![0.0; moments.len()])
    }
}
