//! Integrals and long sums of smooth functions, by double-exponential quadrature.

use std::f64::consts::{FRAC_PI_2, PI};

use once_cell::race::OnceBox;

/// So many terms at either end of a long sum are added one by one.
const EDGE_TERMS: f64 = 64.0;

/// ∫ f over `low..high`, which may be infinite. Most of the mass should lie within a few
/// `spread` of `centre`; the tails may be heavy and the ends singular. It is NaN if the rule does
/// not settle.
pub fn integrate(f: impl Fn(f64) -> f64, low: f64, high: f64, centre: f64, spread: f64) -> f64 {
    if !(low < high) {
        return 0.0;
    }
    let centre = centre.clamp(low, high);
    // Each node is placed from the nearer of the centre and the end, so that neither rounds it
    // away.
    let side = |sign: f64, end: f64| {
        let at =
            |out: f64, rest: f64| if rest < out { end - sign * rest } else { centre + sign * out };
        outward(|out, rest| f(at(out, rest)), sign * (end - centre), spread)
    };
    side(-1.0, low) + side(1.0, high)
}

/// Σ f(k) over the whole numbers from `low` to `high`, for an `f` that is smooth between them.
pub fn sum(f: impl Fn(f64) -> f64, low: f64, high: f64, centre: f64, spread: f64) -> f64 {
    let exact =
        |from: f64, to: f64| (0..=(to - from) as i64).map(|i| f(from + i as f64)).sum::<f64>();
    // Over a long, smooth stretch the sum is the integral, with Euler and Maclaurin's correction.
    let smooth = |from: f64, to: f64| {
        let slope = |k: f64| if k.is_finite() { f(k + 0.5) - f(k - 0.5) } else { 0.0 };
        integrate(&f, from, to, centre, spread.max(1.0)) + (slope(from) - slope(to)) / 24.0
    };
    if high - low <= 4.0 * EDGE_TERMS {
        return exact(low, high);
    }
    if spread < 8.0 {
        let reach = 16.0 + 10.0 * spread;
        let (from, to) = ((centre - reach).floor().max(low), (centre + reach).ceil().min(high));
        let body = exact(from, to);
        let matters = |k: f64| f(k).abs() > 1e-13 * body.abs();
        let left = if from > low && matters(from) { smooth(low - 0.5, from - 0.5) } else { 0.0 };
        let right = if to < high && matters(to) { smooth(to + 0.5, high + 0.5) } else { 0.0 };
        return left + body + right;
    }
    let last = if high.is_finite() { exact(high - EDGE_TERMS + 1.0, high) } else { 0.0 };
    exact(low, low + EDGE_TERMS - 1.0)
        + smooth(low + EDGE_TERMS - 0.5, high - EDGE_TERMS + 0.5)
        + last
}

/// The Gauss–Legendre nodes on (0, 1), each with its weight. There are at most 32.
pub fn gauss_legendre(count: usize) -> &'static [(f64, f64)] {
    static RULES: [OnceBox<Vec<(f64, f64)>>; 33] = [const { OnceBox::new() }; 33];
    let n = count as f64;
    let node = |index: usize| {
        let (mut x, mut slope) = (-(PI * (index as f64 + 0.75) / (n + 0.5)).cos(), 0.0);
        for _ in 0..6 {
            let step = |(before, value): (f64, f64), k: f64| {
                (value, ((2.0 * k + 1.0) * x * value - k * before) / (k + 1.0))
            };
            let (before, value) = (1..count).map(|k| k as f64).fold((1.0, x), step);
            slope = n * (before - x * value) / (1.0 - x * x);
            x -= value / slope;
        }
        (0.5 * (x + 1.0), 1.0 / ((1.0 - x * x) * slope * slope))
    };
    RULES[count].get_or_init(|| Box::new((0..count).map(node).collect()))
}

