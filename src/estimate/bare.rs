//! Estimates that were stored without their posteriors.

use std::sync::Arc;

use super::{Answer, Batch, Engine};
use crate::distribution::Distribution;
use crate::family::{Family, Group, Implicit, Layout, Method, Summarizer};
use crate::inference::Posterior;
use crate::runtime::{Error, Job, Result, Status};

/// A summary is `[n, default size]`, unless the estimates are implicit in the summaries.
pub struct Bare(pub Arc<dyn Engine>);

fn gone<T>() -> Result<T> {
    Err(Error::invalid("this fit was saved with posterior=False, and holds the estimates alone"))
}

impl Engine for Bare {
    fn family(&self) -> &dyn Family {
        self.0.family()
    }

    fn layout(&self) -> Layout {
        match self.implicit() {
            Some(_) => self.0.layout(),
            None => Layout { summary: 2, per_row: 0, ..self.0.layout() },
        }
    }

    fn estimate_all(
        &self,
        _: &Job,
        _: Batch,
        _: Method,
        _: &mut [f64],
        _: &mut [Status],
    ) -> Result<()> {
        gone()
    }

    fn posterior(&self, _: &Job, _: Group) -> Answer<Box<dyn Posterior>> {
        gone()
    }

    fn predictive(&self, _: &Job, _: Group, _: f64) -> Answer<Box<dyn Distribution>> {
        gone()
    }

    fn sum(&self, _: &Job, _: Group, _: f64, _: u32) -> Answer<Box<dyn Distribution>> {
        gone()
    }

    fn discrepancy(&self, _: &Job, _: Group, _: &[f64]) -> Answer<f64> {
        gone()
    }

    fn summarizer(&self) -> Result<&dyn Summarizer> {
        gone()
    }

    fn implicit(&self) -> Option<&dyn Implicit> {
        self.0.implicit()
    }

    fn is_trimmed(&self) -> bool {
        self.0.is_trimmed()
    }

    fn default_size(&self, summary: &[f64]) -> f64 {
        if self.implicit().is_some() { self.0.default_size(summary) } else { summary[1] }
    }
}
