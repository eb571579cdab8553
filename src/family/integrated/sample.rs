//! One group's data on the latent scale, near zero whatever the units.

use super::{Model, Point};
use crate::distribution::Link;
use crate::numeric::order::weighted_rank;

/// Longer samples are pooled into about twice as many rows before quadrature.
const BINS: f64 = 1024.0;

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
    /// What the model keeps of a summary. Without it, the rows are all there is.
    pub statistics: Option<[f64; 4]>,
    /// Sorted, with equal rows merged.
    pub exact: Vec<Exact>,
    pub censored: Vec<Censored>,
    /// Whatever else a model keeps of each row.
    pub columns: [Vec<f64>; 3],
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
    /// For `read_summary`.
    pub fn summarized(frame: Frame, count: f64, u: f64, statistics: [f64; 4]) -> Self {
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

    /// From rows of a value, a weight and an upper end.
    pub fn from_rows<M: Model>(model: &M, rows: &[[f64; 3]], fallback: Frame) -> Self {
        let (bottom, top) = (M::SUPPORT.low.floor(), M::SUPPORT.high.ceil());
        let mut rows = rows.to_vec();
        let typical = |&[x, _, upper]: &[f64; 3]| {
            if x <= bottom {
                upper
            } else if upper >= top {
                x
            } else {
                x + 0.5 * (upper - x)
            }
        };
        rows.retain(|&[x, _, upper]| x > bottom || upper < top);
        rows.sort_unstable_by(|a, b| {
            typical(a)
                .total_cmp(&typical(b))
                .then(a[0].total_cmp(&b[0]))
                .then(a[2].total_cmp(&b[2]))
        });
        rows.dedup_by(|row, kept| {
            let same = row[0] == kept[0] && row[2] == kept[2];
            kept[1] += if same { row[1] } else { 0.0 };
            same
        });
        let is_bounded = |&[x, _, upper]: &[f64; 3]| x == upper || (x > bottom && upper < top);
        let any_exact = rows.iter().any(|row| row[0] == row[2]);
        // Rows that are all open to one side locate nothing.
        let is_closed =
            rows.iter().any(|row| row[0] > bottom) && rows.iter().any(|row| row[2] < top);
        let counted = || rows.iter().filter(|row| (!any_exact && is_closed) || is_bounded(row));
        let mut sample = Self { count: counted().map(|row| row[1]).sum(), ..Self::default() };
        (sample.has_spread, sample.any_spread) = (are_apart(counted()), are_apart(rows.iter()));

        // The start comes from the rows that say most, if they differ.
        let guides = rows.iter().filter(|row| {
            typical(row) > bottom && (!sample.has_spread || !any_exact || is_bounded(row))
        });
        let guides: Vec<(f64, f64)> = guides.map(|row| (typical(row), row[1])).collect();
        let Some([low, lower, middle, upper, high]) = five_numbers(&guides) else {
            return Self { frame: fallback, start: (f64::NAN, 0.0), ..sample }
                .with_rows(&rows, bottom, top);
        };
        let range = 0.5 * high - 0.5 * low;
        let quartiles = if upper > lower { 0.7 * upper - 0.7 * lower } else { range };
        sample.frame = model.frame(middle, if range > 0.0 { quartiles } else { fallback.unit });
        let latent = |x: f64| sample.frame.link.forward(x);
        let (range, quartiles) = (latent(high) - latent(low), latent(upper) - latent(lower));
        let spread = if quartiles > 0.0 { 0.7 * quartiles } else { 0.5 * range };
        sample.start = (if range > 0.0 { model.start(spread, range) } else { f64::NAN }, 0.0);
        sample.with_rows(&rows, bottom, top)
    }

    fn with_rows(mut self, rows: &[[f64; 3]], bottom: f64, top: f64) -> Self {
        let link = self.frame.link;
        let latent = |x: f64| {
            if x >= top {
                f64::INFINITY
            } else if x <= bottom {
                f64::NEG_INFINITY
            } else {
                link.forward(x)
            }
        };
        self.exact.reserve(rows.len());
        for &[x, weight, upper] in rows {
            match x == upper {
                true => self.exact.push(Exact { value: latent(x), weight, size: 1.0 }),
                false => {
                    self.censored.push(Censored { low: latent(x), high: latent(upper), weight })
                }
            }
        }
        let ends = self.censored.iter().flat_map(|row| [row.low, row.high]);
        let recorded =
            || ends.clone().chain(self.exact.iter().map(|row| row.value)).filter(|y| y.is_finite());
        if self.censored.iter().any(|row| row.high == f64::INFINITY) {
            self.window.high = recorded().fold(f64::NEG_INFINITY, f64::max);
        }
        if self.censored.iter().any(|row| row.low == f64::NEG_INFINITY) {
            self.window.low = recorded().fold(f64::INFINITY, f64::min);
        }
        self
    }

    /// Replaces close rows of a long sample by pairs with their weight, mean and variance, which
    /// changes the likelihood by the fourth power of their distance.
    pub fn pool<M: Model>(&mut self) {
        if M::SUPPORT.whole || self.rows() < 4 * BINS as usize {
            return;
        }
        let spread = self.start.0.exp();
        if spread.is_nan() {
            return;
        }
        let exact = pool(self.exact.iter().map(|row| (row.value, row.weight)).collect(), spread);
        self.exact =
            exact.into_iter().map(|(value, weight)| Exact { value, weight, size: 1.0 }).collect();
        let side = |end: fn(&Censored) -> (f64, f64)| {
            let open = self.censored.iter().filter(|row| end(row).1.is_infinite());
            pool(open.map(|row| (end(row).0, row.weight)).collect(), spread).into_iter()
        };
        let above = side(|row| (row.low, row.high)).map(|(low, weight)| Censored {
            low,
            high: f64::INFINITY,
            weight,
        });
        let below = side(|row| (row.high, row.low)).map(|(high, weight)| Censored {
            low: f64::NEG_INFINITY,
            high,
            weight,
        });
        self.censored.retain(|row| (row.high - row.low).is_finite());
        self.censored.extend(above.chain(below));
    }

    pub fn rows(&self) -> usize {
        self.exact.len() + self.censored.len() + self.columns[0].len()
    }
}

