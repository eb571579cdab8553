//! Means and standard deviations.

use super::{Form, Univariate};
use crate::runtime::Error;

/// A moment is infinite if its integral diverges to one side, and NaN if it does to both.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub mean: f64,
    pub sd: f64,
}

/// The moments of eʸ, in a form that does not overflow.
#[derive(Clone, Copy, Debug)]
pub struct ExpMoments {
    pub log_mean: f64,
    /// ln(1 + variance/mean²).
    pub log_ratio: f64,
}

pub fn no_moments() -> Error {
    Error::invalid("this distribution has no mean or sd")
}

impl Moments {
    pub const INFINITE: Self = Self { mean: f64::INFINITY, sd: f64::INFINITY };
    pub const UNDEFINED: Self = Self { mean: f64::NAN, sd: f64::NAN };

    pub fn of(own: &dyn Univariate) -> Option<Self> {
        match own.form() {
            // For these, the bulk is exact.
            Form::Normal { .. } | Form::NegativeBinomial { .. } | Form::Binomial { .. } => {
                let (mean, sd) = own.bulk();
                Some(Self { mean, sd })
            }
            _ => own.moments(),
        }
    }

    /// Of a Beta(a, b) variable.
    pub fn of_share(a: f64, b: f64) -> Self {
        let total = a + b;
        Self { mean: a / total, sd: (a / total * (b / total) / (total + 1.0)).sqrt() }
    }

    /// Of the total of `k` values from one member of a mixture, by the law of total variance.
    pub fn of_total(members: &[(f64, Self)], k: f64) -> Self {
        let mean: f64 = members.iter().map(|(weight, own)| weight * own.mean).sum();
        if !mean.is_finite() {
            return Self { mean, sd: mean.abs() };
        }
        let spreads = members
            .iter()
            .map(|(weight, own)| weight.sqrt() * own.sd.hypot(k.sqrt() * (own.mean - mean)));
        Self { mean: k * mean, sd: k.sqrt() * spreads.fold(0.0, f64::hypot) }
    }

    /// Of the values that are not zero, which have this probability.
    #[must_use]
    pub fn without_zeros(self, share: f64) -> Self {
        let mean = self.mean / share;
        Self { mean, sd: (self.sd.powi(2) / share - (1.0 - share) * mean * mean).max(0.0).sqrt() }
    }

    /// Of `origin + unit·X`.
    #[must_use]
    pub fn moved(self, origin: f64, unit: f64) -> Self {
        Self { mean: origin + unit * self.mean, sd: unit * self.sd }
    }
}

impl ExpMoments {
    pub const INFINITE: Self = Self { log_mean: f64::INFINITY, log_ratio: f64::INFINITY };

    pub fn plain(self) -> Moments {
        // ln(eʳ − 1), which holds at any r.
        let log_excess = self.log_ratio + (-(-self.log_ratio).exp_m1()).ln();
        Moments { mean: self.log_mean.exp(), sd: (self.log_mean + 0.5 * log_excess).exp() }
    }
}
