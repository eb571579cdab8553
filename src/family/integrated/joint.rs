//! Learned priors, for the families that are integrated.

use super::{Belief, Frame, Integrated, Model, Point, Prior, Sample};
use crate::distribution::{Univariate, VonMises};
use crate::family::{Learner, Method, Size, Status};
use crate::inference::{Domain, JointNormal, LogRate, Plane, Precision, WIDEST, integrate};
use crate::numeric::vector::widened;
use crate::runtime::{Job, Result};

/// Data contradict a learned prior if moving it to them gains this many nats: six standard
/// deviations. Moving its spread too must gain half as much again.
const CONTRADICTION: f64 = 18.0;
/// A moved prior fixes a location at most so much better than one row does, lest its variance underflow.
const SHARPEST: f64 = 1e100;
/// Tails that are cut short make every posterior look a little narrower than its prior. Over many
/// groups that say little, that would outweigh the hyperprior, and collapse the prior.
const MOMENTS: Precision = Precision { depth: 16.0, ..Precision::FAST };
/// An interval below this share of the spread is as good as a point: two rows hardly ever share one.
const NARROW: f64 = 1e-3;

/// A normal distribution of the free values. With one parameter, the second has no precision.
#[derive(Clone, Copy, Debug)]
pub struct Joint {
    pub mean: [f64; 2],
    /// The inverses of the standard deviations.
    pub precision: [f64; 2],
    pub correlation: f64,
}

/// A posterior under a [`Joint`], for a model that can do without quadrature over its location.
pub struct Shortcut {
    pub estimate: Point,
    /// As [`Learner::standard_moments`] gives them.
    pub moments: [f64; 6],
}

impl Shortcut {
    /// For a model whose mean is eᵛ, and is this `power` of a rate: 1 or −1. Its statistics are the
    /// events and the exposure.
    pub fn of_rate(sample: &Sample, prior: &Joint, power: f64) -> Option<Self> {
        let [events, exposure, ..] = sample.statistics?;
        let (centre, root) = (prior.mean[0] - power * sample.frame.origin, prior.precision[0]);
        let rate = LogRate { events, log_exposure: exposure.ln(), centre, precision: root * root };
        widened!({
            let own = rate.expand();
            let tilted = if power > 0.0 { own } else { rate.tilted(power).expand() };
            let (score, variance) = ((own.mean() - centre) * root, own.variance() * root * root);
            let moments = [score, 0.0, variance, 0.0, 0.0, 0.0];
            (tilted.width < WIDEST && score.is_finite())
                .then_some(Self { estimate: (0.0, power * tilted.log_mean_rate()), moments })
        })
    }
}

impl From<&JointNormal> for Joint {
    fn from(prior: &JointNormal) -> Self {
        let entry = |values: &[f64], index: usize| values.get(index).copied().unwrap_or(0.0);
        let precision = [0, 1].map(|index| prior.sd.get(index).map_or(0.0, |sd| sd.recip()));
        Self {
            mean: [0, 1].map(|index| entry(&prior.mean, index)),
            precision,
            correlation: entry(&prior.correlation, 1),
        }
    }
}

impl Joint {
    #[inline(always)]
    fn standardize(&self, model: &impl Model, free: [f64; 2]) -> [f64; 2] {
        let first = free[0] - self.mean[0];
        let first = if model.domains()[0] == Domain::Angle { VonMises::wrap(first) } else { first };
        [first * self.precision[0], (free[1] - self.mean[1]) * self.precision[1]]
    }

    #[inline(always)]
    pub(super) fn log_density(&self, model: &impl Model, free: [f64; 2]) -> f64 {
        let [a, b] = self.standardize(model, free);
        (a * (a - 2.0 * self.correlation * b) + b * b)
            * (-0.5 / (1.0 - self.correlation * self.correlation))
    }

    /// How the point moves with each standardised free value.
    fn slopes<M: Model>(&self, model: &M, frame: &Frame) -> [Point; 2] {
        let (mut frame, mut mean) = (*frame, self.mean);
        if model.domains()[0] == Domain::Real {
            // A location's slope is the same everywhere, and far from zero rounding would lose it.
            (frame.origin, mean[0]) = (0.0, 0.0);
        }
        let centre = model.point(&frame, mean);
        [0, 1].map(|index| {
            let mut free = mean;
            free[index] +=
                if index < model.domains().len() { 0.1 / self.precision[index] } else { 0.0 };
            let moved = model.point(&frame, free);
            (10.0 * (moved.0 - centre.0), 10.0 * (moved.1 - centre.1))
        })
    }

    /// The variances of `u` and `v`, and their covariance, to first order.
    pub(super) fn covariance<M: Model>(&self, model: &M, frame: &Frame) -> [f64; 3] {
        let [a, b] = self.slopes(model, frame);
        let product = |x: (f64, f64), y: (f64, f64)| {
            x.0 * y.0 + x.1 * y.1 + self.correlation * (x.0 * y.1 + x.1 * y.0)
        };
        [
            product((a.0, b.0), (a.0, b.0)),
            product((a.1, b.1), (a.1, b.1)),
            product((a.0, b.0), (a.1, b.1)),
        ]
    }
}

