use std::ops::Deref;

use rand::RngExt;

use super::quantile::invert;
use super::{Distribution, Moments, Range, Univariate};
use crate::numeric::elementary::ln_1m_exp;
use crate::runtime::Stream;

/// A distribution, given that its value exceeds some entry.
struct Truncated<D> {
    inner: D,
    range: Range,
    /// The log probability of that, or NaN if it cannot be.
    log_mass: f64,
}

/// The distribution itself, if the entry rules nothing out.
pub fn truncated(entry: f64, inner: Box<dyn Distribution>) -> Box<dyn Distribution> {
    Truncated::new(entry, inner).map_or_else(|inner| inner, |own| Box::new(own))
}

/// Lends the same.
pub fn with_entry<R>(
    entry: f64,
    inner: &dyn Distribution,
    work: impl FnOnce(&dyn Distribution) -> R,
) -> R {
    match Truncated::new(entry, inner) {
        Ok(own) => work(&own),
        Err(inner) => work(inner),
    }
}

impl<'a, D: Deref<Target = dyn Distribution + 'a>> Truncated<D> {
    fn new(entry: f64, inner: D) -> Result<Self, D> {
        let Some(own) = (entry > f64::NEG_INFINITY).then(|| inner.univariate()).flatten() else {
            return Err(inner);
        };
        let low = if own.range().whole { entry.floor() + 1.0 } else { entry };
        if low <= own.range().low {
            return Err(inner);
        }
        let (range, log_mass) =
            (Range { low, ..own.range() }, own.log_interval(low, f64::INFINITY));
        let (range, log_mass) =
            if log_mass > f64::NEG_INFINITY { (range, log_mass) } else { (own.range(), f64::NAN) };
        Ok(Self { inner, range, log_mass })
    }

    fn inner<'b>(&'b self) -> &'b dyn Univariate
    where
        'a: 'b,
    {
        self.inner.univariate().expect("only a distribution of one number is truncated")
    }
}

impl<'a, D: Deref<Target = dyn Distribution + 'a> + Send + Sync> Univariate for Truncated<D> {
    fn range(&self) -> Range {
        self.range
    }

    fn bulk(&self) -> (f64, f64) {
        let ((centre, spread), low) = (self.inner().bulk(), self.range.low);
        // Far out, the spread is the inverse of the hazard.
        let spread = spread.min((self.log_mass - self.inner().log_density(low)).exp());
        (centre.max(low + spread).min(low.midpoint(self.range.high)), spread)
    }

    fn moments(&self) -> Option<Moments> {
        (self.range.whole && self.range.low == 1.0).then_some(())?;
        Some(Moments::of(self.inner())?.without_zeros(self.log_mass.exp()))
    }

    fn log_density(&self, x: f64) -> f64 {
        self.inner().log_density(x) - self.log_mass
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        let (below, above) = self.log_tails(x);
        (below.exp(), above.exp())
    }

    fn log_tails(&self, x: f64) -> (f64, f64) {
        if self.log_mass.is_nan() {
            return (f64::NAN, f64::NAN);
        }
        let above = (self.inner().log_tails(x).1 - self.log_mass).min(0.0);
        // Near the entry, the complement has lost its digits.
        let below = || (self.inner().log_interval(self.range.low, x) - self.log_mass).min(0.0);
        (if above < -1.0 { ln_1m_exp(above) } else { below() }, above)
    }

    /// Beyond the support there is nothing to condition on, and nothing to search.
    fn quantile(&self, p: f64) -> f64 {
        if self.log_mass.is_nan() { f64::NAN } else { invert(self, p) }
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        out.fill_with(|| self.quantile(rng.random::<f64>().max(f64::MIN_POSITIVE)));
    }
}
