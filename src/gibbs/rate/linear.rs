//! The rate for a convex loss of a linear predictor, where the rounds are cheap enough to repeat.

use faer::{Mat, MatRef};
use rand_distr::{Distribution, Poisson};

use super::{
    Choice, Pace, RUNAWAY, Rule, allowed_reach, degrees_of_freedom, normal_reach, refuse, settle,
};
use crate::gibbs::objective::Tempered;
use crate::gibbs::{Linear, Objective};
use crate::linear::Problem;
use crate::numeric::order::quantile;
use crate::posterior::rounds::Rounds;
use crate::posterior::sampling::Gaussian;
use crate::runtime::{Error, Job, Result, stream};

const RESAMPLES: usize = 200;

/// At this multiple of the rate, the posterior mean stands for the minimiser.
const SHARPENING: f64 = 1e3;
/// With so many degrees of freedom, and 100 a coefficient, the bootstrap is at its normal limit.
const MANY_ROWS: f64 = 2000.0;

pub fn choose(job: &Job, model: &Linear, rule: Rule, seed: u64) -> Result<Choice> {
    let mut search = Search { job, model, rounds: None };
    let start = model.risk(job, &model.prior.gaussian.mean)?.recip();
    if !start.is_finite() {
        return Err(refuse(PERFECT));
    }
    let found = search.information(start).and_then(|rate| match rule {
        Rule::Information => search.minimiser(rate).map(|_| rate),
        Rule::Calibrate => search.calibrate(rate, f64::INFINITY, seed),
    });
    let rate = match found {
        // Many rows on one kink pin the minimiser, so every high rate covers it. The loss's own
        // scale is then as good as any, if it covers too.
        Err(Error::NoEstimate(cause)) if rule == Rule::Calibrate && cause.contains(RUNAWAY) => {
            search.rounds = None;
            search.calibrate(start, start, seed)?
        }
        found => found?,
    };
    Ok(Choice { rate, rounds: search.rounds })
}

const PERFECT: &str = "the fit is perfect, so it would grow without limit";

struct Search<'a> {
    job: &'a Job<'a>,
    model: &'a Linear,
    rounds: Option<Rounds>,
}

