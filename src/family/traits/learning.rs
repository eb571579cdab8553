//! What a family offers for learning its prior across groups.

use crate::family::Scatter;
use crate::inference::{Domain, JointNormal};
use crate::runtime::{Job, Result};

/// The form of a family's learned prior.
pub enum Learning<'a> {
    /// A correlated normal on the free parameters. A conjugate prior, learned from varied groups,
    /// would have so heavy a tail that a group without data had no estimate.
    Joint(&'a dyn Learner),
    Categorical,
    Multivariate(usize),
}

/// A group's share, and its posterior's moments.
type Moments = (f64, Vec<f64>);

pub trait Learner: Sync {
    fn domains(&self) -> Vec<Domain>;

    /// Rough free values, NaN where the data do not tell. A group of ties has none, and stays out
    /// of the learning, because it would make the marginal likelihood unbounded.
    fn guess(&self, summary: &[f64]) -> Option<Vec<f64>>;

    /// Whether the group would be one of ties, were its intervals points, and they are so narrow
    /// beside the prior's typical spread that they might as well be.
    fn is_nearly_tied(&self, _summary: &[f64], _prior: &JointNormal) -> bool {
        false
    }

    /// The share of a group that this one counts as, which is less if it is odd. With it come the
    /// posterior mean, and then the covariance, of the free values less the prior's mean, over its
    /// sd. A group that contradicts the prior has none.
    fn standard_moments(
        &self,
        job: &Job,
        summary: &[f64],
        prior: &JointNormal,
    ) -> Result<Option<Moments>>;

    /// `standard_moments` of several groups, for a learner that has work to share between them.
    fn each_standard_moments(
        &self,
        job: &Job,
        summaries: &[&[f64]],
        prior: &JointNormal,
    ) -> Result<Vec<Option<Moments>>> {
        summaries.iter().map(|summary| self.standard_moments(job, summary, prior)).collect()
    }

    /// The scales of the hyperpriors on one free value's mean and on its sd, from its natural unit
    /// and the spread of its guesses.
    fn hyper_scales(&self, _value: usize, natural: f64, spread: f64) -> (f64, f64) {
        (natural.hypot(spread), natural.hypot(spread))
    }

    /// Whether a group has a spread of its own, which one row cannot tell from that between groups.
    fn has_own_spread(&self) -> bool {
        self.domains().len() > 1
    }

    /// How a group's own spread changes with each standardised free value, at the prior's mean.
    fn spread_slopes(&self, prior: &JointNormal) -> Vec<f64>;

    /// For unbounded counts: the first free value, times this, is the logarithm of the mean.
    fn log_mean_sign(&self) -> Option<f64> {
        None
    }

    fn most_groups(&self) -> usize {
        MOST_GROUPS
    }

    /// Learning stops when a step would add fewer nats than this to the marginal likelihood.
    fn least_gain(&self) -> f64 {
        Learning::LEAST_GAIN
    }
}

/// Beyond so many groups, the error of a learned prior is lost in the spread that it describes.
const MOST_GROUPS: usize = 50_000;

impl Learning<'_> {
    /// A gain of so many nats moves a prior by a seventh of its standard error.
    pub const LEAST_GAIN: f64 = 0.01;

    pub fn is_informative(&self, summary: &[f64]) -> bool {
        match *self {
            Self::Joint(learner) => learner.guess(summary).is_some(),
            Self::Categorical => true,
            Self::Multivariate(size) => {
                let own = Scatter::read(summary, size);
                own.n <= 1.0 || (0..size).all(|i| own.squares(i) > 0.0)
            }
        }
    }

    pub fn most_groups(&self) -> usize {
        match *self {
            Self::Joint(learner) => learner.most_groups(),
            Self::Categorical => MOST_GROUPS,
            // Each of many passes factors a matrix for each group.
            Self::Multivariate(size) => (MOST_GROUPS / (4 * size)).max(500),
        }
    }
}
