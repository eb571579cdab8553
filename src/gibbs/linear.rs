//! Losses on a linear predictor.

use std::sync::Arc;

use super::winsorize::Winsorizer;
use super::{Facts, Objective, Prior, Shape};
use crate::inference::rounds::Rounds;
use crate::inference::sampling::Gaussian;
use crate::linear::loss::Loss;
use crate::linear::{Design, Problem};
use crate::runtime::{Job, Result};

/// The gap at which expectation propagation stops.
const TOLERANCE: f64 = 0.01;
/// No draw of a log-concave posterior lies this many sds from its mean.
const OUT_OF_REACH: f64 = 1e4;

/// A convex loss of the residual or of the margin.
#[derive(Clone)]
pub struct Linear {
    pub design: Design,
    pub loss: Arc<dyn Loss>,
    pub prior: Prior,
    pub classifies: bool,
    /// The loss of a typical row before anything is fitted.
    pub typical_loss: f64,
}

/// The share of wrong signs.
pub struct ZeroOne {
    design: Design,
    prior: Prior,
}

/// The prior, and for labels of ±1 the design whose predictor is the margin, with every y at 1.
fn prepare(mut design: Design, prior: Option<Prior>, classifies: bool) -> (Design, Prior) {
    let prior = prior.unwrap_or_else(|| Prior::weak(&design, classifies));
    if classifies {
        for block in 0..design.blocks.len() {
            let signs = &design.y[design.span(block)];
            for column in design.blocks[block].col_iter_mut() {
                column.iter_mut().zip(signs).for_each(|(x, sign)| *x *= sign);
            }
        }
        design.y.fill(1.0);
    }
    (design, prior)
}

fn losses(design: &Design, points: &[f64], transform: impl Fn(&[f64], &mut [f64])) -> Vec<f64> {
    let mut losses = design.predictors(points);
    losses.chunks_mut(design.rows()).for_each(|f| transform(&design.y, f));
    losses
}

impl Linear {
    pub fn new(
        job: &Job,
        mut design: Design,
        loss: Arc<dyn Loss>,
        mut prior: Option<Prior>,
        classifies: bool,
    ) -> Result<Self> {
        let corner = loss.corner().filter(|_| !classifies);
        let limits = corner.map(|at| Winsorizer::find(job, &mut design, &*loss, at)).transpose()?;
        if let (None, Some(limits)) = (&prior, limits) {
            prior = Some(limits.within(&mut design, |design| Prior::weak(design, false)));
        }
        let (design, prior) = prepare(design, prior, classifies);
        let mut model = Self { design, loss, prior, classifies, typical_loss: f64::NAN };
        model.typical_loss = match limits {
            Some(limits) => limits.typical_loss(&model.design, &*model.loss),
            None => model.risk(job, &model.prior.gaussian.mean)?,
        };
        Ok(model)
    }

    /// A model with the same posterior, if that is about `gaussian`, and without the constants
    /// that far responses add to a loss with straight tails.
    pub fn near(&self, gaussian: &Gaussian) -> Option<Self> {
        let (corner, sd, mut near) = (self.loss.corner()?, gaussian.sd(), self.clone());
        let f = self.design.predictors(&gaussian.mean);
        for (i, (y, f)) in near.design.y.iter_mut().zip(f).enumerate() {
            // No correlation gives the predictor a larger sd.
            let widest: f64 = self.design.row(i).iter().zip(&sd).map(|(x, sd)| x.abs() * sd).sum();
            let radius = corner + OUT_OF_REACH * widest;
            *y = y.max(f - radius).min(f + radius);
        }
        Some(near)
    }

    pub fn problem<'a>(&'a self, job: &'a Job, rate: f64) -> Problem<'a> {
        let (design, prior) = (&self.design, &self.prior.information);
        Problem { job, design, weights: &design.weights, loss: &*self.loss, prior, rate }
    }
}

impl Objective for Linear {
    fn facts(&self) -> Facts<'_> {
        Facts::new(&self.prior, &self.design.weights, Shape::Convex)
    }

    fn losses(&self, points: &[f64]) -> Result<Vec<f64>> {
        Ok(losses(&self.design, points, |y, f| self.loss.values(y, f)))
    }

    fn totals(&self, job: &Job, points: &[f64]) -> Result<Vec<f64>> {
        self.design.totals(job, points, &self.design.weights, |y, f| self.loss.values(y, f))
    }

    fn total(&self, job: &Job, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        Ok(self.problem(job, 1.0).total(point, gradient))
    }

    fn approximate(&self, job: &Job, rounds: &mut Rounds, rate: f64) -> Result<()> {
        self.problem(job, rate).approximate(rounds, TOLERANCE).map(drop)
    }

    /// Shares in place of weights keep the largest fill values from overflowing.
    fn risk(&self, job: &Job, params: &[f64]) -> Result<f64> {
        let count = self.design.total_weight();
        let shares: Vec<f64> = self.design.weights.iter().map(|weight| weight / count).collect();
        Ok(self.design.totals(job, params, &shares, |y, f| self.loss.values(y, f))?[0])
    }

    fn linear(&self) -> Option<&Linear> {
        Some(self)
    }
}

impl ZeroOne {
    pub fn new(design: Design, prior: Option<Prior>) -> Self {
        let (design, prior) = prepare(design, prior, true);
        Self { design, prior }
    }
}

fn mistakes(_: &[f64], margins: &mut [f64]) {
    margins.iter_mut().for_each(|margin| *margin = if *margin > 0.0 { 0.0 } else { 1.0 });
}

impl Objective for ZeroOne {
    fn facts(&self) -> Facts<'_> {
        Facts::new(&self.prior, &self.design.weights, Shape::GradientFree)
    }

    fn losses(&self, points: &[f64]) -> Result<Vec<f64>> {
        Ok(losses(&self.design, points, mistakes))
    }

    fn totals(&self, job: &Job, points: &[f64]) -> Result<Vec<f64>> {
        self.design.totals(job, points, &self.design.weights, mistakes)
    }

    /// The loss says nothing about the length of θ, so only its direction can be calibrated.
    fn focus(&self, point: &mut [f64]) {
        let standard = &self.prior.information.root * faer::ColRef::from_slice(point);
        point.iter_mut().zip(standard.iter()).for_each(|(out, z)| *out = z / standard.norm_l2());
    }
}
