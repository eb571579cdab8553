//! One group's summary, from those of its parts.

use crate::family::{Layout, Summarizer};

/// Adds a part to `summary`, which starts as zeros. Where summaries list rows, it must have room
/// for those of the part.
pub fn add(summarizer: &dyn Summarizer, summary: &mut [f64], part: &[f64], is_first: bool) {
    match is_first {
        true => summary[..part.len()].copy_from_slice(part),
        false => summarizer.merge(summary, part),
    }
}

/// Summaries of unknown length, one after another. The last may still grow.
pub struct Lists<'a> {
    summarizer: &'a dyn Summarizer,
    layout: Layout,
    values: Vec<f64>,
    /// Where the last summary starts, and its length when it was last pooled.
    start: usize,
    pooled: usize,
}

impl<'a> Lists<'a> {
    pub fn new(summarizer: &'a dyn Summarizer) -> Self {
        Self { summarizer, layout: summarizer.layout(), values: Vec::new(), start: 0, pooled: 0 }
    }

    /// Adds a part to the last summary. Pooling whenever that has doubled keeps both the time and
    /// the memory linear.
    pub fn add(&mut self, part: &[f64]) {
        let is_first = self.values.len() == self.start;
        let growth = part.len() - if is_first { 0 } else { self.layout.summary };
        self.values.resize(self.values.len() + growth, 0.0);
        add(self.summarizer, &mut self.values[self.start..], part, is_first);
        if is_first {
            self.pooled = part.len();
        } else if self.values.len() - self.start > 2 * self.pooled {
            self.pool();
        }
    }

    fn pool(&mut self) {
        self.summarizer.pool(&mut self.values[self.start..]);
        self.pooled =
            self.layout.records(&self.values[self.start..]).next().map_or(0, <[f64]>::len);
        self.values.truncate(self.start + self.pooled);
    }

    /// Completes the last summary.
    pub fn close(&mut self) {
        if self.values.len() - self.start > self.pooled {
            self.pool();
        }
        self.start = self.values.len();
    }

    pub fn finish(self) -> Vec<f64> {
        self.values
    }
}
