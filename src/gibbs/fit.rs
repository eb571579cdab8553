//! The posterior at a given rate: the rounds, their check, and sampling where they fail it.

use super::objective::{Objective, Shape, Tempered};
use super::verify_gradient;
use crate::inference::rounds::{Anchor, Check, Rounds, marginals_agree};
use crate::inference::sampling::{Belief, Gaussian, Nuts, Report, Smc};
use crate::runtime::{Error, Job, Result, stream};

const RESTARTS: usize = 16;
const PARTICLES: usize = 4000;
const LEAST_ESS: f64 = 1000.0;
/// Below this, a mean is more than 0.1 sd off by chance. NUTS is refused there too.
const LEAST_PARTICLES: f64 = 100.0;
/// The draws that stand for a Gaussian on transformed parameters.
const DRAWS: usize = 20_000;
/// From so many coefficients on, importance weights can fail on roughness alone.
const MANY_COEFFICIENTS: usize = 12;
/// The rounding errors of the log density that are not worth avoiding, and that are refused.
const SLIGHT_ROUNDING: f64 = 1e-6;
const MOST_ROUNDING: f64 = 0.1;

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
    let found = rounds.as_ref().filter(|rounds| rounds.converged).map(|rounds| &rounds.gaussian);
    let mut near = None;
    if let Some(gaussian) = found {
        verify_gradient(job, objective, gaussian, Some(rate))?;
        if let Some(model) = objective.linear()
            && target.rounding(&gaussian.mean)? > SLIGHT_ROUNDING
        {
            near = model.near(gaussian);
        }
    }
    let target = near.as_ref().map_or(target, |objective| Tempered { objective, ..target });
    let (route, reason) = target.route(method, rounds.as_ref(), &mut report, seed)?;
    report.reason = reason;
    let size = objective.prior().size();
    let free = match route {
        Route::Accept(gaussian) => {
            report.method = "rounds";
            Belief::Gaussian(gaussian)
        }
        Route::Nuts(guide) => {
            target.refuse_rounding(&guide.mean)?;
            let chains = Nuts::default().sample_until(job, &target, &guide, LEAST_ESS, seed)?;
            report.record(&chains);
            Belief::Draws(chains.draws, size)
        }
        Route::Smc => {
            let particles = Smc { particles: PARTICLES }.sample(job, &target, seed)?;
            target.refuse_rounding(&particles.draws[..size])?;
            if !(particles.ess >= LEAST_PARTICLES) {
                return Err(Error::NoEstimate(format!(
                    "the particles did not mix (effective sample size {:.0}): give a gradient, \
                     or use a narrower prior or a lower rate",
                    particles.ess
                )));
            }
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

    /// The rounding error of the log density at a point, or 0 where it is ruled out.
    fn rounding(&self, point: &[f64]) -> Result<f64> {
        let total = self.objective.totals(self.job, point)?[0];
        let ruled_out = total.is_infinite() && self.objective.linear().is_none();
        Ok(if ruled_out { 0.0 } else { f64::EPSILON * self.rate * total.abs() })
    }

    fn refuse_rounding(&self, point: &[f64]) -> Result<()> {
        match self.rounding(point)? {
            error if error > MOST_ROUNDING => Err(Error::NoEstimate(format!(
                "the loss times the rate adds up to {:.1e}, so rounding hides how it depends on \
                 theta: look for a fill value in the data or a large constant in the loss, or \
                 lower the rate",
                error / f64::EPSILON
            ))),
            _ => Ok(()),
        }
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
        self.refuse_rounding(&gaussian.mean)?;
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
        if let Some(model) = self.objective.linear()
            && gaussian.size() >= MANY_COEFFICIENTS
            && check.objection().is_some()
            && marginals_agree(gaussian, &mut stream(seed, usize::MAX - 2), |points| {
                model.problem(self.job, self.rate).log_density_slopes(points)
            })?
        {
            let reason = "the rounds passed their check by Hamiltonian moves";
            return Ok((Route::Accept(best), reason.into()));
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
