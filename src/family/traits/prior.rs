//! The priors of scalar families.

use super::Coordinates;
use crate::distribution::VonMises;
use crate::family::{Frame, Point};
use crate::inference::{Domain, JointNormal, ScalarPrior};

#[derive(Clone, Copy, Debug)]
pub enum Prior {
    /// Independent priors, where `None` is the family's default.
    Each([Option<ScalarPrior>; 2]),
    NormalGamma(NormalGamma),
    Joint(Joint),
}

impl Prior {
    pub const DEFAULT: Self = Self::Each([None; 2]);

    pub fn is_default_for(&self, parameter: usize) -> bool {
        matches!(self, Self::Each(priors) if priors[parameter].is_none())
    }

    pub fn is_default(&self) -> bool {
        matches!(self, Self::Each([None, None]))
    }

    /// The prior of a family's one rate, if it is conjugate.
    pub fn of_rate(self, default: ShapeRate) -> Option<ShapeRate> {
        match self {
            Self::Each([Some(ScalarPrior::Gamma { shape, rate }), None]) => {
                Some(ShapeRate { shape, rate })
            }
            _ => self.is_default().then_some(default),
        }
    }

    /// The prior of a family's one probability, if it is conjugate.
    pub fn of_share(self, default: BetaShapes) -> Option<BetaShapes> {
        match self {
            Self::Each([Some(ScalarPrior::Beta { a, b }), None]) => Some(BetaShapes { a, b }),
            _ => self.is_default().then_some(default),
        }
    }

    /// Moves the first parameter's mean to zero, and returns where it was.
    pub fn take_mean(&mut self) -> f64 {
        match self {
            Self::Each([Some(ScalarPrior::Normal { mean, .. }), _])
            | Self::NormalGamma(NormalGamma { mean, .. })
            | Self::Joint(Joint { mean: [mean, _], .. }) => std::mem::take(mean),
            Self::Each(_) => 0.0,
        }
    }

    /// Likely free values.
    pub fn centre(&self, domains: &[Domain]) -> [f64; 2] {
        match *self {
            Self::Each(priors) => {
                [0, 1].map(|i| priors[i].map_or(0.0, |prior| prior.centre(domains[i])))
            }
            Self::NormalGamma(prior) => [prior.mean, 0.5 * (prior.rate / prior.shape).ln()],
            Self::Joint(joint) => joint.mean,
        }
    }
}

/// The precision is Gamma(shape, rate), and the mean is normal with `count` times that precision.
#[derive(Clone, Copy, Debug)]
pub struct NormalGamma {
    pub mean: f64,
    pub count: f64,
    pub shape: f64,
    pub rate: f64,
}

/// A gamma prior or posterior on a rate.
#[derive(Clone, Copy, Debug)]
pub struct ShapeRate {
    pub shape: f64,
    pub rate: f64,
}

impl ShapeRate {
    #[inline(always)]
    pub fn update(self, events: f64, exposure: f64) -> Self {
        Self { shape: self.shape + events, rate: self.rate + exposure }
    }

    pub fn proper(self) -> Option<Self> {
        (self.shape > 0.0 && self.rate > 0.0).then_some(self)
    }
}

/// A beta prior or posterior on a probability.
#[derive(Clone, Copy, Debug)]
pub struct BetaShapes {
    pub a: f64,
    pub b: f64,
}

impl BetaShapes {
    #[inline(always)]
    pub fn update(self, successes: f64, failures: f64) -> Self {
        Self { a: self.a + successes, b: self.b + failures }
    }

    /// It is at the edge if one shape is at most 1, and NaN if both are.
    #[inline(always)]
    pub fn mode(self) -> f64 {
        let (a, b) = ((self.a - 1.0).max(0.0), (self.b - 1.0).max(0.0));
        a / (a + b)
    }
}

/// A [`JointNormal`] of one or two free values. With one, the second has an infinite sd.
#[derive(Clone, Copy, Debug)]
pub struct Joint {
    pub mean: [f64; 2],
    pub inverse_sd: [f64; 2],
    pub correlation: f64,
    /// Behind a hurdle, the mean and the inverse sd of the log odds of a zero.
    pub hurdle: [f64; 2],
}

impl From<&JointNormal> for Joint {
    fn from(prior: &JointNormal) -> Self {
        let entry = |values: &[f64], index: usize| values.get(index).copied().unwrap_or(0.0);
        Self {
            mean: [0, 1].map(|index| entry(&prior.mean, index)),
            inverse_sd: [0, 1].map(|index| prior.sd.get(index).map_or(0.0, |sd| sd.recip())),
            correlation: entry(&prior.correlation, 1),
            hurdle: [0.0; 2],
        }
    }
}

impl Joint {
    /// The normal with a mean and then a covariance that are measured from this one's mean, in its
    /// sds.
    #[inline]
    pub fn part(&self, moments: &[f64]) -> Self {
        let (mean, variances, across) = match *moments {
            [a, b, aa, ab, _, bb] => ([a, b / self.inverse_sd[1]], [aa, bb], ab),
            _ => ([moments[0], 0.0], [moments[1], 1.0], 0.0),
        };
        let sds = variances.map(f64::sqrt);
        Self {
            mean: [self.mean[0] + mean[0] / self.inverse_sd[0], self.mean[1] + mean[1]],
            inverse_sd: [0, 1].map(|i| self.inverse_sd[i] / sds[i]),
            correlation: across / (sds[0] * sds[1]),
            ..*self
        }
    }

    #[inline(always)]
    pub fn standardize(&self, family: &impl Coordinates, free: [f64; 2]) -> [f64; 2] {
        let first = free[0] - self.mean[0];
        let first =
            if family.domains()[0] == Domain::Angle { VonMises::wrap(first) } else { first };
        [first * self.inverse_sd[0], (free[1] - self.mean[1]) * self.inverse_sd[1]]
    }

    #[inline(always)]
    pub fn log_density(&self, family: &impl Coordinates, free: [f64; 2]) -> f64 {
        let [a, b] = self.standardize(family, free);
        (a * (a - 2.0 * self.correlation * b) + b * b)
            * (-0.5 / (1.0 - self.correlation * self.correlation))
    }

    /// How the point moves with each standardised free value, over a tenth of its sd.
    pub fn slopes(&self, family: &impl Coordinates, frame: &Frame) -> [Point; 2] {
        let (mut frame, mut mean) = (*frame, self.mean);
        if family.domains()[0] == Domain::Real {
            // A location's slope is the same everywhere, and far from zero rounding would lose it.
            (frame.origin, mean[0]) = (0.0, 0.0);
        }
        let centre = family.point(&frame, mean);
        [0, 1].map(|index| {
            let mut free = mean;
            free[index] +=
                if index < family.domains().len() { 0.1 / self.inverse_sd[index] } else { 0.0 };
            let moved = family.point(&frame, free);
            (10.0 * (moved.0 - centre.0), 10.0 * (moved.1 - centre.1))
        })
    }

    /// The variances of `u` and `v`, and their covariance, by the delta method.
    pub fn covariance(&self, family: &impl Coordinates, frame: &Frame) -> [f64; 3] {
        let [a, b] = self.slopes(family, frame);
        let product = |x: (f64, f64), y: (f64, f64)| {
            x.0 * y.0 + x.1 * y.1 + self.correlation * (x.0 * y.1 + x.1 * y.0)
        };
        let (u, v) = ((a.0, b.0), (a.1, b.1));
        [product(u, u), product(v, v), product(u, v)]
    }
}
