//! Quantiles of distributions that have no formula for them.

use super::Univariate;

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
    let (mut low, mut high) = (range.low, range.high);
    let mut x = if low < guess && guess < high { guess } else { halfway(low, high) };
    let target = p.min(1.0 - p).ln();
    for round in 0..128 {
        let (below, above) = distribution.log_tails(x);
        let (tail, excess) =
            if p <= 0.5 { (below, below - target) } else { (above, target - above) };
        if excess.is_nan() {
            return excess;
        }
        *(if excess < 0.0 { &mut low } else { &mut high }) = x;
        let next = x - excess * (tail - distribution.log_density(x)).exp();
        if excess.abs() < 1e-8 && next.is_finite() {
            return next.clamp(low, high);
        }
        let reach = 4.0 * (x - guess).abs().max(spread);
        let next = next.clamp(x - reach, x + reach);
        x = match round < 60 && low < next && next < high {
            true => next,
            false if round < 60 && (high - low).is_finite() => 0.5 * (low + high),
            false => halfway(low, high),
        };
        if x <= low || x >= high {
            break;
        }
    }
    high
}

/// The float that has as many others below it as above, between the two.
fn halfway(low: f64, high: f64) -> f64 {
    let flip = |bits: i64| if bits < 0 { i64::MIN - bits } else { bits };
    let middle = flip(low.to_bits() as i64).midpoint(flip(high.to_bits() as i64));
    f64::from_bits(flip(middle) as u64)
}

/// The smallest whole number whose distribution function reaches `p`.
pub fn search_whole(distribution: &(impl Univariate + ?Sized), p: f64, guess: f64) -> f64 {
    let range = distribution.range();
    let reaches = |k: f64| k >= range.high || (k >= range.low && distribution.tails(k).0 >= p);
    let start = guess.round().min(range.high).min(f64::MAX).max(range.low);
    let (mut low, mut high, mut stride) = (start, start, 1.0);
    if reaches(start) {
        loop {
            low = (high - stride).max(range.low - 1.0);
            if !reaches(low) {
                break;
            }
            (high, stride) = (low, 2.0 * stride);
        }
    } else {
        loop {
            high = (low + stride).min(range.high);
            if reaches(high) {
                break;
            }
            (low, stride) = (high, 2.0 * stride);
        }
    }
    loop {
        let middle = (low + 0.5 * (high - low)).floor();
        if middle <= low || middle >= high {
            return high;
        }
        *(if reaches(middle) { &mut high } else { &mut low }) = middle;
    }
}
