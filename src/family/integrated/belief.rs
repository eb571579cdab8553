//! A sample and a prior, as a density over the plane of a model's points.

use super::{Frame, Model, Point, Sample};
use crate::distribution::VonMises;
use crate::family::{Method, NormalGamma};
use crate::numeric::elementary::exp;
use crate::numeric::vector::add_each;
use crate::posterior::{Domain, Nodes, Plane, Precision, Region, ScalarPrior, integrate};
use crate::runtime::Job;

/// With more rows than this, a density looks for Ctrl-C.
const LONG_ROWS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Prior {
    /// Independent priors, where `None` is the family's default.
    Each([Option<ScalarPrior>; 2]),
    NormalGamma(NormalGamma),
    /// A normal distribution of the free values, by the three entries of its precision.
    Joint {
        mean: [f64; 2],
        precision: [f64; 3],
    },
}

impl Prior {
    pub const DEFAULT: Self = Self::Each([None; 2]);

    pub fn is_default(&self, parameter: usize) -> bool {
        matches!(self, Self::Each(priors) if priors[parameter].is_none())
    }

    /// Likely free values.
    pub(super) fn centre(&self, domains: &[Domain]) -> [f64; 2] {
        match *self {
            Self::Each(priors) => {
                [0, 1].map(|i| priors[i].map_or(0.0, |prior| prior.centre(domains[i])))
            }
            Self::NormalGamma(prior) => [prior.mean, 0.5 * (prior.rate / prior.shape).ln()],
            Self::Joint { mean, .. } => mean,
        }
    }
}

pub struct Belief<'a, M> {
    pub model: &'a M,
    pub sample: &'a Sample,
    pub prior: &'a Prior,
    /// `Mle` leaves the prior out, and `Map` takes the density of the parameters themselves.
    pub method: Method,
    pub start: Point,
    pub job: Option<&'a Job<'a>>,
}

impl<M: Model> Belief<'_, M> {
    fn add_prior(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        let (model, frame): (_, Frame) = (self.model, self.sample.frame);
        match *self.prior {
            Prior::Each(priors) => {
                for (index, &domain) in M::DOMAINS.iter().enumerate() {
                    match priors[index] {
                        None if index == 0 => add_each(
                            u,
                            v,
                            out,
                            #[inline(always)]
                            move |u, v| model.default_prior(&frame, u, v)[0],
                        ),
                        None => add_each(
                            u,
                            v,
                            out,
                            #[inline(always)]
                            move |u, v| model.default_prior(&frame, u, v)[1],
                        ),
                        Some(prior) => {
                            for ((out, &u), &v) in out.iter_mut().zip(u).zip(v) {
                                *out += prior.log_density(domain, model.free(&frame, u, v)[index]);
                            }
                        }
                    }
                }
            }
            Prior::NormalGamma(prior) => add_each(
                u,
                v,
                out,
                #[inline(always)]
                move |u, v| {
                    let [mean, log_sd] = model.free(&frame, u, v);
                    let squares = prior.rate + 0.5 * prior.count * (mean - prior.mean).powi(2);
                    -(2.0 * prior.shape + 1.0) * log_sd - squares * exp(-2.0 * log_sd)
                },
            ),
            Prior::Joint { mean, precision } => add_each(
                u,
                v,
                out,
                #[inline(always)]
                move |u, v| {
                    let free = model.free(&frame, u, v);
                    let [a, b] = [free[0] - mean[0], free[1] - mean[1]];
                    let a = if M::DOMAINS[0] == Domain::Angle { VonMises::wrap(a) } else { a };
                    -0.5 * (precision[0] * a * a + precision[2] * b * b) - precision[1] * a * b
                },
            ),
        }
        match self.method {
            Method::Map => add_each(
                u,
                v,
                out,
                #[inline(always)]
                move |u, v| {
                    let free = model.free(&frame, u, v);
                    -M::DOMAINS
                        .iter()
                        .zip(free)
                        .map(|(domain, free)| domain.log_slope(free))
                        .sum::<f64>()
                },
            ),
            _ if M::DOMAINS[0] == Domain::Angle => {
                add_each(u, v, out, move |_, v| model.log_slope(v))
            }
            _ => {}
        }
    }

    /// The nodes from which the estimate is projected.
    pub fn nodes(&self, precision: Precision) -> Option<Nodes> {
        if !M::TRIMMED {
            // Many nodes mean long tails or sharp flanks, where the usual care falls short.
            let nodes = integrate(self, precision, true)?;
            let is_hard = nodes.u.len() as f64 * self.inner_precision(precision).step > 700.0 * precision.step && precision.depth < Precision::FINE.depth;
            return Some(if is_hard { integrate(self, Precision::FINE, true).unwrap_or(nodes) } else { nodes });
        }
        // In a small sample, D's terms rise steeply towards the widest members.
        let (mut rays, mut depth) = match self.sample.count {
            count if count < 4.5 || precision.depth > Precision::FAST.depth => (48, 16),
            count if count < 7.5 => (24, 9),
            _ => (16, 5),
        };
        let region = Region::new(self)?;
        loop {
            let nodes = region.nodes(rays, depth)?;
            let even: f64 = nodes.weights.iter().step_by(2).sum();
            if (2.0 * even - 1.0).abs() < 4e-3 || rays > 500 {
                return Some(nodes);
            }
            (rays, depth) = (2 * rays, (depth + 3).min(24));
        }
    }
}

impl<M: Model> Plane for Belief<'_, M> {
    fn log_density(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        if self.sample.rows() > LONG_ROWS && self.job.is_some_and(|job| job.check(0.0).is_err()) {
            return out.fill(f64::NAN);
        }
        out.fill(0.0);
        match self.sample.statistics {
            Some(_) => self.model.add_summary_likelihood(self.sample, u, v, out),
            None if self.sample.rows() > 0 => {
                self.model.add_rows_likelihood(self.sample, u, v, out)
            }
            None => {}
        }
        if self.method != Method::Mle {
            self.add_prior(u, v, out);
        }
    }

    fn start(&self) -> Point {
        self.start
    }

    fn count(&self) -> f64 {
        self.sample.count
    }

    fn width(&self, u: f64, v: f64) -> f64 {
        self.model.width(&self.sample.frame, u, v)
    }

    fn has_spread(&self) -> bool {
        M::DOMAINS.len() == 2
    }

    fn add_tilt(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        // Beyond a horizon, a far member only counts as a whole.
        let (model, (u0, v0), window) = (self.model, self.start, self.sample.window);
        let (both, open_above) =
            (window.low.is_finite() && window.high.is_finite(), window.high.is_infinite());
        let (outer, inner) = (f64::from(!both), f64::from(open_above));
        add_each(
            u,
            v,
            out,
            #[inline(always)]
            move |u, v| {
                let growth = model.growth(outer * (u - u0), inner * (v - v0));
                0.5 * (growth + (growth * growth + 4.0).sqrt())
            },
        );
    }

    fn inner_precision(&self, usual: Precision) -> Precision {
        self.model.inner_precision(usual)
    }
}
