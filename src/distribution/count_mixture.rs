//! A mixture of Poissons or negative binomials, whose small counts are summed from their masses.
//!
//! Each member's masses follow P(j + 1) = P(j)·(a + b·j)/(j + 1) (Panjer, 1981). A step of that for
//! all members costs several hundred times less than their incomplete beta functions do.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::quantile::{invert, search_whole};
use super::{Mixture, Range, Univariate};
use crate::numeric::elementary::{exp, ln_1p};
use crate::numeric::vector::widened;
use crate::runtime::Stream;

/// The members fill whole vectors of this length.
const LANES: usize = 8;
/// Masses are held e^this times too large, so that P(0) may be as small as e⁻¹²⁵⁰.
const LOG_UNIT: f64 = 600.0;
/// A held mass below this is dropped, since subnormal numbers are slow.
const LEAST_MASS: f64 = 1e-290;
/// The table ends here, where it has cost about as much as a search without it.
const LONGEST: usize = 4096;
/// It ends here if a member's P(0) was dropped. That member's mass up to here is below 1e-15.
const SURE: usize = 960;
/// Beyond this count, one tail is found sooner without the table.
const SHORT: usize = 512;
/// The table's rounding is about 1e-14, so it gives no smaller tail than this.
const LEAST_TAIL: f64 = 1e-4;
/// Nor a smaller mass than this, beside which those of dropped members might tell.
const LEAST_DENSITY: f64 = 1e-100;

pub struct CountMixture<U> {
    /// Each member's weight, shape and mean.
    parts: Vec<[f64; 3]>,
    member: fn(f64, f64) -> U,
    /// For all that the table cannot answer.
    mixture: OnceLock<Mixture<U>>,
    table: Mutex<Table>,
}

/// The distribution function as far as it has been asked for, and the way on.
struct Table {
    below: Vec<f64>,
    masses: Vec<f64>,
    limit: usize,
    /// For each member: its weight times its next mass, `a` and `b`.
    columns: [Vec<f64>; 3],
}

impl Table {
    fn new(parts: &[[f64; 3]]) -> Self {
        let column = |index: usize, filler: f64| {
            let mut column = Vec::with_capacity(parts.len() + LANES);
            column.extend(parts.iter().map(|part| part[index]));
            column.resize(parts.len().next_multiple_of(LANES), filler);
            column
        };
        let (mut masses, mut a, mut b) = (column(0, 0.0), column(1, 1.0), column(2, 0.0));
        widened!(for ((mass, a), b) in masses.iter_mut().zip(&mut a).zip(&mut b) {
            let (shape, mean) = (*a, *b);
            let odds = mean / shape;
            let log_zero = if odds < f64::EPSILON { -mean } else { -shape * ln_1p(odds) };
            *mass *= exp(LOG_UNIT + log_zero);
            (*a, *b) = (mean / (1.0 + odds), odds / (1.0 + odds));
        });
        let limit = match &masses[..parts.len()] {
            _ if !a.iter().all(|a| a.is_finite()) => 0,
            own if own.iter().any(|&mass| mass < LEAST_MASS) => SURE,
            _ => LONGEST,
        };
        Self { below: Vec::new(), masses: Vec::new(), limit, columns: [masses, a, b] }
    }

    /// Adds counts until `is_enough`, or up to the limit.
    fn extend(&mut self, is_enough: impl Fn(&[f64]) -> bool) {
        let ([masses, a, b], unit) = (&mut self.columns, (-LOG_UNIT).exp());
        while self.below.len() < self.limit && !is_enough(&self.below) {
            let mass = widened!(step(masses, a, b, self.below.len() as f64));
            self.below.push(self.below.last().unwrap_or(&0.0) + unit * mass);
            self.masses.push(unit * mass);
        }
    }
}

