//! Logarithms, exponentials and a cosine without branches or tables, so that a loop over them
//! vectorises, and forms of them that do not cancel. All are good to a few units in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, SQRT_2, TAU};

/// Adding this rounds a small float to an integer, which then stands in the low bits.
pub(super) const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// ln 2 in two parts; the first has few enough bits to be multiplied exactly.
pub(super) const LN_2_HIGH: f64 = 0.693_359_375;
pub(super) const LN_2_LOW: f64 = -2.121_944_400_546_905_8e-4;

/// 2/3, 2/5, 2/7, …
pub(super) const ATANH_SERIES: [f64; 10] = {
    let (mut series, mut i) = ([0.0; 10], 0);
    while i < 10 {
        series[i] = 2.0 / (2 * i + 3) as f64;
        i += 1;
    }
    series
};

/// 1/first!, 1/(first + stride)!, …
pub(super) const fn inverse_factorials<const N: usize>(first: usize, stride: usize) -> [f64; N] {
    let (mut series, mut factorial, mut k) = ([0.0; N], 1.0, 1);
    while k <= first + stride * (N - 1) {
        factorial *= k as f64;
        if k >= first && (k - first).is_multiple_of(stride) {
            series[(k - first) / stride] = 1.0 / factorial;
        }
        k += 1;
    }
    series
}

/// A polynomial with an even number of coefficients, lowest first. Pairing them halves the chain
/// of dependent operations.
#[inline(always)]
pub fn polynomial<const N: usize>(coefficients: [f64; N], x: f64) -> f64 {
    let mut sum = coefficients[N - 2] + coefficients[N - 1] * x;
    for pair in (0..N / 2 - 1).rev() {
        sum = sum * (x * x) + (coefficients[2 * pair] + coefficients[2 * pair + 1] * x);
    }
    sum
}

/// A positive, normal float as a mantissa from `lowest` to twice that, and a power of two.
#[inline(always)]
pub(super) fn split_normal(x: f64, lowest: f64) -> (f64, f64) {
    let bits = x.to_bits().wrapping_add(1f64.to_bits() - lowest.to_bits());
    let power = f64::from_bits(ROUNDER.to_bits() | bits >> 52) - (ROUNDER + 1023.0);
    (f64::from_bits((bits & ((1 << 52) - 1)) + lowest.to_bits()), power)
}

#[inline(always)]
fn split(x: f64, lowest: f64) -> (f64, f64) {
    let subnormal = x < f64::MIN_POSITIVE;
    let (mantissa, power) =
        split_normal(if subnormal { x * (1u64 << 54) as f64 } else { x }, lowest);
    (mantissa, if subnormal { power - 54.0 } else { power })
}

/// `(s, r)` such that ln(top/bottom) = s·(2 + r), for a ratio within √2 of 1.
#[inline(always)]
fn atanh_form(top: f64, bottom: f64) -> (f64, f64) {
    let s = (top - bottom) / (top + bottom);
    (s, s * s * polynomial(ATANH_SERIES, s * s))
}

#[inline(always)]
fn assemble(power: f64, (s, r): (f64, f64)) -> f64 {
    (power * LN_2 + 2.0 * s) + s * r
}

/// `inside`, unless `x` is at or beyond the edge of the logarithm's domain.
#[inline(always)]
fn or_edge(x: f64, inside: f64) -> f64 {
    let at_edge = if x == 0.0 {
        f64::NEG_INFINITY
    } else if x < 0.0 {
        f64::NAN
    } else {
        x
    };
    if (x > 0.0) & (x < f64::INFINITY) { inside } else { at_edge }
}

/// The power of two in x/y, and the atanh form of the rest.
#[inline(always)]
fn reduce_ratio(x: f64, y: f64) -> (f64, (f64, f64)) {
    let ((top, top_power), (bottom, bottom_power)) = (split(x, 1.0), split(y, 1.0));
    let (high, low) = (top > bottom * SQRT_2, top * SQRT_2 < bottom);
    let (top, top_power) = if low { (2.0 * top, top_power - 1.0) } else { (top, top_power) };
    let (bottom, top_power) =
        if high { (2.0 * bottom, top_power + 1.0) } else { (bottom, top_power) };
    (top_power - bottom_power, atanh_form(top, bottom))
}

/// ln(x/y) for a positive, finite `y`, however close or far apart the two are.
#[inline(always)]
pub fn ln_ratio(x: f64, y: f64) -> f64 {
    let (power, rest) = reduce_ratio(x, y);
    or_edge(x, assemble(power, rest))
}

#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let (mantissa, power) = split(x, FRAC_1_SQRT_2);
    or_edge(x, assemble(power, atanh_form(mantissa, 1.0)))
}

/// The logarithm of a positive float that is known to be neither subnormal nor infinite.
#[inline(always)]
pub fn ln_normal(x: f64) -> f64 {
    let (mantissa, power) = split_normal(x, FRAC_1_SQRT_2);
    assemble(power, atanh_form(mantissa, 1.0))
}

#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    let lost = if (sum > 0.0) & (sum < 1e17) { (x - (sum - 1.0)) / sum } else { 0.0 };
    ln(sum) + lost
}

/// r − 1 − ln r at r = x/y, for a positive, finite `y`: the gap between the logarithm and its
/// tangent.
#[inline(always)]
pub fn ln_gap(x: f64, y: f64) -> f64 {
    let (power, (s, r)) = reduce_ratio(x, y);
    let d = (x - y) / y;
    let gap = if power == 0.0 { s * (d - r) } else { d - assemble(power, (s, r)) };
    if x == 0.0 { f64::INFINITY } else { gap }
}

