//! Learns the curve G that makes the left-out rows' probabilities G(F(x)) uniform.
//!
//! It is a penalised maximum likelihood estimate. A count or a censored row gives an interval of F,
//! and counts by the probability of that interval. The penalty is a normal prior around the
//! identity, whose width is chosen by Laplace's approximation to the marginal likelihood.

use std::collections::BTreeMap;

use super::check::{Rule, Scored};
use crate::distribution::{Calibration, Curve, log_between};
use crate::family::Row;
use crate::numeric::elementary::logistic;
use crate::numeric::matrix::cholesky;
use crate::numeric::newton::maximize;
use crate::runtime::{Job, Result};

const SIZE: usize = 3 * Curve::SIZE;
/// On the squashed scale, the ends of an interval are rounded to so many parts of a unit, and an
/// exact row to a cell of `CELL` such parts. That moves the 0.1% point by under 6% of its
/// probability.
const PARTS: f64 = 64.0;
const CELL: i32 = 4;
/// Beyond this squashed value, log odds of 400, all rows share one cell.
const FARTHEST: i32 = 6 * PARTS as i32;
/// The places of groups among the curves are rounded to so many steps of a unit.
const SIZE_STEPS: f64 = 30.0;
/// So many groups show what the prior is worth, which counts as at least and at most so many rows.
const WORTH_GROUPS: usize = 256;
const WORTHS: (f64, f64) = (1.0, 16.0);
/// The curves are extended to larger groups as if it were worth so many times more. A family's
/// faults grow faster than the doubt of its parameters fades, and too wide a tail is the safer
/// error.
const CAUTION: f64 = 2.0;
/// The sds by which the log slope may change from knot to knot, from a slight bend to an edge.
const ROUGHNESS: [f64; 3] = [0.06, 0.2, 0.6];
/// A curve must beat the identity by odds of twenty to one.
const LEAST_EVIDENCE: f64 = 3.0;
/// The outer product of gradients overstates the curvature of a row with less log probability.
const UNLIKELY: f64 = -12.0;

/// For each size of group, the weight of the rows in each interval.
struct Tally(BTreeMap<i32, BTreeMap<[i32; 2], f64>>);

impl Tally {
    fn new<'a>(blank: &Calibration, rows: impl Iterator<Item = &'a Scored>) -> Self {
        let mut sizes = BTreeMap::<_, BTreeMap<_, _>>::new();
        for row in rows.filter(|row| row.predictive[0] <= row.predictive[1]) {
            let (edge, last) = (f64::from(FARTHEST + CELL), FARTHEST / CELL);
            let [low, high] =
                row.predictive.map(|end| (PARTS * Curve::squash(end)).clamp(-edge, edge));
            let cell =
                ((low.midpoint(high) / f64::from(CELL)).floor() as i32).clamp(-last - 1, last);
            let ends = match high - low < f64::from(CELL) {
                true => [cell * CELL, (cell + 1) * CELL],
                false => [(low.round() as i32).min(FARTHEST), (high.round() as i32).max(-FARTHEST)],
            };
            let size = (SIZE_STEPS * blank.place(row.n)).round() as i32;
            *sizes.entry(size).or_default().entry(ends).or_default() += row.weight;
        }
        Self(sizes)
    }

    /// Adds the gradient, and the outer products of the rows' gradients as the curvature (Berndt,
    /// Hall, Hall and Hausman, 1974).
    fn log_likelihood(&self, numbers: &[f64], gradient: &mut [f64], curvature: &mut [f64]) -> f64 {
        const K: usize = Curve::SIZE;
        let (calibration, mut total) = (unpack(numbers), 0.0);
        for (&size, cells) in &self.0 {
            let place = f64::from(size) / SIZE_STEPS;
            let (curve, mut slopes, mut products) =
                (calibration.curve_at(place), [0.0; K], [[0.0; K]; K]);
            let end = |place: i32| match place.abs() > FARTHEST {
                true => (f64::INFINITY.copysign(place.into()), [0.0; K]),
                false => curve.with_gradient(f64::from(place) / PARTS),
            };
            for (ends, weight) in cells {
                let [(low, of_low), (high, of_high)] = ends.map(end);
                let (log, narrowness) = (log_between(low, high), (high - low).exp_m1().recip());
                let (up, down) = (logistic(-high) + narrowness, logistic(low) + narrowness);
                let own: [f64; K] = std::array::from_fn(|i| up * of_high[i] - down * of_low[i]);
                let share = weight / (log / UNLIKELY).max(1.0);
                total += weight * log;
                for i in 0..K {
                    slopes[i] += weight * own[i];
                    (0..K).for_each(|j| products[i][j] += share * own[i] * own[j]);
                }
            }
            let shares = Calibration::shares(place);
            for i in 0..SIZE {
                gradient[i] += shares[i / K] * slopes[i % K];
                for j in 0..SIZE {
                    curvature[i * SIZE + j] +=
                        shares[i / K] * shares[j / K] * products[i % K][j % K];
                }
            }
        }
        total
    }

    /// The best curves at this roughness, and their log marginal likelihood.
    fn fit(&self, roughness: f64) -> Option<(Calibration, f64)> {
        let (precision, mut numbers) = (prior_precision(roughness), vec![0.0; SIZE]);
        let objective = |numbers: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
            let pull = |row: &[f64]| row.iter().zip(numbers).map(|(a, b)| -a * b).sum::<f64>();
            gradient.iter_mut().zip(precision.chunks(SIZE)).for_each(|(own, row)| *own = pull(row));
            curvature.copy_from_slice(&precision);
            0.5 * -pull(gradient) + self.log_likelihood(numbers, gradient, curvature)
        };
        // A twentieth of a standard error is near enough.
        maximize(objective, &mut numbers, 0.05).ok()?;
        let mut curvature = vec![0.0; SIZE * SIZE];
        let peak = objective(&numbers, &mut [0.0; SIZE], &mut curvature);
        let half_log_det = |matrix: &[f64]| {
            cholesky(matrix, SIZE).map(|root| (0..SIZE).map(|i| root[(i, i)].ln()).sum::<f64>())
        };
        Some((unpack(&numbers), peak + half_log_det(&precision)? - half_log_det(&curvature)?))
    }
}

