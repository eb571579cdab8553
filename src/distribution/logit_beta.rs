use super::log_gamma::add_log_gammas;
use super::{ExpMoments, Form, Link, Mapped, Query, Range, Univariate};
use crate::numeric::elementary::exp_gap;
use crate::numeric::far_tails::{beta_fraction, log_tails};
use crate::numeric::special::{beta_tails, ln_beta_peak, log_share_ratios, shares};
use crate::runtime::Stream;

/// The logit of a Beta(a, b) variable, moved so that its peak, at ln(a/b), lies at `mode`.
/// It is also the logarithm of a ratio of two gamma variables.
pub struct LogitBeta {
    a: f64,
    b: f64,
    mode: f64,
    log_peak: f64,
}

impl LogitBeta {
    pub fn new(a: f64, b: f64, mode: f64) -> Self {
        Self { a, b, mode, log_peak: ln_beta_peak(a, b) }
    }
}

pub fn beta(a: f64, b: f64) -> Mapped<LogitBeta> {
    Mapped { link: Link::Logit { odds: a / b }, inner: LogitBeta::new(a, b, 0.0) }
}

impl Univariate for LogitBeta {
    #[inline(always)]
    fn range(&self) -> Range {
        Range::REAL
    }

    #[inline(always)]
    fn vectorises(&self, query: Query) -> bool {
        query == Query::LogDensity
    }

    fn form(&self) -> Form {
        Form::LogitBeta { a: self.a, b: self.b }
    }

    /// Those of a beta prime variable.
    fn exp_moments(&self) -> Option<ExpMoments> {
        let (a, b) = (self.a, self.b);
        let log_ratio = ((a + b - 1.0) / a / (b - 2.0).max(0.0)).ln_1p();
        let own = ExpMoments { log_mean: self.mode - (-1.0 / b).ln_1p(), log_ratio };
        Some(if b > 1.0 { own } else { ExpMoments::INFINITE })
    }

    fn bulk(&self) -> (f64, f64) {
        let variance = |shape: f64| (1.0 + 0.5 / shape) / shape;
        (self.mode - 0.5 / self.a + 0.5 / self.b, (variance(self.a) + variance(self.b)).sqrt())
    }

    #[inline(always)]
    fn log_density(&self, y: f64) -> f64 {
        let (a, b) = (self.a, self.b);
        let (log_p, log_q) = log_share_ratios(a / (a + b), b / (a + b), y - self.mode);
        self.log_peak - a * exp_gap(log_p) - b * exp_gap(log_q)
    }

    fn tails(&self, y: f64) -> (f64, f64) {
        let (p, q) = shares(self.a * (y - self.mode).exp(), self.b);
        if p.min(q) * (1.0 + self.a + self.b) > 1e-100 {
            return beta_tails(self.a, self.b, p, q);
        }
        let log_small = self.log_density(y) - (if p < q { self.a } else { self.b }).ln();
        let (small, large) = (log_small.exp(), -log_small.exp_m1());
        if p < q { (small, large) } else { (large, small) }
    }

    fn log_tails(&self, y: f64) -> (f64, f64) {
        log_tails(self.tails(y), || {
            // An upper tail is the lower one of the mirror image.
            let (a, b) = if y < self.mode { (self.a, self.b) } else { (self.b, self.a) };
            let drop = -(y - self.mode).abs();
            let (p, q) = shares(a * drop.exp(), b);
            self.log_density(y) - beta_fraction(a, p, b * p, -a * q * drop.exp_m1()).ln()
        })
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        out.fill(self.mode);
        add_log_gammas(self.a, 1.0, rng, out);
        add_log_gammas(self.b, -1.0, rng, out);
    }
}