impl Search<'_> {
    fn visit(&mut self, rate: f64) -> Result<Gaussian> {
        let target = Tempered { job: self.job, objective: self.model, rate };
        self.rounds = target.rounds(self.rounds.take())?;
        let rounds = self.rounds.as_ref().filter(|rounds| rounds.rate == rate);
        rounds.map(|rounds| rounds.gaussian.clone()).ok_or_else(|| refuse(RUNAWAY))
    }

    fn information(&mut self, start: f64) -> Result<f64> {
        let rate = settle(start, Pace::information(0.02), |rate| {
            let gaussian = self.visit(rate)?;
            self.refuse_perfect_fit(&gaussian.mean)?;
            let held = (&self.model.prior.anchor.root * &gaussian.factor).squared_norm_l2();
            let trace: f64 = self.scores(&gaussian).0.diagonal().column_vector().iter().sum();
            Ok((gaussian.size() as f64 - held).max(1e-9) / (rate * rate * trace))
        })?;
        let converged = self.rounds.as_ref().is_some_and(|rounds| rounds.converged);
        if converged || rate < 1e3 * start { Ok(rate) } else { Err(refuse(RUNAWAY)) }
    }

    /// The empirical risk minimiser. A coordinate that stays wide has no unique one.
    fn minimiser(&mut self, rate: f64) -> Result<Vec<Option<f64>>> {
        let (near, warm) = (self.visit(rate)?, self.rounds.clone());
        let sharp = self.visit(SHARPENING * rate)?;
        self.refuse_perfect_fit(&sharp.mean)?;
        self.rounds = warm;
        let pinned = sharp.sd().into_iter().zip(near.sd()).map(|(sharp, near)| sharp < 0.2 * near);
        Ok(pinned.zip(sharp.mean).map(|(pinned, at)| pinned.then_some(at)).collect())
    }

    fn predictors(&self, point: &[f64]) -> Vec<f64> {
        self.model.design.predictors(MatRef::from_column_major_slice(point, point.len(), 1))
    }

    fn refuse_perfect_fit(&self, point: &[f64]) -> Result<()> {
        let (f, y) = (self.predictors(point), &self.model.design.y);
        let rounding = 1e-13 * y.iter().fold(0.0, |largest: f64, y| largest.max(y.abs()));
        match self.model.classifies {
            true if f.iter().all(|&margin| margin > 0.0) => {
                Err(refuse("the classes are separable, so it would grow without limit"))
            }
            false if f.iter().zip(y).all(|(f, y)| (f - y).abs() <= rounding) => {
                Err(refuse(PERFECT))
            }
            _ => Ok(()),
        }
    }

    /// The variance of the total's gradient at the mean, in standard coordinates, and its
    /// degrees of freedom.
    fn scores(&self, gaussian: &Gaussian) -> (Mat<f64>, f64) {
        let (design, size) = (&self.model.design, gaussian.size());
        let (mut f, mut slopes) = (self.predictors(&gaussian.mean), vec![0.0; design.rows()]);
        self.model.loss.slopes(&design.y, &mut f, &mut slopes);
        let (mut variance, mut shares) =
            (Mat::zeros(size, size), Vec::with_capacity(design.rows()));
        for (block, x) in design.blocks.iter().enumerate() {
            let mut scores = x * &gaussian.factor;
            for (mut score, i) in scores.row_iter_mut().zip(design.span(block)) {
                shares.push(slopes[i].powi(2) * score.squared_norm_l2());
                score *= slopes[i] * design.weights[i].sqrt();
            }
            variance += scores.transpose() * &scores;
        }
        (variance, degrees_of_freedom(&shares, &design.weights))
    }

    fn calibrate(&mut self, start: f64, highest: f64, seed: u64) -> Result<f64> {
        let (job, model, centre) = (self.job, self.model, self.minimiser(start)?);
        let near = self.visit(start)?;
        let freedom = self.scores(&near).1;
        let (normal, allowed) =
            (freedom > MANY_ROWS.max(100.0 * centre.len() as f64), allowed_reach(freedom));
        let mut resamples = vec![Rounds::new(near, start); if normal { 0 } else { RESAMPLES }];
        settle(start, Pace::coverage(0.05), |rate| {
            let whole = self.visit(rate)?;
            let factor = |reach: f64| (allowed / reach).powi(2).clamp(0.0, highest / rate);
            let errors = |gaussian: &Gaussian| -> Vec<f64> {
                let error = |(j, sd): (usize, f64)| {
                    (gaussian.mean[j] - centre[j].unwrap_or(whole.mean[j])) / sd
                };
                gaussian.sd().into_iter().enumerate().map(error).collect()
            };
            if normal {
                let sandwich = &whole.factor * self.scores(&whole).0 * whole.factor.transpose();
                let reaches =
                    errors(&whole).into_iter().zip(whole.sd()).enumerate().map(
                        |(j, (bias, sd))| normal_reach(bias, rate * sandwich[(j, j)].sqrt() / sd),
                    );
                return Ok(factor(reaches.fold(0.0, f64::max)));
            }
            let refit = |(index, rounds): (usize, &mut Rounds)| {
                let weights = &resample(model.weights(), seed, index);
                Problem { weights, ..model.problem(job, rate) }.approximate(rounds, 0.05)?;
                Ok(errors(&rounds.gaussian))
            };
            Ok(factor(needed_reach(&job.map(resamples.iter_mut().enumerate(), refit)?)))
        })
    }
}

/// The frequencies of one bootstrap resample. Poisson counts treat a weight as so many copies.
fn resample(weights: &[f64], seed: u64, index: usize) -> Vec<f64> {
    let (rng, once) = (&mut stream(!seed, index), Poisson::new(1.0));
    let draw = |&weight: &f64| {
        let counts = if weight == 1.0 { once } else { Poisson::new(weight) };
        counts.map_or(weight, |counts| counts.sample(rng))
    };
    weights.iter().map(draw).collect()
}

/// The largest over the coordinates of the 95% quantile of the resamples' errors, which are in
/// units of their own sds.
fn needed_reach(errors: &[Vec<f64>]) -> f64 {
    let of_coordinate =
        |j: usize| quantile(&mut errors.iter().map(|row| row[j].abs()).collect::<Vec<_>>(), 0.95);
    (0..errors[0].len()).map(of_coordinate).fold(0.0, f64::max)
}
