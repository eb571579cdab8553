use std::f64::consts::LN_2;

use rand_distr::{Exp1, StandardUniform};

use super::quantile::invert;
use super::{ExpMoments, Form, Moments, Range, Univariate};
use crate::numeric::elementary::{cos_turns, exp_m1, ln_ratio};
use crate::numeric::far_tails::{beta_fraction, log_tails};
use crate::numeric::special::{LN_SQRT_TAU, beta_tails, ln_rising_rest, shares};
use crate::numeric::vector::widened;
use crate::runtime::{Stream, fill};

/// Student's t, with density proportional to (1 + z²/df)^(−(df + 1)/2) at z = (x − loc)/scale.
pub struct StudentT {
    loc: f64,
    scale: f64,
    df: f64,
    log_peak: f64,
}

impl StudentT {
    pub fn new(loc: f64, scale: f64, df: f64) -> Self {
        Self { loc, scale, df, log_peak: ln_rising_rest(0.5 * df, 0.5) - LN_SQRT_TAU - scale.ln() }
    }

    /// ln|z|, which is finite where z is not.
    fn log_distance(&self, x: f64) -> f64 {
        ln_ratio((0.5 * x - 0.5 * self.loc).abs(), self.scale) + LN_2
    }

    /// The logarithm of the tail beyond a far `x`, which is half an incomplete beta function.
    fn log_far_tail(&self, x: f64) -> f64 {
        let (a, (p, q)) = (0.5 * self.df, shares(self.df, ((x - self.loc) / self.scale).powi(2)));
        let log_kernel = self.log_density(x) + self.scale.ln() + self.log_distance(x);
        log_kernel - (2.0 * beta_fraction(a, p, 0.5 * p, a * q - 0.5 * p)).ln()
    }
}

impl Univariate for StudentT {
    fn range(&self) -> Range {
        Range::REAL
    }

    fn form(&self) -> Form {
        Form::Located
    }

    fn moments(&self) -> Option<Moments> {
        let sd = self.scale * (self.df / (self.df - 2.0).max(0.0)).sqrt();
        Some(if self.df > 1.0 { Moments { mean: self.loc, sd } } else { Moments::UNDEFINED })
    }

    fn exp_moments(&self) -> Option<ExpMoments> {
        Some(ExpMoments::INFINITE)
    }

    fn bulk(&self) -> (f64, f64) {
        (self.loc, self.scale * (1.0 + 1.0 / self.df))
    }

    fn log_density(&self, x: f64) -> f64 {
        let z = (x - self.loc) / self.scale;
        // Beyond that, the square would overflow.
        let log_base = if z.abs() < 1e150 {
            (z * z / self.df).ln_1p()
        } else {
            2.0 * self.log_distance(x) - self.df.ln()
        };
        self.log_peak - 0.5 * (self.df + 1.0) * log_base
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        let z = (x - self.loc) / self.scale;
        let (p, q) = shares(self.df, z * z);
        let small = match p < f64::MIN_POSITIVE && x.is_finite() {
            true => self.log_far_tail(x).exp(),
            false => 0.5 * beta_tails(0.5 * self.df, 0.5, p, q).0,
        };
        if z < 0.0 { (small, 1.0 - small) } else { (1.0 - small, small) }
    }

    fn log_tails(&self, x: f64) -> (f64, f64) {
        log_tails(self.tails(x), || {
            if x.is_finite() { self.log_far_tail(x) } else { f64::NEG_INFINITY }
        })
    }

    /// At four degrees of freedom, the family's default, the distribution function is a cubic.
    fn quantile(&self, p: f64) -> f64 {
        if self.df != 4.0 {
            return invert(self, p);
        }
        let (sine, cosine) = (2.0 * p - 1.0, 2.0 * (p * (1.0 - p)).sqrt());
        let (rise, run) = (sine.atan2(cosine) / 3.0).sin_cos();
        self.loc + self.scale * 4.0 * rise * (run / cosine).sqrt()
    }

    /// Bailey's polar method: a radius and an angle, with no rejection, so it vectorises.
    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        let (loc, radius, power) = (self.loc, self.scale * self.df.sqrt(), 2.0 / self.df);
        let mut turns = [0.0; 128];
        for out in out.chunks_mut(turns.len()) {
            widened!({
                fill(rng, Exp1, out);
                fill(rng, StandardUniform, &mut turns[..out.len()]);

                for (x, &turn) in out.iter_mut().zip(&turns) {
                    *x = loc + radius * exp_m1(power * *x).sqrt() * cos_turns(turn);
                }
            });
        }
    }
}
