//! A distribution whose probabilities are bent by an increasing curve: G(F(x)).

use std::array::from_fn;

use rand::distr::Open01;

use super::{Distribution, Range, Univariate, quantile};
use crate::numeric::elementary::{logistic, softplus};
use crate::numeric::root::Bracket;
use crate::runtime::{Stream, checkpoint, fill};

/// The knots lie so far apart on the squashed scale. The last has the log odds 55.
const KNOTS: usize = 17;
const STEP: f64 = 0.5;
/// Log odds are squashed beyond about this size, so that few knots reach the far tails.
const UNIT: f64 = 2.0;
/// Beyond these log odds, a probability next to 1 has too few digits to name a quantile.
const PRECISE: f64 = 14.0;
/// Many draws are interpolated between so many quantiles, to about 1e-4 of their spread.
const LEVELS: usize = 512;

/// An increasing map of log odds. On the scale t = asinh(log odds/2) it is a quadratic spline, as a
/// sum of Ramsay's I-splines, and it is straight beyond the last knots. There, the new log odds are
/// a power of the old, so a normal tail can become an exponential or nearly a Pareto one.
#[derive(Clone, Copy)]
pub struct Curve {
    shift: f64,
    slopes: [f64; KNOTS],
}

impl Curve {
    /// A curve's numbers are its value at 0, and the logarithm of its slope at each knot. All zeros
    /// are the identity.
    pub const SIZE: usize = 1 + KNOTS;

    pub fn new(numbers: [f64; Self::SIZE]) -> Self {
        Self { shift: numbers[0], slopes: from_fn(|knot| numbers[1 + knot].exp()) }
    }

    pub fn squash(log_odds: f64) -> f64 {
        (log_odds / UNIT).asinh()
    }

    /// What each knot's slope adds to the squashed value at `t`.
    fn rises(&self, t: f64) -> [f64; KNOTS] {
        // The integral of a knot's hat function. The outer two stay at 1 beyond their knots.
        let integral = |knot: usize, t: f64| {
            let d = t / STEP + (KNOTS / 2) as f64 - knot as f64;
            let beyond =
                f64::from(knot == 0) * d.min(0.0) + f64::from(knot == KNOTS - 1) * d.max(0.0);
            let within = (d - beyond).clamp(-1.0, 1.0);
            within - 0.5 * within * within.abs() + beyond
        };
        from_fn(|knot| STEP * self.slopes[knot] * (integral(knot, t) - integral(knot, 0.0)))
    }

    fn at(&self, t: f64) -> f64 {
        self.shift + self.rises(t).iter().sum::<f64>()
    }

    pub fn map(&self, log_odds: f64) -> f64 {
        if log_odds.is_finite() { UNIT * self.at(Self::squash(log_odds)).sinh() } else { log_odds }
    }

    /// The new log odds at a squashed value, and their gradient in the curve's numbers.
    pub fn with_gradient(&self, t: f64) -> (f64, [f64; Self::SIZE]) {
        let rises = self.rises(t);
        let y = self.shift + rises.iter().sum::<f64>();
        let slope = UNIT * y.cosh();
        (UNIT * y.sinh(), from_fn(|i| if i == 0 { slope } else { slope * rises[i - 1] }))
    }
}

/// An increasing map of log odds.
pub(super) trait Bend: Send + Sync + 'static {
    fn map(&self, log_odds: f64) -> f64;

    /// The derivative of `map`.
    fn slope(&self, log_odds: f64) -> f64;

    /// The inverse of `map`.
    fn unmap(&self, log_odds: f64) -> f64;
}

impl Bend for Curve {
    fn map(&self, log_odds: f64) -> f64 {
        self.map(log_odds)
    }

