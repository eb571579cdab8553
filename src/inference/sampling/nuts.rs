//! The No-U-Turn sampler (Hoffman and Gelman, 2014) of nuts-rs, in
//! coordinates that a Gaussian approximation makes round.

use std::cell::Cell;
use std::collections::HashMap;

use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, Settings,
};
use rand::Rng;
use rand_distr::StandardNormal;

use super::{Algorithm, Gaussian, Report, Run, convergence, sample_until};
use crate::runtime::{Error, Job, Result, Stream, fill, stream};

/// Fixed, so that the draws do not depend on the number of threads.
pub const CHAINS: usize = 4;
/// Below this effective sample size, a mean is more than 0.1 sd off by chance.
pub const LEAST_ESS: f64 = 100.0;

/// A log density on all of space, up to a constant.
pub trait Density: Sync {
    fn size(&self) -> usize;

    /// Overwrites `gradient`. A value that is not finite marks a point to stay away from, while
    /// an error ends the sampling.
    fn log_density(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64>;
}

/// The length of each chain, and the share of steps that tuning aims to accept.
#[derive(Clone, Copy, Debug)]
pub struct Nuts {
    pub warmup: usize,
    pub draws: usize,
    pub acceptance: f64,
}

impl Default for Nuts {
    fn default() -> Self {
        Self { warmup: 200, draws: 1000, acceptance: 0.8 }
    }
}

impl Nuts {
    /// Runs [`CHAINS`] chains, which start from draws of `guide`.
    pub fn sample(
        self,
        job: &Job,
        density: &dyn Density,
        guide: &Gaussian,
        seed: u64,
    ) -> Result<Run> {
        let plan = Self { draws: self.draws.max(8).next_multiple_of(2), ..self };
        let chains =
            job.map(0..CHAINS, |chain| plan.run(job, density, guide, &mut stream(seed, chain)))?;
        let (draws, divergences): (Vec<_>, Vec<_>) = chains.into_iter().unzip();
        let draws = draws.concat();
        let (ess, r_hat) = convergence::worst(job, &draws, density.size(), CHAINS)?;
        Ok(Run { draws, weights: None, ess, r_hat, divergences: divergences.iter().sum() })
    }

    /// Draws of chains that agree and are worth `ess` independent draws. Each new attempt is twice
    /// as long and takes shorter steps. The last may fall short, as far as its means are still
    /// usable.
    pub fn converge(
        self,
        job: &Job,
        density: &dyn Density,
        mut guide: Gaussian,
        ess: f64,
        seed: u64,
        report: &mut Report,
    ) -> Result<Vec<f64>> {
        let meets = |run: &Run, ess: f64, r_hat: f64, divergent_share: f64| {
            let count = (run.draws.len() / density.size()) as f64;
            run.ess >= ess
                && run.r_hat < r_hat
                && (run.divergences as f64) < divergent_share * count
        };
        let plans = [(1, self.acceptance), (2, 0.85), (4, 0.95)].map(|(k, acceptance)| Self {
            warmup: k * self.warmup,
            draws: k * self.draws,
            acceptance,
        });
        let draw = |guide: &Gaussian, plan: &Self| plan.sample(job, density, guide, seed);
        let chains =
            sample_until(job, &mut guide, &plans, draw, |run| meets(run, ess, 1.02, 0.005))?;
        if meets(&chains, ess.min(LEAST_ESS), 1.05, 0.05) {
            (report.algorithm, report.divergences) = (Algorithm::Nuts, Some(chains.divergences));
            (report.ess, report.r_hat) = (Some(chains.ess), Some(chains.r_hat));
            return Ok(chains.draws);
        }
        Err(Error::NoEstimate(format!(
            "the chains did not mix (effective sample size {:.0}, R-hat {:.2}, {} divergences): \
             the posterior is not proper or has several modes, or the prior is far too wide",
            chains.ess, chains.r_hat, chains.divergences
        )))
    }

