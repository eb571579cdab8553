//! The paper's exponential model, ψ(x)·exp(−θ·s(x))/Z(θ), with the user's s, ψ and support.

mod posterior;

use std::sync::Arc;

use faer::Mat;
use rand::RngExt;
use rand_distr::StandardNormal;

use self::posterior::LogPosterior;
use super::Mailbox;
use super::grid::{Describe, Grid, Support};
use super::tabulated::Tabulated;
use crate::distribution::{Distribution, Query, Range};
use crate::family::*;
use crate::inference::sampling::Gaussian;
use crate::inference::{Draws, Explorer, ScalarPrior};
use crate::numeric::elementary::log_sum_exp;
use crate::project::{NaturalForm, SamplingError, match_moments};
use crate::runtime::{Error, Job, Result, Status, Stream, chunks, stream};

/// Each evaluation of Jeffreys's prior factors a matrix of this size.
const MAX_STATISTICS: usize = 200;

pub enum ThetaPrior {
    /// The root of the determinant of the statistics' covariance.
    Jeffreys,
    Each(Vec<ScalarPrior>),
    /// As if so many rows with these mean statistics had been seen.
    Conjugate {
        count: f64,
        moments: Vec<f64>,
    },
}

/// What the members share.
struct Model {
    describe: Box<Describe>,
    size: usize,
    support: Support,
    mailbox: Mailbox,
}

/// The summary is `n`, and the totals of x, of x² and of the statistics. The first two only place
/// the grid.
pub struct MaximumEntropy {
    model: Arc<Model>,
    prior: ThetaPrior,
    /// For questions that come without data.
    grid: Grid,
}

impl Model {
    fn contains(&self, x: f64) -> bool {
        match &self.support {
            Support::Interval(low, high) => {
                Range { low: *low, high: *high, ..Range::REAL }.contains(x)
            }
            Support::Set(values) => {
                values.get(values.partition_point(|&value| value < x)) == Some(&x)
            }
        }
    }

    /// For each value, ln ψ and the statistics, or NaN outside the support.
    fn describe_any(&self, x: &[f64]) -> Vec<f64> {
        let inside: Vec<f64> = x.iter().copied().filter(|&x| self.contains(x)).collect();
        let found =
            if inside.is_empty() { None } else { self.mailbox.keep((self.describe)(&inside)) };
        let (found, mut rows) =
            (found.unwrap_or_default(), vec![f64::NAN; x.len() * (1 + self.size)]);
        let places = rows.chunks_mut(1 + self.size).zip(x).filter(|&(_, &x)| self.contains(x));
        places
            .zip(found.chunks(1 + self.size))
            .for_each(|((row, _), found)| row.copy_from_slice(found));
        rows
    }

    /// `base`, with the panels that these members need.
    fn grid_for<'a>(
        &self,
        base: &Grid,
        thetas: impl IntoIterator<Item = &'a [f64]>,
    ) -> Result<Grid> {
        let mut grid = base.clone();
        thetas.into_iter().try_for_each(|theta| grid.refine(&self.describe, theta)).map(|()| grid)
    }

    /// The same for draws, judged by a few typical ones and the extreme ones.
    fn grid_for_draws(&self, base: &Grid, draws: &Draws) -> Result<Grid> {
        let (typical, kept) = (draws.thinned(8), draws.thinned(1000));
        let extremes = (0..self.size.min(8)).flat_map(|j| {
            let order = move |a: &&[f64], b: &&[f64]| a[j].total_cmp(&b[j]);
            [
                kept.values.chunks(self.size).min_by(order),
                kept.values.chunks(self.size).max_by(order),
            ]
        });
        self.grid_for(base, typical.values.chunks(self.size).chain(extremes.flatten()))
    }
}

/// A family's natural form on a grid. With a model, each member is first given the panels it needs.
struct OnGrid<'a> {
    grid: &'a Grid,
    model: Option<&'a Model>,
    start: Option<Vec<f64>>,
}

