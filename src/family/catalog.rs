//! The families of one or two parameters, by name.

use std::sync::Arc;

use super::integrated::{Censoring, Integrated, Model, Prior};
use super::*;
use crate::inference::ScalarPrior;

/// All that defines such a family in one call.
#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    /// Only for the Student t.
    pub df: f64,
    pub known: Option<Known>,
    /// Of the parameters that are not known.
    pub prior: Prior,
    pub censoring: Censoring,
}

impl Spec {
    pub fn family(&self) -> Option<Arc<dyn Family>> {
        let (mut normal, mut rate, mut share) = (None, None, None);
        match self.prior {
            Prior::NormalGamma(prior) => normal = Some(prior),
            Prior::Each([Some(ScalarPrior::Gamma { shape, rate: prior_rate }), None]) => {
                rate = Some(ShapeRate { shape, rate: prior_rate })
            }
            Prior::Each([Some(ScalarPrior::Beta { a, b }), None]) => share = Some([a, b]),
            _ => {}
        }
        let horizon = self.censoring.horizons[1];
        Some(match self.name.as_str() {
            "Exponential" => self.whole(Exponential { prior: rate, horizon }, rate.is_some()),
            "Poisson" => self.whole(Poisson { prior: rate }, rate.is_some()),
            name @ ("Bernoulli" | "Binomial") => self.whole(
                Binomial { prior: share, single_trial: name == "Bernoulli" },
                share.is_some(),
            ),
            "Geometric" => self.whole(Geometric { prior: share }, share.is_some()),
            "Normal" => self.pair(Normal::<false> { prior: normal }, normal.is_some()),
            "LogNormal" => self.pair(Normal::<true> { prior: normal }, normal.is_some()),
            "Gamma" => self.pair(Gamma, false),
            "Beta" => self.pair(Beta, false),
            "VonMises" => self.pair(VonMises, false),
            "Gumbel" => self.pair(Gumbel::<false>, false),
            "Weibull" => self.pair(Log(Gumbel::<true>), false),
            "Logistic" => self.pair(Logistic, false),
            "LogLogistic" => self.pair(Log(Logistic), false),
            "Laplace" => self.pair(Laplace, false),
            "StudentT" => self.pair(StudentT { df: self.df }, false),
            "NegativeBinomial" => self.pair(NegativeBinomial, false),
            _ => return None,
        })
    }

    /// A model of two parameters, of which one may be known.
    fn pair(&self, model: impl Model, is_conjugate: bool) -> Arc<dyn Family> {
        match self.known {
            Some(known) => self.whole(Fixed::new(model, known), false),
            None => self.whole(model, is_conjugate),
        }
    }

    fn whole(&self, model: impl Model, is_conjugate: bool) -> Arc<dyn Family> {
        let is_direct = is_conjugate || self.prior.is_all_default();
        Arc::new(Integrated::new(model, self.prior, is_direct, self.censoring))
    }
}
