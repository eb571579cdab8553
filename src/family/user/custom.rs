//! Any family with a log density and a sampler, the paper's way: sample the posterior, sample the
//! predictive, and maximise the likelihood of those draws.

use std::sync::Arc;

use rand::Rng;

use super::Mailbox;
use crate::distribution::{Distribution, Query, Range};
use crate::family::*;
use crate::inference::sampling::{Gaussian, Smc, Target, pareto_shape};
use crate::inference::{BATCHES, Draws, Posterior, ScalarPrior};
use crate::numeric::elementary::log_sum_exp;
use crate::numeric::newton::maximize;
use crate::project::{NaturalForm, SamplingError};
use crate::runtime::{Error, Job, Result, Status, Stream, reserve, sort_by, stream};

/// One call of the user's density has about so many results.
const CALL_VALUES: usize = 1 << 17;
/// Values are much cheaper than posterior draws, so each draw gives several.
const VALUES_PER_DRAW: usize = 12;
/// However few the draws, there are at least so many values.
const LEAST_VALUES: usize = 1 << 17;
/// One run of SMC has at least so many particles.
const PARTICLES: usize = 768;
/// A climb that takes more stencils than this has no top.
const MAX_EVALUATIONS: i32 = 100;
/// The distribution function and the quantiles are those of so many draws.
const EMPIRICAL_DRAWS: usize = 1 << 18;

pub trait CustomFunctions: Send + Sync {
    /// For each row of parameters, the log density of each value.
    fn log_densities(&self, params: &[f64], x: &[f64]) -> Result<Vec<f64>>;

    /// One draw for each row of parameters.
    fn sample(&self, params: &[f64], seed: u64) -> Result<Vec<f64>>;
}

struct Model {
    functions: Box<dyn CustomFunctions>,
    priors: Vec<ScalarPrior>,
    list: RowList,
    /// For the values that are drawn from the predictive.
    seed: u64,
    mailbox: Mailbox,
}

pub struct Custom(Arc<Model>);

impl Custom {
    pub fn new(functions: Box<dyn CustomFunctions>, priors: Vec<ScalarPrior>, seed: u64) -> Self {
        let list = RowList(Layout {
            per_row: 2,
            ..Layout::new(Range::REAL, RowList::HEADER, priors.len())
        });
        Self(Arc::new(Model { functions, priors, list, seed, mailbox: Mailbox::default() }))
    }
}

impl Model {
    fn constrain(&self, points: &[f64]) -> Vec<f64> {
        points
            .iter()
            .zip(self.priors.iter().cycle())
            .map(|(&free, prior)| prior.domain().constrain(free))
            .collect()
    }

    fn free(&self, draws: &Draws) -> Vec<f64> {
        draws
            .values
            .iter()
            .zip(self.priors.iter().cycle())
            .map(|(&value, prior)| prior.domain().free(value))
            .collect()
    }
}

/// Weighted values, and the posterior that they give over the free parameters.
struct Data<'a> {
    model: &'a Model,
    x: Vec<f64>,
    weights: Vec<f64>,
}

impl<'a> Data<'a> {
    /// Sorted and merged, so that weights equal repeats to the bit.
    fn new(model: &'a Model, summary: &[f64]) -> Self {
        let mut rows: Vec<Row> = model.list.rows(summary).collect();
        sort_by(&mut rows, |a, b| a.value.total_cmp(&b.value));
        let (x, weights) = rows
            .chunk_by(|a, b| a.value == b.value)
            .map(|equal| (equal[0].value, equal.iter().map(|row| row.weight).sum::<f64>()))
            .unzip();
        Self { model, x, weights }
    }

    /// One run of tempered SMC, in free values.
    fn particles(&self, job: &Job, count: usize, seed: u64) -> Result<Vec<f64>> {
        match (Smc { particles: count }).sample(job, self, seed) {
            Ok(particles) => Ok(particles.draws),
            Err(Error::NoEstimate(_)) => Err(Status::Impossible.into()),
            Err(error) => Err(error),
        }
    }

