//! One group's data on the latent scale, near zero whatever the units.

use super::Row;
use crate::distribution::Link;

/// The logarithm `u` of a member's spread, and its location `v`, on the latent scale of a
/// [`Frame`]. With one parameter, `u` is 0.
pub type Point = (f64, f64);

/// Ties the latent scale to the data and to the parameters.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub link: Link,
    /// The free location at `v` = 0, and what one unit of `v` adds to it.
    pub origin: f64,
    pub unit: f64,
    pub log_unit: f64,
    /// The exposure or the trials of a typical row.
    pub size: f64,
}

impl Default for Frame {
    fn default() -> Self {
        Self {
            link: Link::Linear { origin: 0.0, unit: 1.0 },
            origin: 0.0,
            unit: 1.0,
            log_unit: 0.0,
            size: 1.0,
        }
    }
}

impl Frame {
    pub fn linear(origin: f64, unit: f64) -> Self {
        Self { link: Link::Linear { origin, unit }, origin, unit, log_unit: unit.ln(), size: 1.0 }
    }

    pub fn log(origin: f64) -> Self {
        Self { link: Link::Log { origin }, origin: origin.ln(), ..Self::default() }
    }

    /// For counts, which are their own latent scale.
    pub fn counts(origin: f64, size: f64) -> Self {
        Self { origin, size, ..Self::default() }
    }
}

/// The latent values that a future observation is seen exactly between.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub low: f64,
    pub high: f64,
}

impl Window {
    pub const OPEN: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    /// The move from one member to another, as far as D can grow with it. Beyond a horizon, a far
    /// member only counts as a whole.
    #[inline(always)]
    pub fn seen_shift(self, from: Point, to: Point) -> Point {
        let is_closed = self.low.is_finite() && self.high.is_finite();
        (
            f64::from(!is_closed) * (to.0 - from.0),
            f64::from(self.high.is_infinite()) * (to.1 - from.1),
        )
    }
}

impl Default for Window {
    fn default() -> Self {
        Self::OPEN
    }
}

#[derive(Clone, Copy)]
pub struct Exact {
    pub value: f64,
    pub weight: f64,
    pub size: f64,
}

#[derive(Clone, Copy)]
pub struct Censored {
    pub low: f64,
    pub high: f64,
    pub weight: f64,
}

#[derive(Default)]
pub struct Sample {
    pub frame: Frame,
    /// What the family keeps of a summary. Without it, the rows are all there is.
    pub statistics: Option<[f64; 2]>,
    /// Sorted, with equal rows merged.
    pub exact: Vec<Exact>,
    pub censored: Vec<Censored>,
    /// Whatever else a family keeps of each row.
    pub columns: [Vec<f64>; 3],
    /// Counts that are censored or entered late, which no family reads. An entry is the range above
    /// it, with a negative weight.
    pub ranges: Vec<Row>,
    /// For other numbers, the rows' late entries, as rows that are censored there.
    pub entries: Option<Box<Sample>>,
    /// If nearly all rows are late, one such row at one of the first entries.
    pub first_entry: Option<Box<Sample>>,
    /// The weight of the rows that have two finite ends, or of all if none is exact.
    pub count: f64,
    /// Whether no one value lies in all of those rows.
    pub has_spread: bool,
    /// The same, of all rows.
    pub any_spread: bool,
    /// The data's own guess. Its `u` is NaN if they have no spread.
    pub start: Point,
    /// Up to the extreme recorded values, on the sides on which some row is censored.
    pub window: Window,
}

impl Sample {
    pub fn empty(frame: Frame) -> Self {
        Self { frame, start: (f64::NAN, 0.0), ..Self::default() }
    }

    /// From sufficient statistics, and the guess at `u` that they give.
    pub fn summarized(frame: Frame, count: f64, u: f64, statistics: [f64; 2]) -> Self {
        let (spread, u) = if u.is_finite() { (true, u) } else { (false, f64::NAN) };
        Self {
            frame,
            statistics: Some(statistics),
            count,
            has_spread: spread,
            any_spread: spread,
            start: (u, 0.0),
            ..Self::default()
        }
    }

    pub fn rows(&self) -> usize {
        self.exact.len() + self.censored.len() + self.columns[0].len() + self.ranges.len()
    }

    /// Whether the family's own methods see all of the likelihood.
    pub fn is_whole(&self) -> bool {
        self.ranges.is_empty() && self.entries.is_none()
    }
}
