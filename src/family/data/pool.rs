//! Shortens a long sample before quadrature.

use super::{Censored, Exact, Sample};
use crate::runtime::checked;

/// Longer samples are pooled into about twice as many rows.
const BINS: usize = 1024;
/// A bin spans at most this share of the spread, or far out of a tenth of its distance.
const BIN_WIDTH: f64 = 0.02;

impl Sample {
    /// Replaces close rows of a long sample by pairs with their weight, mean and variance, which
    /// changes the likelihood by the third power of their distance at most.
    pub fn pool(&mut self) {
        let spread = self.start.0.exp();
        if let Some(entries) = &mut self.entries {
            entries.start = self.start;
            entries.pool();
        }
        if self.rows() < 4 * BINS || spread.is_nan() {
            return;
        }
        let exact = pool(self.exact.iter().map(|row| (row.value, row.weight)), spread);
        self.exact = exact.map(|(value, weight)| Exact { value, weight, size: 1.0 }).collect();
        let side = |end: fn(&Censored) -> (f64, f64)| {
            let open = self.censored.iter().filter(|row| end(row).1.is_infinite());
            pool(open.map(|row| (end(row).0, row.weight)), spread)
        };
        let above = side(|row| (row.low, row.high));
        let below = side(|row| (row.high, row.low));
        self.censored.retain(|row| (row.high - row.low).is_finite());
        self.censored.extend(above.map(|(low, weight)| Censored {
            low,
            high: f64::INFINITY,
            weight,
        }));
        self.censored.extend(below.map(|(high, weight)| Censored {
            low: f64::NEG_INFINITY,
            high,
            weight,
        }));
    }
}

/// Of sorted values with their weights. A bin is both narrow and light, so a heavy tie stands
/// alone.
fn pool<I: Iterator<Item = (f64, f64)> + Clone>(
    sorted: I,
    spread: f64,
) -> std::vec::IntoIter<(f64, f64)> {
    let most = checked(sorted.clone()).map(|(_, weight)| weight).sum::<f64>() / BINS as f64;
    let (mut rest, mut bin, mut pooled) = (checked(sorted).peekable(), Vec::new(), Vec::new());
    while let Some((first, mut weight)) = rest.next() {
        let reach = first + BIN_WIDTH * spread.max(0.1 * first.abs());
        bin.splice(.., [(first, weight)]);
        while let Some(row) = rest.next_if(|row| row.0 <= reach && weight + row.1 <= most) {
            weight += row.1;
            bin.push(row);
        }
        if bin.len() <= 2 {
            pooled.extend(&bin);
            continue;
        }
        let average = |term: &dyn Fn(f64) -> f64| {
            bin.iter().map(|(value, own)| own / weight * term(value - first)).sum::<f64>()
        };
        let mean = average(&|distance| distance);
        let sd = average(&|distance| (distance - mean).powi(2)).sqrt();
        pooled.extend([-sd, sd].map(|side| (first + mean + side, 0.5 * weight)));
    }
    pooled.into_iter()
}
