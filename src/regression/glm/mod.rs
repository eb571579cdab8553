//! The posterior of a generalised linear model: a Gibbs posterior at rate 1.
//!
//! This file fits a Gaussian, in coordinates where the columns' products keep their digits. `check`
//! then keeps it, or draws from `density`.

mod check;
mod density;
mod transport;

use faer::Mat;

use super::shrinkage::{Hierarchical, Hyperprior};
use super::tuning::{Adjustable, Variation, tune};
use super::{Basis, Conditioning, Facts, Likelihood, Prior, Reduced, Training};
use crate::inference::rounds::{GaussianPrior, Rounds};
use crate::inference::sampling::{Approximation, Gaussian, Report};
use crate::linear::{Design, Problem};
use crate::numeric::order::quantile;
use crate::runtime::{Result, Status, settle};
use check::Widths;
use density::LogPosterior;
use transport::Transport;

const MAX_REFITS: usize = 8;
/// Two precisions in this ratio keep only half their digits in one matrix.
const LOPSIDED: f64 = 1e8;
/// The relative step at which a search for the mode ends. It leaves an error of about its square.
const LAST_STEP: f64 = 0.03;

pub struct Found {
    pub approximation: Approximation,
    pub variation: Option<Variation>,
    /// Whether the default prior has met classes that are all but separated.
    pub is_separated: bool,
    pub report: Report,
}

/// The posterior, and the sd of the noise that `Predictors::Auto` adds to standardised rows.
pub fn posterior(training: &Training, conditioning: Conditioning) -> Result<(Found, f64)> {
    let &Training { job, settings, count, ref design, ref scaling, .. } = training;
    let (response, size) = (settings.response, design.size);
    let (contrasts, log_link) = (response.facts().contrasts(), response.facts().log_link);
    let likelihood = Likelihood { job, response, design, targets: &contrasts.targets(&design.y) };
    // The default prior is on the scale of the far value, where the others make no difference.
    if !matches!(settings.prior, Prior::Learned) {
        training.refuse_far_value(1e-11)?;
    }
    let (mut start, mut normal) = (likelihood.start(), None);
    let reduce = || Reduced::new(job, design, &design.y, scaling);
    let basis = match &settings.prior {
        Prior::Learned if conditioning == Conditioning::Ill => {
            Some(Basis::rotation(&reduce()?, usize::from(design.intercept))?)
        }
        Prior::Flat if conditioning != Conditioning::Good => {
            let reduced = reduce()?;
            reduced.refuse_redundant()?;
            Some(Basis::whitening(&reduced, Mat::zeros(0, size).as_ref()))
        }
        Prior::Normal(mean, sd) => {
            let prior = normal.insert(scaling.prior(mean, sd, contrasts.predictors()));
            let root = prior.root.get(..size, ..size);
            let level = likelihood.curvature_at(start[0].exp() * design.mean_exposure());
            let lopsided = root.col_iter().any(|column| {
                let ratio = column.squared_norm_l2() / (level * design.total_weight());
                ratio > LOPSIDED || (conditioning != Conditioning::Good && ratio * LOPSIDED < 1.0)
            });
            let reduced =
                (lopsided || conditioning == Conditioning::Ill).then(reduce).transpose()?;
            reduced.map(|reduced| Basis::whitening(&reduced, (root / level.sqrt()).as_ref()))
        }
        _ => None,
    };
    let changed = basis.as_ref().map(|basis| basis.design(design));
    if let Some(basis) = &basis {
        (start, normal) = (basis.forward(&start), normal.map(|prior| basis.prior(prior)));
    }
    let likelihood = Likelihood { design: changed.as_ref().unwrap_or(design), ..likelihood };
    let (Found { mut approximation, variation, is_separated, report }, freedom) =
        approximate(training, likelihood, start, normal, conditioning)?;
    // A held-out row has the leverage h/(1 − h) where it had h.
    let rise = freedom / (count - freedom).max(1.0);
    let extra = rise * mean_variance(likelihood.design, &approximation.covariance());
    if let Some(basis) = &basis {
        approximation = approximation.map(|coefficients| basis.back(coefficients));
    }
    let sds = approximation.sds();
    let mut spread =
        training.spread(extra, |j| sds[j..].iter().step_by(size).map(|sd| sd * sd).sum());
    if log_link {
        // With under two events a coefficient the posterior's tails are exponential, so that the
        // mean count beyond the observed rows is left to a few draws.
        let given = Variation::apply(variation.as_ref(), response);
        let likelihood =
            Likelihood { response: given.as_deref().unwrap_or(response), ..likelihood };
        let events = design.total_weight() * likelihood.curvature_at(design.average(&design.y));
        spread *= (events / freedom.max(1e-9) - 1.0).clamp(0.0, 1.0);
    }
    Ok((Found { approximation, variation, is_separated, report }, spread))
}

