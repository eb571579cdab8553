use super::*;
use crate::estimate::testing::{VALUES, assert_close, estimate, summarize};
use crate::inference::ScalarPrior;

/// What the manual promises of quadrature.
const ERROR: f64 = 1e-3;
const CENSORED: Censoring =
    Censoring { present: true, has_entries: false, above_zero: false, horizons: [None; 2] };

/// Quadrature and the closed form share nothing but the summary.
#[track_caller]
fn assert_matches_formulas<F: ScalarFamily>(
    family: F,
    prior: Prior,
    x: &[f64],
    upper: Option<&[f64]>,
) {
    let censoring = if upper.is_some() { CENSORED } else { Censoring::default() };
    let mut engine = Quadrature::new(family, prior, 1.0, censoring);
    let (summary, job) = (summarize(&engine, x, upper), Job::default());
    let answers = |engine: &Quadrature<F>| {
        let methods = [Method::Mpd, Method::Map, Method::Mle];
        let estimates = methods.map(|method| estimate(engine, &summary, method).unwrap());
        let predictive = engine.predictive(&job, summary[..].into(), 1.0).unwrap().unwrap();
        [&estimates.concat()[..], &[predictive.univariate().unwrap().tails(x[0]).0]].concat()
    };
    assert!(engine.formulas.is_some());
    let exact = answers(&engine);
    (engine.formulas, engine.mle_formulas) = (None, None);
    assert_close(&answers(&engine), &exact, ERROR);
}

#[test]
fn quadrature_matches_every_closed_form() {
    let (counts, default) = ([3.0, 0.0, 5.0, 2.0, 1.0], Prior::DEFAULT);
    let normal_gamma = NormalGamma { mean: 1.0, count: 2.0, shape: 3.0, rate: 0.5 };
    let gamma = Prior::Each([Some(ScalarPrior::Gamma { shape: 2.0, rate: 3.0 }), None]);
    assert_matches_formulas(Normal::<false>, default, &VALUES, None);
    assert_matches_formulas(Normal::<true>, Prior::NormalGamma(normal_gamma), &VALUES, None);
    assert_matches_formulas(Gamma, default, &VALUES, None);
    assert_matches_formulas(Exponential, gamma, &VALUES, None);
    assert_matches_formulas(Poisson, gamma, &counts, None);
    assert_matches_formulas(Geometric, default, &counts, None);
    assert_matches_formulas(Binomial { single_trial: true }, default, &[0.0, 1.0, 1.0], None);
}

#[test]
fn pseudo_data_match_the_closed_form_up_to_a_horizon() {
    let upper = VALUES.map(|x| if x > 0.4 { f64::INFINITY } else { x });
    assert_matches_formulas(Exponential, Prior::DEFAULT, &VALUES, Some(&upper));
}

/// With the sd known, the predictive is normal around the data's mean.
#[test]
fn a_known_parameter_leaves_the_other_to_estimate() {
    let family = Fixed::new(Normal::<false>, Known { index: 1, value: 2.0 });
    let engine = Quadrature::new(family, Prior::DEFAULT, 1.0, Censoring::default());
    let found = estimate(&engine, &summarize(&engine, &VALUES, None), Method::Mpd).unwrap();
    assert_close(&found, &[VALUES.iter().sum::<f64>() / 8.0], ERROR);
}

#[test]
fn data_without_an_estimate_get_the_cause() {
    let engine = Quadrature::new(Logistic, Prior::DEFAULT, 1.0, Censoring::default());
    let status = |x: &[f64]| estimate(&engine, &summarize(&engine, x, None), Method::Mpd).err();
    assert_eq!(status(&[1.0, 2.0]), Some(Status::TooFew));
    assert_eq!(status(&[1.0; 5]), Some(Status::NoSpread));
}