impl<M: Model> Integrated<M> {
    /// A learned prior's thin tails would drag a wild group to the others, or explain its level by
    /// an absurd spread. So such a group gets the same prior, moved to its own level, and if need
    /// be to its own spread. Returns that prior, if this is such a group.
    pub(super) fn moved_prior(&self, job: &Job, sample: &Sample, joint: Joint) -> Option<Joint> {
        let (frame, likely) = (&sample.frame, self.model.point(&sample.frame, joint.mean));
        let own_spread = if self.model.domains().len() == 2 && sample.start.0.is_finite() {
            sample.start.0
        } else {
            likely.0
        };
        let points = [(likely.0, sample.start.1), (own_spread, sample.start.1)];
        let frees = points.map(|(u, v)| self.model.free(frame, u, v));
        let is_empty = sample.rows() == 0 && sample.statistics.is_none();
        if is_empty
            || frees.iter().all(|&free| joint.log_density(&self.model, free) > -CONTRADICTION)
        {
            return None;
        }
        // No move can gain more than the likelihood does.
        let (mut u, mut v, mut logs) = ([likely.0; 8], [likely.1; 8], [0.0; 8]);
        (u[1], v[1], u[2], v[2]) = (points[0].0, points[0].1, points[1].0, points[1].1);
        Belief::new(&self.model, sample, Prior::DEFAULT, Method::Mle, Some(job))
            .log_density(&u, &v, &mut logs);
        if logs[0] > logs[1].max(logs[2]) - CONTRADICTION {
            return None;
        }
        let evidence = |joint: Joint| {
            let belief =
                Belief::new(&self.model, sample, Prior::Joint(joint), Method::Mpd, Some(job));
            integrate(&belief, Precision::FAST, false)
                .map_or(f64::NEG_INFINITY, |nodes| nodes.log_mass)
        };
        let moves = [(frees[0], 1.0), (frees[1], 1.5)]
            .into_iter()
            .take(if own_spread == likely.0 { 1 } else { 2 });
        let mut precision = joint.precision;
        if self.model.domains()[0] == Domain::Real {
            precision[0] = precision[0].min(SHARPEST / frame.unit);
        }
        let moves = moves
            .map(|(mean, cost)| (Joint { mean, precision, ..joint }, cost))
            .map(|(moved, cost)| (moved, evidence(moved) - cost * CONTRADICTION));
        let (best, gain) = moves.max_by(|a, b| a.1.total_cmp(&b.1))?;
        (gain > evidence(joint)).then_some(best)
    }
}

impl<M: Model> Learner for Integrated<M> {
    fn domains(&self) -> Vec<Domain> {
        self.model.domains().to_vec()
    }

    fn log_mean_sign(&self) -> Option<f64> {
        let frame = self.model.frame(1.0, 1.0);
        let log_mean = |free: f64| {
            let (u, v) = self.model.point(&frame, [free, 0.0]);
            self.model.latent(&frame, u, v, 1.0).bulk().0.ln()
        };
        (M::SUPPORT.whole && M::SIZE != Some(Size::Trials))
            .then(|| (log_mean(1.0) - log_mean(0.0)).signum())
    }

    fn guess(&self, record: &[f64]) -> Option<Vec<f64>> {
        let (sample, has_spread) = (self.sample(record), self.model.domains().len() == 2);
        // Intervals keep the likelihood bounded, even if they are all the same.
        let exact = match sample.statistics {
            Some(_) => sample.count,
            None => sample.exact.iter().map(|row| row.weight).sum(),
        };
        let is_tied = has_spread && !M::SUPPORT.whole && exact > 1.0 && !sample.any_spread;
        if is_tied
            || !(sample.frame.origin + sample.frame.log_unit).is_finite()
            || (exact > 1.0 && self.model.check(&sample, -1.0) != Status::Ok)
        {
            return None;
        }
        let free = self.model.free(
            &sample.frame,
            if has_spread { sample.start.0 } else { 0.0 },
            sample.start.1,
        );
        Some(free[..self.model.domains().len()].to_vec())
    }

    fn is_nearly_tied(&self, record: &[f64], prior: &JointNormal) -> bool {
        if !self.censoring.present || self.model.domains().len() == 1 {
            return false;
        }
        let frame = self.sample(record).frame;
        let (u, v) = self.model.point(&frame, Joint::from(prior).mean);
        let (resolution, mut points) = (NARROW * self.model.width(&frame, u, v), record.to_vec());
        for [x, _, upper] in points[2..].as_chunks_mut().0 {
            if frame.link.forward(*upper) - frame.link.forward(*x) < resolution {
                *upper = *x;
            }
        }
        points != record && self.guess(&points).is_none()
    }

    fn standard_moments(
        &self,
        job: &Job,
        record: &[f64],
        prior: &JointNormal,
    ) -> Result<Option<Vec<f64>>> {
        let (mut sample, joint) = (self.sample(record), Joint::from(prior));
        sample.pool::<M>();
        if self.moved_prior(job, &sample, joint).is_some() {
            return Ok(None);
        }
        let integrated = || {
            let belief =
                Belief::new(&self.model, &sample, Prior::Joint(joint), Method::Mpd, Some(job));
            let (model, frame) = (&self.model, sample.frame);
            let [a, b, aa, ab, bb] = integrate(&belief, MOMENTS, false)?.average(
                #[inline(always)]
                move |u, v| {
                    let [a, b] = joint.standardize(model, model.free(&frame, u, v));
                    [a, b, a * a, a * b, b * b]
                },
            );
            Some([a, b, aa - a * a, ab - a * b, ab - a * b, bb - b * b])
        };
        let moments = self
            .model
            .shortcut(&sample, &joint)
            .map(|shortcut| shortcut.moments)
            .or_else(integrated);
        Ok(moments.map(|moments| match self.model.domains().len() {
            1 => vec![moments[0], moments[2]],
            _ => moments.to_vec(),
        }))
    }

    fn spread_slopes(&self, prior: &JointNormal) -> Vec<f64> {
        Joint::from(prior).slopes(&self.model, &self.fallback).map(|(u, _)| u).to_vec()
    }
}