/// The sum of a row's predictors' variances. A few blocks, evenly spaced, tell its mean well
/// enough.
fn mean_variance(design: &Design, covariance: &Mat<f64>) -> f64 {
    let (size, mut variances) = (design.size, Vec::new());
    for x in design.blocks.iter().step_by(design.blocks.len().div_ceil(8)) {
        let first = variances.len();
        variances.resize(first + x.nrows(), 0.0);
        for at in (0..covariance.nrows()).step_by(size) {
            let products = x * covariance.submatrix(at, at, size, size);
            for j in 0..size {
                let terms = products.col_as_slice(j).iter().zip(x.col_as_slice(j));
                variances[first..].iter_mut().zip(terms).for_each(|(sum, (a, b))| *sum += a * b);
            }
        }
    }
    // A row ten times as uncertain as most has a fill value or the like, and is no guide to others.
    let limit = 100.0 * quantile(&mut variances, 0.5);
    variances.iter().map(|variance| variance.min(limit)).sum::<f64>() / variances.len() as f64
}

/// The posterior, and the effective number of coefficients of one predictor. `normal` is the prior,
/// if that is normal.
fn approximate(
    &Training { settings, count, ref exposures, .. }: &Training,
    likelihood: Likelihood,
    start: Vec<f64>,
    normal: Option<GaussianPrior>,
    conditioning: Conditioning,
) -> Result<(Found, f64)> {
    let Likelihood { job, response, design, .. } = likelihood;
    let Facts { log_link, noise, dispersed, .. } = response.facts();
    let (size, columns) = (likelihood.size(), design.size - usize::from(design.intercept));
    let is_slope = (0..size).map(|j| !design.intercept || j % design.size > 0).collect();
    let hyperprior = Hyperprior::new(settings.terms(columns), noise);
    let default = Hierarchical { hyperprior, is_slope, mean: start.clone() };
    let mut t = hyperprior.centre;
    let (mut prior, mut gaussian) = if matches!(settings.prior, Prior::Flat) {
        flat_mode(likelihood, start.clone())?
    } else {
        let prior = normal.unwrap_or_else(|| default.at(t));
        let gaussian = likelihood.laplace(&prior, &start, LAST_STEP)?;
        (prior, gaussian)
    };
    let is_learned = matches!(settings.prior, Prior::Learned) && columns > 0;
    // Nearly dependent columns may need far larger coefficients than the others suggest.
    let depth = if conditioning == Conditioning::Ill { 26.0 } else { 10.0 };
    let mut scale = SharedScale { default: &default, t, depth };
    let adjustable: &mut dyn Adjustable = if is_learned { &mut scale } else { &mut prior };
    let tuned = dispersed.map(|_| tune(likelihood, exposures, adjustable, &gaussian));
    let (variation, mode) = tuned.transpose()?.flatten().unzip();
    let given = Variation::apply(variation.as_ref(), response);
    let response = given.as_deref().unwrap_or(response);
    let (likelihood, loss) = (Likelihood { response, ..likelihood }, response.facts().loss);
    if let Some(mode) = mode {
        if is_learned {
            (t, prior) = (scale.t, scale.prior());
        }
        gaussian = likelihood.laplace(&prior, &mode, LAST_STEP)?;
    }
    let (mut rounds, mut widths, mut learned) = (Rounds::new(gaussian, 1.0), Widths::UNKNOWN, None);
    for attempt in 1..=MAX_REFITS {
        if let Some(loss) = loss {
            let problem =
                Problem { job, design, weights: &design.weights, loss, prior: &prior, rate: 1.0 };
            let mut sites = problem.approximate(&mut rounds, 0.02)?;
            widths = Widths::new(&sites);
            if !rounds.converged {
                // Laplace's approximation then serves, but only to guide the draws.
                widths = Widths::UNKNOWN;
                rounds.gaussian = likelihood.laplace(&prior, &start, LAST_STEP)?;
            } else if !log_link && widths.widest > 10.0 {
                // The log density's gradient has the mean 0 under the posterior. Under the Gaussian
                // it has not, if a tail that the posterior lacks sets some row's mean response.
                let derivatives = problem.pass(&rounds.gaussian, &mut sites, None)?;
                widths.refuted = !(rounds.gap(&prior, &derivatives).size() < 1.0);
            }
        } else if attempt > 1 {
            rounds.gaussian = likelihood.laplace(&prior, &rounds.gaussian.mean, LAST_STEP)?;
        }
        if !is_learned {
            break;
        }
        let mut transport =
            Transport::new(&default, &rounds.gaussian, t, depth).ok_or(Status::NoConvergence)?;
        // The likelihood's Gaussian is fitted again until the scale no longer moves the posterior.
        let (mean, mut state, mut moved) =
            (&rounds.gaussian.mean, vec![0.0; size + 1], vec![0.0; size]);
        state[size] = transport.centre;
        transport.place(&state, &mut moved);
        let shift = moved.iter().zip(mean).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
        // The shift is in standardised coefficients, and t has a prior sd of 2.
        let settled = shift < 0.03 || (transport.centre - t).abs() < 0.15;
        if settled || attempt == MAX_REFITS {
            widths = if settled { widths } else { Widths::UNKNOWN };
            // So small a loss means that the classes are all but separated.
            let slight = (2.0 + 0.5 * size as f64).min(0.2 * count);
            transport.stretches =
                !log_link && likelihood.evaluate(mean, &mut [], &mut [])? < slight;
            learned = Some((default, transport));
            break;
        }
        (t, rounds.gaussian.mean) = (transport.centre, moved);
        prior = default.at(t);
    }
    // The number of coefficients that the prior determines: tr(prior precision·covariance).
    let held = (&prior.root * &rounds.gaussian.factor).squared_norm_l2();
    let freedom = (size as f64 - held).max(0.0) / (size / design.size) as f64;
    // Where the prior holds most coefficients, their errors cost little.
    let load = (size as f64).min(3.0 * (size as f64 - held)) / count;
    // Counts in the billions leave nothing to sample, and their losses too few digits for it.
    let load = if widths.widest < 0.01 && held < 0.5 { 0.0 } else { load };
    // Of a log-normal with this sd, half the mean comes from the highest 2%.
    widths.refuted |= log_link && widths.widest > 2.0;
    let is_separated = learned.as_ref().is_some_and(|(_, transport)| transport.stretches);
    let (density, passes) = (LogPosterior { likelihood, prior, learned }, rounds.passes);
    let (approximation, report) = density.finish(rounds.gaussian, widths, load, settings)?;
    Ok((
        Found { approximation, variation, is_separated, report: Report { passes, ..report } },
        freedom,
    ))
}

