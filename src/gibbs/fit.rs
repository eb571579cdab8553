//! The posterior at a given rate: the rounds, their check, and sampling where they fail it.

use super::objective::{Objective, Shape, Tempered};

use crate::posterior::rounds::{Anchor, Check, Rounds};
use crate::posterior::sampling::{Belief, Gaussian, Nuts, Report, Smc};
use crate::runtime::{Error, Job, Result, stream};

const RESTARTS: usize = 16;
const PARTICLES: usize = 4000;
const LEAST_ESS: f64 = 1000.0;
/// The draws that stand for a Gaussian on transformed parameters.
const DRAWS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Auto,
    Rounds,
    Sample,
}

pub struct Fit {
    pub belief: Belief,
    /// The mean loss at the posterior mean.
    pub risk: f64,
    pub report: Report,
    /// From where a fit at another rate can start.
    pub rounds: Option<Rounds>,
}

pub fn fit(
    job: &Job,
    objective: &dyn Objective,
    rate: f64,
    method: Method,
    warm: Option<Rounds>,
    seed: u64,
) -> Result<Fit> {
    if !(rate > 0.0 && rate.is_finite()) {
        return Err(Error::invalid(format!("the rate must be positive and finite, not {rate}")));
    }
    let (target, mut report) = (Tempered { job, objective, rate }, Report::default());
    let rounds = target.rounds(warm)?;
    report.passes = rounds.as_ref().map_or(0, |rounds| rounds.passes);
    let (route, reason) = target.route(method, rounds.as_ref(), &mut report, seed)?;
    report.reason = reason;
    let size = objective.prior().size();
    let free = match route {
        Route::Accept(gaussian) => {
            report.method = "rounds";
            Belief::Gaussian(gaussian)
        }
        Route::Nuts(guide) => {
            let chains = Nuts::default().sample_until(job, &target, &guide, LEAST_ESS, seed)?;
            report.record(&chains);
            Belief::Draws(chains.draws, size)
        }
        Route::Smc => {
            let particles = Smc { particles: PARTICLES }.sample(job, &target, seed)?;
            (report.method, report.ess, report.stages) =
                ("smc", Some(particles.ess), Some(particles.stages));
            Belief::Draws(particles.draws, size)
        }
    };
    let belief = constrain(objective, free, seed);
    let risk = objective.risk(job, &belief.mean())?;
    Ok(Fit { belief, risk, report, rounds: rounds.filter(|rounds| rounds.converged) })
}

fn constrain(objective: &dyn Objective, free: Belief, seed: u64) -> Belief {
    let Some(space) = &objective.prior().space else { return free };
    let points = match free {
        Belief::Draws(points, _) => points,
        Belief::Gaussian(gaussian) => {
            let mut points = vec![0.0; DRAWS * gaussian.size()];
            gaussian.draw(&mut stream(seed, 0), &mut points);
            points
        }
    };
    Belief::Draws(space.constrain(&points), space.sizes().1)
}

fn narrowed(prior: &Gaussian) -> Gaussian {
    Gaussian { mean: prior.mean.clone(), factor: &prior.factor * 0.03 }
}

enum Route {
    Accept(Gaussian),
    Nuts(Gaussian),
    Smc,
}

