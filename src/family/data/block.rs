use std::borrow::Cow;
use std::ops::Range;

use super::{Layout, Row, RowList};
use crate::numeric::vector::{segment_powers, segment_sums};

/// The rows of some groups, group after group: few enough to stay in cache.
///
/// A family only sees clean rows: none is missing or outside the support, and weights are positive.
#[derive(Default)]
pub struct Block<'a> {
    pub x: Cow<'a, [f64]>,
    pub weights: Option<Cow<'a, [f64]>>,
    /// The exposure or the trials.
    pub sizes: Option<Cow<'a, [f64]>>,
    /// Equal to `x` in an exact row, and infinite in a right-censored one.
    pub upper: Option<Cow<'a, [f64]>>,
    pub entries: Option<Cow<'a, [f64]>>,
    /// In half-lives. A family never reads them, since they are in the weights by then.
    pub ages: Option<Cow<'a, [f64]>>,
    /// Group `i` has the rows `bounds[i]..bounds[i + 1]`.
    pub bounds: Vec<usize>,
}

impl Block<'_> {
    /// One group of these rows.
    pub fn of(rows: &[Row], layout: Layout) -> Self {
        let column = |number: fn(&Row) -> f64| rows.iter().map(number).collect();
        let is_full = layout.per_row == RowList::FULL;
        Self {
            x: column(|row| row.value),
            weights: Some(column(|row| row.weight)),
            sizes: layout.size.map(|_| column(|row| row.size)),
            upper: (is_full || layout.size.is_none()).then(|| column(|row| row.upper)),
            entries: is_full.then(|| column(|row| row.entry)),
            ages: None,
            bounds: vec![0, rows.len()],
        }
    }

    /// A row of `width` numbers, with the first as its value.
    #[inline]
    pub fn row(&self, row: usize, width: usize) -> Row {
        let value = self.x[row * width];
        Row {
            value,
            upper: self.upper.as_ref().map_or(value, |upper| upper[row]),
            weight: self.weight(row),
            size: self.sizes.as_ref().map_or(1.0, |sizes| sizes[row]),
            entry: self.entries.as_ref().map_or(f64::NEG_INFINITY, |entries| entries[row]),
            age: self.ages.as_ref().map_or(0.0, |ages| ages[row]),
        }
    }

    /// Of rows of one number, those whose value passes the test.
    pub fn filtered(&self, test: impl Fn(f64) -> bool) -> Block<'static> {
        let (mut kept, mut bounds) = (Vec::new(), vec![0]);
        for rows in self.groups() {
            kept.extend(rows.filter(|&row| test(self.x[row])));
            bounds.push(kept.len());
        }
        let keep = |values: &[f64]| kept.iter().map(|&row| values[row]).collect();
        let [weights, sizes, upper, entries, ages] =
            [&self.weights, &self.sizes, &self.upper, &self.entries, &self.ages]
                .map(|own| own.as_deref().map(keep));
        Block { x: keep(&self.x), weights, sizes, upper, entries, ages, bounds }
    }

    /// Rows of one number.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        (0..self.x.len()).map(|row| self.row(row, 1))
    }

    pub fn groups(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.bounds.array_windows().map(|&[start, end]| start..end)
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// The safest origin for the distances among these rows.
    pub fn heaviest(&self, rows: Range<usize>) -> Option<usize> {
        rows.max_by(|&a, &b| self.weight(a).total_cmp(&self.weight(b)))
    }

    /// Each group's total weight.
    pub fn counts(&self) -> Vec<f64> {
        match &self.weights {
            Some(weights) => segment_sums(weights, None, &self.bounds),
            None => self.groups().map(|rows| f64::from((rows.end - rows.start) as i32)).collect(),
        }
    }

    /// Each group's weighted sum of a value per row.
    pub fn totals(&self, values: &[f64]) -> Vec<f64> {
        segment_sums(values, self.weights.as_deref(), &self.bounds)
    }

    /// Each group's weighted sums of the distances from its first value, and of their squares.
    pub fn powers(&self, values: &[f64]) -> [Vec<f64>; 2] {
        segment_powers(values, self.weights.as_deref(), &self.bounds)
    }

    /// Each group's first value, and for an empty group some other value, or 1.
    pub fn firsts(&self, values: &[f64]) -> Vec<f64> {
        self.groups().map(|rows| values.get(rows.start).copied().unwrap_or(1.0)).collect()
    }
}
