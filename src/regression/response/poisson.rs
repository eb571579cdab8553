//! A Poisson count, whose mean is its exposure times the exponential of its score.
//!
//! A fit takes the count over its exposure as the response, with the exposure in the weight.

use super::{Facts, Response, Row, Run};
use crate::distribution::{self, Distribution, Mixture};
use crate::linear::loss::{Marginals, Pointwise, Smooth};
use crate::linear::{each_row, map_values};
use crate::numeric::elementary::exp;
use crate::runtime::Stream;

/// Its loss is eᶠ − y·f.
#[derive(Clone, Copy)]
pub struct Poisson;

fn counts(row: Row) -> distribution::Poisson {
    distribution::Poisson { mean: row.exposure * row.scores[0].exp() }
}

impl Response for Poisson {
    fn facts(&self) -> Facts<'_> {
        Facts { width: 1, conjugate: false, log_link: true, loss: Some(self), noise: 1.0 }
    }

    fn means(&self, scores: &mut [f64]) {
        map_values!(scores, exp);
    }

    fn losses(&self, run: Run) {
        run.evaluate(self);
    }

    fn log_loss(&self, row: Row, y: f64) -> f64 {
        self.at(row.scores[0], y)[0]
    }

    fn draw(&self, row: Row, rng: &mut Stream) -> f64 {
        counts(row).draw_one(rng)
    }

    fn mixture(
        &self,
        parts: &mut dyn Iterator<Item = (f64, Row)>,
    ) -> Option<Box<dyn Distribution>> {
        Some(Box::new(Mixture::new(parts.map(|(weight, row)| (weight, counts(row))))))
    }
}

impl Pointwise for Poisson {
    #[inline(always)]
    fn at(self, f: f64, y: f64) -> [f64; 3] {
        let mean = exp(f);
        [mean - y * f, mean - y, mean]
    }
}

impl Smooth for Poisson {
    const STRIP: f64 = 0.5;

    fn knee(self, y: f64, power: f64) -> f64 {
        (y + 1.0 / power).ln()
    }

    fn smooth_rows(self, rows: Marginals, slopes: &mut [f64], curvatures: &mut [f64]) {
        let Marginals { y, mean, sd } = rows.cut(slopes.len());
        // The mean of a log-normal.
        each_row!(slopes, curvatures, |i, _, _| {
            let expected = exp(mean[i] + 0.5 * sd[i] * sd[i]);
            (expected - y[i], expected)
        });
    }
}