impl Tempered<'_> {
    /// There are none for a loss without a gradient.
    pub fn rounds(&self, warm: Option<Rounds>) -> Result<Option<Rounds>> {
        if self.objective.shape() == Shape::Rough {
            return Ok(None);
        }
        let prior = &self.objective.prior().gaussian;
        let from = |start: Gaussian, rate: f64| -> Result<Rounds> {
            let mut rounds = Rounds::new(start, rate);
            self.objective.approximate(self.job, &mut rounds, self.rate).map(|()| rounds)
        };
        let warm = warm.map(|warm| from(warm.gaussian, warm.rate)).transpose()?;
        if let Some(rounds) = warm.filter(|rounds| rounds.converged) {
            return Ok(Some(rounds));
        }
        let cold = from(prior.clone(), 0.0)?;
        // Far out in a wide prior, the gradients may overflow.
        Ok(Some(match cold.converged || self.objective.linear().is_some() {
            true => cold,
            false => from(narrowed(prior), 0.0)?,
        }))
    }

    pub fn check(&self, gaussian: &Gaussian, seed: u64) -> Result<Check> {
        Check::new(gaussian, &mut stream(seed, usize::MAX), |points| self.log_densities(points))
    }

    fn route(
        &self,
        method: Method,
        rounds: Option<&Rounds>,
        report: &mut Report,
        seed: u64,
    ) -> Result<(Route, String)> {
        let (convex, asked) = (self.objective.shape() == Shape::Convex, method == Method::Rounds);
        let Some(Rounds { gaussian, converged, .. }) = rounds else {
            return match asked {
                true => Err(Error::invalid(
                    "the rounds need a gradient, and this loss has none: use method=\"auto\"",
                )),
                false => Ok((Route::Smc, "the loss has no gradient".into())),
            };
        };
        if !converged {
            // A loss that is NaN is named as such.
            self.objective.totals(self.job, &self.objective.prior().gaussian.mean)?;
            let guides = convex && self.objective.linear().is_some();
            let route = if guides { Route::Nuts(gaussian.clone()) } else { Route::Smc };
            return match asked {
                true => Err(Error::NoEstimate(
                    "the rounds did not converge: use method=\"auto\"".into(),
                )),
                false => Ok((route, "the rounds did not converge".into())),
            };
        }
        match method {
            Method::Sample if convex => {
                return Ok((Route::Nuts(gaussian.clone()), "it was asked for".into()));
            }
            Method::Sample => return Ok((Route::Smc, "the loss is not known to be convex".into())),
            Method::Auto if !convex && self.has_rival(gaussian, seed)? => {
                return Ok((Route::Smc, "restarts of the rounds found another mode".into()));
            }
            Method::Rounds if self.objective.linear().is_some() => {
                return Ok((Route::Accept(gaussian.clone()), "it was asked for".into()));
            }
            _ if self.objective.linear().is_some_and(|model| model.loss.is_quadratic()) => {
                return Ok((
                    Route::Accept(gaussian.clone()),
                    "they are exact for this loss".into(),
                ));
            }
            _ => {}
        }
        let mut check = self.check(gaussian, seed)?;
        let mut best = gaussian.clone();
        // Weights improve on a few probes, but only add noise to expectation propagation.
        if let (None, Some(corrected)) = (self.objective.linear(), check.corrected.take())
            && check.efficiency > 0.3
        {
            check = self.check(&corrected, !seed)?;
            best = corrected;
        }
        if let Some(space) = &self.objective.prior().space {
            check.include(|points| space.constrain(points));
        }
        report.efficiency = Some(check.efficiency);
        Ok(match check.objection() {
            _ if asked => (Route::Accept(best), "it was asked for".into()),
            None => (Route::Accept(best), "the rounds passed their check".into()),
            Some(objection) => (
                if convex { Route::Nuts(best) } else { Route::Smc },
                format!("the rounds failed their check: {objection}"),
            ),
        })
    }

    /// Whether rounds that start from narrow Gaussians around draws of the prior end in another
    /// mode that has any weight.
    fn has_rival(&self, found: &Gaussian, seed: u64) -> Result<bool> {
        let (prior, rng) = (self.objective.prior(), &mut stream(seed, usize::MAX - 1));
        let log_mass = |gaussian: &Gaussian| -> Result<f64> {
            let volume: f64 = (0..prior.size()).map(|j| gaussian.factor[(j, j)].ln()).sum();
            Ok(self.log_densities(&gaussian.mean)?[0] + volume)
        };
        let (home, least_mass) = (Anchor::new(found), log_mass(found)? - 12.0);
        for _ in 0..RESTARTS {
            let mut start = narrowed(&prior.gaussian);
            prior.gaussian.draw(rng, &mut start.mean);
            let mut rounds = Rounds::new(start, 0.0);
            self.objective.approximate(self.job, &mut rounds, self.rate)?;
            let away = !(home.standardize(&rounds.gaussian.mean).norm_max() < 2.0);
            if away
                && (!rounds.gaussian.factor.is_all_finite()
                    || log_mass(&rounds.gaussian)? > least_mass)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
