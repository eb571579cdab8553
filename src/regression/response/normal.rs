//! A normal response around its score. Its dispersion is the sd.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Facts, Response, Row, Run};
use crate::distribution::{self, Distribution, Mixture};
use crate::linear::loss::Pointwise;
use crate::runtime::Stream;

#[derive(Clone, Copy)]
pub struct Normal;

impl Pointwise for Normal {
    #[inline(always)]
    fn at(self, f: f64, y: f64) -> [f64; 3] {
        [0.5 * (f - y) * (f - y), f - y, 1.0]
    }
}

impl Response for Normal {
    fn facts(&self) -> Facts<'_> {
        Facts { conjugate: true, ..Facts::PLAIN }
    }

    fn means(&self, _scores: &mut [f64]) {}

    fn losses(&self, run: Run) {
        run.evaluate(self);
    }

    fn log_loss(&self, row: Row, y: f64) -> f64 {
        row.dispersion.ln() + 0.5 * ((y - row.scores[0]) / row.dispersion).powi(2)
    }

    fn draw(&self, row: Row, rng: &mut Stream) -> f64 {
        row.scores[0] + row.dispersion * rng.sample::<f64, _>(StandardNormal)
    }

    fn mixture(
        &self,
        parts: &mut dyn Iterator<Item = (f64, Row)>,
    ) -> Option<Box<dyn Distribution>> {
        let normal = |row: Row| distribution::Normal::new(row.scores[0], row.dispersion);
        Some(Box::new(Mixture::new(parts.map(|(weight, row)| (weight, normal(row))))))
    }
}
