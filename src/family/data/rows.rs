//! From a group's rows to its sample.

use super::{Block, Censored, Exact, Frame, Point, Row, Sample, Summarizer};
use crate::distribution::Link;
use crate::family::ScalarFamily;
use crate::numeric::order::weighted_rank;
use crate::runtime::{checked, checkpoint, sort_by};

/// Latent values are cut off here, where their squares still fit a float and no quadrature reaches.
/// Only a power law lets a row lie further out, and to that the cut is a constant factor.
const FARTHEST: f64 = 1e120;
/// Rows are summarised so many at a time, so that their copies stay small.
const BLOCK_ROWS: usize = 1 << 12;

/// An interval, which may be open at either end or a single value.
#[derive(Clone, Copy)]
struct Ends {
    low: f64,
    high: f64,
}

impl Ends {
    /// From the lowest upper end to the highest lower end: the shortest interval that meets every
    /// row. Its ends are in order only if no one value lies in all the rows.
    fn meeting<'a>(rows: impl Iterator<Item = &'a Row>) -> Self {
        let nothing = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };
        checked(rows).fold(nothing, |ends, row| Self {
            low: ends.low.min(row.upper),
            high: ends.high.max(row.value),
        })
    }

    fn are_apart(self) -> bool {
        self.low < self.high
    }
}

impl Sample {
    pub fn from_rows(family: &impl ScalarFamily, mut rows: Vec<Row>, fallback: Frame) -> Self {
        let (bottom, top) = (family.support().low.floor(), family.support().high.ceil());
        rows.retain(|row| row.value > bottom || row.upper < top);
        // What an interval covers beyond all the other rows says nothing of where they lie.
        let core = Ends::meeting(rows.iter());
        let clip = |x: f64| if core.are_apart() { x.clamp(core.low, core.high) } else { x };
        let typical = |&Row { value: x, upper, .. }: &Row| match (x <= bottom, upper >= top) {
            _ if x == upper => x,
            (true, _) => clip(upper),
            (_, true) => clip(x),
            _ => clip(x).midpoint(clip(upper)),
        };
        sort_by(&mut rows, |a, b| {
            let by_ends = || a.value.total_cmp(&b.value).then(a.upper.total_cmp(&b.upper));
            typical(a).total_cmp(&typical(b)).then_with(by_ends)
        });
        rows.dedup_by(|row, kept| {
            let same = row.value == kept.value && row.upper == kept.upper;
            kept.weight += if same { row.weight } else { 0.0 };
            same
        });
        let is_bounded = |row: &Row| row.is_exact() || (row.value > bottom && row.upper < top);
        let any_exact = rows.iter().any(Row::is_exact);
        // Rows that are all open to one side locate nothing.
        let is_closed = core.high > bottom && core.low < top;
        let counted = rows.iter().filter(|row| (!any_exact && is_closed) || is_bounded(row));
        let has_spread = Ends::meeting(counted.clone()).are_apart();

        // The start comes from the rows that say most, if they differ, and must reach the others.
        let guide = |row: &Row| match !has_spread || !any_exact || is_bounded(row) {
            _ if typical(row) <= bottom => None,
            true => Some((typical(row), row.weight)),
            false if row.value == core.high || row.upper == core.low => {
                Some((typical(row), row.weight.min(1.0)))
            }
            false => None,
        };
        let guides = rows.iter().filter_map(guide);
        let (frame, start) = match family.sufficient() {
            Some(sufficient) => {
                let summary =
                    summarize_rows(sufficient, guides.map(|(x, weight)| Row::exact(x, weight)));
                let sample = (summary[0] > 0.0).then(|| sufficient.sample(&summary, fallback));
                sample.map(|sample| (sample.frame, sample.start))
            }
            None => start_by_quartiles(family, guides, fallback),
        }
        .unwrap_or((fallback, (f64::NAN, 0.0)));
        let (count, any_spread) = (checked(counted).map(|row| row.weight).sum(), core.are_apart());
        Self { frame, start, count, has_spread, any_spread, ..Self::default() }
            .with_rows(rows, bottom, top)
    }

