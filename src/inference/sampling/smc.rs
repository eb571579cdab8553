//! Sequential Monte Carlo from the prior to the posterior, through adaptively chosen powers of
//! the likelihood. It needs no gradient, and keeps distant modes in proportion.

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::{Exp1, StandardNormal};

use super::{Gaussian, normalize, select_rows, systematic};
use crate::numeric::matrix::columns_mut;
use crate::numeric::root::Bracket;
use crate::runtime::{Error, Job, Result, Stream, fill, stream};

const MAX_STAGES: usize = 500;
/// Each stage keeps this share of the effective sample size.
const KEPT: f64 = 0.5;

/// A posterior that is evaluated on many points at once, one row for each.
pub trait Target {
    fn size(&self) -> usize;

    fn draw_prior(&self, rng: &mut Stream, points: &mut [f64]) -> Result<()>;

    /// −∞ outside the prior's support.
    fn log_prior(&self, points: &[f64], out: &mut [f64]) -> Result<()>;

    /// Is only asked about points in the prior's support. It may be −∞; NaN and +∞ are errors.
    fn log_likelihood(&self, points: &[f64], out: &mut [f64]) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct Smc {
    pub particles: usize,
}

/// Equally weighted draws.
#[derive(Clone, Debug)]
pub struct Particles {
    /// One row for each draw, in random order.
    pub draws: Vec<f64>,
    /// The effective sample size. Each stage's weights add to the variance of a mean, and its moves
    /// keep the share of that excess that is their squared correlation. So stuck moves show here.
    pub ess: f64,
    pub stages: usize,
    /// The log of the likelihood's mean under the prior.
    pub log_evidence: f64,
}

impl Smc {
    pub fn sample(self, job: &Job, target: &dyn Target, seed: u64) -> Result<Particles> {
        let rng = &mut stream(seed, 0);
        let mut points = vec![0.0; self.particles * target.size()];
        target.draw_prior(rng, &mut points)?;
        let mut population = Population::new(target, points, None)?;
        let (mut power, mut log_evidence, mut excess) = (0.0, 0.0, 0.0);
        // The usual scale of differential evolution (ter Braak, 2006).
        let mut moves = Moves { job, target, scale: 2.38 / (2.0 * target.size() as f64).sqrt() };
        for stages in 1..=MAX_STAGES {
            let step = population.next_step(1.0 - power)?;
            let mut weights = population.log_weights(step);
            let (log_total, ess) = normalize(&mut weights);
            let last = step == 1.0 - power;
            power += step;
            log_evidence += log_total - (self.particles as f64).ln();
            let bulk = Gaussian::from_rows(&population.points, &weights).ok_or_else(|| {
                Error::NoEstimate(
                    "the particles collapsed: the posterior is too narrow for floating point, or \
                     the prior gives it almost no weight"
                        .into(),
                )
            })?;
            population = population.resample(&weights, rng);
            let correlation =
                moves.mix(&mut population, &bulk, power, if last { 0.1 } else { 0.3 }, rng)?;
            excess = correlation * correlation * (excess + self.particles as f64 / ess);
            if last {
                let (draws, ess) = (population.points, self.particles as f64 / (1.0 + excess));
                return Ok(Particles { draws, ess, stages, log_evidence });
            }
        }
        Err(Error::NoEstimate(format!(
            "tempering did not reach the posterior in {MAX_STAGES} stages: it is not proper, or \
             lies very far from the prior"
        )))
    }
}

struct Population {
    points: Vec<f64>,
    prior: Vec<f64>,
    likelihood: Vec<f64>,
}

impl Population {
    /// A point outside the prior's support is replaced by its row of `fallback`.
    fn new(target: &dyn Target, mut points: Vec<f64>, fallback: Option<&[f64]>) -> Result<Self> {
        let size = target.size();
        let mut prior = vec![0.0; points.len() / size];
        let mut likelihood = prior.clone();
        target.log_prior(&points, &mut prior)?;
        for (i, prior) in prior.iter_mut().enumerate().filter(|(_, prior)| !prior.is_finite()) {
            let (row, refusal) = (i * size..(i + 1) * size, "a draw of the prior has no density");
            let fallback = fallback.ok_or_else(|| Error::NoEstimate(refusal.into()))?;
            points[row.clone()].copy_from_slice(&fallback[row]);
            *prior = f64::NEG_INFINITY;
        }
        target.log_likelihood(&points, &mut likelihood)?;
        if let Some(i) = likelihood.iter().position(|&value| !(value < f64::INFINITY)) {
            let (value, point) = (likelihood[i], &points[i * size..][..size]);
            return Err(Error::invalid(format!("the log likelihood is {value} at {point:?}")));
        }
        Ok(Self { points, prior, likelihood })
    }

