//! The gamma function and its kin, with the large terms that would cancel taken out.

use cdflib::special::{try_beta_inc, try_gamma_inc};

use super::elementary::{exp_m1, ln, ln_1p, ln_gap, ln_ratio, polynomial};

/// ½·ln 2π.
pub const LN_SQRT_TAU: f64 = 0.918_938_533_204_672_8;

/// The asymptotic series are used from here on, and smaller arguments are shifted up by as much.
pub const SHIFT: f64 = 10.0;

/// The Bernoulli numbers B₂, B₄, …
const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];

/// B₂ₖ, divided by the first `order` of 2k and 2k − 1.
const fn bernoulli_series(order: usize) -> [f64; 8] {
    let (mut series, mut i) = (BERNOULLI, 0);
    while i < 8 {
        let k = (2 * i + 2) as f64;
        series[i] /= [1.0, k, k * (k - 1.0)][order];
        i += 1;
    }
    series
}

/// (a + 1)(a + 2)…(a + 9), and its derivative.
#[inline(always)]
fn rising_nine(a: f64) -> (f64, f64) {
    let (mut product, mut slope) = (1.0, 0.0);
    for i in 1..10 {
        slope = slope * (a + f64::from(i)) + product;
        product *= a + f64::from(i);
    }
    (product, slope)
}

/// [`stirling_rest`] from [`SHIFT`] on.
#[inline(always)]
pub fn stirling_series(a: f64) -> f64 {
    let r = 1.0 / a;
    r * polynomial(const { bernoulli_series(2) }, r * r)
}

/// What Stirling's formula leaves: ln Γ(a) − (a − ½)·ln a + a − ½·ln 2π.
#[inline(always)]
pub fn stirling_rest(a: f64) -> f64 {
    let b = if a < SHIFT { a + SHIFT } else { a };
    let series = stirling_series(b);
    if a < SHIFT {
        let cube = b * b * b;
        series + (a + 0.5) * ln_ratio(b, a) + ln_ratio(cube * cube * cube, rising_nine(a).0) - SHIFT
    } else {
        series
    }
}

/// ln a − ψ(a), which is minus the derivative of [`stirling_rest`] plus 1/(2a).
#[inline(always)]
pub fn digamma_gap(a: f64) -> f64 {
    let b = if a < SHIFT { a + SHIFT } else { a };
    let r = 1.0 / b;
    let series = r * (0.5 + r * polynomial(const { bernoulli_series(1) }, r * r));
    if a < SHIFT {
        let (product, slope) = rising_nine(a);
        series + (product + a * slope) / (a * product) - ln_ratio(b, a)
    } else {
        series
    }
}

/// ψ′(a) − 1/a, which is minus the derivative of [`digamma_gap`].
pub fn trigamma_gap(a: f64) -> f64 {
    if a < SHIFT {
        let squares: f64 = (0..10).map(|i| (a + f64::from(i)).powi(-2)).sum();
        return trigamma_gap(a + SHIFT) + 1.0 / (a + SHIFT) - 1.0 / a + squares;
    }
    let r = 1.0 / a;
    r * r * (0.5 + r * polynomial(BERNOULLI, r * r))
}

/// ln Γ(a + c) − ln Γ(a) − c·ln a.
#[inline(always)]
pub fn ln_rising_rest(a: f64, c: f64) -> f64 {
    stirling_rest(a + c) - stirling_rest(a) + (a + c - 0.5) * ln_1p(c / a) - c
}

/// The largest value of ln(xᵃ·e⁻ˣ/Γ(a)), which is at x = a.
#[inline(always)]
pub fn ln_gamma_peak(a: f64) -> f64 {
    0.5 * ln(a) - LN_SQRT_TAU - stirling_rest(a)
}

/// The largest value of ln(pᵃ·(1 − p)ᵇ/B(a, b)), which is at p = a/(a + b).
#[inline(always)]
pub fn ln_beta_peak(a: f64, b: f64) -> f64 {
    let rest = stirling_rest(a + b) - stirling_rest(a) - stirling_rest(b);
    0.5 * ln(a * (b / (a + b))) - LN_SQRT_TAU + rest
}

/// ln(pᵃ·qᵇ/B(a, b)), where p + q = 1.
pub fn ln_beta_kernel(a: f64, b: f64, p: f64, q: f64) -> f64 {
    ln_beta_peak(a, b) - a * ln_gap((a + b) * p, a) - b * ln_gap((a + b) * q, b)
}

