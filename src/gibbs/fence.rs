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

/// The first fence lies this many median absolute deviations out, where few real data reach.
const FAR: f64 = 1e3;
/// Typical responses lie within this share of the fence.
const TYPICAL: f64 = 0.01;
/// A predictor that stays so many sds short of a response does not feel where it is.
const CLEARANCE: f64 = 8.0;
/// Beyond this, the variance of a slope and the square of a rate may leave floating point.
const LARGEST: f64 = 1e50;
/// So many rows tell the responses' median and spread well enough.
const SAMPLE: usize = 4096;

/// The responses that count lie within `reach` of `centre`.
#[derive(Clone, Copy)]
pub struct Fence {
    centre: f64,
    reach: f64,
}

impl Fence {
    /// The nearest fence that the fit stays clear of. The loss is straight beyond `corner`.
    pub fn find(job: &Job, design: &mut Design, loss: &dyn Loss, corner: f64) -> Result<Self> {
        let mut fence = Self::first(design, corner);
        // Each turn takes in another response, and multiplies the reach by at least `FAR`.
        loop {
            if let Some(y) = design.y.iter().find(|&&y| fence.hold(y).abs() >= LARGEST) {
                return Err(Error::invalid(format!(
                    "y must lie within ±{LARGEST:e} where the fit comes near it, but has {y:e}"
                )));
            }
            let distances = design.y.iter().map(|y| (y - fence.centre).abs());
            match distances.filter(|&distance| distance > fence.reach).reduce(f64::min) {
                Some(nearest) if !fence.is_clear(job, design, loss, corner)? => {
                    fence.reach = FAR * nearest;
                }
                _ => return Ok(fence),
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
            let reach = FAR * weighted_rank(values, half)?.max(corner);
            (reach > 0.0).then_some(Self { centre, reach })
        };
        let none = Self { centre: 0.0, reach: f64::INFINITY };
        let fence = around_median(distinct).unwrap_or(none);
        around_median(rows).filter(|rows| FAR * FAR * rows.reach < fence.reach).unwrap_or(fence)
    }

    fn hold(self, y: f64) -> f64 {
        if (y - self.centre).abs() > self.reach {
            self.centre + self.reach.copysign(y - self.centre)
        } else {
            y
        }
    }

    /// Calls `work` with the far responses moved in to the fence.
    pub fn within<T>(self, design: &mut Design, work: impl FnOnce(&Design) -> T) -> T {
        let held = design.y.iter().map(|&y| self.hold(y)).collect();
        let y = std::mem::replace(&mut design.y, held);
        let result = work(design);
        design.y = y;
        result
    }

    /// The mean loss of the typical responses at their mean. If they are all equal, it is the loss
    /// at their limit.
    pub fn typical_loss(self, design: &Design, loss: &dyn Loss) -> f64 {
        let rows = design.y.iter().zip(&design.weights);
        let (y, weights): (Vec<f64>, Vec<f64>) =
            rows.filter(|(y, _)| (*y - self.centre).abs() <= TYPICAL * self.reach).unzip();
        let average = |values: &[f64], origin: f64| {
            let terms = values.iter().zip(&weights).map(|(x, weight)| weight * (x - origin));
            origin + terms.sum::<f64>() / weights.iter().sum::<f64>()
        };
        let mut f = vec![if design.intercept { average(&y, y[0]) } else { 0.0 }; y.len()];
        loss.values(&y, &mut f);
        if f.iter().all(|&value| value == 0.0) && y.len() < design.rows() {
            f.fill(y[0] + TYPICAL * self.reach);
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
            let Prior { gaussian, anchor: prior, .. } = &Prior::weak(design, false);
            let mut rounds = Rounds::new(gaussian.clone(), 0.0);
            let problem = Problem { job, design, weights: &design.weights, loss, prior, rate };
            problem.approximate(&mut rounds, 0.1).map(|sites| (rounds.converged, sites))
        })?;
        let predictors = sites.iter().flat_map(|sites| sites.mean.iter().zip(&sites.sd));
        let is_short = |(&y, (mean, sd)): (&f64, (&f64, &f64))| {
            let (held, side) = (self.hold(y), (y - self.centre).signum());
            held == y || side * (held - mean) > corner + CLEARANCE * sd
        };
        Ok(converged && design.y.iter().zip(predictors).all(is_short))
    }
}