/// ∫ f from 0 to `length`, with nodes that thin out beyond `spread`. `f` is given a node's
/// distances from both ends.
fn outward(f: impl Fn(f64, f64) -> f64, length: f64, spread: f64) -> f64 {
    if !(length > 0.0) {
        return 0.0;
    }
    let term = |t: f64| {
        // The distance is the harmonic sum of `length` and `free`, so it never passes the end.
        let free = spread.min(length) * (FRAC_PI_2 * t.sinh()).exp();
        let shrink = 1.0 / (1.0 + free / length);
        let value =
            f(free * shrink, length * shrink) * free * shrink * shrink * FRAC_PI_2 * t.cosh();
        // Only the outermost nodes, which round onto an end, are not finite.
        if value.is_finite() || t.abs() < 2.0 { value } else { 0.0 }
    };
    let mut step = 0.25;
    let coarse: Vec<f64> = (-16..=26).map(|i| term(f64::from(i) * step)).collect();
    let mut total = step * coarse.iter().sum::<f64>();
    let matters = |value: &f64| value.abs() > 1e-14 * total.abs();
    let (Some(first), Some(last)) =
        (coarse.iter().position(matters), coarse.iter().rposition(matters))
    else {
        return total;
    };
    let (from, mut count) = ((first as f64 - 17.0) * step, last - first + 2);
    let mut change = f64::NAN;
    for _ in 0..6 {
        let between: f64 = (0..count).map(|i| term(from + (i as f64 + 0.5) * step)).sum();
        change = 0.5 * (step * between - total);
        (total, step, count) = (total + change, 0.5 * step, 2 * count);
        if change.abs() <= 1e-6 * total.abs() + 1e-17 {
            return total;
        }
    }
    // A kink or rounding noise only slows the rule down. Beyond that, it has not seen the mass.
    if change.abs() <= 1e-3 * total.abs() + 1e-12 { total } else { f64::NAN }
}

/// The points and weights of the Gauss–Hermite rule for the standard normal distribution. They come
/// from the eigenvectors of the Jacobi matrix (Golub and Welsch, 1969).
pub fn hermite_rule(count: usize) -> Vec<(f64, f64)> {
    let jacobi = faer::Mat::from_fn(count, count, |i, j| f64::from(i == j + 1) * (i as f64).sqrt());
    let eigen = jacobi.self_adjoint_eigen(faer::Side::Lower).expect("the matrix is fixed");
    (0..count).map(|k| (eigen.S()[k], eigen.U()[(0, k)].powi(2))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const INFINITY: f64 = f64::INFINITY;

    #[test]
    fn integrates_light_tails_heavy_tails_and_singular_ends() {
        let gauss = integrate(|x| (-(x - 5.0) * (x - 5.0)).exp(), -INFINITY, INFINITY, 4.5, 2.0);
        assert!((gauss - PI.sqrt()).abs() < 1e-9);
        assert!((integrate(|x| (1.0 + x).powf(-1.1), 0.0, INFINITY, 1.0, 1.0) - 10.0).abs() < 1e-8);
        assert!((integrate(|x| x.powf(-0.5), 0.0, 1.0, 0.0, 1.0) - 2.0).abs() < 1e-9);
    }

    #[test]
    fn an_integral_that_does_not_settle_is_nan() {
        assert!(integrate(|x| (1e6 * x).sin(), 0.0, 1.0, 0.5, 1.0).is_nan());
    }

    #[test]
    fn gauss_legendre_is_exact_for_polynomials() {
        for count in [1, 2, 7, 32] {
            let moment: f64 = gauss_legendre(count)
                .iter()
                .map(|(x, weight)| weight * x.powi(2 * count as i32 - 1))
                .sum();
            assert!((moment * 2.0 * count as f64 - 1.0).abs() < 1e-13);
        }
    }

    #[test]
    fn sums_slow_series() {
        for spread in [1.0, 100.0] {
            assert!((sum(|k| k.powi(-2), 1.0, INFINITY, 1.0, spread) - PI * PI / 6.0).abs() < 1e-8);
        }
        assert!((sum(|k| k, 0.0, 1e6, 5e5, 3e5) / (5e5 * (1e6 + 1.0)) - 1.0).abs() < 1e-10);
    }
}
