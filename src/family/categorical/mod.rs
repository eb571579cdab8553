//! The Categorical, under a Dirichlet prior. Its predictive is a member, and so is the estimate.

mod sparse;

pub use sparse::Sparse;

use super::*;
use crate::distribution::{self, Dirichlet, Distribution, Range};
use crate::inference::{Draws, Posterior};
use crate::numeric::elementary::{ln_gap, log_sum_exp};
use crate::project::{NaturalForm, SamplingError};
use crate::runtime::{Job, Result, Status, Stream};

/// Up to so many classes, a count for each is quicker than a list, and not much larger. Files
/// depend on this number.
const MOST_DENSE: usize = 16;

/// Rows are class numbers. The summary is `n` and then each class's count.
pub struct Categorical {
    /// The shapes of a Dirichlet, one for each class. Jeffreys's are all ½.
    pub prior: Vec<f64>,
}

struct Shares(Dirichlet);

impl Categorical {
    /// Whether it has so many classes that it is to be [`Sparse`].
    pub fn is_sparse(&self) -> bool {
        self.prior.len() > MOST_DENSE
    }

    /// The layout of the form that suits so many classes.
    pub fn layout_of(classes: usize) -> Layout {
        let dense = Layout::new(Range::up_to(classes as f64 - 1.0), 1 + classes, classes);
        match classes {
            ..=MOST_DENSE => dense,
            _ => Layout { summary: 2, per_row: 2, group_cost: MOST_DENSE, ..dense },
        }
    }

    /// The classes that a summary of either form has seen, with their counts.
    pub fn counts(layout: Layout, summary: &[f64]) -> impl Iterator<Item = (usize, f64)> {
        let dense = (layout.per_row == 0).then(|| summary[1..].iter().copied().enumerate());
        let sparse = (layout.per_row > 0).then(|| sparse::seen(summary));
        let counts = dense.into_iter().flatten().chain(sparse.into_iter().flatten());
        counts.filter(|&(_, count)| count > 0.0)
    }

    /// Appends the summary with these counts, of distinct classes in any order, to a table.
    pub fn push_summary(
        layout: Layout,
        n: f64,
        counts: impl Iterator<Item = (usize, f64)>,
        table: &mut Vec<f64>,
    ) {
        let start = table.len();
        table.resize(start + layout.summary, 0.0);
        table[start] = n;
        if layout.per_row == 0 {
            return counts.for_each(|(class, count)| table[start + 1 + class] = count);
        }
        table.extend(counts.flat_map(|(class, count)| [class as f64, count]));
        let entries = table[start + 2..].as_chunks_mut::<2>().0;
        entries.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]));
        table[start + 1] = entries.len() as f64;
    }

    fn shapes(&self, summary: &[f64]) -> impl Iterator<Item = f64> {
        self.prior.iter().zip(&summary[1..]).map(|(shape, count)| shape + count)
    }

    fn expected(&self, summary: &[f64]) -> Vec<f64> {
        let total: f64 = self.shapes(summary).sum();
        self.shapes(summary).map(|shape| shape / total).collect()
    }

    #[inline(always)]
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        for ((p, &shape), &count) in params.iter_mut().zip(&self.prior).zip(&summary[1..]) {
            *p = mass(method, shape, count);
        }
        let total: f64 = params.iter().sum();
        params.iter_mut().for_each(|p| *p /= total);
        status(total)
    }
}

impl Summarizer for Categorical {
    fn layout(&self) -> Layout {
        Self::layout_of(self.prior.len())
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let summaries = summaries.chunks_mut(1 + self.prior.len());
        for ((summary, rows), n) in summaries.zip(block.groups()).zip(block.counts()) {
            summary[0] = n;
            rows.for_each(|row| summary[1 + block.x[row] as usize] += block.weight(row));
        }
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        summary.iter_mut().zip(other).for_each(|(total, other)| *total += other);
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        summary.iter_mut().for_each(|total| *total *= factor);
    }
}

/// A class's share of an estimate, up to a factor.
#[inline(always)]
fn mass(method: Method, shape: f64, count: f64) -> f64 {
    match method {
        Method::Mpd => shape + count,
        Method::Map => (shape + count - 1.0).max(0.0),
        Method::Mle => count,
    }
}

/// That of an estimate whose masses have this total.
#[inline(always)]
fn status(total: f64) -> Status {
    Status::Ok.unless(total == 0.0, Status::TooFew).unless(total.is_infinite(), Status::OutOfRange)
}

impl Family for Categorical {
    fn summarizer(&self) -> &dyn Summarizer {
        self
    }

    fn member(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::Categorical::new(params.to_vec())))
    }

    fn project(&self, _: &Job, draws: &Draws, params: &mut [f64]) -> Result<SamplingError> {
        params.copy_from_slice(&draws.mean());
        // Shares are bounded, so they have no tail.
        Ok(SamplingError { error: f64::NAN, tail: 0.0 })
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
    }

    fn learning(&self) -> Option<Learning<'_>> {
        Some(Learning::Categorical)
    }
}

impl ClosedForm for Categorical {
    fn estimate_all(&self, table: &[f64], method: Method, rows: &mut [f64], out: &mut [Status]) {
        let layout = self.layout();
        let rows = table.chunks_exact(layout.summary).zip(rows.chunks_exact_mut(layout.params));
        for ((summary, params), status) in rows.zip(out) {
            *status = self.estimate(summary, method, params).unless_infinite(params);
        }
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        Some(Box::new(Shares(Dirichlet::new(self.shapes(summary).collect()))))
    }

    fn predictive(&self, summary: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        self.member(&self.expected(summary), size)
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        Some(self.expected(summary).iter().zip(params).map(|(&h, &f)| h * ln_gap(f, h)).sum())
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
