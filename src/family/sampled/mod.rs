//! Families whose posterior is sampled, with as many draws as the tolerance asks for.

mod blend;
mod foreign;

pub use blend::blend;
pub use foreign::Foreign;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::{Block, Family, Layout, Learning, Method, Status, Summarizer};
use crate::distribution::Distribution;
use crate::inference::sampling::{Density, Gaussian};
use crate::inference::{BATCHES, Draws, Posterior};
use crate::numeric::newton::maximize;
use crate::project::{HEAVY_TAIL, NaturalForm, Trust};
use crate::runtime::{Error, Job, Reservation, Result, reserve, settle};

/// What follows each estimate in its row.
pub const NOTES: &[&str] = &["draws", "error", "tail", "ess", "r_hat", "divergences"];
/// The most numbers that one group's draws may hold.
const MAX_VALUES: usize = 1 << 25;
/// Draws are made, gathered, projected and split into batches.
const WORKING_COPIES: usize = 4;
/// The posterior and the predictive that users see have batches of this length.
const SHOWN_LENGTH: usize = 512;
/// So many groups' draws are kept between questions, if they hold at most `MAX_VALUES` in all.
const KEPT: usize = 32;

/// Gives draws of the parameters in batches of some length, and the number of divergences.
pub type Source<'a> = dyn Fn(usize) -> Result<(Draws, usize)> + 'a;

pub trait Sampler: Summarizer {
    /// The length of the batches of the first try.
    const FIRST_LENGTH: usize = 128;
    /// The longest batches, which take some seconds.
    const MOST_LENGTH: usize = 1 << 15;

    /// Whether the estimate is known to exist, so that a tail which looks heavy is only slow.
    fn settles(&self, _summary: &[f64]) -> bool {
        false
    }

    /// Lends `work` a source of draws from one group's posterior.
    fn with_source<T>(
        &self,
        job: &Job,
        summary: &[f64],
        seed: u64,
        work: impl FnOnce(&Source) -> Result<T>,
    ) -> Result<T>;

    /// Writes the member that is closest to the draws' predictive.
    fn project(&self, job: &Job, draws: &Draws, seed: u64, params: &mut [f64]) -> Result<Trust>;

    /// Writes the MLE or the MAP estimate.
    fn peak(
        &self,
        job: &Job,
        summary: &[f64],
        method: Method,
        seed: u64,
        params: &mut [f64],
    ) -> Result<()>;

    fn member(&self, params: &[f64]) -> Option<Box<dyn Distribution>>;

    fn mixture(&self, draws: &Draws) -> Option<Box<dyn Distribution>> {
        blend(draws, self.layout().components, |params| self.member(params))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        None
    }

    fn learning(&self) -> Option<Learning<'_>> {
        None
    }
}

/// The peak of a smooth posterior, and the normal that osculates it there. `curvature` writes
/// minus the Hessian, or something close to it.
pub fn find_guide(
    density: &dyn Density,
    curvature: impl Fn(&[f64], &mut [f64]),
    mut point: Vec<f64>,
    tolerance: f64,
) -> Result<Gaussian> {
    let size = point.len();
    let objective = |point: &[f64], gradient: &mut [f64], bend: &mut [f64]| {
        let value = density.log_density(point, gradient).unwrap_or(f64::NAN);
        if value.is_finite() {
            curvature(point, bend);
        }
        value
    };
    maximize(objective, &mut point, tolerance).map_err(|_| Status::Diverges)?;
    let mut bend = vec![0.0; size * size];
    curvature(&point, &mut bend);
    Ok(Gaussian::from_precision(point, crate::numeric::matrix::view(&bend, size))
        .ok_or(Status::NoConvergence)?)
}

/// Every group uses the same seed, so that its result does not depend on the others.
pub struct Sampled<S> {
    sampler: S,
    tolerance: f64,
    seed: u64,
    /// Only ever tried, never waited for, as a fork may copy it locked.
    recent: Mutex<VecDeque<(Vec<f64>, Arc<Draws>)>>,
}

impl<S: Sampler> Sampled<S> {
    pub fn new(sampler: S, tolerance: f64, seed: u64) -> Self {
        Self { sampler, tolerance, seed, recent: Mutex::default() }
    }

    /// The longest batches that the limit on the draws allows.
    fn most_length(&self) -> Result<usize> {
        let params = self.sampler.layout().params;
        match MAX_VALUES / (2 * BATCHES * params) * 2 {
            most if most >= S::FIRST_LENGTH => Ok(most.min(S::MOST_LENGTH)),
            _ => Err(Error::invalid(format!(
                "under this prior the posterior is sampled, which can be done for up to {} \
                 parameters, and there are {params}: use the default or the conjugate prior",
                MAX_VALUES / (BATCHES * S::FIRST_LENGTH)
            ))),
        }
    }

    /// The memory for work on batches of this length.
    fn reserve(&self, length: usize) -> Result<Reservation> {
        let values = BATCHES * length * (self.sampler.layout().params + 1);
        reserve(WORKING_COPIES * values * size_of::<f64>())
    }

