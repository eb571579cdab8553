use cdflib::special::error_fc_scaled;
use rand_distr::StandardNormal;
use spec_math::cephes64::ndtri;

use super::{ExpMoments, Form, Query, Range, Univariate};
use crate::numeric::special::{LN_SQRT_TAU, normal_tails};
use crate::runtime::{Stream, fill};

pub struct Normal {
    mean: f64,
    sd: f64,
    log_peak: f64,
}

impl Normal {
    pub fn new(mean: f64, sd: f64) -> Self {
        Self { mean, sd, log_peak: -sd.ln() - LN_SQRT_TAU }
    }

    #[inline(always)]
    fn standardize(&self, x: f64) -> f64 {
        (x - self.mean) / self.sd
    }
}

impl Univariate for Normal {
    #[inline(always)]
    fn range(&self) -> Range {
        Range::REAL
    }

    #[inline(always)]
    fn vectorises(&self, query: Query) -> bool {
        query == Query::LogDensity
    }

    fn form(&self) -> Form {
        Form::Normal { mean: self.mean, sd: self.sd }
    }

    fn exp_moments(&self) -> Option<ExpMoments> {
        let variance = self.sd * self.sd;
        Some(ExpMoments { log_mean: self.mean + 0.5 * variance, log_ratio: variance })
    }

    fn bulk(&self) -> (f64, f64) {
        (self.mean, self.sd)
    }

    #[inline(always)]
    fn log_density(&self, x: f64) -> f64 {
        self.log_peak - 0.5 * self.standardize(x).powi(2)
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        normal_tails(self.standardize(x))
    }

    fn log_tails(&self, x: f64) -> (f64, f64) {
        let z = self.standardize(x);
        let small = (0.5 * error_fc_scaled(z.abs() * 0.5f64.sqrt())).ln() - 0.5 * z * z;
        let large = (-small.exp()).ln_1p();
        if z < 0.0 { (small, large) } else { (large, small) }
    }

    fn quantile(&self, p: f64) -> f64 {
        self.mean + self.sd * ndtri(p)
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        fill(rng, StandardNormal, out);
        out.iter_mut().for_each(|z| *z = self.mean + self.sd * *z);
    }
}
