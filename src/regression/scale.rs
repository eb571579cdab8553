//! The default prior: standardised slopes are Normal(0, 1/λ), and λ is integrated out.
//!
//! The sd of the whole predictor, were the columns independent, is log-normal around that of the
//! noise, or for counts around 1.

use std::f64::consts::PI;

use faer::{Col, ColRef, Mat, Side};

use super::Link;
use crate::inference::rounds::Anchor;
use crate::inference::sampling::{Gaussian, normalize};
use crate::linear::kernels::dot;

/// The sd of ln λ, which is twice that of the log of the predictor's sd.
const WIDTH: f64 = 2.0;
/// The intercept's prior sd, at the columns' means.
const INTERCEPT_SD: f64 = 10.0;

/// The prior of t = ln λ, for so many columns.
#[derive(Clone, Copy)]
pub struct Hyperprior {
    pub centre: f64,
}

impl Hyperprior {
    pub fn new(columns: usize, link: Link) -> Self {
        // A class is the largest of the predictors plus noise, which has these variances.
        let noise = match link {
            Link::Logit => PI * PI / 3.0,
            Link::Softmax(_) => PI * PI / 6.0,
            _ => 1.0,
        };
        Self { centre: (columns.max(1) as f64 / noise).ln() }
    }

    #[inline(always)]
    pub fn log_density(self, t: f64) -> f64 {
        -0.5 * ((t - self.centre) / WIDTH).powi(2)
    }

    fn slope(self, t: f64) -> f64 {
        (self.centre - t) / (WIDTH * WIDTH)
    }

    /// The first node, the step and the count of a grid that reaches `depth` below the centre.
    pub fn grid(self, slopes: usize, depth: f64) -> (f64, f64, usize) {
        let step = (1.6 / slopes as f64).sqrt().min(0.6);
        (self.centre - depth, step, ((depth + 6.0 * WIDTH) / step) as usize)
    }
}

/// Which coefficients share the scale.
#[derive(Clone)]
pub struct Shared {
    pub hyperprior: Hyperprior,
    pub is_slope: Vec<bool>,
    pub mean: Vec<f64>,
}

impl Shared {
    pub fn anchor(&self, t: f64) -> Anchor {
        let root = |j: usize| if self.is_slope[j] { (0.5 * t).exp() } else { INTERCEPT_SD.recip() };
        let size = self.mean.len();
        Anchor {
            mean: self.mean.clone(),
            root: Mat::from_fn(size, size, |i, j| if i == j { root(j) } else { 0.0 }),
        }
    }

    fn slopes(&self) -> usize {
        self.is_slope.iter().filter(|&&slope| slope).count()
    }

    /// The joint log prior and its derivative by t. Turns the gradient of a loss into that of the
    /// log posterior, unless it is empty.
    pub fn combine(&self, point: &[f64], t: f64, gradient: &mut [f64]) -> (f64, f64) {
        let (precisions, mut squares) = ([INTERCEPT_SD.powi(-2), t.exp()], [0.0; 2]);
        for (j, &slope) in self.is_slope.iter().enumerate() {
            let (distance, precision) = (point[j] - self.mean[j], precisions[usize::from(slope)]);
            squares[usize::from(slope)] += precision * distance * distance;
            if let Some(entry) = gradient.get_mut(j) {
                *entry = -*entry - precision * distance;
            }
        }
        let count = self.slopes() as f64;
        let value = 0.5 * (count * t - squares[0] - squares[1]) + self.hyperprior.log_density(t);
        (value, 0.5 * (count - squares[1]) + self.hyperprior.slope(t))
    }
}

/// The posterior at every λ, if the likelihood were the Gaussian that fits at one. Along the axes
/// of `basis`, a change δ in λ makes the precisions 1 + δ·`penalties`.
pub struct Transport {
    pub basis: Gaussian,
    precision: f64,
    penalties: Vec<f64>,
    pulls: Vec<f64>,
    /// The posterior of t.
    pub centre: f64,
    pub width: f64,
    nodes: Vec<(f64, f64)>,
    /// Where classes are all but separated, the likelihood is a cone and no Gaussian. The whole
    /// posterior then stretches with the prior, and `place` does that instead.
    pub stretches: bool,
}

impl Transport {
    /// `gaussian` fits at `t`, and the grid reaches at least `reach` below that.
    pub fn new(shared: &Shared, gaussian: &Gaussian, t: f64, reach: f64) -> Option<Self> {
        let (size, masked) =
            (gaussian.size(), |j: usize, value: f64| if shared.is_slope[j] { value } else { 0.0 });
        let slopes = Mat::from_fn(size, size, |i, j| masked(i, gaussian.factor[(i, j)]));
        let eigen = (slopes.transpose() * &slopes).self_adjoint_eigen(Side::Lower).ok()?;
        let basis = Gaussian { mean: gaussian.mean.clone(), factor: &gaussian.factor * eigen.U() };
        let mean = Col::from_fn(size, |j| masked(j, gaussian.mean[j]));
        let pulls = (basis.factor.transpose() * &mean).iter().copied().collect();
        let penalties =
            eigen.S().column_vector().iter().map(|e| e.max(0.0).min((-t).exp())).collect();
        let mut transport = Self {
            basis,
            precision: t.exp(),
            penalties,
            pulls,
            centre: t,
            width: 1.0,
            nodes: Vec::new(),
            stretches: false,
        };
        let depth = (shared.hyperprior.centre - t + reach).max(8.0 * WIDTH);
        let (first, step, count) = shared.hyperprior.grid(shared.slopes(), depth);
        // Any higher, and the evidence is a difference of terms that have too few digits for it.
        let nodes = (0..count).map(|k| first + step * k as f64);
        let grid: Vec<f64> = nodes.take_while(|&node| node < t + 20.0).collect();
        let (slopes, length) = (shared.slopes() as f64, mean.squared_norm_l2());
        let log_evidence = |&t: &f64| {
            let change = t.exp() - transport.precision;
            let axes = transport.axes(t).zip(&transport.pulls);
            let sum: f64 =
                axes.map(|((shift, sd), pull)| sd.ln() - 0.5 * change * shift * pull).sum();
            sum + 0.5 * (slopes * t - change * length) + shared.hyperprior.log_density(t)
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
        self.penalties.iter().zip(&self.pulls).map(move |(penalty, pull)| {
            let variance = 1.0 / (1.0 + change * penalty).max(1e-14);
            (-change * pull * variance, variance.sqrt())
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
        let root = (products - &mean * mean.transpose()).llt(Side::Lower).ok()?;
        let mean = ColRef::from_slice(&self.basis.mean) + &self.basis.factor * mean;
        Some(Gaussian {
            mean: mean.iter().copied().collect(),
            factor: &self.basis.factor * root.L(),
        })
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
            let (stretch, outward) = (
                self.stretch(state[size]),
                dot(gradient, &self.basis.mean) + dot(&out[..size], &state[..size]),
            );
            out.iter_mut().for_each(|slope| *slope *= stretch);
            out[size] = -0.5 * (stretch * outward + size as f64);
            return;
        }
        for (j, (_, sd)) in self.axes(state[size]).enumerate() {
            let (variance, penalty) = (sd * sd, self.penalties[j]);
            by_scale -= variance
                * (out[j] * (self.pulls[j] * variance + 0.5 * penalty * sd * state[j])
                    + 0.5 * penalty);
            out[j] *= sd;
        }
        out[size] = by_scale * state[size].exp();
    }
}