    fn slope(&self, log_odds: f64) -> f64 {
        let t = Self::squash(log_odds);
        let place = (t / STEP + (KNOTS / 2) as f64).clamp(0.0, (KNOTS - 1) as f64);
        let knot = (place as usize).min(KNOTS - 2);
        let own =
            self.slopes[knot] + (place - knot as f64) * (self.slopes[knot + 1] - self.slopes[knot]);
        own * self.at(t).cosh() / t.cosh()
    }

    fn unmap(&self, log_odds: f64) -> f64 {
        let target = Self::squash(log_odds);
        let is_below = |t: f64| self.at(t) < target;
        let ends = Bracket::around(target, STEP, is_below);
        ends.map_or(f64::NAN, |ends| UNIT * ends.halve(1e-13, is_below).middle().sinh())
    }
}

/// A curve for each size of group. Its numbers lie between those of three curves: for a group with
/// no rows, with one, and with very many. From one row on, they are linear in the prior's share of
/// the posterior.
#[derive(Clone)]
pub struct Calibration {
    pub curves: [[f64; Curve::SIZE]; 3],
    /// The number of rows that the prior is worth.
    pub worth: f64,
}

impl Calibration {
    pub const IDENTITY: Self = Self { curves: [[0.0; Curve::SIZE]; 3], worth: 1.0 };

    /// Where a group with the weight `n` lies among the curves, from 2 for the first to 0 for the
    /// last.
    pub fn place(&self, n: f64) -> f64 {
        if n < 1.0 { 2.0 - n } else { (self.worth + 1.0) / (self.worth + n) }
    }

    /// The inverse of `place`.
    pub(super) fn size_at(&self, place: f64) -> f64 {
        if place > 1.0 { 2.0 - place } else { (self.worth + 1.0) / place - self.worth }
    }

    /// The share of each of the three curves at a place.
    pub fn shares(place: f64) -> [f64; 3] {
        [(place - 1.0).max(0.0), 1.0 - (place - 1.0).abs(), (1.0 - place).max(0.0)]
    }

    pub fn curve_at(&self, place: f64) -> Curve {
        let shares = Self::shares(place);
        Curve::new(from_fn(|i| (0..3).map(|anchor| shares[anchor] * self.curves[anchor][i]).sum()))
    }

    pub fn curve(&self, n: f64) -> Curve {
        self.curve_at(self.place(n))
    }

    /// A group's predictive, if it is of one number, after calibration.
    pub fn apply(&self, n: f64, inner: Box<dyn Distribution>) -> Option<Box<dyn Distribution>> {
        Calibrated::boxed(inner, self.curve(n))
    }
}

pub(super) struct Calibrated<B = Curve> {
    inner: Box<dyn Distribution>,
    curve: B,
}

impl<B: Bend> Calibrated<B> {
    /// There is none unless `inner` is of one number.
    pub fn boxed(inner: Box<dyn Distribution>, curve: B) -> Option<Box<dyn Distribution>> {
        inner.univariate()?;
        Some(Box::new(Self { inner, curve }))
    }

    fn inner(&self) -> &dyn Univariate {
        self.inner.univariate().expect("`boxed` has checked")
    }

    /// The calibrated log odds of a value up to `x`, for any `x`.
    fn log_odds(&self, x: f64) -> f64 {
        self.curve.map(self.inner().log_odds(x))
    }
}

/// ln P(low < Z ≤ high) for a logistic Z, which is that of an interval between two log odds.
pub fn log_between(low: f64, high: f64) -> f64 {
    -softplus(-high) - softplus(low) + (-(low - high).exp_m1()).ln()
}

impl<B: Bend> Univariate for Calibrated<B> {
    fn range(&self) -> Range {
        self.inner().range()
    }

    fn bulk(&self) -> (f64, f64) {
        self.inner().bulk()
    }

