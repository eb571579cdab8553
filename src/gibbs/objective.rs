use faer::{ColRef, MatRef};

use super::{Linear, Prior};
use crate::inference::rounds::{Probes, Rounds};
use crate::inference::sampling::{Density, Target};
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
    Rough,
}

/// A loss with its data and prior. Points are rows of free coordinates.
pub trait Objective: Send + Sync {
    fn prior(&self) -> &Prior;

    /// The frequency of each row of data.
    fn weights(&self) -> &[f64];

    fn shape(&self) -> Shape;

    /// For each point, the loss of each row of data.
    fn losses(&self, points: &[f64]) -> Result<Vec<f64>>;

    /// For each point, the gradient of the total. By default, from central differences.
    fn gradients(&self, job: &Job, points: &[f64]) -> Result<Vec<f64>> {
        let size = self.prior().size();
        let steps: Vec<f64> = self.prior().gaussian.sd().iter().map(|sd| 1e-6 * sd).collect();
        let mut beside = Vec::with_capacity(2 * size * points.len());
        for point in points.chunks(size) {
            for (j, side) in (0..size).flat_map(|j| [(j, 1.0), (j, -1.0)]) {
                beside.extend(
                    (0..size).map(|k| point[k] + if k == j { side * steps[j] } else { 0.0 }),
                );
            }
        }
        let totals = self.totals(job, &beside)?;
        Ok(totals
            .chunks(2)
            .zip(steps.iter().cycle())
            .map(|(pair, step)| 0.5 * (pair[0] - pair[1]) / step)
            .collect())
    }

    /// Whether `gradients` is the user's word, which may be wrong.
    fn has_given_gradient(&self) -> bool {
        false
    }

    /// For each point, the weighted sum of the losses, whatever it is.
    fn sums(&self, job: &Job, points: &[f64]) -> Result<Vec<f64>> {
        let (size, weights) = (self.prior().size(), ColRef::from_slice(self.weights()));
        let add_up = |points: &[f64]| {
            job.check(0.0)?;
            let losses = self.losses(points)?;
            let totals =
                MatRef::from_row_major_slice(&losses, points.len() / size, weights.nrows())
                    * weights;
            Ok(totals.iter().copied().collect::<Vec<_>>())
        };
        let batches = points.chunks(size * BATCH.div_ceil(weights.nrows()));
        let parts =
            if self.parallel() { job.map(batches, add_up) } else { batches.map(add_up).collect() };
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

    /// Whether `losses` may run on several threads at once.
    fn parallel(&self) -> bool {
        true
    }

    /// The total at one point, and its gradient.
    fn total(&self, job: &Job, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        gradient.copy_from_slice(&self.gradients(job, point)?);
        Ok(self.totals(job, point)?[0])
    }

    /// Brings `rounds` to this rate.
    fn approximate(&self, job: &Job, rounds: &mut Rounds, rate: f64) -> Result<()> {
        let probes = Probes::new(self.prior().size(), &mut stream(0, 0));
        rounds.temper(&self.prior().anchor, rate, 0.05, |gaussian| {
            probes.smooth(gaussian, |points| {
                let mut gradients = self.gradients(job, points)?;
                self.prior().add_excess_slopes(points, -1.0 / rate, &mut gradients);
                Ok(gradients)
            })
        })
    }

    /// A rate of the right order, where the loss has a natural scale.
    fn natural_rate(&self) -> Option<f64> {
        None
    }

    /// Maps a point to the coordinates whose intervals are calibrated.
    fn focus(&self, _point: &mut [f64]) {}

    /// The mean loss at these parameters.
    fn risk(&self, job: &Job, params: &[f64]) -> Result<f64> {
        let free = self.prior().space.as_ref().map(|space| space.free(params));
        Ok(self.totals(job, free.as_deref().unwrap_or(params))?[0]
            / self.weights().iter().sum::<f64>())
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
        let rows = points.chunks(prior.size()).zip(self.objective.totals(self.job, points)?);
        Ok(rows
            .map(|(point, total)| {
                prior.anchor.log_density(point) + prior.excess(point) - self.rate * total
            })
            .collect())
    }
}

impl Density for Tempered<'_> {
    fn size(&self) -> usize {
        self.objective.prior().size()
    }

    fn log_density(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let total = self.objective.total(self.job, point, gradient)?;
        let prior = self.objective.prior();
        let level = prior.anchor.combine(point, self.rate, gradient) + prior.excess(point);
        prior.add_excess_slopes(point, 1.0, gradient);
        Ok(level - self.rate * total)
    }
}

impl Target for Tempered<'_> {
    fn size(&self) -> usize {
        self.objective.prior().size()
    }

    fn draw_prior(&self, rng: &mut Stream, points: &mut [f64]) -> Result<()> {
        self.objective.prior().gaussian.draw(rng, points);
        Ok(())
    }

    fn log_prior(&self, points: &[f64], out: &mut [f64]) -> Result<()> {
        let prior = self.objective.prior();
        out.iter_mut()
            .zip(points.chunks(prior.size()))
            .for_each(|(out, point)| *out = prior.anchor.log_density(point));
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
