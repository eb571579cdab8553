//! What a family states. There are two ways to be one:
//!
//! - A family of one number, with one or two parameters, is a [`ScalarFamily`]. Quadrature then
//!   serves it under any prior and any censoring.
//! - Any other is a [`Family`], and has a [`ClosedForm`] or a [`Sampler`].

mod closed_form;
mod learning;
mod mixture;
mod prior;
mod sampler;
mod scalar;
mod shortcuts;

pub use closed_form::{ClosedForm, Formulas, Implicit};
pub use learning::{Learner, Learning};
pub use mixture::{mix, mix_scalars};
pub use prior::{BetaShapes, Joint, NormalGamma, Prior, ShapeRate};
pub use sampler::{EXACT_PEAK, ROUGH_PEAK, Sampler, Source, laplace_approximation};
pub use scalar::{Clusters, Coordinates, Peaks, ScalarFamily, Tails};
pub use shortcuts::{AnySufficient, Integrator, Projection, Shortcut, Shortcuts, Sufficient};

use super::Summarizer;
use crate::distribution::Distribution;
use crate::inference::Draws;
use crate::project::{NaturalForm, SamplingError};
use crate::runtime::{Job, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Mpd,
    Mle,
    Map,
}

/// What is known of one group.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub summary: &'a [f64],
    /// Its own prior, in place of the one that all groups share. Only a scalar family is given one.
    pub prior: Option<&'a Joint>,
}

impl<'a> From<&'a [f64]> for Group<'a> {
    fn from(summary: &'a [f64]) -> Self {
        Self { summary, prior: None }
    }
}

/// A family of distributions, with any number of parameters.
pub trait Family: Send + Sync {
    fn summarizer(&self) -> &dyn Summarizer;

    /// The member with these parameters, at this exposure or number of trials.
    fn member(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>>;

    /// Writes the member that is closest to the predictive of these draws.
    fn project(&self, job: &Job, draws: &Draws, params: &mut [f64]) -> Result<SamplingError>;

    /// There is none unless it is an exponential family.
    fn natural_form(&self) -> Option<&dyn NaturalForm>;

    /// There is none if its prior cannot be learned.
    fn learning(&self) -> Option<Learning<'_>>;

    /// The predictive of these draws.
    fn mixture(&self, draws: &Draws, size: f64) -> Option<Box<dyn Distribution>> {
        mix(draws, self.summarizer().layout().components, |params| self.member(params, size))
    }

    /// Takes the error of a user's function, if one failed where only NaN could be returned.
    fn raised(&self) -> Result<()> {
        Ok(())
    }
}
