use std::sync::Arc;

use super::blend;
use crate::distribution::Distribution;
use crate::family::{Block, Family, Layout, Method, Status, Summarizer};
use crate::inference::{Draws, Posterior};
use crate::runtime::{Job, Result};

/// A family whose posterior somebody else has sampled. A summary is the number of draws, and then
/// the draws.
pub struct Foreign {
    pub family: Arc<dyn Family>,
    pub count: usize,
}

impl Foreign {
    fn draws(&self, summary: &[f64]) -> Draws {
        Draws::new(self.layout().params, summary[1..].to_vec(), vec![1.0; self.count])
    }
}

impl Summarizer for Foreign {
    fn layout(&self) -> Layout {
        let layout = self.family.layout();
        Layout { summary: 1 + self.count * layout.params, per_row: 0, notes: 0, ..layout }
    }

    /// It is never given rows.
    fn summarize(&self, _block: &Block, _summaries: &mut [f64]) {}

    fn default_size(&self, _summary: &[f64]) -> f64 {
        if self.layout().size == Some(crate::family::Size::Trials) { f64::NAN } else { 1.0 }
    }

    fn raised(&self) -> Result<()> {
        self.family.raised()
    }
}

impl Family for Foreign {
    fn estimate_all(
        &self,
        job: &Job,
        summaries: &[f64],
        _: Method,
        params: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()> {
        let layout = self.layout();
        for ((summary, params), status) in
            layout.records(summaries).zip(params.chunks_mut(layout.params)).zip(statuses)
        {
            *status =
                self.family.project(job, &self.draws(summary), params)?.unless_infinite(params);
        }
        Ok(())
    }

    fn distribution(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        self.family.distribution(params, size)
    }

    fn posterior(&self, _: &Job, summary: &[f64]) -> Result<Option<Box<dyn Posterior>>> {
        Ok(Some(Box::new(self.draws(summary))))
    }

    fn predictive(
        &self,
        _: &Job,
        summary: &[f64],
        size: f64,
    ) -> Result<Option<Box<dyn Distribution>>> {
        Ok(self.family.mixture(&self.draws(summary), size))
    }

    fn discrepancy(&self, _: &Job, summary: &[f64], params: &[f64]) -> Result<Option<f64>> {
        Ok(blend::discrepancy(&*self.family, &self.draws(summary), params))
    }

    fn project(&self, job: &Job, draws: &Draws, params: &mut [f64]) -> Result<Status> {
        self.family.project(job, draws, params)
    }
}