fn unpack(numbers: &[f64]) -> Calibration {
    Calibration {
        curves: std::array::from_fn(|anchor| numbers.as_chunks().0[anchor]),
        ..Calibration::IDENTITY
    }
}

/// Each curve's log slopes are a stationary autoregression around zero. The curves of one row and
/// of many are alike, and the latter bends further, since no doubt of the parameters hides the
/// family's faults. That of no rows tells how groups differ, which is another matter.
fn prior_precision(roughness: f64) -> Vec<f64> {
    const MEMORY: f64 = 0.9;
    const LIKENESS: f64 = 0.8;
    const SIZES: [f64; 3] = [1.0, 1.0, 1.7];
    let within = |i: usize, j: usize| match (i.min(j), i.abs_diff(j)) {
        (0, apart) => f64::from(apart == 0),
        (first, 0) if first == 1 || first == Curve::SIZE - 1 => 1.0,
        (_, 0) => 1.0 + MEMORY * MEMORY,
        (_, apart) => -MEMORY * f64::from(apart == 1),
    };
    let across = |a: usize, b: usize| match (a.min(b), a == b) {
        (0, same) => f64::from(same),
        (_, same) => (if same { 1.0 } else { -LIKENESS }) / (1.0 - LIKENESS * LIKENESS),
    };
    let entry = |i: usize, j: usize| {
        let (a, b) = (i / Curve::SIZE, j / Curve::SIZE);
        across(a, b) / (SIZES[a] * SIZES[b]) * within(i % Curve::SIZE, j % Curve::SIZE)
    };
    (0..SIZE * SIZE).map(|at| entry(at / SIZE, at % SIZE) / (roughness * roughness)).collect()
}

/// The k for which the posterior variance of the parameter that is learned most slowly is about
/// k/(k + n) of the prior's.
pub fn prior_worth(rule: Rule, sample: &[&[Row]]) -> Result<f64> {
    let (mut left, mut gone) = (0.0, 0.0);
    for (group, rows) in sample.iter().enumerate().take(WORTH_GROUPS) {
        let mut summary = rule.summarize(rows)?;
        let n = summary[0];
        rule.engine.summarizer()?.reweigh(&mut summary, rule.row_weight);
        let moments = rule
            .prior(group)
            .filter(|_| n > 0.0)
            .and_then(|prior| rule.engine.moments(&summary, prior));
        let Some((_, [_, _, first, _, _, last])) = moments else { continue };
        let share = first.max(last).min(1.0);
        (left, gone) = (left + share, gone + (1.0 - share) / n);
    }
    Ok(if gone > 0.0 { (CAUTION * left / gone).clamp(WORTHS.0, WORTHS.1) } else { WORTHS.1 })
}

pub fn learn<'a>(
    job: &Job,
    worth: f64,
    rows: impl Iterator<Item = &'a Scored>,
) -> Result<Calibration> {
    let tally = Tally::new(&Calibration { worth, ..Calibration::IDENTITY }, rows);
    let plain = tally.log_likelihood(&[0.0; SIZE], &mut [0.0; SIZE], &mut vec![0.0; SIZE * SIZE]);
    let fits = job.map(ROUGHNESS, |roughness| Ok(tally.fit(roughness)))?;
    let best = fits.into_iter().flatten().max_by(|a, b| a.1.total_cmp(&b.1));
    let (calibration, evidence) = best.ok_or_else(super::no_convergence)?;
    Ok(if evidence > plain + LEAST_EVIDENCE {
        Calibration { worth, ..calibration }
    } else {
        Calibration::IDENTITY
    })
}
