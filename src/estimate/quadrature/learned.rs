//! Learned priors, for scalar families.

use super::odd::LEFT_OUT;
use super::{LogPosterior, Quadrature};
use crate::distribution::Univariate;
use crate::family::{Joint, Learner, Method, Prior, Row, Sample, ScalarFamily, Size};
use crate::inference::{Domain, JointNormal, Precision, integrate};
use crate::numeric::vector::inlined;
use crate::runtime::{Job, Result, Status};

/// A group that is so many nats either side of `LEFT_OUT` counts wholly, or not at all.
const DECIDED: f64 = 5.0;
/// Tails that are cut short make every posterior look a little narrower than its prior. Over many
/// groups that say little, that would outweigh the hyperprior, and collapse the prior.
const MOMENTS: Precision = Precision { depth: 16.0, ..Precision::FAST };
/// An interval below this share of the spread is as good as a point: two rows hardly ever share
/// one.
const NARROW: f64 = 1e-3;

impl<F: ScalarFamily> Quadrature<F> {
    /// The share of a group that this one counts as, and its standardised posterior moments.
    pub(super) fn moments_of(&self, mut sample: Sample, joint: Joint) -> Option<(f64, [f64; 6])> {
        if !self.family.support().whole {
            sample.pool();
        }
        let parts = self.weigh_parts(&sample, joint, LEFT_OUT - DECIDED);
        let share = parts.map_or(1.0, |parts| 0.5 - 0.5 * (parts.log_odds() - LEFT_OUT) / DECIDED);
        if !(share > 0.0) {
            return None;
        } else if let Some(shortcut) =
            self.family.under_joint(&sample, &joint).filter(|_| sample.is_whole())
        {
            return Some((share, shortcut.moments));
        }
        let (family, frame) = (&self.family, sample.frame);
        let posterior = LogPosterior::new(family, &sample, Prior::Joint(joint), Method::Mpd);
        let nodes = posterior.few_nodes(false).or_else(|| integrate(&posterior, MOMENTS, false))?;
        let [a, b, aa, ab, bb] = nodes.average(inlined!(move |u, v| {
            let [a, b] = joint.standardize(family, family.free(&frame, u, v));
            [a, b, a * a, a * b, b * b]
        }));
        Some((share, [a, b, aa - a * a, ab - a * b, ab - a * b, bb - b * b]))
    }

    /// Ties would make the marginal likelihood unbounded.
    pub(super) fn can_teach(&self, sample: &Sample) -> bool {
        // Intervals keep the likelihood bounded, even if they are all the same.
        let exact = match sample.statistics {
            Some(_) => sample.count,
            None => sample.exact.iter().map(|row| row.weight).sum(),
        };
        let is_tied = || self.has_spread() && !self.family.support().whole && !sample.any_spread;
        (sample.frame.origin + sample.frame.log_unit).is_finite()
            && !(exact > 1.0 && (is_tied() || self.check_ties(sample, -1.0) != Status::Ok))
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
        let sample = Some(self.sample(summary, self.fallback)).filter(|own| self.can_teach(own))?;
        let u = if self.has_spread() { sample.start.0 } else { 0.0 };
        let free = self.family.free(&sample.frame, u, sample.start.1);
        Some(free[..self.family.domains().len()].to_vec())
    }

    fn is_nearly_tied(&self, summary: &[f64], prior: &JointNormal) -> bool {
        if !self.censoring.present || !self.has_spread() || self.family.support().whole {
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
            && !self.can_teach(&self.family.read_rows(points.collect(), self.fallback))
    }

    fn standard_moments(
        &self,
        _: &Job,
        summary: &[f64],
        prior: &JointNormal,
    ) -> Result<Option<(f64, Vec<f64>)>> {
        let moments = self.moments_of(self.sample(summary, self.fallback), prior.into());
        Ok(moments.map(|(share, moments)| match self.family.domains().len() {
            1 => (share, vec![moments[0], moments[2]]),
            _ => (share, moments.to_vec()),
        }))
    }

    fn spread_slopes(&self, prior: &JointNormal) -> Vec<f64> {
        Joint::from(prior).slopes(&self.family, &self.fallback).map(|(u, _)| u).to_vec()
    }
}