    fn log_weights(&self, step: f64) -> Vec<f64> {
        self.likelihood.iter().map(|value| step * value).collect()
    }

    /// The largest rise in the power, up to `rest`, that keeps enough of the sample.
    fn next_step(&self, rest: f64) -> Result<f64> {
        let alive = self.likelihood.iter().filter(|value| value.is_finite()).count();
        if alive == 0 {
            return Err(Error::NoEstimate(
                "the data are impossible under every draw of the prior: use another prior".into(),
            ));
        }
        let keeps = |step| normalize(&mut self.log_weights(step)).1 >= KEPT * alive as f64;
        if keeps(rest) {
            return Ok(rest);
        }
        // The logarithm of the step, from the least that a float holds, to within 0.3%.
        let ends = Bracket { low: -700.0, high: rest.ln() };
        Ok(ends.halve(3e-3, |log| keeps(log.exp())).low.exp())
    }

    /// Systematic resampling, in random order.
    fn resample(&self, weights: &[f64], rng: &mut Stream) -> Self {
        let mut parents = systematic(weights, weights.len(), rng.random());
        parents.shuffle(rng);
        let pick = |rows: &[f64]| select_rows(rows, rows.len() / weights.len(), &parents);
        Self {
            points: pick(&self.points),
            prior: pick(&self.prior),
            likelihood: pick(&self.likelihood),
        }
    }
}

/// Metropolis moves of two kinds. Fresh draws of the population's Gaussian mix at once where it
/// fits. Steps along the difference of two particles (differential evolution) follow any shape, and
/// at full length they cross between modes.
struct Moves<'a> {
    job: &'a Job<'a>,
    target: &'a dyn Target,
    /// The usual multiple of a difference.
    scale: f64,
}

impl Moves<'_> {
    /// Moves until the correlation with the start is down to `goal`, or a limit. Returns it.
    fn mix(
        &mut self,
        population: &mut Population,
        bulk: &Gaussian,
        power: f64,
        goal: f64,
        rng: &mut Stream,
    ) -> Result<f64> {
        let (size, count, start) = (bulk.size(), population.prior.len(), population.points.clone());
        let origin = standardize(bulk, &start);
        let (mut here, mut correlation, mut fresh_share) = (origin.clone(), 1.0, 1.0);
        for round in 0..30 + 10 * size {
            self.job.check(power)?;
            // Fresh draws take every other round while enough of them are accepted.
            let fresh = round % if fresh_share > 0.2 / size as f64 { 2 } else { 16 } == 0;
            let (mut points, mut odds) = (population.points.clone(), vec![0.0; count]);
            fill(rng, Exp1, &mut odds);
            if fresh {
                let mut standard = vec![0.0; points.len()];
                fill(rng, StandardNormal, &mut standard);
                bulk.place(&standard, &mut points);
                let pairs = standard.chunks(size).zip(here.chunks(size));
                for (odds, (new, old)) in odds.iter_mut().zip(pairs) {
                    *odds += 0.5 * new.iter().zip(old).map(|(a, b)| a * a - b * b).sum::<f64>();
                }
            } else {
                self.step(&mut points, &start, rng);
            }
            let new = Population::new(self.target, points, Some(&population.points))?;
            let mut accepted = 0.0;
            for (i, odds) in odds.iter().enumerate() {
                let gain = power * (new.likelihood[i] - population.likelihood[i]);
                if odds + gain + new.prior[i] - population.prior[i] > 0.0 {
                    let row = i * size..(i + 1) * size;
                    population.points[row.clone()].copy_from_slice(&new.points[row]);
                    (population.prior[i], population.likelihood[i]) =
                        (new.prior[i], new.likelihood[i]);
                    accepted += 1.0 / count as f64;
                }
            }
            if fresh {
                fresh_share = accepted;
            } else {
                // Towards the acceptance of a quarter that suits a random walk.
                self.scale = (self.scale * (2.0 * (accepted - 0.25)).exp()).min(1.0);
            }
            here = standardize(bulk, &population.points);
            correlation = largest_correlation(&origin, &here, size);
            if correlation <= goal && round >= 3 {
                break;
            }
        }
        Ok(correlation)
    }

    fn step(&self, points: &mut [f64], guides: &[f64], rng: &mut Stream) {
        let size = self.target.size();
        for point in points.chunks_mut(size) {
            let [a, b] = [(); 2].map(|()| size * rng.random_range(0..guides.len() / size));
            let luck: f64 = rng.random();
            let scale = if luck < 0.1 { 1.0 } else { self.scale * (0.45 + luck) };
            (0..size).for_each(|j| point[j] += scale * (guides[a + j] - guides[b + j]));
        }
    }
}

