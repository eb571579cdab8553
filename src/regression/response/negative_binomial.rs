//! A count with the variance mean + dispersion·mean², whose mean is its exposure times the
//! exponential of its score.
//!
//! Its loss is not linear in the exposure, so a fit takes the exposure's logarithm as an offset.

use super::{Dispersed, Facts, Noise, Profile, Residuals, Response, Row, Run};
use crate::distribution::{self, Distribution, Mixture, Univariate, draw_gamma};
use crate::linear::loss::{Logistic, Marginals, Pointwise, Smooth};
use crate::linear::{BLOCK, map_values};
use crate::numeric::elementary::{exp, ln_1p};
use crate::numeric::special::ln_rising_rest;
use crate::numeric::vector::{inlined, weighted_sums};
use crate::runtime::Stream;

/// The terms of the quick profile are about y·ln y. Beyond this count they cancel too many digits.
const LARGE_COUNT: f64 = 1e6;

/// With g = f − ln(shape), its loss is shape·ln(1 + eᵍ) + y·ln(1 + e⁻ᵍ): that of so many failures
/// and successes at the log odds g. The shape is the inverse of the dispersion.
#[derive(Clone, Copy)]
pub struct NegativeBinomial {
    shape: f64,
    log_shape: f64,
}

impl NegativeBinomial {
    pub fn new(dispersion: f64) -> Self {
        Self { shape: dispersion.recip(), log_shape: -dispersion.ln() }
    }
}

fn counts(row: Row) -> distribution::NegativeBinomial {
    distribution::NegativeBinomial { shape: row.dispersion.recip(), mean: row.mean() }
}

impl Response for NegativeBinomial {
    fn facts(&self) -> Facts<'_> {
        Facts { counts: true, dispersed: Some(self), ..Facts::log_linear(self) }
    }

    fn means(&self, scores: &mut [f64]) {
        map_values!(scores, exp);
    }

    fn losses(&self, run: Run) {
        run.evaluate(self);
    }

    fn log_loss(&self, row: Row, y: f64) -> f64 {
        -counts(row).log_density(y)
    }

    fn draw(&self, row: Row, rng: &mut Stream) -> f64 {
        let factor = draw_gamma(row.dispersion.recip(), rng) * row.dispersion;
        distribution::Poisson { mean: row.mean() * factor }.draw_one(rng)
    }

    fn mixture(
        &self,
        parts: &mut dyn Iterator<Item = (f64, Row)>,
    ) -> Option<Box<dyn Distribution>> {
        Some(Box::new(Mixture::new(parts.map(|(weight, row)| (weight, counts(row))))))
    }
}

impl Dispersed for NegativeBinomial {
    fn is_optional(&self) -> bool {
        false
    }

    fn given(&self, noise: Noise) -> Box<dyn Response> {
        Box::new(Self::new(noise.dispersion))
    }

    fn information(&self, mean: f64, dispersion: f64) -> f64 {
        (mean.recip() + dispersion).recip()
    }

    /// With k = 1/dispersion, a row adds ln(Γ(y + k)/(Γ(k)·kʸ)) − (y + k − h/2)·ln(1 + mean/k) for
    /// a leverage h. The first term is found once for each distinct count.
    fn profile<'a>(&self, rows: &'a Residuals) -> Profile<'a> {
        let (large, small): (Vec<usize>, Vec<usize>) =
            (0..rows.y.len()).partition(|&i| rows.y[i] > LARGE_COUNT);
        let mut tally: Vec<_> = small.iter().map(|&i| (rows.y[i], rows.weights[i])).collect();
        tally.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let total = |same: &[(f64, f64)]| (same[0].0, same.iter().map(|row| row.1).sum());
        let tally: Vec<(f64, f64)> = tally.chunk_by(|a, b| a.0 == b.0).map(total).collect();
        let adjusted = |i: usize| rows.y[i] - 0.5 * rows.leverages[i] / rows.weights[i];
        let (means, adjusted, weights): (Vec<f64>, Vec<f64>, Vec<f64>) =
            small.iter().map(|&i| (rows.means[i], adjusted(i), rows.weights[i])).collect();
        Box::new(move |dispersion| {
            let shape = dispersion.recip();
            let term = inlined!(move |mean: f64, y: f64| [(y + shape) * ln_1p(dispersion * mean)]);
            let exact = |&i: &usize| {
                let own = distribution::NegativeBinomial { shape, mean: rows.means[i] };
                rows.weights[i] * own.log_density(rows.y[i])
                    + 0.5 * rows.leverages[i] * ln_1p(dispersion * own.mean)
            };
            tally.iter().map(|&(y, weight)| weight * ln_rising_rest(shape, y)).sum::<f64>()
                - weighted_sums(&means, &adjusted, &weights, term)[0]
                + large.iter().map(exact).sum::<f64>()
        })
    }
}

impl Pointwise for NegativeBinomial {
    #[inline(always)]
    fn at(self, f: f64, y: f64) -> [f64; 3] {
        let odds = f - self.log_shape;
        let (failure, success) = (Logistic.at(odds, 0.0), Logistic.at(odds, 1.0));
        [
            self.shape * failure[0] + y * success[0],
            self.shape * failure[1] + y * success[1],
            (self.shape + y) * failure[2],
        ]
    }
}

impl Smooth for NegativeBinomial {
    /// That of the Poisson, which it tends to.
    const STRIP: f64 = 0.5;

    fn knee(self, y: f64, power: f64) -> f64 {
        (y + self.shape.min(1.0 / power)).ln()
    }

    fn smooth_rows(self, rows: Marginals, slopes: &mut [f64], curvatures: &mut [f64]) {
        let Marginals { y, mean, sd } = rows.cut(slopes.len());
        let mut space = [[0.0; BLOCK]; 2];
        let [odds, likelier] = space.each_mut().map(|part| &mut part[..y.len()]);
        // The slope of the likelier outcome's loss is the smaller, and keeps its digits.
        for i in 0..y.len() {
            odds[i] = mean[i] - self.log_shape;
            likelier[i] = f64::from(odds[i] > 0.0);
        }
        Logistic.smooth_rows(Marginals { y: likelier, mean: odds, sd }, slopes, curvatures);
        for i in 0..y.len() {
            let rest = if odds[i] > 0.0 { self.shape } else { -y[i] };
            slopes[i] = (self.shape + y[i]) * slopes[i] + rest;
            curvatures[i] *= self.shape + y[i];
        }
    }
}
