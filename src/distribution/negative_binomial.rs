use super::table::sample_counts;
use super::{Form, LogitBeta, Poisson, Range, Univariate, draw_gamma};
use crate::numeric::far_tails::log_tails;
use crate::numeric::special::{beta_tails, ln_beta_kernel, shares};
use crate::runtime::Stream;

/// A Poisson whose mean is a gamma variable with this shape and mean. The mean may be zero.
pub struct NegativeBinomial {
    pub shape: f64,
    pub mean: f64,
}

impl Univariate for NegativeBinomial {
    fn range(&self) -> Range {
        Poisson { mean: self.mean }.range()
    }

    fn form(&self) -> Form {
        Form::NegativeBinomial { shape: self.shape, mean: self.mean }
    }

    fn bulk(&self) -> (f64, f64) {
        (self.mean, self.mean.sqrt() * (1.0 + self.mean / self.shape).sqrt())
    }

    fn log_density(&self, k: f64) -> f64 {
        if k == 0.0 {
            return -self.shape * (self.mean / self.shape).ln_1p();
        }
        let (p, q) = shares(self.shape, self.mean);
        ln_beta_kernel(self.shape, k, p, q) - k.ln()
    }

    fn tails(&self, k: f64) -> (f64, f64) {
        let (p, q) = shares(self.shape, self.mean);
        beta_tails(self.shape, k + 1.0, p, q)
    }

    fn log_tails(&self, k: f64) -> (f64, f64) {
        log_tails(self.tails(k), || {
            let (below, above) =
                LogitBeta::new(self.shape, k + 1.0, 0.0).log_tails(((k + 1.0) / self.mean).ln());
            // A member at the edge gives NaN, and has no such tail.
            below.min(above).max(f64::NEG_INFINITY)
        })
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        sample_counts(self, rng, out, |rng| {
            Poisson { mean: self.mean * (draw_gamma(self.shape, rng) / self.shape) }.draw_one(rng)
        });
    }
}
