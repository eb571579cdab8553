//! The rate for a convex loss of a linear predictor, where the rounds are cheap enough to repeat.

use faer::Mat;
use rand_distr::{Distribution, Poisson};

use super::{Choice, Rule, Steps, UNBOUNDED, refuse, solve};
use super::{allowed_half_width, degrees_of_freedom, normal_half_width};
use crate::gibbs::objective::Tempered;
use crate::gibbs::{Linear, Objective};
use crate::inference::rounds::Rounds;
use crate::inference::sampling::Gaussian;
use crate::linear::Problem;
use crate::numeric::order::quantile;
use crate::runtime::{Error, Job, Result, Status, stream};

/// Ten of them lie beyond the 95% quantile.
const RESAMPLES: usize = 200;

/// At this multiple of the rate, the posterior mean stands for the minimiser.
const SHARPENING: f64 = 1e3;
/// With so many degrees of freedom, and 100 a coefficient, the bootstrap is at its normal limit.
const MANY_ROWS: f64 = 2000.0;
/// The limit is also taken where the bootstrap would cost more than it adds: where the degrees of
/// freedom times the multiplications of a pass exceed this. At 100 of them, that is 0.3 s of work.
const BUDGET: f64 = 5e7;

pub fn choose(job: &Job, model: &Linear, rule: Rule, seed: u64) -> Result<Choice> {
    let mut search = Search { job, model, rounds: None };
    let start = model.typical_loss.recip();
    if !start.is_finite() {
        return Err(refuse(PERFECT));
    }
    let found = search.information(start).and_then(|found| match rule {
        Rule::Information => search.minimiser(found.0).map(|_| found),
        Rule::Calibrate => search.calibrate(found.0, f64::INFINITY, seed),
    });
    let (rate, met) = match found {
        // Many rows on one kink pin the minimiser, so every high rate covers it. The loss's own
        // scale is then as good as any, if it covers too.
        Err(Error::Refused { status: Status::Diverges, .. }) if rule == Rule::Calibrate => {
            search.rounds = None;
            search.calibrate(start, start, seed)?
        }
        found => found?,
    };
    Ok(Choice { rate, met, rounds: search.rounds })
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
        let rounds = self.rounds.as_ref().filter(|rounds| rounds.converged);
        rounds.map(|rounds| rounds.gaussian.clone()).ok_or(UNBOUNDED)
    }

    /// The rate at which rate²·tr(variance of the gradient), in standard coordinates, is the
    /// effective number of parameters. For a true log loss that is the rate 1.
    fn information(&mut self, start: f64) -> Result<(f64, bool)> {
        solve(start, Steps::information(0.02), |rate| {
            let gaussian = self.visit(rate)?;
            self.refuse_perfect_fit(&gaussian.mean)?;
            let from_prior =
                (&self.model.prior.information.root * &gaussian.factor).squared_norm_l2();
            let trace: f64 = self.scores(&gaussian).0.diagonal().column_vector().iter().sum();
            Ok((gaussian.size() as f64 - from_prior).max(1e-9) / (rate * rate * trace))
        })
    }

    /// The empirical risk minimiser. A coordinate that stays wide has no unique one.
    fn minimiser(&mut self, rate: f64) -> Result<Vec<Option<f64>>> {
        let (near, warm) = (self.visit(rate)?, self.rounds.clone());
        let sharp = self.sharpen(SHARPENING * rate, &near)?;
        self.refuse_perfect_fit(&sharp.mean)?;
        self.rounds = warm;
        // A unique minimiser narrows thirtyfold, by the root of the sharpening.
        let pinned = sharp.sd().into_iter().zip(near.sd()).map(|(sharp, near)| sharp < 0.2 * near);
        Ok(pinned.zip(sharp.mean).map(|(pinned, at)| pinned.then_some(at)).collect())
    }

    /// At so high a rate, rounding can keep the rounds from converging by their own sds. It is then
    /// enough that a second run leaves the mean where it was, by the sds of `near`.
    fn sharpen(&mut self, rate: f64, near: &Gaussian) -> Result<Gaussian> {
        let mut rounds = self.rounds.take().ok_or(UNBOUNDED)?;
        for _ in 0..2 {
            let before = rounds.gaussian.mean.clone();
            self.model.approximate(self.job, &mut rounds, rate)?;
            let mut moves = before.iter().zip(&rounds.gaussian.mean).zip(near.sd());
            let still = moves.all(|((before, after), sd)| (after - before).abs() < 0.1 * sd);
            if rounds.converged || (still && rounds.rate == rate) {
                return Ok(rounds.gaussian);
            }
        }
        // Another start, from the prior.
        self.visit(rate)
    }

    fn refuse_perfect_fit(&self, point: &[f64]) -> Result<()> {
        let (f, y) = (self.model.design.predictors(point), &self.model.design.y);
        let rounding = 1e-13 * f.iter().fold(0.0, |largest: f64, f| largest.max(f.abs()));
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
        let (mut f, mut slopes) =
            (self.model.design.predictors(&gaussian.mean), vec![0.0; design.rows()]);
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

    fn calibrate(&mut self, start: f64, highest: f64, seed: u64) -> Result<(f64, bool)> {
        let (job, model, centre) = (self.job, self.model, self.minimiser(start)?);
        let near = self.visit(start)?;
        let freedom = self.scores(&near).1;
        let cost = (model.design.rows() * (centre.len().pow(2) + 100)) as f64;
        let normal = freedom > MANY_ROWS.max(100.0 * centre.len() as f64).min(BUDGET / cost);
        let allowed = allowed_half_width(freedom);
        let mut resamples = vec![Rounds::new(near, start); if normal { 0 } else { RESAMPLES }];
        solve(start, Steps::coverage(0.05), |rate| {
            let whole = self.visit(rate)?;
            let factor =
                |half_width: f64| (allowed / half_width).powi(2).clamp(0.0, highest / rate);
            let errors = |gaussian: &Gaussian| -> Vec<f64> {
                let error = |(j, sd): (usize, f64)| {
                    (gaussian.mean[j] - centre[j].unwrap_or(whole.mean[j])) / sd
                };
                gaussian.sd().into_iter().enumerate().map(error).collect()
            };
            if normal {
                let sandwich = &whole.factor * self.scores(&whole).0 * whole.factor.transpose();
                let needed = |(j, (bias, sd)): (usize, (f64, f64))| {
                    normal_half_width(bias, rate * sandwich[(j, j)].sqrt() / sd)
                };
                let coordinates = errors(&whole).into_iter().zip(whole.sd()).enumerate();
                return Ok(factor(coordinates.map(needed).fold(0.0, f64::max)));
            }
            let refit = |(index, rounds): (usize, &mut Rounds)| {
                let weights = &resample(&model.design.weights, seed, index);
                Problem { weights, ..model.problem(job, rate) }.approximate(rounds, 0.05)?;
                // A resample without an answer does not cover.
                let unknown = || vec![f64::INFINITY; centre.len()];
                Ok(if rounds.converged { errors(&rounds.gaussian) } else { unknown() })
            };
            let half_width = needed_half_width(&job.map(resamples.iter_mut().enumerate(), refit)?);
            if half_width.is_infinite() && rate > start {
                Err(UNBOUNDED)
            } else {
                Ok(factor(half_width))
            }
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
fn needed_half_width(errors: &[Vec<f64>]) -> f64 {
    let of_coordinate =
        |j: usize| quantile(&mut errors.iter().map(|row| row[j].abs()).collect::<Vec<_>>(), 0.95);
    (0..errors[0].len()).map(of_coordinate).fold(0.0, f64::max)
}
