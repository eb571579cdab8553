//! One file per family: how rows become a summary, and a summary an estimate.

mod bare;
mod beta;
mod binomial;
mod block;
mod catalog;
mod categorical;
mod direct;
mod dirichlet;
mod exponential;
mod gamma;
mod geometric;
mod gumbel;
pub mod integrated;
mod laplace;
mod learning;
mod location_scale;
mod logistic;
mod multivariate_normal;
mod negative_binomial;
mod normal;
mod poisson;
pub mod sampled;
mod shares;
mod student_t;
pub mod user;
mod von_mises;
mod wrappers;

pub use bare::Bare;
pub use beta::Beta;
pub use binomial::Binomial;
pub use block::Block;
pub use catalog::Spec;
pub use categorical::Categorical;
pub use direct::ShapeRate;
pub use dirichlet::{Dirichlet, ShapePrior};
pub use exponential::Exponential;
pub use gamma::Gamma;
pub use geometric::Geometric;
pub use gumbel::Gumbel;
pub use laplace::Laplace;
pub use learning::{Learner, Learning};
pub use logistic::Logistic;
pub use multivariate_normal::{FreeMean, MultivariateNormal, NormalInverseWishart};
pub use negative_binomial::NegativeBinomial;
pub use normal::{Normal, NormalGamma};
pub use poisson::Poisson;
pub use student_t::StudentT;
pub use von_mises::VonMises;
pub use wrappers::{Fixed, Known, Log};

use crate::distribution::{Distribution, Range};
use crate::inference::{Draws, Posterior};
use crate::project::NaturalForm;
pub use crate::runtime::Status;
use crate::runtime::{Job, Result};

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
    /// If the rows must be kept, the numbers that each adds. A summary's second is then their count.
    pub per_row: usize,
    pub params: usize,
    /// The numbers that follow the parameters in an estimate's row, and tell how it was found.
    pub notes: usize,
    /// An estimate takes about as long as summarising so many values.
    pub group_cost: usize,
}

impl Layout {
    fn scalar(support: Range, summary: usize, params: usize) -> Self {
        Self {
            support,
            components: 1,
            size: None,
            summary,
            per_row: 0,
            params,
            notes: 0,
            group_cost: summary,
        }
    }

    pub fn row(&self) -> usize {
        self.params + self.notes
    }

    /// The summaries that stand one after another in a table, which may have room to spare.
    pub fn records<'a>(&self, mut table: &'a [f64]) -> impl Iterator<Item = &'a [f64]> + use<'a> {
        let Self { summary, per_row, .. } = *self;
        std::iter::from_fn(move || {
            let rows = if per_row == 0 { 0 } else { *table.get(1)? as usize };
            table.split_off(..per_row.checked_mul(rows)?.checked_add(summary)?)
        })
    }
}

/// Turns rows into summaries, which are rows of floats, so that a batch of them is one table.
pub trait Summarizer: Send + Sync {
    fn layout(&self) -> Layout;

    /// Which rows are possible, where the layout's range does not tell. They are not yet clean.
    fn screen(&self, _x: &[f64]) -> Option<Vec<bool>> {
        None
    }

    /// Writes one summary for each group of the block.
    fn summarize(&self, block: &Block, summaries: &mut [f64]);

    /// Makes `summary` that of its own rows and those of `other`. By default, both are totals.
    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        summary.iter_mut().zip(other).for_each(|(total, other)| *total += other);
    }

    /// Where summaries list their rows, may shorten this one's list by pooling equal rows.
    fn pool(&self, _summary: &mut [f64]) {}

    fn implicit(&self) -> Option<&dyn Implicit> {
        None
    }

    /// Multiplies the weight of each of the summary's rows. By default, it holds totals.
    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        summary.iter_mut().for_each(|total| *total *= factor);
    }

    /// The size of a new row where the caller gives none, or NaN.
    fn default_size(&self, _summary: &[f64]) -> f64 {
        1.0
    }

    /// Takes the error of a user's function, if one failed where only NaN could be returned.
    fn raised(&self) -> Result<()> {
        Ok(())
    }
}

/// A family of distributions together with its prior. There are three ways to be one: to be
/// `Direct`, or a model that is `Integrated`, or a sampler that is `Sampled`.
pub trait Family: Summarizer {
    /// Writes a row and a status for each summary. The row is only read if the status is `Ok`.
    fn estimate_all(
        &self,
        job: &Job,
        summaries: &[f64],
        method: Method,
        rows: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()>;

    /// The member with these parameters, at this exposure or number of trials.
    fn distribution(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>>;

    /// There is none if it is improper.
    fn posterior(&self, job: &Job, summary: &[f64]) -> Result<Option<Box<dyn Posterior>>>;

    fn predictive(
        &self,
        job: &Job,
        summary: &[f64],
        size: f64,
    ) -> Result<Option<Box<dyn Distribution>>>;

    /// The divergence from the predictive to the member with these parameters.
    fn discrepancy(&self, job: &Job, summary: &[f64], params: &[f64]) -> Result<Option<f64>>;

    /// Writes the member that is closest to the predictive of these draws.
    fn project(&self, job: &Job, draws: &Draws, params: &mut [f64]) -> Result<Status>;

    /// The predictive of these draws.
    fn mixture(&self, draws: &Draws, size: f64) -> Option<Box<dyn Distribution>> {
        sampled::blend(draws, self.layout().components, |params| self.distribution(params, size))
    }

    /// The weight of the rows that count towards the fewest that an estimate needs.
    fn uncensored(&self, summary: &[f64]) -> f64 {
        summary[0]
    }

    /// The largest recorded value, if some row is censored above.
    fn horizon(&self, _summary: &[f64]) -> Option<f64> {
        None
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        None
    }

    fn learning(&self) -> Option<Learning<'_>> {
        None
    }
}

/// A family with too many parameters to keep for each group. An estimate's row holds one number
/// from which, with the summary, they follow.
pub trait Implicit {
    fn write_params(&self, summary: &[f64], row: &[f64], params: &mut [f64]);

    fn member(&self, summary: &[f64], row: &[f64]) -> Box<dyn Distribution>;

    fn discrepancy(&self, summary: &[f64], row: &[f64]) -> f64;

    /// Whether a summary from a file can be read.
    fn is_sound(&self, summary: &[f64]) -> bool;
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