    /// Maximises the log likelihood plus `extra`, by central differences `step` of `scale` apart.
    /// Returns the curvature there, in units of the scale.
    fn climb(
        &self,
        job: &Job,
        point: &mut [f64],
        scale: &[f64],
        step: f64,
        extra: impl Fn(&[f64]) -> f64,
    ) -> Result<Vec<f64>> {
        let (size, start) = (point.len(), point.to_vec());
        let pairs: Vec<(usize, usize)> =
            (0..size).flat_map(|i| (0..=i).map(move |j| (i, j))).collect();
        let (mut failure, mut last, mut budget) = (Ok(()), vec![0.0; size * size], MAX_EVALUATIONS);
        let objective = |shift: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
            let at = |i: usize, j: usize, side: f64| {
                (0..size)
                    .map(|k| start[k] + scale[k] * (shift[k] + side * f64::from(k == i || k == j)))
                    .collect::<Vec<_>>()
            };
            let sides = pairs.iter().flat_map(|&(i, j)| [at(i, j, step), at(i, j, -step)]);
            let (points, mut f) = (
                sides.chain([at(0, 0, 0.0)]).collect::<Vec<_>>().concat(),
                vec![0.0; 2 * pairs.len() + 1],
            );
            budget -= 1;
            if failure.is_ok() && budget > 0 {
                failure = job.check(0.0).and_then(|()| self.log_likelihood(&points, &mut f));
            }
            f.iter_mut().zip(points.chunks(size)).for_each(|(f, point)| *f += extra(point));
            let (value, index) = (f[f.len() - 1], |i: usize, j: usize| i * (i + 1) + 2 * j);
            let bend = |i: usize, j: usize| {
                (2.0 * value - f[index(i, j)] - f[index(i, j) + 1]) / (step * step)
            };
            for &(i, j) in &pairs {
                gradient[i] = (f[index(i, i)] - f[index(i, i) + 1]) / (2.0 * step);
                curvature[i * size + j] =
                    if i == j { bend(i, i) } else { 0.5 * (bend(i, j) - bend(i, i) - bend(j, j)) };
                curvature[j * size + i] = curvature[i * size + j];
            }
            last.copy_from_slice(curvature);
            if failure.is_ok() && budget > 0 { value } else { f64::NAN }
        };
        let mut shift = vec![0.0; size];
        let found = maximize(objective, &mut shift, 0.1 * step);
        failure?;
        found.map_err(|_| Status::NoConvergence)?;
        (0..size).for_each(|k| point[k] += scale[k] * shift[k]);
        Ok(last)
    }
}

impl Target for Data<'_> {
    fn size(&self) -> usize {
        self.model.priors.len()
    }

    fn draw_prior(&self, rng: &mut Stream, points: &mut [f64]) -> Result<()> {
        points
            .iter_mut()
            .zip(self.model.priors.iter().cycle())
            .for_each(|(free, prior)| *free = prior.draw(rng));
        Ok(())
    }

    fn log_prior(&self, points: &[f64], out: &mut [f64]) -> Result<()> {
        for (out, point) in out.iter_mut().zip(points.chunks(self.size())) {
            let terms = self
                .model
                .priors
                .iter()
                .zip(point)
                .map(|(prior, &free)| prior.log_density(prior.domain(), free));
            *out = terms.sum::<f64>().max(f64::NEG_INFINITY);
        }
        Ok(())
    }

    /// NaN from the user's density counts as impossible, as it is what a formula gives outside
    /// its domain.
    fn log_likelihood(&self, points: &[f64], out: &mut [f64]) -> Result<()> {
        out.fill(0.0);
        let (params, length) =
            (self.model.constrain(points), (CALL_VALUES / out.len().max(1)).max(64));
        for (x, weights) in
            self.x.chunks(length).zip(self.weights.chunks(length)).filter(|_| !points.is_empty())
        {
            for (out, logs) in
                out.iter_mut().zip(self.model.functions.log_densities(&params, x)?.chunks(x.len()))
            {
                *out += logs.iter().zip(weights).map(|(log, weight)| weight * log).sum::<f64>();
            }
        }
        out.iter_mut().filter(|log| !log.is_finite()).for_each(|log| *log = f64::NEG_INFINITY);
        Ok(())
    }
}