/// The default prior at t = ln λ, which follows its own posterior mean.
struct SharedScale<'a> {
    default: &'a Hierarchical,
    t: f64,
    depth: f64,
}

impl Adjustable for SharedScale<'_> {
    fn prior(&self) -> GaussianPrior {
        self.default.at(self.t)
    }

    fn adjust(&mut self, _: Likelihood, mode: &Gaussian, share: f64) -> Result<f64> {
        let transport = Transport::new(self.default, mode, self.t, self.depth);
        let step = share * (transport.ok_or(Status::NoConvergence)?.centre - self.t);
        self.t += step;
        Ok(step.abs())
    }
}

/// What stands for a flat prior, and Laplace's approximation under it. The prior is just enough to
/// stop a separated fit, where the vast sd of some predictor gives it away.
fn flat_mode(likelihood: Likelihood, start: Vec<f64>) -> Result<(GaussianPrior, Gaussian)> {
    let (design, size) = (likelihood.design, start.len());
    let prior =
        GaussianPrior { mean: start.clone(), root: Mat::<f64>::identity(size, size) * 1e-6 };
    let rough = likelihood.laplace(&prior, &start, LAST_STEP);
    let converged = rough.and_then(|rough| likelihood.laplace(&prior, &rough.mean, 1e-6));
    let gaussian = settle(converged)?.map_err(|_| Status::Separated)?;
    let mut rows =
        (0..size).step_by(design.size).map(|at| gaussian.factor.subrows(at, design.size));
    if rows.any(|own| design.blocks.iter().any(|x| (x * own).norm_max() > 1e3)) {
        return Err(Status::Separated.into());
    }
    Ok((prior, gaussian))
}
