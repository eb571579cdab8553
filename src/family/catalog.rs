//! The families of one or two parameters, by name.

use std::sync::Arc;

use super::integrated::{Censoring, Integrated, Model, Prior};
use super::*;
use crate::posterior::ScalarPrior;

/// `df` is only for the Student t.
pub fn scalar_family(
    name: &str,
    df: f64,
    prior: Prior,
    censoring: Censoring,
) -> Option<Arc<dyn Family>> {
    fn build(
        model: impl Model,
        prior: Prior,
        is_conjugate: bool,
        censoring: Censoring,
    ) -> Option<Arc<dyn Family>> {
        Some(Arc::new(Integrated::new(
            model,
            prior,
            is_conjugate || prior.is_all_default(),
            censoring,
        )))
    }
    let (mut normal, mut rate, mut share) = (None, None, None);
    match prior {
        Prior::NormalGamma(prior) => normal = Some(prior),
        Prior::Each([Some(ScalarPrior::Gamma { shape, rate: prior_rate }), None]) => {
            rate = Some(ShapeRate { shape, rate: prior_rate })
        }
        Prior::Each([Some(ScalarPrior::Beta { a, b }), None]) => share = Some([a, b]),
        _ => {}
    }
    match name {
        "Normal" => build(Normal::<false> { prior: normal }, prior, normal.is_some(), censoring),
        "LogNormal" => build(Normal::<true> { prior: normal }, prior, normal.is_some(), censoring),
        "Exponential" => build(
            Exponential { prior: rate, horizon: censoring.horizons[1] },
            prior,
            rate.is_some(),
            censoring,
        ),
        "Poisson" => build(Poisson { prior: rate }, prior, rate.is_some(), censoring),
        "Bernoulli" | "Binomial" => build(
            Binomial { prior: share, single_trial: name == "Bernoulli" },
            prior,
            share.is_some(),
            censoring,
        ),
        "Geometric" => build(Geometric { prior: share }, prior, share.is_some(), censoring),
        "Gamma" => build(Gamma, prior, false, censoring),
        "Beta" => build(Beta, prior, false, censoring),
        "VonMises" => build(VonMises, prior, false, censoring),
        "Weibull" => build(Weibull {}, prior, false, censoring),
        "Gumbel" => build(Gumbel {}, prior, false, censoring),
        "Logistic" => build(Logistic, prior, false, censoring),
        "Laplace" => build(Laplace, prior, false, censoring),
        "StudentT" => build(StudentT { df }, prior, false, censoring),
        "NegativeBinomial" => build(NegativeBinomial, prior, false, censoring),
        _ => None,
    }
}
