//! The default prior's scales, where there are several: one for the numeric columns, and one for
//! the levels of each categorical column.
//!
//! They maximise Laplace's approximation of their posterior, by MacKay's (1992) updates. The
//! engines then keep their ratios, and integrate over what they share.

use std::ops::Range;

use faer::{Col, ColRef, Mat};

use super::Likelihood;
use super::shrinkage::{Hyperprior, INTERCEPT_SD, WIDTH};
use super::tuning::Adjustable;
use crate::inference::rounds::GaussianPrior;
use crate::inference::sampling::Gaussian;
use crate::numeric::matrix::columns;
use crate::runtime::{Result, Status};

/// A step in t = ln λ that changes a prior sd by 1%.
pub const LAST_STEP: f64 = 0.02;
/// The steps shrink as they go on, so that far fewer end every search that has been seen.
pub const MOST_STEPS: usize = 300;
/// No t lies further below the hyperprior's centre, lest a redundant column's precision be lost in
/// the rounding of the others'.
const DEPTH: f64 = 14.0;

/// The share of a fixed point's step that is taken. It falls, so that no cycle lasts.
pub fn damping(step: usize) -> f64 {
    1.0 / (1 + step / 10) as f64
}

pub struct Scales {
    /// For each scale, t = ln λ.
    pub logs: Vec<f64>,
    /// For each coefficient of one predictor, its scale, unless it is the intercept.
    pub owners: Vec<Option<usize>>,
    hyperprior: Hyperprior,
    mean: Vec<f64>,
}

impl Adjustable for Scales {
    fn prior(&self) -> GaussianPrior {
        let (size, root) = (self.mean.len(), |j| self.precision(j, INTERCEPT_SD.powi(-2)).sqrt());
        let root = Mat::from_fn(size, size, |i, j| if i == j { root(j) } else { 0.0 });
        GaussianPrior { mean: self.mean.clone(), root }
    }

    fn adjust(&mut self, likelihood: Likelihood, mode: &Gaussian, share: f64) -> Result<f64> {
        self.climb(likelihood, &mode.mean, share)
    }

    fn is_wanted(&self) -> bool {
        true
    }
}

impl Scales {
    /// `factors` are the columns of the data that have a scale of their own.
    pub fn new(likelihood: Likelihood, factors: &[Range<usize>], hyperprior: Hyperprior) -> Self {
        let first = usize::from(likelihood.design.intercept);
        let count = likelihood.design.size - first;
        let numeric = usize::from(factors.iter().map(Range::len).sum::<usize>() < count);
        let mut owners = vec![Some(0); count];
        for (k, levels) in factors.iter().enumerate() {
            owners[levels.clone()].fill(Some(numeric + k));
        }
        owners.splice(0..0, vec![None; first]);
        let logs = vec![hyperprior.centre; numeric + factors.len()];
        Self { logs, owners, hyperprior, mean: likelihood.start() }
    }

    fn precision(&self, j: usize, intercept: f64) -> f64 {
        self.owners[j % self.owners.len()].map_or(intercept, |scale| self.logs[scale].exp())
    }

    /// Goes this `share` of the way to the best scales for the loss's parabola at `point`. Returns
    /// the longest move.
    pub fn climb(&mut self, likelihood: Likelihood, point: &[f64], share: f64) -> Result<f64> {
        let (size, before) = (point.len(), self.logs.clone());
        let (mut gradient, mut hessian) = (vec![0.0; size], vec![0.0; size * size]);
        let loss = likelihood.evaluate(point, &mut gradient, &mut hessian)?;
        let hessian = likelihood.information(point)?.unwrap_or(hessian);
        let settled = (0..MOST_STEPS).map(|step| {
            likelihood.job.check(0.0)?;
            let steps = self.steps(likelihood, point, (loss, &gradient, &hessian))?;
            let mut longest = 0.0f64;
            for (t, own) in self.logs.iter_mut().zip(steps) {
                let next = (*t + damping(step) * own).max(self.hyperprior.centre - DEPTH);
                (longest, *t) = (longest.max((next - *t).abs()), next);
            }
            Ok(longest < 0.5 * LAST_STEP)
        });
        let ended = { settled }.find(|outcome: &Result<bool>| !matches!(outcome, Ok(false)));
        ended.ok_or(Status::NoConvergence)??;
        let mut longest = 0.0f64;
        for (t, before) in self.logs.iter_mut().zip(before) {
            *t = before + share * (*t - before);
            longest = longest.max((*t - before).abs());
        }
        Ok(longest)
    }

    /// Twice the evidence's slope by t is γ − λ·|β|²/σ², where γ is the number of the scale's
    /// coefficients that the data determine. A step is the log of the ratio of those two terms,
    /// with the hyperprior's slope added to one of them, and its curvature to both.
    fn steps(
        &self,
        Likelihood { response, design, .. }: Likelihood,
        point: &[f64],
        (loss, gradient, hessian): (f64, &[f64], &[f64]),
    ) -> Result<Vec<f64>> {
        let (size, conjugate) = (point.len(), response.facts().conjugate);
        let (gradient, hessian) = (ColRef::from_slice(gradient), columns(hessian, size));
        let intercept = if conjugate { 0.0 } else { INTERCEPT_SD.powi(-2) };
        let precisions = Col::from_fn(size, |j| self.precision(j, intercept));
        let mut total = hessian.to_owned();
        (0..size).for_each(|j| total[(j, j)] += precisions[j]);
        let Gaussian { factor, .. } = Gaussian::from_precision(point.to_vec(), total.as_ref())
            .ok_or(Status::NoConvergence)?;
        let pull = Col::from_fn(size, |j| gradient[j] + precisions[j] * (point[j] - self.mean[j]));
        let step = -(&factor * (factor.transpose() * pull));
        let [mut determined, mut squares] = [(); 2].map(|()| vec![0.0; self.logs.len()]);
        for (j, owner) in (0..size).zip(self.owners.iter().cycle()) {
            if let &Some(scale) = owner {
                determined[scale] += 1.0 - precisions[j] * factor.row(j).squared_norm_l2();
                squares[scale] += precisions[j] * (point[j] + step[j]).powi(2);
            }
        }
        // In the linear model, the prior is in units of σ.
        let variance = if conjugate {
            let residual = 2.0 * loss + step.transpose() * (2.0 * gradient + hessian * &step);
            let freedom = (design.total_weight() - f64::from(design.intercept)).max(1.0);
            ((residual.max(0.0) + squares.iter().sum::<f64>()) / freedom).max(f64::MIN_POSITIVE)
        } else {
            1.0
        };
        let step = |scale: usize| {
            let (slope, bend) =
                (2.0 * self.hyperprior.slope(self.logs[scale]), 2.0 / WIDTH.powi(2));
            let up = determined[scale].max(0.0) + slope.max(0.0) + bend;
            (up / (squares[scale] / variance + (-slope).max(0.0) + bend)).ln()
        };
        Ok((0..self.logs.len()).map(step).collect())
    }
}
