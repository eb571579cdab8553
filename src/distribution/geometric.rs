use rand::RngExt;
use rand_distr::Exp1;

use super::quantile::search_whole;
use super::{Form, Range, Univariate};
use crate::numeric::far_tails::log_tails;
use crate::runtime::Stream;

/// The number of failures before a success: the whole part of an exponential variable.
pub struct Geometric {
    p: f64,
    rate: f64,
}

impl Geometric {
    pub fn new(p: f64) -> Self {
        Self { p, rate: -(-p).ln_1p() }
    }
}

impl Univariate for Geometric {
    fn range(&self) -> Range {
        if self.p < 1.0 { Range::COUNTS } else { Range::up_to(0.0) }
    }

    fn form(&self) -> Form {
        Form::NegativeBinomial { shape: 1.0, mean: self.rate.exp_m1().recip() }
    }

    fn bulk(&self) -> (f64, f64) {
        (1.0 / self.p - 1.0, (1.0 - self.p).sqrt() / self.p)
    }

    fn log_density(&self, k: f64) -> f64 {
        self.p.ln() - if k == 0.0 { 0.0 } else { k * self.rate }
    }

    fn tails(&self, k: f64) -> (f64, f64) {
        let log_above = -(k + 1.0) * self.rate;
        (-log_above.exp_m1(), log_above.exp())
    }

    fn quantile(&self, p: f64) -> f64 {
        // The search only mends rounding.
        search_whole(self, p, -(-p).ln_1p() / self.rate - 0.5)
    }

    fn log_tails(&self, k: f64) -> (f64, f64) {
        log_tails(self.tails(k), || self.tails(k).0.ln().min(-(k + 1.0) * self.rate))
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        out.fill_with(|| (rng.sample::<f64, _>(Exp1) / self.rate).floor());
    }
}
