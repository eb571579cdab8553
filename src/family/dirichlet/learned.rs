//! A group's posterior moments under a learned prior, by nested Laplace approximations (Tierney and
//! Kadane, 1986).
//!
//! The posterior is a funnel: the higher the mean of the log shapes, here called their level, the
//! better their differences are known. No normal distribution fits that, but one fits each slice at
//! a given level. So the level is integrated by the trapezoid rule, and the rest by Laplace's
//! method.

use bytemuck::cast_slice;
use faer::{Col, ColRef, Mat};

use super::{Dirichlet, LogPosterior, ShapePrior};
use crate::family::shares::{Shares, match_shares};
use crate::family::{Learner, Method, laplace_approximation};
use crate::inference::sampling::{Density, Gaussian};
use crate::inference::{Domain, JointNormal};
use crate::numeric::elementary::{exp, log_sum_exp};
use crate::numeric::matrix::solve;
use crate::runtime::{Job, Result, Status, settle};

/// A group whose mean lies so many of a learned prior's sds away is left out of learning it.
const CONTRADICTION: f64 = 6.0;
/// Slices so many of the level's sds apart give a normal's variance to three digits or more.
const SPACINGS: std::ops::Range<f64> = 0.8..1.35;
/// The spacing that is aimed at, well inside that range.
const SPACING: f64 = 1.15;
/// The first slice that lies so many nats below the peak is the last.
const DEPTH: f64 = 9.0;
/// The peak takes a few moves, and a tail about five slices, or twenty if it is exponential.
const MOST_STEPS: usize = 60;
/// The level's log density has exponential flanks, so a parabola holds only so far.
const LONGEST_MOVE: f64 = 3.0;
/// So much of the curvature is the expected one, lest a flat top count as infinitely wide.
const EXPECTED_SHARE: f64 = 0.05;
/// Third derivatives are differences over so many sds: short, yet far above the rounding.
const PROBE: f64 = 0.3;

/// The posterior at the level of `origin`. Its coordinates move all log shapes but the last, which
/// makes up for them.
struct Section<'a> {
    posterior: &'a LogPosterior<'a>,
    origin: Vec<f64>,
}

impl Section<'_> {
    fn log_shapes(&self, moves: &[f64]) -> Vec<f64> {
        let last = -moves.iter().sum::<f64>();
        self.origin.iter().zip(moves.iter().chain([&last])).map(|(at, by)| at + by).collect()
    }

    /// The observed curvature where the density is concave, and elsewhere the expected one.
    fn curvature(&self, moves: &[f64], out: &mut [f64]) {
        let (point, last) = (self.log_shapes(moves), moves.len());
        let (mut expected, mut slopes) = (vec![0.0; point.len().pow(2)], vec![0.0; point.len()]);
        self.posterior.curvature(&point, &mut expected);
        self.posterior.log_likelihood(&point, &mut slopes);
        // In the logarithms of natural parameters, the two differ by the likelihood's slopes.
        for observed in [1.0 - EXPECTED_SHARE, 0.0] {
            let full = |i: usize, j: usize| {
                expected[i * point.len() + j] - if i == j { observed * slopes[i] } else { 0.0 }
            };
            for (i, row) in out.chunks_mut(last).enumerate() {
                for (j, entry) in row.iter_mut().enumerate() {
                    *entry = (full(i, j) - full(i, last)) - (full(last, j) - full(last, last));
                }
            }
            if solve(out, &mut vec![0.0; last]) {
                break;
            }
        }
    }
}

impl Density for Section<'_> {
    fn size(&self) -> usize {
        self.origin.len() - 1
    }

    fn log_density(&self, moves: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let mut slopes = vec![0.0; self.origin.len()];
        let value = self.posterior.log_density(&self.log_shapes(moves), &mut slopes)?;
        for (own, slope) in gradient.iter_mut().zip(&slopes) {
            *own = slope - slopes[moves.len()];
        }
        Ok(value)
    }
}

/// Laplace's approximation to a section.
struct Slice {
    mode: Vec<f64>,
    /// A root of the log shapes' covariance.
    root: Mat<f64>,
    log_mass: f64,
}