    fn with_rows(mut self, rows: Vec<Row>, bottom: f64, top: f64) -> Self {
        let link = self.frame.link;
        let latent = |x: f64| match x {
            _ if x >= top => f64::INFINITY,
            _ if x <= bottom => f64::NEG_INFINITY,
            _ => link.forward(x).clamp(-FARTHEST, FARTHEST),
        };
        let sort_out = |Row { value: x, upper, weight, .. }| {
            let low = latent(x);
            let high = if x == upper { low } else { latent(upper) };
            // An interval whose ends round to one value is that value.
            self.censored.extend((low < high).then_some(Censored { low, high, weight }));
            (!(low < high)).then_some(Exact { value: low, weight, size: 1.0 })
        };
        // The exact rows take over the memory of all.
        self.exact = checked(rows.into_iter()).filter_map(sort_out).collect();
        let ends = self.censored.iter().flat_map(|row| [row.low, row.high]);
        let recorded = || {
            checked(ends.clone().chain(self.exact.iter().map(|row| row.value)))
                .filter(|y| y.is_finite())
        };
        if self.censored.iter().any(|row| row.high == f64::INFINITY) {
            self.window.high = recorded().fold(f64::NEG_INFINITY, f64::max);
        }
        if self.censored.iter().any(|row| row.low == f64::NEG_INFINITY) {
            self.window.low = recorded().fold(f64::INFINITY, f64::min);
        }
        self
    }
}

/// A frame and a start from sorted, weighted values. On a linear scale the start is the frame's
/// unit, so that no spread near it overflows.
fn start_by_quartiles(
    family: &impl ScalarFamily,
    values: impl DoubleEndedIterator<Item = (f64, f64)> + Clone,
    fallback: Frame,
) -> Option<(Frame, Point)> {
    let total: f64 = checked(values.clone()).map(|(_, weight)| weight).sum();
    // From both sides, so that neither rounding nor mirroring decides between two rows.
    let rank = |share: f64| weighted_rank(checked(values.clone()), share * total);
    let at = |share: f64| Some(rank(share - 1e-7)?.midpoint(rank(share + 1e-7)?));
    let (lower, middle, upper) = (at(0.25)?, at(0.5)?, at(0.75)?);
    let spare = family.peaks().clusters().map_or(0.0, |clusters| clusters.breakdown_point());
    let [low, high] = bulk(values, middle, spare * total)?;
    let half_range = 0.5 * high - 0.5 * low;
    let frame = family.frame(middle, if half_range > 0.0 { half_range } else { fallback.unit });
    let latent = |x: f64| frame.link.forward(x.clamp(low, high));
    let (range, quartiles) = (latent(high) - latent(low), latent(upper) - latent(lower));
    // The sd of a bell-shaped distribution is about 0.7 of the distance between its quartiles.
    let u = family.guess_spread(if quartiles > 0.0 { 0.7 * quartiles } else { 0.5 * range }, range);
    Some(match frame.link {
        _ if !(range > 0.0) => (frame, (f64::NAN, 0.0)),
        Link::Linear { unit, .. } => (family.frame(middle, unit * u.exp()), (0.0, 0.0)),
        _ => (frame, (u, 0.0)),
    })
}

/// The extremes that are left when the values furthest from `middle` go, up to this much weight.
/// Two values always stay.
fn bulk(
    mut values: impl DoubleEndedIterator<Item = (f64, f64)>,
    middle: f64,
    mut spare: f64,
) -> Option<[f64; 2]> {
    let mut low = values.next()?;
    let mut high = values.next_back().unwrap_or(low);
    loop {
        let (end, next) = match middle - low.0 > high.0 - middle {
            true => (&mut low, values.next()),
            false => (&mut high, values.next_back()),
        };
        spare -= end.1;
        match next.filter(|_| spare > 0.0) {
            Some(next) => *end = next,
            None => return Some([low.0, high.0]),
        }
    }
}

pub fn summarize_rows(
    summarizer: &dyn Summarizer,
    mut rows: impl Iterator<Item = Row>,
) -> Vec<f64> {
    let mut summarize_next = || {
        let (next, layout): (Vec<Row>, _) =
            (rows.by_ref().take(BLOCK_ROWS).collect(), summarizer.layout());
        let (mut summary, is_full) = (vec![0.0; layout.summary], next.len() == BLOCK_ROWS);
        summarizer.summarize(&Block::of(&next, layout), &mut summary);
        (summary, is_full)
    };
    let (mut summary, mut is_full) = summarize_next();
    while is_full {
        checkpoint();
        let next;
        (next, is_full) = summarize_next();
        summarizer.merge(&mut summary, &next);
    }
    summary
}
