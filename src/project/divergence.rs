use crate::distribution::Univariate;
use crate::numeric::elementary::exp_gap;
use crate::numeric::integral::{integrate, sum};

/// Counts with less relative spread than this are normal to ten digits, and floats lie too far
/// apart to sum over them.
const FINEST_SPREAD: f64 = 1e-10;

/// The Kullback–Leibler divergence from `predictive` to `estimate`, in nats, when values below
/// `low` and above `high` are only seen to be so.
pub fn divergence(
    predictive: &dyn Univariate,
    estimate: &dyn Univariate,
    low: f64,
    high: f64,
) -> f64 {
    let (range, covered) = (predictive.range(), estimate.range());
    if covered.low > range.low || covered.high < range.high {
        return f64::INFINITY;
    }
    // h·ln(h/f) − h + f has the same total, and is never negative, so nothing cancels.
    let term = |log_h: f64, log_f: f64| match log_f - log_h {
        _ if log_h == f64::NEG_INFINITY => log_f.exp(),
        excess if excess > 1.0 => log_f.exp() - log_h.exp() * (1.0 + excess),
        excess => log_h.exp() * exp_gap(excess),
    };
    let inside = |x: f64| term(predictive.log_density(x), estimate.log_density(x));
    let (centre, spread) = predictive.bulk();
    if range.whole && spread < FINEST_SPREAD * (centre - range.low).min(range.high - centre) {
        let (mean, sd) = estimate.bulk();
        return 0.5 * (exp_gap(2.0 * (spread / sd).ln()) + ((centre - mean) / sd).powi(2));
    } else if range.whole {
        return sum(inside, range.low, range.high, centre, spread);
    }
    let beyond =
        |from, to| term(predictive.log_interval(from, to), estimate.log_interval(from, to));
    let (low, high) = (low.max(range.low), high.min(range.high));
    beyond(range.low, low) + integrate(inside, low, high, centre, spread) + beyond(high, range.high)
}

/// The differential entropy of a distribution on the real line.
pub fn entropy(distribution: &dyn Univariate) -> f64 {
    let (centre, spread) = distribution.bulk();
    // Measured against the spread, the integrand keeps one sign and a size of about one.
    let offset = spread.ln() - 1.0;
    let term = |y: f64| {
        let log_density = distribution.log_density(y);
        // Below that, the density underflows.
        if log_density > -745.0 { -(log_density + offset) * log_density.exp() } else { 0.0 }
    };
    offset + integrate(term, f64::NEG_INFINITY, f64::INFINITY, centre, spread)
}
