//! Learns what one row is worth.
//!
//! Under a wrong family, a row says less than its likelihood claims. So the likelihood is raised to
//! a power, as in a Gibbs posterior, which is chosen by the estimates' left-out log loss. At the
//! power 0 a group gets the member of its prior alone, and those should be the best for all rows
//! together. So as the power falls, the priors' means move to where they are. Learning the prior
//! again from the tempered rows would run away.

mod shift;

use self::shift::{best_shift, shifted};
use super::check::{Forecasts, Rule, Scored, Trials, mean_loss};
use crate::batch::faded;
use crate::family::Row;
use crate::inference::Domain;
use crate::runtime::{Job, Result};

/// The powers that are tried, from the top. At the last, a million rows count as one.
const WEIGHTS: [f64; 7] = [0.5, 0.25, 0.1, 0.04, 0.01, 1e-3, 1e-6];
/// Were the family right, a gain of so many nats in all would have a chance of about e⁻⁸ (Markov's
/// inequality for a likelihood ratio). With very many rows, it must also be this much for each.
const LEAST_GAIN: (f64, f64) = (8.0, 0.002);
/// So many rows are scored first, and then as many again each time, until less weight is seen to
/// fall short of that gain by so many standard errors.
const PILOT: (usize, f64) = (1 << 10, 1.5);
/// Where a summary is the rows themselves, a fit without each takes long, and so many must do.
const MOST_LISTED_ROWS: usize = 1 << 14;
/// A lower weight must gain so much more for each row. Small groups may hardly tell two weights
/// apart, and a large one should still be heard.
const WORTH_A_STEP: f64 = 0.001;
const UNCHANGED: ([f64; 2], f64) = ([0.0; 2], 1.0);

/// The shift of the priors' means and the row weight under which the left-out rows are best
/// predicted.
pub fn learn(
    job: &Job,
    domains: &[Domain],
    rule: Rule,
    sample: &[&[Row]],
) -> Result<([f64; 2], f64)> {
    let score = |trials: &Trials, shift: [f64; 2], row_weight: f64| {
        trials.score(job, Rule { priors: &shifted(rule.priors, shift), row_weight, ..rule }, false)
    };
    let most = if rule.engine.layout().per_row > 0 { MOST_LISTED_ROWS } else { usize::MAX };
    let (mut groups, mut rows, mut parts) = (Vec::new(), 0, Vec::new());
    let [mut whole, mut halved, mut pooled] = [const { Vec::new() }; 3];
    while groups.len() < sample.len() && rows < most {
        let (first, enough) = (groups.len(), PILOT.0.max(2 * rows).min(most));
        while groups.len() < sample.len() && rows < enough {
            let own = sample[groups.len()];
            groups.push(if is_telling(rule, groups.len(), own)? { own } else { &[] });
            rows += groups[groups.len() - 1].len();
        }
        let trials = Trials::left_out(job, rule, &groups, first, Forecasts::latest(sample.len()))?;
        whole.extend(score(&trials, UNCHANGED.0, 1.0)?);
        halved.extend(score(&trials, UNCHANGED.0, WEIGHTS[0])?);
        pooled.extend(trials.pooled(job, rule.engine)?);
        parts.push(trials);
        // Once all rows are in, any gain at all is worth a closer look.
        let is_last = groups.len() == sample.len() || rows >= most;
        let has_hope = |rows: &[Scored]| {
            let excess = mean_loss(rows, Some(&whole));
            excess.value < if is_last { 0.0 } else { PILOT.1 * excess.error - LEAST_GAIN.1 }
        };
        if !(has_hope(&halved) || has_hope(&pooled)) {
            return Ok(UNCHANGED);
        }
    }

    let gain = |rows: &[Scored]| -mean_loss(rows, Some(&whole)).value;
    let needed = LEAST_GAIN.1.max(LEAST_GAIN.0 / mean_loss(&whole, None).weight);
    let weighted: Vec<Vec<Row>> = groups.iter().map(|rows| faded(rows, 1.0)).collect();
    let weighted: Vec<&[Row]> = weighted.iter().map(Vec::as_slice).collect();
    let (shift, pooled_gain) = (best_shift(job, domains, rule, &weighted)?, gain(&pooled));
    let (mut best, mut last) = ((0.0, UNCHANGED), 0.0);
    for weight in WEIGHTS {
        let shift = shift.map(|whole| (1.0 - weight) * whole);
        let scored =
            parts.iter().map(|trials| score(trials, shift, weight)).collect::<Result<Vec<_>>>()?;
        let scored = scored.concat();
        let own = gain(&scored);
        if own > best.0 + WORTH_A_STEP && sure_gain(&scored, &whole) > needed {
            best = (own, (shift, weight));
        }
        // Once the gain falls, only one member for all rows can show that it rises again.
        if !(own > std::mem::replace(&mut last, own)
            || pooled_gain > needed.max(best.0 + WORTH_A_STEP))
        {
            break;
        }
    }
    Ok(best.1)
}

/// A group of one row has none left to be weighed, and one that contradicts the prior is not to
/// move it.
fn is_telling(rule: Rule, group: usize, rows: &[Row]) -> Result<bool> {
    let summary = rule.summarize(&faded(rows, 1.0))?;
    let moments = || rule.engine.moments(&summary, rule.prior(group)?);
    Ok((rows.len() > 1 || summary[0] > 1.0) && moments().is_some_and(|(share, _)| share > 0.5))
}

/// For each row, without the group that gains most, since one outlier is no evidence against a
/// family.
fn sure_gain(rows: &[Scored], baseline: &[Scored]) -> f64 {
    let mut start = 0;
    let group_gain = |own: &[Scored]| {
        start += own.len();
        let excess = mean_loss(own, Some(&baseline[start - own.len()..start]));
        -excess.value * excess.weight
    };
    let gains: Vec<f64> = rows
        .chunk_by(|a, b| a.group == b.group)
        .map(group_gain)
        .filter(|gain| !gain.is_nan())
        .collect();
    let best = (0..gains.len()).max_by(|&a, &b| gains[a].total_cmp(&gains[b]));
    let others = gains.iter().enumerate().filter(|&(at, _)| Some(at) != best);
    others.map(|(_, gain)| gain).sum::<f64>() / mean_loss(baseline, None).weight
}
