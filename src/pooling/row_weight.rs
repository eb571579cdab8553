//! Learns what one row is worth.
//!
//! Under a wrong family, a row says less than its likelihood claims. So the likelihood is raised to
//! a power, as in a Gibbs posterior, which is chosen by the estimates' left-out log loss. At the power
//! 0 a group gets the member of its prior alone, and those should be the best for all rows together. So
//! as the power falls, the priors' means move to where they are. Learning the prior again from the
//! tempered rows would run away.

use super::check::{Rule, Scored, Trials, mean_loss};
use crate::estimate::Engine;
use crate::family::{Joint, Method, Row};
use crate::inference::Domain;
use crate::numeric::newton::maximize;
use crate::runtime::{Job, Result, chunks};

/// The powers that are tried, from the top. At the last, a million rows count as one.
const WEIGHTS: [f64; 7] = [0.5, 0.25, 0.1, 0.04, 0.01, 1e-3, 1e-6];
/// Were the family right, a gain of so many nats in all would have a chance of about e⁻⁸ (Markov's
/// inequality for a likelihood ratio). With very many rows, it must also be this much for each.
const LEAST_GAIN: (f64, f64) = (8.0, 0.002);
/// If so many rows show that less weight falls short of that by so many standard errors, the rest are
/// spared.
const PILOTS: ([usize; 2], f64) = ([1 << 12, 1 << 14], 1.5);
/// The step of the differences in a free value, in natural units. It is long enough to pass over kinks.
const STEP: f64 = 0.05;
const TASK_GROUPS: usize = 256;

/// The shift of the priors' means and the row weight under which the left-out rows are best predicted.
pub fn learn(
    job: &Job,
    domains: &[Domain],
    rule: Rule,
    sample: &[&[Row]],
) -> Result<([f64; 2], f64)> {
    let score = |trials: &Trials, shift: [f64; 2], row_weight: f64| {
        trials.score(job, Rule { priors: &shifted(rule.priors, shift), row_weight, ..rule }, false)
    };
    let unmoved = ([0.0; 2], 1.0);
    let enough = |least: usize| {
        let mut rows = 0;
        sample.iter().take_while(|group| (rows < least, rows += group.len()).0).count()
    };
    for few in PILOTS.0.map(enough).into_iter().filter(|few| 2 * few <= sample.len()) {
        let pilot = Trials::left_out(job, rule, &sample[..few])?;
        let whole = score(&pilot, unmoved.0, 1.0)?;
        let falls_short = |rows: &[Scored]| {
            let excess = mean_loss(rows, Some(&whole));
            excess.value + LEAST_GAIN.1 > PILOTS.1 * excess.error
        };
        if pilot.pooled(job, rule.engine)?.is_none_or(|rows| falls_short(&rows))
            && falls_short(&score(&pilot, unmoved.0, WEIGHTS[0])?)
        {
            return Ok(unmoved);
        }
    }

    let trials = Trials::left_out(job, rule, sample)?;
    let whole = score(&trials, unmoved.0, 1.0)?;
    let gain = |rows: &[Scored]| -mean_loss(rows, Some(&whole)).value;
    let needed = LEAST_GAIN.1.max(LEAST_GAIN.0 / mean_loss(&whole, None).weight);
    let pooled_gain =
        trials.pooled(job, rule.engine)?.map_or(f64::NEG_INFINITY, |rows| gain(&rows));
    let shift = best_shift(job, domains, rule, sample)?;
    let (mut best, mut last) = ((needed, unmoved), 0.0);
    for weight in WEIGHTS {
        let shift = shift.map(|whole| (1.0 - weight) * whole);
        let own = gain(&score(&trials, shift, weight)?);
        best = if own > best.0 { (own, (shift, weight)) } else { best };
        // Once the gain falls, only one member for all rows can show that it rises again.
        if !(own > std::mem::replace(&mut last, own) || pooled_gain > best.0) {
            break;
        }
    }
    Ok(best.1)
}

fn shifted(priors: &[Joint], shift: [f64; 2]) -> Vec<Joint> {
    priors
        .iter()
        .map(|prior| Joint { mean: [0, 1].map(|i| prior.mean[i] + shift[i]), ..*prior })
        .collect()
}

