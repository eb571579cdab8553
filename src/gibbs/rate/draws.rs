//! The rate for any loss, from each row's loss at draws of the posterior.
//!
//! A resample's effect on the posterior mean is taken to first order, where it is a covariance
//! with the rows' losses. Reweighting the draws in full would fail just where it counts: a shift
//! of two sds leaves 2% of their effective number.
//!
//! Where the loss has jumps, much of a resample's effect is not a shift: it digs new dips, to which
//! the minimiser leaps. So the shift is scaled up to the whole variance of the resample's log
//! weight.

use faer::{ColRef, Mat};

use super::{Choice, Rule, Steps, UNBOUNDED, solve};
use super::{allowed_half_width, degrees_of_freedom, normal_half_width};
use crate::gibbs::objective::{BATCH, Tempered};
use crate::gibbs::{Objective, Shape};
use crate::inference::rounds::Rounds;
use crate::inference::sampling::{Approximation, Smc};
use crate::numeric::matrix::{columns, spectral};
use crate::numeric::order::quantile;
use crate::runtime::{Job, Result, chunks, settle, stream};

const DRAWS: usize = 1000;
/// How many times closer to their mean the draws are brought, to measure gradients.
const ZOOM: f64 = 30.0;
/// At this multiple of the rate, the posterior mean stands for the minimiser.
const SHARPENING: f64 = 30.0;
/// The shift's variance is divided by this power of its share. At 1 it becomes the whole variance,
/// which leaves no margin for data that look sharp by chance, and so get a high rate.
const LEAPS: f64 = 1.5;
/// A draw is an outlier beyond this many interquartile ranges from the quartiles: 6 sds of a
/// normal.
const OUTLYING: f64 = 4.0;

pub fn choose(job: &Job, objective: &dyn Objective, rule: Rule, seed: u64) -> Result<Choice> {
    let mut search =
        Search { job, objective, seed, rounds: None, sharp: Vec::new(), share: 1.0, peak: None };
    let start = objective.facts().natural_rate.map_or_else(|| search.first_rate(), Ok)?;
    // In a small sample, a lower rate may only let the tails' huge losses in.
    let steps = Steps { gain: 0.3, ..Steps::information(0.2) };
    let (mut rate, mut met) = search.solve(start, steps, Rule::Information)?;
    if rule == Rule::Calibrate {
        let warm = search.rounds.clone();
        let points = search.draws(SHARPENING * rate)?;
        (search.sharp, search.rounds) = (search.standardize(&points).0, warm);
        // A loss with jumps needs a much lower rate, which is safer to approach from below.
        (rate, met) = search.solve(rate * search.share.max(0.3), Steps::coverage(0.1), rule)?;
    }
    Ok(Choice { rate, met, rounds: search.rounds })
}

struct Search<'a> {
    job: &'a Job<'a>,
    objective: &'a dyn Objective,
    seed: u64,
    rounds: Option<Rounds>,
    /// Each coordinate's mean and sd at the sharpened rate.
    sharp: Vec<(f64, f64)>,
    /// At the last trial, the share of a resample's effect that was a shift.
    share: f64,
    /// Of the rates that were too low, the one at which resampling mattered most.
    peak: Option<Peak>,
}

#[derive(Clone, Copy)]
struct Peak {
    rate: f64,
    /// The variance of a resample's log weight.
    noise: f64,
    /// Whether a higher rate had much less of it.
    passed: bool,
}

