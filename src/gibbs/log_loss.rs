//! Density estimation: the loss is minus a family's log density.

use std::sync::Arc;

use super::{Objective, Prior, Shape, Space};
use crate::distribution::Query;
use crate::family::Family;
use crate::linear::Data;
use crate::posterior::sampling::{Belief, Gaussian};
use crate::runtime::{Job, Result};

/// The default prior is this many times as wide as the posterior from one row would be.
const WIDTH: f64 = 3.0;

pub struct LogLoss {
    family: Arc<dyn Family>,
    space: Space,
    prior: Prior,
    /// The distinct rows, in order of their exposure or number of trials.
    x: Vec<f64>,
    sizes: Vec<f64>,
    weights: Vec<f64>,
}

impl LogLoss {
    /// `data.y` holds each row's exposure or number of trials.
    pub fn new(family: Arc<dyn Family>, space: Space, prior: Prior, data: Data) -> Self {
        let (rows, weights) = data.distinct();
        let mut rows: Vec<(usize, f64)> = rows.into_iter().zip(weights).collect();
        rows.sort_by(|a, b| data.y[a.0].total_cmp(&data.y[b.0]));
        let x = rows.iter().flat_map(|&(i, _)| data.row(i)).copied().collect();
        let (sizes, weights) = rows.iter().map(|&(i, weight)| (data.y[i], weight)).unzip();
        Self { family, space, prior, x, sizes, weights }
    }

    /// The default prior, from draws of the ordinary posterior of `count` rows.
    pub fn weak_prior(space: &Space, draws: &[f64], count: f64) -> Prior {
        let size = space.sizes().0;
        let free = space.free(draws);
        let finite = free.chunks(size).filter(|point| point.iter().all(|x| x.is_finite()));
        let ordinary = Belief::Draws(finite.flatten().copied().collect(), size);
        let variances = ordinary.covariance();
        let sd: Vec<f64> =
            (0..size).map(|j| space.cap(j, WIDTH * (count * variances[(j, j)]).sqrt())).collect();
        Prior::new(Gaussian::independent(ordinary.mean(), &sd))
    }

    fn losses_at(&self, params: &[f64], out: &mut [f64]) {
        let (width, mut start) = (self.family.layout().components, 0);
        for same in self.sizes.chunk_by(|a, b| a == b) {
            let rows = start..start + same.len();
            start = rows.end;
            let (x, out) = (&self.x[rows.start * width..rows.end * width], &mut out[rows]);
            match self.family.distribution(params, same[0]) {
                Some(member) => member.score(Query::LogDensity, x, out),
                None => out.fill(f64::NAN),
            }
        }
        // Parameters beyond floating point are as good as impossible.
        out.iter_mut()
            .for_each(|loss| *loss = if loss.is_finite() { -*loss } else { f64::INFINITY });
    }
}

impl Objective for LogLoss {
    fn prior(&self) -> &Prior {
        &self.prior
    }

    fn weights(&self) -> &[f64] {
        &self.weights
    }

    fn shape(&self) -> Shape {
        if self.family.natural_form().is_some() { Shape::Convex } else { Shape::Smooth }
    }

    fn losses(&self, points: &[f64]) -> Result<Vec<f64>> {
        let mut losses = vec![0.0; points.len() / self.prior.size() * self.weights.len()];
        let params = self.space.constrain(points);
        for (params, out) in
            params.chunks(self.space.sizes().1).zip(losses.chunks_mut(self.weights.len()))
        {
            self.losses_at(params, out);
        }
        Ok(losses)
    }

    fn natural_rate(&self) -> Option<f64> {
        Some(1.0)
    }

    fn constrain(&self, points: &[f64]) -> Option<(Vec<f64>, usize)> {
        Some((self.space.constrain(points), self.space.sizes().1))
    }

    fn risk(&self, job: &Job, params: &[f64]) -> Result<f64> {
        Ok(self.totals(job, &self.space.free(params))?[0] / self.weights.iter().sum::<f64>())
    }
}
