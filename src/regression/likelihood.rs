//! The log loss of observed or soft targets, and Newton's method on it.

use faer::linalg::matmul::matmul;
use faer::{Accum, ColRef, Mat, Par};

use super::{Failure, Link, Outcome};
use crate::inference::rounds::Anchor;
use crate::inference::sampling::Gaussian;
use crate::linear::Design;
use crate::linear::design::{BLOCK, weigh};
use crate::linear::kernels::{add_products, dot, multiply};
use crate::numeric::matrix::view_mut;
use crate::numeric::newton::maximize;
use crate::runtime::{Job, Result};

#[derive(Clone, Copy)]
pub struct Likelihood<'a> {
    pub job: &'a Job<'a>,
    pub link: Link,
    pub design: &'a Design,
    /// The mean response of each row, class after class.
    pub targets: &'a [f64],
}

impl Likelihood<'_> {
    pub fn size(&self) -> usize {
        self.design.size * self.link.outputs()
    }

    /// The weighted loss. Overwrites the gradient and the Hessian, unless they are empty.
    pub fn evaluate(
        &self,
        point: &[f64],
        gradient: &mut [f64],
        hessian: &mut [f64],
    ) -> Result<f64> {
        let (slopes, bends) = (gradient.len(), hessian.len());
        let cost = 40 * self.link.width() + self.size() + bends;
        let parts = self.job.map(self.design.tasks(cost), |blocks| {
            let mut sums = vec![0.0; slopes + bends];
            let (gradient, hessian) = sums.split_at_mut(slopes);
            let width = 2 * self.link.outputs()
                + self.link.width()
                + 1
                + if bends > 0 { self.design.size } else { 0 };
            let mut space = vec![0.0; width * self.design.rows().min(BLOCK)];
            let total: f64 = blocks
                .map(|block| self.add_block(block, point, gradient, hessian, &mut space))
                .sum();
            Ok((total, sums))
        })?;
        gradient.fill(0.0);
        hessian.fill(0.0);
        for (_, sums) in &parts {
            gradient.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
            hessian.iter_mut().zip(&sums[slopes..]).for_each(|(out, sum)| *out += sum);
        }
        if bends > 0 && self.link.outputs() > 1 {
            let size = self.size();
            (0..size)
                .for_each(|i| (0..i).for_each(|j| hessian[j * size + i] = hessian[i * size + j]));
        }
        Ok(parts.iter().map(|part| part.0).sum())
    }

    fn add_block(
        &self,
        block: usize,
        point: &[f64],
        gradient: &mut [f64],
        hessian: &mut [f64],
        space: &mut [f64],
    ) -> f64 {
        let Self { link, design, .. } = *self;
        let (x, span, size) = (&design.blocks[block], design.span(block), design.size);
        let (count, weights) = (span.len(), &design.weights[span.clone()]);
        let targets = || self.targets.chunks(design.rows()).map(|targets| &targets[span.clone()]);
        let (f, rest) = space.split_at_mut(count * link.outputs());
        let (slopes, rest) = rest.split_at_mut(count * link.outputs());
        let (means, rest) = rest.split_at_mut(count * link.width());
        let (spare, bent) = rest.split_at_mut(count);
        f.chunks_mut(count).zip(point.chunks(size)).for_each(|(f, point)| multiply(x, point, f));
        link.expand(f, means);
        let mut total = 0.0;
        for (eta, targets) in means.chunks(count).zip(targets()) {
            spare
                .iter_mut()
                .zip(targets)
                .zip(weights)
                .for_each(|((out, y), weight)| *out = y * weight);
            total -= dot(spare, eta);
        }
        link.activate(means, spare);
        total += dot(spare, weights);
        if !hessian.is_empty() {
            link.contract(means, f);
            for (a, b) in (0..link.outputs()).flat_map(|a| (0..=a).map(move |b| (a, b))) {
                link.curvature(means, f, (a, b), spare);
                spare.iter_mut().zip(weights).for_each(|(bend, weight)| *bend *= weight);
                let part =
                    view_mut(hessian, point.len()).submatrix_mut(a * size, b * size, size, size);
                matmul(part, Accum::Add, x.transpose(), weigh(x, spare, bent), 1.0, Par::Seq);
            }
        }
        if !gradient.is_empty() {
            for (means, targets) in means.chunks_mut(count).zip(targets()) {
                means
                    .iter_mut()
                    .zip(targets)
                    .zip(weights)
                    .for_each(|((mean, y), weight)| *mean = weight * (*mean - y));
            }
            link.contract(means, slopes);
            slopes
                .chunks(count)
                .zip(gradient.chunks_mut(size))
                .for_each(|(slopes, sums)| add_products(x, slopes, sums));
        }
        total
    }

    /// The intercept alone, where it is far from 0.
    pub fn start(&self) -> Vec<f64> {
        let mut point = vec![0.0; self.size()];
        match self.link {
            _ if !self.design.intercept => {}
            Link::Identity => point[0] = self.design.average(self.targets),
            Link::Log => {
                let half_an_event = 0.5 / self.design.total_weight();
                point[0] = self.design.average(self.targets).max(half_an_event).ln();
            }
            _ => {}
        }
        point
    }

    /// The posterior mode, with the inverse of the curvature near it.
    pub fn laplace(
        &self,
        prior: &Anchor,
        mut point: Vec<f64>,
        tolerance: f64,
    ) -> Outcome<Gaussian> {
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
        let found = maximize(objective, &mut point, tolerance);
        stopped?;
        let gaussian = found
            .ok()
            .and_then(|()| Gaussian::from_precision(point, view_mut(&mut last, size).as_ref()));
        Ok(gaussian.ok_or(Failure::NoConvergence))
    }

    /// The least loss. Directions that it leaves free stay as they are in `start`.
    pub fn project(&self, start: Vec<f64>) -> Outcome<Vec<f64>> {
        if self.link != Link::Identity {
            return self.descend(start);
        }
        // Newton's method takes the residuals' origin and unit, lest rounding drown its steps.
        let mut targets = self.residuals(&start);
        let unit =
            targets.iter().fold(f64::MIN_POSITIVE, |most, residual| residual.abs().max(most));
        targets.iter_mut().for_each(|residual| *residual /= unit);
        let step = Likelihood { targets: &targets, ..*self }.descend(vec![0.0; start.len()])?;
        Ok(step.map(|step| start.iter().zip(step).map(|(x, step)| x + unit * step).collect()))
    }

    fn descend(&self, start: Vec<f64>) -> Outcome<Vec<f64>> {
        let level = if self.link == Link::Log { self.design.average(self.targets) } else { 1.0 };
        let tether = (1e-13 * self.design.total_weight() * level).sqrt();
        let prior = Anchor {
            mean: start.clone(),
            root: Mat::<f64>::identity(self.size(), self.size()) * tether,
        };
        Ok(self.laplace(&prior, start, 1e-3)?.map(|gaussian| gaussian.mean))
    }

    /// The targets less the first predictor.
    fn residuals(&self, point: &[f64]) -> Vec<f64> {
        let mut f = self.design.predictors(ColRef::from_slice(&point[..self.design.size]).as_mat());
        f.iter_mut().zip(self.targets).for_each(|(f, y)| *f = y - *f);
        f
    }

    /// The mean squared distance of the first predictor from the targets.
    pub fn mean_square(&self, point: &[f64]) -> f64 {
        let mut squares = self.residuals(point);
        squares.iter_mut().for_each(|residual| *residual *= *residual);
        self.design.average(&squares)
    }
}