/// Gives the sum of the masses of `count`, and moves them on to the next count.
#[inline(always)]
fn step(masses: &mut [f64], a: &[f64], b: &[f64], count: f64) -> f64 {
    let (mut sums, share) = ([0.0; LANES], 1.0 / (count + 1.0));
    for vector in masses.as_chunks::<LANES>().0 {
        (0..LANES).for_each(|lane| sums[lane] += vector[lane]);
    }
    for ((mass, a), b) in masses.iter_mut().zip(a).zip(b) {
        let next = *mass * ((a + b * count) * share);
        *mass = if next < LEAST_MASS { 0.0 } else { next };
    }
    sums.iter().sum()
}

impl<U: Univariate> CountMixture<U> {
    /// The weights are positive and sum to one. `member` takes a shape and a mean.
    pub fn new(parts: Vec<[f64; 3]>, member: fn(f64, f64) -> U) -> Self {
        Self { table: Mutex::new(Table::new(&parts)), parts, member, mixture: OnceLock::new() }
    }

    fn mixture(&self) -> &Mixture<U> {
        let part = |&[weight, shape, mean]: &[f64; 3]| (weight, (self.member)(shape, mean));
        self.mixture.get_or_init(|| Mixture::new(self.parts.iter().map(part)))
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// P(X ≤ k), if the table has it.
    fn below(&self, k: f64) -> Option<f64> {
        let (mut table, count) = (self.table(), k as usize);
        if count < table.limit.min(SHORT) && k == count as f64 {
            table.extend(|below| below.len() > count);
            return Some(table.below[count]);
        }
        None
    }
}

impl<U: Univariate> Univariate for CountMixture<U> {
    fn range(&self) -> Range {
        let is_positive = self.parts.iter().any(|&[_, _, mean]| mean > 0.0);
        if is_positive { Range::COUNTS } else { Range::up_to(0.0) }
    }

    fn log_density(&self, k: f64) -> f64 {
        let mass = self.below(k).map(|_| self.table().masses[k as usize]);
        mass.filter(|&mass| mass > LEAST_DENSITY)
            .map_or_else(|| self.mixture().log_density(k), f64::ln)
    }

    fn tails(&self, k: f64) -> (f64, f64) {
        match self.below(k) {
            Some(below) if below.min(1.0 - below) > LEAST_TAIL => (below, 1.0 - below),
            _ => self.mixture().tails(k),
        }
    }

    fn log_tails(&self, k: f64) -> (f64, f64) {
        match self.below(k) {
            Some(below) if below.min(1.0 - below) > LEAST_TAIL => (below.ln(), (-below).ln_1p()),
            _ => self.mixture().log_tails(k),
        }
    }

    fn quantile(&self, p: f64) -> f64 {
        let mut table = self.table();
        table.extend(|below| below.last().is_some_and(|&last| last >= p));
        let (count, length) = (table.below.partition_point(|&below| below < p), table.below.len());
        drop(table);
        match count < length {
            true if count < SHORT && p.min(1.0 - p) > LEAST_TAIL => count as f64,
            true => search_whole(self, p, count as f64),
            false => invert(self, p),
        }
    }

    delegate::delegate! {
        to self.mixture() {
            fn bulk(&self) -> (f64, f64);
            fn log_interval(&self, low: f64, high: f64) -> f64;
            fn sample(&self, rng: &mut Stream, out: &mut [f64]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::distribution::NegativeBinomial;

    #[test]
    fn the_recurrence_agrees_with_incomplete_beta_functions() {
        for mean in [0.01, 3.0, 800.0, 2500.0, 1e6] {
            let parts = vec![[0.5, 0.3, mean], [0.3, 40.0, 0.5 * mean], [0.2, 1e9, 1.1 * mean]];
            let own = CountMixture::new(parts, |shape, mean| NegativeBinomial { shape, mean });
            for p in [1e-9, 0.05, 0.5, 0.9, 0.999, 1.0 - 1e-9] {
                let k = own.quantile(p);
                assert_eq!(k, own.mixture().quantile(p), "{mean} {p}");
                assert!((own.tails(k).1 / own.mixture().tails(k).1 - 1.0).abs() < 1e-8);
            }
        }
    }
}
