//! The posterior exp(−rate·Σ weight·loss)·prior of a linear predictor's coefficients.

use faer::linalg::matmul::matmul;
use faer::{Accum, Col, ColRef, Mat, MatMut, MatRef, Par};

use super::design::{BLOCK, Design};
use super::kernels::{add_products, dot, multiply, row_norms, scale_rows};
use super::loss::{Loss, Marginals};

use crate::inference::rounds::{Anchor, Rounds, Slopes};
use crate::inference::sampling::{Density, Gaussian};
use crate::runtime::{Job, Result, chunks};

/// The gap at which the rounds hand over to expectation propagation.
const HANDOVER: f64 = 0.3;
const MAX_SWEEPS: usize = 60;

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub job: &'a Job<'a>,
    pub design: &'a Design,
    pub weights: &'a [f64],
    pub loss: &'a dyn Loss,
    pub prior: &'a Anchor,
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
    /// Brings `rounds` to this problem's rate, and refines it by expectation propagation until the
    /// gap is within `tolerance`.
    pub fn approximate(&self, rounds: &mut Rounds, tolerance: f64) -> Result<Vec<Sites>> {
        let mut sites = self.blank_sites();
        let smooth = |gaussian: &Gaussian, sites: &mut [Sites]| self.pass(gaussian, sites, None);
        rounds.temper(self.prior, self.rate, HANDOVER, |gaussian| smooth(gaussian, &mut sites))?;
        if !rounds.converged {
            return Ok(sites);
        }
        let mut refined = rounds.clone();
        if self.propagate(&mut refined, &mut sites, tolerance)? {
            *rounds = refined;
        } else {
            rounds.passes = refined.passes;
            rounds.temper(self.prior, self.rate, 0.02, |gaussian| smooth(gaussian, &mut sites))?;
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
    pub fn propagate(
        &self,
        rounds: &mut Rounds,
        sites: &mut [Sites],
        tolerance: f64,
    ) -> Result<bool> {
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
    ) -> Result<Slopes> {
        let (design, size) = (self.design, self.design.size);
        let stride = design.blocks_per_task(size * size + 100);
        let parts = self.job.map(sites.chunks_mut(stride).enumerate(), |(task, sites)| {
            let mut total = Slopes { gradient: Col::zeros(size), hessian: Mat::zeros(size, size) };
            let mut space = vec![0.0; (2 * size + 4) * design.rows().min(BLOCK)];
            for (block, sites) in (task * stride..).zip(sites) {
                let (x, count) = (&design.blocks[block], sites.mean.len());
                let (standard, rest) = space.split_at_mut(size * count);
                let (bent, rest) = rest.split_at_mut(size * count);
                let (mean, rest) = rest.split_at_mut(count);
                predict(x, gaussian, standard, mean, &mut sites.sd);
                self.update(block, mean, sites, share, rest);
                scale_rows(standard, &sites.curvature, bent);
                let [standard, bent] =
                    [&*standard, bent].map(|z| MatRef::from_column_major_slice(z, count, size));
                matmul(
                    &mut total.gradient,
                    Accum::Add,
                    standard.transpose(),
                    ColRef::from_slice(&sites.slope),
                    1.0,
                    Par::Seq,
                );
                matmul(&mut total.hessian, Accum::Add, standard.transpose(), bent, 1.0, Par::Seq);
            }
            Ok(total)
        })?;
        let add = |a: Slopes, b: Slopes| Slopes {
            gradient: a.gradient + b.gradient,
            hessian: a.hessian + b.hessian,
        };
        Ok(parts.into_iter().reduce(add).unwrap_or_else(|| Slopes {
            gradient: Col::zeros(size),
            hessian: Mat::zeros(size, size),
        }))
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

    /// The log density at rows of points.
    pub fn log_densities(&self, points: &[f64]) -> Result<Vec<f64>> {
        let totals =
            self.design.totals(self.job, points, self.weights, |y, f| self.loss.values(y, f))?;
        let rows = points.chunks(self.design.size).zip(totals);
        Ok(rows.map(|(point, total)| self.prior.log_density(point) - self.rate * total).collect())
    }

    /// The gradient of the log density at rows of points.
    pub fn log_density_slopes(&self, points: &[f64]) -> Result<Vec<f64>> {
        let (design, size) = (self.design, self.design.size);
        let columns = MatRef::from_column_major_slice(points, size, points.len() / size);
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
                matmul(&mut sums, Accum::Add, x.transpose(), &f, 1.0, Par::Seq);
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

impl Density for Problem<'_> {
    fn size(&self) -> usize {
        self.design.size
    }

    fn log_density(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let total = self.total(point, gradient);
        Ok(self.prior.combine(point, self.rate, gradient) - self.rate * total)
    }
}

impl Design {
    /// For each row of `points`, the weighted sum of what `transform(y, f)` leaves in `f`.
    pub fn totals(
        &self,
        job: &Job,
        points: &[f64],
        weights: &[f64],
        transform: impl Fn(&[f64], &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let batch = ((1 << 21) / (self.rows().max(1) * (self.size + 8))).max(64);
        let parts = job.map(points.chunks(batch * self.size), |points| {
            let mut totals = vec![0.0; points.len() / self.size];
            let mut f = Mat::zeros(self.rows().min(BLOCK), totals.len().min(64));
            for (block, x) in self.blocks.iter().enumerate() {
                job.check(0.0)?;
                let (y, weights) = (&self.y[self.span(block)], &weights[self.span(block)]);
                for some in chunks(0..totals.len(), 64) {
                    let points = MatRef::from_column_major_slice(
                        &points[some.start * self.size..some.end * self.size],
                        self.size,
                        some.len(),
                    );
                    matmul(
                        f.get_mut(..y.len(), ..some.len()),
                        Accum::Replace,
                        x,
                        points,
                        1.0,
                        Par::Seq,
                    );
                    for (k, total) in totals[some].iter_mut().enumerate() {
                        let f = &mut f.col_as_slice_mut(k)[..y.len()];
                        transform(y, f);
                        *total += dot(weights, f);
                    }
                }
            }
            Ok(totals)
        })?;
        Ok(parts.concat())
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
    let columns = MatMut::from_column_major_slice_mut(standard, x.nrows(), gaussian.factor.ncols());
    matmul(columns, Accum::Replace, x, &gaussian.factor, 1.0, Par::Seq);
    multiply(x, &gaussian.mean, mean);
    row_norms(standard, sd);
}