impl Slice {
    /// The slice whose level is `rise` above that of `near`.
    fn new(job: &Job, posterior: &LogPosterior, near: &[f64], rise: f64) -> Result<Self> {
        job.check(0.0)?;
        let section = Section { posterior, origin: near.iter().map(|free| free + rise).collect() };
        let (curvature, last) =
            (|at: &[f64], out: &mut [f64]| section.curvature(at, out), section.size());
        let Gaussian { mean, factor } =
            laplace_approximation(&section, curvature, vec![0.0; last], 1e-2)?;
        let mode = section.log_shapes(&mean);
        let log_volume: f64 = (0..last).map(|i| factor[(i, i)].ln()).sum();
        let entry =
            |i: usize, j: usize| if i < last { factor[(i, j)] } else { -factor.col(j).sum() };
        let log_mass = posterior.log_density(&mode, &mut [])? + log_volume;
        Ok(Self { mode, root: Mat::from_fn(last + 1, last, entry), log_mass })
    }

    /// In whitened coordinates, the mean lies half the gradient of the log density's Laplacian from
    /// the mode. The prior adds nothing to that.
    fn mean(&self, posterior: &LogPosterior) -> Col<f64> {
        let size = self.mode.len();
        let (mut point, mut slopes, mut sum) = (vec![0.0; size], vec![0.0; size], vec![0.0; size]);
        posterior.log_likelihood(&self.mode, &mut slopes);
        let central = slopes.clone();
        for (axis, side) in (0..size - 1).flat_map(|axis| [(axis, -PROBE), (axis, PROBE)]) {
            (0..size).for_each(|i| point[i] = self.mode[i] + side * self.root[(i, axis)]);
            posterior.log_likelihood(&point, &mut slopes);
            (0..size).for_each(|i| sum[i] += slopes[i] - central[i]);
        }
        let mut shift = self.root.transpose() * ColRef::from_slice(&sum) * (0.5 / (PROBE * PROBE));
        // With one peak, the mean is within √3 sds of the mode (Johnson and Rogers, 1951).
        shift.iter_mut().for_each(|z| *z = z.clamp(-3f64.sqrt(), 3f64.sqrt()));
        ColRef::from_slice(&self.mode) + &self.root * shift
    }
}

/// Three slices around the level's peak, and their spacing, by Newton's method on their log masses.
fn bracket(
    job: &Job,
    posterior: &LogPosterior,
    start: &[f64],
    sd: f64,
) -> Result<([Slice; 3], f64)> {
    let (mut middle, mut spacing) = (Slice::new(job, posterior, start, 0.0)?, SPACING * sd);
    for _ in 0..MOST_STEPS {
        let below = Slice::new(job, posterior, &middle.mode, -spacing)?;
        let above = Slice::new(job, posterior, &middle.mode, spacing)?;
        // Both are per spacing. Where the log mass is not concave, the spacing doubles.
        let slope = 0.5 * (above.log_mass - below.log_mass);
        let bend = (2.0 * middle.log_mass - above.log_mass - below.log_mass).max(1e-9);
        if slope.abs() < bend && SPACINGS.contains(&bend.sqrt()) {
            return Ok(([below, middle, above], spacing));
        }
        let rise = (spacing * slope / bend).clamp(-LONGEST_MOVE, LONGEST_MOVE);
        let mut next = None;
        for share in [1.0, 0.25, 0.0625] {
            let trial = settle(Slice::new(job, posterior, &middle.mode, share * rise))?;
            next = trial.ok().filter(|trial| trial.log_mass > middle.log_mass);
            if next.is_some() {
                break;
            }
        }
        // Only part of the way, since a skewed peak's bend depends on the spacing.
        spacing *= (SPACING / bend.sqrt()).powf(0.7).clamp(0.25, 2.0);
        middle = next.unwrap_or(middle);
    }
    Err(Status::NoConvergence.into())
}

/// Evenly spaced slices that hold the whole posterior.
fn slices(job: &Job, posterior: &LogPosterior, start: &[f64], sd: f64) -> Result<Vec<Slice>> {
    let ([below, middle, above], spacing) = bracket(job, posterior, start, sd)?;
    let (floor, mut slices) = (middle.log_mass - DEPTH, vec![middle]);
    for (mut slice, rise) in [(below, -spacing), (above, spacing)] {
        while slice.log_mass > floor {
            Status::Ok
                .unless(slices.len() > 2 * MOST_STEPS, Status::NoConvergence)
                .into_result()?;
            let next = Slice::new(job, posterior, &slice.mode, rise)?;
            slices.push(std::mem::replace(&mut slice, next));
        }
        slices.push(slice);
    }
    Ok(slices)
}