/// ln I₀(κ) − κ and 1 − I₁(κ)/I₀(κ): the Bessel functions less what they tend to.
pub fn bessel_gaps(kappa: f64) -> (f64, f64) {
    let (mut term, mut total, mut other) = (1.0, 1.0, 0.0);
    if kappa < 20.0 {
        for k in (1..60).map(f64::from) {
            other += term * 0.5 * kappa / k;
            term *= (0.5 * kappa / k).powi(2);
            total += term;
            if term < 1e-17 * total {
                break;
            }
        }
        return (total.ln() - kappa, 1.0 - other / total);
    }
    // Hankel's expansion, in which I₁'s term is I₀'s times −(2k + 1)/(2k − 1).
    for k in (1..40).map(f64::from).take_while(|&k| k < 3.0 + 720.0 / kappa.min(80.0)) {
        term *= (2.0 * k - 1.0).powi(2) / (8.0 * k * kappa);
        (total, other) = (total + term, other + term * 4.0 * k / (2.0 * k - 1.0));
    }
    (total.ln() - 0.5 * kappa.ln() - LN_SQRT_TAU, other / total)
}

/// The regularised incomplete gamma function and its complement.
pub fn gamma_tails(a: f64, x: f64) -> (f64, f64) {
    if x == f64::INFINITY {
        return (1.0, 0.0);
    }
    if (a + x).is_nan() {
        return (f64::NAN, f64::NAN);
    }
    // The library gives up within rounding of the mean of an enormous shape.
    try_gamma_inc(a, x).unwrap_or_else(|_| normal_tails((x - a) / a.sqrt()))
}

/// The regularised incomplete beta function at `p`, and its complement, where p + q = 1.
pub fn beta_tails(a: f64, b: f64, p: f64, q: f64) -> (f64, f64) {
    if !(a + b + p + q).is_finite() {
        return (f64::NAN, f64::NAN);
    }
    let (p, q) = if p < q { (p, 1.0 - p) } else { (1.0 - q, q) };
    try_beta_inc(a, b, p, q).unwrap_or((f64::NAN, f64::NAN))
}

/// The standard normal probabilities below and above `z`.
pub fn normal_tails(z: f64) -> (f64, f64) {
    let small = 0.5 * libm::erfc(z.abs() * std::f64::consts::FRAC_1_SQRT_2);
    if z < 0.0 { (small, 1.0 - small) } else { (1.0 - small, small) }
}

/// `(a, b)/(a + b)` for non-negative numbers, one of which may be infinite.
pub fn shares(a: f64, b: f64) -> (f64, f64) {
    (1.0 / (1.0 + b / a), 1.0 / (1.0 + a / b))
}

/// The logarithms of the factors by which the shares p and q grow when their logit rises by `t`.
#[inline(always)]
pub fn log_share_ratios(p: f64, q: f64, t: f64) -> (f64, f64) {
    // The larger share's is found first, since it is far smaller than `t` and would cancel.
    let (small, t) = if p < q { (p, t) } else { (q, -t) };
    // Where the exponential would overflow, the smaller share has become 1.
    let rise = if t > 700.0 { 700.0 } else { t };
    let of_large = -ln_1p(small * exp_m1(rise));
    let (of_small, of_large) = (of_large + rise, of_large - (t - rise));
    if p < q { (of_small, of_large) } else { (of_large, of_small) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gamma_remainders_match_mpmath() {
        // a, then the three remainders at 80 digits.
        let table: [[f64; 4]; 6] = [
            [1e-08, 8.29140202720616, 99999982.1565349, 9999999900000002.0],
            [0.3, 0.2360649007482156, 2.2985514178741973, 8.912031212774398],
            [2.5, 0.03316287351993629, 0.2131340912289119, 0.09035775610023486],
            [9.9, 0.008414653894090263, 0.05135444053416284, 0.005272940618639585],
            [10.0, 0.00833056343336287, 0.05083250392732458, 0.005166335681685746],
            [1000000000000000.0, 8.333333333333333e-17, 5e-16, 5.000000000000001e-31],
        ];
        for [a, rest, digamma, trigamma] in table {
            assert!((stirling_rest(a) - rest).abs() < 1e-14 * rest.max(1.0), "{a}");
            assert!((digamma_gap(a) / digamma - 1.0).abs() < 1e-14, "{a}");
            assert!((trigamma_gap(a) / trigamma - 1.0).abs() < 1e-13, "{a}");
        }
    }
}
