//! The Dirichlet. Its posterior is sampled over the logarithms of the shapes.

mod learned;

use bytemuck::{cast_slice, cast_slice_mut};
use faer::Side;
use faer::linalg::solvers::DenseSolveCore;

use super::gamma::Summary;
use super::shares::{ShareForm, Shares, match_shares, share_covariance};
use super::*;
use crate::distribution::{self, Distribution, Range};
use crate::inference::sampling::{Density, Gaussian};
use crate::inference::{Domain, Draws, Explorer, JointNormal, ScalarPrior};
use crate::numeric::elementary::{exp, exp_gap, ln, ln_ratio};
use crate::numeric::matrix::view;
use crate::numeric::special::{digamma_gap, ln_gamma_peak};
use crate::project::{NaturalForm, SamplingError};
use crate::runtime::{Error, Job, Result, Status};

/// Each Newton step factors a matrix of this size.
const MAX_COMPONENTS: usize = 500;

/// A prior on the logarithms of the shapes.
#[derive(Clone)]
pub enum ShapePrior {
    Flat,
    Each(Vec<ScalarPrior>),
    /// A normal distribution, by its mean and its precision matrix.
    Joint(Vec<f64>, Vec<f64>),
}

impl ShapePrior {
    pub fn joint(prior: &JointNormal) -> Option<Self> {
        let size = prior.mean.len();
        let inverse =
            view(prior.correlation.get(..size * size)?, size).llt(Side::Lower).ok()?.inverse();
        let entry = |at: usize| {
            Some(
                inverse[(at / size, at % size)]
                    / (prior.sd.get(at / size)? * prior.sd.get(at % size)?),
            )
        };
        Some(Self::Joint(prior.mean.clone(), (0..size * size).map(entry).collect::<Option<_>>()?))
    }
}

/// The summary is a Gamma's for each component.
pub struct Dirichlet {
    form: ShareForm,
    prior: ShapePrior,
}

/// One group's posterior over the logarithms of the shapes.
struct LogPosterior<'a> {
    n: f64,
    shares: Shares,
    prior: &'a ShapePrior,
    method: Method,
}

impl LogPosterior<'_> {
    /// Writes the gradient too, unless that is empty.
    fn log_likelihood(&self, point: &[f64], gradient: &mut [f64]) -> f64 {
        let total: f64 = point.iter().map(|&free| exp(free)).sum();
        let (log_total, whole) =
            (ln(total), if gradient.is_empty() { 0.0 } else { digamma_gap(total) });
        let mut value = -ln_gamma_peak(total) - total * self.shares.gap;
        for (i, (&free, log_share)) in point.iter().zip(&self.shares.logs).enumerate() {
            let (shape, shortfall) = (exp(free), log_share - (free - log_total));
            value += ln_gamma_peak(shape) - shape * exp_gap(shortfall);
            if let Some(slope) = gradient.get_mut(i) {
                *slope =
                    self.n * shape * (shortfall - self.shares.gap + digamma_gap(shape) - whole);
            }
        }
        self.n * value
    }

    /// Adds the prior's gradient and curvature where they are asked for, and returns its value.
    fn prior_terms(&self, point: &[f64], gradient: &mut [f64], curvature: &mut [f64]) -> f64 {
        let (size, jacobian) = (point.len(), f64::from(self.method == Method::Map));
        let mut value = -jacobian * point.iter().sum::<f64>();
        gradient.iter_mut().for_each(|slope| *slope -= jacobian);
        match self.prior {
            _ if self.method == Method::Mle => {}
            ShapePrior::Flat => {}
            ShapePrior::Each(priors) => {
                for (i, (prior, &free)) in priors.iter().zip(point).enumerate() {
                    value += prior.log_density(Domain::Positive, free);
                    if !(gradient.is_empty() && curvature.is_empty()) {
                        let (slope, bend) = prior.derivatives(Domain::Positive, free);
                        gradient.get_mut(i).into_iter().for_each(|own| *own += slope);
                        curvature
                            .get_mut(i * size + i)
                            .into_iter()
                            .for_each(|own| *own += bend.max(0.0));
                    }
                }
            }
            ShapePrior::Joint(mean, precision) => {
                for (i, row) in precision.chunks(size).enumerate() {
                    let pull: f64 = row
                        .iter()
                        .zip(point.iter().zip(mean))
                        .map(|(entry, (x, mean))| entry * (x - mean))
                        .sum();
                    value -= 0.5 * (point[i] - mean[i]) * pull;
                    gradient.get_mut(i).into_iter().for_each(|own| *own -= pull);
                }
                curvature.iter_mut().zip(precision).for_each(|(own, entry)| *own += entry);
            }
        }
        value
    }

    /// The expected curvature, which is never indefinite.
    fn curvature(&self, point: &[f64], out: &mut [f64]) {
        let shapes: Vec<f64> = point.iter().map(|free| free.exp()).collect();
        share_covariance(&shapes, out);
        for (at, entry) in out.iter_mut().enumerate() {
            *entry *= self.n * shapes[at / shapes.len()] * shapes[at % shapes.len()];
        }
        self.prior_terms(point, &mut [], out);
    }

    fn laplace(&self, tolerance: f64) -> Result<Gaussian> {
        let start = match (match_shares(&self.shares).filter(|_| self.shares.gap > 0.0), self.prior)
        {
            (Some(shapes), ShapePrior::Flat) => shapes.iter().map(|shape| shape.ln()).collect(),
            (Some(shapes), _) if self.n >= 3.0 || self.method == Method::Mle => {
                shapes.iter().map(|shape| shape.ln()).collect()
            }
            (_, ShapePrior::Each(priors)) => {
                priors.iter().map(|prior| prior.centre(Domain::Positive)).collect()
            }
            (_, ShapePrior::Joint(mean, _)) => mean.clone(),
            (None, ShapePrior::Flat) => return Err(Status::NoConvergence.into()),
        };
        laplace_approximation(self, |point, out| self.curvature(point, out), start, tolerance)
    }
}

