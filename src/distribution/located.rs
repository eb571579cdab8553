//! Distributions with a location and a scale whose functions all have short formulas.

use std::f64::consts::{EULER_GAMMA, LN_2, SQRT_2};

use rand::distr::Open01;

use super::{ExpMoments, Form, Moments, Query, Range, Univariate};
use crate::numeric::elementary::{exp, ln, ln_1m_exp, ln_1p, softplus};
use crate::numeric::fused;
use crate::numeric::vector::widened;
use crate::runtime::{Stream, fill};

/// π/√6. A logistic variable is the difference of two Gumbels.
const GUMBEL_SD: f64 = 1.282_549_830_161_864;

/// The member at location 0 and scale 1. Its functions vectorise.
pub trait Standard: Copy + Send + Sync + 'static {
    /// Whether it is the logarithm of an exponential variable.
    const IS_LOG_EXPONENTIAL: bool = false;
    const MOMENTS: Moments;

    /// ln E[e^(tZ)], for t ≥ 0.
    fn cumulant(t: f64) -> f64;
    fn log_density(self, z: f64) -> f64;
    /// ln P(Z ≤ z).
    fn log_below(self, z: f64) -> f64;
    fn log_above(self, z: f64) -> f64;
    fn quantile(self, p: f64) -> f64;

    /// The log density, for loops inside `widened!`.
    #[inline(always)]
    fn fused_log_density(self, z: f64) -> f64 {
        self.log_density(z)
    }
}

#[derive(Clone, Copy)]
pub struct Logistic;

impl Standard for Logistic {
    const MOMENTS: Moments = Moments { mean: 0.0, sd: SQRT_2 * GUMBEL_SD };

    fn cumulant(t: f64) -> f64 {
        Gumbel::<true>::cumulant(t) + Gumbel::<false>::cumulant(t)
    }

    #[inline(always)]
    fn log_density(self, z: f64) -> f64 {
        -z.abs() - 2.0 * softplus(-z.abs())
    }

    #[inline(always)]
    fn fused_log_density(self, z: f64) -> f64 {
        -z.abs() - 2.0 * fused::ln(1.0 + fused::exp(-z.abs()))
    }

    #[inline(always)]
    fn log_below(self, z: f64) -> f64 {
        -softplus(-z)
    }

    #[inline(always)]
    fn log_above(self, z: f64) -> f64 {
        self.log_below(-z)
    }

    #[inline(always)]
    fn quantile(self, p: f64) -> f64 {
        ln(p) - ln_1p(-p)
    }
}

#[derive(Clone, Copy)]
pub struct Laplace;

impl Standard for Laplace {
    const MOMENTS: Moments = Moments { mean: 0.0, sd: SQRT_2 };

    fn cumulant(t: f64) -> f64 {
        -(-(t * t).min(1.0)).ln_1p()
    }

    #[inline(always)]
    fn log_density(self, z: f64) -> f64 {
        -z.abs() - LN_2
    }

    #[inline(always)]
    fn log_below(self, z: f64) -> f64 {
        if z < 0.0 { z - LN_2 } else { ln_1p(-0.5 * exp(-z)) }
    }

    #[inline(always)]
    fn log_above(self, z: f64) -> f64 {
        self.log_below(-z)
    }

    #[inline(always)]
    fn quantile(self, p: f64) -> f64 {
        ln(2.0 * p.min(1.0 - p)).copysign(p - 0.5)
    }
}

/// The law of a maximum, or with `MIN` of a minimum, which is the logarithm of a Weibull.
#[derive(Clone, Copy)]
pub struct Gumbel<const MIN: bool>;

impl<const MIN: bool> Gumbel<MIN> {
    /// +1 where the thin tail is the upper one.
    pub const SIGN: f64 = if MIN { 1.0 } else { -1.0 };

    #[inline(always)]
    fn log_thick_tail(z: f64) -> f64 {
        // Below that, 1 − exp(−eᶻ) is eᶻ to every digit.
        if z < -40.0 { z } else { ln_1m_exp(-exp(z)) }
    }
}

