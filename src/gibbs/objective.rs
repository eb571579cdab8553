//! What a Gibbs posterior needs of a loss, and the density that it makes of one.

use faer::ColRef;

use super::{Linear, Prior};
use crate::inference::rounds::{Probes, Rounds};
use crate::inference::sampling::{Density, Target};
use crate::numeric::matrix::columns;
use crate::runtime::{Error, Job, Result, Stream, stream};

/// The most losses that are asked for at once.
pub const BATCH: usize = 1 << 18;

/// What is known about a loss, which decides how its posterior is found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// It has a gradient, and one mode.
    Convex,
    /// It has a gradient, and may have several modes.
    Smooth,
    /// It has no gradient.
    GradientFree,
}

/// What the engines need to know of an objective.
pub struct Facts<'a> {
    pub prior: &'a Prior,
    /// The frequency of each row of data.
    pub weights: &'a [f64],
    pub shape: Shape,
    /// A rate of the right order, where the loss has a natural scale.
    pub natural_rate: Option<f64>,
    /// Whether the user wrote the loss. It then runs on one thread, and its gradient may be wrong.
    pub foreign: bool,
}

impl<'a> Facts<'a> {
    /// Of a loss that is built in and has no natural scale.
    pub fn new(prior: &'a Prior, weights: &'a [f64], shape: Shape) -> Self {
        Self { prior, weights, shape, natural_rate: None, foreign: false }
    }
}

/// A loss with its data and prior. Points are rows of free coordinates. Every method but the first
/// two is right for any loss, and is replaced where one knows better.
pub trait Objective: Send + Sync {
    fn facts(&self) -> Facts<'_>;

    /// For each point, the loss of each row of data.
    fn losses(&self, points: &[f64]) -> Result<Vec<f64>>;

    fn prior(&self) -> &Prior {
        self.facts().prior
    }

    /// For each point, the gradient of the total, from central differences.
    fn gradients(&self, job: &Job, points: &[f64]) -> Result<Vec<f64>> {
        let size = self.prior().size();
        // Near the cube root of ε, where the errors of rounding and of truncation balance.
        let steps: Vec<f64> = self.prior().gaussian.sd().iter().map(|sd| 1e-6 * sd).collect();
        let mut beside = Vec::with_capacity(2 * size * points.len());
        for point in points.chunks(size) {
            for (j, side) in (0..size).flat_map(|j| [(j, 1.0), (j, -1.0)]) {
                let at = beside.len() + j;
                beside.extend_from_slice(point);
                beside[at] += side * steps[j];
            }
        }
        let totals = self.totals(job, &beside)?;
        let pairs = totals.chunks(2).zip(steps.iter().cycle());
        Ok(pairs.map(|(pair, step)| 0.5 * (pair[0] - pair[1]) / step).collect())
    }

    /// For each point, the weighted sum of the losses, whatever it is.
    fn sums(&self, job: &Job, points: &[f64]) -> Result<Vec<f64>> {
        let Facts { prior, weights, foreign, .. } = self.facts();
        let add_up = |points: &[f64]| {
            job.check(0.0)?;
            let losses = self.losses(points)?;
            let totals = columns(&losses, weights.len()).transpose() * ColRef::from_slice(weights);
            Ok(totals.iter().copied().collect::<Vec<_>>())
        };
        let batches = points.chunks(prior.size() * BATCH.div_ceil(weights.len()));
        let parts = if foreign { batches.map(add_up).collect() } else { job.map(batches, add_up) };
        Ok(parts?.concat())
    }

    /// For each point, the weighted sum of the losses. It may be +∞.
    fn totals(&self, job: &Job, points: &[f64]) -> Result<Vec<f64>> {
        let (size, totals) = (self.prior().size(), self.sums(job, points)?);
        match totals.iter().position(|&total| !(total > f64::NEG_INFINITY)) {
            None => Ok(totals),
            Some(i) if totals[i].is_nan() => Err(Error::invalid(format!(
                "the loss is NaN at theta = {:?}: it must be a number or +inf wherever the prior has weight",
                self.prior().constrain(&points[i * size..][..size])
            ))),
            Some(_) => Err(Error::NoEstimate(IMPROPER.into())),
        }
    }