fn are_apart<'a>(rows: impl Iterator<Item = &'a [f64; 3]>) -> bool {
    let narrow = |(low, high): (f64, f64), row: &[f64; 3]| (low.max(row[0]), high.min(row[2]));
    let (low, high) = rows.fold((f64::NEG_INFINITY, f64::INFINITY), narrow);
    low > high
}

/// The extremes and the quartiles of sorted, weighted values.
fn five_numbers(values: &[(f64, f64)]) -> Option<[f64; 5]> {
    let total: f64 = values.iter().map(|&(_, weight)| weight).sum();
    // Not quite the quartile, so that rounding does not decide between two rows.
    let at = |share: f64| weighted_rank(values.iter().copied(), (share + 1e-7) * total);
    Some([values.first()?.0, at(0.25)?, at(0.5)?, at(0.75)?, values.last()?.0])
}

fn pool(sorted: Vec<(f64, f64)>, spread: f64) -> Vec<(f64, f64)> {
    let (most, mut rest, mut pooled) = (sorted.len() / BINS as usize + 1, &sorted[..], Vec::new());
    while let Some(&(first, _)) = rest.first() {
        let reach = first + 0.02 * spread.max(0.1 * first.abs());
        let bin;
        (bin, rest) =
            rest.split_at(rest.partition_point(|&(value, _)| value <= reach).clamp(1, most));
        if bin.len() <= 2 {
            pooled.extend(bin);
            continue;
        }
        let weight: f64 = bin.iter().map(|&(_, weight)| weight).sum();
        let mean = bin.iter().map(|(value, share)| share / weight * (value - first)).sum::<f64>();
        let sd = bin
            .iter()
            .map(|(value, share)| share / weight * (value - first - mean).powi(2))
            .sum::<f64>()
            .sqrt();
        pooled.extend([-sd, sd].map(|side| (first + mean + side, 0.5 * weight)));
    }
    pooled
}
