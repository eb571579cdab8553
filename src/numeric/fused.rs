//! An exponential and a logarithm for the innermost loops of quadrature: half the operations of
//! those in `elementary`, for normal floats only, and good to 1e-14.
//!
//! They belong inside `widened!`. Elsewhere on x86 each fused operation is a function call.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::elementary::{
    ATANH_SERIES, LN_2_HIGH, LN_2_LOW, ROUNDER, inverse_factorials, split_normal,
};

#[inline(always)]
pub fn polynomial<const N: usize>(coefficients: [f64; N], x: f64) -> f64 {
    let mut sum = coefficients[N - 1].mul_add(x, coefficients[N - 2]);
    for pair in (0..N / 2 - 1).rev() {
        sum = sum.mul_add(x * x, coefficients[2 * pair + 1].mul_add(x, coefficients[2 * pair]));
    }
    sum
}

/// eˣ − `less`. It levels off at e⁻⁷⁰⁰ and e⁷⁰⁰.
#[inline(always)]
fn exp_less(x: f64, less: f64) -> f64 {
    let x = x.clamp(-700.0, 700.0);
    let shifted = x.mul_add(LOG2_E, ROUNDER + 1023.0);
    let k = shifted - (ROUNDER + 1023.0);
    let r = k.mul_add(-LN_2_LOW, k.mul_add(-LN_2_HIGH, x));
    let power = f64::from_bits(shifted.to_bits() << 52);
    (r * power).mul_add(polynomial(const { inverse_factorials::<12>(1, 1) }, r), power - less)
}

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    exp_less(x, 0.0)
}

#[inline(always)]
pub fn exp_m1(x: f64) -> f64 {
    exp_less(x, 1.0)
}

#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let (mantissa, power) = split_normal(x, FRAC_1_SQRT_2);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(const { *ATANH_SERIES.first_chunk::<8>().unwrap() }, s * s);
    (s * (s * s)).mul_add(series, power.mul_add(LN_2, 2.0 * s))
}

/// ln(1 + x) for x ≥ 0.
#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    ln(sum) + (x - (sum - 1.0)) * (2.0 - sum).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agree_with_the_standard_library() {
        for x in (-30_000..30_000).map(|i| 10f64.powf(f64::from(i) / 100.0)) {
            let y = x.min(700.0);
            for (got, expected) in [
                (ln(x), x.ln()),
                (ln_1p(x), x.ln_1p()),
                (exp(y), y.exp()),
                (exp_m1(y), y.exp_m1()),
                (exp(-y), (-y).exp()),
            ] {
                assert!((got - expected).abs() <= 1e-14 * expected.abs(), "{x}");
            }
        }
    }
}
