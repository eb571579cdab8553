//! Bayesian linear, logistic and Poisson regression, and its projection onto plain coefficients.
//!
//! All work is done on standardised columns. With several classes there is one predictor for each
//! contrast between them, and the coefficients stand predictor after predictor.

mod blend;
mod future;
mod glm;
mod groups;
mod likelihood;
mod link;
mod pencil;
mod predictive;
mod ridge;
mod scale;
mod select;
mod standard;

pub use blend::Blend;
pub use future::{Future, Predictors};
pub use groups::fit_groups;
pub use link::Link;
pub use predictive::Coefficients;
pub use select::{Selection, select};

use std::borrow::Cow;

use super::design::{BLOCK, MAX_SIZE};
use super::{Data, Design};
use crate::posterior::sampling::{Belief, Report, pareto_shape};
use crate::project::HEAVY_TAIL;
use crate::runtime::{Error, Job, Result, stream};
use likelihood::Likelihood;
use standard::Scaling;

#[derive(Clone, Debug)]
pub enum Prior {
    /// Standardised coefficients are normal, with a scale that is integrated out.
    Learned,
    Flat,
    /// The mean and sd of each raw coefficient of one predictor.
    Normal(Vec<f64>, Vec<f64>),
}

#[derive(Clone, Debug)]
pub struct Settings<'a> {
    pub link: Link,
    pub intercept: bool,
    pub prior: Prior,
    pub predictors: Predictors<'a>,
    /// The nats of D that sampling may lose. Without it, nothing is checked or sampled.
    pub tol: Option<f64>,
    pub seed: u64,
}

/// Why data have no estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    TooFew,
    NoSpread,
    /// This coefficient's column is a combination of those before it.
    Singular(usize),
    Separated,
    NoConvergence,
    /// The predictive's mean does not settle on the future rows.
    HeavyTail,
}

impl Failure {
    pub const WORDS: [&str; 7] =
        ["ok", "too_few", "no_spread", "singular", "separated", "no_convergence", "heavy_tail"];

    /// Its place in `WORDS`.
    pub fn code(self) -> u8 {
        match self {
            Self::TooFew => 1,
            Self::NoSpread => 2,
            Self::Singular(_) => 3,
            Self::Separated => 4,
            Self::NoConvergence => 5,
            Self::HeavyTail => 6,
        }
    }
}

/// An error ends the whole call, and a failure only one fit.
pub type Outcome<T> = Result<Result<T, Failure>>;

/// The plain model that is closest to a predictive.
#[derive(Clone, Debug)]
pub struct Estimate {
    pub coefficients: Vec<f64>,
    /// For the identity link.
    pub sd: f64,
}

pub struct Fitted {
    pub estimate: Estimate,
    pub posterior: Coefficients,
    /// The sd of the noise that `Predictors::Auto` adds to standardised rows.
    pub spread: f64,
    pub report: Report,
}

/// `count` is the number of cases, which differs from the total weight where that holds exposures.
pub fn fit(job: &Job, data: Data, count: f64, settings: &Settings) -> Outcome<Fitted> {
    let future = Future::new(job, data, settings.intercept)?;
    Ok(fit_standard(job, &future, count, settings)?.map(|mut fitted| {
        future.scaling.restore(&mut fitted.estimate.coefficients);
        fitted.posterior.restore(&future.scaling);
        fitted
    }))
}

/// The fit in standardised coordinates.
fn fit_standard(job: &Job, future: &Future, count: f64, settings: &Settings) -> Outcome<Fitted> {
    if settings.link.outputs() * future.design.size > MAX_SIZE {
        return Err(Error::invalid(format!(
            "a model may have at most {MAX_SIZE} coefficients over all classes"
        )));
    }
    let rng = &mut stream(settings.seed, usize::MAX - 2);
    if settings.link == Link::Identity {
        let mut fitted = match ridge::fit(job, future, settings)? {
            Ok(fitted) => fitted,
            failed => return Ok(failed),
        };
        if !matches!(settings.predictors, Predictors::Auto | Predictors::Observed) {
            let rows = future.rows(job, settings.predictors, 0.0, 4000, rng)?;
            let variances = fitted.posterior.means(job, Link::Identity, &rows)?.1;
            fitted.estimate.sd = rows.average(&variances).sqrt();
        }
        return Ok(Ok(fitted));
    }
    let glm::Found { belief, freedom, report } = match glm::posterior(job, future, count, settings)?
    {
        Ok(found) => found,
        Err(failure) => return Ok(Err(failure)),
    };
    let mut spread = future.spread_for(&belief.covariance(), freedom / (count - freedom).max(1.0));
    let mut rows = future.rows(job, settings.predictors, spread, future.enough(settings), rng)?;
    // Only the data keep a mean count finite, and away from the observed rows they may not.
    if let (Link::Log, Cow::Owned(away)) = (settings.link, &rows)
        && !counts_settle(job, &belief, away)?
    {
        if !matches!(settings.predictors, Predictors::Auto) {
            return Ok(Err(Failure::HeavyTail));
        }
        (spread, rows) = (0.0, Cow::Borrowed(&future.design));
    }
    let (start, posterior) = (belief.mean(), Coefficients::Belief(belief));
    let targets = posterior.means(job, settings.link, &rows)?.0;
    let found =
        Likelihood { job, link: settings.link, design: &rows, targets: &targets }.project(start)?;
    Ok(found.map(|coefficients| Fitted {
        estimate: Estimate { coefficients, sd: f64::NAN },
        posterior,
        spread,
        report,
    }))
}

/// Whether the mean count over these rows has a light enough tail under the posterior.
fn counts_settle(job: &Job, belief: &Belief, rows: &Design) -> Result<bool> {
    let Belief::Draws(points, _) = belief else { return Ok(true) };
    let means = |_: &[f64], f: &mut [f64]| Link::Log.activate(f, &mut [0.0; BLOCK]);
    let totals = rows.totals(job, points, &rows.weights, means)?;
    let share = totals.iter().copied().fold(0.0, f64::max) / totals.iter().sum::<f64>();
    Ok(pareto_shape(&totals) < HEAVY_TAIL || share < 0.002)
}

/// The plain model that is closest to these soft targets, which stand class after class. For the
/// identity link, `variance` is the mean variance of the response around them.
pub fn project(
    job: &Job,
    data: Data,
    targets: &[f64],
    variance: f64,
    link: Link,
    intercept: bool,
) -> Outcome<Estimate> {
    let mut design = Design::in_order(job, data, intercept)?;
    let scaling = Scaling::standardize(job, &mut design)?;
    let likelihood = Likelihood { job, link, design: &design, targets };
    Ok(likelihood.project(likelihood.start())?.map(|mut coefficients| {
        let sd = (variance + likelihood.mean_square(&coefficients)).sqrt();
        scaling.restore(&mut coefficients);
        Estimate { coefficients, sd }
    }))
}
