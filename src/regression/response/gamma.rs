//! A positive amount with the variance dispersion·mean², whose mean is the exponential of its
//! score.

use super::{Dispersed, Facts, Noise, Profile, Residuals, Response, Row, Run};
use crate::distribution::{Distribution, Mixture, draw_log_gamma, gamma};
use crate::linear::loss::{Marginals, Pointwise, Smooth};
use crate::linear::{each_row, map_values};
use crate::numeric::elementary::{exp, exp_gap, ln_gap};
use crate::numeric::special::ln_gamma_peak;
use crate::runtime::Stream;

/// An exact fit leaves this dispersion. Under a smaller one, the rows' precision would drown the
/// prior's in rounding.
const LEAST_DISPERSION: f64 = 1e-10;

/// Its loss is shape·(y·e⁻ᶠ + f). The shape is the inverse of the dispersion.
#[derive(Clone, Copy)]
pub struct Gamma {
    pub shape: f64,
}

impl Response for Gamma {
    fn facts(&self) -> Facts<'_> {
        Facts { dispersed: Some(self), ..Facts::log_linear(self) }
    }

    fn means(&self, scores: &mut [f64]) {
        map_values!(scores, exp);
    }

    fn losses(&self, run: Run) {
        run.evaluate(self);
    }

    fn log_loss(&self, row: Row, y: f64) -> f64 {
        let shape = row.dispersion.recip();
        shape * exp_gap(y.ln() - row.scores[0]) - ln_gamma_peak(shape)
    }

    fn draw(&self, row: Row, rng: &mut Stream) -> f64 {
        // At a tiny shape a draw may underflow, and 0 is outside the support.
        (row.scores[0] + draw_log_gamma(row.dispersion.recip(), rng)).exp().max(f64::MIN_POSITIVE)
    }

    fn mixture(
        &self,
        parts: &mut dyn Iterator<Item = (f64, Row)>,
    ) -> Option<Box<dyn Distribution>> {
        let amounts =
            |row: Row| gamma(row.dispersion.recip(), (row.dispersion * row.mean()).recip());
        Some(Box::new(Mixture::new(parts.map(|(weight, row)| (weight, amounts(row))))))
    }
}

impl Dispersed for Gamma {
    fn is_optional(&self) -> bool {
        false
    }

    fn given(&self, noise: Noise) -> Box<dyn Response> {
        Box::new(Self { shape: noise.dispersion.recip() })
    }

    fn information(&self, _mean: f64, dispersion: f64) -> f64 {
        dispersion.recip()
    }

    /// The rows count only through their deviance.
    fn profile<'a>(&self, rows: &'a Residuals) -> Profile<'a> {
        let gap = |i: usize| rows.weights[i] * ln_gap(rows.y[i], rows.means[i]);
        let [count, leverage] = [&rows.weights, &rows.leverages].map(|all| all.iter().sum::<f64>());
        let half_deviance =
            (0..rows.y.len()).map(gap).sum::<f64>().max(0.5 * count * LEAST_DISPERSION);
        Box::new(move |dispersion| {
            count * ln_gamma_peak(dispersion.recip()) - half_deviance / dispersion
                + 0.5 * leverage * dispersion.ln()
        })
    }
}

impl Pointwise for Gamma {
    #[inline(always)]
    fn at(self, f: f64, y: f64) -> [f64; 3] {
        let ratio = y * exp(-f);
        [self.shape * (ratio + f), self.shape * (1.0 - ratio), self.shape * ratio]
    }
}

impl Smooth for Gamma {
    const STRIP: f64 = 0.5;

    fn knee(self, y: f64, power: f64) -> f64 {
        (y / (1.0 + 1.0 / (power * self.shape))).ln()
    }

    fn smooth_rows(self, rows: Marginals, slopes: &mut [f64], curvatures: &mut [f64]) {
        let Marginals { y, mean, sd } = rows.cut(slopes.len());
        // The mean of a log-normal.
        each_row!(slopes, curvatures, |i, _, _| {
            let ratio = y[i] * exp(0.5 * sd[i] * sd[i] - mean[i]);
            (self.shape * (1.0 - ratio), self.shape * ratio)
        });
    }
}
