//! A sample and a prior, as a density over the plane of a model's points.

use super::{Frame, Joint, Model, Point, Sample};
use crate::family::{Method, NormalGamma};
use crate::inference::{
    Domain, Nodes, Peak, Plane, Precision, Region, ScalarPrior, integrate, trimmed_line,
};
use crate::numeric::elementary::exp;
use crate::numeric::vector::add_each;
use crate::runtime::Job;

/// With more rows than this, a density looks for Ctrl-C.
const LONG_ROWS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Prior {
    /// Independent priors, where `None` is the family's default.
    Each([Option<ScalarPrior>; 2]),
    NormalGamma(NormalGamma),
    Joint(Joint),
}

impl Prior {
    pub const DEFAULT: Self = Self::Each([None; 2]);

    pub fn is_default(&self, parameter: usize) -> bool {
        matches!(self, Self::Each(priors) if priors[parameter].is_none())
    }

    pub fn is_all_default(&self) -> bool {
        matches!(self, Self::Each([None, None]))
    }

    /// Moves the first parameter's mean to zero, and returns where it was.
    fn take_mean(&mut self) -> f64 {
        match self {
            Self::Each([Some(ScalarPrior::Normal { mean, .. }), _])
            | Self::NormalGamma(NormalGamma { mean, .. })
            | Self::Joint(Joint { mean: [mean, _], .. }) => std::mem::take(mean),
            Self::Each(_) => 0.0,
        }
    }

    /// Likely free values.
    pub(super) fn centre(&self, domains: &[Domain]) -> [f64; 2] {
        match *self {
            Self::Each(priors) => {
                [0, 1].map(|i| priors[i].map_or(0.0, |prior| prior.centre(domains[i])))
            }
            Self::NormalGamma(prior) => [prior.mean, 0.5 * (prior.rate / prior.shape).ln()],
            Self::Joint(joint) => joint.mean,
        }
    }
}

pub struct Belief<'a, M> {
    pub(super) model: &'a M,
    pub(super) sample: &'a Sample,
    pub(super) prior: Prior,
    /// `Mle` leaves the prior out, and `Map` takes the density of the parameters themselves.
    pub(super) method: Method,
    pub(super) start: Point,
    pub(super) landmarks: Vec<f64>,
    peaks: Vec<Peak>,
    /// The prior's precision of `u`, and of `v` given `u`, where they are known.
    firmness: (f64, f64),
    job: Option<&'a Job<'a>>,
}

impl<'a, M: Model> Belief<'a, M> {
    pub fn new(
        model: &'a M,
        sample: &'a Sample,
        prior: Prior,
        method: Method,
        job: Option<&'a Job<'a>>,
    ) -> Self {
        let likely = || model.point(&sample.frame, prior.centre(model.domains()));
        let mut u = if model.domains().len() == 1 {
            0.0
        } else if sample.start.0.is_nan() {
            likely().0
        } else {
            sample.start.0
        };
        let mut v =
            if sample.count > 0.0 || sample.rows() > 0 { sample.start.1 } else { likely().1 };
        let mut firmness = (0.0, 0.0);
        // A learned prior often says more than the data, so the start weighs the two.
        if let (Prior::Joint(joint), false) = (prior, method == Method::Mle) {
            let ([uu, vv, uv], likely) = (joint.covariance(model, &sample.frame), likely());
            let slope = if model.domains().len() == 2 { uv / uu } else { 0.0 };
            firmness =
                (if model.domains().len() == 2 { 1.0 / uu } else { 0.0 }, 1.0 / (vv - slope * uv));
            u += (likely.0 - u) * firmness.0 / (firmness.0 + 1.5 * (sample.count - 1.0).max(1e-9));
            let known = sample.count / model.width(&sample.frame, u, v).powi(2);
            v += (likely.1 + slope * (u - likely.0) - v) / (1.0 + known / firmness.1);
        }
        let (landmarks, peaks) = (model.landmarks(sample, !prior.is_all_default()), Vec::new());
        let mut belief =
            Self { model, sample, prior, method, start: (u, v), landmarks, peaks, firmness, job };
        if model.domains().len() == 2 && sample.count > 0.0 {
            belief.peaks = belief.search_peaks();
            belief.start = belief.peaks.first().map_or((u, v), |peak| (peak.u, peak.v));
            if let Some(far) = model.far_terms(sample).filter(|_| method == Method::Mpd) {
                let places = [belief.start, far].map(|point| Peak::guessed(&belief, point));
                belief.peaks.extend(places);
            }
        }
        belief
    }

