//! What is learned across groups: one prior, by marginal likelihood under a weak hyperprior, and
//! from left-out rows the weight of a row, a calibration and a half-life.

mod ascent;
mod calibration;
mod categorical;
pub mod check;
pub mod half_life;
pub mod joint;
mod multivariate;
mod row_weight;
pub mod structure;

use std::borrow::Cow;

use self::check::{Forecasts, RowSample, Rule, Scored, Trials};
use crate::batch::Summaries;
use crate::distribution::Calibration;
use crate::estimate::Engine;
use crate::family::{Learning, NormalInverseWishart, RowList};
use crate::inference::JointNormal;
use crate::runtime::{Error, Job, Result};

/// Fewer groups cannot tell how groups differ.
pub const LEAST_GROUPS: usize = 3;
/// So many rows fix a group's level and spread to five digits. The likelihood of more has too few
/// digits left to be integrated.
const MOST_ROWS: f64 = 1e10;

pub enum Learned {
    Joint(JointNormal),
    Dirichlet(Vec<f64>),
    NormalInverseWishart(NormalInverseWishart),
}

fn learning(engine: &dyn Engine) -> Result<Learning<'_>> {
    engine.summarizer()?;
    engine
        .family()
        .learning()
        .ok_or_else(|| Error::invalid("only the built-in families can learn a prior"))
}

fn no_convergence() -> Error {
    Error::NoEstimate(
        "learning the prior did not converge: the groups may be too unlike for one prior, or for this family. \
         Try another family, or give a proper prior"
            .into(),
    )
}

/// A group's summary, as it is learned from. Rows with weights below 1 vary less than their
/// likelihood says, so the groups would look too alike. They count as Kish's effective number of
/// rows instead.
fn record<'a>(engine: &dyn Engine, summaries: &'a Summaries, group: usize) -> Cow<'a, [f64]> {
    let (mut record, factor) = (Cow::from(summaries.get(group)), summaries.kish_factor(group));
    if factor != 1.0 {
        engine.family().summarizer().reweigh(record.to_mut(), factor);
    }
    let has_spread = |learning| matches!(learning, Learning::Joint(own) if own.domains().len() > 1);
    if record[0] > MOST_ROWS && engine.family().learning().is_some_and(has_spread) {
        let factor = MOST_ROWS / engine.censoring(&record).0.max(MOST_ROWS);
        engine.family().summarizer().reweigh(record.to_mut(), factor);
    }
    record
}

/// Whether a group has rows, and no fault.
fn is_usable(engine: &dyn Engine, summaries: &Summaries, group: usize, record: &[f64]) -> bool {
    record[0] > 0.0
        && record.iter().all(|value| !value.is_infinite() || engine.layout().per_row > 0)
        && summaries.faults(group..group + 1).is_empty()
}

/// The groups that a prior is learned from: of the informative ones, the ones with the lowest
/// hashes, in that order. The choice does not depend on how the groups are ordered or divided.
pub fn learning_sample(
    engine: &dyn Engine,
    summaries: &Summaries,
    hashes: &[u64],
) -> Result<Vec<usize>> {
    let learning = learning(engine)?;
    summaries.check_layout(engine.layout())?;
    let is_informative = |&group: &usize| {
        let summary = record(engine, summaries, group);
        is_usable(engine, summaries, group, &summary) && learning.is_informative(&summary)
    };
    let mut ranked: Vec<(u64, usize)> = hashes.iter().copied().zip(0..summaries.count()).collect();
    let most = learning.most_groups();
    Ok(lowest_first(&mut ranked, 2 * most).filter(is_informative).take(most).collect())
}

/// The groups in the order of their hashes, which are sorted so many at a time.
fn lowest_first(mut ranked: &mut [(u64, usize)], batch: usize) -> impl Iterator<Item = usize> {
    let batches = std::iter::from_fn(move || {
        let count = batch.min(ranked.len());
        ranked.select_nth_unstable(count.checked_sub(1)?);
        let lowest = ranked.split_off_mut(..count)?;
        lowest.sort_unstable();
        Some(&*lowest)
    });
    batches.flatten().map(|&(_, group)| group)
}

/// Learns from all these summaries, which `learning_sample` has chosen. A pilot need only be right
/// to about its standard error.
pub fn learn<'a>(
    job: &Job,
    engine: &dyn Engine,
    summaries: &'a Summaries,
    is_pilot: bool,
) -> Result<Learned> {
    summaries.check_layout(engine.layout())?;
    if summaries.count() < LEAST_GROUPS {
        return Err(Error::NoEstimate(format!(
            "a prior is learned from at least {LEAST_GROUPS} groups with valid data that are not all ties, and there are {}. \
             Give by= or axis= with more groups, or a proper prior",
            summaries.count()
        )));
    }
    let (layout, learning) = (engine.layout(), learning(engine)?);
    // Every pass reads each row, and most counts are equal.
    let has_ties =
        layout.per_row > 0 && layout.support.whole && matches!(learning, Learning::Joint(_));
    let tallied =
        |own: Cow<'a, [f64]>| if has_ties { RowList(layout).tallied(&own).into() } else { own };
    let records: Vec<_> =
        (0..summaries.count()).map(|group| tallied(record(engine, summaries, group))).collect();
    let records: Vec<&[f64]> = records.iter().map(AsRef::as_ref).collect();
    Ok(match learning {
        Learning::Joint(learner) if is_pilot => {
            Learned::Joint(joint::learn_to(job, learner, &records, joint::PILOT_GAIN)?)
        }
        Learning::Joint(learner) => Learned::Joint(joint::learn(job, learner, &records)?),
        Learning::Categorical => {
            Learned::Dirichlet(categorical::learn(job, engine.layout(), &records)?)
        }
        Learning::Multivariate(size) => {
            Learned::NormalInverseWishart(multivariate::learn(job, size, &records)?)
        }
    })
}

/// The shift of the priors' means, and the row weight, that suit the left-out rows best.
pub fn weigh(job: &Job, rule: Rule, sample: &RowSample) -> Result<([f64; 2], f64)> {
    let Learning::Joint(learner) = learning(rule.engine)? else {
        return Err(Error::invalid("only a family of one number has a row weight"));
    };
    row_weight::learn(job, &learner.domains(), rule, &sample.groups())
}

/// The calibration of the rule's predictive, and the scores of the left-out rows. The engine
/// has the row weight already.
pub fn calibrate(
    job: &Job,
    rule: Rule,
    sample: &RowSample,
    row_weight: f64,
) -> Result<(Calibration, Vec<Scored>)> {
    let groups = sample.groups();
    let scored = Trials::left_out(job, rule, &groups, 0, Forecasts::ALL)?.score(job, rule, true)?;
    let smaller = Trials::smaller(job, rule, &groups)?.score(job, rule, true)?;
    let worth = calibration::prior_worth(Rule { row_weight, ..rule }, &groups)?;
    Ok((calibration::learn(job, worth, scored.iter().chain(&smaller))?, scored))
}
