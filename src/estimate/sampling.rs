//! The engine that samples the posterior, with as many draws as the tolerance asks for.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::{Answer, Batch, Engine};
use crate::distribution::{Distribution, Moments, Query, no_moments};
use crate::family::{Family, Group, Layout, Method, Sampler, Source};
use crate::inference::{BATCHES, Draws, Posterior};
use crate::numeric::elementary::exp_gap;
use crate::numeric::special::normal_tails;
use crate::project::{HEAVY_TAIL, SamplingError, divergence};
use crate::runtime::{Error, Job, Reservation, Result, Status, reserve, settle, stream};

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
/// A group takes longer than any task should, so each is a task of its own.
const GROUP_COST: usize = 1 << 20;
/// Without a formula or an integral, the discrepancy is a mean over so many rows, under a mixture
/// of so many members, or eight times as many if they are of one number.
const DISCREPANCY_ROWS: usize = 4000;
const DISCREPANCY_MEMBERS: usize = 2000;

/// Every group uses the same seed, so that its result does not depend on the others.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// The nats that an estimate may lose against infinitely many draws.
    pub tolerance: f64,
    pub seed: u64,
}

pub struct Sampled {
    sampler: Box<dyn Sampler>,
    sampling: Sampling,
    /// Only ever tried, never waited for, as a fork may copy it locked.
    recent: Mutex<VecDeque<(Vec<f64>, Arc<Draws>)>>,
}

impl Sampled {
    pub fn new(sampler: Box<dyn Sampler>, sampling: Sampling) -> Self {
        Self { sampler, sampling, recent: Mutex::default() }
    }

    /// The first and the longest batches that the limit on the draws allows.
    fn lengths(&self) -> Result<(usize, usize)> {
        let (params, (first, longest)) = (self.layout().params, self.sampler.lengths());
        match MAX_VALUES / (2 * BATCHES * params) * 2 {
            most if most >= first => Ok((first, most.min(longest))),
            _ => Err(Error::invalid(format!(
                "under this prior the posterior is sampled, which can be done for up to {} \
                 parameters, and there are {params}: use the default or the conjugate prior",
                MAX_VALUES / (BATCHES * first)
            ))),
        }
    }

    /// The memory for work on batches of this length.
    fn reserve(&self, length: usize) -> Result<Reservation> {
        let values = BATCHES * length * (self.layout().params + 1);
        reserve(WORKING_COPIES * values * size_of::<f64>())
    }

    /// Each try tells how many draws the next needs. Its own are dropped, since keeping those that
    /// happened to agree would flatter the error.
    fn estimate(&self, job: &Job, source: &Source, settles: bool, row: &mut [f64]) -> Result<()> {
        let ((mut length, most), tolerance) = (self.lengths()?, self.sampling.tolerance);
        let (params, notes) = row.split_at_mut(self.layout().params);
        loop {
            let _room = self.reserve(length)?;
            let (draws, divergences) = source(length)?;
            let SamplingError { error, tail } = self.family().project(job, &draws, params)?;
            let ((ess, r_hat), count) = (draws.mixing(), draws.weights.len() as f64);
            notes.copy_from_slice(&[count, error, tail, ess, r_hat, divergences as f64]);
            let tail = if settles && tail.is_finite() { tail.min(HEAVY_TAIL) } else { tail };
            // A short run's tail is only a hint.
            if tail > HEAVY_TAIL && (length >= SHOWN_LENGTH || tail == f64::INFINITY) {
                return Err(Status::Diverges.into());
            } else if error <= tolerance && tail <= HEAVY_TAIL && r_hat < 1.05 {
                return Ok(());
            }
            let growth = if tail > HEAVY_TAIL { 8.0 } else { (1.5 * error / tolerance).max(2.0) };
            if length >= most || (length as f64 * growth > 6.0 * most as f64) {
                return Err(Status::Imprecise.into());
            }
            length = ((length as f64 * growth.min(32.0)) as usize).min(most).next_multiple_of(2);
        }
    }

    fn shown_draws(&self, job: &Job, group: Group) -> Answer<Arc<Draws>> {
        let key = group.summary.to_vec();
        let kept = |recent: &VecDeque<(Vec<f64>, Arc<Draws>)>| {
            recent.iter().find(|(other, _)| *other == key).map(|(_, draws)| draws.clone())
        };
        if let Some(draws) = self.recent.try_lock().ok().and_then(|recent| kept(&recent)) {
            return Ok(Some(draws));
        }
        let ((first, most), mut shown) = (self.lengths()?, None);
        let length = SHOWN_LENGTH.clamp(first, most);
        let _room = self.reserve(length)?;
        let mut draw = |source: &Source| source(length).map(|own| shown = Some(Arc::new(own.0)));
        settle(self.sampler.with_source(job, group, self.sampling.seed, &mut draw))?.ok();
        if let (Some(draws), Ok(mut recent)) = (&shown, self.recent.try_lock()) {
            recent.truncate(KEPT.min(MAX_VALUES / (draws.values.len() + key.len())).max(1) - 1);
            recent.push_front((key, draws.clone()));
        }
        Ok(shown)
    }
}

impl Engine for Sampled {
    fn family(&self) -> &dyn Family {
        self.sampler.family()
    }

    fn layout(&self) -> Layout {
        Layout { notes: NOTES.len(), group_cost: GROUP_COST, ..self.family().summarizer().layout() }
    }