    fn add_prior(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        let (model, mut frame, mut prior): (_, Frame, _) =
            (self.model, self.sample.frame, self.prior);
        if model.domains()[0] == Domain::Real {
            // Counted from the prior's mean, locations far from zero keep their digits.
            frame.origin -= prior.take_mean();
        }
        match prior {
            Prior::Each(priors) => {
                for (index, &domain) in model.domains().iter().enumerate() {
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
            Prior::Joint(joint) => add_each(
                u,
                v,
                out,
                #[inline(always)]
                move |u, v| joint.log_density(model, model.free(&frame, u, v)),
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
                    -model
                        .domains()
                        .iter()
                        .zip(free)
                        .map(|(domain, free)| domain.log_slope(free))
                        .sum::<f64>()
                },
            ),
            _ if model.domains()[0] == Domain::Angle => add_each(
                u,
                v,
                out,
                #[inline(always)]
                move |_, v| model.log_slope(v),
            ),
            _ => {}
        }
    }

    /// The nodes from which the estimate is projected.
    pub fn nodes(&self, precision: Precision) -> Option<Nodes> {
        if !self.model.is_trimmed() {
            // Many nodes mean long tails or sharp flanks, where the usual care falls short.
            let nodes = integrate(self, precision, true)?;
            let is_hard = nodes.u.len() as f64 * self.inner_precision(precision).step
                > 700.0 * precision.step
                && precision.depth < Precision::FINE.depth;
            return Some(if is_hard {
                integrate(self, Precision::FINE, true).unwrap_or(nodes)
            } else {
                nodes
            });
        }
        if !self.has_spread() {
            return trimmed_line(self);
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
            // This is the error of every other ray alone, which is far above that of all.
            let mismatch = (2.0 * even - 1.0).abs();
            if mismatch < 4e-3 || rays > 500 {
                return (mismatch < 0.04).then_some(nodes);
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

    fn deviations(&self, u: f64, v: f64) -> (f64, f64) {
        let (count, width) = (self.sample.count, self.width(u, v));
        let (outer, inner) = if self.firmness.1 > 0.0 {
            (count - 1.0, count)
        } else {
            (count + 1.0, count.max(0.3))
        };
        (
            (1.56 * outer.max(0.0) + self.firmness.0).sqrt().recip(),
            width / (inner + self.firmness.1 * width * width).sqrt(),
        )
    }

    fn has_spread(&self) -> bool {
        self.model.domains().len() == 2
    }

    fn peaks(&self) -> &[Peak] {
        if self.peaks.len() > 1 { &self.peaks } else { &[] }
    }

    fn landmarks(&self) -> &[f64] {
        &self.landmarks
    }

    fn add_tilt(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        let (model, typical, Sample { frame, window, .. }) = (self.model, self.start, self.sample);
        let (frame, window) = (*frame, *window);
        add_each(
            u,
            v,
            out,
            #[inline(always)]
            move |u, v| {
                let growth = model.tilt(&frame, window, typical, (u, v));
                0.5 * (growth + (growth * growth + 4.0).sqrt())
            },
        );
    }

    fn inner_precision(&self, usual: Precision) -> Precision {
        self.model.inner_precision(usual)
    }
}