impl NaturalForm for OnGrid<'_> {
    fn dimension(&self) -> usize {
        self.grid.size
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        match self.model {
            None => self.grid.cumulants(theta, mean, covariance),
            Some(model) => model
                .mailbox
                .keep(model.grid_for(self.grid, [theta]))
                .map_or(f64::NAN, |grid| grid.cumulants(theta, mean, covariance)),
        }
    }

    /// Nothing tells which θ can be normalised, so simple ones are tried, and then random ones.
    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        let size = moments.len();
        let scaled = |direction: Vec<f64>| -> Vec<f64> {
            direction
                .iter()
                .zip(moments)
                .map(|(d, moment)| d / (moment.abs() + f64::from(*moment == 0.0)))
                .collect()
        };
        let axes = (0..2 * size).map(|k| {
            (0..size)
                .map(|j| f64::from(j == k % size) * if k < size { 0.5 } else { -0.5 })
                .collect()
        });
        let mut rng = stream(0, 0);
        let random = (0..400)
            .map(|_| (0..size).map(|_| 2.0 * rng.sample::<f64, _>(StandardNormal)).collect());
        let simple = [vec![0.0; size]].into_iter().chain(axes).chain([vec![0.5; size]]);
        self.start.clone().or_else(|| {
            simple.chain(random).map(scaled).find(|theta| self.grid.masses(theta).is_some())
        })
    }
}

impl MaximumEntropy {
    pub fn new(
        describe: Box<Describe>,
        size: usize,
        support: Support,
        prior: ThetaPrior,
    ) -> Result<Self> {
        if !(1..=MAX_STATISTICS).contains(&size) {
            return Err(Error::invalid(format!(
                "there are {size} statistics, and there must be 1 to {MAX_STATISTICS}"
            )));
        }
        let (centre, scale) = match support {
            Support::Interval(low, high) if (high - low).is_finite() => {
                (0.5 * (low + high), 0.25 * (high - low))
            }
            Support::Interval(low, high) => (0f64.clamp(low, high), 1.0),
            Support::Set(_) => (0.0, 1.0),
        };
        let grid = Grid::new(&describe, size, &support, centre, scale)?;
        if let Some(index) = first_redundant(&grid) {
            return Err(Error::invalid(format!(
                "the statistics are redundant: on the support, statistic {index} is constant or, to rounding, a linear \
                 combination of those before it. Drop it, or use an orthogonal basis"
            )));
        }
        Ok(Self {
            model: Arc::new(Model { describe, size, support, mailbox: Mailbox::default() }),
            prior,
            grid,
        })
    }

    fn form<'a>(&'a self, grid: &'a Grid) -> OnGrid<'a> {
        OnGrid { grid, model: Some(&self.model), start: None }
    }

    fn posterior(&self, summary: &[f64], method: Method) -> Result<LogPosterior<'_>> {
        let (mut count, mut totals) = (summary[0], summary[3..].to_vec());
        if let (ThetaPrior::Conjugate { count: prior_count, moments }, false) =
            (&self.prior, method == Method::Mle)
        {
            count += prior_count;
            totals
                .iter_mut()
                .zip(moments)
                .for_each(|(total, moment)| *total += prior_count * moment);
        }
        let is_proper = matches!(self.prior, ThetaPrior::Each(_)) && method != Method::Mle;
        Status::Ok
            .unless(count == 0.0 && !is_proper, Status::TooFew)
            .unless_infinite(summary)
            .into_result()?;
        let centre = summary[1] / summary[0];
        // The variance cancels below this share of the squared mean.
        let scale = (summary[2] / summary[0] - centre * centre).max(1e-12 * centre * centre).sqrt();
        let grid = match scale > 0.0 && !self.grid.panels.is_empty() {
            true => Grid::new(
                &self.model.describe,
                self.model.size,
                &self.model.support,
                centre,
                scale,
            )?,
            false => self.grid.clone(),
        };
        let prior = (method != Method::Mle).then_some(&self.prior);
        Ok(LogPosterior {
            grid,
            count,
            totals,
            prior,
            method,
            has_spread: scale > 1e-5 * centre.abs(),
        })
    }

    /// Finds the peak, refining the grid around it until that no longer moves it.
    fn explore(&self, posterior: &mut LogPosterior, tolerance: f64) -> Result<Gaussian> {
        let moments: Vec<f64> =
            posterior.totals.iter().map(|total| total / posterior.count.max(1e-300)).collect();
        let likely = posterior.each().map(|priors| {
            priors
                .iter()
                .map(|prior| prior.domain().constrain(prior.centre(prior.domain())))
                .collect::<Vec<f64>>()
        });
        let start = likely
            .filter(|theta| posterior.grid.masses(theta).is_some())
            .or_else(|| self.form(&posterior.grid).start(&moments));
        let mut point = posterior.free(&start.ok_or(Status::Unnormalizable)?);
        for _ in 0..20 {
            posterior.grid.refine(&self.model.describe, &posterior.theta(&point))?;
            let normal = laplace_approximation(
                posterior,
                |point, out| posterior.curvature(point, out),
                point,
                tolerance,
            )
            .map_err(|_| {
                // Where the likelihood has a peak and the posterior none, the prior outweighs the
                // data.
                let likelihood = OnGrid { grid: &posterior.grid, model: None, start: None };
                if posterior.method != Method::Mle
                    && posterior.has_spread
                    && match_moments(&likelihood, &moments).is_ok()
                {
                    Status::Diverges
                } else {
                    Status::Unreachable
                }
            })?;
            let (panels, size) = (posterior.grid.panels.len(), normal.size());
            // The members a few standard deviations out must be resolved too.
            let sides = (0..2 * size.min(8)).map(|k| {
                (0..size)
                    .map(|j| {
                        normal.mean[j]
                            + normal.factor[(j, k / 2)] * if k % 2 == 0 { 3.0 } else { -3.0 }
                    })
                    .collect()
            });
            for probe in std::iter::once(normal.mean.clone()).chain(sides) {
                posterior.grid.refine(&self.model.describe, &posterior.theta(&probe))?;
            }
            if posterior.grid.panels.len() == panels {
                return Ok(normal);
            }
            point = normal.mean;
        }
        Err(Status::NoConvergence.into())
    }
}

