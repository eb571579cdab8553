use rand::RngExt;
use rand_distr::StandardNormal;

use super::table::sample_counts;
use super::{Form, LogGamma, Query, Range, Univariate};
use crate::numeric::elementary::{ln, ln_gap};
use crate::numeric::far_tails::log_tails;
use crate::numeric::special::{gamma_tails, ln_gamma_peak};
use crate::runtime::Stream;

/// The mean may be zero.
pub struct Poisson {
    pub mean: f64,
}

impl Poisson {
    pub fn draw_one(&self, rng: &mut Stream) -> f64 {
        match rand_distr::Poisson::new(self.mean) {
            // The library's acceptance test cancels at huge means, where the normal limit is good.
            Ok(poisson) if self.mean < 1e12 => rng.sample(poisson),
            _ if self.mean == f64::INFINITY => self.mean,
            _ => (self.mean + self.mean.sqrt() * rng.sample::<f64, _>(StandardNormal)).round(),
        }
    }
}

impl Univariate for Poisson {
    #[inline(always)]
    fn range(&self) -> Range {
        if self.mean > 0.0 { Range::COUNTS } else { Range::up_to(0.0) }
    }

    #[inline(always)]
    fn vectorises(&self, query: Query) -> bool {
        query == Query::LogDensity
    }

    fn form(&self) -> Form {
        Form::NegativeBinomial { shape: f64::INFINITY, mean: self.mean }
    }

    fn bulk(&self) -> (f64, f64) {
        (self.mean, self.mean.sqrt())
    }

    #[inline(always)]
    fn log_density(&self, k: f64) -> f64 {
        if k == 0.0 { -self.mean } else { ln_gamma_peak(k) - ln(k) - k * ln_gap(self.mean, k) }
    }

    fn tails(&self, k: f64) -> (f64, f64) {
        let (above, below) = gamma_tails(k + 1.0, self.mean);
        (below, above)
    }

    /// A count exceeds k if the next event comes before the mean.
    fn log_tails(&self, k: f64) -> (f64, f64) {
        log_tails(self.tails(k), || {
            let (above, below) = LogGamma::new(k + 1.0, (k + 1.0).ln()).log_tails(self.mean.ln());
            // A member at the edge gives NaN, and has no such tail.
            below.min(above).max(f64::NEG_INFINITY)
        })
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        sample_counts(self, rng, out, |rng| self.draw_one(rng));
    }
}
