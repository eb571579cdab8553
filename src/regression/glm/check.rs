//! Whether a Gaussian will do for the posterior, and draws where it will not.

use super::density::LogPosterior;
use crate::inference::rounds::Check;
use crate::inference::sampling::{
    Algorithm, Approximation, CHAINS, Gaussian, Nuts, Report, resample,
};
use crate::linear::Sites;
use crate::regression::Settings;
use crate::runtime::{Error, Result, Status, stream};

/// The logistic and Poisson losses have a third derivative below their second, so where a
/// predictor's sd is below this, its row cannot skew the posterior much.
const NARROW: f64 = 0.75;
/// Predictors with this sd see a row's likelihood as a step, which no Gaussian follows.
const WIDE: f64 = 3.0;
/// What a checked Gaussian may still lose, in nats for each coefficient over the number of rows.
const GAUSSIAN_REGRET: f64 = 0.0015;
/// The most draws that any `tol` gets.
const MAX_DRAWS: f64 = 100_000.0;

/// How wide the rows' predictors are under a Gaussian, which tells how far it can be trusted.
#[derive(Clone, Copy)]
pub struct Widths {
    /// A bound on the skewness that the rows with wide predictors can cause.
    skew: f64,
    /// The mean sd, by leverage, and the largest.
    usual: f64,
    pub widest: f64,
    /// Whether the Gaussian is known to be far off.
    pub refuted: bool,
}

impl Widths {
    pub const UNKNOWN: Self =
        Self { skew: f64::INFINITY, usual: f64::INFINITY, widest: f64::INFINITY, refuted: false };

    pub fn new(sites: &[Sites]) -> Self {
        let (mut skew, mut leverage, mut sum, mut widest) = (0.0, 0.0, 0.0, 0.0);
        for (&sd, curvature) in sites.iter().flat_map(|all| all.sd.iter().zip(&all.curvature)) {
            let own = curvature * sd * sd;
            skew += if sd > NARROW { own * sd } else { 0.0 };
            (leverage, sum, widest) = (leverage + own, sum + own * sd, sd.max(widest));
        }
        Self { skew, usual: sum / leverage, widest, refuted: false }
    }
}

impl LogPosterior<'_> {
    /// The Gaussian if it is good enough for the tolerance, and otherwise draws. `load` is the
    /// number of coefficients over that of rows.
    pub fn finish(
        &self,
        gaussian: Gaussian,
        widths: Widths,
        load: f64,
        &Settings { tol: asked, seed, .. }: &Settings,
    ) -> Result<(Approximation, Report)> {
        let (job, size, mut report) = (self.likelihood.job, gaussian.size(), Report::default());
        let (mut guide, mut best) = (gaussian.clone(), gaussian);
        if let Some((_, transport)) = &self.learned {
            let (mut mean, mut sd) = (vec![0.0; size + 1], vec![1.0; size + 1]);
            (mean[size], sd[size]) = (transport.centre, transport.width);
            (guide, best) =
                (Gaussian::independent(mean, &sd), transport.averaged().unwrap_or(best));
        }
        let rng = || stream(seed, usize::MAX);
        let log_densities = |states: &[f64]| self.log_densities(states);
        let as_draws = |states: Vec<f64>| Approximation::Draws(self.points(&states).0, size);
        // A proposal whose loss overflows has no weight, and some proposal must have one.
        let weighable = |states: &[f64]| {
            let mut logs = log_densities(states)?;
            logs.iter_mut().filter(|log| !log.is_finite()).for_each(|log| *log = f64::NEG_INFINITY);
            let has_weight = logs.iter().any(|log| log.is_finite());
            Ok(has_weight.then_some(logs).ok_or(Status::NoConvergence)?)
        };
        let weighted = |worth: usize| -> Result<_> {
            Ok(resample(job, guide.clone(), worth, &mut rng(), weighable)?.map(as_draws))
        };
        let tol = asked.unwrap_or(f64::MAX);
        if asked.is_none_or(f64::is_infinite) {
            if !widths.refuted && (tol.is_infinite() || self.is_nearly_gaussian(widths, load)) {
                return Ok((Approximation::Gaussian(best), report));
            }
            // Under so wide a posterior, a small share of the draws sets the mean of a rare event.
            if let Some(draws) = weighted(if widths.usual > WIDE { 1000 } else { 300 })? {
                return Ok((draws, report));
            }
        }
        report.reason = if widths.refuted || asked.is_none() {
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
            return Ok((Approximation::Gaussian(best), report));
        } else {
            let check = Check::new(&guide, &mut rng(), log_densities)?;
            report.efficiency = Some(check.efficiency);
            let Some(objection) = check.objection() else {
                report.reason = "the rounds passed their check".into();
                // Laplace's approximation lies at the mode, and not yet at the mean.
                let at_mode = self.likelihood.response.facts().loss.is_none();
                if let Some(corrected) = check.corrected.filter(|_| at_mode) {
                    let (from, to) = (self.points(&guide.mean).0, self.points(&corrected.mean).0);
                    (0..size).for_each(|j| best.mean[j] += to[j] - from[j]);
                }
                return Ok((Approximation::Gaussian(best), report));
            };
            objection
        };
        // Draws that are worth N independent ones lose load/(2N) nats on average. The chains are
        // run again unless they are worth 15% of their length.
        let draws = (load / tol).clamp(2000.0, MAX_DRAWS);
        let nuts = Nuts { draws: draws as usize / CHAINS, ..Nuts::default() };
        let chains = nuts.converge(job, self, guide.clone(), 0.15 * draws, seed, &mut report);
        let drawn = match chains {
            // Zeros or a far row can make a wall at which chains diverge, and that weights ignore.
            Err(stuck @ Error::NoEstimate(_)) => {
                (report.algorithm, report.reason) =
                    (Algorithm::Importance, "the chains did not mix".into());
                weighted((0.5 * draws) as usize)?.ok_or(stuck)?
            }
            states => as_draws(states?),
        };
        Ok((drawn, report))
    }

    /// Whether the Gaussian loses under about 2% of what estimating the coefficients costs anyway.
    /// The limits are from a comparison with NUTS, on simulated groups of 5 to 80 rows.
    fn is_nearly_gaussian(&self, widths: Widths, load: f64) -> bool {
        match (self.likelihood.response.facts().log_link, &self.learned) {
            // A mean count comes from the upper tail, and held-out rows are wider than these.
            (true, _) => widths.widest.powi(2) < NARROW * NARROW * (1.0 - load),
            // The scale's posterior takes the likelihood itself for a Gaussian.
            (false, Some(_)) => widths.usual < 1.3,
            (false, None) => widths.usual < WIDE,
        }
    }
}
