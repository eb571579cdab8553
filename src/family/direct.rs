//! Families whose answers follow from a summary at once, so that nothing can fail or take long.

use super::{Family, Learning, Method, Status, Summarizer};
use crate::distribution::Distribution;
use crate::inference::{Draws, Posterior};
use crate::numeric::vector::widened;
use crate::project::{NaturalForm, divergence};
use crate::runtime::{Job, Result};

/// The methods are those of [`Family`], for one group and without a job.
pub trait Direct: Summarizer {
    /// Writes the estimate, which is only read if the status is `Ok`.
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status;

    fn distribution(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>>;

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>>;

    fn predictive(&self, summary: &[f64], size: f64) -> Option<Box<dyn Distribution>>;

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64>;

    fn natural_form(&self) -> Option<&dyn NaturalForm>;

    /// Scalar families learn through their quadrature instead.
    fn learning(&self) -> Option<Learning<'_>> {
        None
    }

    /// Scalar families project draws through their quadrature instead.
    fn project(&self, _draws: &Draws, _params: &mut [f64]) -> Status {
        Status::NoConvergence
    }

    /// A family whose `estimate` is inlined and has no branches gets a vector loop here.
    fn estimate_table(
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
pub(super) fn estimate_rows(
    family: &(impl Direct + ?Sized),
    summaries: &[f64],
    method: Method,
    params: &mut [f64],
    statuses: &mut [Status],
) {
    let layout = family.layout();
    let rows = summaries.chunks_exact(layout.summary).zip(params.chunks_exact_mut(layout.params));
    for ((summary, params), out) in rows.zip(statuses) {
        *out = family.estimate(summary, method, params).unless_infinite(params);
    }
}

impl<D: Direct> Family for D {
    fn estimate_all(
        &self,
        _: &Job,
        summaries: &[f64],
        method: Method,
        params: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()> {
        self.estimate_table(summaries, method, params, statuses);
        Ok(())
    }

    fn distribution(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        Direct::distribution(self, params, size)
    }

    fn posterior(&self, _: &Job, summary: &[f64]) -> Result<Option<Box<dyn Posterior>>> {
        Ok(Direct::posterior(self, summary))
    }

    fn predictive(
        &self,
        _: &Job,
        summary: &[f64],
        size: f64,
    ) -> Result<Option<Box<dyn Distribution>>> {
        Ok(Direct::predictive(self, summary, size))
    }

    fn discrepancy(&self, _: &Job, summary: &[f64], params: &[f64]) -> Result<Option<f64>> {
        Ok(Direct::discrepancy(self, summary, params))
    }

    fn project(&self, _: &Job, draws: &Draws, params: &mut [f64]) -> Result<Status> {
        Ok(Direct::project(self, draws, params))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Direct::natural_form(self)
    }

    fn learning(&self) -> Option<Learning<'_>> {
        Direct::learning(self)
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
    pub(super) fn update(self, events: f64, exposure: f64) -> Self {
        Self { shape: self.shape + events, rate: self.rate + exposure }
    }

    pub(super) fn proper(self) -> Option<Self> {
        (self.shape > 0.0 && self.rate > 0.0).then_some(self)
    }
}

/// The mode of a Beta(a, b), which is at the edge if one shape is at most 1, and NaN if both are.
#[inline(always)]
pub(super) fn beta_mode(a: f64, b: f64) -> f64 {
    let (a, b) = ((a - 1.0).max(0.0), (b - 1.0).max(0.0));
    a / (a + b)
}

/// The discrepancy of a family of counts, for a new row of this size.
pub(super) fn count_discrepancy(
    family: &impl Direct,
    summary: &[f64],
    params: &[f64],
    size: f64,
) -> Option<f64> {
    let (predictive, estimate) =
        (Direct::predictive(family, summary, size)?, Direct::distribution(family, params, size)?);
    Some(divergence(predictive.univariate()?, estimate.univariate()?, 0.0, f64::INFINITY))
}

/// The methods of a model that is also a direct family.
macro_rules! direct_methods {
    () => {
        fn member(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
            self.distribution(params, size)
        }

        fn summarizer(&self) -> Option<&dyn Summarizer> {
            Some(self)
        }

        fn direct(&self) -> Option<&dyn crate::family::Family> {
            Some(self)
        }
    };
}
pub(super) use direct_methods;
