//! Learns how fast rows go out of date, by predicting later rows from those before them.

use super::check::{Forecasts, Mean, Rule, Trials, mean_loss};
use crate::family::Row;
use crate::runtime::{Job, Result};

/// About so many forecasts judge each half-life.
const FORECASTS: usize = 1 << 11;
/// Each half-life that is tried is so many times shorter than the last. The loss is flat enough
/// for a parabola to find the best between them.
const STEP: f64 = 3.0;
/// A finite half-life must gain so many nats in all, and so many standard errors. Where nothing
/// drifts, the first has a chance of under 2% (Markov's inequality for a likelihood ratio).
const LEAST_GAIN: (f64, f64) = (4.0, 2.0);
/// A half-life must leave this share of the rows a forecast. Without a proper prior, a short one
/// leaves too few rows for an estimate.
const LEAST_SCORED: f64 = 0.98;

/// The half-life in the units of the ages, which is infinite unless another is clearly better.
pub fn learn(job: &Job, rule: Rule, sample: &[&[Row]]) -> Result<f64> {
    let span = |rows: &[Row]| {
        let ages = || rows.iter().map(|row| row.age);
        ages().fold(f64::MIN, f64::max) - ages().fold(f64::MAX, f64::min)
    };
    let telling = sample.iter().copied().filter(|rows| span(rows) > 0.0);
    let groups: Vec<&[Row]> = telling.take(FORECASTS).collect();
    if groups.is_empty() {
        return Ok(f64::INFINITY);
    }
    let total: f64 = groups.iter().map(|rows| span(rows)).sum();
    let rows: usize = groups.iter().map(|rows| rows.len()).sum();
    let score = |half_life: f64| {
        let (most, rate) = (FORECASTS / groups.len(), half_life.recip());
        let forecasts = Forecasts { most, rate, ..Forecasts::latest(groups.len()) };
        Trials::left_out(job, rule, &groups, 0, forecasts)?.score(job, rule, false)
    };
    let never = score(f64::INFINITY)?;
    let scored = mean_loss(&never, None).weight;

    let is_clear = |&Mean { value, error, weight }: &Mean| {
        -value * weight > LEAST_GAIN.0 && -value > LEAST_GAIN.1 * error
    };
    // From half a group's span down to a quarter of the time between two rows. Until one
    // has gained, a single rise in the loss may be chance.
    let (longest, shortest) = (0.5 * total / groups.len() as f64, 0.25 * total / rows as f64);
    let (mut tried, mut best): (Vec<Mean>, usize) = (Vec::new(), 0);
    let half_life = |place: f64| longest * STEP.powf(-place);
    while half_life(tried.len() as f64) > shortest && tried.len() < best + 3 {
        let excess = mean_loss(&score(half_life(tried.len() as f64))?, Some(&never));
        if !(excess.weight >= LEAST_SCORED * scored) {
            break;
        }
        tried.push(excess);
        best = if excess.value < tried[best].value { tried.len() - 1 } else { best };
        if is_clear(&tried[best]) && tried.len() > best + 1 {
            break;
        }
    }
    if !tried.iter().any(is_clear) {
        return Ok(f64::INFINITY);
    }
    let offset = match tried.get(best.wrapping_sub(1)..best + 2) {
        Some([a, b, c]) => 0.5 * (a.value - c.value) / (a.value - 2.0 * b.value + c.value),
        _ => 0.0,
    };
    Ok(half_life(best as f64 + if offset.is_finite() { offset } else { 0.0 }))
}
