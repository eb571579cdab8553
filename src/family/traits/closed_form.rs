//! Answers that follow from a summary at once, so that nothing can fail or take long.

use bytemuck::Pod;

use super::Method;
use crate::distribution::{Distribution, Moments};
use crate::family::read;
use crate::inference::Posterior;
use crate::numeric::vector::widened;
use crate::runtime::Status;

/// A family under one prior. Its answers are `None` where it has no formula, or the posterior is
/// improper.
pub trait ClosedForm: Send + Sync {
    /// Writes a row and a status for each summary. The row is only read if the status is `Ok`.
    fn estimate_all(&self, summaries: &[f64], method: Method, rows: &mut [f64], out: &mut [Status]);

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>>;

    fn predictive(&self, summary: &[f64], size: f64) -> Option<Box<dyn Distribution>>;

    /// The total of `k` future values. Without it, quadrature finds that.
    fn sum(&self, _summary: &[f64], _size: f64, _k: f64) -> Option<Box<dyn Distribution>> {
        None
    }

    /// The moments of that total. Without them, quadrature finds those.
    fn sum_moments(&self, _summary: &[f64], _size: f64, _k: f64) -> Option<Moments> {
        None
    }

    /// The divergence from the predictive to the member with these parameters.
    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64>;

    fn implicit(&self) -> Option<&dyn Implicit> {
        None
    }
}

/// A [`ClosedForm`] whose summary has a type of its own.
pub trait Formulas: Send + Sync {
    type Summary: Pod;
    type Params: Pod + AsRef<[f64]>;

    /// If this is inlined and has no branches, the loop over the groups is a vector loop.
    fn estimate(&self, summary: Self::Summary, method: Method) -> (Self::Params, Status);

    fn posterior(&self, summary: Self::Summary) -> Option<Box<dyn Posterior>>;

    fn predictive(&self, summary: Self::Summary, size: f64) -> Option<Box<dyn Distribution>>;

    fn sum(&self, _summary: Self::Summary, _size: f64, _k: f64) -> Option<Box<dyn Distribution>> {
        None
    }

    fn sum_moments(&self, summary: Self::Summary, size: f64, k: f64) -> Option<Moments> {
        let own =
            if k == 1.0 { self.predictive(summary, size) } else { self.sum(summary, size, k) };
        Moments::of(own?.univariate()?)
    }

    fn discrepancy(&self, summary: Self::Summary, params: Self::Params) -> Option<f64>;
}

impl<F: Formulas> ClosedForm for F {
    fn estimate_all(&self, table: &[f64], method: Method, rows: &mut [f64], out: &mut [Status]) {
        let (table, rows) = (bytemuck::cast_slice(table), bytemuck::cast_slice_mut(rows));
        // A constant method takes its branches out of the loop.
        match method {
            Method::Mpd => widened!(estimate_each(self, table, Method::Mpd, rows, out)),
            _ => widened!(estimate_each(self, table, method, rows, out)),
        }
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        Formulas::posterior(self, read(summary))
    }

    fn predictive(&self, summary: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        Formulas::predictive(self, read(summary), size)
    }

    fn sum(&self, summary: &[f64], size: f64, k: f64) -> Option<Box<dyn Distribution>> {
        Formulas::sum(self, read(summary), size, k)
    }

    fn sum_moments(&self, summary: &[f64], size: f64, k: f64) -> Option<Moments> {
        Formulas::sum_moments(self, read(summary), size, k)
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        Formulas::discrepancy(self, read(summary), read(params))
    }
}

#[inline(always)]
fn estimate_each<F: Formulas>(
    formulas: &F,
    summaries: &[F::Summary],
    method: Method,
    rows: &mut [F::Params],
    statuses: &mut [Status],
) {
    for ((&summary, row), out) in summaries.iter().zip(rows).zip(statuses) {
        let (params, status) = formulas.estimate(summary, method);
        (*row, *out) = (params, status.unless_infinite(params.as_ref()));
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
