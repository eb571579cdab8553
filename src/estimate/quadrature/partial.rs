//! What the engine does for every family: late entry, and counts that are censored.
//!
//! A row that was only seen because it exceeds its entry has its usual likelihood, over the
//! probability of exceeding that (Klein and Moeschberger, 2003, section 3.5).

use super::Quadrature;
use crate::distribution::Univariate;
use crate::family::{Censored, Frame, Row, Sample, ScalarFamily, summarize_rows};
use crate::numeric::elementary::softplus;
use crate::numeric::order::weighted_rank;
use crate::numeric::vector::{add_each, inlined};
use crate::runtime::{checked, sort_by};

/// The default prior fades out over members under which less than this share reaches the first
/// entries.
const LEAST_REACH: f64 = 0.1;
/// So many rows that were seen from the start make any default posterior proper.
const ENOUGH_EARLY: f64 = 3.0;

/// Late rows cannot tell a member from one whose bulk lies ever further before them, so a prior
/// that is flat there leaves the posterior improper. It gets the factor p³/(p³ + LEAST_REACH³),
/// with p the probability of reaching the first entries. That falls as early rows would.
pub fn add_reach(
    family: &impl ScalarFamily,
    sample: &Sample,
    u: &[f64],
    v: &[f64],
    out: &mut [f64],
) {
    let Some(first) = &sample.first_entry else { return };
    let mut logs = vec![0.0; out.len()];
    family.add_likelihood(first, u, v, &mut logs);
    add_each(
        &logs,
        &logs,
        out,
        inlined!(|log, _| -softplus(ENOUGH_EARLY * (LEAST_REACH.ln() - log))),
    );
}

/// Adds the log likelihood of the whole sample at each point.
#[inline]
pub fn add_likelihood(
    family: &impl ScalarFamily,
    sample: &Sample,
    u: &[f64],
    v: &[f64],
    out: &mut [f64],
) {
    family.add_likelihood(sample, u, v, out);
    // Where an entry's probability underflows, that of its row has too.
    let add = |out: &mut f64, term: f64| {
        *out = if term < f64::INFINITY { *out + term } else { f64::NEG_INFINITY }
    };
    for rows in checked(sample.ranges.chunk_by(|a, b| a.size == b.size)) {
        for ((out, &u), &v) in out.iter_mut().zip(u).zip(v) {
            let member = family.latent(&sample.frame, u, v, rows[0].size);
            add(
                out,
                rows.iter().map(|row| row.weight * member.log_interval(row.value, row.upper)).sum(),
            );
        }
    }
    if let Some(entries) = &sample.entries {
        let mut logs = vec![0.0; out.len()];
        family.add_likelihood(entries, u, v, &mut logs);
        out.iter_mut().zip(logs).for_each(|(out, log)| add(out, -log));
    }
}

/// Sorted, with the weights of equal rows added up.
fn merged(rows: impl Iterator<Item = Row>) -> Vec<Row> {
    let (mut rows, key): (Vec<Row>, _) =
        (rows.collect(), |row: &Row| [row.size, row.value, row.upper]);
    sort_by(&mut rows, |a, b| key(a).partial_cmp(&key(b)).expect("clean rows have no NaN"));
    rows.dedup_by(|row, kept| {
        let same = key(row) == key(kept);
        kept.weight += if same { row.weight } else { 0.0 };
        same
    });
    rows
}

impl<F: ScalarFamily> Quadrature<F> {
    /// Whether the row's entry rules out any value.
    pub(super) fn is_late(&self, row: &Row) -> bool {
        let support = self.family.support();
        row.entry > support.low || (support.whole && row.entry == support.low)
    }

    /// From a list of rows that may be censored or late.
    pub(super) fn read_partial(&self, summary: &[f64], fallback: Frame) -> Sample {
        let rows = || self.list.rows(summary);
        let late = rows().filter(|row| self.is_late(row));
        if self.family.support().whole {
            let above = |row: Row| Row {
                value: row.entry.floor() + 1.0,
                upper: f64::INFINITY,
                weight: -row.weight,
                ..row
            };
            let ranges = merged(rows().filter(|row| !row.is_exact()).chain(late.map(above)));
            return self.read_counts(summary, ranges, fallback);
        }
        let mut sample = self.family.read_rows(rows().collect(), fallback);
        let entries = merged(late.map(|row| Row::exact(row.entry, row.weight)));
        let (frame, Some(first)) = (sample.frame, entries.first()) else { return sample };
        let early: f64 = rows().filter(|row| !self.is_late(row)).map(|row| row.weight).sum();
        if early == 0.0 {
            // Below the first entry nothing could be seen, as beyond a horizon.
            sample.window.low = frame.link.forward(first.value);
        }
        let censored_at = |rows: &[Row]| {
            let above = |row: &Row| Censored {
                low: frame.link.forward(row.value),
                high: f64::INFINITY,
                weight: row.weight,
            };
            Box::new(Sample { censored: rows.iter().map(above).collect(), ..Sample::empty(frame) })
        };
        let has_memory = !self.family.sufficient().is_some_and(|own| own.takes_censored());
        if early < ENOUGH_EARLY && has_memory {
            let ranked = entries.iter().map(|row| (row.value, row.weight));
            let entry = weighted_rank(ranked, ENOUGH_EARLY - early).unwrap_or(first.value);
            sample.first_entry = Some(censored_at(&[Row::exact(entry, 1.0)]));
        }
        Sample { entries: Some(censored_at(&entries)), ..sample }
    }

    pub(super) fn read_exact(&self, rows: Vec<Row>, fallback: Frame) -> Sample {
        match self.family.sufficient() {
            _ if rows.is_empty() => Sample::empty(fallback),
            Some(own) => own.sample(&summarize_rows(own, rows.into_iter()), fallback),
            None => self.family.read_rows(rows, fallback),
        }
    }

    /// The family reads the exact counts. The start comes from all rows, taken as exact.
    fn read_counts(&self, summary: &[f64], ranges: Vec<Row>, fallback: Frame) -> Sample {
        let (family, rows) = (&self.family, || self.list.rows(summary));
        let read = |rows| self.read_exact(rows, fallback);
        let exact = read(rows().filter(Row::is_exact).collect());
        if ranges.is_empty() {
            return exact;
        }
        let most = |row: &Row| family.latent(&fallback, 0.0, 0.0, row.size).range().high;
        let is_bounded = |row: &Row| row.upper < most(row);
        let typical = |row: Row| {
            let value =
                if is_bounded(&row) { row.value.midpoint(row.upper).floor() } else { row.value };
            Row { value, upper: value, ..row }
        };
        let guide = read(rows().map(typical).collect());
        let mut sample = if exact.count > 0.0 { exact } else { Sample::empty(guide.frame) };
        sample.start =
            family.point(&sample.frame, family.free(&guide.frame, guide.start.0, guide.start.1));
        sample.count +=
            ranges.iter().filter(|row| is_bounded(row)).map(|row| row.weight).sum::<f64>();
        Sample { ranges, ..sample }
    }
}