/// The shift at which the priors alone best predict the rows, by fixed-point steps: each moves the priors
/// as their estimates should move. Where the levels differ far more than the rows of a group, the mean's
/// spread has no say in the estimate, and stays near where it was.
fn best_shift(job: &Job, domains: &[Domain], rule: Rule, sample: &[&[Row]]) -> Result<[f64; 2]> {
    let (Some(first), nothing, mut shift) = (rule.priors.first(), rule.summarize(&[])?, [0.0; 2])
    else {
        return Ok([0.0; 2]);
    };
    let units = [0, 1].map(|i| match (domains.get(i), domains.len()) {
        (Some(Domain::Real), 1) => first.inverse_sd[0].recip(),
        (Some(Domain::Real), _) => first.mean[1].exp(),
        _ => 1.0,
    });
    for _ in 0..3 {
        let priors = shifted(rule.priors, shift);
        let rule = Rule { priors: &priors, method: Method::Mpd, ..rule };
        let estimates = job.map(chunks(0..priors.len(), TASK_GROUPS), |groups| {
            groups.map(|group| rule.estimate(job, group, &nothing)).collect::<Result<Vec<_>>>()
        })?;
        let estimates = estimates.concat();
        let likelihood = |step: [f64; 2]| {
            let step = [0, 1].map(|i| step[i] * units[i]);
            mean_log_likelihood(job, rule.engine, domains, (&estimates, step), sample)
                .unwrap_or(f64::NAN)
        };
        let step = peak(likelihood, domains.len());
        job.check(0.0)?;
        shift = [0, 1].map(|i| shift[i] + step[i] * units[i]);
    }
    Ok(shift)
}

/// Of each group's rows, under its estimate or the only one, once that is moved by a step.
fn mean_log_likelihood(
    job: &Job,
    engine: &dyn Engine,
    domains: &[Domain],
    (estimates, step): (&[Option<Vec<f64>>], [f64; 2]),
    sample: &[&[Row]],
) -> Result<f64> {
    let parts = job.map(chunks(0..sample.len(), TASK_GROUPS), |groups| {
        let (mut sums, mut params) = ([0.0; 2], [0.0; 2]);
        for group in groups {
            let Some(own) = &estimates[group % estimates.len()] else { continue };
            domains.iter().enumerate().for_each(|(i, domain)| {
                params[i] = domain.constrain(domain.free(own[i]) + step[i])
            });
            for rows in sample[group].chunk_by(|a, b| a.size == b.size) {
                let member = engine.family().member(&params[..domains.len()], rows[0].size);
                let Some(member) = member.as_deref().and_then(|member| member.univariate()) else {
                    continue;
                };
                for row in rows {
                    let log = match row.is_exact() {
                        true => member.log_density(row.value),
                        false => member.log_interval(row.value, row.upper),
                    };
                    sums = [sums[0] + row.weight * log, sums[1] + row.weight];
                }
            }
        }
        Ok(sums)
    })?;
    let [total, weight] = [0, 1].map(|i| parts.iter().map(|sums| sums[i]).sum::<f64>());
    Ok(total / weight)
}

/// Where a function of so many values is highest, by Newton's method on differences, or else zero.
fn peak(function: impl Fn([f64; 2]) -> f64, size: usize) -> [f64; 2] {
    let objective = |point: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
        let at = |step: [f64; 2]| {
            function([0, 1].map(|i| point.get(i).map_or(0.0, |own| own + STEP * step[i])))
        };
        let (here, mut corner) = (at([0.0; 2]), 0.0);
        for i in 0..size {
            let [up, down] = [1.0, -1.0].map(|side| at([0, 1].map(|j| side * f64::from(i == j))));
            gradient[i] = (up - down) / (2.0 * STEP);
            curvature[i * (size + 1)] = (2.0 * here - up - down) / (STEP * STEP);
            corner += up;
        }
        if size == 2 {
            curvature[1..3].fill((corner - here - at([1.0; 2])) / (STEP * STEP));
        }
        here
    };
    let mut point = [0.0; 2];
    maximize(objective, &mut point[..size], STEP).map_or([0.0; 2], |()| point)
}
