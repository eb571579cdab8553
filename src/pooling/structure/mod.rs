//! A prior with structure. A group's free parameters are the sum of its covariates' slopes, one
//! effect for each of its levels, and an effect of its own. All effects are normal.
//!
//! It is learned by expectation propagation (Minka, 2001), in sweeps. In each, `sites` turns every
//! group's likelihood into a normal one, and `sweep` learns the model that those give. A group's
//! cavity, which is what the other groups say of it, is its prior in the next sweep, and in the
//! fit.
//!
//! All is measured from the mean of a prior with one centre, in its sds.

mod covariances;
mod design;
mod effects;
mod guards;
mod sites;

use self::covariances::Covariances;
pub use self::design::Design;
use self::design::Forest;
pub use self::effects::{Effects, Slopes};
use self::effects::{Model, through};
pub use self::sites::sites;
use self::sites::{Moments, Site};
use super::no_convergence;
use crate::runtime::{Error, Job, Result};

/// Most priors take three sweeps, and those of groups that say next to nothing about ten.
pub const MOST_SWEEPS: usize = 30;
/// The sweeps end when one moves what the groups' priors predict by so many nats each. The next
/// would move them by a small part of that, and the estimates by less.
const SETTLED: f64 = 3e-3;
/// The first sweep's sites are rough, so its errors may cost so many times the usual nats.
const ROUGHNESS: f64 = 10.0;
/// A level must gain so many nats, and half a nat for each number in its covariance. One that means
/// nothing does so about once in a hundred times.
const LEAST_EVIDENCE: f64 = 2.0;

/// What one sweep hands to the next. Before the first, it has only `levels`.
#[derive(Default)]
pub struct Sweep {
    pub number: usize,
    /// The levels that are still kept.
    pub levels: Vec<usize>,
    /// Of those levels' effects, and last of the groups' own.
    pub covariances: Vec<f64>,
    /// The effects' posterior means, from which the next search for them starts.
    pub means: Vec<f64>,
    /// Each group's prior, as its mean and then its covariance.
    pub cavities: Vec<f64>,
    /// By how many nats those were to move, and the share of the way that they did.
    pub change: f64,
    pub damping: f64,
    /// There is one once the sweeps have settled.
    pub result: Option<Structure>,
}

/// Their number and, for unbounded counts, what one sd of the first adds to the log mean.
pub type Parameters = (usize, Option<f64>);

pub struct Structure {
    pub intercept: Vec<f64>,
    /// Each chain has nested levels, from the coarsest on.
    pub chains: Vec<Vec<Effects>>,
    pub slopes: Option<Slopes>,
}

/// There is no sweep if nothing is left of the structure.
pub fn sweep(
    job: &Job,
    (size, count_unit): Parameters,
    design: &Design,
    sites: &[f64],
    last: &Sweep,
) -> Result<Option<Sweep>> {
    match size {
        1 => advance::<1>(job, count_unit, design, sites, last),
        2 => advance::<2>(job, count_unit, design, sites, last),
        _ => Err(Error::invalid("only a family of one number has levels and covariates")),
    }
}

fn advance<const K: usize>(
    job: &Job,
    count_unit: Option<f64>,
    design: &Design,
    sites: &[f64],
    last: &Sweep,
) -> Result<Option<Sweep>> {
    let is_first = last.number == 0;
    let fits = sites.len() == design.groups() * Site::<K>::LENGTH
        && last.levels.iter().all(|&level| level < design.levels())
        && (is_first || last.covariances.len() == (last.levels.len() + 1) * K * K);
    if !fits {
        return Err(Error::invalid("the sites are not those of these groups"));
    }
    let mut levels = if is_first { design.distinct(&last.levels) } else { last.levels.clone() };
    let has_odd = || {
        sites
            .chunks(Site::<K>::LENGTH)
            .map(Site::<K>::read)
            .any(|site| site.is_found() && site.weight < 1.0)
    };
    let vouched = (is_first && has_odd()).then(|| guards::vouch::<K>(design, &levels, sites));
    let sites = vouched.as_deref().unwrap_or(sites);
    let mut covariances = match is_first {
        true => Covariances::start(levels.len()),
        false => Covariances::read(&last.covariances),
    };
    // The first sites are rough, so they only rule out what is far from enough.
    let needed = (LEAST_EVIDENCE + 0.25 * (K * (K + 1)) as f64) * if is_first { 0.5 } else { 1.0 };
    let mut is_cold = is_first;
    let mut model = loop {
        if levels.is_empty() && design.covariates() == 0 {
            return Ok(None);
        }
        let mut model = Model::<K>::new(job, Forest::new(design, &levels), design, sites)?;
        model.start_from(&last.means);
        model.slack *= if is_first { ROUGHNESS } else { 1.0 };
        covariances = covariances.climb(&mut model, std::mem::take(&mut is_cold))?;
        let is_kept: Vec<bool> = model.evidence().into_iter().map(|nats| nats > needed).collect();
        if !is_kept.contains(&false) {
            break model;
        }
        levels = levels
            .into_iter()
            .zip(&is_kept)
            .filter_map(|(level, kept)| kept.then_some(level))
            .collect();
        covariances = covariances.keep(&is_kept);
    };

    let mut cavities = model.cavities()?;
    let change =
        if is_first { f64::MAX } else { mean_divergence::<K>(&cavities, &last.cavities, sites) };
    // Groups that move together may overshoot together. Steps that do not shrink are then cut
    // short.
    let damping = match is_first {
        true => 1.0,
        false if change < last.change => (1.3 * last.damping).min(1.0),
        false => (0.5 * last.damping).max(0.25),
    };
    if damping < 1.0 {
        cavities
            .iter_mut()
            .zip(&last.cavities)
            .for_each(|(new, old)| *new += (1.0 - damping) * (old - *new));
    }
    let result = match change < SETTLED {
        true => Some(model.structure(&levels)?),
        false if change.is_finite() && last.number + 1 < MOST_SWEEPS => None,
        false => return Err(no_convergence()),
    };
    let (number, mut covariances) = (last.number + 1, covariances.entries());
    if let (Some(unit), Some(_)) = (count_unit, &result) {
        guards::limit_overshoot::<K>(
            unit,
            sites,
            &mut covariances[levels.len() * K * K..],
            &mut cavities,
        );
    }
    Ok(Some(Sweep {
        number,
        levels,
        covariances,
        means: model.means(),
        cavities,
        change,
        damping,
        result,
    }))
}

/// The KL divergence between what two priors predict of a group's site, to second order. It is the
/// mean over the groups that count.
fn mean_divergence<const K: usize>(new: &[f64], old: &[f64], sites: &[f64]) -> f64 {
    let each = |table| <[f64]>::chunks(table, Moments::<K>::LENGTH).map(Moments::<K>::read);
    let (mut total, mut count) = (0.0, 0.0);
    for ((new, old), site) in
        each(new).zip(each(old)).zip(sites.chunks(Site::<K>::LENGTH).map(Site::<K>::read))
    {
        let (information, step) = (through(site.precision, new.covariance), new.mean - old.mean);
        let growth = information * (new.covariance - old.covariance);
        let nats = 0.5 * step.dot(information * step) + 0.25 * growth.dot(growth.transpose());
        // A few groups whose level has just been found odd must not keep all waiting.
        (total, count) = (total + site.weight * nats.clamp(0.0, 1.0), count + site.weight);
    }
    total / count
}
