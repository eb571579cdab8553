//! Scores rows that an estimate has not seen: new ones, or its own with each left out in turn.

mod left_out;
mod new_rows;
mod sample;
mod table;

pub use left_out::{Forecasts, Rule, Trials};
pub use new_rows::score_new_rows;
pub use sample::{RowSample, check_sample};
pub use table::{Mean, mean_loss, tail_shares};

use crate::distribution::{Distribution, Query, with_entry};
use crate::family::Row;

/// How one row fared. What could not be found is NaN.
#[derive(Clone, Copy)]
pub struct Scored {
    pub group: usize,
    pub weight: f64,
    /// The weight of the rows that it was predicted from.
    pub n: f64,
    /// Minus the estimate's log density or log probability.
    pub loss: f64,
    /// The log odds of a value below the row, and of one up to its upper end.
    pub estimate: [f64; 2],
    pub predictive: [f64; 2],
}

impl Scored {
    pub fn new(group: usize, weight: f64, n: f64) -> Self {
        Self {
            group,
            weight,
            n,
            loss: f64::NAN,
            estimate: [f64::NAN; 2],
            predictive: [f64::NAN; 2],
        }
    }
}

/// Scores rows of one size. `x` has their values, of one number or several.
pub fn score_run(
    estimate: &dyn Distribution,
    predictive: Option<&dyn Distribution>,
    (rows, x): (&[Row], &[f64]),
    mut out: &mut [Scored],
) {
    let (width, mut x) = (x.len() / rows.len().max(1), x);
    for rows in rows.chunk_by(|a, b| a.entry == b.entry) {
        let (entry, x) = (rows[0].entry, x.split_off(..rows.len() * width).unwrap_or_default());
        let out = out.split_off_mut(..rows.len()).unwrap_or_default();
        with_entry(entry, estimate, |estimate| match predictive {
            Some(own) => {
                with_entry(entry, own, |own| score_alike(estimate, Some(own), (rows, x), out))
            }
            None => score_alike(estimate, None, (rows, x), out),
        });
    }
}

/// The same, of rows that also have one entry.
fn score_alike(
    estimate: &dyn Distribution,
    predictive: Option<&dyn Distribution>,
    (rows, x): (&[Row], &[f64]),
    out: &mut [Scored],
) {
    let mut logs = vec![0.0; rows.len()];
    estimate.score(Query::LogDensity, x, &mut logs);
    for ((out, row), log) in out.iter_mut().zip(rows).zip(logs) {
        let interval = estimate.univariate().filter(|_| !row.is_exact());
        out.loss = -interval.map_or(log, |own| own.log_interval(row.value, row.upper));
    }
    if let Some(predictive) = predictive {
        let ends = log_odds(estimate, rows).into_iter().zip(log_odds(predictive, rows));
        out.iter_mut().zip(ends).for_each(|(out, ends)| (out.estimate, out.predictive) = ends);
    }
}

fn log_odds(distribution: &dyn Distribution, rows: &[Row]) -> Vec<[f64; 2]> {
    let Some(own) = distribution.univariate() else {
        // A user's family may be discrete, and is asked once for all rows.
        let ends: Vec<f64> =
            rows.iter().flat_map(|row| [row.value.next_down(), row.upper]).collect();
        let mut below = vec![0.0; ends.len()];
        distribution.score(Query::Cdf, &ends, &mut below);
        return below
            .as_chunks()
            .0
            .iter()
            .map(|ends| ends.map(|p: f64| p.ln() - (-p).ln_1p()))
            .collect();
    };
    let ends = |row: &Row| {
        crate::runtime::checkpoint();
        let range = own.range();
        match (own.log_odds(row.upper), range.whole || (range.has_atom && row.value == range.low)) {
            (high, true) => [own.log_odds(row.value - 1.0), high],
            (high, false) if row.is_exact() => [high; 2],
            (high, false) => [own.log_odds(row.value), high],
        }
    };
    rows.iter().map(ends).collect()
}