    /// Each try tells how many draws the next needs. Its own are dropped, since keeping those that
    /// happened to agree would flatter the error.
    fn estimate(
        &self,
        job: &Job,
        source: &Source,
        settles: bool,
        params: &mut [f64],
        notes: &mut [f64],
    ) -> Result<()> {
        let (mut length, most) = (S::FIRST_LENGTH, self.most_length()?);
        loop {
            let _room = self.reserve(length)?;
            let (draws, divergences) = source(length)?;
            let Trust { error, tail } = self.sampler.project(job, &draws, self.seed, params)?;
            let (ess, r_hat) = draws.mixing();
            notes.copy_from_slice(&[
                draws.weights.len() as f64,
                error,
                tail,
                ess,
                r_hat,
                divergences as f64,
            ]);
            let tail = if settles && tail.is_finite() { tail.min(HEAVY_TAIL) } else { tail };
            // A short run's tail is only a hint.
            if tail > HEAVY_TAIL && (length >= SHOWN_LENGTH || tail == f64::INFINITY) {
                return Err(Status::Diverges.into());
            } else if error <= self.tolerance && tail <= HEAVY_TAIL && r_hat < 1.05 {
                return Ok(());
            }
            let growth =
                if tail > HEAVY_TAIL { 8.0 } else { (1.5 * error / self.tolerance).max(2.0) };
            if length >= most || (length as f64 * growth > 6.0 * most as f64) {
                return Err(Status::Imprecise.into());
            }
            length = ((length as f64 * growth.min(32.0)) as usize).min(most).next_multiple_of(2);
        }
    }

    fn shown_draws(&self, job: &Job, summary: &[f64]) -> Result<Option<Arc<Draws>>> {
        let kept = |recent: &VecDeque<(Vec<f64>, Arc<Draws>)>| {
            recent.iter().find(|(key, _)| key == summary).map(|(_, draws)| draws.clone())
        };
        if let Some(draws) = self.recent.try_lock().ok().and_then(|recent| kept(&recent)) {
            return Ok(Some(draws));
        }
        let length = SHOWN_LENGTH.clamp(S::FIRST_LENGTH, self.most_length()?);
        let _room = self.reserve(length)?;
        let drawn = self.sampler.with_source(job, summary, self.seed, |source| source(length));
        let Ok(draws) = settle(drawn)?.map(|(draws, _)| Arc::new(draws)) else { return Ok(None) };
        if let Ok(mut recent) = self.recent.try_lock() {
            recent.truncate(KEPT.min(MAX_VALUES / (draws.values.len() + summary.len())).max(1) - 1);
            recent.push_front((summary.to_vec(), draws.clone()));
        }
        Ok(Some(draws))
    }
}

impl<S: Sampler> Summarizer for Sampled<S> {
    fn layout(&self) -> Layout {
        Layout { notes: NOTES.len(), group_cost: 1 << 20, ..self.sampler.layout() }
    }

    fn screen(&self, x: &[f64]) -> Option<Vec<bool>> {
        self.sampler.screen(x)
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        self.sampler.summarize(block, summaries);
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        self.sampler.reweigh(summary, factor);
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        self.sampler.merge(summary, other);
    }

    fn raised(&self) -> Result<()> {
        self.sampler.raised()
    }
}

impl<S: Sampler> Family for Sampled<S> {
    fn estimate_all(
        &self,
        job: &Job,
        summaries: &[f64],
        method: Method,
        rows: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()> {
        let layout = self.layout();
        if method == Method::Mpd {
            self.most_length()?;
        }
        for ((summary, row), status) in
            layout.records(summaries).zip(rows.chunks_mut(layout.row())).zip(statuses)
        {
            let (params, notes) = row.split_at_mut(layout.params);
            notes.fill(f64::NAN);
            let outcome = match method {
                Method::Mpd => self.sampler.with_source(job, summary, self.seed, |source| {
                    self.estimate(job, source, self.sampler.settles(summary), params, notes)
                }),
                _ => self.sampler.peak(job, summary, method, self.seed, params),
            };
            *status = settle(outcome)?.err().unwrap_or_default().unless_infinite(params);
        }
        Ok(())
    }

    fn distribution(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        self.sampler.member(params)
    }

    fn mixture(&self, draws: &Draws, _size: f64) -> Option<Box<dyn Distribution>> {
        self.sampler.mixture(draws)
    }

    fn posterior(&self, job: &Job, summary: &[f64]) -> Result<Option<Box<dyn Posterior>>> {
        Ok(self.shown_draws(job, summary)?.map(|draws| Box::new(Draws::clone(&draws)) as _))
    }

    fn predictive(
        &self,
        job: &Job,
        summary: &[f64],
        _size: f64,
    ) -> Result<Option<Box<dyn Distribution>>> {
        Ok(self.shown_draws(job, summary)?.and_then(|draws| self.sampler.mixture(&draws)))
    }

    fn discrepancy(&self, job: &Job, summary: &[f64], params: &[f64]) -> Result<Option<f64>> {
        Ok(self
            .shown_draws(job, summary)?
            .and_then(|draws| blend::discrepancy(self, &draws, params)))
    }

    fn project(&self, job: &Job, draws: &Draws, params: &mut [f64]) -> Result<Status> {
        let trust = settle(self.sampler.project(job, draws, self.seed, params))?;
        Ok(trust.map_or_else(
            |status| status,
            |trust| Status::Ok.unless(trust.tail > HEAVY_TAIL, Status::Diverges),
        ))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        self.sampler.natural_form()
    }

    fn learning(&self) -> Option<Learning<'_>> {
        self.sampler.learning()
    }
}
