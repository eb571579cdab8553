//! Learns what one row is worth.
//!
//! Under a wrong family, a row says less than its likelihood claims. So the likelihood is raised to
//! a power, as in a Gibbs posterior, which is chosen by the estimates' left-out log loss. At the power
//! 0 all groups get one member, and that should be the best for all rows together. So as the power
//! falls, the prior's mean moves to where its estimate is that member. Learning the prior again from
//! the tempered rows would run away.

use super::check::{Rule, Scored, Trials, mean_loss};
use crate::estimate::Engine;
use crate::family::{Method, Row};
use crate::inference::{Domain, JointNormal};
use crate::runtime::{Job, Result};

/// The powers that are tried, from the top. At the last, a million rows count as one.
const WEIGHTS: [f64; 7] = [0.5, 0.25, 0.1, 0.04, 0.01, 1e-3, 1e-6];
/// Were the family right, a gain of so many nats in all would have a chance of about e⁻⁸ (Markov's
/// inequality for a likelihood ratio). With very many rows, it must also be this much for each.
const LEAST_GAIN: (f64, f64) = (8.0, 0.002);

/// If so many rows show that less weight is worse by so many standard errors, the rest are spared.
const PILOT: (usize, f64) = (1 << 12, 4.0);

/// The prior and the row weight under which the left-out rows are best predicted.
pub fn learn(
    job: &Job,
    engine: &dyn Engine,
    domains: &[Domain],
    sample: &[&[Row]],
    prior: JointNormal,
) -> Result<(JointNormal, f64)> {
    let score = |trials: &Trials, prior: &JointNormal, row_weight: f64| {
        trials.score(
            job,
            Rule { engine, prior: Some(prior), row_weight, method: Method::Mpd },
            false,
        )
    };
    let mut rows = 0;
    let few = sample.iter().take_while(|group| (rows < PILOT.0, rows += group.len()).0).count();
    if 2 * few <= sample.len() {
        let pilot = Trials::left_out(job, engine, &sample[..few])?;
        let whole = score(&pilot, &prior, 1.0)?;
        let is_worse = |rows: &[Scored]| {
            let excess = mean_loss(rows, Some(&whole));
            excess.value > PILOT.1 * excess.error
        };
        if is_worse(&score(&pilot, &prior, WEIGHTS[0])?)
            && pilot.pooled(job, engine)?.is_none_or(|(_, rows)| is_worse(&rows))
        {
            return Ok((prior, 1.0));
        }
    }

    let trials = Trials::left_out(job, engine, sample)?;
    let whole = score(&trials, &prior, 1.0)?;
    let gain = |rows: &[Scored]| -mean_loss(rows, Some(&whole)).value;
    let needed = LEAST_GAIN.1.max(LEAST_GAIN.0 / mean_loss(&whole, None).weight);
    let (target, pooled_gain) = match trials.pooled(job, engine)? {
        Some((params, rows)) => (centre_on(job, engine, domains, &prior, &params)?, gain(&rows)),
        None => (prior.mean.clone(), f64::NEG_INFINITY),
    };
    let moved = |weight: f64| {
        let mean = prior.mean.iter().zip(&target).map(|(own, far)| far + weight * (own - far));
        JointNormal { mean: mean.collect(), ..prior.clone() }
    };
    let (mut best, mut last) = ((needed, 1.0), 0.0);
    for weight in WEIGHTS {
        let own = gain(&score(&trials, &moved(weight), weight)?);
        best = if own > best.0 { (own, weight) } else { best };
        // Once the gain falls, only one member for all rows can show that it rises again.
        if !(own > std::mem::replace(&mut last, own) || pooled_gain > best.0) {
            break;
        }
    }
    Ok(if best.1 < 1.0 { (moved(best.1), best.1) } else { (prior, 1.0) })
}

/// The mean at which this prior gives a group without rows these parameters, by fixed-point steps.
/// Where the levels differ far more than the rows of a group, the mean's spread has no say in that,
/// and stays near where it was.
fn centre_on(
    job: &Job,
    engine: &dyn Engine,
    domains: &[Domain],
    prior: &JointNormal,
    params: &[f64],
) -> Result<Vec<f64>> {
    let mut prior = prior.clone();
    for _ in 0..3 {
        let rule = Rule { engine, prior: Some(&prior), row_weight: 1.0, method: Method::Mpd };
        let Some(own) = rule.estimate(job, &rule.summarize(&[])?)? else { break };
        for (i, domain) in domains.iter().enumerate() {
            let step = domain.difference(domain.free(params[i]), domain.free(own[i]));
            prior.mean[i] += if step.is_finite() { step } else { 0.0 };
        }
    }
    Ok(prior.mean)
}
