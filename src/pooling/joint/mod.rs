//! A correlated normal prior on the free parameters.
//!
//! One row cannot tell its group's spread from the spread between the groups. So the groups of
//! several rows fix the whole prior, and then all groups fix the levels, given the spread.

mod score;
mod state;

use std::cmp::Ordering;

use faer::Col;

use self::score::{Freedom, Score};
use self::state::State;
use super::ascent::ascend;
use super::no_convergence;
use crate::family::Learner;
use crate::inference::JointNormal;
use crate::numeric::elementary::log_sum_exp;
use crate::runtime::{Job, Result};

/// With many groups, the first passes use only so many.
const PILOT_GROUPS: usize = 2000;
/// The pilot's own sampling error costs more than so many nats.
pub(super) const PILOT_GAIN: f64 = 0.3;
/// A start that is far off may take thirty passes. So many groups go ahead, until a step gains
/// less than the second number.
const SCOUTS: usize = 250;
const SCOUT_GAIN: f64 = 0.1;
/// Beyond so many groups, the prior's error may stay what it is for so many.
const MANY_GROUPS: f64 = 10_000.0;
/// More wild groups than this share, and than a few, are a second cluster. A new key may belong to
/// it, so the prior must cover it.
const MOST_WILD: f64 = 0.03;
const FEW: f64 = 3.0;
/// A posterior so many of the prior's sds out contradicts it beyond doubt, even where the family
/// cannot tell because rounding has drowned the prior.
const FARTHEST: f64 = 12.0;
/// The hyperprior's units are set again at most so many times.
const MOST_RESCALINGS: usize = 5;
/// If the prior's variance grows by less than this share, its mean follows to first order.
const SLIGHT_WIDENING: f64 = 0.1;
/// The prior's mean count is at most about so many times the groups' average.
pub(super) const MOST_OVERSHOOT: f64 = 1.5;
/// That limit never puts the variance of the log mean below this.
pub(super) const LEAST_LOG_VARIANCE: f64 = 0.5;

/// Distinct summaries, each with the number of groups that have it. Of counts, and of groups
/// without a failure, there are few.
type Tally<'a> = Vec<(&'a [f64], usize)>;

fn order(a: &[f64], b: &[f64]) -> Ordering {
    a.iter().map(|value| value.to_bits()).cmp(b.iter().map(|value| value.to_bits()))
}

fn tally<'a>(records: &[&'a [f64]]) -> Tally<'a> {
    let mut sorted = records.to_vec();
    sorted.sort_unstable_by(|a, b| order(a, b));
    sorted.chunk_by(|a, b| order(a, b).is_eq()).map(|equal| (equal[0], equal.len())).collect()
}

fn is_within_reach(moments: &[f64], size: usize) -> bool {
    let (mean, covariance) = moments.split_at(size);
    mean.iter().all(|z| z.abs() < FARTHEST)
        && covariance.iter().all(|entry| entry.abs() < FARTHEST * FARTHEST)
}

/// One climb, over some groups and some parts of the prior.
#[derive(Clone, Copy)]
struct Stage<'a> {
    job: &'a Job<'a>,
    learner: &'a dyn Learner,
    freedom: Freedom<'a>,
    least_gain: f64,
    /// Whether the start may be far off, so that a pilot pays.
    is_cold: bool,
    /// Whether to give up where the wild groups are a cluster. Where they are most, all stages do.
    gives_up: bool,
}

impl Stage<'_> {
    /// The table that a score is made from, and the groups that contradict the prior.
    fn moments<'a>(&self, state: &State, groups: &Tally<'a>) -> Result<(Vec<f64>, Tally<'a>)> {
        let prior = state.prior();
        let parts = self.job.map(groups.chunks(64), |groups| {
            let (mut table, mut wild) = (Vec::new(), Vec::new());
            let records: Vec<&[f64]> = groups.iter().map(|group| group.0).collect();
            let found = self.learner.each_standard_moments(self.job, &records, &prior)?;
            for (&(record, times), found) in groups.iter().zip(found) {
                match found {
                    Some((share, moments)) if is_within_reach(&moments, prior.mean.len()) => {
                        table.push(share * times as f64);
                        table.extend(moments);
                    }
                    _ => wild.push((record, times)),
                }
            }
            Ok((table, wild))
        })?;
        let (tables, wild): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        Ok((tables.concat(), wild.concat()))
    }

    fn climb(&self, state: State, groups: &Tally, least_gain: f64) -> Result<(State, Score)> {
        let survey =
            |state: &State| Ok(Score::new(state, &self.moments(state, groups)?.0, self.freedom));
        ascend(state, least_gain, survey)?.ok_or_else(no_convergence)
    }

    /// The groups that are wild at the start wait until the others have had their say. One wide
    /// step on the way might let one in, which would then keep the prior wide.
    fn climb_warily(
        &self,
        state: State,
        groups: &Tally,
        least_gain: f64,
    ) -> Result<(State, Score)> {
        let (mut tame, mut waiting) = (groups.clone(), None::<Tally>);
        let survey = |state: &State| {
            let (table, wild) = self.moments(state, &tame)?;
            if waiting.is_none() {
                tame.retain(|group| wild.binary_search_by(|wild| order(wild.0, group.0)).is_err());
                waiting = Some(wild);
            }
            Ok(Score::new(state, &table, self.freedom))
        };
        let (state, score) = ascend(state, least_gain, survey)?.ok_or_else(no_convergence)?;
        let (admitted, _) = self.moments(&state, &waiting.unwrap_or_default())?;
        if admitted.is_empty() { Ok((state, score)) } else { self.climb(state, groups, least_gain) }
    }

    /// The prior with its own uncertainty, unless the stage is given up.
    fn learn(&self, state: State, records: &[&[f64]]) -> Result<Option<State>> {
        let all = tally(records);
        let least_gain = self.least_gain * (records.len() as f64 / MANY_GROUPS).max(1.0);
        let pilot =
            (self.is_cold && all.len() > 2 * PILOT_GROUPS).then(|| tally(&records[..PILOT_GROUPS]));
        let (first, count, rough) = match &pilot {
            Some(pilot) => (pilot, PILOT_GROUPS, PILOT_GAIN.max(least_gain)),
            None => (&all, records.len(), least_gain),
        };
        let is_far = self.is_cold && first.len() > 3 * SCOUTS;
        let scouted = is_far
            .then(|| self.climb_warily(state.clone(), &tally(&records[..SCOUTS]), SCOUT_GAIN));
        let state = scouted.and_then(Result::ok).map_or(state, |(state, _)| state);
        let (mut state, mut score) = self.climb_warily(state, first, rough)?;
        for _ in 0..MOST_RESCALINGS {
            let Some(rescaled) = state.rescaled(self.learner) else { break };
            (state, score) = self.climb(rescaled, first, rough)?;
        }
        let wild = count - score.groups;
        let is_cluster = wild as f64 > FEW.max(MOST_WILD * count as f64);
        if wild > score.groups || (self.gives_up && is_cluster) {
            return Ok(None);
        } else if pilot.is_some() {
            (state, score) = self.climb(state, &all, least_gain)?;
        }
        // A new group differs from the learned mean by that mean's error too. Where the data fix
        // an average such as the rate of events, the wider prior's mean must move to keep it.
        let uncertainty = score.mean_covariance();
        let state = state.widened(&uncertainty).shifted(&score.recentring(&uncertainty));
        if uncertainty.norm_l2() < SLIGHT_WIDENING {
            return Ok(Some(state));
        }
        let mean_only = Self { freedom: Freedom { covariance: false, ..self.freedom }, ..*self };
        Ok(Some(mean_only.climb(state, &all, least_gain)?.0))
    }
}

