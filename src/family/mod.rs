//! One file per family: how rows become a summary, and a summary an estimate.

mod binomial;
mod block;
mod categorical;
mod exponential;
mod gamma;
mod geometric;
mod multivariate_normal;
mod normal;
mod poisson;
mod status;

pub use binomial::Binomial;
pub use block::Block;
pub use categorical::Categorical;
pub use exponential::Exponential;
pub use gamma::Gamma;
pub use geometric::Geometric;
pub use multivariate_normal::{MultivariateNormal, NormalInverseWishart};
pub use normal::{Normal, NormalGamma};
pub use poisson::Poisson;
pub use status::Status;

use crate::distribution::{Distribution, Range};
use crate::numeric::vector::widened;
use crate::posterior::Posterior;
use crate::project::{NaturalForm, divergence};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Mpd,
    Mle,
    Map,
}

/// What the number that comes with each count stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Exposure,
    Trials,
}

/// The shape of a family's rows and results.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub support: Range,
    /// The numbers in one row of data.
    pub components: usize,
    pub size: Option<Size>,
    /// The numbers in one summary. The first is always the total weight.
    pub summary: usize,
    pub params: usize,
}

impl Layout {
    fn scalar(support: Range, summary: usize, params: usize) -> Self {
        Self { support, components: 1, size: None, summary, params }
    }
}

/// A family of distributions together with its prior.
///
/// Summaries and parameters are rows of floats, so that a batch of them is one table.
pub trait Family: Send + Sync {
    fn layout(&self) -> Layout;

    /// Writes one summary for each group of the block.
    fn summarize(&self, block: &Block, summaries: &mut [f64]);

    /// Makes `summary` that of its own rows and those of `other`. By default, both are totals.
    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        summary.iter_mut().zip(other).for_each(|(total, other)| *total += other);
    }

    /// Writes the estimate, which is only read if the status is `Ok`.
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status;

    /// The member with these parameters, at this exposure or number of trials.
    fn distribution(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>>;

    /// There is none if it is improper.
    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>>;

    fn predictive(&self, summary: &[f64], size: f64) -> Option<Box<dyn Distribution>>;

    /// The divergence from the predictive to the member with these parameters.
    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64>;

    /// The size of a new row where the caller gives none, or NaN.
    fn default_size(&self, _summary: &[f64]) -> f64 {
        1.0
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        None
    }

    /// Estimates a table of summaries. A family whose
    /// `estimate` is inlined and has no branches gets a vector loop.
    fn estimate_all(
        &self,
        summaries: &[f64],
        method: Method,
        params: &mut [f64],
        statuses: &mut [Status],
    ) {
        // A constant method takes its branches out of the loop.
        match method {
            Method::Mpd => widened!(estimate_rows(self, summaries, Method::Mpd, params, statuses)),
            _ => estimate_rows(self, summaries, method, params, statuses),
        }
    }
}

#[inline(always)]
fn estimate_rows(
    family: &(impl Family + ?Sized),
    summaries: &[f64],
    method: Method,
    params: &mut [f64],
    statuses: &mut [Status],
) {
    let layout = family.layout();
    let rows = summaries.chunks_exact(layout.summary).zip(params.chunks_exact_mut(layout.params));
    for ((summary, params), out) in rows.zip(statuses) {
        let status = family.estimate(summary, method, params);
        let finite = params.iter().fold(true, |all, value| all & (value.abs() <= f64::MAX));
        *out = status.unless(!finite, Status::OutOfRange);
    }
}

/// A gamma prior or posterior on a rate.
#[derive(Clone, Copy, Debug)]
pub struct ShapeRate {
    pub shape: f64,
    pub rate: f64,
}

impl ShapeRate {
    #[inline(always)]
    fn update(self, events: f64, exposure: f64) -> Self {
        Self { shape: self.shape + events, rate: self.rate + exposure }
    }

    fn proper(self) -> Option<Self> {
        (self.shape > 0.0 && self.rate > 0.0).then_some(self)
    }
}

/// The mode of a Beta(a, b), which is at the edge if one shape is at most 1, and NaN if both are.
#[inline(always)]
fn beta_mode(a: f64, b: f64) -> f64 {
    let (a, b) = ((a - 1.0).max(0.0), (b - 1.0).max(0.0));
    a / (a + b)
}

/// The discrepancy of a family of counts, for a new row of this size.
fn count_discrepancy(
    family: &impl Family,
    summary: &[f64],
    params: &[f64],
    size: f64,
) -> Option<f64> {
    let (predictive, estimate) =
        (family.predictive(summary, size)?, family.distribution(params, size)?);
    Some(divergence(predictive.univariate()?, estimate.univariate()?, 0.0, f64::INFINITY))
}

/// A row of known length, for destructuring.
#[inline(always)]
fn fixed<const N: usize>(row: &[f64]) -> [f64; N] {
    std::array::from_fn(|i| row[i])
}

/// Writes columns as the rows of a table.
fn interleave<const N: usize>(columns: [&[f64]; N], table: &mut [f64]) {
    for (i, row) in table.as_chunks_mut::<N>().0.iter_mut().enumerate() {
        *row = columns.map(|column| column[i]);
    }
}
