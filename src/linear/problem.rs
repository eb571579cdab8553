//! The posterior exp(−rate·Σ weight·loss)·prior of a linear predictor's coefficients.
//!
//! The rounds come near it, and expectation propagation (Minka, 2001) then matches its moments.

use faer::{Accum, Col, Mat};

use super::design::{BLOCK, Design};
use super::kernels::{add_products, dot, multiply, row_norms, scale_rows};
use super::loss::{Loss, Marginals};
use crate::inference::rounds::{Derivatives, GaussianPrior, Rounds};
use crate::inference::sampling::Gaussian;
use crate::numeric::matrix::{columns, columns_mut, product};
use crate::runtime::{Job, Result};

/// The gap at which the rounds hand over to expectation propagation.
const HANDOVER: f64 = 0.3;
/// The gap at which the rounds end, where expectation propagation has failed.
const FALLBACK: f64 = 0.02;
const MAX_SWEEPS: usize = 60;

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub job: &'a Job<'a>,
    pub design: &'a Design,
    pub weights: &'a [f64],
    pub loss: &'a dyn Loss,
    pub prior: &'a GaussianPrior,
    pub rate: f64,
}

/// For each row of a block: the mean and sd of its predictor, and the parabola that stands in for
/// its weighted loss, as the slope at that mean and the curvature.
#[derive(Clone)]
pub struct Sites {
    pub mean: Vec<f64>,
    pub sd: Vec<f64>,
    pub slope: Vec<f64>,
    pub curvature: Vec<f64>,
}

/// Starts on a cache line, so that no vector straddles two.
#[repr(align(64))]
struct Scratch([[f64; BLOCK]; 2]);

