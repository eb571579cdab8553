//! The log loss of observed or soft targets, and Newton's method on it.

use faer::{Accum, Mat};

use super::Estimate;
use super::response::{Facts, Response, Run};
use crate::inference::rounds::GaussianPrior;
use crate::inference::sampling::Gaussian;
use crate::linear::{BLOCK, Design, add_products, dot, multiply, weigh};
use crate::numeric::matrix::{product, view_mut};
use crate::numeric::newton::maximize;
use crate::runtime::{Job, Result, Status};

#[derive(Clone, Copy)]
pub struct Likelihood<'a> {
    pub job: &'a Job<'a>,
    pub response: &'a dyn Response,
    pub design: &'a Design,
    /// The mean response of each row, class after class.
    pub targets: &'a [f64],
}

impl Likelihood<'_> {
    pub fn size(&self) -> usize {
        self.design.size * self.response.facts().contrasts().predictors()
    }

    /// The weighted loss. Overwrites the gradient and the Hessian, unless they are empty.
    pub fn evaluate(&self, at: &[f64], gradient: &mut [f64], hessian: &mut [f64]) -> Result<f64> {
        let (design, size, slopes, bends) = (self.design, at.len(), gradient.len(), hessian.len());
        // An exponential costs about 40 multiplications.
        let cost = 40 * self.response.facts().width + size + bends;
        let parts = self.job.map(design.tasks(cost), |blocks| {
            let width = size / design.size + 1 + if bends > 0 { design.size } else { 0 };
            let mut space = vec![0.0; width * design.rows().min(BLOCK)];
            let mut sums = vec![0.0; slopes + bends];
            let add = |block| self.add_block(block, at, sums.split_at_mut(slopes), &mut space);
            Ok((blocks.map(add).sum::<f64>(), sums))
        })?;
        gradient.fill(0.0);
        hessian.fill(0.0);
        for (_, sums) in &parts {
            gradient.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
            hessian.iter_mut().zip(&sums[slopes..]).for_each(|(out, sum)| *out += sum);
        }
        for i in (design.size..size).filter(|_| bends > 0) {
            (0..i).for_each(|j| hessian[j * size + i] = hessian[i * size + j]);
        }
        Ok(parts.iter().map(|part| part.0).sum())
    }

    /// Returns a block's weighted loss, and adds to the gradient and to the Hessian's lower blocks.
    fn add_block(
        &self,
        block: usize,
        point: &[f64],
        (gradient, hessian): (&mut [f64], &mut [f64]),
        space: &mut [f64],
    ) -> f64 {
        let (design, size, second_order) = (self.design, self.design.size, !hessian.is_empty());
        let (x, span) = (&design.blocks[block], design.span(block));
        let (count, weights) = (span.len(), &design.weights[span.clone()]);
        let apply_weights =
            |values: &mut [f64]| values.iter_mut().zip(weights).for_each(|(x, w)| *x *= w);
        let (f, rest) = space.split_at_mut(count * point.len() / size);
        let (losses, spare) = rest.split_at_mut(count);
        f.chunks_mut(count).zip(point.chunks(size)).for_each(|(f, point)| multiply(x, point, f));
        design.add_offsets(block, f);
        let mut add = |(a, b): (usize, usize), curvatures: &mut [f64]| {
            apply_weights(curvatures);
            let part = view_mut(hessian, point.len()).submatrix_mut(a * size, b * size, size, size);
            product(part, Accum::Add, x.transpose(), weigh(x, curvatures, spare));
        };
        let targets = self.targets[span.start..].chunks(design.rows());
        let curvatures = second_order.then_some(&mut add as _);
        self.response.losses(Run { targets, predictors: f, losses, curvatures });
        for (slopes, sums) in f.chunks_mut(count).zip(gradient.chunks_mut(size)) {
            apply_weights(slopes);
            add_products(x, slopes, sums);
        }
        dot(losses, weights)
    }

    /// The intercept alone, where it is far from 0.
    pub fn start(&self) -> Vec<f64> {
        let (mut point, design) = (vec![0.0; self.size()], self.design);
        let (mean, half_an_event) = (design.average(self.targets), 0.5 / design.total_weight());
        point[0] = match self.response.facts() {
            Facts { conjugate: true, .. } if design.intercept => mean,
            Facts { counts: true, .. } if design.intercept => {
                (mean.max(half_an_event) / design.mean_exposure()).ln()
            }
            Facts { log_link: true, .. } if design.intercept => mean.ln(),
            _ => 0.0,
        };
        point
    }

    /// Under a log link, the curvature of the loss of a row whose response and mean are `mean`.
    /// Otherwise it is about 1.
    pub fn curvature_at(&self, mean: f64) -> f64 {
        let mut curvature = [1.0];
        if let Facts { log_link: true, loss: Some(loss), .. } = self.response.facts() {
            loss.curvatures(&[mean], &mut [mean.ln()], &mut [0.0], &mut curvature);
        }
        curvature[0]
    }

    /// The posterior mode, with the inverse of the curvature near it. The search ends with
    /// a relative step shorter than `step`.
    pub fn laplace(&self, prior: &GaussianPrior, start: &[f64], step: f64) -> Result<Gaussian> {
        let mut point = start.to_vec();
        let (size, precision) = (self.size(), prior.root.transpose() * &prior.root);
        let (mut stopped, mut last) = (Ok(()), vec![0.0; size * size]);
        let objective = |point: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
            let loss = self.evaluate(point, gradient, curvature).unwrap_or_else(|error| {
                stopped = Err(error);
                f64::NAN
            });
            let mut matrix = view_mut(curvature, size);
            matrix += &precision;
            last.copy_from_slice(curvature);
            prior.combine(point, 1.0, gradient) - loss
        };
        let found = maximize(objective, &mut point, step);
        stopped?;
        found.map_err(|_| Status::NoConvergence)?;
        let gaussian = Gaussian::from_precision(point, view_mut(&mut last, size).as_ref());
        Ok(gaussian.ok_or(Status::NoConvergence)?)
    }

    /// Fisher's information at this point, if the Hessian differs from it. A gamma's Hessian all but
    /// ignores the rows that lie far below their means, and so misleads about other points.
    pub fn information(&self, point: &[f64]) -> Result<Option<Vec<f64>>> {
        if self.response.facts().always_dispersed().is_none() {
            return Ok(None);
        }
        let (mut means, size) = (self.design.predictors(point), point.len());
        means.iter_mut().zip(&self.design.offsets).for_each(|(f, offset)| *f += offset);
        self.response.means(&mut means);
        let mut hessian = vec![0.0; size * size];
        Likelihood { targets: &means, ..*self }.evaluate(
            point,
            &mut vec![0.0; size],
            &mut hessian,
        )?;
        Ok(Some(hessian))
    }

    /// Laplace's approximation `mode`, with Fisher's information for the loss's curvature.
    pub fn with_information(&self, prior: &GaussianPrior, mode: Gaussian) -> Result<Gaussian> {
        let Some(mut information) = self.information(&mode.mean)? else { return Ok(mode) };
        let precision =
            view_mut(&mut information, mode.size()) + prior.root.transpose() * &prior.root;
        Ok(Gaussian::from_precision(mode.mean, precision.as_ref()).ok_or(Status::NoConvergence)?)
    }

    /// The least loss. Directions that it leaves free stay as they are in `start`.
    pub fn project(&self, start: Vec<f64>) -> Result<Vec<f64>> {
        if !self.response.facts().conjugate {
            return self.descend(start);
        }
        // Newton's method takes the residuals' origin and unit, lest rounding drown its steps.
        let mut targets = self.residuals(&start);
        let unit =
            targets.iter().fold(f64::MIN_POSITIVE, |most, residual| residual.abs().max(most));
        targets.iter_mut().for_each(|residual| *residual /= unit);
        let step = Likelihood { targets: &targets, ..*self }.descend(vec![0.0; start.len()])?;
        Ok(start.iter().zip(step).map(|(x, step)| x + unit * step).collect())
    }

    fn descend(&self, start: Vec<f64>) -> Result<Vec<f64>> {
        // A ridge that is all but lost in the Hessian's rounding holds the free directions.
        let level = self.curvature_at(self.design.average(self.targets));
        let ridge = (1e-13 * self.design.total_weight() * level).sqrt();
        let root = Mat::<f64>::identity(self.size(), self.size()) * ridge;
        Ok(self.laplace(&GaussianPrior { mean: start.clone(), root }, &start, 1e-3)?.mean)
    }

    /// The targets less the first predictor.
    fn residuals(&self, point: &[f64]) -> Vec<f64> {
        let mut f = self.design.predictors(&point[..self.design.size]);
        f.iter_mut().zip(self.targets).for_each(|(f, y)| *f = y - *f);
        f
    }

    /// These coefficients, and in the linear model the sd that is best for responses of this mean
    /// `variance` around the targets.
    pub fn estimate(&self, coefficients: Vec<f64>, variance: f64) -> Estimate {
        let sd = self
            .response
            .facts()
            .conjugate
            .then(|| (variance + self.mean_square(&coefficients)).sqrt());
        Estimate { dispersion: sd.unwrap_or(f64::NAN), coefficients }
    }

    /// The mean squared distance of the first predictor from the targets.
    pub fn mean_square(&self, point: &[f64]) -> f64 {
        let mut squares = self.residuals(point);
        squares.iter_mut().for_each(|residual| *residual *= *residual);
        self.design.average(&squares)
    }
}
