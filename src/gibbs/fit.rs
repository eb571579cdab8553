//! The posterior at a given rate: the rounds, their check, and sampling where they fail it.

use super::objective::{Objective, Shape, Tempered};
use super::verify_gradient;
use crate::inference::rounds::{Check, GaussianPrior, Rounds, marginals_agree};
use crate::inference::sampling::{
    Algorithm, Approximation, Gaussian, LEAST_ESS, Nuts, Report, Smc,
};
use crate::runtime::{Error, Job, Result, stream};

/// The starts from which another mode is sought, and the log mass by which it may fall short.
const RESTARTS: usize = 16;
const NEGLIGIBLE: f64 = 12.0;
const PARTICLES: usize = 4000;
/// The effective sample size at which NUTS stops. A mean is then within about 0.03 sd.
const TARGET_ESS: f64 = 1000.0;
/// The draws that stand for a Gaussian on transformed parameters.
const DRAWS: usize = 20_000;
/// From so many coefficients on, importance weights can fail on roughness alone.
const MANY_COEFFICIENTS: usize = 12;
/// The rounding errors of the log density that are not worth avoiding, and that are refused.
const SLIGHT_ROUNDING: f64 = 1e-6;
const MOST_ROUNDING: f64 = 0.1;

const ASKED: &str = "it was asked for";
const NO_GRADIENT: &str = "the rounds need a gradient, and this loss has none";
const STUCK: &str = "the rounds did not converge";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Auto,
    Rounds,
    Sample,
}

pub struct Fit {
    pub approximation: Approximation,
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
    let size = objective.prior().size();
    let mut guide =
        rounds.as_ref().map_or(&objective.prior().gaussian, |own| &own.gaussian).clone();
    let converged = rounds.as_ref().map(|rounds| rounds.converged);
    (report.algorithm, report.reason) =
        target.route(method, converged, &mut guide, &mut report, seed)?;
    let free = match report.algorithm {
        Algorithm::Rounds => Approximation::Gaussian(guide),
        Algorithm::Nuts => {
            target.refuse_rounding(&guide.mean)?;
            let draws =
                Nuts::default().converge(job, &target, guide, TARGET_ESS, seed, &mut report)?;
            Approximation::Draws(draws, size)
        }
        _ => {
            let particles = Smc { particles: PARTICLES }.sample(job, &target, seed)?;
            target.refuse_rounding(&particles.draws[..size])?;
            if !(particles.ess >= LEAST_ESS) {
                return Err(Error::NoEstimate(format!(
                    "the particles did not mix (effective sample size {:.0}): give a gradient, \
                     or use a narrower prior or a lower rate",
                    particles.ess
                )));
            }
            (report.ess, report.stages) = (Some(particles.ess), Some(particles.stages));
            Approximation::Draws(particles.draws, size)
        }
    };
    let approximation = match &objective.prior().space {
        Some(space) => {
            Approximation::Draws(space.constrain(&free.draws(DRAWS, seed)), space.sizes().1)
        }
        None => free,
    };
    let risk = objective.risk(job, &approximation.mean())?;
    Ok(Fit { approximation, risk, report, rounds: rounds.filter(|rounds| rounds.converged) })
}

/// A start near the middle of the prior, where no gradient overflows.
fn narrowed(prior: &Gaussian) -> Gaussian {
    Gaussian { mean: prior.mean.clone(), factor: &prior.factor * 0.03 }
}

