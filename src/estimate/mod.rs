//! The engines that take a group's summary to its estimate. They know a family only by its traits,
//! and [`Spec::engine`] picks among them.

mod bare;
mod closed;
mod given_draws;
mod hurdle;
mod quadrature;
mod sampling;
mod spec;
#[cfg(test)]
pub(crate) mod testing;

pub use bare::Bare;
pub use given_draws::GivenDraws;
pub use hurdle::{Hurdle, hurdle_parts};
pub use quadrature::Censoring;
pub use sampling::{NOTES, Sampling};
pub use spec::{Scalar, Spec};

use crate::distribution::{Distribution, Moments, no_moments, no_sum};
use crate::family::{Family, Group, Implicit, Joint, Layout, Method, Summarizer};
use crate::inference::Posterior;
use crate::runtime::{Job, Result, Status};

/// An answer about one group, which is `None` if its posterior is improper.
pub type Answer<T> = Result<Option<T>>;

/// Some groups: their summaries one after another, and a prior for each or for none.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub summaries: &'a [f64],
    pub priors: &'a [Joint],
}

impl Batch<'_> {
    /// Writes each group's row and status.
    fn estimate_each(
        self,
        layout: Layout,
        rows: &mut [f64],
        statuses: &mut [Status],
        mut estimate: impl FnMut(Group, &mut [f64]) -> Result<Status>,
    ) -> Result<()> {
        let (mut priors, rows) = (self.priors.iter(), rows.chunks_mut(layout.row()));
        for ((summary, row), status) in layout.records(self.summaries).zip(rows).zip(statuses) {
            *status = estimate(Group { summary, prior: priors.next() }, row)?;
        }
        Ok(())
    }
}

/// A family with its prior, and a way to its answers.
pub trait Engine: Send + Sync {
    fn family(&self) -> &dyn Family;

    fn layout(&self) -> Layout;

    /// Writes a row and a status for each group. The row is only read if the status is `Ok`.
    fn estimate_all(
        &self,
        job: &Job,
        batch: Batch,
        method: Method,
        rows: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()>;

    fn posterior(&self, job: &Job, group: Group) -> Answer<Box<dyn Posterior>>;

    fn predictive(&self, job: &Job, group: Group, size: f64) -> Answer<Box<dyn Distribution>>;

    /// The same, with tails that need only be right to a few percent.
    fn rough_predictive(
        &self,
        job: &Job,
        group: Group,
        size: f64,
    ) -> Answer<Box<dyn Distribution>> {
        self.predictive(job, group, size)
    }

    /// The total of `k` future values of this size, which share one draw of the parameters.
    fn sum(&self, _: &Job, _: Group, _size: f64, _k: u32) -> Answer<Box<dyn Distribution>> {
        Err(no_sum())
    }

    /// The moments of each component of that total, which for a `k` of 1 is the predictive.
    fn sum_moments(&self, job: &Job, group: Group, size: f64, k: u32) -> Answer<Vec<Moments>> {
        let own = if k == 1 {
            self.predictive(job, group, size)?
        } else {
            self.sum(job, group, size, k)?
        };
        own.map(|own| own.each_moments().ok_or_else(no_moments)).transpose()
    }

    /// For learning, what [`crate::family::Learner::standard_moments`] gives, as two parameters.
    /// Only a scalar family has it, and not for a group of ties.
    fn moments(&self, _summary: &[f64], _prior: &Joint) -> Option<(f64, [f64; 6])> {
        None
    }

    /// The divergence from the predictive to the member with these parameters.
    fn discrepancy(&self, job: &Job, group: Group, params: &[f64]) -> Answer<f64>;

    /// It is an error to give rows to an engine whose summaries are not the family's.
    fn summarizer(&self) -> Result<&dyn Summarizer> {
        Ok(self.family().summarizer())
    }

    /// The size of a new row where the caller gives none, or NaN if there is no telling.
    fn default_size(&self, summary: &[f64]) -> f64 {
        self.family().summarizer().default_size(summary)
    }

    /// Where rows may be censored: the weight of those that count towards the fewest that an
    /// estimate needs, and the largest recorded value if some row is censored above.
    fn censoring(&self, summary: &[f64]) -> (f64, Option<f64>) {
        (summary[0], None)
    }

    /// There is one if the rows hold too little to be read without their summaries.
    fn implicit(&self) -> Option<&dyn Implicit> {
        None
    }

    /// Whether the posterior is trimmed before it is projected.
    fn is_trimmed(&self) -> bool {
        false
    }
}

impl dyn Engine + '_ {
    /// A group's estimate, from its summary and the parameters as they are kept.
    #[inline(always)]
    pub fn member(&self, summary: &[f64], row: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        match self.implicit() {
            Some(implicit) => Some(implicit.member(summary, row)),
            None => self.family().member(row, size),
        }
    }
}
