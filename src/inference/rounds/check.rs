//! Compares a Gaussian approximation with the exact density, by importance sampling.

use faer::{Col, Mat};
use rand_distr::{ChiSquared, Distribution, StandardNormal};

use crate::inference::sampling::{Gaussian, normalize};
use crate::numeric::matrix::columns;
use crate::runtime::{Result, Stream, fill};

const DRAWS: usize = 1000;
/// The effective share of the draws below which the weights themselves show a poor fit.
const LEAST_EFFICIENCY: f64 = 0.6;
/// Either error changes the coverage of a 95% interval by about a point or less.
pub const MOST_SD_ERROR: f64 = 0.05;
pub const MOST_MEAN_ERROR: f64 = 0.1;

#[derive(Clone, Debug)]
pub struct Check {
    /// The effective share of the weighted draws.
    pub efficiency: f64,
    /// The largest relative error of an sd.
    pub sd_error: f64,
    /// The largest error of a mean, in sds.
    pub mean_error: f64,
    /// The Gaussian with the weighted moments.
    pub corrected: Option<Gaussian>,
    /// The draws, and their weights under the exact density and under the Gaussian.
    points: Vec<f64>,
    weights: [Vec<f64>; 2],
}

impl Check {
    /// `log_density` maps rows of points to the exact log density, up to a constant.
    pub fn new(
        gaussian: &Gaussian,
        rng: &mut Stream,
        log_density: impl FnOnce(&[f64]) -> Result<Vec<f64>>,
    ) -> Result<Self> {
        let size = gaussian.size();
        let (standard, log_proposal) = propose(size, rng);
        let points = gaussian.placed(&standard);
        let mut exact = log_density(&points)?;
        let standard = columns(&standard, size);
        let mut own: Vec<f64> = standard.col_iter().map(|z| -0.5 * z.squared_norm_l2()).collect();
        let [efficiency, _] = [&mut exact, &mut own].map(|weights| {
            weights.iter_mut().zip(&log_proposal).for_each(|(weight, less)| *weight -= less);
            normalize(weights).1 / DRAWS as f64
        });
        // The Gaussian's own moments are known, so they serve as a control variate.
        let excess = Col::from_fn(DRAWS, |i| exact[i] - own[i]);
        let shift = standard * &excess;
        let covariance = Mat::<f64>::identity(size, size)
            + standard * excess.as_diagonal() * standard.transpose()
            - &shift * shift.transpose();
        let corrected = gaussian.with_moments(&shift, covariance);
        let (mut sd_error, mut mean_error) = (f64::NAN, f64::NAN);
        if let Some(better) = &corrected {
            for (j, (sd, better_sd)) in gaussian.sd().into_iter().zip(better.sd()).enumerate() {
                sd_error = sd_error.max((sd / better_sd - 1.0).abs());
                mean_error = mean_error.max((gaussian.mean[j] - better.mean[j]).abs() / sd);
            }
        }
        Ok(Self { efficiency, sd_error, mean_error, corrected, points, weights: [exact, own] })
    }

    /// Also counts the errors of what `transform` makes of rows of points. An exponential, for one,
    /// turns a slight skew into a large error.
    pub fn include(&mut self, transform: impl FnOnce(&[f64]) -> Vec<f64>) {
        if self.sd_error.is_nan() {
            return;
        }
        let values = transform(&self.points);
        let size = values.len() / DRAWS;
        for j in 0..size {
            let [(mean, sd), (own_mean, own_sd)] = self.weights.each_ref().map(|weights| {
                let terms = values[j..].iter().step_by(size).zip(weights);
                let mean: f64 = terms.clone().map(|(x, weight)| weight * x).sum();
                let deviations = terms.map(|(x, weight)| weight.sqrt() * (x - mean));
                (mean, Col::from_iter(deviations).norm_l2())
            });
            let errors = [own_sd / sd - 1.0, (own_mean - mean) / sd];
            for (worst, error) in [&mut self.sd_error, &mut self.mean_error].into_iter().zip(errors)
            {
                *worst = if error.abs() <= *worst { *worst } else { error.abs() };
            }
        }
    }

    /// The corrected Gaussian, if enough of the draws count for it to be the better one.
    pub fn correction(&self) -> Option<Gaussian> {
        self.corrected.clone().filter(|_| self.efficiency > 0.5 * LEAST_EFFICIENCY)
    }

    /// What is wrong with the approximation, if anything, for the user to read.
    pub fn objection(&self) -> Option<String> {
        let Self { efficiency, sd_error, mean_error, .. } = *self;
        let fault = if !(efficiency >= LEAST_EFFICIENCY) {
            format!(
                "their importance weights are only {:.0}% efficient",
                100.0 * efficiency.max(0.0)
            )
        } else if !(sd_error <= MOST_SD_ERROR) {
            format!("an sd is {:.0}% off", 100.0 * sd_error)
        } else if !(mean_error <= MOST_MEAN_ERROR) {
            format!("a mean is {mean_error:.2} sd off")
        } else {
            return None;
        };
        Some(format!("the rounds failed their check: {fault}"))
    }
}

/// Antithetic pairs of Student t draws, whose tails reach where the Gaussian's do not, with their
/// log densities.
fn propose(size: usize, rng: &mut Stream) -> (Vec<f64>, Vec<f64>) {
    let df = size as f64 + 10.0;
    let radii = ChiSquared::new(df).expect("the degrees of freedom are positive");
    let (mut rows, mut log_density) = (vec![0.0; DRAWS * size], Vec::with_capacity(DRAWS));
    for pair in rows.chunks_mut(2 * size) {
        let (row, mirrored) = pair.split_at_mut(size);
        fill(rng, StandardNormal, row);
        let stretch = (df / radii.sample(rng)).sqrt();
        for (z, mirrored) in row.iter_mut().zip(mirrored) {
            (*z, *mirrored) = (stretch * *z, -stretch * *z);
        }
        let distance = row.iter().map(|z| z * z).sum::<f64>() / df;
        log_density.extend([-0.5 * (df + size as f64) * distance.ln_1p(); 2]);
    }
    (rows, log_density)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::stream;

    #[test]
    fn the_errors_of_a_gaussian_are_measured() {
        let exact = |points: &[f64]| Ok(points.iter().map(|x| -0.5 * x * x).collect());
        let check = |mean: f64, sd: f64| {
            Check::new(&Gaussian::independent(vec![mean], &[sd]), &mut stream(0, 0), exact).unwrap()
        };
        assert!(check(0.0, 1.0).objection().is_none());
        assert!((check(0.3, 1.0).mean_error - 0.3).abs() < 0.03);
        assert!((check(0.0, 1.2).sd_error - 0.2).abs() < 0.03);
    }
}
