use rand::RngExt;

use super::table::sample_counts;
use super::{Form, LogitBeta, Range, Univariate};
use crate::numeric::far_tails::log_tails;
use crate::numeric::special::{beta_tails, ln_beta_kernel};
use crate::runtime::Stream;

/// `p` and `q` sum to one, and either may be zero. Both are kept for the smaller one's precision.
pub struct Binomial {
    pub trials: f64,
    pub p: f64,
    pub q: f64,
}

impl Binomial {
    pub fn draw_one(&self, rng: &mut Stream) -> f64 {
        let rarer = rand_distr::Binomial::new(self.trials as u64, self.p.min(self.q));
        let count = rarer.map_or(f64::NAN, |rarer| rng.sample(rarer) as f64);
        if self.p < self.q { count } else { self.trials - count }
    }
}

impl Univariate for Binomial {
    fn range(&self) -> Range {
        let low = if self.q > 0.0 { 0.0 } else { self.trials };
        Range { low, ..Range::up_to(if self.p > 0.0 { self.trials } else { 0.0 }) }
    }

    fn form(&self) -> Form {
        Form::Binomial { trials: self.trials, p: self.p, q: self.q }
    }

    fn bulk(&self) -> (f64, f64) {
        (self.trials * self.p, (self.trials * self.p * self.q).sqrt())
    }

    fn log_density(&self, k: f64) -> f64 {
        let log = |p: f64, q: f64| if p < q { p.ln() } else { (-q).ln_1p() };
        let failures = self.trials - k;
        match (k == 0.0, failures == 0.0) {
            (true, true) => 0.0,
            (true, false) => failures * log(self.q, self.p),
            (false, true) => k * log(self.p, self.q),
            _ => ln_beta_kernel(k, failures, self.p, self.q) + (self.trials / (k * failures)).ln(),
        }
    }

    fn tails(&self, k: f64) -> (f64, f64) {
        if self.trials == 1.0 {
            return (self.q, self.p);
        }
        beta_tails(self.trials - k, k + 1.0, self.q, self.p)
    }

    fn log_tails(&self, k: f64) -> (f64, f64) {
        log_tails(self.tails(k), || {
            let (a, b) = (self.trials - k, k + 1.0);
            let (below, above) =
                LogitBeta::new(a, b, (a / b).ln()).log_tails((self.q / self.p).ln());
            // A member at the edge gives NaN, and has no such tail.
            below.min(above).max(f64::NEG_INFINITY)
        })
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        sample_counts(self, rng, out, |rng| self.draw_one(rng));
    }
}