/// `(k, r, g)` such that eˣ = 2ᵏ·(1 + r + g), with |r| < 0.347.
#[inline(always)]
fn reduce_exp(x: f64) -> (f64, f64, f64) {
    let x = x.clamp(-746.0, 710.0);
    let k = (x * LOG2_E + ROUNDER) - ROUNDER;
    let r = (x - k * LN_2_HIGH) - k * LN_2_LOW;
    (k, r, r * r * polynomial(const { inverse_factorials::<12>(2, 1) }, r))
}

#[inline(always)]
fn power_of_two(k: f64) -> f64 {
    f64::from_bits((k + (ROUNDER + 1023.0)).to_bits() << 52)
}

/// 2ᵏ·(1 + q) − `less`. The power is applied in two halves, either of which is representable.
#[inline(always)]
fn scale_up(k: f64, q: f64, less: f64) -> f64 {
    let half = (0.5 * k + ROUNDER) - ROUNDER;
    let rest = power_of_two(k - half);
    (rest * q + (rest - less * power_of_two(-half))) * power_of_two(half)
}

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let (k, r, gap) = reduce_exp(x);
    let half = (0.5 * k + ROUNDER) - ROUNDER;
    (1.0 + (r + gap)) * power_of_two(k - half) * power_of_two(half)
}

#[inline(always)]
pub fn exp_m1(x: f64) -> f64 {
    let (k, r, gap) = reduce_exp(x);
    scale_up(k, r + gap, 1.0)
}

/// eˣ − 1 − x: the gap between the exponential and its tangent.
#[inline(always)]
pub fn exp_gap(x: f64) -> f64 {
    let (k, r, gap) = reduce_exp(x);
    if k == 0.0 { gap } else { scale_up(k, r + gap, 1.0) - x.min(710.0) }
}

/// ln(1 + eˣ).
#[inline(always)]
pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + ln_1p(exp(-x.abs()))
}

/// 1/(1 + e⁻ˣ).
#[inline(always)]
pub fn logistic(x: f64) -> f64 {
    let small = exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

/// ln(1 − eˣ) for x ≤ 0.
#[inline(always)]
pub fn ln_1m_exp(x: f64) -> f64 {
    if x > -LN_2 { ln(-exp_m1(x)) } else { ln_1p(-exp(x)) }
}

/// ln Σ exp(terms).
pub fn log_sum_exp(terms: impl Iterator<Item = f64>) -> f64 {
    let (peak, sum) = terms.fold((f64::NEG_INFINITY, 0.0), |(peak, sum), term| {
        if term > peak {
            (term, sum * (peak - term).exp() + 1.0)
        } else if term == peak {
            (peak, sum + 1.0)
        } else {
            (peak, sum + (term - peak).exp())
        }
    });
    peak + sum.ln()
}

/// The sine of at most a quarter turn either way.
#[inline(always)]
pub fn sin_acute(angle: f64) -> f64 {
    angle * polynomial(const { inverse_factorials::<12>(1, 2) }, -angle * angle)
}

/// cos(2π·turns).
#[inline(always)]
pub fn cos_turns(turns: f64) -> f64 {
    sin_acute(TAU * (0.25 - (turns - ((turns + ROUNDER) - ROUNDER)).abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(got: f64, expected: f64, at: f64) {
        let close = (got - expected).abs() <= 1e-15 * expected.abs() + 1e-323;
        assert!(got == expected || close, "at {at:e}: {got:e} is not {expected:e}");
    }

    #[test]
    fn agree_with_the_standard_library_over_all_magnitudes() {
        for x in (-32_300..30_800).map(|i| 10f64.powf(f64::from(i) / 100.0)) {
            assert_close(ln(x), x.ln(), x);
            for x in [x, -x] {
                assert_close(exp(x), x.exp(), x);
                assert_close(exp_m1(x), x.exp_m1(), x);
                assert_close(ln_1p(x.max(-1.0)), x.max(-1.0).ln_1p(), x);
            }
        }
        for turns in (-2000..2000).map(|i| f64::from(i) / 1999.0) {
            assert!((cos_turns(turns) - (TAU * turns).cos()).abs() < 1e-15);
        }
    }

    #[test]
    fn edges_follow_the_standard_library() {
        assert_eq!([ln(0.0), ln(f64::INFINITY)], [f64::NEG_INFINITY, f64::INFINITY]);
        assert_eq!([exp(f64::NEG_INFINITY), exp(f64::INFINITY)], [0.0, f64::INFINITY]);
        assert!([ln(-1.0), ln(f64::NAN), exp(f64::NAN)].iter().all(|x| x.is_nan()));
    }

    #[test]
    fn gaps_do_not_cancel() {
        let d = 2f64.powi(-30);
        assert_close(ln_gap(3.0 + 3.0 * d, 3.0), d * d / 2.0 - d.powi(3) / 3.0, d);
        assert_close(exp_gap(d), d * d / 2.0 + d.powi(3) / 6.0, d);
        assert_close(ln_gap(1e-300, 1e300), 600.0 * 10f64.ln() - 1.0, 1e-300);
        assert_close(ln_ratio(1e12 + 1.0, 1e12), 1e-12 - 5e-25, 1e12);
    }
}
