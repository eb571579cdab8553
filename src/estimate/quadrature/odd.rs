//! The heavy tail of a learned prior.
//!
//! A normal's thin tails would drag an odd group to the others, or explain its level by an absurd
//! spread. So the prior has a small Cauchy part as well. That has no moments, and would make D
//! infinite, so near a group's own values it is replaced by a wide normal of the same height. The
//! group's prior is then the normal with the mean and the covariance of all parts, weighted by
//! their posterior probabilities. It moves smoothly from the crowd's prior to one that the rows
//! outweigh.

use super::partial::add_likelihood;
use super::{LogPosterior, Quadrature};
use crate::family::{Joint, Method, Peaks, Prior, Sample, ScalarFamily};
use crate::inference::{Domain, Plane, Precision, find_peak, integrate};
use crate::numeric::elementary::{log_sum_exp, logistic};

/// The logarithm of the Cauchy part's height over the normal's, which gives it 2% of the mass. The
/// two then cross at about four sds.
const LOG_HEIGHT: f64 = -4.1;
/// Up to these log odds of being odd, a group keeps the normal, and needs no more than a glance.
const ORDINARY: f64 = -2.3;
/// Groups that are only a little odd must widen the prior, since a new key may be one of them. So
/// learning counts a group half at these log odds, which is six sds out.
pub const LEFT_OUT: f64 = 10.2;
/// A glance at a few points may miss so many nats of the odds.
const GLANCE: f64 = 1.0;
/// The sds that an odd level and an odd log spread gain. The first is in widths of one row.
const WIDENING: (f64, f64) = (1.5, 1.0);
/// A prior fixes a location at most so much better than one row does, lest its variance underflow.
const SHARPEST: f64 = 1e100;
/// A prior that is stretched along a line keeps this much of its variance across it.
const THINNEST: f64 = 1e-12;

/// One part of the prior: the normal, moved and with variance added along some directions.
struct Part {
    mean: [f64; 2],
    directions: [[f64; 2]; 2],
    /// The logarithm of its height, and once the rows are seen that of its posterior mass.
    log_weight: f64,
}

/// The parts of a group's prior, of which the first is the normal itself.
pub struct Parts(Vec<Part>);

impl Parts {
    /// The log odds that the group is odd.
    pub fn log_odds(&self) -> f64 {
        log_sum_exp(self.0[1..].iter().map(|part| part.log_weight)) - self.0[0].log_weight
    }
}

impl<F: ScalarFamily> Quadrature<F> {
    /// The group's own prior.
    pub(super) fn adapt(&self, sample: &Sample, joint: Joint) -> Joint {
        let Some(parts) = self.weigh_parts(sample, joint, ORDINARY) else { return joint };
        let odd = (logistic(parts.log_odds()) - logistic(ORDINARY)) / logistic(-ORDINARY);
        let total = log_sum_exp(parts.0[1..].iter().map(|part| part.log_weight));
        let crowd = logistic(-parts.log_odds()) / logistic(-ORDINARY);
        let shares = parts.0[1..].iter().map(|part| odd * (part.log_weight - total).exp());
        let weighted: Vec<_> = [crowd].into_iter().chain(shares).zip(&parts.0).collect();
        self.match_moments(sample, joint, &weighted)
    }

    /// The parts with their posterior masses, unless the log odds are below `least`.
    pub(super) fn weigh_parts(&self, sample: &Sample, joint: Joint, least: f64) -> Option<Parts> {
        let (family, frame) = (&self.family, &sample.frame);
        if sample.rows() == 0 && sample.statistics.is_none() {
            return None;
        }
        let (likely, own_v) = (family.point(frame, joint.mean), sample.start.1);
        let has_spread = self.has_spread() && sample.start.0.is_finite();
        let own_u = if has_spread { sample.start.0 } else { likely.0 };
        // The crowd's values, an odd level, an odd spread, and both.
        let points = [likely, (likely.0, own_v), (own_u, likely.1), (own_u, own_v)];
        let log_prior = |(u, v)| joint.log_density(family, family.free(frame, u, v));
        // No part gains more than the normal loses at its centre, nor than the likelihood gains.
        if points[1..].iter().all(|&point| LOG_HEIGHT - log_prior(point) < least + GLANCE) {
            return None;
        }
        // Given an odd spread, a level is measured against that too, whatever the crowd's units.
        let [uu, vv, _] = joint.covariance(family, frame);
        let sd = vv.sqrt().max(SHARPEST.recip());
        let wide = sd.hypot(family.width(frame, own_u, own_v));
        let log_cauchy = |squares: f64| -squares.min(f64::MAX).ln_1p();
        let log_height = |index: usize| {
            let own = match index {
                3 => {
                    log_cauchy((own_u - likely.0).powi(2) / uu)
                        + log_cauchy(((own_v - likely.1) / wide).powi(2))
                }
                _ => log_cauchy(-2.0 * log_prior(points[index])),
            };
            // A few close rows may be chance, and too small a spread costs dearly. In the mixture
            // of the predictives, a narrower part only tells once it holds most of the variance.
            let narrowing = 2.0 * (points[index].0 - likely.0).min(0.0);
            LOG_HEIGHT + own + narrowing
        };
        let posterior = LogPosterior::new(family, sample, Prior::Joint(joint), Method::Mpd);
        let all: [_; 8] =
            std::array::from_fn(|i| points.get(i).copied().unwrap_or(posterior.start()));
        let mut logs = [0.0; 8];
        add_likelihood(family, sample, &all.map(|at| at.0), &all.map(|at| at.1), &mut logs);
        let crowd = (0..5).map(|i| logs[i] + log_prior(all[i])).fold(f64::MIN, f64::max);
        let odd = 1..if has_spread { 4 } else { 2 };
        if odd.clone().all(|i| logs[i] + log_height(i) - crowd < least - GLANCE) {
            return None;
        }

        let part = |index: usize| {
            let ((u, v), step) = (points[index], 1e-3);
            let level = f64::from(index != 2) * WIDENING.0 * family.width(frame, u, v);
            // It has the Cauchy's slope at the group's level too, which is −2 over the distance.
            let far = v - likely.1;
            let back = if level > 0.0 {
                2.0 * far * level / (far * far + 2.0 * level * level)
            } else {
                0.0
            };
            let mean = family.free(frame, u, v - back * level);
            // Where the origin is far from zero, it would round a difference of locations away.
            let mut near = *frame;
            near.origin *= f64::from(family.domains()[0] != Domain::Real);
            let along = |du: f64, dv: f64| {
                let ends = [0.0, step].map(|t| family.free(&near, u + t * du, v + t * dv));
                [0, 1].map(|i| (ends[1][i] - ends[0][i]) / step)
            };
            let directions = [along(0.0, level), along(f64::from(index > 1) * WIDENING.1, 0.0)];
            let thinning = if index == 3 { (wide / sd).ln() } else { 0.0 };
            Part { mean, directions, log_weight: log_height(index) - thinning + 0.5 * back * back }
        };
        let normal = Part { mean: joint.mean, directions: [[0.0; 2]; 2], log_weight: 0.0 };
        let mut parts: Vec<Part> = [normal].into_iter().chain(odd.map(part)).collect();
        let priors = parts.iter().map(|part| self.match_moments(sample, joint, &[(1.0, part)]));
        let masses = self.log_masses(sample, &priors.collect::<Vec<_>>());
        parts.iter_mut().zip(masses).for_each(|(part, mass)| part.log_weight += mass);
        Some(Parts(parts)).filter(|parts| parts.log_odds() > least)
    }

