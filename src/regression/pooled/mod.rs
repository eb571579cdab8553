//! Regressions of many groups, whose coefficients share one normal prior.
//!
//! The prior is on the coefficients of columns that are standardised over all groups, and in the
//! linear model on the logarithm of the noise's sd too. `linear` and `glm` each offer a group's
//! posterior to the learner of `pooling`, and then project it.
//!
//! A group's future rows are its own, and a few cases like those of all groups. Those few decide
//! what its own rows leave open, which for a new key is everything.

mod glm;
mod linear;
mod predictive;
mod prior;
mod rows;
mod variation;

pub use predictive::Predictive;
pub use prior::RawPrior;
pub use variation::SharedVariation;

use self::rows::Rows;
use super::tuning::Variation;
use super::{Coefficients, Response, Scaling};
use crate::batch::Groups;
use crate::family::Learner;
use crate::inference::sampling::Gaussian;
use crate::linear::Data;
use crate::pooling::{LEAST_GROUPS, joint};
use crate::runtime::{Error, Job, Result, Status, chunks, concat, settle};

/// The prior of so many coefficients has five hundred correlations, and few data can tell more.
pub const MOST_COEFFICIENTS: usize = 30;
/// Each pass of the learner keeps a covariance matrix for each group, in at most so many numbers.
const MOST_MOMENTS: usize = 10_000_000;

/// What pooling needs of a response.
trait Model: Learner {
    /// A group as it is learned from. The first number is that of its cases.
    fn record(&self, group: usize) -> Vec<f64>;

    /// Something that writes a group's standardised coefficients and dispersion, and then its
    /// state.
    fn estimator<'a>(&'a self, prior: &'a Gaussian) -> Estimator<'a>;
}

type Estimator<'a> = Box<dyn FnMut(usize, &mut [f64], &mut [f64]) -> Result<()> + 'a>;

/// What gives each group's posterior. The last group has no rows, and stands for any new key.
pub struct Pool {
    pub intercept: bool,
    pub scaling: Scaling,
    /// In standardised coordinates, with an upper triangular factor.
    pub prior: Gaussian,
    /// For each group, `state_length` numbers.
    pub states: Vec<f64>,
    pub variation: Option<SharedVariation>,
}

pub struct Pooled {
    /// For each group of the pool: its raw coefficients, dispersion, number of cases and status.
    pub table: Vec<f64>,
    pub pool: Pool,
}

/// The numbers that are kept for each group, in a model of so many coefficients.
pub fn state_length(response: &dyn Response, size: usize) -> usize {
    if response.facts().conjugate { linear::Triangle::length(size) } else { size * (size + 1) }
}

/// Fits each group under the given prior, or else under one that is learned from them all. Rows of
/// weight 0 may hold anything.
pub fn fit(
    job: &Job,
    data: Data,
    groups: &Groups,
    response: &dyn Response,
    intercept: bool,
    given: Option<(&RawPrior, Option<SharedVariation>)>,
) -> Result<Pooled> {
    let size = data.columns + usize::from(intercept);
    if size > MOST_COEFFICIENTS {
        return Err(Error::invalid(format!(
            "the model has {size} coefficients, and at most {MOST_COEFFICIENTS} can be pooled. \
             Use fewer columns, or prior=None"
        )));
    }
    let rows = Rows::new(job, data, groups, response, intercept)?;
    let (known, shared) = match (given, response.facts().dispersed) {
        (Some((prior, shared)), _) => (Some(prior.standardized(&rows.scaling)?), shared),
        (None, Some(dispersed)) => variation::learn(job, data, &rows, dispersed)
            .map(|(prior, shared)| (Some(prior), shared))?,
        (None, None) => (None, None),
    };
    let variation = shared.map(SharedVariation::unpack);
    let fixed = Variation::apply(variation.as_ref(), response);
    let response = fixed.as_deref().unwrap_or(response);
    let model: Box<dyn Model> = match response.facts().conjugate {
        true => Box::new(linear::Linear::new(job, &rows)?),
        false => {
            let mut glm = glm::Glm::new(job, data, &rows, response)?;
            glm.variation = variation.as_ref();
            Box::new(glm)
        }
    };
    let prior = known.map_or_else(|| learn(job, &rows, &*model), Ok)?;
    let length = state_length(response, size);
    let parts = job.map(tasks(rows.groups()), |some| {
        let mut estimator = model.estimator(&prior);
        let [mut table, mut states] =
            [size + 3, length].map(|each| vec![f64::NAN; some.len() * each]);
        for ((group, out), state) in
            some.zip(table.chunks_mut(size + 3)).zip(states.chunks_mut(length))
        {
            let (estimate, notes) = out.split_at_mut(size + 1);
            let status = settle(estimator(group, estimate, state))?.err().unwrap_or_default();
            rows.scaling.restore(&mut estimate[..size]);
            let status = status.unless_infinite(&estimate[..size]);
            if status != Status::Ok {
                estimate.fill(f64::NAN);
            }
            notes.copy_from_slice(&[rows.count(group), f64::from(status as u8)]);
        }
        Ok((table, states))
    })?;
    let table = concat(parts.iter().map(|part| &part.0[..]))?;
    let states = concat(parts.iter().map(|part| &part.1[..]))?;
    let scaling = rows.scaling.clone();
    Ok(Pooled { table, pool: Pool { intercept, scaling, prior, states, variation: shared } })
}

fn learn(job: &Job, rows: &Rows, model: &dyn Model) -> Result<Gaussian> {
    let mut groups: Vec<usize> =
        (0..rows.groups()).filter(|&group| rows.count(group) > 0.0).collect();
    // The first groups must stand for all, however they were sorted. Multiples of the golden ratio
    // spread them evenly.
    groups.sort_unstable_by_key(|&group| (group as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    groups.truncate(model.most_groups().min(MOST_MOMENTS / model.domains().len().pow(2)));
    let records: Vec<Vec<f64>> = groups.iter().map(|&group| model.record(group)).collect();
    let records: Vec<&[f64]> = records.iter().map(Vec::as_slice).collect();
    let count = records.iter().filter(|record| !model.has_own_spread() || record[0] > 1.0).count();
    if count < LEAST_GROUPS {
        let needs = if model.has_own_spread() { "two rows that differ" } else { "a usable row" };
        return Err(Error::NoEstimate(format!(
            "a prior is learned from at least {LEAST_GROUPS} groups with {needs}, and there are {count}. \
             Give by= with more groups, or the prior of an earlier fit, or prior=None"
        )));
    }
    let unlearned = || {
        Error::NoEstimate(
            "learning the prior did not converge: the groups may be too unlike for one prior, \
             or y may have no noise. Transform a skewed y, or use fewer columns, or prior=None"
                .into(),
        )
    };
    match joint::learn(job, model, &records) {
        // The learner's own advice is for families.
        Err(Error::NoEstimate(_)) => Err(unlearned()),
        learned => prior::factored(&learned?).ok_or_else(unlearned),
    }
}

impl Pool {
    pub fn size(&self) -> usize {
        self.scaling.units.len()
    }

    /// That of a group's standardised coefficients.
    fn posterior(&self, response: &dyn Response, group: usize) -> Result<Coefficients> {
        let length = state_length(response, self.size());
        let state = &self.states[group * length..][..length];
        match response.facts().conjugate {
            true => linear::posterior(&self.prior, state),
            false => Ok(glm::posterior(self.size(), state)),
        }
    }
}

/// Runs of groups that are long enough to be worth a task, and yet keep all threads busy.
fn tasks(groups: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    chunks(0..groups, (groups / 64).clamp(1, 256))
}