impl Density for LogPosterior<'_> {
    fn size(&self) -> usize {
        self.shares.logs.len()
    }

    fn log_density(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        Ok(self.log_likelihood(point, gradient) + self.prior_terms(point, gradient, &mut []))
    }
}

impl Dirichlet {
    pub fn new(size: usize, prior: ShapePrior) -> Result<Self> {
        if !(2..=MAX_COMPONENTS).contains(&size) {
            return Err(Error::invalid(format!(
                "x has {size} components along its last axis, and must have 2 to {MAX_COMPONENTS}"
            )));
        }
        Ok(Self { form: ShareForm(size), prior })
    }

    fn posterior(&self, group: Group, method: Method) -> Result<LogPosterior<'_>> {
        let (summary, size) = (cast_slice::<_, Summary>(group.summary), self.form.0);
        let n = summary[0].n;
        let prior = &self.prior;
        let shares = if n > 0.0 {
            Shares::from_summary(summary)
        } else {
            Shares { logs: vec![-(size as f64).ln(); size], gap: 0.0 }
        };
        if method == Method::Mle || matches!(*prior, ShapePrior::Flat) {
            let enough = if method == Method::Mle { n > 0.0 } else { n >= 3.0 };
            Status::Ok
                .unless(!enough, Status::TooFew)
                .unless(!(shares.gap > 0.0), Status::NoSpread)
                .into_result()?;
        }
        Ok(LogPosterior { n, shares, prior, method })
    }
}

impl Summarizer for Dirichlet {
    fn layout(&self) -> Layout {
        let (size, support) = (self.form.0, Range { high: 1.0, ..Range::ABOVE_ZERO });
        let length = size * size_of::<Summary>() / size_of::<f64>();
        Layout { components: size, ..Layout::new(support, length, size) }
    }

    fn screen(&self, x: &[f64]) -> Option<Vec<bool>> {
        Some(x.chunks(self.form.0).map(distribution::Dirichlet::sums_to_one).collect())
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let (size, summaries) = (self.form.0, cast_slice_mut(summaries));
        for i in 0..size {
            let column: Vec<f64> = block.x.chunks(size).map(|row| row[i]).collect();
            Summary::write(block, &column, summaries.iter_mut().skip(i).step_by(size));
        }
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        let pairs = cast_slice_mut::<_, Summary>(summary).iter_mut().zip(cast_slice(other));
        pairs.for_each(|(own, &other)| *own = own.merge(other));
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        cast_slice_mut::<_, Summary>(summary).iter_mut().for_each(|own| *own = own.reweigh(factor));
    }
}

impl Family for Dirichlet {
    fn summarizer(&self) -> &dyn Summarizer {
        self
    }

    fn member(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::Dirichlet::new(params.to_vec())))
    }

    fn project(&self, _: &Job, draws: &Draws, params: &mut [f64]) -> Result<SamplingError> {
        let size = draws.size;
        let typical = draws.rows().max_by(|a, b| a.0.total_cmp(&b.0)).ok_or(Status::TooFew)?.1;
        let centre: Vec<f64> =
            typical.iter().map(|shape| shape / typical.iter().sum::<f64>()).collect();
        // Each draw's mean logarithms, less those of the centre, and their weighted mean apart.
        let (mut moves, mut mean) = (draws.clone(), 0.0);
        for (row, weight) in moves.values.chunks_mut(size).zip(&draws.weights) {
            let total: f64 = row.iter().sum();
            let whole = digamma_gap(total);
            for (value, &centre) in row.iter_mut().zip(&centre) {
                let (log, gap) = (ln_ratio(*value / total, centre), digamma_gap(*value) - whole);
                mean -= if *weight > 0.0 { weight * centre * (exp_gap(log) + gap) } else { 0.0 };
                *value = log - gap;
            }
        }
        let origin: Vec<f64> = centre.iter().map(|share| share.ln()).collect();
        params.copy_from_slice(
            &match_shares(&Shares::moved(&origin, &moves.mean(), mean)).ok_or(Status::Diverges)?,
        );
        let mut covariance = vec![0.0; size * size];
        share_covariance(params, &mut covariance);
        Ok(SamplingError::of(&moves, &covariance))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(&self.form)
    }

    fn learning(&self) -> Option<Learning<'_>> {
        Some(Learning::Joint(self))
    }
}

impl Sampler for Dirichlet {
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
        let posterior = self.posterior(group, Method::Mpd)?;
        let explorer = Explorer::new(job, &posterior, posterior.laplace(ROUGH_PEAK)?, seed)?;
        work(&|length| {
            let (mut draws, divergences) = explorer.draw(job, length)?;
            // A float ends near e^±709.
            draws.values.iter_mut().for_each(|free| *free = exp(free.clamp(-700.0, 700.0)));
            Ok((draws, divergences))
        })
    }

    fn mode(&self, _: &Job, group: Group, method: Method, _seed: u64) -> Result<Vec<f64>> {
        let posterior = self.posterior(group, method)?;
        Ok(match method {
            Method::Mle => match_shares(&posterior.shares).ok_or(Status::NoConvergence)?,
            _ => posterior.laplace(EXACT_PEAK)?.mean.iter().map(|free| free.exp()).collect(),
        })
    }

    /// Draws are cheap here.
    fn lengths(&self) -> (usize, usize) {
        (128, 1 << 18)
    }

    fn settles(&self, group: Group) -> bool {
        group.summary[0] >= 3.0 || matches!(self.prior, ShapePrior::Joint(..))
    }
}
