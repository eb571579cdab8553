//! The rate for any loss, from each row's loss at draws of the posterior.
//!
//! A resample's effect on the posterior mean is taken to first order, where it is a covariance
//! with the rows' losses. Reweighting the draws in full would fail just where it counts: a shift
//! of two sds leaves 2% of their effective number.

use faer::{ColRef, Mat, MatRef};

use super::{
    Choice, Pace, RUNAWAY, Rule, allowed_reach, degrees_of_freedom, normal_reach, refuse, settle,
};
use crate::gibbs::objective::{BATCH, Tempered};
use crate::gibbs::{Objective, Shape};
use crate::numeric::order::quantile;
use crate::posterior::rounds::Rounds;
use crate::posterior::sampling::{Belief, Smc};
use crate::runtime::{Job, Result, chunks, stream};

const DRAWS: usize = 1000;
const ZOOM: f64 = 30.0;
/// At this multiple of the rate, the posterior mean stands for the minimiser.
const SHARPENING: f64 = 30.0;

pub fn choose(job: &Job, objective: &dyn Objective, rule: Rule, seed: u64) -> Result<Choice> {
    let mut search = Search { job, objective, seed, rounds: None, sharp: Vec::new() };
    let start = objective.natural_rate().map_or_else(|| search.first_rate(), Ok)?;
    // In a small sample, a lower rate may only let the tails' huge losses in.
    let pace = Pace { gain: 0.3, ..Pace::information(0.2) };
    let mut rate = settle(start, pace, |rate| search.factor(rate, Rule::Information))?;
    if rule == Rule::Calibrate {
        let warm = search.rounds.clone();
        let points = search.draws(SHARPENING * rate)?;
        (search.sharp, search.rounds) = (search.standardize(&points).0, warm);
        rate = settle(rate, Pace::coverage(0.1), |rate| search.factor(rate, rule))?;
    }
    Ok(Choice { rate, rounds: search.rounds })
}

struct Search<'a> {
    job: &'a Job<'a>,
    objective: &'a dyn Objective,
    seed: u64,
    rounds: Option<Rounds>,
    /// Each coordinate's mean and sd at the sharpened rate.
    sharp: Vec<(f64, f64)>,
}

