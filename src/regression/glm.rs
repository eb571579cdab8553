//! The posterior of a logistic or Poisson model: a Gibbs posterior at rate 1.

use faer::Mat;

use super::conditioning::{Conditioning, Reduced};
use super::likelihood::Likelihood;
use super::resample::resample;
use super::scale::{Hyperprior, Shared, Transport};
use super::turn::Turn;
use super::{Failure, Future, Link, Outcome, Prior, Settings};
use crate::inference::rounds::{Anchor, Check, Rounds};
use crate::inference::sampling::{Belief, CHAINS, Density, Gaussian, Nuts, Report};
use crate::linear::kernels::dot;
use crate::linear::{Design, Problem, Sites};
use crate::numeric::order::quantile;
use crate::runtime::{Error, Job, Result, stream};

/// Both losses have a third derivative below their second, so where a predictor's sd is below
/// this, its row cannot skew the posterior much.
const NARROW: f64 = 0.75;
/// Predictors with this sd see a row's likelihood as a step, which no Gaussian follows.
const WIDE: f64 = 3.0;
/// What a checked Gaussian may still lose, in nats for each coefficient over the number of rows.
const GAUSSIAN_REGRET: f64 = 0.0015;
const MAX_DRAWS: f64 = 100_000.0;
const MAX_REFITS: usize = 8;
/// Two precisions in this ratio keep only half their digits in one matrix.
const LOPSIDED: f64 = 1e8;

pub struct Found {
    pub belief: Belief,
    /// The sd of the noise that `Predictors::Auto` adds to standardised rows.
    pub spread: f64,
    pub conditioning: Conditioning,
    pub report: Report,
}

/// How wide the rows' predictors are under a Gaussian, which tells how far it can be trusted.
#[derive(Clone, Copy)]
struct Widths {
    /// A bound on the skewness that the rows with wide predictors can cause.
    skew: f64,
    /// The mean sd, by leverage, and the largest.
    usual: f64,
    widest: f64,
    /// Whether the Gaussian is known to be far off.
    refuted: bool,
}

impl Widths {
    const UNKNOWN: Self =
        Self { skew: f64::INFINITY, usual: f64::INFINITY, widest: f64::INFINITY, refuted: false };

    fn new(sites: &[Sites]) -> Self {
        let (mut skew, mut leverage, mut sum, mut widest) = (0.0, 0.0, 0.0, 0.0);
        for (&sd, curvature) in sites.iter().flat_map(|all| all.sd.iter().zip(&all.curvature)) {
            let own = curvature * sd * sd;
            skew += if sd > NARROW { own * sd } else { 0.0 };
            (leverage, sum, widest) = (leverage + own, sum + own * sd, sd.max(widest));
        }
        Self { skew, usual: sum / leverage, widest, refuted: false }
    }
}

/// The exact log density, of the coefficients or under a learned prior of the transport's state.
struct Exact<'a> {
    likelihood: Likelihood<'a>,
    anchor: Anchor,
    learned: Option<(Shared, Transport)>,
}

pub fn posterior(job: &Job, future: &Future, count: f64, settings: &Settings) -> Outcome<Found> {
    let (design, link, size) = (&future.design, settings.link, future.design.size);
    let likelihood = Likelihood { job, link, design, targets: &link.targets(&design.y) };
    // The default prior is on the scale of the far value, where the others make no difference.
    if let (Prior::Flat | Prior::Normal(..), Some(failure)) =
        (&settings.prior, future.far_value(1e-11))
    {
        return Ok(Err(failure));
    }
    let (conditioning, start) = (Conditioning::of(job, design)?, likelihood.start());
    let reduce = || Reduced::new(job, design, &design.y, &future.scaling);
    let (mut prior, mut turn) = (None, None);
    match &settings.prior {
        Prior::Learned if conditioning == Conditioning::Faint => {
            turn = Some(Turn::rotation(&reduce()?, usize::from(design.intercept))?);
        }
        Prior::Flat if conditioning != Conditioning::Good => {
            let reduced = reduce()?;
            if let Some(column) = reduced.redundant() {
                return Ok(Err(Failure::Singular(column)));
            }
            turn = Some(Turn::whitening(&reduced, Mat::zeros(0, size).as_ref()));
        }
        Prior::Normal(mean, sd) => {
            let anchor = prior.insert(future.scaling.anchor(mean, sd, link.outputs()));
            // The curvature of a count's loss is its mean.
            let level = if link == Link::Log { start[0].exp() } else { 1.0 };
            let root = anchor.root.get(..size, ..size);
            let lopsided = root.col_iter().any(|column| {
                let ratio = column.squared_norm_l2() / (level * design.total_weight());
                ratio > LOPSIDED || (conditioning != Conditioning::Good && ratio * LOPSIDED < 1.0)
            });
            if lopsided || conditioning == Conditioning::Faint {
                turn = Some(Turn::whitening(&reduce()?, (root / level.sqrt()).as_ref()));
            }
        }
        _ => {}
    }
    let turned = turn.as_ref().map(|turn| turn.design(design));
    let (start, prior) = match &turn {
        Some(turn) => (turn.forward(&start), prior.map(|prior| turn.anchor(prior))),
        None => (start, prior),
    };
    let likelihood = Likelihood { design: turned.as_ref().unwrap_or(design), ..likelihood };
    let found = explore(likelihood, start, prior, count, conditioning, settings)?;
    Ok(found.map(|(mut belief, freedom, report)| {
        // A held-out row has the leverage h/(1 − h) where it had h.
        let (mut covariance, rise) = (belief.covariance(), freedom / (count - freedom).max(1.0));
        let extra = rise * mean_variance(likelihood.design, &covariance);
        if let Some(turn) = turn {
            belief = belief.map(|coefficients| turn.back(coefficients));
            covariance = belief.covariance();
        }
        let mut spread = future.spread_for(&covariance, extra);
        if link == Link::Log {
            // With under two events a coefficient the posterior's tails are exponential, so that the
            // mean count beyond the observed rows is left to a few draws.
            spread *= (dot(&design.y, &design.weights) / freedom.max(1e-9) - 1.0).clamp(0.0, 1.0);
        }
        Found { belief, spread, conditioning, report }
    }))
}