impl Search<'_> {
    /// At a high rate, a loss with jumps traps the posterior on one flat step, where resampling
    /// seems not to matter. If that begins before any rate is too high, the search ends there.
    fn solve(&mut self, start: f64, steps: Steps, rule: Rule) -> Result<(f64, bool)> {
        let found = solve(start, steps, |rate| self.factor(rate, rule));
        match self.peak.take().filter(|peak| peak.passed) {
            Some(peak) => Ok(settle(found)?.unwrap_or((peak.rate, false))),
            None => found,
        }
    }

    /// Whether the loss has slopes and one mode.
    fn is_regular(&self) -> bool {
        match self.objective.facts().shape {
            Shape::Convex => true,
            Shape::Smooth => self.objective.facts().natural_rate.is_some(),
            Shape::GradientFree => false,
        }
    }

    /// The rate at which a typical draw of the prior costs one nat a row more than the best. A loss
    /// that may have jumps starts √n times lower, where no chance dip can trap the posterior.
    fn first_rate(&self) -> Result<f64> {
        let points = self.objective.prior().gaussian.sample(&mut stream(self.seed, 0), 200);
        let mut totals = self.objective.totals(self.job, &points)?;
        totals.retain(|total| total.is_finite());
        totals.push(totals.first().copied().unwrap_or(0.0));
        let excess = quantile(&mut totals, 0.75) - quantile(&mut totals, 0.0);
        let count: f64 = self.objective.facts().weights.iter().sum();
        let nats = if self.is_regular() { count } else { count.sqrt() };
        Ok(if excess > 0.0 { nats / excess } else { 1.0 })
    }

    /// GradientFree draws at which the loss is finite: of the rounds, unless they are far off.
    fn draws(&mut self, rate: f64) -> Result<Vec<f64>> {
        let target = Tempered { job: self.job, objective: self.objective, rate };
        self.rounds = target.rounds(self.rounds.take())?.filter(|rounds| rounds.converged);
        if let Some(rounds) = &self.rounds
            && let Some(gaussian) = target.check(&rounds.gaussian, self.seed)?.correction()
        {
            let points = gaussian.sample(&mut stream(self.seed, 0), DRAWS);
            if self.objective.totals(self.job, &points)?.iter().all(|total| total.is_finite()) {
                return Ok(points);
            }
        }
        let points = Smc { particles: DRAWS }.sample(self.job, &target, self.seed)?.draws;
        Ok(if self.is_regular() { points } else { bulk(&points) })
    }

    fn factor(&mut self, rate: f64, rule: Rule) -> Result<f64> {
        let (points, weights) = (self.draws(rate)?, self.objective.facts().weights);
        let (moments, standard) = self.standardize(&points);
        let (variances, influence) = self.sensitivities(&points, &standard)?;
        let frequencies = ColRef::from_slice(weights);
        let noise = rate * rate * (ColRef::from_slice(&variances).transpose() * frequencies);
        if let Some(peak) = &mut self.peak {
            peak.passed = rate > peak.rate && noise < 0.5 * peak.noise;
        }
        if !(noise > 0.0) || self.peak.is_some_and(|peak| peak.passed) {
            return Err(UNBOUNDED);
        }
        // The covariance of the mean's shift, and the share of the noise that is such a shift.
        let shifts = rate * rate * (&influence * frequencies.as_diagonal() * influence.transpose());
        let share =
            if self.is_regular() { 1.0 } else { (explained(&standard, &shifts) / noise).min(1.0) };
        self.share = share;
        let factor = match rule {
            // At a matched rate the variances of the rows' log factors add up to the dimension.
            Rule::Information => influence.nrows() as f64 / noise,
            Rule::Calibrate => {
                let half_width = |j: usize| {
                    let ((mean, sd), (centre, left)) = (moments[j], self.sharp[j]);
                    // A coordinate that stays wide has no unique minimiser.
                    let bias = if left < 0.5 * sd { (mean - centre) / sd } else { 0.0 };
                    normal_half_width(bias, (shifts[(j, j)] / share.powf(LEAPS)).sqrt())
                };
                let half_width = (0..moments.len()).map(half_width).fold(0.0, f64::max);
                (allowed_half_width(degrees_of_freedom(&variances, weights)) / half_width).powi(2)
            }
        };
        if !self.is_regular() && factor > 1.0 && self.peak.is_none_or(|peak| noise > peak.noise) {
            self.peak = Some(Peak { rate, noise, passed: false });
        }
        // The noise grows as the rate where it is all shift, and faster where it is not.
        Ok(factor.powf(1.0 / (2.0 - share)))
    }

    /// The mean and sd of each coordinate that is calibrated, and the points in those units.
    fn standardize(&self, points: &[f64]) -> (Vec<(f64, f64)>, Mat<f64>) {
        let (size, mut focused) = (self.objective.prior().size(), points.to_vec());
        focused.chunks_mut(size).for_each(|point| self.objective.focus(point));
        let approximation = Approximation::Draws(focused.clone(), size);
        let moments: Vec<_> = approximation.mean().into_iter().zip(approximation.sds()).collect();
        let standard =
            Mat::from_fn(size, DRAWS, |j, i| (focused[i * size + j] - moments[j].0) / moments[j].1);
        (moments, standard)
    }

    /// Where there are slopes and one mode, the draws are brought this many times closer to their
    /// mean. What is left is each row's gradient, free of the tails of a small sample.
    fn close_in(&self, points: &[f64]) -> (Vec<f64>, f64) {
        if !self.is_regular() {
            return (points.to_vec(), 1.0);
        }
        let mean = Approximation::Draws(points.to_vec(), self.objective.prior().size()).mean();
        let closer =
            points.iter().zip(mean.iter().cycle()).map(|(x, mean)| mean + (x - mean) / ZOOM);
        (closer.collect(), ZOOM)
    }

    /// The variance of each row's loss, less the mean loss, and its covariance with each
    /// standardised coordinate.
    fn sensitivities(&self, points: &[f64], standard: &Mat<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
        let (size, weights) = (self.objective.prior().size(), self.objective.facts().weights);
        let (rows, count) = (weights.len(), weights.iter().sum::<f64>());
        let (points, zoom) = self.close_in(points);
        let first = self.objective.losses(&points[..size])?;
        let (mut sums, mut squares, mut influence) =
            (vec![0.0; rows], vec![0.0; rows], Mat::zeros(size, rows));
        for some in chunks(0..DRAWS, BATCH.div_ceil(rows)) {
            self.job.check(0.0)?;
            let mut losses = self.objective.losses(&points[some.start * size..some.end * size])?;
            for losses in losses.chunks_mut(rows) {
                losses.iter_mut().zip(&first).for_each(|(loss, at)| *loss = zoom * (*loss - at));
                let level =
                    ColRef::from_slice(weights).transpose() * ColRef::from_slice(losses) / count;
                for ((loss, sum), square) in losses.iter_mut().zip(&mut sums).zip(&mut squares) {
                    *loss -= level;
                    (*sum, *square) = (*sum + *loss, *square + *loss * *loss);
                }
            }
            influence += standard.get(.., some) * columns(&losses, rows).transpose();
        }
        let draws = DRAWS as f64;
        let variances =
            sums.iter().zip(squares).map(|(sum, square)| (square - sum * sum / draws) / draws);
        Ok((variances.collect(), influence / draws))
    }
}