fn guesses(learner: &dyn Learner, records: &[&[f64]]) -> Vec<Vec<f64>> {
    records.iter().filter_map(|record| learner.guess(record)).collect()
}

/// A prior that reaches this `share` of the groups' own guesses.
fn start(learner: &dyn Learner, records: &[&[f64]], share: f64) -> Result<State> {
    let from = |records| State::new(learner, &guesses(learner, records), share);
    // Where few groups have any spread, the pilot may hold none of them.
    from(&records[..records.len().min(PILOT_GROUPS)]).or_else(|_| from(records))
}

/// Both stages, unless one is given up.
fn learn_in_stages(
    (job, learner, least_gain): (&Job, &dyn Learner, f64),
    records: &[&[f64]],
    start: &State,
    gives_up: bool,
) -> Result<Option<State>> {
    let has_spread = learner.has_own_spread();
    let several: Vec<&[f64]> =
        records.iter().copied().filter(|record| !has_spread || record[0] > 1.0).collect();
    let freedom = Freedom { covariance: true, spread: None };
    let whole = Stage { job, learner, freedom, least_gain, is_cold: true, gives_up };
    let state = match whole.learn(start.clone(), &several)? {
        Some(state) if several.len() < records.len() => state,
        done => return Ok(done),
    };
    let (slopes, sds) = (learner.spread_slopes(&state.prior()), state.sds());
    let spread = Col::from_fn(sds.len(), |j| slopes[j] / sds[j]);
    let freedom = Freedom { spread: Some(&spread), ..freedom };
    let state = if gives_up { state } else { state.covering(start, &freedom.projection(&state)) };
    let is_cold = !gives_up || several.len() < PILOT_GROUPS;
    Stage { freedom, is_cold, ..whole }.learn(state, records)
}

pub fn learn(job: &Job, learner: &dyn Learner, records: &[&[f64]]) -> Result<JointNormal> {
    learn_to(job, learner, records, learner.least_gain())
}

/// Stops where a step would gain fewer nats than `least_gain`.
pub(super) fn learn_to(
    job: &Job,
    learner: &dyn Learner,
    records: &[&[f64]],
    least_gain: f64,
) -> Result<JointNormal> {
    let narrow = start(learner, records, 0.5)?.narrowed(&learner.domains());
    let (typical, count) = (narrow.prior(), records.len());
    let is_tied = |record: &&[f64]| learner.is_nearly_tied(record, &typical);
    let records: Vec<&[f64]> = records.iter().copied().filter(|record| !is_tied(record)).collect();
    if records.len() < count {
        return learn_to(job, learner, &records, least_gain);
    }
    let task = (job, learner, least_gain);
    let state = match learn_in_stages(task, &records, &narrow, true)? {
        Some(state) => state,
        None => {
            let wide = start(learner, &records, 1.0 - 0.5 * MOST_WILD)?;
            learn_in_stages(task, &records, &wide, false)?.ok_or_else(no_convergence)?
        }
    };
    let mut prior = state.prior();
    // Zeros ask for a long lower tail, whose mirror image would put a new key's mean far beyond
    // all the groups.
    if let Some(sign) = learner.log_mean_sign() {
        let means = guesses(learner, &records).into_iter().map(|guess| sign * guess[0]);
        let highest = log_sum_exp(means) + (MOST_OVERSHOOT / records.len() as f64).ln();
        prior.sd[0] = prior.sd[0]
            .min((2.0 * (highest - sign * prior.mean[0])).max(LEAST_LOG_VARIANCE).sqrt());
    }
    Ok(prior)
}