impl Problem<'_> {
    /// Brings `rounds` to this problem's rate, and goes on by expectation propagation until the
    /// gap is within `tolerance`.
    pub fn approximate(&self, rounds: &mut Rounds, tolerance: f64) -> Result<Vec<Sites>> {
        let mut sites = self.blank_sites();
        let smooth = |gaussian: &Gaussian, sites: &mut [Sites]| self.pass(gaussian, sites, None);
        rounds.temper(self.prior, self.rate, HANDOVER, |gaussian| smooth(gaussian, &mut sites))?;
        if !rounds.converged {
            return Ok(sites);
        }
        let mut propagated = rounds.clone();
        if self.propagate(&mut propagated, &mut sites, tolerance)? {
            *rounds = propagated;
        } else {
            rounds.passes = propagated.passes;
            rounds
                .temper(self.prior, self.rate, FALLBACK, |gaussian| smooth(gaussian, &mut sites))?;
        }
        Ok(sites)
    }

    pub fn blank_sites(&self) -> Vec<Sites> {
        let blank = |block: &Mat<f64>| {
            let [mean, sd, slope, curvature] = [(); 4].map(|()| vec![0.0; block.nrows()]);
            Sites { mean, sd, slope, curvature }
        };
        self.design.blocks.iter().map(blank).collect()
    }

    /// Parallel sweeps from the parabolas in `sites`. Tells whether they converged.
    fn propagate(&self, rounds: &mut Rounds, sites: &mut [Sites], tolerance: f64) -> Result<bool> {
        let (mut damping, mut last_gap) = (0.8, f64::INFINITY);
        for sweep in 0..MAX_SWEEPS {
            // The first sweep keeps the sites, and makes the Gaussian their product with the prior.
            let share = if sweep == 0 { 0.0 } else { damping };
            let slopes = self.pass(&rounds.gaussian, sites, Some(share))?;
            let gap = rounds.gap(self.prior, &slopes);
            let size = gap.size() / damping;
            if size.is_nan() || rounds.step(gap, 1.0, f64::INFINITY).is_none() {
                break;
            }
            if sweep > 0 {
                if size < tolerance {
                    return Ok(true);
                }
                // Parallel updates oscillate unless a rise in the gap halves their step.
                damping = (damping * if size > last_gap { 0.5 } else { 1.1 }).clamp(0.1, 0.9);
                last_gap = size;
            }
        }
        Ok(false)
    }

    /// Updates the sites, by smoothing the loss or else by this share of a propagation step, and
    /// adds them up.
    pub fn pass(
        &self,
        gaussian: &Gaussian,
        sites: &mut [Sites],
        share: Option<f64>,
    ) -> Result<Derivatives> {
        let (design, size) = (self.design, self.design.size);
        let stride = design.blocks_per_task(size * size + 100);
        let zeros = || Derivatives { gradient: Col::zeros(size), hessian: Mat::zeros(size, size) };
        let parts = self.job.map(sites.chunks_mut(stride).enumerate(), |(task, sites)| {
            let mut total = zeros();
            let mut space = vec![0.0; (2 * size + 4) * design.rows().min(BLOCK)];
            for (block, sites) in (task * stride..).zip(sites) {
                let (x, count) = (&design.blocks[block], sites.mean.len());
                let (standard, rest) = space.split_at_mut(size * count);
                let (bent, rest) = rest.split_at_mut(size * count);
                let (mean, rest) = rest.split_at_mut(count);
                predict(x, gaussian, standard, mean, &mut sites.sd);
                design.add_offsets(block, mean);
                self.update(block, mean, sites, share, rest);
                scale_rows(standard, &sites.curvature, bent);
                let (rows, slopes) =
                    (columns(standard, count).transpose(), columns(&sites.slope, count));
                product(total.gradient.as_mat_mut(), Accum::Add, rows, slopes);
                product(&mut total.hessian, Accum::Add, rows, columns(bent, count));
            }
            Ok(total)
        })?;
        let add = |a: Derivatives, b: Derivatives| Derivatives {
            gradient: a.gradient + b.gradient,
            hessian: a.hessian + b.hessian,
        };
        Ok(parts.into_iter().reduce(add).unwrap_or_else(zeros))
    }

    fn update(
        &self,
        block: usize,
        mean: &[f64],
        sites: &mut Sites,
        share: Option<f64>,
        space: &mut [f64],
    ) {
        let (span, count, rate) = (self.design.span(block), mean.len(), self.rate);
        let (sd, weights) = (&sites.sd[..count], &self.weights[span.clone()][..count]);
        let (slope, curvature) = (&mut sites.slope[..count], &mut sites.curvature[..count]);
        let (rows, before) =
            (Marginals { y: &self.design.y[span], mean, sd }, &mut sites.mean[..count]);
        (0..count).for_each(|i| slope[i] += curvature[i] * (mean[i] - before[i]));
        before.copy_from_slice(mean);
        let Some(share) = share else {
            self.loss.smooth(rows, slope, curvature);
            return (0..count).for_each(|i| {
                (slope[i], curvature[i]) = (weights[i] * slope[i], weights[i] * curvature[i])
            });
        };
        if share == 0.0 {
            return;
        }
        let (powers, rest) = space.split_at_mut(count);
        let (shifts, rest) = rest.split_at_mut(count);
        let variances = &mut rest[..count];
        // The Gaussian without a row's own site, in standard units of its predictor.
        let cavity = |slope: f64, curvature: f64, sd: f64| {
            (rate * slope * sd, (1.0 - rate * curvature * sd * sd).max(1e-12))
        };
        for i in 0..count {
            powers[i] = rate * weights[i];
            (shifts[i], variances[i]) = cavity(slope[i], curvature[i], sd[i]);
        }
        self.loss.tilt(rows, powers, shifts, variances);
        for i in 0..count {
            let (pull, precision) = cavity(slope[i], curvature[i], sd[i]);
            let (tilted, inverse) = ((1.0 / variances[i]).max(precision), 1.0 / (rate * sd[i]));
            let slope_change = (pull - tilted * shifts[i]) * inverse - slope[i];
            let curvature_change = (tilted - precision) * inverse / sd[i] - curvature[i];
            let usable = (slope_change + curvature_change).abs() < f64::INFINITY;
            slope[i] += if usable { share * slope_change } else { 0.0 };
            curvature[i] += if usable { share * curvature_change } else { 0.0 };
        }
    }

    /// The gradient of the log density at rows of points.
    pub fn log_density_slopes(&self, points: &[f64]) -> Result<Vec<f64>> {
        let (design, size) = (self.design, self.design.size);
        let columns = columns(points, size);
        let parts = self.job.map(design.tasks(columns.ncols() * size), |blocks| {
            let mut sums = Mat::<f64>::zeros(size, columns.ncols());
            for block in blocks {
                let (x, span) = (&design.blocks[block], design.span(block));
                let (y, weights) = (&design.y[span.clone()], &self.weights[span]);
                let (mut f, mut slopes) = (x * columns, [0.0; BLOCK]);
                for k in 0..f.ncols() {
                    let f = f.col_as_slice_mut(k);
                    self.loss.slopes(y, f, &mut slopes[..y.len()]);
                    scale_rows(&slopes[..y.len()], weights, f);
                }
                product(&mut sums, Accum::Add, x.transpose(), &f);
            }
            Ok(sums)
        })?;
        let mut slopes = vec![0.0; points.len()];
        for (k, (point, slope)) in points.chunks(size).zip(slopes.chunks_mut(size)).enumerate() {
            for part in &parts {
                slope.iter_mut().zip(part.col_as_slice(k)).for_each(|(sum, term)| *sum += term);
            }
            self.prior.combine(point, self.rate, slope);
        }
        Ok(slopes)
    }

    /// The weighted sum of the losses. Overwrites `gradient` with its gradient.
    pub fn total(&self, point: &[f64], gradient: &mut [f64]) -> f64 {
        let (mut space, mut total) = (Scratch([[0.0; BLOCK]; 2]), 0.0);
        gradient.fill(0.0);
        for (block, x) in self.design.blocks.iter().enumerate() {
            let span = self.design.span(block);
            let [f, slopes] = space.0.each_mut().map(|part| &mut part[..span.len()]);
            multiply(x, point, f);
            self.loss.slopes(&self.design.y[span.clone()], f, slopes);
            let weights = &self.weights[span];
            slopes.iter_mut().zip(weights).for_each(|(slope, weight)| *slope *= weight);
            total += dot(weights, f);
            add_products(x, slopes, gradient);
        }
        total
    }
}

