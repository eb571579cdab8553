use std::sync::Arc;

use super::{Block, Family, Implicit, Layout, Method, Status, Summarizer};
use crate::distribution::Distribution;
use crate::inference::{Draws, Posterior};
use crate::runtime::{Error, Job, Result};

/// A family whose estimates were stored without their posteriors. A summary is `[n, default size]`,
/// unless the estimates are implicit in the summaries.
pub struct Bare(pub Arc<dyn Family>);

fn gone<T>() -> Result<T> {
    Err(Error::invalid("this fit was saved with posterior=False, and holds the estimates alone"))
}

impl Summarizer for Bare {
    fn layout(&self) -> Layout {
        let layout = self.0.layout();
        if self.0.implicit().is_some() {
            layout
        } else {
            Layout { summary: 2, per_row: 0, ..layout }
        }
    }

    fn implicit(&self) -> Option<&dyn Implicit> {
        self.0.implicit()
    }

    /// It is never given rows.
    fn summarize(&self, _block: &Block, _summaries: &mut [f64]) {}

    fn default_size(&self, summary: &[f64]) -> f64 {
        if self.0.implicit().is_some() { self.0.default_size(summary) } else { summary[1] }
    }

    fn raised(&self) -> Result<()> {
        self.0.raised()
    }
}

impl Family for Bare {
    fn estimate_all(
        &self,
        _: &Job,
        _: &[f64],
        _: Method,
        _: &mut [f64],
        _: &mut [Status],
    ) -> Result<()> {
        gone()
    }

    fn distribution(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        self.0.distribution(params, size)
    }

    fn posterior(&self, _: &Job, _: &[f64]) -> Result<Option<Box<dyn Posterior>>> {
        gone()
    }

    fn predictive(&self, _: &Job, _: &[f64], _: f64) -> Result<Option<Box<dyn Distribution>>> {
        gone()
    }

    fn discrepancy(&self, _: &Job, _: &[f64], _: &[f64]) -> Result<Option<f64>> {
        gone()
    }

    fn project(&self, _: &Job, _: &Draws, _: &mut [f64]) -> Result<Status> {
        gone()
    }
}
