//! The rate for any loss, from each row's loss at draws of the posterior.

use faer::{Col, ColRef, Mat, MatRef};

use super::{
    Choice, Pace, RESAMPLES, RUNAWAY, Rule, allowed_reach, degrees_of_freedom, needed_reach,
    refuse, resample, settle,
};
use crate::gibbs::Objective;
use crate::gibbs::objective::Tempered;
use crate::posterior::rounds::Rounds;
use crate::posterior::sampling::{Belief, Smc, normalize, quantile};
use crate::runtime::{Job, Result, stream};

const DRAWS: usize = 1000;
/// Weights that leave fewer effective draws are replaced by their first-order effect.
const LEAST_ESS: f64 = 50.0;

pub fn choose(job: &Job, objective: &dyn Objective, rule: Rule, seed: u64) -> Result<Choice> {
    let mut search = Search { job, objective, seed, rounds: None, freedom: f64::NAN };
    let start = objective.natural_rate().map_or_else(|| search.first_rate(), Ok)?;
    let mut rate = settle(start, Pace::information(0.2), |rate| search.information(rate))?;
    if rule == Rule::Calibrate {
        let weights = objective.weights();
        let changes = job.map(0..RESAMPLES, |index| {
            Ok(resample(weights, seed, index)
                .iter()
                .zip(weights)
                .map(|(new, old)| new - old)
                .collect::<Vec<_>>())
        })?;
        let changes = changes.concat();
        let changes = MatRef::from_row_major_slice(&changes, RESAMPLES, weights.len());
        let allowed = allowed_reach(search.freedom);
        rate = settle(rate, Pace::coverage(0.1), |rate| {
            Ok((allowed / search.reach(rate, changes)?).powi(2))
        })?;
    }
    Ok(Choice { rate, rounds: search.rounds })
}

struct Search<'a> {
    job: &'a Job<'a>,
    objective: &'a dyn Objective,
    seed: u64,
    rounds: Option<Rounds>,
    /// The degrees of freedom at the last rate.
    freedom: f64,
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

    /// Under a matched rate, the posterior variances of the rows' log factors add up to the number
    /// of parameters. That needs no gradient.
    fn information(&mut self, rate: f64) -> Result<f64> {
        let (points, weights) = (self.draws(rate)?, self.objective.weights());
        let (size, count) = (self.objective.prior().size(), weights.iter().sum::<f64>());
        let losses = self.objective.losses(&points[..size * RESAMPLES])?;
        let mut losses = MatRef::from_row_major_slice(&losses, RESAMPLES, weights.len()).to_owned();
        let means = &losses * ColRef::from_slice(weights) / count;
        let spread = |mut row: faer::ColMut<f64>| {
            row -= &means;
            let centre = row.sum() / RESAMPLES as f64;
            row.iter().map(|loss| (loss - centre).powi(2)).sum::<f64>() / RESAMPLES as f64
        };
        let shares: Vec<f64> = losses.col_iter_mut().map(spread).collect();
        self.freedom = degrees_of_freedom(&shares, weights);
        let variance: f64 = shares.iter().zip(weights).map(|(share, weight)| share * weight).sum();
        if variance > 0.0 {
            Ok(size as f64 / (rate * rate * variance))
        } else {
            Err(refuse(RUNAWAY))
        }
    }

    /// Reweights the draws for each resample, whose `changes` to the weights are the rows.
    fn reach(&mut self, rate: f64, changes: MatRef<f64>) -> Result<f64> {
        let (mut points, size) = (self.draws(rate)?, self.objective.prior().size());
        let log_weights = self.objective.batches(self.job, &points, &|losses| {
            (changes * losses)
                .col_iter()
                .flat_map(|column| column.iter().map(|change| -rate * change))
                .collect()
        })?;
        points.chunks_mut(size).for_each(|point| self.objective.focus(point));
        let belief = Belief::Draws(points.clone(), size);
        let (mean, covariance) = (belief.mean(), belief.covariance());
        let standard = Mat::from_fn(size, DRAWS, |j, i| {
            (points[i * size + j] - mean[j]) / covariance[(j, j)].sqrt()
        });
        let squares = Mat::from_fn(size, DRAWS, |j, i| standard[(j, i)].powi(2));
        let errors = |index: usize| {
            let logs = Col::from_fn(DRAWS, |i| log_weights[i * RESAMPLES + index]);
            let mut weights: Vec<f64> = logs.iter().copied().collect();
            if normalize(&mut weights).1 < LEAST_ESS {
                return (&standard * logs).iter().map(|sum| sum / DRAWS as f64).collect();
            }
            let [first, second] =
                [&standard, &squares].map(|powers| powers * ColRef::from_slice(&weights));
            (0..size).map(|j| first[j] / (second[j] - first[j] * first[j]).sqrt()).collect()
        };
        Ok(needed_reach(&(0..RESAMPLES).map(errors).collect::<Vec<_>>()))
    }
}
