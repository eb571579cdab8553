mod sparse;

use std::sync::Arc;

use self::sparse::Sparse;
use super::direct::Direct;
use super::{Block, Family, Layout, Learning, Method, Status, Summarizer};
use crate::distribution::{self, Dirichlet, Distribution, Range};
use crate::inference::{Draws, Posterior};
use crate::numeric::elementary::{ln_gap, log_sum_exp};
use crate::project::NaturalForm;
use crate::runtime::Stream;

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
    /// The family in the form that suits its number of classes.
    pub fn with_prior(prior: Vec<f64>) -> Arc<dyn Family> {
        match prior.len() {
            ..=MOST_DENSE => Arc::new(Self { prior }),
            _ => Arc::new(Sparse::new(Self { prior })),
        }
    }

    /// The layout of that form.
    pub fn layout_of(classes: usize) -> Layout {
        let dense = Layout::scalar(Range::up_to(classes as f64 - 1.0), 1 + classes, classes);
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
        Self::layout_of(self.prior.len())
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let summaries = summaries.chunks_mut(1 + self.prior.len());
        for ((summary, rows), n) in summaries.zip(block.groups()).zip(block.counts()) {
            summary[0] = n;
            rows.for_each(|row| summary[1 + block.x[row] as usize] += block.weight(row));
        }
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

impl Direct for Categorical {
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        for ((p, &shape), &count) in params.iter_mut().zip(&self.prior).zip(&summary[1..]) {
            *p = mass(method, shape, count);
        }
        let total: f64 = params.iter().sum();
        params.iter_mut().for_each(|p| *p /= total);
        status(total)
    }

    fn distribution(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::Categorical::new(params.to_vec())))
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        Some(Box::new(Shares(Dirichlet::new(self.belief(summary).collect()))))
    }

    fn predictive(&self, summary: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        Direct::distribution(self, &self.expected(summary), size)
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
