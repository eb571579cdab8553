//! Bayesian linear, logistic and Poisson regression, and its projection onto plain coefficients.
//!
//! All work is done on standardised columns. With several classes there is one predictor for each
//! contrast between them, and the coefficients stand predictor after predictor.

mod blend;
mod conditioning;
mod future;
mod glm;
mod groups;
mod likelihood;
mod link;
mod predictive;
mod refine;
mod resample;
mod ridge;
mod scale;
mod select;
mod standard;
mod turn;

pub use blend::Blend;
pub use future::{Future, Predictors};
pub use groups::fit_groups;
pub use link::Link;
pub use predictive::Coefficients;
pub use select::{Selection, select};

use std::borrow::Cow;

use faer::Mat;

use crate::inference::sampling::{Belief, Report, pareto_shape};
use crate::linear::design::{BLOCK, MAX_SIZE};
use crate::linear::{Data, Design};
use crate::project::HEAVY_TAIL;
use crate::runtime::{Error, Job, Result, Stream, stream};
use conditioning::{Conditioning, Reduced};
use likelihood::Likelihood;
use standard::Scaling;
use turn::Turn;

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
    /// The nats of D that sampling may lose; if infinite, nothing is checked or sampled. Without it,
    /// the loss is only kept small beside the error of estimation, which is far quicker.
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
    /// One value of this coefficient's column leaves the others no digits.
    FarValue(usize),
}

impl Failure {
    pub const WORDS: [&str; 8] = [
        "ok",
        "too_few",
        "no_spread",
        "singular",
        "separated",
        "no_convergence",
        "heavy_tail",
        "far_value",
    ];

    /// Its place in `WORDS`.
    pub fn code(self) -> u8 {
        match self {
            Self::TooFew => 1,
            Self::NoSpread => 2,
            Self::Singular(_) => 3,
            Self::Separated => 4,
            Self::NoConvergence => 5,
            Self::HeavyTail => 6,
            Self::FarValue(_) => 7,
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
    /// Whether the columns are too nearly dependent for their products.
    pub faint: bool,
    pub report: Report,
}

/// `count` is the number of cases, which differs from the total weight where that holds exposures.
pub fn fit(job: &Job, data: Data, count: f64, settings: &Settings) -> Outcome<Fitted> {
    let future = Future::new(job, data, settings.intercept)?;
    let mut fitted = match fit_standard(job, &future, count, settings)? {
        Ok(fitted) => fitted,
        failed => return Ok(failed),
    };
    let coefficients = &mut fitted.estimate.coefficients;
    future.scaling.restore(coefficients);
    fitted.posterior.restore(&future.scaling);
    if let (Prior::Flat, Coefficients::Blend(blend)) = (&settings.prior, &mut fitted.posterior)
        && fitted.faint
    {
        let step = refine::correction(job, data, &blend.basis, coefficients)?;
        for point in [&mut *coefficients, &mut blend.origin] {
            point.iter_mut().zip(step.iter()).for_each(|(x, step)| *x += step);
        }
    }
    Ok(Ok(fitted))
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
    Ok(fit_nonlinear(job, future, count, settings, rng)?.map_err(|failure| match failure {
        // A far row's predictor is as uncertain as a separated one's, and as hard to solve for.
        Failure::Separated | Failure::NoConvergence => future.far_value(1e-2).unwrap_or(failure),
        _ => failure,
    }))
}

fn fit_nonlinear(
    job: &Job,
    future: &Future,
    count: f64,
    settings: &Settings,
    rng: &mut Stream,
) -> Outcome<Fitted> {
    let glm::Found { belief, mut spread, conditioning, report } =
        match glm::posterior(job, future, count, settings)? {
            Ok(found) => found,
            Err(failure) => return Ok(Err(failure)),
        };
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
    let likelihood = Likelihood { job, link: settings.link, design: &rows, targets: &targets };
    let faint = conditioning == Conditioning::Faint
        || (matches!(settings.predictors, Predictors::Given(_)) && is_faint(job, &rows)?);
    let found = least_loss(likelihood, faint.then_some(&future.scaling), start)?;
    Ok(found.map(|coefficients| Fitted {
        estimate: Estimate { coefficients, sd: f64::NAN },
        posterior,
        spread,
        faint,
        report,
    }))
}

fn is_faint(job: &Job, design: &Design) -> Result<bool> {
    Ok(Conditioning::of(job, design)? == Conditioning::Faint)
}

/// `faint` is how the columns were standardised, if they are too nearly dependent for their products.
fn least_loss(
    likelihood: Likelihood,
    faint: Option<&Scaling>,
    start: Vec<f64>,
) -> Outcome<Vec<f64>> {
    let Some(scaling) = faint else { return likelihood.project(start) };
    let Likelihood { job, design, .. } = likelihood;
    let (reduced, all) = (Reduced::new(job, design, &design.y, scaling)?, 0..design.size);
    Turn::span(&reduced, &all.collect::<Vec<_>>())?.project(likelihood, start)
}

/// Whether the mean count over these rows has a light enough tail under the posterior.
fn counts_settle(job: &Job, belief: &Belief, rows: &Design) -> Result<bool> {
    let mut drawn = Vec::new();
    let points = match belief {
        Belief::Draws(points, _) => points,
        Belief::Gaussian(gaussian) => {
            // The mean of so narrow a log-normal comes from its bulk.
            let narrow = |x: &Mat<f64>| {
                (x * &gaussian.factor).row_iter().all(|row| row.squared_norm_l2() < 2.0)
            };
            if rows.blocks.iter().all(narrow) {
                return Ok(true);
            }
            drawn.resize(2000 * gaussian.size(), 0.0);
            gaussian.draw(&mut stream(0, 0), &mut drawn);
            &drawn
        }
    };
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
    let faint = is_faint(job, &design)?.then_some(&scaling);
    Ok(least_loss(likelihood, faint, likelihood.start())?.map(|mut coefficients| {
        let sd = (variance + likelihood.mean_square(&coefficients)).sqrt();
        scaling.restore(&mut coefficients);
        Estimate { coefficients, sd }
    }))
}
