//! A sample and a prior, as a density over the plane of a family's points.

use super::partial::{add_likelihood, add_reach};
use crate::family::{Method, Peaks, Point, Prior, Sample, ScalarFamily};
use crate::inference::{
    Domain, Nodes, Peak, Plane, Precision, Region, hermite_nodes, integrate, trimmed_line,
};
use crate::numeric::elementary::exp;
use crate::numeric::vector::{add_each, inlined};
use crate::runtime::checkpoint;

/// With more rows than this, each evaluation looks for Ctrl-C.
const LONG_ROWS: usize = 256;
/// About one row's Fisher information on a log spread: 1 for the Laplace, and 2 for the Normal.
const SPREAD_INFORMATION: f64 = 1.56;
/// More nodes than this mean long tails or sharp flanks, where the usual care falls short.
const MANY_NODES: f64 = 700.0;
/// Rays are doubled until every other one alone errs by less than the first number, which is far
/// above the error of all. Beyond `MOST_RAYS`, the second will do.
const RAY_MISMATCH: (f64, f64) = (4e-3, 0.04);
const MOST_RAYS: usize = 500;

pub struct LogPosterior<'a, F> {
    pub(super) family: &'a F,
    pub(super) sample: &'a Sample,
    pub(super) prior: Prior,
    /// `Mle` leaves the prior out, and `Map` takes the density of the parameters themselves.
    pub(super) method: Method,
    pub(super) start: Point,
    pub(super) landmarks: Vec<f64>,
    peaks: Vec<Peak>,
    /// The prior's precision of `u`, and of `v` given `u`, or 0 where they are not known.
    precision: (f64, f64),
}

/// At a kink, the trapezoid rule's error is only the square of the step.
pub fn inner_precision(family: &impl ScalarFamily, usual: Precision) -> Precision {
    match family.peaks() {
        Peaks::Kinked => {
            Precision { step: usual.step / 8.0, mismatch: usual.mismatch.max(0.025), ..usual }
        }
        _ => usual,
    }
}

impl<'a, F: ScalarFamily> LogPosterior<'a, F> {
    pub fn new(family: &'a F, sample: &'a Sample, prior: Prior, method: Method) -> Self {
        let (frame, has_spread) = (&sample.frame, family.domains().len() == 2);
        let likely = || family.point(frame, prior.centre(family.domains()));
        let mut u = match sample.start.0 {
            _ if !has_spread => 0.0,
            own if own.is_nan() => likely().0,
            own => own,
        };
        let mut v =
            if sample.count > 0.0 || sample.rows() > 0 { sample.start.1 } else { likely().1 };
        let mut precision = (0.0, 0.0);
        // A learned prior often says more than the data, so the start weighs the two by precision.
        if let (Prior::Joint(joint), false) = (prior, method == Method::Mle) {
            let ([uu, vv, uv], likely) = (joint.covariance(family, frame), likely());
            let (slope, of_u) = if has_spread { (uv / uu, 1.0 / uu) } else { (0.0, 0.0) };
            precision = (of_u, 1.0 / (vv - slope * uv));
            // The first row says nothing of the spread, and each further one has about this
            // precision.
            u += (likely.0 - u) * of_u / (of_u + 1.5 * (sample.count - 1.0).max(1e-9));
            let known = sample.count / family.width(frame, u, v).powi(2);
            v += (likely.1 + slope * (u - likely.0) - v) / (1.0 + known / precision.1);
        }
        // A spread that is known may be any, however the rows cluster.
        let (clusters, any_spread) =
            (family.peaks().clusters(), !(has_spread && prior.is_default()));
        let landmarks = clusters.map_or_default(|clusters| clusters.landmarks(sample, any_spread));
        let (start, peaks) = ((u, v), Vec::new());
        let mut own = Self { family, sample, prior, method, start, landmarks, peaks, precision };
        if has_spread && sample.count > 0.0 {
            own.peaks = own.search_peaks();
            own.start = own.peaks.first().map_or(start, |peak| (peak.u, peak.v));
            if let Some(far) = family.far_terms(sample).filter(|_| method == Method::Mpd) {
                let places = [own.start, far].map(|point| Peak::guessed(&own, point));
                own.peaks.extend(places);
            }
        }
        own
    }

