use std::sync::Arc;

use spec_math::cephes64::ndtri;

use super::Scores;
use crate::distribution::{Normal, Range, Univariate};
use crate::numeric::special::{LN_SQRT_TAU, normal_tails};
use crate::runtime::Stream;

/// A member's average of several values, on its latent scale: `origin` plus `unit` times the
/// table's variable.
pub struct Average {
    pub scores: Arc<Scores>,
    pub origin: f64,
    pub unit: f64,
}

impl Average {
    fn score(&self, y: f64) -> (f64, f64) {
        self.scores.score((y - self.origin) / self.unit)
    }

    fn value(&self, z: f64) -> f64 {
        self.origin + self.unit * self.scores.value(z).0
    }
}

impl Univariate for Average {
    fn range(&self) -> Range {
        Range::REAL
    }

    fn bulk(&self) -> (f64, f64) {
        let (median, slope) = self.scores.value(0.0);
        (self.origin + self.unit * median, self.unit * slope)
    }

    fn log_density(&self, y: f64) -> f64 {
        let (z, slope) = self.score(y);
        (slope / self.unit).ln() - 0.5 * z * z - LN_SQRT_TAU
    }

    fn tails(&self, y: f64) -> (f64, f64) {
        normal_tails(self.score(y).0)
    }

    fn log_tails(&self, y: f64) -> (f64, f64) {
        Normal::new(0.0, 1.0).log_tails(self.score(y).0)
    }

    fn quantile(&self, p: f64) -> f64 {
        self.value(ndtri(p))
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        Normal::new(0.0, 1.0).sample(rng, out);
        out.iter_mut().for_each(|z| *z = self.value(*z));
    }
}