/// The standard coordinates of rows, for a Gaussian with a lower triangular factor.
fn standardize(bulk: &Gaussian, points: &[f64]) -> Vec<f64> {
    let mut rows: Vec<f64> =
        points.iter().zip(bulk.mean.iter().cycle()).map(|(x, mean)| x - mean).collect();
    bulk.factor.solve_lower_triangular_in_place(columns_mut(&mut rows, bulk.size()));
    rows
}

fn largest_correlation(before: &[f64], after: &[f64], size: usize) -> f64 {
    let of_column = |j: usize| {
        let pairs = before[j..].iter().zip(&after[j..]).step_by(size);
        let (cross, squares) = pairs
            .fold((0.0, 0.0), |(cross, squares), (a, b)| (cross + a * b, squares + a * a + b * b));
        2.0 * cross / squares
    };
    (0..size).map(of_column).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Normal(0, 10) prior, and narrow modes at ±5 in each coordinate with weights 3 to 1.
    struct TwoModes;

    impl Target for TwoModes {
        fn size(&self) -> usize {
            3
        }

        fn draw_prior(&self, rng: &mut Stream, points: &mut [f64]) -> Result<()> {
            let prior = Gaussian::independent(vec![0.0; 3], &[10.0; 3]);
            points.copy_from_slice(&prior.sample(rng, points.len() / 3));
            Ok(())
        }

        fn log_prior(&self, points: &[f64], out: &mut [f64]) -> Result<()> {
            for (point, out) in points.chunks(3).zip(out) {
                *out = -point.iter().map(|x| x * x).sum::<f64>() / 200.0;
            }
            Ok(())
        }

        fn log_likelihood(&self, points: &[f64], out: &mut [f64]) -> Result<()> {
            for (point, out) in points.chunks(3).zip(out) {
                let near =
                    |mode: f64| -50.0 * point.iter().map(|x| (x - mode).powi(2)).sum::<f64>();
                *out = (near(5.0) + 3f64.ln()).max(near(-5.0));
            }
            Ok(())
        }
    }

    #[test]
    fn distant_modes_keep_their_weights_and_widths() {
        let found = Smc { particles: 4000 }.sample(&Job::default(), &TwoModes, 0).unwrap();
        let upper: Vec<f64> = found.draws.iter().step_by(3).copied().filter(|&x| x > 0.0).collect();
        assert!((upper.len() as f64 / 4000.0 - 0.75).abs() < 0.04, "{}", upper.len());
        let variance = upper.iter().map(|x| (x - 5.0).powi(2)).sum::<f64>() / upper.len() as f64;
        assert!((variance / 0.01 - 1.0).abs() < 0.12, "{variance}");
        let evidence = 4f64.ln() + 3.0 * (0.01f64.ln() - 0.125);
        assert!((found.log_evidence - evidence).abs() < 0.3, "{}", found.log_evidence);
    }
}
