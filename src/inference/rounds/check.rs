//! Compares a Gaussian approximation with the exact density, by importance sampling.

use faer::{Col, ColRef, Mat, MatRef, Side};
use rand_distr::{ChiSquared, Distribution, StandardNormal};

use crate::inference::sampling::{Gaussian, normalize};
use crate::runtime::{Result, Stream, fill};

const DRAWS: usize = 1000;
const LEAST_EFFICIENCY: f64 = 0.6;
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
        let mut points = standard.clone();
        gaussian.place(&standard, &mut points);
        let mut exact = log_density(&points)?;
        let standard = MatRef::from_column_major_slice(&standard, size, DRAWS);
        let mut own: Vec<f64> = standard.col_iter().map(|z| -0.5 * z.squared_norm_l2()).collect();
        let [efficiency, _] = [&mut exact, &mut own].map(|weights| {
            weights.iter_mut().zip(&log_proposal).for_each(|(weight, less)| *weight -= less);
            normalize(weights).1 / DRAWS as f64
        });
        // The Gaussian's own moments are known, so only the difference is left to chance.
        let excess = Col::from_fn(DRAWS, |i| exact[i] - own[i]);
        let shift = standard * &excess;
        let covariance = Mat::<f64>::identity(size, size)
            + standard * excess.as_diagonal() * standard.transpose()
            - &shift * shift.transpose();
        let corrected = covariance.llt(Side::Lower).ok().map(|root| {
            let mean = ColRef::from_slice(&gaussian.mean) + &gaussian.factor * &shift;
            Gaussian { mean: mean.iter().copied().collect(), factor: &gaussian.factor * root.L() }
        });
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

    /// What is wrong with the approximation, if anything.
    pub fn objection(&self) -> Option<String> {
        let Self { efficiency, sd_error, mean_error, .. } = *self;
        if !(efficiency >= LEAST_EFFICIENCY) {
            Some(format!(
                "their importance weights are only {:.0}% efficient",
                100.0 * efficiency.max(0.0)
            ))
        } else if !(sd_error <= MOST_SD_ERROR) {
            Some(format!("an sd is {:.0}% off", 100.0 * sd_error))
        } else if !(mean_error <= MOST_MEAN_ERROR) {
            Some(format!("a mean is {mean_error:.2} sd off"))
        } else {
            None
        }
    }
}

/// Mirrored pairs of Student t draws, whose tails reach where the Gaussian's do not, with their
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