/// The variance of a resample's log weight that is linear in the coordinates, tr(C⁻¹·shifts) for
/// their correlation matrix C.
fn explained(standard: &Mat<f64>, shifts: &Mat<f64>) -> f64 {
    let correlation = standard * standard.transpose() / DRAWS as f64;
    // Directions that rounding leaves no variance explain nothing.
    let inverse = spectral(correlation.as_ref(), |x| if x > 1e-12 { x.recip() } else { 0.0 });
    (inverse * shifts).diagonal().column_vector().sum()
}

/// The draws, with copies of the others in place of outliers. A bounded loss leaves a few all over
/// the prior, which would decide every moment and yet move no interval.
fn bulk(points: &[f64]) -> Vec<f64> {
    let size = points.len() / DRAWS;
    let range = |j: usize| {
        let mut column: Vec<f64> = points[j..].iter().step_by(size).copied().collect();
        let [low, high] = [0.25, 0.75].map(|p| quantile(&mut column, p));
        low - OUTLYING * (high - low)..=high + OUTLYING * (high - low)
    };
    let ranges: Vec<_> = (0..size).map(range).collect();
    let inside = |point: &&[f64]| ranges.iter().zip(*point).all(|(range, x)| range.contains(x));
    let kept: Vec<f64> =
        points.chunks(size).filter(inside).cycle().take(DRAWS).flatten().copied().collect();
    if kept.is_empty() { points.to_vec() } else { kept }
}