    fn add_prior(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        let (family, mut frame, mut prior) = (self.family, self.sample.frame, self.prior);
        if family.domains()[0] == Domain::Real {
            // Counted from the prior's mean, locations far from zero keep their digits.
            frame.origin -= prior.take_mean();
        }
        let free = inlined!(move |u, v| family.free(&frame, u, v));
        let default = inlined!(move |u, v| family.default_prior(&frame, u, v));
        match prior {
            Prior::Each(priors) => {
                for (index, &domain) in family.domains().iter().enumerate() {
                    match priors[index] {
                        None if index == 0 => {
                            add_each(u, v, out, inlined!(move |u, v| default(u, v)[0]))
                        }
                        None => add_each(u, v, out, inlined!(move |u, v| default(u, v)[1])),
                        Some(prior) => {
                            for ((out, &u), &v) in out.iter_mut().zip(u).zip(v) {
                                *out += prior.log_density(domain, free(u, v)[index]);
                            }
                        }
                    }
                }
            }
            Prior::NormalGamma(prior) => {
                add_each(
                    u,
                    v,
                    out,
                    inlined!(move |u, v| {
                        let [mean, log_sd] = free(u, v);
                        let squares = prior.rate + 0.5 * prior.count * (mean - prior.mean).powi(2);
                        -(2.0 * prior.shape + 1.0) * log_sd - squares * exp(-2.0 * log_sd)
                    }),
                );
            }
            Prior::Joint(joint) => {
                add_each(u, v, out, inlined!(move |u, v| joint.log_density(family, free(u, v))));
            }
        }
        if (0..family.domains().len()).any(|index| prior.is_default_for(index)) {
            add_reach(family, self.sample, u, v, out);
        }
        if self.method == Method::Map {
            add_each(
                u,
                v,
                out,
                inlined!(move |u, v| {
                    let pairs = family.domains().iter().zip(free(u, v));
                    -pairs.map(|(domain, free)| domain.log_slope(free)).sum::<f64>()
                }),
            );
        } else if family.domains()[0] == Domain::Angle {
            add_each(u, v, out, inlined!(move |_, v| family.log_slope(v)));
        }
    }

    /// The nodes of a posterior that is nearly normal, as it often is under a learned prior.
    pub fn few_nodes(&self, tilted: bool) -> Option<Nodes> {
        let is_plain =
            matches!((self.prior, self.family.peaks()), (Prior::Joint(_), Peaks::Smooth));
        (is_plain && self.family.domains()[0] != Domain::Angle)
            .then(|| hermite_nodes(self, tilted))?
    }

    /// The nodes from which the estimate is projected.
    pub fn nodes(&self, precision: Precision) -> Option<Nodes> {
        if self.family.is_trimmed() {
            return trimmed_nodes(self, precision);
        }
        let nodes = integrate(self, precision, true)?;
        let length = nodes.u.len() as f64 * self.inner_precision(precision).step;
        let is_hard =
            length > MANY_NODES * precision.step && precision.depth < Precision::FINE.depth;
        Some(is_hard.then(|| integrate(self, Precision::FINE, true)).flatten().unwrap_or(nodes))
    }
}

fn trimmed_nodes(plane: &dyn Plane, precision: Precision) -> Option<Nodes> {
    if !plane.has_spread() {
        return trimmed_line(plane);
    }
    // In a small sample, D's terms rise steeply towards the widest members.
    let (mut rays, mut depth) = match plane.count() {
        count if count < 4.5 || precision.depth > Precision::FAST.depth => (48, 16),
        count if count < 7.5 => (24, 9),
        _ => (16, 5),
    };
    let region = Region::new(plane)?;
    loop {
        let nodes = region.nodes(rays, depth)?;
        let mismatch = (2.0 * nodes.weights.iter().step_by(2).sum::<f64>() - 1.0).abs();
        if mismatch < RAY_MISMATCH.0 || rays > MOST_RAYS {
            return (mismatch < RAY_MISMATCH.1).then_some(nodes);
        }
        (rays, depth) = (2 * rays, (depth + 3).min(24));
    }
}

impl<F: ScalarFamily> Plane for LogPosterior<'_, F> {
    fn log_density(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        if self.sample.rows() > LONG_ROWS {
            checkpoint();
        }
        out.fill(0.0);
        add_likelihood(self.family, self.sample, u, v, out);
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
        self.family.width(&self.sample.frame, u, v)
    }

    /// From the sum of the data's and the prior's precisions. A prior of unknown precision is taken
    /// to be worth a little, so that a group without rows has a first step too.
    fn deviations(&self, u: f64, v: f64) -> (f64, f64) {
        let (count, width, (of_u, of_v)) = (self.sample.count, self.width(u, v), self.precision);
        let (outer, inner) =
            if of_v > 0.0 { (count - 1.0, count) } else { (count + 1.0, count.max(0.3)) };
        (
            (SPREAD_INFORMATION * outer.max(0.0) + of_u).sqrt().recip(),
            width / (inner + of_v * width * width).sqrt(),
        )
    }

    fn has_spread(&self) -> bool {
        self.family.domains().len() == 2
    }

    fn peaks(&self) -> &[Peak] {
        if self.peaks.len() > 1 { &self.peaks } else { &[] }
    }

    fn landmarks(&self) -> &[f64] {
        &self.landmarks
    }

    /// A smooth maximum of the growth and 0, since the mass itself must be covered too.
    fn add_tilt(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        let (family, typical, &Sample { frame, window, .. }) =
            (self.family, self.start, self.sample);
        add_each(
            u,
            v,
            out,
            inlined!(move |u, v| {
                let growth = family.tilt(&frame, window, typical, (u, v));
                0.5 * (growth + (growth * growth + 4.0).sqrt())
            }),
        );
    }

    fn inner_precision(&self, usual: Precision) -> Precision {
        inner_precision(self.family, usual)
    }
}
