//! A Poisson count, whose mean is its exposure times the exponential of its score.
//!
//! A fit takes the count over its exposure as the response, with the exposure in the weight.
//!
//! Counts often vary more than a Poisson's. Its loss still finds their means (Wedderburn, 1974),
//! but each row then counts for less, and new counts are negative binomial around those means.

use super::{Dispersed, Facts, NegativeBinomial, Noise, Profile, Residuals, Response, Row, Run};
use crate::distribution::{self, Distribution, Mixture};
use crate::linear::loss::{Marginals, Pointwise, Smooth};
use crate::linear::{each_row, map_values};
use crate::numeric::elementary::exp;
use crate::runtime::Stream;

/// Its loss is row_weight·(eᶠ − y·f).
#[derive(Clone, Copy)]
pub struct Poisson {
    row_weight: f64,
    may_be_dispersed: bool,
}

impl Poisson {
    /// The variance is the mean, whatever the rows say.
    pub const STRICT: Self = Self { row_weight: 1.0, may_be_dispersed: false };
    pub const QUASI: Self = Self { may_be_dispersed: true, ..Self::STRICT };
}

/// What stands in for rows that have a dispersion. Each brings its own.
fn wider() -> NegativeBinomial {
    NegativeBinomial::new(1.0)
}

impl Response for Poisson {
    fn facts(&self) -> Facts<'_> {
        let dispersed = self.may_be_dispersed.then_some(self as _);
        Facts { counts: true, dispersed, ..Facts::log_linear(self) }
    }

    fn means(&self, scores: &mut [f64]) {
        map_values!(scores, exp);
    }

    fn losses(&self, run: Run) {
        run.evaluate(self);
    }

    fn log_loss(&self, row: Row, y: f64) -> f64 {
        row.mean() - y * row.scores[0]
    }

    fn draw(&self, row: Row, rng: &mut Stream) -> f64 {
        match row.dispersion > 0.0 {
            true => wider().draw(row, rng),
            false => distribution::Poisson { mean: row.mean() }.draw_one(rng),
        }
    }

    fn mixture(
        &self,
        parts: &mut dyn Iterator<Item = (f64, Row)>,
    ) -> Option<Box<dyn Distribution>> {
        let mut parts = parts.peekable();
        if parts.peek().is_some_and(|(_, row)| row.dispersion > 0.0) {
            return wider().mixture(&mut parts);
        }
        let counts =
            |(weight, row): (f64, Row)| (weight, distribution::Poisson { mean: row.mean() });
        Some(Box::new(Mixture::new(parts.map(counts))))
    }
}

impl Dispersed for Poisson {
    fn is_optional(&self) -> bool {
        true
    }

    fn given(&self, noise: Noise) -> Box<dyn Response> {
        Box::new(Self { row_weight: noise.row_weight, ..*self })
    }

    fn information(&self, mean: f64, dispersion: f64) -> f64 {
        wider().information(mean, dispersion)
    }

    fn profile<'a>(&self, rows: &'a Residuals) -> Profile<'a> {
        wider().profile(rows)
    }
}

impl Pointwise for Poisson {
    #[inline(always)]
    fn at(self, f: f64, y: f64) -> [f64; 3] {
        let (mean, weight) = (exp(f), self.row_weight);
        [weight * (mean - y * f), weight * (mean - y), weight * mean]
    }
}

impl Smooth for Poisson {
    const STRIP: f64 = 0.5;

    fn knee(self, y: f64, power: f64) -> f64 {
        (y + 1.0 / (power * self.row_weight)).ln()
    }

    fn smooth_rows(self, rows: Marginals, slopes: &mut [f64], curvatures: &mut [f64]) {
        let Marginals { y, mean, sd } = rows.cut(slopes.len());
        // The mean of a log-normal.
        each_row!(slopes, curvatures, |i, _, _| {
            let expected = exp(mean[i] + 0.5 * sd[i] * sd[i]);
            (self.row_weight * (expected - y[i]), self.row_weight * expected)
        });
    }
}
