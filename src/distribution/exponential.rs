use rand_distr::Exp1;

use super::{Form, Moments, Range, Univariate};
use crate::numeric::elementary::ln_1m_exp;
use crate::runtime::{Stream, fill};

pub struct Exponential {
    pub rate: f64,
}

impl Univariate for Exponential {
    fn range(&self) -> Range {
        Range::POSITIVE
    }

    fn form(&self) -> Form {
        Form::Gamma { shape: 1.0, log_mean: -self.rate.ln() }
    }

    fn moments(&self) -> Option<Moments> {
        Some(Moments { mean: self.rate.recip(), sd: self.rate.recip() })
    }

    fn bulk(&self) -> (f64, f64) {
        (0.0, 1.0 / self.rate)
    }

    fn log_density(&self, x: f64) -> f64 {
        self.rate.ln() - self.rate * x
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        (-(-self.rate * x).exp_m1(), (-self.rate * x).exp())
    }

    fn log_tails(&self, x: f64) -> (f64, f64) {
        (ln_1m_exp(-self.rate * x), -self.rate * x)
    }

    fn quantile(&self, p: f64) -> f64 {
        -(-p).ln_1p() / self.rate
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        fill(rng, Exp1, out);
        out.iter_mut().for_each(|x| *x /= self.rate);
    }
}