/// Rough log shapes and a rough sd of their level, which weigh the prior against the group's own.
fn start(posterior: &LogPosterior, prior: &JointNormal) -> (Vec<f64>, f64) {
    let size = prior.mean.len();
    let entry = |at: usize| prior.correlation[at] * prior.sd[at / size] * prior.sd[at % size];
    let precision = (size * size) as f64 / (0..size * size).map(entry).sum::<f64>();
    // Each row after the first tells about ½ per free share if the shapes are large, and 1 if
    // small.
    let information = 0.7 * (posterior.n - 1.0).max(0.0) * (size - 1) as f64;
    let (share, mut point) = (information / (information + precision), prior.mean.clone());
    if let Some(own) =
        (posterior.shares.gap > 0.0).then(|| match_shares(&posterior.shares)).flatten()
    {
        point.iter_mut().zip(own).for_each(|(free, own)| *free += share * (own.ln() - *free));
    }
    (point, (information + precision).sqrt().recip())
}

impl Learner for Dirichlet {
    fn domains(&self) -> Vec<Domain> {
        vec![Domain::Positive; self.form.0]
    }

    fn guess(&self, summary: &[f64]) -> Option<Vec<f64>> {
        let shares = Shares::from_summary(cast_slice(summary));
        match shares.gap > 0.0 {
            true => Some(match_shares(&shares)?.iter().map(|shape| shape.ln()).collect()),
            false => (summary[0] <= 1.0).then(|| vec![f64::NAN; self.form.0]),
        }
    }

    fn standard_moments(
        &self,
        job: &Job,
        summary: &[f64],
        prior: &JointNormal,
    ) -> Result<Option<(f64, Vec<f64>)>> {
        let Some(joint) = ShapePrior::joint(prior) else { return Ok(None) };
        let (size, shares) = (self.form.0, Shares::from_summary(cast_slice(summary)));
        let posterior = LogPosterior { n: summary[0], shares, prior: &joint, method: Method::Mpd };
        let (point, sd) = start(&posterior, prior);
        let Ok(slices) = settle(slices(job, &posterior, &point, sd))? else { return Ok(None) };

        let log_total = log_sum_exp(slices.iter().map(|slice| slice.log_mass));
        let weights: Col<f64> =
            slices.iter().map(|slice| exp(slice.log_mass - log_total)).collect();
        let means: Vec<Col<f64>> = slices.iter().map(|slice| slice.mean(&posterior)).collect();
        let means = Mat::from_fn(size, slices.len(), |i, k| means[k][i]);
        let mean = &means * &weights / weights.sum();
        let offsets = Mat::from_fn(size, slices.len(), |i, k| means[(i, k)] - mean[i]);
        let mut covariance = &offsets * weights.as_diagonal() * offsets.transpose();
        for (slice, &weight) in slices.iter().zip(weights.iter()) {
            covariance += &slice.root * slice.root.transpose() * weight;
        }

        let scores = (0..size).map(|i| (mean[i] - prior.mean[i]) / prior.sd[i]);
        let entry = |(i, j): (usize, usize)| covariance[(i, j)] / (prior.sd[i] * prior.sd[j]);
        let entries = (0..size * size).map(|at| entry((at / size, at % size)));
        Ok(scores
            .clone()
            .all(|z| z.abs() < CONTRADICTION)
            .then(|| (1.0, scores.chain(entries).collect())))
    }

    /// The spread falls as the shapes' sum rises.
    fn spread_slopes(&self, prior: &JointNormal) -> Vec<f64> {
        let total = log_sum_exp(prior.mean.iter().copied());
        prior.mean.iter().zip(&prior.sd).map(|(mean, sd)| -sd * exp(mean - total)).collect()
    }

    /// Each takes dozens of factorisations in every pass.
    fn most_groups(&self) -> usize {
        2000
    }

    /// Smaller gains are within the error of Laplace's method.
    fn least_gain(&self) -> f64 {
        0.05 * self.form.0 as f64
    }
}
