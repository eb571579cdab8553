//! Means over scored rows, with their standard errors.

use super::Scored;
use crate::distribution::{Calibration, log_between};

#[derive(Clone, Copy)]
pub struct Mean {
    pub value: f64,
    pub error: f64,
    /// Of the rows that have a value.
    pub weight: f64,
}

impl Mean {
    /// Rows of a group share the error of its estimate, so the error is the one for clusters
    /// (Liang and Zeger, 1986). With few groups that may be too small by chance, and the one for
    /// independent rows is its floor.
    fn new(rows: &[Scored], values: impl Iterator<Item = f64>) -> Self {
        let terms: Vec<_> = rows.iter().zip(values).filter(|(_, value)| !value.is_nan()).collect();
        let weight: f64 = terms.iter().map(|(row, _)| row.weight).sum();
        let value = terms.iter().map(|(row, own)| row.weight / weight * own).sum::<f64>();
        let (mut by_row, mut by_group, mut groups) = (0.0, 0.0, 0.0);
        for group in terms.chunk_by(|a, b| a.0.group == b.0.group) {
            let deviations = group.iter().map(|(row, own)| (row.weight, own - value));
            by_row += deviations.clone().map(|(w, d)| w * w.min(1.0) * d * d).sum::<f64>();
            by_group += deviations.map(|(w, d)| w * d).sum::<f64>().powi(2);
            groups += 1.0;
        }
        let by_group = if groups > 1.0 { by_group * groups / (groups - 1.0) } else { 0.0 };
        let error =
            if value.is_finite() { f64::max(by_row, by_group).sqrt() / weight } else { f64::NAN };
        Self { value: if weight > 0.0 { value } else { f64::NAN }, error, weight }
    }
}

/// The mean loss, less that of the same rows under another fit if one is given.
pub fn mean_loss(rows: &[Scored], baseline: Option<&[Scored]>) -> Mean {
    let other =
        |index: usize| baseline.map_or(0.0, |all| all.get(index).map_or(f64::NAN, |row| row.loss));
    Mean::new(rows, rows.iter().enumerate().map(|(index, row)| row.loss - other(index)))
}

/// The share of the rows beyond one level, under the estimate, the predictive and its calibration.
pub type TailShare = [Mean; 3];

/// For each level, below the quantile at that probability if it is under ½, and otherwise above.
///
/// A count or a censored row is spread evenly over its interval of probability, so that the right
/// distribution meets each level exactly (Czado, Gneiting and Held, 2009).
pub fn tail_shares(
    rows: &[Scored],
    calibration: Option<&Calibration>,
    levels: &[f64],
) -> Vec<TailShare> {
    let calibrated = |row: &Scored| {
        let curve = calibration.map(|calibration| calibration.curve(row.n));
        row.predictive.map(|end| curve.map_or(f64::NAN, |curve| curve.map(end)))
    };
    let ends: Vec<_> =
        rows.iter().map(|row| [row.estimate, row.predictive, calibrated(row)]).collect();
    let share = |level: f64, which: usize| {
        let (cut, promised) = ((level / (1.0 - level)).ln(), level.min(1.0 - level));
        let beyond = |[low, high]: [f64; 2]| match level < 0.5 {
            _ if low.is_nan() || high.is_nan() => f64::NAN,
            is_lower if high <= cut || low >= cut => f64::from(is_lower == (high <= cut)),
            true => (log_between(low, cut) - log_between(low, high)).exp(),
            false => (log_between(cut, high) - log_between(low, high)).exp(),
        };
        let mean = Mean::new(rows, ends.iter().map(|all| beyond(all[which])));
        // A share that was never seen is no surer than the promised one would be.
        let least = (promised * (1.0 - promised) / mean.weight).sqrt();
        Mean { error: if mean.weight > 0.0 { mean.error.max(least) } else { f64::NAN }, ..mean }
    };
    levels.iter().map(|&level| [0, 1, 2].map(|which| share(level, which))).collect()
}
