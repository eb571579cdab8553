//! A non-centred parameterisation of the default prior's posterior, which has no funnel.

use faer::{Col, Mat, Side};

use crate::inference::sampling::{Gaussian, normalize};
use crate::linear::dot;
use crate::regression::shrinkage::{Hierarchical, WIDTH};

/// The posterior at every λ, if the likelihood were the Gaussian that fits at one. Along the axes
/// of `basis`, a change δ in λ makes the precisions 1 + δ·`penalties`.
pub struct Transport {
    pub basis: Gaussian,
    precision: f64,
    penalties: Vec<f64>,
    scores: Vec<f64>,
    /// The posterior of t.
    pub centre: f64,
    pub width: f64,
    nodes: Vec<(f64, f64)>,
    /// Where classes are all but separated, the likelihood is a cone and no Gaussian. The whole
    /// posterior then stretches with the prior, and `place` does that instead.
    pub stretches: bool,
}

impl Transport {
    /// `gaussian` fits at `t`, and the grid reaches at least `depth` below that.
    pub fn new(prior: &Hierarchical, gaussian: &Gaussian, t: f64, depth: f64) -> Option<Self> {
        let (size, masked) =
            (gaussian.size(), |j: usize, value: f64| if prior.is_slope[j] { value } else { 0.0 });
        let slopes = Mat::from_fn(size, size, |i, j| masked(i, gaussian.factor[(i, j)]));
        let eigen = (slopes.transpose() * &slopes).self_adjoint_eigen(Side::Lower).ok()?;
        let basis = Gaussian { mean: gaussian.mean.clone(), factor: &gaussian.factor * eigen.U() };
        let mean = Col::from_fn(size, |j| masked(j, gaussian.mean[j]));
        let scores = (basis.factor.transpose() * &mean).iter().copied().collect();
        let penalties =
            eigen.S().column_vector().iter().map(|e| e.max(0.0).min((-t).exp())).collect();
        let (precision, centre, width, nodes, stretches) = (t.exp(), t, 1.0, Vec::new(), false);
        let mut transport =
            Self { basis, precision, penalties, scores, centre, width, nodes, stretches };
        let depth = (prior.hyperprior.centre - t + depth).max(8.0 * WIDTH);
        let (first, step, count) = prior.hyperprior.grid(prior.slopes(), depth);
        // Any higher, and the evidence is a difference of terms that have too few digits for it.
        let nodes = (0..count).map(|k| first + step * k as f64);
        let grid: Vec<f64> = nodes.take_while(|&node| node < t + 20.0).collect();
        let (slopes, length) = (prior.slopes() as f64, mean.squared_norm_l2());
        // The Gaussian integral of the change in the prior, times the hyperprior.
        let log_evidence = |&t: &f64| {
            let change = t.exp() - transport.precision;
            let axes = transport.axes(t).zip(&transport.scores);
            let sum: f64 =
                axes.map(|((shift, sd), score)| sd.ln() - 0.5 * change * shift * score).sum();
            sum + 0.5 * (slopes * t - change * length) + prior.hyperprior.log_density(t)
        };
        let mut weights: Vec<f64> = grid.iter().map(log_evidence).collect();
        normalize(&mut weights);
        transport.nodes = grid.into_iter().zip(weights).filter(|node| node.1 > 1e-9).collect();
        transport.centre = transport.nodes.iter().map(|(t, weight)| t * weight).sum();
        let variance: f64 =
            transport.nodes.iter().map(|(t, weight)| weight * (t - transport.centre).powi(2)).sum();
        transport.width = variance.sqrt().max(0.5 * step);
        (!transport.nodes.is_empty()).then_some(transport)
    }

    /// The mean and sd along each axis.
    fn axes(&self, t: f64) -> impl Iterator<Item = (f64, f64)> {
        let change = t.exp() - self.precision;
        self.penalties.iter().zip(&self.scores).map(move |(penalty, score)| {
            let variance = 1.0 / (1.0 + change * penalty).max(1e-14);
            (-change * score * variance, variance.sqrt())
        })
    }

    /// The Gaussian with the moments of the mixture over λ.
    pub fn averaged(&self) -> Option<Gaussian> {
        let size = self.basis.size();
        let (mut mean, mut products) = (Col::<f64>::zeros(size), Mat::<f64>::zeros(size, size));
        for &(t, weight) in &self.nodes {
            let axes: Vec<(f64, f64)> = self.axes(t).collect();
            for (i, &(shift, sd)) in axes.iter().enumerate() {
                mean[i] += weight * shift;
                products[(i, i)] += weight * sd * sd;
                let column = products.col_as_slice_mut(i).iter_mut().zip(&axes);
                column.for_each(|(sum, other)| *sum += weight * shift * other.0);
            }
        }
        self.basis.with_moments(&mean, products - &mean * mean.transpose())
    }

    fn stretch(&self, t: f64) -> f64 {
        (self.precision / t.exp()).sqrt()
    }

    /// Maps rows of standard coordinates, followed by t, to rows of coefficients. Returns the log
    /// Jacobians.
    pub fn place(&self, states: &[f64], points: &mut [f64]) -> Vec<f64> {
        let size = self.basis.size();
        let (states, mut along) = (states.chunks(size + 1), Vec::with_capacity(points.len()));
        if self.stretches {
            states.clone().for_each(|state| along.extend_from_slice(&state[..size]));
            self.basis.place(&along, points);
            let stretch = |(state, point): (&[f64], &mut [f64])| {
                let stretch = self.stretch(state[size]);
                point.iter_mut().for_each(|x| *x *= stretch);
                size as f64 * stretch.ln()
            };
            return states.zip(points.chunks_mut(size)).map(stretch).collect();
        }
        let volume = |state: &[f64]| {
            let mut volume = 0.0;
            for ((shift, sd), z) in self.axes(state[size]).zip(state) {
                along.push(shift + sd * z);
                volume += sd.ln();
            }
            volume
        };
        let volumes = states.map(volume).collect();
        self.basis.place(&along, points);
        volumes
    }

    /// Turns a gradient by the coefficients into one by the state, with that of the log Jacobian.
    pub fn pull_back(&self, state: &[f64], gradient: &[f64], out: &mut [f64]) {
        let (size, mut by_scale) = (gradient.len(), 0.0);
        self.basis.pull_back(gradient, &mut out[..size]);
        if self.stretches {
            let outward = dot(gradient, &self.basis.mean) + dot(&out[..size], &state[..size]);
            let stretch = self.stretch(state[size]);
            out.iter_mut().for_each(|slope| *slope *= stretch);
            out[size] = -0.5 * (stretch * outward + size as f64);
            return;
        }
        for (j, (_, sd)) in self.axes(state[size]).enumerate() {
            let (variance, penalty) = (sd * sd, self.penalties[j]);
            let movement = self.scores[j] * variance + 0.5 * penalty * sd * state[j];
            by_scale -= variance * (out[j] * movement + 0.5 * penalty);
            out[j] *= sd;
        }
        out[size] = by_scale * state[size].exp();
    }
}
