//! Quantiles of distributions that have no formula for them.

use super::Univariate;
use crate::numeric::root::{Bracket, Probe};

pub fn invert(distribution: &(impl Univariate + ?Sized), p: f64) -> f64 {
    let (centre, spread) = distribution.bulk();
    // Tukey's approximation to the normal quantile.
    let guess = centre + spread * 4.91 * (p.powf(0.14) - (1.0 - p).powf(0.14));
    if distribution.range().whole {
        search_whole(distribution, p, guess)
    } else {
        search_real(distribution, p, guess, spread)
    }
}

/// Newton's method on the logarithm of the smaller tail, kept inside a shrinking bracket.
pub fn search_real(
    distribution: &(impl Univariate + ?Sized),
    p: f64,
    guess: f64,
    spread: f64,
) -> f64 {
    let range = distribution.range();
    let (ends, target) = (Bracket { low: range.low, high: range.high }, p.min(1.0 - p).ln());
    let newton = |x: f64| {
        let (below, above) = distribution.log_tails(x);
        let (tail, excess) =
            if p <= 0.5 { (below, below - target) } else { (above, target - above) };
        let next = x - excess * (tail - distribution.log_density(x)).exp();
        if excess.is_nan() || (excess.abs() < 1e-8 && next.is_finite()) {
            return Probe::Root(next.clamp(range.low, range.high));
        }
        let reach = 4.0 * (x - guess).abs().max(spread);
        Probe::Miss { excess, next: next.clamp(x - reach, x + reach) }
    };
    let split = |ends: Bracket| match (ends.high - ends.low).is_finite() {
        true => ends.middle(),
        false => ends.median(),
    };
    let start = if ends.contains(guess) { guess } else { ends.median() };
    ends.search(start, newton, split).unwrap_or_else(|ends| ends.high)
}

/// The smallest whole number whose distribution function reaches `p`.
pub fn search_whole(distribution: &(impl Univariate + ?Sized), p: f64, guess: f64) -> f64 {
    let range = distribution.range();
    let reaches = |k: f64| k >= range.high || (k >= range.low && distribution.tails(k).0 >= p);
    let start = guess.round().min(range.high).min(f64::MAX).max(range.low);
    // Strides double away from the guess, until the answer is passed.
    let is_below = !reaches(start);
    let (mut near, mut far, mut stride) = (start, start, if is_below { 1.0 } else { -1.0 });
    while far == start || reaches(far) != is_below {
        (near, far) = (far, (far + stride).clamp(range.low - 1.0, range.high));
        stride *= 2.0;
    }
    let ends = Bracket { low: near.min(far), high: near.max(far) };
    ends.bisect(|k| !reaches(k), |ends| Some(ends.middle().floor())).high
}