impl Family for Custom {
    fn summarizer(&self) -> &dyn Summarizer {
        &self.0.list
    }

    fn member(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        self.mixture(&Draws::new(params.len(), params.to_vec(), vec![1.0]), size)
    }

    fn mixture(&self, draws: &Draws, _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(Mixture { model: self.0.clone(), draws: draws.clone() }))
    }

    fn project(&self, job: &Job, draws: &Draws, params: &mut [f64]) -> Result<SamplingError> {
        let (model, size, count) = (&*self.0, draws.size, draws.weights.len());
        let each = VALUES_PER_DRAW.max(LEAST_VALUES / count);
        // Parameters are repeated and passed on, and each value has a few logarithms and scores.
        let _room = reserve(count * each * (4 * size + 8) * size_of::<f64>())?;
        let repeated: Vec<f64> =
            draws.values.chunks(size).flat_map(|row| row.repeat(each)).collect();
        let x = model.functions.sample(&repeated, stream(!model.seed, count).next_u64())?;
        Status::Ok.unless(!x.iter().all(|x| x.is_finite()), Status::Diverges).into_result()?;
        let data = Data { model, weights: vec![1.0 / x.len() as f64; x.len()], x };
        let spread =
            Gaussian::from_rows(&model.free(draws), &draws.weights).ok_or(Status::NoSpread)?;
        let logs_at =
            |point: &[f64]| model.functions.log_densities(&model.constrain(point), &data.x);
        let (mut point, logs) = (spread.mean.clone(), logs_at(&spread.mean)?);
        let losses: Vec<f64> = logs.iter().filter(|log| log.is_finite()).map(|log| -log).collect();
        let status = Status::Ok.unless(pareto_shape(&losses) > 1.0, Status::Diverges);
        status.unless(losses.len() < logs.len(), Status::MovingSupport).into_result()?;
        // Differences of a tenth of the posterior's sd step over the kinks that a density may have.
        let (scale, step) = (spread.sd(), 0.1);
        let curvature =
            data.climb(job, &mut point, &scale, step, |_| 0.0).map_err(
                |failure| match failure {
                    Error::Refused { .. } => Status::Diverges.into(),
                    call => call,
                },
            )?;
        params.copy_from_slice(&model.constrain(&point));
        let mut scores = Draws::new(size, vec![0.0; data.x.len() * size], data.weights.clone());
        for j in 0..size {
            let side = |sign: f64| {
                logs_at(
                    &(0..size)
                        .map(|k| point[k] + f64::from(k == j) * sign * step * scale[k])
                        .collect::<Vec<_>>(),
                )
            };
            let slopes = side(1.0)?
                .into_iter()
                .zip(side(-1.0)?)
                .map(|(above, below)| (above - below) / (2.0 * step));
            scores.values[j..]
                .iter_mut()
                .step_by(size)
                .zip(slopes)
                .for_each(|(score, slope)| *score = slope);
        }
        Ok(SamplingError::of(&scores, &curvature))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        None
    }

    fn learning(&self) -> Option<Learning<'_>> {
        None
    }

    fn raised(&self) -> Result<()> {
        self.0.mailbox.take()
    }
}

impl Sampler for Custom {
    fn family(&self) -> &dyn Family {
        self
    }