/// The first statistic that adds nothing to the constant and those before it. Scaling the nodes
/// and the statistics keeps the rank, and keeps far nodes from drowning the rest.
fn first_redundant(grid: &Grid) -> Option<usize> {
    let (statistics, nodes): (_, Vec<usize>) =
        (grid.statistics(), (0..grid.x.len()).filter(|&node| grid.has_mass(node)).collect());
    let mut table = Mat::from_fn(nodes.len(), 1 + grid.size, |i, j| {
        if j == 0 { 1.0 } else { statistics[(j - 1, nodes[i])] }
    });
    for _ in 0..8 {
        for transposed in [false, true] {
            for mut line in
                (if transposed { table.transpose_mut() } else { table.as_mut() }).col_iter_mut()
            {
                let length = line.norm_l2().max(f64::MIN_POSITIVE);
                line /= length;
            }
        }
    }
    let triangle = table.qr().thin_R().to_owned();
    // A pivot below this share of its column is the rounding of the users' functions.
    (1..=grid.size)
        .find(|&j| {
            j >= triangle.nrows() || !(triangle[(j, j)].abs() > 1e-9 * table.col(j).norm_l2())
        })
        .map(|j| j - 1)
}

impl Summarizer for MaximumEntropy {
    fn layout(&self) -> Layout {
        Layout::new(Range::REAL, 3 + self.model.size, self.model.size)
    }

    fn screen(&self, x: &[f64]) -> Option<Vec<bool>> {
        Some(
            self.model
                .describe_any(x)
                .chunks(1 + self.model.size)
                .map(|row| row.iter().all(|value| value.is_finite()))
                .collect(),
        )
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let (described, width) = (self.model.describe_any(&block.x), 1 + self.model.size);
        for (summary, rows) in summaries.chunks_mut(2 + width).zip(block.groups()) {
            for row in rows {
                let terms = [1.0, block.x[row], block.x[row].powi(2)]
                    .into_iter()
                    .chain(described[row * width..][1..width].iter().copied());
                summary
                    .iter_mut()
                    .zip(terms)
                    .for_each(|(total, term)| *total += block.weight(row) * term);
            }
        }
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        summary.iter_mut().zip(other).for_each(|(total, other)| *total += other);
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        summary.iter_mut().for_each(|total| *total *= factor);
    }
}

impl Family for MaximumEntropy {
    fn summarizer(&self) -> &dyn Summarizer {
        self
    }

    fn member(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        self.mixture(&Draws::new(params.len(), params.to_vec(), vec![1.0]), size)
    }

    fn mixture(&self, draws: &Draws, _size: f64) -> Option<Box<dyn Distribution>> {
        let grid = self.model.mailbox.keep(self.model.grid_for_draws(&self.grid, draws))?;
        let (mut total, mut members) = (vec![0.0; grid.x.len()], Vec::new());
        for (weight, theta) in draws.rows().filter(|&(weight, _)| weight > 0.0) {
            let (log_partition, masses) = grid.masses(theta)?;
            total.iter_mut().zip(masses).for_each(|(total, mass)| *total += weight * mass);
            members.push((weight.ln() - log_partition, theta.to_vec()));
        }
        Some(Box::new(Mixture {
            model: self.model.clone(),
            table: Tabulated::new(&grid, &total),
            members,
        }))
    }

