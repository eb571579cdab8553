//! The summary of a group that has no sufficient statistics: its rows.

use super::{Block, Layout, Summarizer};
use crate::runtime::checked;

/// One observation of a number.
#[derive(Clone, Copy)]
pub struct Row {
    /// The value, or the lower end of the interval that it lies in.
    pub value: f64,
    /// Equal to `value` in an exact row.
    pub upper: f64,
    pub weight: f64,
    /// The exposure or the trials.
    pub size: f64,
}

impl Row {
    pub fn exact(value: f64, weight: f64) -> Self {
        Self { value, upper: value, weight, size: 1.0 }
    }

    pub fn is_exact(&self) -> bool {
        self.value == self.upper
    }
}

/// A summary is the total weight, the number of rows, and for each its value and its weight. Where
/// the layout has room, the size of a count follows, or the upper end of another number.
pub struct RowList(pub Layout);

impl RowList {
    pub const HEADER: usize = 2;

    pub fn rows(&self, summary: &[f64]) -> impl Iterator<Item = Row> {
        let row = |numbers: &[f64]| match (Row::exact(numbers[0], numbers[1]), numbers.get(2)) {
            (row, Some(&size)) if self.0.size.is_some() => Row { size, ..row },
            (row, Some(&upper)) => Row { upper, ..row },
            (row, None) => row,
        };
        checked(summary[Self::HEADER..].chunks_exact(self.0.per_row)).map(row)
    }
}

impl Summarizer for RowList {
    fn layout(&self) -> Layout {
        self.0
    }

    fn summarize(&self, block: &Block, mut summaries: &mut [f64]) {
        let (width, given) = (self.0.per_row, block.upper.as_deref().or(block.sizes.as_deref()));
        for (rows, n) in block.groups().zip(block.counts()) {
            let summary = summaries
                .split_off_mut(..Self::HEADER + width * rows.len())
                .expect("there is room for every row");
            (summary[0], summary[1]) = (n, rows.len() as f64);
            for (out, row) in summary[Self::HEADER..].chunks_exact_mut(width).zip(rows) {
                (out[0], out[1]) = (block.x[row], block.weight(row));
                if let Some(last) = out.get_mut(2) {
                    let usual = if self.0.size.is_some() { 1.0 } else { block.x[row] };
                    *last = given.map_or(usual, |given| given[row]);
                }
            }
        }
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        let (end, rows) = (self.0.per_row * summary[1] as usize, &other[Self::HEADER..]);
        summary[Self::HEADER + end..][..rows.len()].copy_from_slice(rows);
        (0..Self::HEADER).for_each(|i| summary[i] += other[i]);
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        summary[0] *= factor;
        summary[Self::HEADER..].chunks_exact_mut(self.0.per_row).for_each(|row| row[1] *= factor);
    }
}
