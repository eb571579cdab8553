//! Learned priors, for scalar families.

use super::{LogPosterior, Quadrature};
use crate::distribution::Univariate;
use crate::family::{Joint, Learner, Method, Prior, Row, Sample, ScalarFamily, Size};
use crate::inference::{Domain, JointNormal, Plane, Precision, integrate};
use crate::numeric::vector::inlined;
use crate::runtime::{Job, Result, Status};

/// Data contradict a learned prior if moving it to them gains this many nats: six standard
/// deviations. Moving its spread too must gain half as much again.
const CONTRADICTION: f64 = 18.0;
/// A moved prior fixes a location at most so much better than one row does, lest its variance
/// underflow.
const SHARPEST: f64 = 1e100;
/// Tails that are cut short make every posterior look a little narrower than its prior. Over many
/// groups that say little, that would outweigh the hyperprior, and collapse the prior.
const MOMENTS: Precision = Precision { depth: 16.0, ..Precision::FAST };
/// An interval below this share of the spread is as good as a point: two rows hardly ever share
/// one.
const NARROW: f64 = 1e-3;

impl<F: ScalarFamily> Quadrature<F> {
    /// A learned prior's thin tails would drag a wild group to the others, or explain its level by
    /// an absurd spread. So such a group gets the same prior, moved to its own level, and if need
    /// be to its own spread. Returns that prior, if this is such a group.
    pub(super) fn moved_prior(&self, sample: &Sample, joint: Joint) -> Option<Joint> {
        let (frame, likely) = (&sample.frame, self.family.point(&sample.frame, joint.mean));
        let own_spread =
            if self.has_spread() && sample.start.0.is_finite() { sample.start.0 } else { likely.0 };
        let points = [(likely.0, sample.start.1), (own_spread, sample.start.1)];
        let frees = points.map(|(u, v)| self.family.free(frame, u, v));
        let is_empty = sample.rows() == 0 && sample.statistics.is_none();
        if is_empty
            || frees.iter().all(|&free| joint.log_density(&self.family, free) > -CONTRADICTION)
        {
            return None;
        }
        // No move can gain more than the likelihood does.
        let (mut u, mut v, mut logs) = ([likely.0; 8], [likely.1; 8], [0.0; 8]);
        (u[1], v[1], u[2], v[2]) = (points[0].0, points[0].1, points[1].0, points[1].1);
        LogPosterior::new(&self.family, sample, Prior::DEFAULT, Method::Mle)
            .log_density(&u, &v, &mut logs);
        if logs[0] > logs[1].max(logs[2]) - CONTRADICTION {
            return None;
        }
        let evidence = |joint: Joint| {
            let posterior =
                LogPosterior::new(&self.family, sample, Prior::Joint(joint), Method::Mpd);
            integrate(&posterior, Precision::FAST, false)
                .map_or(f64::NEG_INFINITY, |nodes| nodes.log_mass)
        };
        let moves = [(frees[0], 1.0), (frees[1], 1.5)]
            .into_iter()
            .take(if own_spread == likely.0 { 1 } else { 2 });
        let mut inverse_sd = joint.inverse_sd;
        if self.family.domains()[0] == Domain::Real {
            inverse_sd[0] = inverse_sd[0].min(SHARPEST / frame.unit);
        }
        let moves = moves
            .map(|(mean, cost)| (Joint { mean, inverse_sd, ..joint }, cost))
            .map(|(moved, cost)| (moved, evidence(moved) - cost * CONTRADICTION));
        let (best, gain) = moves.max_by(|a, b| a.1.total_cmp(&b.1))?;
        (gain > evidence(joint)).then_some(best)
    }

    fn guess_from(&self, sample: &Sample) -> Option<Vec<f64>> {
        // Intervals keep the likelihood bounded, even if they are all the same.
        let exact = match sample.statistics {
            Some(_) => sample.count,
            None => sample.exact.iter().map(|row| row.weight).sum(),
        };
        let is_tied = || self.has_spread() && !self.family.support().whole && !sample.any_spread;
        if !(sample.frame.origin + sample.frame.log_unit).is_finite()
            || (exact > 1.0 && (is_tied() || self.check_ties(sample, -1.0) != Status::Ok))
        {
            return None;
        }
        let u = if self.has_spread() { sample.start.0 } else { 0.0 };
        let free = self.family.free(&sample.frame, u, sample.start.1);
        Some(free[..self.family.domains().len()].to_vec())
    }
}

impl<F: ScalarFamily> Learner for Quadrature<F> {
    fn domains(&self) -> Vec<Domain> {
        self.family.domains().to_vec()
    }

    fn log_mean_sign(&self) -> Option<f64> {
        let frame = self.family.frame(1.0, 1.0);
        let log_mean = |free: f64| {
            let (u, v) = self.family.point(&frame, [free, 0.0]);
            self.family.latent(&frame, u, v, 1.0).bulk().0.ln()
        };
        let support = self.family.support();
        (support.whole && support.high.is_infinite() && self.family.size() != Some(Size::Trials))
            .then(|| (log_mean(1.0) - log_mean(0.0)).signum())
    }

    fn guess(&self, summary: &[f64]) -> Option<Vec<f64>> {
        self.guess_from(&self.sample(summary, self.fallback))
    }

    fn is_nearly_tied(&self, summary: &[f64], prior: &JointNormal) -> bool {
        if !self.censoring.present || !self.has_spread() {
            return false;
        }
        let frame = self.sample(summary, self.fallback).frame;
        let (u, v) = self.family.point(&frame, Joint::from(prior).mean);
        let resolution = NARROW * self.family.width(&frame, u, v);
        let is_narrow = |row: &Row| {
            !row.is_exact()
                && frame.link.forward(row.upper) - frame.link.forward(row.value) < resolution
        };
        let rows = || self.list.rows(summary);
        let points =
            rows().map(|row| if is_narrow(&row) { Row { upper: row.value, ..row } } else { row });
        rows().any(|row| is_narrow(&row))
            && self.guess_from(&self.family.read_rows(points.collect(), self.fallback)).is_none()
    }

    fn standard_moments(
        &self,
        _: &Job,
        summary: &[f64],
        prior: &JointNormal,
    ) -> Result<Option<Vec<f64>>> {
        let (mut sample, joint) = (self.sample(summary, self.fallback), Joint::from(prior));
        if !self.family.support().whole {
            sample.pool();
        }
        if self.moved_prior(&sample, joint).is_some() {
            return Ok(None);
        }
        let integrated = || {
            let posterior =
                LogPosterior::new(&self.family, &sample, Prior::Joint(joint), Method::Mpd);
            let (family, frame) = (&self.family, sample.frame);
            let [a, b, aa, ab, bb] =
                integrate(&posterior, MOMENTS, false)?.average(inlined!(move |u, v| {
                    let [a, b] = joint.standardize(family, family.free(&frame, u, v));
                    [a, b, a * a, a * b, b * b]
                }));
            Some([a, b, aa - a * a, ab - a * b, ab - a * b, bb - b * b])
        };
        let moments = self
            .family
            .under_joint(&sample, &joint)
            .map(|shortcut| shortcut.moments)
            .or_else(integrated);
        Ok(moments.map(|moments| match self.family.domains().len() {
            1 => vec![moments[0], moments[2]],
            _ => moments.to_vec(),
        }))
    }

    fn spread_slopes(&self, prior: &JointNormal) -> Vec<f64> {
        Joint::from(prior).slopes(&self.family, &self.fallback).map(|(u, _)| u).to_vec()
    }
}