/// The sum of a row's predictors' variances. A few blocks, evenly spaced, tell its mean well enough.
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

/// The posterior, the effective number of coefficients of one predictor, and what was run. `normal`
/// is the prior, if that is normal.
fn explore(
    likelihood: Likelihood,
    start: Vec<f64>,
    normal: Option<Anchor>,
    count: f64,
    conditioning: Conditioning,
    settings: &Settings,
) -> Outcome<(Belief, f64, Report)> {
    let Likelihood { job, link, design, .. } = likelihood;
    let (size, columns) = (likelihood.size(), design.size - usize::from(design.intercept));
    let is_slope = (0..size).map(|j| !design.intercept || j % design.size > 0).collect();
    let shared = Shared { hyperprior: Hyperprior::new(columns, link), is_slope, mean: start };
    let mut t = shared.hyperprior.centre;
    let anchor = normal.unwrap_or_else(|| match settings.prior {
        // Just enough to stop a separated fit, where its vast sd gives it away.
        Prior::Flat => {
            Anchor { mean: shared.mean.clone(), root: Mat::<f64>::identity(size, size) * 1e-6 }
        }
        _ => shared.anchor(t),
    });
    // Faint columns may need far larger coefficients than the others suggest.
    let reach = if conditioning == Conditioning::Faint { 26.0 } else { 10.0 };
    let mut exact = Exact { likelihood, anchor, learned: None };
    let Ok(mut gaussian) = likelihood.laplace(&exact.anchor, shared.mean.clone(), 0.03)? else {
        return Ok(Err(if matches!(settings.prior, Prior::Flat) {
            Failure::Separated
        } else {
            Failure::NoConvergence
        }));
    };
    if matches!(settings.prior, Prior::Flat) && exact.is_separated(&mut gaussian)? {
        return Ok(Err(Failure::Separated));
    }
    let (mut rounds, mut widths) = (Rounds::new(gaussian, 1.0), Widths::UNKNOWN);
    for attempt in 1..=MAX_REFITS {
        let mut restart =
            (attempt > 1 && link.loss().is_none()).then(|| rounds.gaussian.mean.clone());
        if let Some(loss) = link.loss() {
            let problem = Problem {
                job,
                design,
                weights: &design.weights,
                loss,
                prior: &exact.anchor,
                rate: 1.0,
            };
            let mut sites = problem.approximate(&mut rounds, 0.02)?;
            widths = Widths::new(&sites);
            if !rounds.converged {
                // Laplace's approximation then serves, but only to guide the draws.
                (widths, restart) = (Widths::UNKNOWN, Some(shared.mean.clone()));
            } else if link != Link::Log && widths.widest > 10.0 {
                // The log density's gradient has the mean 0 under the posterior. Under the Gaussian
                // it has not, if a tail that the posterior lacks sets some row's mean response.
                let slopes = problem.pass(&rounds.gaussian, &mut sites, None)?;
                widths.refuted = !(rounds.gap(&exact.anchor, &slopes).size() < 1.0);
            }
        }
        if let Some(start) = restart {
            match likelihood.laplace(&exact.anchor, start, 0.03)? {
                Ok(gaussian) => rounds.gaussian = gaussian,
                Err(failure) => return Ok(Err(failure)),
            }
        }
        if !matches!(settings.prior, Prior::Learned) || columns == 0 {
            break;
        }
        let Some(mut transport) = Transport::new(&shared, &rounds.gaussian, t, reach) else {
            return Ok(Err(Failure::NoConvergence));
        };
        // The likelihood's Gaussian is fitted again until the scale no longer moves the posterior.
        let (mut state, mut moved) = (vec![0.0; size + 1], rounds.gaussian.mean.clone());
        state[size] = transport.centre;
        transport.place(&state, &mut moved);
        let shift = moved
            .iter()
            .zip(&rounds.gaussian.mean)
            .map(|(a, b)| (a - b).powi(2))
            .sum::<f64>()
            .sqrt();
        let settled = shift < 0.03 || (transport.centre - t).abs() < 0.15;
        if settled || attempt == MAX_REFITS {
            widths = if settled { widths } else { Widths::UNKNOWN };
            let misfit = likelihood.evaluate(&rounds.gaussian.mean, &mut [], &mut [])?;
            transport.stretches =
                link != Link::Log && misfit < (2.0 + 0.5 * size as f64).min(0.2 * count);
            exact.learned = Some((shared, transport));
            break;
        }
        (t, rounds.gaussian.mean) = (transport.centre, moved);
        exact.anchor = shared.anchor(t);
    }
    let held = (&exact.anchor.root * &rounds.gaussian.factor).squared_norm_l2();
    let freedom = (size as f64 - held).max(0.0) / link.outputs() as f64;
    let mut report = Report { method: "rounds", passes: rounds.passes, ..Report::default() };
    // Where the prior holds most coefficients, their errors cost little.
    let load = (size as f64).min(3.0 * (size as f64 - held)) / count;
    // Counts in the billions leave nothing to sample, and their losses too few digits for it.
    let load = if widths.widest < 0.01 && held < 0.5 { 0.0 } else { load };
    // Of a log-normal with this sd, half the mean comes from the highest 2%.
    widths.refuted |= link == Link::Log && widths.widest > 2.0;
    let belief = exact.finish(rounds.gaussian, widths, load, settings, &mut report)?;
    Ok(Ok((belief, freedom, report)))
}