impl<const MIN: bool> Standard for Gumbel<MIN> {
    const IS_LOG_EXPONENTIAL: bool = MIN;
    const MOMENTS: Moments = Moments { mean: -Self::SIGN * EULER_GAMMA, sd: GUMBEL_SD };

    fn cumulant(t: f64) -> f64 {
        libm::lgamma((1.0 + Self::SIGN * t).max(0.0))
    }

    #[inline(always)]
    fn log_density(self, z: f64) -> f64 {
        Self::SIGN * z - exp(Self::SIGN * z)
    }

    #[inline(always)]
    fn fused_log_density(self, z: f64) -> f64 {
        (Self::SIGN * z).min(700.0) - fused::exp(Self::SIGN * z)
    }

    #[inline(always)]
    fn log_below(self, z: f64) -> f64 {
        if MIN { Self::log_thick_tail(z) } else { -exp(-z) }
    }

    #[inline(always)]
    fn log_above(self, z: f64) -> f64 {
        if MIN { -exp(z) } else { Self::log_thick_tail(-z) }
    }

    #[inline(always)]
    fn quantile(self, p: f64) -> f64 {
        if MIN { ln(-ln_1p(-p)) } else { -ln(-ln(p)) }
    }
}

pub struct Located<S> {
    standard: S,
    loc: f64,
    scale: f64,
    log_scale: f64,
}

impl<S> Located<S> {
    pub fn new(standard: S, loc: f64, scale: f64) -> Self {
        Self { standard, loc, scale, log_scale: scale.ln() }
    }

    #[inline(always)]
    fn standardize(&self, x: f64) -> f64 {
        ((x - self.loc) / self.scale).clamp(f64::MIN, f64::MAX)
    }
}

impl<S: Standard> Univariate for Located<S> {
    #[inline(always)]
    fn range(&self) -> Range {
        Range::REAL
    }

    #[inline(always)]
    fn vectorises(&self, _: Query) -> bool {
        true
    }

    fn form(&self) -> Form {
        match S::IS_LOG_EXPONENTIAL && self.scale == 1.0 {
            true => Form::LogGamma { shape: 1.0, mode: self.loc },
            false => Form::Located,
        }
    }

    fn moments(&self) -> Option<Moments> {
        Some(S::MOMENTS.moved(self.loc, self.scale))
    }

    fn exp_moments(&self) -> Option<ExpMoments> {
        let (once, twice) = (S::cumulant(self.scale), S::cumulant(2.0 * self.scale));
        // Below this scale the difference cancels, and the first term of its series is as good.
        let is_narrow = self.scale < 1e-5;
        let log_ratio =
            if is_narrow { (S::MOMENTS.sd * self.scale).powi(2) } else { twice - 2.0 * once };
        let own = ExpMoments { log_mean: self.loc + once, log_ratio };
        Some(if once.is_finite() { own } else { ExpMoments::INFINITE })
    }

    fn bulk(&self) -> (f64, f64) {
        // The three standard members have sds from 1.3 to 1.8.
        (self.loc, 1.4 * self.scale)
    }

    #[inline(always)]
    fn log_density(&self, x: f64) -> f64 {
        self.standard.log_density(self.standardize(x)) - self.log_scale
    }

    #[inline(always)]
    fn tails(&self, x: f64) -> (f64, f64) {
        let (below, above) = self.log_tails(x);
        (exp(below), exp(above))
    }

    #[inline(always)]
    fn log_tails(&self, x: f64) -> (f64, f64) {
        let z = self.standardize(x);
        (self.standard.log_below(z), self.standard.log_above(z))
    }

    #[inline(always)]
    fn quantile(&self, p: f64) -> f64 {
        self.loc + self.scale * self.standard.quantile(p)
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        fill(rng, Open01, out);
        widened!(invert(self.standard, self.loc, self.scale, out));
    }
}

#[inline(always)]
fn invert(standard: impl Standard, loc: f64, scale: f64, uniforms: &mut [f64]) {
    for p in uniforms {
        *p = loc + scale * standard.quantile(*p);
    }
}