    fn run(
        self,
        job: &Job,
        density: &dyn Density,
        guide: &Gaussian,
        rng: &mut Stream,
    ) -> Result<(Vec<f64>, usize)> {
        let (size, failure) = (density.size(), Cell::new(None));
        let (point, gradient) = (vec![0.0; size], vec![0.0; size]);
        let mut whitened = Whitened { job, density, guide, point, gradient, failure: &failure };
        let stopped = |cause: &dyn std::fmt::Display| {
            failure.take().unwrap_or_else(|| Error::NoEstimate(format!("sampling failed: {cause}")))
        };
        let start = whitened
            .find_start(rng)
            .ok_or_else(|| stopped(&"the density is not finite near its centre"))?;
        let mut settings = DiagNutsSettings { num_tune: self.warmup as u64, ..Default::default() };
        settings.adapt_options.step_size_settings.target_accept = self.acceptance;
        let mut chain =
            settings.new_chain(0, CpuMath::new(whitened), rng).map_err(|e| stopped(&e))?;
        chain.set_position(&start).map_err(|e| stopped(&e))?;
        let (mut standard, mut divergences) = (Vec::with_capacity(self.draws * size), 0);
        for step in 0..self.warmup + self.draws {
            let (position, progress) = chain.draw().map_err(|e| stopped(&e))?;
            if step >= self.warmup {
                standard.extend_from_slice(&position);
                divergences += usize::from(progress.diverging);
            }
        }
        Ok((guide.placed(&standard), divergences))
    }
}

struct Whitened<'a> {
    job: &'a Job<'a>,
    density: &'a dyn Density,
    guide: &'a Gaussian,
    point: Vec<f64>,
    gradient: Vec<f64>,
    /// The library would wrap an error in its own, so the error waits here.
    failure: &'a Cell<Option<Error>>,
}

impl Whitened<'_> {
    /// A draw of the guide, moved towards its mean until the density is finite.
    fn find_start(&mut self, rng: &mut Stream) -> Option<Vec<f64>> {
        let (mut start, mut gradient) = (self.point.clone(), self.point.clone());
        for attempt in 0..60 {
            fill(rng, StandardNormal, &mut start);
            start.iter_mut().for_each(|z| *z *= 0.8f64.powi(attempt));
            match self.logp(&start, &mut gradient) {
                Ok(_) => return Some(start),
                Err(Halt::NotFinite) => {}
                Err(Halt::Failed) => break,
            }
        }
        None
    }
}

#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error("the density is not finite")]
    NotFinite,
    #[error("the density failed")]
    Failed,
}

impl LogpError for Halt {
    fn is_recoverable(&self) -> bool {
        matches!(self, Self::NotFinite)
    }
}

impl HasDims for Whitened<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".into(), self.dim() as u64)])
    }
}

impl CpuLogpFunc for Whitened<'_> {
    type LogpError = Halt;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.point.len()
    }

    fn logp(&mut self, standard: &[f64], gradient: &mut [f64]) -> Result<f64, Halt> {
        self.guide.place(standard, &mut self.point);
        let value = (self.job.check(0.0))
            .and_then(|()| self.density.log_density(&self.point, &mut self.gradient))
            .map_err(|error| {
                self.failure.set(Some(error));
                Halt::Failed
            })?;
        self.guide.pull_back(&self.gradient, gradient);
        let finite = value.is_finite() && gradient.iter().all(|slope| slope.is_finite());
        if finite { Ok(value) } else { Err(Halt::NotFinite) }
    }

    fn expand_vector<R: Rng + ?Sized>(
        &mut self,
        _: &mut R,
        standard: &[f64],
    ) -> Result<Vec<f64>, CpuMathError> {
        Ok(standard.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The logarithms of two independent Gamma(3, 1) variables, the second in other units.
    struct LogGammas(Option<f64>);

    impl Density for LogGammas {
        fn size(&self) -> usize {
            2
        }

        fn log_density(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
            let (a, b) = (point[0], point[1] / 1e3);
            if self.0.is_some_and(|limit| a > limit) {
                return Err(Error::invalid("too far"));
            }
            gradient.copy_from_slice(&[3.0 - a.exp(), (3.0 - b.exp()) / 1e3]);
            Ok(3.0 * (a + b) - a.exp() - b.exp())
        }
    }

    fn sample(threads: usize, limit: Option<f64>) -> Result<Run> {
        let guide = Gaussian::independent(vec![1.0, 1e3], &[0.5, 500.0]);
        Nuts::default().sample(&Job::new(threads, &|_| true), &LogGammas(limit), &guide, 1)
    }

    #[test]
    fn matches_known_moments_at_any_thread_count() {
        let chains = sample(1, None).unwrap();
        assert_eq!(chains.draws, sample(3, None).unwrap().draws);
        assert!(chains.ess > 1500.0 && chains.r_hat < 1.01 && chains.divergences == 0);
        let found = Gaussian::from_rows(&chains.draws, &[0.00025; 4000]).unwrap();
        // ψ(3) and the root of ψ′(3).
        let (mean, sd) = (0.922_784, 0.628_438);
        assert!((found.mean[0] - mean).abs() < 4.0 * sd / chains.ess.sqrt());
        assert!((found.sd()[1] / 1e3 / sd - 1.0).abs() < 0.08);
    }

    #[test]
    fn an_error_of_the_density_comes_back_as_it_is() {
        assert!(matches!(sample(2, Some(1.5)), Err(Error::Invalid(text)) if text == "too far"));
    }
}