    fn log_density(&self, x: f64) -> f64 {
        let (own, range) = (self.inner().log_density(x), self.range());
        let high = self.inner().log_odds(x);
        let has_mass = range.whole || (range.has_atom && x == range.low);
        let low = if has_mass { self.inner().log_odds(x - 1.0) } else { high };
        // Where the log odds hardly differ, the curve's slope is better than their difference.
        if high - low > super::NARROW {
            return log_between(self.curve.map(low), self.curve.map(high));
        }
        let logistic = |z: f64| -softplus(z) - softplus(-z);
        let gain = logistic(self.curve.map(high)) - logistic(high) + self.curve.slope(high).ln();
        if high.is_finite() { own + gain } else { own }
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        let log_odds = self.log_odds(x);
        (logistic(log_odds), logistic(-log_odds))
    }

    fn log_tails(&self, x: f64) -> (f64, f64) {
        let log_odds = self.log_odds(x);
        (-softplus(-log_odds), -softplus(log_odds))
    }

    fn quantile(&self, p: f64) -> f64 {
        match self.curve.unmap(p.ln() - (-p).ln_1p()) {
            own if own.abs() < PRECISE && !self.range().whole => {
                self.inner().quantile(logistic(own))
            }
            _ if self.range().has_atom && self.tails(self.range().low).0 >= p => self.range().low,
            // The search only mends rounding.
            own if own.abs() < PRECISE => {
                quantile::search_whole(self, p, self.inner().quantile(logistic(own)))
            }
            _ => quantile::invert(self, p),
        }
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        fill(rng, Open01, out);
        let exact = |p: f64| {
            checkpoint();
            self.quantile(p)
        };
        if out.len() <= LEVELS {
            return out.iter_mut().for_each(|p| *p = exact(*p));
        }
        // The table spans the log odds ±7. One draw in five hundred lies beyond, and is searched
        // for.
        let step = PRECISE / LEVELS as f64;
        let level = |i: usize| exact(logistic(step * i as f64 - 0.5 * PRECISE));
        let (table, whole): (Vec<f64>, _) = ((0..=LEVELS).map(level).collect(), self.range().whole);
        for p in out {
            let place = (p.ln() - (-*p).ln_1p() + 0.5 * PRECISE) / step;
            *p = match table.get(place as usize..place as usize + 2).filter(|_| place >= 0.0) {
                Some(&[low, high]) if !whole => low + place.fract() * (high - low),
                Some(&[low, high]) => {
                    let ends = Bracket { low: low - 1.0, high };
                    ends.bisect(|k| self.tails(k).0 < *p, |ends| Some(ends.middle().floor())).high
                }
                _ => exact(*p),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::distribution::{Normal, Poisson};
    use crate::numeric::integral::integrate;

    fn bent(inner: impl Univariate + 'static) -> Calibrated {
        Calibrated {
            inner: Box::new(inner),
            curve: Curve::new(from_fn(|i| (i as f64).sin() / 3.0)),
        }
    }

    #[test]
    fn zeros_are_the_identity() {
        let curve = Calibration::IDENTITY.curve(3.0);
        for log_odds in [-1e4, -3.0, 0.0, 0.7, 20.0] {
            assert!((curve.map(log_odds) - log_odds).abs() <= 1e-13 * log_odds.abs());
        }
    }

    #[test]
    fn the_density_integrates_to_the_tails_and_quantiles_invert_them() {
        let own = bent(Normal::new(1.0, 2.0));
        for p in [1e-12, 0.01, 0.4, 0.999] {
            let x = own.quantile(p);
            let mass = integrate(|x| own.log_density(x).exp(), f64::NEG_INFINITY, x, 1.0, 2.0);
            assert!(
                (mass / p - 1.0).abs() < 1e-3 && (own.tails(x).0 / p - 1.0).abs() < 1e-7,
                "{p}"
            );
        }
    }

    #[test]
    fn the_probabilities_of_counts_add_up() {
        let own = bent(Poisson { mean: 4.0 });
        let total: f64 = (0..=6).map(|k| own.log_density(f64::from(k)).exp()).sum();
        assert!((total - own.tails(6.0).0).abs() < 1e-12);
    }
}