/// Writes the rows in standard coordinates, column after column, and their predictors' moments.
pub fn predict(
    x: &Mat<f64>,
    gaussian: &Gaussian,
    standard: &mut [f64],
    mean: &mut [f64],
    sd: &mut [f64],
) {
    product(columns_mut(standard, x.nrows()), Accum::Replace, x, &gaussian.factor);
    multiply(x, &gaussian.mean, mean);
    row_norms(standard, sd);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linear::Data;
    use crate::linear::loss::Piecewise;

    #[test]
    fn propagation_matches_a_slow_quadrature_of_a_median() {
        let (job, y) = (&Job::default(), [0.1, 0.5, 0.7, 1.3, 1.4, 2.9, 4.0]);
        let design =
            &Design::new(job, Data { x: &[], columns: 0, y: &y, ..Data::default() }, true).unwrap();
        let (start, loss) = (Gaussian::independent(vec![0.0], &[3.0]), &Piecewise::pinball(0.5));
        let prior = &GaussianPrior::new(&start);
        let problem = Problem { job, design, weights: &design.weights, loss, prior, rate: 2.0 };
        let mut rounds = Rounds::new(start, 0.0);
        problem.approximate(&mut rounds, 1e-4).unwrap();
        let density = |x: f64| (-x * x / 18.0 - y.iter().map(|y| (x - y).abs()).sum::<f64>()).exp();
        let grid = || (-5000..5000).map(|i| f64::from(i) * 2e-3);
        let [mass, first, second] =
            [0, 1, 2].map(|k| grid().map(|x| x.powi(k) * density(x)).sum::<f64>());
        let (mean, sd) = (first / mass, (second / mass - (first / mass).powi(2)).sqrt());
        assert!((rounds.gaussian.mean[0] - mean).abs() < 0.03 * sd);
        assert!((rounds.gaussian.sd()[0] / sd - 1.0).abs() < 0.05);
    }
}
