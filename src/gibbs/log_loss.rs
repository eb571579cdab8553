//! Density estimation: the loss is minus a family's log density.

use std::sync::Arc;

use super::{Facts, Objective, Prior, Shape, Space};
use crate::distribution::Query;
use crate::estimate::Engine;
use crate::inference::sampling::Approximation;
use crate::linear::Data;
use crate::runtime::Result;

/// The default prior is this many times as wide as the posterior from one row would be.
const WIDTH: f64 = 3.0;

pub struct LogLoss {
    family: Arc<dyn Engine>,
    prior: Prior,
    /// The distinct rows, in order of their exposure or number of trials.
    x: Vec<f64>,
    sizes: Vec<f64>,
    weights: Vec<f64>,
}

impl LogLoss {
    /// `data.y` holds each row's exposure or number of trials.
    pub fn new(family: Arc<dyn Engine>, prior: Prior, data: Data) -> Self {
        let (rows, weights) = data.distinct();
        let mut rows: Vec<(usize, f64)> = rows.into_iter().zip(weights).collect();
        rows.sort_by(|a, b| data.y[a.0].total_cmp(&data.y[b.0]));
        let x = rows.iter().flat_map(|&(i, _)| data.row(i)).copied().collect();
        let (sizes, weights) = rows.iter().map(|&(i, weight)| (data.y[i], weight)).unzip();
        Self { family, prior, x, sizes, weights }
    }

    /// The default prior's means and sds, from draws of the ordinary posterior of `count` rows.
    pub fn weak_prior(space: &Space, draws: &[f64], count: f64) -> Vec<(f64, f64)> {
        let size = space.sizes().0;
        let free = space.free(draws);
        let finite = free.chunks(size).filter(|point| point.iter().all(|x| x.is_finite()));
        let ordinary = Approximation::Draws(finite.flatten().copied().collect(), size);
        let parts = space.coordinates().zip(ordinary.sds());
        let sds = parts.map(|(part, sd)| part.cap(WIDTH * count.sqrt() * sd));
        ordinary.mean().into_iter().zip(sds).collect()
    }

    fn losses_at(&self, params: &[f64], out: &mut [f64]) {
        let (width, mut start) = (self.family.layout().components, 0);
        for same in self.sizes.chunk_by(|a, b| a == b) {
            let rows = start..start + same.len();
            start = rows.end;
            let (x, out) = (&self.x[rows.start * width..rows.end * width], &mut out[rows]);
            match self.family.family().member(params, same[0]) {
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
    fn facts(&self) -> Facts<'_> {
        let convex = self.family.family().natural_form().is_some();
        let shape = if convex { Shape::Convex } else { Shape::Smooth };
        Facts { natural_rate: Some(1.0), ..Facts::new(&self.prior, &self.weights, shape) }
    }

    fn losses(&self, points: &[f64]) -> Result<Vec<f64>> {
        let mut losses = vec![0.0; points.len() / self.prior.size() * self.weights.len()];
        let params = self.prior.constrain(points);
        let rows = params.chunks(self.family.layout().params);
        for (params, out) in rows.zip(losses.chunks_mut(self.weights.len())) {
            self.losses_at(params, out);
        }
        self.family.family().raised().map(|()| losses)
    }
}
