use super::table::sample_counts;
use super::{Geometric, Moments, Range, Univariate, beta};
use crate::numeric::special::ln_rising_rest;
use crate::runtime::Stream;

/// A geometric whose probability of success is Beta(a, b).
pub struct BetaGeometric {
    pub a: f64,
    pub b: f64,
}

impl BetaGeometric {
    /// ln P(X ≥ k) = ln B(a, b + k) − ln B(a, b), which is symmetric in `a` and `k`.
    fn log_at_least(&self, k: f64) -> f64 {
        let (small, large) = (self.a.min(k), self.a.max(k));
        let rest = ln_rising_rest(self.b, small) - ln_rising_rest(self.b + large, small);
        rest - small * (large / self.b).ln_1p()
    }
}

impl Univariate for BetaGeometric {
    fn range(&self) -> Range {
        Range::COUNTS
    }

    fn moments(&self) -> Option<Moments> {
        let mean = self.b / (self.a - 1.0).max(0.0);
        let excess = self.a / (self.a - 2.0).max(0.0);
        Some(Moments { mean, sd: mean.sqrt() * ((1.0 + mean) * excess).sqrt() })
    }

    fn bulk(&self) -> (f64, f64) {
        Geometric::new(self.a / (self.a + self.b)).bulk()
    }

    fn log_density(&self, k: f64) -> f64 {
        self.log_at_least(k) - ((self.b + k) / self.a).ln_1p()
    }

    fn tails(&self, k: f64) -> (f64, f64) {
        let log_above = self.log_at_least(k + 1.0);
        (-log_above.exp_m1(), log_above.exp())
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        let success = beta(self.a, self.b);
        sample_counts(self, rng, out, |rng| {
            let mut value = [0.0];
            success.sample(rng, &mut value);
            Geometric::new(value[0]).sample(rng, &mut value);
            value[0]
        });
    }
}