    /// Each batch is a run of its own, since the particles of one run are not independent.
    fn with_source(
        &self,
        job: &Job,
        group: Group,
        seed: u64,
        work: &mut dyn FnMut(&Source) -> Result<()>,
    ) -> Result<()> {
        let data = Data::new(&self.0, group.summary);
        work(&|length| {
            let mut values = Vec::new();
            for batch in 0..BATCHES {
                values.extend(self.0.constrain(&data.particles(
                    job,
                    length,
                    stream(seed, length * BATCHES + batch).next_u64(),
                )?));
            }
            Ok((Draws::new(data.size(), values, vec![1.0; length * BATCHES]), 0))
        })
    }

    fn mode(&self, job: &Job, group: Group, method: Method, seed: u64) -> Result<Vec<f64>> {
        Status::Ok
            .unless(method == Method::Mle && group.summary[0] == 0.0, Status::TooFew)
            .into_result()?;
        let data = Data::new(&self.0, group.summary);
        let (count, particles) = (PARTICLES, data.particles(job, PARTICLES, seed)?);
        let mut spread = Gaussian::from_rows(&particles, &vec![1.0 / count as f64; count])
            .ok_or(Status::NoConvergence)?;
        let natural = |(prior, &free): (&ScalarPrior, &f64)| {
            prior.log_density(prior.domain(), free) - prior.domain().log_slope(free)
        };
        let prior = |point: &[f64]| {
            if method == Method::Map {
                self.0.priors.iter().zip(point).map(natural).sum()
            } else {
                0.0
            }
        };
        let scale = spread.sd();
        data.climb(job, &mut spread.mean, &scale, 1e-3, prior)?;
        Ok(self.0.constrain(&spread.mean))
    }

    fn lengths(&self) -> (usize, usize) {
        (PARTICLES, 1 << 15)
    }
}

/// A member, or a mixture of them.
struct Mixture {
    model: Arc<Model>,
    draws: Draws,
}

impl Mixture {
    fn log_densities(&self, x: &[f64], out: &mut [f64]) -> Result<()> {
        let (length, log_weights): (_, Vec<f64>) = (
            (CALL_VALUES / self.draws.weights.len()).max(1),
            self.draws.weights.iter().map(|weight| weight.ln()).collect(),
        );
        for (x, out) in x.chunks(length).zip(out.chunks_mut(length)) {
            let logs = self.model.functions.log_densities(&self.draws.values, x)?;
            for (index, out) in out.iter_mut().enumerate() {
                let terms = logs[index..]
                    .iter()
                    .step_by(x.len())
                    .zip(&log_weights)
                    .map(|(log, log_weight)| log.max(f64::NEG_INFINITY) + log_weight);
                *out = if x[index].is_nan() { f64::NAN } else { log_sum_exp(terms) };
            }
        }
        Ok(())
    }
}

impl Distribution for Mixture {
    fn score(&self, query: Query, x: &[f64], out: &mut [f64]) {
        if query == Query::LogDensity {
            self.model.mailbox.keep(self.log_densities(x, out));
            return;
        }
        let mut sorted = vec![0.0; EMPIRICAL_DRAWS];
        self.draw(&mut stream(0, 0), &mut sorted);
        sorted.sort_unstable_by(f64::total_cmp);
        let below =
            |x: f64| sorted.partition_point(|&draw| draw <= x) as f64 / EMPIRICAL_DRAWS as f64;
        for (&x, out) in x.iter().zip(out) {
            *out = match query {
                _ if x.is_nan() => x,
                Query::Quantile => {
                    sorted[((x * EMPIRICAL_DRAWS as f64).ceil() as usize).clamp(1, EMPIRICAL_DRAWS)
                        - 1]
                }
                Query::Sf => 1.0 - below(x),
                _ => below(x),
            };
        }
    }

    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        let mut params = vec![0.0; out.len() * self.draws.size];
        self.draws.draw(rng, &mut params);
        if let Some(values) =
            self.model.mailbox.keep(self.model.functions.sample(&params, rng.next_u64()))
        {
            out.copy_from_slice(&values);
        }
    }
}
