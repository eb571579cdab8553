//! The summary of a group that has no sufficient statistics: its rows.

use std::cmp::Ordering;

use super::{Block, Layout, Size, Summarizer};
use crate::runtime::{checked, sort_by};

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
    /// The row was only seen because it exceeds this, which is −∞ if any would have been.
    pub entry: f64,
    /// In half-lives.
    pub age: f64,
}

impl Row {
    pub fn exact(value: f64, weight: f64) -> Self {
        Self { value, upper: value, weight, size: 1.0, entry: f64::NEG_INFINITY, age: 0.0 }
    }

    pub fn is_exact(&self) -> bool {
        self.value == self.upper
    }
}

/// A summary is the total weight, the number of rows, and for each its value and its weight. Where
/// the layout has room for one more, that is the size of a count, or the upper end of another
/// number. A `FULL` row has its upper end, its size and its entry.
pub struct RowList(pub Layout);

impl RowList {
    pub const HEADER: usize = 2;
    pub const FULL: usize = 5;

    pub fn rows(&self, summary: &[f64]) -> impl Iterator<Item = Row> {
        let row = |numbers: &[f64]| match (Row::exact(numbers[0], numbers[1]), &numbers[2..]) {
            (row, &[size]) if self.0.size.is_some() => Row { size, ..row },
            (row, &[upper]) => Row { upper, ..row },
            (row, &[upper, size, entry]) => Row { upper, size, entry, ..row },
            (row, _) => row,
        };
        checked(summary[Self::HEADER..].chunks_exact(self.0.per_row)).map(row)
    }

    /// The same summary with its rows sorted, and the weights of equal ones added up.
    pub fn tallied(&self, summary: &[f64]) -> Vec<f64> {
        let mut rows: Vec<&[f64]> = summary[Self::HEADER..].chunks_exact(self.0.per_row).collect();
        let order = |a: &&[f64], b: &&[f64]| (a[0], &a[2..]).partial_cmp(&(b[0], &b[2..]));
        sort_by(&mut rows, |a, b| order(a, b).expect("clean rows have no NaN"));
        let mut tallied = vec![summary[0], 0.0];
        for equal in rows.chunk_by(|a, b| order(a, b).is_some_and(Ordering::is_eq)) {
            tallied.extend([equal[0][0], equal.iter().map(|row| row[1]).sum()]);
            tallied.extend(&equal[0][2..]);
            tallied[1] += 1.0;
        }
        tallied
    }
}

impl Summarizer for RowList {
    fn layout(&self) -> Layout {
        self.0
    }

    fn summarize(&self, block: &Block, mut summaries: &mut [f64]) {
        let width = self.0.per_row;
        for (rows, n) in block.groups().zip(block.counts()) {
            let summary = summaries
                .split_off_mut(..Self::HEADER + width * rows.len())
                .expect("there is room for every row");
            (summary[0], summary[1]) = (n, rows.len() as f64);
            for (out, row) in summary[Self::HEADER..].chunks_exact_mut(width).zip(rows) {
                let Row { value, upper, weight, size, entry, .. } = block.row(row, 1);
                (out[0], out[1]) = (value, weight);
                match &mut out[2..] {
                    [] => {}
                    [last] => *last = if self.0.size.is_some() { size } else { upper },
                    rest => rest.copy_from_slice(&[upper, size, entry]),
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

    fn default_size(&self, summary: &[f64]) -> f64 {
        if self.0.size != Some(Size::Trials) {
            return 1.0;
        }
        let common = |a: f64, b: f64| if a == b { a } else { f64::NAN };
        self.rows(summary).map(|row| row.size).reduce(common).unwrap_or(f64::NAN)
    }
}