    fn estimate_all(
        &self,
        job: &Job,
        batch: Batch,
        method: Method,
        rows: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()> {
        let (layout, seed) = (self.layout(), self.sampling.seed);
        if method == Method::Mpd {
            self.lengths()?;
        }
        batch.estimate_each(layout, rows, statuses, |group, row| {
            row.fill(f64::NAN);
            let outcome = match method {
                Method::Mpd => self.sampler.with_source(job, group, seed, &mut |source| {
                    self.estimate(job, source, self.sampler.settles(group), row)
                }),
                _ => (self.sampler.mode(job, group, method, seed))
                    .map(|mode| row[..layout.params].copy_from_slice(&mode)),
            };
            Ok(settle(outcome)?.err().unwrap_or_default().unless_infinite(&row[..layout.params]))
        })
    }

    fn posterior(&self, job: &Job, group: Group) -> Answer<Box<dyn Posterior>> {
        Ok(self.shown_draws(job, group)?.map(|draws| Box::new(Draws::clone(&draws)) as _))
    }

    fn predictive(&self, job: &Job, group: Group, size: f64) -> Answer<Box<dyn Distribution>> {
        Ok(self.shown_draws(job, group)?.and_then(|draws| self.family().mixture(&draws, size)))
    }

    fn sum_moments(&self, job: &Job, group: Group, size: f64, k: u32) -> Answer<Vec<Moments>> {
        let draws = self.shown_draws(job, group)?;
        draws.map(|draws| sum_moments(self.family(), &draws, size, k)).transpose()
    }

    fn discrepancy(&self, job: &Job, group: Group, params: &[f64]) -> Answer<f64> {
        let draws = self.shown_draws(job, group)?;
        Ok(draws.and_then(|draws| discrepancy(self.family(), &draws, params)))
    }
}

/// The moments of each component of the total of `k` values, under the predictive of these draws.
pub fn sum_moments(family: &dyn Family, draws: &Draws, size: f64, k: u32) -> Result<Vec<Moments>> {
    let mut components = vec![Vec::new(); family.summarizer().layout().components];
    for (weight, params) in draws.rows().filter(|&(weight, _)| weight > 0.0) {
        let member = family.member(params, size).and_then(|member| member.each_moments());
        let each = components.iter_mut().zip(member.ok_or_else(no_moments)?);
        each.for_each(|(members, moments)| members.push((weight, moments)));
    }
    Ok(components.iter().map(|members| Moments::of_total(members, k.into())).collect())
}

/// The divergence from the predictive of these draws to the member with these parameters.
pub fn discrepancy(family: &dyn Family, draws: &Draws, params: &[f64]) -> Option<f64> {
    let width = family.summarizer().layout().components;
    let members = DISCREPANCY_MEMBERS * if width > 1 { 1 } else { 8 };
    let (predictive, estimate) =
        (family.mixture(&draws.thinned(members), 1.0)?, family.member(params, 1.0)?);
    if let Some((predictive, estimate)) =
        predictive.univariate().zip(estimate.univariate()).filter(|(one, _)| one.range().whole)
    {
        return Some(divergence(predictive, estimate, f64::NEG_INFINITY, f64::INFINITY));
    }
    let (rows, weights) = match width {
        // The trapezoid rule over six normal scores each way, which needs no care for the support's
        // ends.
        1 => {
            let scores = (-240..=240)
                .map(|i| f64::from(i) / 40.0)
                // A quantile of a mixture of thousands takes a search, so then fewer scores are
                // used.
                .step_by(if predictive.univariate().is_some() { 20 } else { 1 });
            let (levels, weights): (Vec<f64>, Vec<f64>) =
                scores.map(|z| (normal_tails(z).0, (-0.5 * z * z).exp())).unzip();
            let mut rows = vec![0.0; levels.len()];
            predictive.score(Query::Quantile, &levels, &mut rows);
            (rows, weights)
        }
        _ => {
            let mut rows = vec![0.0; DISCREPANCY_ROWS * width];
            predictive.draw(&mut stream(0, 0), &mut rows);
            (rows, vec![1.0; DISCREPANCY_ROWS])
        }
    };
    let [mut own, mut other] = [(); 2].map(|()| vec![0.0; weights.len()]);
    predictive.score(Query::LogDensity, &rows, &mut own);
    estimate.score(Query::LogDensity, &rows, &mut other);
    // A row may round onto the support's edge, where neither has a density.
    let terms = own.iter().zip(other).zip(&weights).filter(|((own, _), _)| own.is_finite());
    Some(
        terms.map(|((own, other), weight)| weight * exp_gap(other - own)).sum::<f64>()
            / weights.iter().sum::<f64>(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::estimate::testing::{VALUES, assert_close, estimate, summarize};
    use crate::estimate::{Scalar, Spec};
    use crate::family::{Dirichlet, ShapePrior};

    fn two_shares(tolerance: f64) -> Result<Vec<f64>, Status> {
        let family = Dirichlet::new(2, ShapePrior::Flat).unwrap();
        let engine = Sampled::new(Box::new(family), Sampling { tolerance, seed: 1 });
        let shares = VALUES.map(|x| [x, 1.0 - x]);
        estimate(&engine, &summarize(&engine, shares.as_flattened(), None), Method::Mpd)
    }

    /// A loss of 1e-4 nats is an error of about 2% in the shapes.
    #[test]
    fn a_sampled_dirichlet_matches_the_beta_by_quadrature() {
        let beta = Spec::Scalar(Scalar::named("Beta")).engine().unwrap();
        let expected = estimate(&*beta, &summarize(&*beta, &VALUES, None), Method::Mpd).unwrap();
        assert_close(&two_shares(1e-4).unwrap(), &expected, 0.03);
    }

    #[test]
    fn a_tolerance_out_of_reach_is_refused() {
        assert_eq!(two_shares(1e-12), Err(Status::Imprecise));
    }
}