    /// The total at one point, and its gradient.
    fn total(&self, job: &Job, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        gradient.copy_from_slice(&self.gradients(job, point)?);
        Ok(self.totals(job, point)?[0])
    }

    /// Brings `rounds` to this rate.
    fn approximate(&self, job: &Job, rounds: &mut Rounds, rate: f64) -> Result<()> {
        let probes = Probes::new(self.prior().size(), &mut stream(0, 0));
        rounds.temper(&self.prior().information, rate, 0.05, |gaussian| {
            probes.smooth(gaussian, |points| {
                let mut gradients = self.gradients(job, points)?;
                self.prior().add_excess_slopes(points, -1.0 / rate, &mut gradients);
                Ok(gradients)
            })
        })
    }

    /// Maps a point to the coordinates whose intervals are calibrated.
    fn focus(&self, _point: &mut [f64]) {}

    /// The mean loss at these parameters.
    fn risk(&self, job: &Job, params: &[f64]) -> Result<f64> {
        let free = self.prior().space.as_ref().map(|space| space.free(params));
        let count: f64 = self.facts().weights.iter().sum();
        Ok(self.totals(job, free.as_deref().unwrap_or(params))?[0] / count)
    }

    fn linear(&self) -> Option<&Linear> {
        None
    }
}

pub const IMPROPER: &str = "the posterior is not proper: the loss falls without limit, faster \
     than the prior does. Bound the loss from below, or use a narrower prior or a lower rate";

/// An objective at one rate, as the samplers see it.
#[derive(Clone, Copy)]
pub struct Tempered<'a> {
    pub job: &'a Job<'a>,
    pub objective: &'a dyn Objective,
    pub rate: f64,
}

impl Tempered<'_> {
    pub fn log_densities(&self, points: &[f64]) -> Result<Vec<f64>> {
        let prior = self.objective.prior();
        let log_prior = |point| prior.information.log_density(point) + prior.excess(point);
        let rows = points.chunks(prior.size()).zip(self.objective.totals(self.job, points)?);
        Ok(rows.map(|(point, total)| log_prior(point) - self.rate * total).collect())
    }
}

impl Density for Tempered<'_> {
    fn size(&self) -> usize {
        self.objective.prior().size()
    }

    fn log_density(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let total = self.objective.total(self.job, point, gradient)?;
        let prior = self.objective.prior();
        let level = prior.information.combine(point, self.rate, gradient) + prior.excess(point);
        prior.add_excess_slopes(point, 1.0, gradient);
        Ok(level - self.rate * total)
    }
}

impl Target for Tempered<'_> {
    fn size(&self) -> usize {
        self.objective.prior().size()
    }

    fn draw_prior(&self, rng: &mut Stream, points: &mut [f64]) -> Result<()> {
        let prior = &self.objective.prior().gaussian;
        points.copy_from_slice(&prior.sample(rng, points.len() / prior.size()));
        Ok(())
    }

    fn log_prior(&self, points: &[f64], out: &mut [f64]) -> Result<()> {
        let prior = self.objective.prior();
        let rows = out.iter_mut().zip(points.chunks(prior.size()));
        rows.for_each(|(out, point)| *out = prior.information.log_density(point));
        Ok(())
    }

    fn log_likelihood(&self, points: &[f64], out: &mut [f64]) -> Result<()> {
        let totals = self.objective.totals(self.job, points)?;
        // Particles that are still running away here would next overflow.
        if totals.iter().any(|total| self.rate * total < -1e100) {
            return Err(Error::NoEstimate(IMPROPER.into()));
        }
        let prior = self.objective.prior();
        for ((out, total), point) in out.iter_mut().zip(totals).zip(points.chunks(prior.size())) {
            *out = prior.excess(point) - self.rate * total;
        }
        Ok(())
    }
}