    /// The log integrals of the likelihood times each prior, whose peak is 1, up to one constant.
    /// Laplace's approximation is ten times as quick as quadrature, and its error is slight beside
    /// the arbitrary height of the tail.
    fn log_masses(&self, sample: &Sample, priors: &[Joint]) -> Vec<f64> {
        let posterior =
            |&prior| LogPosterior::new(&self.family, sample, Prior::Joint(prior), Method::Mpd);
        let laplace = |prior| {
            let peak = find_peak(&posterior(prior), 1e-2)?;
            let mass = match self.has_spread() {
                true => peak.log_mass(),
                false => peak.height + peak.centres()[1].unit.ln(),
            };
            mass.is_finite().then_some(mass)
        };
        let is_smooth = !matches!(self.family.peaks(), Peaks::Kinked);
        is_smooth.then(|| priors.iter().map(laplace).collect()).flatten().unwrap_or_else(|| {
            let nodes =
                priors.iter().map(|prior| integrate(&posterior(prior), Precision::FAST, false));
            nodes.map(|nodes| nodes.map_or(f64::NEG_INFINITY, |nodes| nodes.log_mass)).collect()
        })
    }

    /// The normal with the moments of a mixture of parts. Its covariance is kept as a list of
    /// roots, so that no square overflows.
    fn match_moments(&self, sample: &Sample, joint: Joint, parts: &[(f64, &Part)]) -> Joint {
        let (domains, parts) = (self.family.domains(), || parts.iter().filter(|part| part.0 > 0.0));
        let Some((_, heaviest)) = parts().max_by(|a, b| a.0.total_cmp(&b.0)) else { return joint };
        let domain = |i: usize| domains.get(i).copied().unwrap_or(Domain::Real);
        let offset = |part: &Part, i: usize| domain(i).difference(part.mean[i], heaviest.mean[i]);
        let shift =
            [0, 1].map(|i| parts().map(|(share, part)| share * offset(part, i)).sum::<f64>());
        let sd = joint.inverse_sd.map(|inverse| if inverse > 0.0 { inverse.recip() } else { 0.0 });
        let across = (1.0 - joint.correlation * joint.correlation).sqrt();
        let mut roots = vec![[sd[0], joint.correlation * sd[1]], [0.0, across * sd[1]]];
        if domains[0] == Domain::Real {
            roots.push([sample.frame.unit / SHARPEST, 0.0]);
        }
        for (share, part) in parts() {
            let apart = [0, 1].map(|i| offset(part, i) - shift[i]);
            let own = part.directions.iter().chain([&apart]);
            roots.extend(own.map(|root| root.map(|entry| entry * share.sqrt())));
        }
        let sd = [0, 1].map(|i| roots.iter().fold(0.0, |sd, root| root[i].hypot(sd)));
        let correlation: f64 = roots.iter().map(|root| root[0] / sd[0] * (root[1] / sd[1])).sum();
        let most = 1.0 - THINNEST;
        Joint {
            mean: [0, 1].map(|i| heaviest.mean[i] + shift[i]),
            inverse_sd: [sd[0].recip(), if self.has_spread() { sd[1].recip() } else { 0.0 }],
            correlation: if self.has_spread() { correlation.clamp(-most, most) } else { 0.0 },
            ..joint
        }
    }
}
