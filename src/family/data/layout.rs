//! Summaries are rows of floats, so that a batch of them is one table.

use bytemuck::Pod;

use super::Block;
use crate::distribution::Range;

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
    /// If a summary lists rows, the numbers that each adds, with its weight second. The summary's
    /// own second number is then their count.
    pub per_row: usize,
    pub params: usize,
    /// The numbers that follow the parameters in an estimate's row, and tell how it was found.
    pub notes: usize,
    /// An estimate takes about as long as summarising so many values.
    pub group_cost: usize,
}

impl Layout {
    pub fn new(support: Range, summary: usize, params: usize) -> Self {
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

/// Turns rows into summaries.
pub trait Summarizer: Send + Sync {
    fn layout(&self) -> Layout;

    /// Writes one summary for each group of the block.
    fn summarize(&self, block: &Block, summaries: &mut [f64]);

    /// Makes `summary` that of its own rows and those of `other`. A list must have room for them.
    fn merge(&self, summary: &mut [f64], other: &[f64]);

    /// Multiplies the weight of each of the summary's rows.
    fn reweigh(&self, summary: &mut [f64], factor: f64);

    /// Which rows are possible, where the layout's range does not tell. They are not yet clean.
    fn screen(&self, _x: &[f64]) -> Option<Vec<bool>> {
        None
    }

    /// Where summaries list their rows, may shorten this one's list by pooling equal rows.
    fn pool(&self, _summary: &mut [f64]) {}

    /// The size of a new row where the caller gives none, or NaN if there is no telling.
    fn default_size(&self, _summary: &[f64]) -> f64 {
        1.0
    }
}

/// A summary, by the names of its numbers. Files hold them in the order of the type's fields.
#[inline(always)]
pub fn read<S: Pod>(summary: &[f64]) -> S {
    bytemuck::cast_slice(summary)[0]
}
