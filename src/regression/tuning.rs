//! What a generalised linear model learns before its coefficients: any dispersion, a Poisson's row
//! weight, and the scales of the default prior. Each is updated in turn at the posterior's mode.

use super::dispersion::{Dispersion, Evidence};
use super::response::{Dispersed, Noise, Response};
use super::scales::{LAST_STEP, MOST_STEPS, damping};
use super::{Estimate, Likelihood, Residuals};
use crate::inference::rounds::GaussianPrior;
use crate::inference::sampling::Gaussian;
use crate::runtime::{Result, Status};

/// The relative step at which a search for the mode ends. It leaves an error of about its square.
pub const MODE_STEP: f64 = 0.01;

/// How rows vary around their means, beyond what the response itself says.
#[derive(Clone, Debug)]
pub struct Variation {
    pub dispersion: Dispersion,
    pub row_weight: f64,
}

impl Variation {
    /// The response under which the coefficients' posterior is found, if there is a variation. The
    /// mean dispersion gives that posterior the right variance.
    pub fn apply(own: Option<&Self>, response: &dyn Response) -> Option<Box<dyn Response>> {
        let Self { dispersion, row_weight } = own?;
        let noise = Noise { dispersion: dispersion.mean(), row_weight: *row_weight };
        Some(response.facts().dispersed?.given(noise))
    }

    /// The plain model with these coefficients, for the targets of a posterior with the mean
    /// `centre`.
    pub fn estimate(
        own: Option<&Self>,
        future: Likelihood,
        centre: &[f64],
        coefficients: Vec<f64>,
    ) -> Estimate {
        let rows = (future.design, future.targets);
        let dispersion = match (own, future.response.facts().always_dispersed()) {
            (Some(own), Some(response)) => {
                own.dispersion.closest(response, rows, centre, &coefficients)
            }
            _ => f64::NAN,
        };
        Estimate { coefficients, dispersion }
    }
}

/// The search for a response's noise.
pub struct Search<'a> {
    response: &'a dyn Dispersed,
    pub noise: Noise,
    /// Whether the rows are known to have a dispersion.
    pub is_dispersed: bool,
}

impl<'a> Search<'a> {
    pub fn new(response: &'a dyn Dispersed) -> Self {
        Self { response, noise: Noise::START, is_dispersed: !response.is_optional() }
    }

    /// What the rows tell of their dispersion, unless they may have none and it does not gain them
    /// enough, which is at least `least_gain` nats.
    pub fn evidence<'b>(
        &self,
        rows: &'b Residuals,
        least_gain: f64,
    ) -> Result<Option<Evidence<'b>>> {
        if !self.is_dispersed && rows.are_plainly_poisson() {
            return Ok(None);
        }
        let evidence = Evidence::new(self.response, rows, self.noise.dispersion)?;
        Ok((self.is_dispersed || evidence.refutes_poisson(rows, least_gain)).then_some(evidence))
    }

    /// Goes this `share` of the way to the noise that the rows show. Returns the length of the move
    /// in the logarithm of what the likelihood depends on.
    pub fn advance(&mut self, rows: &Residuals, evidence: &Evidence, share: f64) -> f64 {
        let (value, target) = if self.response.is_optional() {
            self.noise.dispersion = evidence.mode();
            (&mut self.noise.row_weight, rows.row_weight())
        } else {
            (&mut self.noise.dispersion, evidence.mode())
        };
        let step = share * (target / *value).ln();
        *value *= step.exp();
        step.abs()
    }

    pub fn finish(&self, evidence: &Evidence) -> Result<Variation> {
        Ok(Variation { dispersion: evidence.posterior()?, row_weight: self.noise.row_weight })
    }
}

/// What the search takes the prior for.
pub trait Adjustable {
    fn prior(&self) -> GaussianPrior;

    /// Goes this `share` of the way to the scales that suit `mode`, which is Laplace's
    /// approximation under `prior`. Returns the longest move in a log precision.
    fn adjust(&mut self, likelihood: Likelihood, mode: &Gaussian, share: f64) -> Result<f64>;

    /// Whether the scales are wanted for themselves, and not only to judge the residuals.
    fn is_wanted(&self) -> bool {
        false
    }
}

impl Adjustable for GaussianPrior {
    fn prior(&self) -> GaussianPrior {
        self.clone()
    }

    fn adjust(&mut self, _: Likelihood, _: &Gaussian, _: f64) -> Result<f64> {
        Ok(0.0)
    }
}

/// Starts from Laplace's approximation `mode`. Returns the rows' variation and the last mode, if
/// they have any variation.
pub fn tune(
    likelihood: Likelihood,
    exposures: &[f64],
    prior: &mut dyn Adjustable,
    mode: &Gaussian,
) -> Result<Option<(Variation, Vec<f64>)>> {
    let (mut search, mut mode) =
        (likelihood.response.facts().dispersed.map(Search::new), mode.clone());
    for step in 0..MOST_STEPS {
        let given = search.as_ref().map(|search| search.response.given(search.noise));
        let response = given.as_deref().unwrap_or(likelihood.response);
        let likelihood = Likelihood { response, ..likelihood };
        if step > 0 {
            mode = likelihood.laplace(&prior.prior(), &mode.mean, MODE_STEP)?;
        }
        mode = likelihood.with_information(&prior.prior(), mode)?;
        let rows = search.as_ref().map(|_| Residuals::new(likelihood, exposures, &mode));
        let rows = rows.transpose()?.unwrap_or_default();
        let evidence = search.as_ref().map_or(Ok(None), |search| search.evidence(&rows, 0.0))?;
        let Some((search, evidence)) = search.as_mut().zip(evidence) else {
            if prior.is_wanted() && prior.adjust(likelihood, &mode, damping(step))? >= LAST_STEP {
                continue;
            }
            return Ok(None);
        };
        let moved = prior.adjust(likelihood, &mode, damping(step))?;
        // A prior that is too narrow leaves residuals too, so a Poisson is judged near its best
        // one.
        search.is_dispersed |= moved < 10.0 * LAST_STEP;
        if search.is_dispersed
            && search.advance(&rows, &evidence, damping(step)).max(moved) < LAST_STEP
        {
            return Ok(Some((search.finish(&evidence)?, mode.mean)));
        }
    }
    Err(Status::NoConvergence.into())
}