impl Search<'_> {
    /// The rate at which a typical draw of the prior costs one nat a row more than the best.
    fn first_rate(&self) -> Result<f64> {
        let mut points = vec![0.0; 200 * self.objective.prior().size()];
        self.objective.prior().gaussian.draw(&mut stream(self.seed, 0), &mut points);
        let mut totals = self.objective.totals(self.job, &points)?;
        totals.retain(|total| total.is_finite());
        totals.push(totals.first().copied().unwrap_or(0.0));
        let excess = quantile(&mut totals, 0.75) - quantile(&mut totals, 0.0);
        Ok(if excess > 0.0 { self.objective.weights().iter().sum::<f64>() / excess } else { 1.0 })
    }

    /// Rough draws at which the loss is finite: of the rounds, unless they are far off.
    fn draws(&mut self, rate: f64) -> Result<Vec<f64>> {
        let target = Tempered { job: self.job, objective: self.objective, rate };
        self.rounds = target.rounds(self.rounds.take())?.filter(|rounds| rounds.converged);
        if let Some(rounds) = &self.rounds {
            let check = target.check(&rounds.gaussian, self.seed)?;
            if let Some(gaussian) = check.corrected.filter(|_| check.efficiency > 0.3) {
                let mut points = vec![0.0; DRAWS * gaussian.size()];
                gaussian.draw(&mut stream(self.seed, 0), &mut points);
                if self.objective.totals(self.job, &points)?.iter().all(|total| total.is_finite()) {
                    return Ok(points);
                }
            }
        }
        Ok(Smc { particles: DRAWS }.sample(self.job, &target, self.seed)?.draws)
    }

    fn factor(&mut self, rate: f64, rule: Rule) -> Result<f64> {
        let (points, weights) = (self.draws(rate)?, self.objective.weights());
        let (moments, standard) = self.standardize(&points);
        let (variances, influence) = self.sensitivities(&points, &standard)?;
        let weighted = |values: &mut dyn Iterator<Item = f64>| {
            values.zip(weights).map(|(x, weight)| x * weight).sum::<f64>()
        };
        let variance = weighted(&mut variances.iter().copied());
        if !(variance > 0.0) {
            return Err(refuse(RUNAWAY));
        }
        // At a matched rate the variances of the rows' log factors add up to the dimension.
        if rule == Rule::Information {
            return Ok(influence.nrows() as f64 / (rate * rate * variance));
        }
        let spreads =
            influence.row_iter().map(|row| rate * weighted(&mut row.iter().map(|x| x * x)).sqrt());
        // A coordinate that stays wide has no unique minimiser.
        let biases = moments.iter().zip(&self.sharp).map(|((mean, sd), (centre, left))| {
            if *left < 0.5 * sd { (mean - centre) / sd } else { 0.0 }
        });
        let reach = biases.zip(spreads).map(|(bias, spread)| normal_reach(bias, spread));
        Ok((allowed_reach(degrees_of_freedom(&variances, weights)) / reach.fold(0.0, f64::max))
            .powi(2))
    }

    /// The mean and sd of each coordinate that is calibrated, and the points in those units.
    fn standardize(&self, points: &[f64]) -> (Vec<(f64, f64)>, Mat<f64>) {
        let (size, mut focused) = (self.objective.prior().size(), points.to_vec());
        focused.chunks_mut(size).for_each(|point| self.objective.focus(point));
        let belief = Belief::Draws(focused.clone(), size);
        let (mean, covariance) = (belief.mean(), belief.covariance());
        let moments: Vec<_> = (0..size).map(|j| (mean[j], covariance[(j, j)].sqrt())).collect();
        let standard =
            Mat::from_fn(size, DRAWS, |j, i| (focused[i * size + j] - moments[j].0) / moments[j].1);
        (moments, standard)
    }

    /// Where there are slopes and one mode, the draws are brought this many times closer to their
    /// mean. What is left is each row's gradient, free of the tails of a small sample.
    fn close_in(&self, points: &[f64]) -> (Vec<f64>, f64) {
        let zoom = match self.objective.shape() {
            Shape::Convex => ZOOM,
            Shape::Smooth if self.objective.natural_rate().is_some() => ZOOM,
            _ => return (points.to_vec(), 1.0),
        };
        let mean = Belief::Draws(points.to_vec(), self.objective.prior().size()).mean();
        let closer =
            points.iter().zip(mean.iter().cycle()).map(|(x, mean)| mean + (x - mean) / zoom);
        (closer.collect(), zoom)
    }

    /// The variance of each row's loss, less the mean loss, and its covariance with each
    /// standardised coordinate.
    fn sensitivities(&self, points: &[f64], standard: &Mat<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
        let (size, weights) = (self.objective.prior().size(), self.objective.weights());
        let (rows, count) = (weights.len(), weights.iter().sum::<f64>());
        let (points, zoom) = self.close_in(points);
        let first = self.objective.losses(&points[..size])?;
        let (mut sums, mut squares, mut influence) =
            (vec![0.0; rows], vec![0.0; rows], Mat::zeros(size, rows));
        for some in chunks(0..DRAWS, BATCH.div_ceil(rows)) {
            self.job.check(0.0)?;
            let mut losses = self.objective.losses(&points[some.start * size..some.end * size])?;
            for losses in losses.chunks_mut(rows) {
                losses
                    .iter_mut()
                    .zip(&first)
                    .for_each(|(loss, first)| *loss = zoom * (*loss - first));
                let level =
                    ColRef::from_slice(weights).transpose() * ColRef::from_slice(losses) / count;
                for ((loss, sum), square) in losses.iter_mut().zip(&mut sums).zip(&mut squares) {
                    *loss -= level;
                    (*sum, *square) = (*sum + *loss, *square + *loss * *loss);
                }
            }
            influence += standard.get(.., some.clone())
                * MatRef::from_row_major_slice(&losses, some.len(), rows);
        }
        let draws = DRAWS as f64;
        let variances =
            sums.iter().zip(squares).map(|(sum, square)| (square - sum * sum / draws) / draws);
        Ok((variances.collect(), influence / draws))
    }
}
