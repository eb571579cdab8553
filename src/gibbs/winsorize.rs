//! Responses far from the rest, such as fill values, under a loss with straight tails.
//!
//! Moving such a response further out only adds a constant to the loss. So it must set neither the
//! default prior's units nor the first trial rate, unless the fit comes near it.

use super::Prior;
use crate::inference::rounds::Rounds;
use crate::linear::loss::Loss;
use crate::linear::{Design, Problem};
use crate::numeric::order::weighted_rank;
use crate::runtime::{Error, Job, Result};

/// The first limits lie this many median absolute deviations out, where few real data reach.
const FAR: f64 = 1e3;
/// Typical responses lie within this share of the radius.
const TYPICAL: f64 = 0.01;
/// A predictor that stays so many sds short of a response does not feel where it is.
const CLEARANCE: f64 = 8.0;
/// Beyond this, the variance of a slope and the square of a rate may leave floating point.
const LARGEST: f64 = 1e50;
/// So many rows tell the responses' median and spread well enough.
const SAMPLE: usize = 4096;

/// The responses that count lie within `radius` of `centre`.
#[derive(Clone, Copy)]
pub struct Winsorizer {
    centre: f64,
    radius: f64,
}

impl Winsorizer {
    /// The nearest limits that the fit stays clear of. The loss is straight beyond `corner`.
    pub fn find(job: &Job, design: &mut Design, loss: &dyn Loss, corner: f64) -> Result<Self> {
        let mut limits = Self::first(design, corner);
        // Each pass takes in another response, and multiplies the radius by at least `FAR`.
        loop {
            if let Some(y) = design.y.iter().find(|&&y| limits.clip(y).abs() >= LARGEST) {
                return Err(Error::invalid(format!(
                    "y must lie within ±{LARGEST:e} where the fit comes near it, but has {y:e}"
                )));
            }
            let distances = design.y.iter().map(|y| (y - limits.centre).abs());
            match distances.filter(|&distance| distance > limits.radius).reduce(f64::min) {
                Some(nearest) if !limits.is_clear(job, design, loss, corner)? => {
                    limits.radius = FAR * nearest;
                }
                _ => return Ok(limits),
            }
        }
    }

    /// Medians are taken over the distinct values, since ties can leave the rows no spread and one
    /// fill value can be most of them. The rows' are used where most distinct values are far.
    fn first(design: &Design, corner: f64) -> Self {
        let rows = design.y.iter().copied().zip(design.weights.iter().copied());
        let mut rows: Vec<_> = rows.step_by(design.rows().div_ceil(SAMPLE)).collect();
        rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let distinct = rows.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, 1.0)).collect();
        let around_median = |mut values: Vec<(f64, f64)>| {
            let half = 0.5 * values.iter().map(|value| value.1).sum::<f64>();
            let centre = weighted_rank(values.iter().copied(), half)?;
            values.iter_mut().for_each(|value| value.0 = (value.0 - centre).abs());
            // This sort merges the two runs.
            values.sort_by(|a, b| a.0.total_cmp(&b.0));
            let radius = FAR * weighted_rank(values, half)?.max(corner);
            (radius > 0.0).then_some(Self { centre, radius })
        };
        let none = Self { centre: 0.0, radius: f64::INFINITY };
        let limits = around_median(distinct).unwrap_or(none);
        around_median(rows).filter(|rows| FAR * FAR * rows.radius < limits.radius).unwrap_or(limits)
    }

    fn clip(self, y: f64) -> f64 {
        if (y - self.centre).abs() > self.radius {
            self.centre + self.radius.copysign(y - self.centre)
        } else {
            y
        }
    }

    /// Calls `work` with the far responses moved in to the limits.
    pub fn within<T>(self, design: &mut Design, work: impl FnOnce(&Design) -> T) -> T {
        let clipped = design.y.iter().map(|&y| self.clip(y)).collect();
        let y = std::mem::replace(&mut design.y, clipped);
        let result = work(design);
        design.y = y;
        result
    }

    /// The mean loss of the typical responses at their mean. If they are all equal, it is the loss
    /// at their limit.
    pub fn typical_loss(self, design: &Design, loss: &dyn Loss) -> f64 {
        let rows = design.y.iter().zip(&design.weights);
        let (y, weights): (Vec<f64>, Vec<f64>) =
            rows.filter(|(y, _)| (*y - self.centre).abs() <= TYPICAL * self.radius).unzip();
        let average = |values: &[f64], origin: f64| {
            let terms = values.iter().zip(&weights).map(|(x, weight)| weight * (x - origin));
            origin + terms.sum::<f64>() / weights.iter().sum::<f64>()
        };
        let mut f = vec![if design.intercept { average(&y, y[0]) } else { 0.0 }; y.len()];
        loss.values(&y, &mut f);
        if f.iter().all(|&value| value == 0.0) && y.len() < design.rows() {
            f.fill(y[0] + TYPICAL * self.radius);
            loss.values(&y, &mut f);
        }
        average(&f, 0.0)
    }

    /// Whether a trial fit leaves every far response on the straight part of its loss.
    fn is_clear(
        self,
        job: &Job,
        design: &mut Design,
        loss: &dyn Loss,
        corner: f64,
    ) -> Result<bool> {
        let rate = self.typical_loss(design, loss).recip();
        let (converged, sites) = self.within(design, |design| {
            let Prior { gaussian, information: prior, .. } = &Prior::weak(design, false);
            let mut rounds = Rounds::new(gaussian.clone(), 0.0);
            let problem = Problem { job, design, weights: &design.weights, loss, prior, rate };
            problem.approximate(&mut rounds, 0.1).map(|sites| (rounds.converged, sites))
        })?;
        let predictors = sites.iter().flat_map(|sites| sites.mean.iter().zip(&sites.sd));
        let is_short = |(&y, (mean, sd)): (&f64, (&f64, &f64))| {
            let (clipped, side) = (self.clip(y), (y - self.centre).signum());
            clipped == y || side * (clipped - mean) > corner + CLEARANCE * sd
        };
        Ok(converged && design.y.iter().zip(predictors).all(is_short))
    }
}
