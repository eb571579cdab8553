//! Moves the priors' means to where the priors alone best predict the rows.

use crate::distribution::truncated;
use crate::estimate::Engine;
use crate::family::{Joint, Method, Row};
use crate::inference::Domain;
use crate::numeric::newton::maximize;
use crate::pooling::check::Rule;
use crate::runtime::{Job, Result, chunks};

/// The step of the differences in a free value, in natural units. It is long enough to pass over
/// kinks.
const STEP: f64 = 0.01;
/// Differences may point a little off the peak, so the search for it gets only so many tries.
const MOST_TRIES: usize = 12;
const TASK_GROUPS: usize = 256;

pub fn shifted(priors: &[Joint], shift: [f64; 2]) -> Vec<Joint> {
    priors
        .iter()
        .map(|prior| Joint { mean: [0, 1].map(|i| prior.mean[i] + shift[i]), ..*prior })
        .collect()
}

/// The shift at which the priors alone best predict the rows, by fixed-point steps: each moves the
/// priors as their estimates should move. Where the levels differ far more than the rows of a
/// group, the mean's spread has no say in the estimate, and stays near where it was.
pub fn best_shift(
    job: &Job,
    domains: &[Domain],
    rule: Rule,
    sample: &[&[Row]],
) -> Result<[f64; 2]> {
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
            for rows in sample[group].chunk_by(|a, b| (a.size, a.entry) == (b.size, b.entry)) {
                let member = engine.family().member(&params[..domains.len()], rows[0].size);
                let member = member.map(|member| truncated(rows[0].entry, member));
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

/// Near where a function of so many values is highest, by Newton's method on differences.
fn peak(function: impl Fn([f64; 2]) -> f64, size: usize) -> [f64; 2] {
    let (mut best, mut tries) = ((f64::NEG_INFINITY, [0.0; 2]), 0..MOST_TRIES);
    let objective = |point: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
        if tries.next().is_none() {
            return f64::NAN;
        }
        let place =
            |step: [f64; 2]| [0, 1].map(|i| point.get(i).map_or(0.0, |own| own + STEP * step[i]));
        let here = function(place([0.0; 2]));
        let along = |step: [f64; 2]| {
            let [up, down] = [1.0, -1.0].map(|side| function(place(step.map(|own| side * own))));
            ((up - down) / (2.0 * STEP), (2.0 * here - up - down) / (STEP * STEP))
        };
        for i in 0..size {
            (gradient[i], curvature[i * (size + 1)]) = along([0, 1].map(|j| f64::from(i == j)));
        }
        if size == 2 {
            let across = 0.5 * (along([1.0; 2]).1 - curvature[0] - curvature[3]);
            curvature[1..3].fill(across);
        }
        best = if here > best.0 { (here, place([0.0; 2])) } else { best };
        here
    };
    let mut point = [0.0; 2];
    maximize(objective, &mut point[..size], 0.05).map_or(best.1, |()| point)
}
