//! The posterior of a logistic or Poisson model: a Gibbs posterior at rate 1.

use faer::Mat;

use super::likelihood::{Likelihood, gram, redundant};
use super::scale::{Hyperprior, Shared, Transport};
use super::{Failure, Future, Link, Outcome, Prior, Settings};
use crate::linear::{Problem, Sites};
use crate::posterior::rounds::{Anchor, Check, Rounds};
use crate::posterior::sampling::{Belief, CHAINS, Density, Gaussian, Nuts, Report};
use crate::runtime::{Job, Result, stream};

/// Both losses have a third derivative below their second, so where a predictor's sd is below
/// this, its row cannot skew the posterior much.
const NARROW: f64 = 0.75;
/// What a checked Gaussian may still lose, in nats for each coefficient over the number of rows.
const GAUSSIAN_REGRET: f64 = 0.0015;
const MAX_DRAWS: f64 = 100_000.0;

pub struct Found {
    pub belief: Belief,
    /// The effective number of coefficients of one predictor.
    pub freedom: f64,
    pub report: Report,
}

/// The exact log density, of the coefficients or under a learned prior of the transport's state.
struct Exact<'a> {
    likelihood: Likelihood<'a>,
    anchor: Anchor,
    learned: Option<(Shared, Transport)>,
}

pub fn posterior(job: &Job, future: &Future, count: f64, settings: &Settings) -> Outcome<Found> {
    let (design, link) = (&future.design, settings.link);
    let likelihood = Likelihood { job, link, design, targets: &link.targets(&design.y) };
    let (size, columns) = (likelihood.size(), design.size - usize::from(design.intercept));
    let is_slope = (0..size).map(|j| !design.intercept || j % design.size > 0).collect();
    let shared =
        Shared { hyperprior: Hyperprior::new(columns, link), is_slope, mean: likelihood.start() };
    let mut t = shared.hyperprior.centre;
    let anchor = match &settings.prior {
        Prior::Learned => shared.anchor(t),
        Prior::Normal(mean, sd) => future.scaling.anchor(mean, sd, link.outputs()),
        Prior::Flat => match redundant(gram(job, design)?.as_ref(), design.total_weight()) {
            Some(column) => return Ok(Err(Failure::Singular(column))),
            // Just enough to stop a separated fit, where its vast sd gives it away.
            None => {
                Anchor { mean: shared.mean.clone(), root: Mat::<f64>::identity(size, size) * 1e-6 }
            }
        },
    };
    let mut exact = Exact { likelihood, anchor, learned: None };
    let Ok(mut gaussian) = likelihood.laplace(&exact.anchor, likelihood.start(), 0.03)? else {
        return Ok(Err(if matches!(settings.prior, Prior::Flat) {
            Failure::Separated
        } else {
            Failure::NoConvergence
        }));
    };
    if matches!(settings.prior, Prior::Flat) && exact.is_separated(&mut gaussian)? {
        return Ok(Err(Failure::Separated));
    }
    let (mut rounds, mut skew) = (Rounds::new(gaussian, 1.0), f64::INFINITY);
    for attempt in 1.. {
        if let Some(loss) = link.loss() {
            let problem = Problem {
                job,
                design,
                weights: &design.weights,
                loss,
                prior: &exact.anchor,
                rate: 1.0,
            };
            skew = skewing(&problem.approximate(&mut rounds, 0.02)?);
            if !rounds.converged {
                return Ok(Err(Failure::NoConvergence));
            }
        } else if attempt > 1 {
            match likelihood.laplace(&exact.anchor, rounds.gaussian.mean.clone(), 0.03)? {
                Ok(gaussian) => rounds.gaussian = gaussian,
                Err(failure) => return Ok(Err(failure)),
            }
        }
        if !matches!(settings.prior, Prior::Learned) || columns == 0 {
            break;
        }
        let Some(mut transport) = Transport::new(&shared, &rounds.gaussian, t) else {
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
        if attempt == 8 || shift < 0.03 || (transport.centre - t).abs() < 0.15 {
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
    let belief = exact.finish(rounds.gaussian, skew, load, settings, &mut report)?;
    Ok(Ok(Found { belief, freedom, report }))
}

/// A bound on the skewness that the rows with wide predictors can cause.
fn skewing(sites: &[Sites]) -> f64 {
    let rows = sites.iter().flat_map(|sites| sites.sd.iter().zip(&sites.curvature));
    rows.filter(|row| *row.0 > NARROW).map(|(sd, curvature)| curvature * sd.powi(3)).sum()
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
        skew: f64,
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
        let Some(tol) = settings.tol else { return Ok(Belief::Gaussian(best)) };
        report.reason = if GAUSSIAN_REGRET * load > tol {
            "there are too few rows for a Gaussian to meet tol".into()
        } else if self.learned.as_ref().is_some_and(|(_, transport)| transport.stretches) {
            "the classes are all but separated".into()
        } else if skew < 0.3 {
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
        let chains = nuts.sample_until(job, self, &guide, 0.15 * draws, settings.seed)?;
        report.record(&chains);
        Ok(Belief::Draws(self.points(&chains.draws).0, size))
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
        let place = |(state, point): (&[f64], &mut [f64])| {
            transport.place(state, point) + shared.combine(point, state[size], &mut []).0
        };
        let priors = states.chunks(size + 1).zip(points.chunks_mut(size)).map(place).collect();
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
        let volume = transport.place(state, &mut point);
        let loss = self.likelihood.evaluate(&point, &mut slopes, &mut [])?;
        let (prior, by_scale) = shared.combine(&point, state[size], &mut slopes);
        transport.pull_back(state, &slopes, gradient);
        gradient[size] += by_scale;
        Ok(prior + volume - loss)
    }
}