impl Exact<'_> {
    fn is_separated(&self, gaussian: &mut Gaussian) -> Result<bool> {
        match self.likelihood.laplace(&self.anchor, gaussian.mean.clone(), 1e-6)? {
            Ok(converged) => *gaussian = converged,
            Err(_) => return Ok(true),
        }
        let design = self.likelihood.design;
        let wide = |at: usize| {
            design
                .blocks
                .iter()
                .any(|x| (x * gaussian.factor.subrows(at, design.size)).norm_max() > 1e3)
        };
        Ok((0..gaussian.size()).step_by(design.size).any(wide))
    }

    /// The Gaussian if it is good enough for the tolerance, and otherwise draws. `load` is the
    /// number of coefficients over that of rows.
    fn finish(
        &self,
        gaussian: Gaussian,
        widths: Widths,
        load: f64,
        settings: &Settings,
        report: &mut Report,
    ) -> Result<Belief> {
        let (job, size) = (self.likelihood.job, gaussian.size());
        let (mut guide, mut best) = (gaussian.clone(), gaussian);
        if let Some((_, transport)) = &self.learned {
            let (mut mean, mut sd) = (vec![0.0; size + 1], vec![1.0; size + 1]);
            (mean[size], sd[size]) = (transport.centre, transport.width);
            (guide, best) =
                (Gaussian::independent(mean, &sd), transport.averaged().unwrap_or(best));
        }
        let weighted = |worth: usize| {
            let rng = &mut stream(settings.seed, usize::MAX);
            let drawn = resample(guide.clone(), worth, rng, |states| self.log_densities(states));
            drawn.map(|drawn| drawn.map(|states| Belief::Draws(self.points(&states).0, size)))
        };
        let tol = settings.tol.unwrap_or(f64::MAX);
        if settings.tol.is_none_or(f64::is_infinite) {
            if !widths.refuted && (tol.is_infinite() || self.is_nearly_gaussian(widths, load)) {
                return Ok(Belief::Gaussian(best));
            }
            // Under so wide a posterior, a small share of the draws sets the mean of a rare event.
            if let Some(draws) = weighted(if widths.usual > WIDE { 1000 } else { 300 })? {
                return Ok(draws);
            }
        }
        report.reason = if widths.refuted || settings.tol.is_none() {
            "a Gaussian's tails would set the mean response of some rows".into()
        } else if GAUSSIAN_REGRET * load > tol {
            "there are too few rows for a Gaussian to meet tol".into()
        } else if self.learned.as_ref().is_some_and(|(_, transport)| transport.stretches)
            || (WIDE..f64::INFINITY).contains(&widths.usual)
        {
            "the classes are all but separated".into()
        } else if widths.skew < 0.3 {
            report.reason =
                "every predictor is known too well for the posterior to be skewed".into();
            return Ok(Belief::Gaussian(best));
        } else {
            let check = Check::new(&guide, &mut stream(settings.seed, usize::MAX), |states| {
                self.log_densities(states)
            })?;
            report.efficiency = Some(check.efficiency);
            match (check.objection(), check.corrected) {
                (Some(objection), _) => format!("the rounds failed their check: {objection}"),
                (None, corrected) => {
                    report.reason = "the rounds passed their check".into();
                    // With several classes the Gaussian lies at the mode, and not yet at the mean.
                    if let (Link::Softmax(_), Some(corrected)) = (self.likelihood.link, corrected) {
                        let [from, to] =
                            [guide.mean, corrected.mean].map(|state| self.points(&state).0);
                        best.mean
                            .iter_mut()
                            .enumerate()
                            .for_each(|(j, mean)| *mean += to[j] - from[j]);
                    }
                    return Ok(Belief::Gaussian(best));
                }
            }
        };
        // Draws that are worth N independent ones lose load/(2N) nats on average.
        let draws = (load / tol).clamp(2000.0, MAX_DRAWS);
        let nuts = Nuts { draws: draws as usize / CHAINS, ..Nuts::default() };
        match nuts.sample_until(job, self, &guide, 0.15 * draws, settings.seed) {
            Ok(chains) => {
                report.record(&chains);
                Ok(Belief::Draws(self.points(&chains.draws).0, size))
            }
            // Zeros or a far row can make a wall at which chains diverge, and that weights ignore.
            Err(stuck @ Error::NoEstimate(_)) => {
                (report.method, report.reason) = ("importance", "the chains did not mix".into());
                weighted((0.5 * draws) as usize)?.ok_or(stuck)
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the Gaussian loses under about 2% of what estimating the coefficients costs anyway.
    /// The limits are from a comparison with NUTS, on simulated groups of 5 to 80 rows.
    fn is_nearly_gaussian(&self, widths: Widths, load: f64) -> bool {
        match (self.likelihood.link, &self.learned) {
            // A mean count comes from the upper tail, and held-out rows are wider than these.
            (Link::Log, _) => widths.widest.powi(2) < NARROW * NARROW * (1.0 - load),
            // The scale's posterior takes the likelihood itself for a Gaussian.
            (_, Some(_)) => widths.usual < 1.3,
            (_, None) => widths.usual < WIDE,
        }
    }

    /// The coefficients at rows of states, and their log prior with the log Jacobian.
    fn points(&self, states: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let size = self.likelihood.size();
        let Some((shared, transport)) = &self.learned else {
            return (
                states.to_vec(),
                states.chunks(size).map(|point| self.anchor.log_density(point)).collect(),
            );
        };
        let mut points = vec![0.0; states.len() / (size + 1) * size];
        let mut priors = transport.place(states, &mut points);
        for ((prior, point), state) in
            priors.iter_mut().zip(points.chunks(size)).zip(states.chunks(size + 1))
        {
            *prior += shared.combine(point, state[size], &mut []).0;
        }
        (points, priors)
    }

    fn log_densities(&self, states: &[f64]) -> Result<Vec<f64>> {
        let (Likelihood { job, link, design, .. }, (points, priors)) =
            (self.likelihood, self.points(states));
        let losses = match link.loss() {
            Some(loss) => design.totals(job, &points, &design.weights, |y, f| loss.values(y, f))?,
            None => job.map(points.chunks(self.likelihood.size()), |point| {
                self.likelihood.evaluate(point, &mut [], &mut [])
            })?,
        };
        Ok(priors.iter().zip(losses).map(|(prior, loss)| prior - loss).collect())
    }
}

impl Density for Exact<'_> {
    fn size(&self) -> usize {
        self.likelihood.size() + usize::from(self.learned.is_some())
    }

    fn log_density(&self, state: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let Some((shared, transport)) = &self.learned else {
            let loss = self.likelihood.evaluate(state, gradient, &mut [])?;
            return Ok(self.anchor.combine(state, 1.0, gradient) - loss);
        };
        let size = self.likelihood.size();
        let (mut point, mut slopes) = (vec![0.0; size], vec![0.0; size]);
        let volume = transport.place(state, &mut point)[0];
        let loss = self.likelihood.evaluate(&point, &mut slopes, &mut [])?;
        let (prior, by_scale) = shared.combine(&point, state[size], &mut slopes);
        transport.pull_back(state, &slopes, gradient);
        gradient[size] += by_scale;
        Ok(prior + volume - loss)
    }
}