    fn project(&self, job: &Job, draws: &Draws, params: &mut [f64]) -> Result<SamplingError> {
        let (size, grid) = (draws.size, self.model.grid_for_draws(&self.grid, draws)?);
        let parts = job.map(chunks(0..draws.weights.len(), 1024), |rows| {
            let mut moments = vec![0.0; rows.len() * size];
            for (row, out) in
                rows.zip(moments.chunks_mut(size)).filter(|&(row, _)| draws.weights[row] > 0.0)
            {
                match grid.masses(&draws.values[row * size..][..size]) {
                    Some((_, masses)) => grid.mean(&masses, out),
                    None => out.fill(f64::NAN),
                }
            }
            Ok(moments)
        })?;
        let moments = Draws::new(size, parts.concat(), draws.weights.clone());
        let (target, form) =
            (moments.mean(), OnGrid { grid: &grid, model: None, start: Some(draws.mean()) });
        Status::Ok.unless(target[0].is_nan(), Status::Unnormalizable).into_result()?;
        // A mean of members' moments is some member's, unless a few far draws rule it.
        params.copy_from_slice(&match_moments(&form, &target).map_err(|_| Status::Diverges)?);
        let mut covariance = vec![0.0; size * size];
        grid.cumulants(params, &mut vec![0.0; size], &mut covariance);
        Ok(SamplingError::of(&moments, &covariance))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
    }

    fn learning(&self) -> Option<Learning<'_>> {
        None
    }

    fn raised(&self) -> Result<()> {
        self.model.mailbox.take()
    }
}

impl Sampler for MaximumEntropy {
    fn family(&self) -> &dyn Family {
        self
    }

    fn with_source(
        &self,
        job: &Job,
        group: Group,
        seed: u64,
        work: &mut dyn FnMut(&Source) -> Result<()>,
    ) -> Result<()> {
        let mut posterior = self.posterior(group.summary, Method::Mpd)?;
        let normal = self.explore(&mut posterior, ROUGH_PEAK)?;
        let explorer = Explorer::new(job, &posterior, normal, seed)?;
        work(&|length| {
            let (mut draws, divergences) = explorer.draw(job, length)?;
            draws
                .values
                .chunks_mut(draws.size)
                .for_each(|point| point.copy_from_slice(&posterior.theta(point)));
            Ok((draws, divergences))
        })
    }

    fn mode(&self, _: &Job, group: Group, method: Method, _seed: u64) -> Result<Vec<f64>> {
        let mut posterior = self.posterior(group.summary, method)?;
        let normal = self.explore(&mut posterior, 1e-8)?;
        Ok(posterior.theta(&normal.mean))
    }
}

impl NaturalForm for MaximumEntropy {
    fn dimension(&self) -> usize {
        self.model.size
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        self.form(&self.grid).cumulants(theta, mean, covariance)
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        self.form(&self.grid).start(moments)
    }
}

/// A member, or a mixture of them.
struct Mixture {
    model: Arc<Model>,
    table: Tabulated,
    /// The logarithm of each one's weight over Z, and its θ.
    members: Vec<(f64, Vec<f64>)>,
}

impl Distribution for Mixture {
    fn score(&self, query: Query, x: &[f64], out: &mut [f64]) {
        let (width, described) = (
            1 + self.model.size,
            if query == Query::LogDensity { self.model.describe_any(x) } else { Vec::new() },
        );
        let log_density = |row: &[f64]| {
            let terms = self.members.iter().map(|(level, theta)| {
                level - theta.iter().zip(&row[1..]).map(|(theta, s)| theta * s).sum::<f64>()
            });
            (row[0] + log_sum_exp(terms)).max(f64::NEG_INFINITY)
        };
        for (index, (&x, out)) in x.iter().zip(out).enumerate() {
            *out = match (query, &self.model.support) {
                _ if x.is_nan() => x,
                (Query::LogDensity, _) => log_density(&described[index * width..][..width]),
                (Query::Cdf, _) => self.table.tails(x).0,
                (Query::Sf, _) => self.table.tails(x).1,
                (Query::Quantile, &Support::Interval(low, high)) if x == 0.0 || x == 1.0 => {
                    if x == 0.0 { low } else { high }
                }
                (Query::Quantile, _) => self.table.quantile(x),
            };
        }
    }

    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        self.table.draw(rng, out);
    }
}
