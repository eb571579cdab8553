use super::table::sample_counts;
use super::{Binomial, Moments, Range, Univariate, draw_log_gamma};
use crate::numeric::integral;
use crate::numeric::special::{ln_beta_kernel, shares};
use crate::runtime::Stream;

/// A binomial whose probability is Beta(a, b).
pub struct BetaBinomial {
    pub trials: f64,
    pub a: f64,
    pub b: f64,
}

impl Univariate for BetaBinomial {
    fn range(&self) -> Range {
        Range::up_to(self.trials)
    }

    fn moments(&self) -> Option<Moments> {
        let (mean, sd) = self.bulk();
        Some(Moments { mean, sd })
    }

    fn bulk(&self) -> (f64, f64) {
        let ((p, q), count) = (shares(self.a, self.b), self.a + self.b);
        (self.trials * p, (self.trials * p * q * (count + self.trials) / (count + 1.0)).sqrt())
    }

    /// Likelihood times prior over posterior holds at any probability, and nothing cancels at
    /// the posterior mean.
    fn log_density(&self, k: f64) -> f64 {
        let (a, b) = (self.a + k, self.b + (self.trials - k));
        let (p, q) = shares(a, b);
        let likelihood = Binomial { trials: self.trials, p, q }.log_density(k);
        likelihood + ln_beta_kernel(self.a, self.b, p, q) - ln_beta_kernel(a, b, p, q)
    }

    fn tails(&self, k: f64) -> (f64, f64) {
        let (centre, spread) = self.bulk();
        let mass =
            |from, to| integral::sum(|k| self.log_density(k).exp(), from, to, centre, spread);
        if k < centre {
            let below = mass(0.0, k);
            (below, 1.0 - below)
        } else {
            let above = mass(k + 1.0, self.trials);
            (1.0 - above, above)
        }
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        sample_counts(self, rng, out, |rng| {
            let tilt = (draw_log_gamma(self.a, rng) - draw_log_gamma(self.b, rng)).exp();
            let (p, q) = shares(self.a * tilt, self.b);
            Binomial { trials: self.trials, p, q }.draw_one(rng)
        });
    }
}
