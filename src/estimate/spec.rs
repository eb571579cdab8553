//! From the name of a family to its engine.

use std::sync::Arc;

use super::Engine;
use super::closed::Closed;
use super::quadrature::{Censoring, Quadrature};
use super::sampling::{Sampled, Sampling};
use crate::family::*;
use crate::runtime::{Error, Result};

/// A family with its prior and the settings of one call.
pub enum Spec {
    Scalar(Scalar),
    Categorical(Categorical),
    MultivariateNormal(MultivariateNormal),
    Sampled(Box<dyn Sampler>, Sampling),
}

/// A family of one number, with one or two parameters.
#[derive(Clone, Debug)]
pub struct Scalar {
    pub name: String,
    /// Only for the Student t.
    pub df: f64,
    pub known: Option<Known>,
    /// Of the parameters that are not known.
    pub prior: Prior,
    /// Only for a learned prior.
    pub row_weight: f64,
    pub censoring: Censoring,
}

impl Spec {
    pub fn engine(self) -> Result<Arc<dyn Engine>> {
        Ok(match self {
            Self::Categorical(family) if family.is_sparse() => {
                Arc::new(Closed(Sparse::new(family)))
            }
            Self::Categorical(family) => Arc::new(Closed(family)),
            Self::MultivariateNormal(family) => Arc::new(Closed(family)),
            Self::Sampled(sampler, sampling) => Arc::new(Sampled::new(sampler, sampling)),
            Self::Scalar(spec) => match spec.name.as_str() {
                "Bernoulli" => spec.whole(Binomial { single_trial: true }),
                "Binomial" => spec.whole(Binomial { single_trial: false }),
                "Exponential" => spec.whole(Exponential),
                "Geometric" => spec.whole(Geometric),
                "Poisson" => spec.whole(Poisson),
                "Beta" => spec.pair(Beta),
                "Gamma" => spec.pair(Gamma),
                "Gumbel" => spec.pair(Gumbel::<false>),
                "Laplace" => spec.pair(Laplace),
                "Logistic" => spec.pair(Logistic),
                "LogLogistic" => spec.pair(Log(Logistic)),
                "LogNormal" => spec.pair(Normal::<true>),
                "NegativeBinomial" => spec.pair(NegativeBinomial),
                "Normal" => spec.pair(Normal::<false>),
                "StudentT" => spec.pair(StudentT { df: spec.df }),
                "VonMises" => spec.pair(VonMises),
                "Weibull" => spec.pair(Log(Gumbel::<true>)),
                name => return Err(Error::invalid(format!("there is no family {name}"))),
            },
        })
    }
}

impl Scalar {
    /// The family of this name under its default prior, for exact rows.
    pub fn named(name: &str) -> Self {
        let censoring = Censoring::default();
        Self {
            name: name.into(),
            df: 4.0,
            known: None,
            prior: Prior::DEFAULT,
            row_weight: 1.0,
            censoring,
        }
    }

    /// For a family of two parameters, of which one may be known.
    fn pair(&self, family: impl ScalarFamily) -> Arc<dyn Engine> {
        match self.known {
            Some(known) => self.whole(Fixed::new(family, known)),
            None => self.whole(family),
        }
    }

    /// For a family whose parameters are all estimated.
    fn whole(&self, family: impl ScalarFamily) -> Arc<dyn Engine> {
        Arc::new(Quadrature::new(family, self.prior, self.row_weight, self.censoring))
    }
}