impl Tempered<'_> {
    /// There are none for a loss without a gradient.
    pub fn rounds(&self, warm: Option<Rounds>) -> Result<Option<Rounds>> {
        if self.objective.facts().shape == Shape::GradientFree {
            return Ok(None);
        }
        let prior = &self.objective.prior().gaussian;
        let warm = warm.map(|warm| self.rounds_from(warm.gaussian, warm.rate)).transpose()?;
        if let Some(rounds) = warm.filter(|rounds| rounds.converged) {
            return Ok(Some(rounds));
        }
        let cold = self.rounds_from(prior.clone(), 0.0)?;
        // Far out in a wide prior, the gradients may overflow.
        Ok(Some(match cold.converged || self.objective.linear().is_some() {
            true => cold,
            false => self.rounds_from(narrowed(prior), 0.0)?,
        }))
    }

    /// `start` belongs to the rate `from`.
    fn rounds_from(&self, start: Gaussian, from: f64) -> Result<Rounds> {
        let mut rounds = Rounds::new(start, from);
        self.objective.approximate(self.job, &mut rounds, self.rate).map(|()| rounds)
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

    /// The engine and the reason for it. `converged` tells of the rounds, if there were any, and
    /// their `gaussian` may be corrected.
    fn route(
        &self,
        method: Method,
        converged: Option<bool>,
        gaussian: &mut Gaussian,
        report: &mut Report,
        seed: u64,
    ) -> Result<(Algorithm, String)> {
        let (linear, asked) = (self.objective.linear(), method == Method::Rounds);
        let convex = self.objective.facts().shape == Shape::Convex;
        let because = |algorithm: Algorithm, reason: &str| Ok((algorithm, reason.to_owned()));
        let way_out = |cause: &str| format!("{cause}: use method=\"auto\"");
        if converged == Some(false) {
            // A loss that is NaN is named as such.
            self.objective.totals(self.job, &self.objective.prior().gaussian.mean)?;
        }
        match (converged, method) {
            (None, Method::Rounds) => return Err(Error::invalid(way_out(NO_GRADIENT))),
            (None, _) => return because(Algorithm::Smc, "the loss has no gradient"),
            (Some(false), Method::Rounds) => return Err(Error::NoEstimate(way_out(STUCK))),
            (Some(false), _) if linear.is_some() => return because(Algorithm::Nuts, STUCK),
            (Some(false), _) => return because(Algorithm::Smc, STUCK),
            (_, Method::Sample) if convex => return because(Algorithm::Nuts, ASKED),
            (_, Method::Sample) => {
                return because(Algorithm::Smc, "the loss is not known to be convex");
            }
            (_, Method::Auto) if !convex && self.has_other_mode(gaussian, seed)? => {
                return because(Algorithm::Smc, "restarts of the rounds found another mode");
            }
            (_, Method::Rounds) if linear.is_some() => return because(Algorithm::Rounds, ASKED),
            _ if linear.is_some_and(|model| model.loss.is_quadratic()) => {
                return because(Algorithm::Rounds, "they are exact for this loss");
            }
            _ => self.refuse_rounding(&gaussian.mean)?,
        }
        let mut check = self.check(gaussian, seed)?;
        // Weights improve on a few probes, but only add noise to expectation propagation.
        if let (None, Some(corrected)) = (linear, check.correction()) {
            (check, *gaussian) = (self.check(&corrected, !seed)?, corrected);
        }
        if let Some(space) = &self.objective.prior().space {
            check.include(|points| space.constrain(points));
        }
        if let Some(model) = linear
            && gaussian.size() >= MANY_COEFFICIENTS
            && check.objection().is_some()
            && marginals_agree(gaussian, &mut stream(seed, usize::MAX - 2), |points| {
                model.problem(self.job, self.rate).log_density_slopes(points)
            })?
        {
            return because(
                Algorithm::Rounds,
                "the rounds passed their check by Hamiltonian moves",
            );
        }
        report.efficiency = Some(check.efficiency);
        match check.objection() {
            _ if asked => because(Algorithm::Rounds, ASKED),
            None => because(Algorithm::Rounds, "the rounds passed their check"),
            Some(objection) => {
                because(if convex { Algorithm::Nuts } else { Algorithm::Smc }, &objection)
            }
        }
    }

    /// Whether rounds that start from narrow Gaussians around draws of the prior end in another
    /// mode that has any weight.
    fn has_other_mode(&self, found: &Gaussian, seed: u64) -> Result<bool> {
        let (prior, rng) = (self.objective.prior(), &mut stream(seed, usize::MAX - 1));
        let log_mass = |gaussian: &Gaussian| -> Result<f64> {
            let volume: f64 = (0..prior.size()).map(|j| gaussian.factor[(j, j)].ln()).sum();
            Ok(self.log_densities(&gaussian.mean)?[0] + volume)
        };
        let (home, least_mass) = (GaussianPrior::new(found), log_mass(found)? - NEGLIGIBLE);
        for _ in 0..RESTARTS {
            let mean = prior.gaussian.sample(rng, 1);
            let rounds = self.rounds_from(Gaussian { mean, ..narrowed(&prior.gaussian) }, 0.0)?;
            let away = !(home.standardize(&rounds.gaussian.mean).norm_max() < 2.0);
            let lost = !rounds.gaussian.factor.is_all_finite();
            if away && (lost || log_mass(&rounds.gaussian)? > least_mass) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::gibbs::{Linear, Prior, Rule, choose};
    use crate::linear::loss::Piecewise;
    use crate::linear::{Data, Design};

    /// The squared loss of a mean, on 0, 1, …, 99, under the prior Normal(0, 1000).
    fn model(job: &Job) -> Linear {
        let y: Vec<f64> = (0..100).map(f64::from).collect();
        let design =
            Design::new(job, Data { x: &[], columns: 0, y: &y, ..Data::default() }, true).unwrap();
        let prior = Prior::new(Gaussian::independent(vec![0.0], &[1e3]));
        Linear::new(job, design, Arc::new(Piecewise::squared()), Some(prior), false).unwrap()
    }

    #[test]
    fn the_rounds_and_the_chains_find_the_conjugate_posterior() {
        let (job, precision) = (&Job::default(), 1.0 + 1e-6);
        for (method, engine, error) in
            [(Method::Auto, Algorithm::Rounds, 1e-6), (Method::Sample, Algorithm::Nuts, 0.1)]
        {
            let Fit { approximation, report, .. } =
                fit(job, &model(job), 0.005, method, None, 0).unwrap();
            assert_eq!(report.algorithm, engine);
            assert!((approximation.mean()[0] - 49.5 / precision).abs() < error);
            assert!((approximation.sds()[0] - precision.powf(-0.5)).abs() < error);
        }
    }

    #[test]
    fn the_information_rate_of_a_mean_is_half_the_precision_of_a_row() {
        let job = &Job::default();
        let choice = choose(job, &model(job), Rule::Information, 0).unwrap();
        assert!(choice.met && (choice.rate * 2.0 * 833.25 - 1.0).abs() < 0.02);
    }
}
